// Package maintenance runs a DB's background work: for each store it publishes
// snapshots, scrubs and deletes, in that order, and retries what fails. No failure
// here affects a committed version.
//
// A [Scheduler] has the DB's goroutines, and bounds how many work at once. A [Worker]
// keeps one store's tasks from overlapping. Neither needs to own the store, so
// transactions go on meanwhile. No mutex here is held over a request.
package maintenance

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/local/descriptors"
)

const (
	// remoteTasks is how many stores use the storage for maintenance at once.
	// Retention is a long row of small requests, so 200 stores need many.
	remoteTasks = 64
	// uploadTasks is how many of those publish a snapshot, which takes buffers.
	uploadTasks = 16

	// LongestWait is how long a caller waits for the storage on behalf of
	// maintenance which it has not asked for.
	LongestWait = time.Minute
)

// A Scheduler runs the workers of one DB, and knows when all are idle.
type Scheduler struct {
	env                    *env.Env
	paused                 atomic.Bool
	local, remote, uploads env.Semaphore
	trimming               trimming

	mu      sync.Mutex
	workers []*Worker // only appended to, and nil once closed
	running int
	idle    chan struct{} // closed when running falls to zero
	stopped bool
}

// NewScheduler returns a scheduler with no workers.
func NewScheduler(e *env.Env) *Scheduler {
	return &Scheduler{
		env:      e,
		trimming: trimming{alone: make(env.Semaphore, 1)},
		local:    make(env.Semaphore, descriptors.AtOnce(runtime.GOMAXPROCS(0), 128)),
		remote:   make(env.Semaphore, descriptors.AtOnce(remoteTasks, 64)),
		uploads:  make(env.Semaphore, descriptors.AtOnce(uploadTasks, 128)),
	}
}

func (s *Scheduler) allWorkers() []*Worker {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.workers
}

// StoresAtOnce returns how many stores may use the storage for maintenance side by side.
func (s *Scheduler) StoresAtOnce() int { return cap(s.remote) }

// Go runs task in a goroutine that Await and Stop wait for. After Stop it reports false.
func (s *Scheduler) Go(task func()) (started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return false
	}
	if s.running == 0 {
		s.idle = make(chan struct{})
	}
	s.running++
	go func() {
		defer s.finished()
		task()
	}()
	return true
}

func (s *Scheduler) finished() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running--
	if s.running == 0 {
		close(s.idle)
	}
}

// Pause keeps background work off the storage. What is under way finishes.
func (s *Scheduler) Pause() { s.paused.Store(true) }

// Resume undoes Pause.
func (s *Scheduler) Resume() {
	s.paused.Store(false)
	for _, w := range s.allWorkers() {
		w.Wake()
	}
	s.wakeTrimming()
}

// Await waits until nothing runs, and returns the failures of each store's last tries.
func (s *Scheduler) Await(ctx context.Context) error {
	if err := s.awaitIdle(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	errs := []error{s.trimming.err}
	s.mu.Unlock()
	for _, w := range s.allWorkers() {
		errs = append(errs, w.lastErrors()...)
	}
	return errors.Join(errs...)
}

func (s *Scheduler) awaitIdle(ctx context.Context) error {
	s.mu.Lock()
	running, idle := s.running, s.idle
	s.mu.Unlock()
	if running == 0 {
		return nil
	}
	select {
	case <-idle:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// RunNow does all that waits, paused or not, and returns when it is done.
func (s *Scheduler) RunNow(ctx context.Context) error {
	if s.env.Life.Err() != nil {
		return env.ErrClosed
	}
	ctx, cancel := s.env.Bind(ctx)
	defer cancel()
	err := s.eachWorker(func(w *Worker) error {
		err := <-w.start(ctx)
		return errors.Join(w.snapshots.TakeCaptureErr(), err)
	})
	trimmed := make(chan error, 1)
	if started := s.Go(func() { trimmed <- s.runTrimming(ctx) }); !started {
		return errors.Join(err, env.ErrClosed)
	}
	return errors.Join(err, <-trimmed)
}

// CatchUp waits for the retention of each store in which that is overdue. Mostly there is none.
func (s *Scheduler) CatchUp(ctx context.Context) (waited bool) {
	var running sync.WaitGroup
	for _, w := range s.allWorkers() {
		if w.RetentionIsOverdue() {
			waited = true
			running.Go(func() { w.CatchUp(ctx) })
		}
	}
	running.Wait()
	return waited
}

// Stop refuses new work, and waits for the rest.
func (s *Scheduler) Stop() {
	s.mu.Lock()
	s.stopped = true
	s.mu.Unlock()
	_ = s.awaitIdle(context.Background())
}

// Close follows Stop, once the stores are unloaded. It discards the snapshots that
// wait, and returns the damage that the last scrub could not repair.
func (s *Scheduler) Close(ctx context.Context) error {
	damage := s.eachWorker(func(w *Worker) error { return w.close(ctx) })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workers = nil
	return damage
}

// eachWorker calls do for all the workers at once.
func (s *Scheduler) eachWorker(do func(*Worker) error) error {
	workers := s.allWorkers()
	errs := make([]error, len(workers))
	var running sync.WaitGroup
	for i, w := range workers {
		running.Go(func() { errs[i] = do(w) })
	}
	running.Wait()
	return errors.Join(errs...)
}
