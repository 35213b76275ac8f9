package checkpoint_test

import (
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/distant"
	"github.com/holdfast/holdfast/vfs"
)

const roundTrip = 50 * time.Millisecond

type link struct{ distant.Link }

func newDistant() (*link, *vfs.FS) {
	l := &link{distant.Link{SweepPages: 20}} // a sweep lists the whole checkpoint
	l.SetLatency(roundTrip)
	return l, l.To(mem.New(nil))
}

// A cost is how many requests were made, and how many one after another.
type cost struct{ trips, requests int64 }

// costOf is exact in a synctest bubble, where only waiting takes time.
func (l *link) costOf(work func()) cost {
	began, before := time.Now(), l.Requests.Load()
	work()
	return cost{int64(time.Since(began) / roundTrip), l.Requests.Load() - before}
}
