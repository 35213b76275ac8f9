package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/internal/testkafka"
)

// BenchmarkBacklog starts velocity before a topic of the usual size, and before one of ten times
// that. It measures the first batches of each, so that the backlog differs and the state does not.
func BenchmarkBacklog(b *testing.B) {
	const usual, batches = 2_000_000, 20 // that many batches cannot hold more
	for _, payments := range []int64{usual, 10 * usual} {
		b.Run(fmt.Sprint(payments), func(b *testing.B) {
			s := newSite(b, testkafka.Start(b))
			s.fill(payments)
			for b.Loop() {
				s.dir, s.to = b.TempDir(), s.cluster.NewTopic(2)
				p := s.start(withDefaults)
				var gaps []time.Duration
				for range batches {
					began := time.Now()
					s.awaitCommits(1)
					gaps = append(gaps, time.Since(began))
				}
				b.ReportMetric(p.peakMiB(), "peak-MiB")
				p.stop()
				slices.Sort(gaps)
				b.ReportMetric(gaps[batches/2].Seconds(), "median-gap-s")
				b.ReportMetric(gaps[batches-1].Seconds(), "longest-gap-s")
			}
		})
	}
}

// fill adds a payment for each millisecond, among 200,000 cards, and keeps no account of them.
func (s *site) fill(payments int64) {
	records := make([]*kgo.Record, 10_000)
	for id := int64(0); id < payments; {
		for i := range records {
			card := s.dice.Int64N(200_000)
			records[i] = s.record(int(card%partitions), id, card, s.dice.Int64N(1000), firstTime+id)
			id++
		}
		s.cluster.Produce(records...)
	}
}

// peakMiB asks while the process lives: the figure at its exit also counts its parent, which holds the topic.
func (p *process) peakMiB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Process.Pid))
	must(p.site, err)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kib float64
	_, err = fmt.Sscan(peak, &kib)
	must(p.site, err)
	return kib / 1024
}
