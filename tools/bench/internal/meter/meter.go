// Package meter measures the time and the memory that this process uses.
package meter

import (
	"slices"
	"time"
)

// Usage is what a process has used since it started.
type Usage struct {
	CPU       time.Duration // of all threads
	PeakBytes int64         // resident
}

// Time runs a phase, and records its wall and CPU time in seconds.
func Time(wall, cpu *float64, phase func() error) error {
	began, before := time.Now(), Now()
	err := phase()
	*wall, *cpu = time.Since(began).Seconds(), (Now().CPU - before.CPU).Seconds()
	return err
}

// PercentileMs sorts samples, and returns the nearest-rank percentile in milliseconds.
func PercentileMs(samples []time.Duration, p int) float64 {
	slices.Sort(samples)
	return samples[(len(samples)*p+99)/100-1].Seconds() * 1e3
}
