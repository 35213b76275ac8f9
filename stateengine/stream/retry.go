package stream

import (
	"context"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
)

// patience spaces the tries during one passing fault, and the warnings of it.
type patience struct {
	opts          *Options
	failures      int
	began, warned time.Time
}

// waitsOut reports whether a failure calls for another try.
func (p *patience) waitsOut(err error) bool {
	hasRunOut := p.opts.Patience > 0 && p.failures > 0 && time.Since(p.began) >= p.opts.Patience
	return isPassing(err) && !hasRunOut
}

// next returns how long to wait after a failure.
func (p *patience) next(err error) time.Duration {
	p.failures++
	if p.failures == 1 {
		p.began = time.Now()
	}
	if p.failures == 1 || time.Since(p.warned) >= 30*time.Second {
		p.warned = time.Now()
		p.opts.Logger.Warn("waiting out a fault", "tries", p.failures, "error", err)
	}
	return backoff.Policy{}.Pause(p.failures)
}

func (p *patience) reset() {
	if p.failures > 0 {
		p.opts.Logger.Info("the fault has passed", "tries", p.failures)
	}
	p.failures = 0
}

// retry calls try until it gives no fault to wait out, or ctx ends.
func retry(ctx context.Context, opts *Options, try func() error) error {
	faults := patience{opts: opts}
	for {
		err := try()
		if !faults.waitsOut(err) || ctx.Err() != nil || !backoff.Sleep(ctx, faults.next(err)) {
			return err
		}
	}
}
