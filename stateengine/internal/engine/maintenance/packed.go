package maintenance

import (
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/retain"
)

// A PackedGoal asks for one store's share of trimming a checkpoint of the packed layout.
type PackedGoal struct {
	Epoch    fence.Epoch
	Head     layout.Ref
	KeepFrom int64
	// Newest is the newest version that has a snapshot, or any file in the store's folder.
	Newest int64
	retain.Packed
}

// A packedPass is the outcome of the last such pass.
type packedPass struct {
	epoch  fence.Epoch
	newest int64
	retain.Result
}

// RetainPacked deletes the store's garbage now, and returns the oldest version that it
// keeps, or 0 for all. It makes no request unless a snapshot has come, or the retained
// versions have left one behind.
func (w *Worker) RetainPacked(ctx context.Context, g PackedGoal) (base int64, err error) {
	err = w.exclusive.DoWithin(ctx, func(ctx context.Context) error {
		last := w.packed
		if last.epoch != g.Epoch { // a rewind may have come between
			last = packedPass{}
		}
		if last.newest == g.Newest && g.KeepFrom < last.SettledUntil {
			base = last.Base
			return nil
		}
		g.From = max(g.From, last.Base)
		result, err := w.pass(ctx, &goal{g.Head, g.KeepFrom, g.Epoch}, &g.Packed)
		if err == nil {
			w.packed, base = packedPass{g.Epoch, g.Newest, result}, result.Base
		}
		return err
	})
	return base, err
}

// A Task is maintenance of a whole checkpoint, and not of one store.
type Task func(context.Context) error

// trimming is the scheduler's one Task.
type trimming struct {
	alone env.Semaphore

	// The scheduler's mutex guards these.
	waiting Task
	err     error // of the last try
}

// Trim has a task run in the background, in place of any that waits. A failure is not
// retried: the next task does what this one has left.
func (s *Scheduler) Trim(task Task) {
	s.mu.Lock()
	queued := s.trimming.waiting != nil
	s.trimming.waiting = task
	s.mu.Unlock()
	if !queued {
		s.wakeTrimming()
	}
}

func (s *Scheduler) wakeTrimming() {
	if !s.paused.Load() {
		s.Go(func() { _ = s.runTrimming(s.env.Life) }) // recorded for Await
	}
}

// AwaitTrimming waits for the task, as [Worker.CatchUp] does for a store.
func (s *Scheduler) AwaitTrimming(ctx context.Context) {
	if s.paused.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, LongestWait)
	defer cancel()
	done := make(chan struct{})
	started := s.Go(func() {
		defer close(done)
		_ = s.runTrimming(s.env.Life)
	})
	if started {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
}

func (s *Scheduler) runTrimming(ctx context.Context) error {
	return s.trimming.alone.DoWithin(ctx, func(ctx context.Context) error {
		s.mu.Lock()
		task := s.trimming.waiting
		s.trimming.waiting = nil
		s.mu.Unlock()
		if task == nil {
			return nil
		}
		err := task(ctx)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.trimming.err = err
		return err
	})
}
