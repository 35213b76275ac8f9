//go:build unix

package meter

import (
	"runtime"
	"syscall"
	"time"
)

// Now returns what the process has used so far.
func Now() Usage {
	var r syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &r)                                              // fails only for a wrong argument
	u := Usage{CPU: time.Duration(r.Utime.Nano() + r.Stime.Nano()), PeakBytes: int64(r.Maxrss)} //nolint:unconvert // 32 bits on some systems
	if runtime.GOOS != "darwin" {
		u.PeakBytes <<= 10
	}
	return u
}
