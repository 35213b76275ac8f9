package maintenance

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/scrub"
	"github.com/holdfast/holdfast/stateengine/internal/engine/snapshotter"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/retain"
)

const (
	firstRetry   = time.Second
	longestRetry = time.Minute
	// scrubTick is how often a store with no other maintenance looks for what is due.
	scrubTick = time.Minute
)

// A Worker does the background work of one store. It is safe for concurrent use.
type Worker struct {
	scheduler *Scheduler
	env       *env.Env
	dir       string
	lineage   *lineage.Lineage
	snapshots *snapshotter.Snapshotter
	scrubber  *scrub.Scrubber

	flushQueued, runQueued atomic.Bool

	// exclusive is held by the one task that is using the storage, and guards seen and packed.
	exclusive env.Semaphore
	seen      retain.Seen
	packed    packedPass

	mu                     sync.Mutex // taken before those of the snapshotter, the scrubber and the lineage
	retention              retention
	scrubErr, retentionErr error // of the last try
	backoff                time.Duration
	timer                  *time.Timer // of the next run
}

// NewWorker adds the worker of the store in dir.
func (s *Scheduler) NewWorker(dir string, l *lineage.Lineage, snapshots *snapshotter.Snapshotter, scrubber *scrub.Scrubber) *Worker {
	w := &Worker{scheduler: s, env: s.env, dir: dir, lineage: l, snapshots: snapshots, scrubber: scrubber, exclusive: make(env.Semaphore, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workers = append(s.workers, w)
	return w
}

// Wake has what waits done soon, unless maintenance is paused.
func (w *Worker) Wake() {
	paused := &w.scheduler.paused
	if paused.Load() {
		return
	}
	w.queue(&w.runQueued, w.scheduler.remote, func() {
		if !paused.Load() {
			_ = w.run(w.env.Life) // recorded for Await and the metrics
		}
	})
}

// queue runs a task in the background, unless it is queued already and has not begun.
func (w *Worker) queue(queued *atomic.Bool, turns env.Semaphore, task func()) {
	if already := queued.Swap(true); already {
		return
	}
	w.scheduler.Go(func() {
		turns.Do(func() {
			queued.Store(false)
			if w.env.Life.Err() == nil {
				task()
			}
		})
	})
}

// Snapshot has the copy's present version published in the background. The caller owns the store.
func (w *Worker) Snapshot(c *working.Copy) {
	w.snapshots.Take(c)
	flush := func() { w.queue(&w.flushQueued, w.scheduler.local, w.snapshots.Flush) }
	if c.IsLocal() {
		flush()
		return
	}
	w.scheduler.Go(func() {
		c.AwaitDownloadEnd()
		flush()
	})
}

// Settle has the copy's changes moved into its base in the background. The caller owns the store.
func (w *Worker) Settle(c *working.Copy) {
	w.snapshots.Settle(c)
	w.queue(&w.flushQueued, w.scheduler.local, w.snapshots.Flush)
}

// SnapshotNow is Snapshot, but that it returns once the snapshot is published, paused or not.
func (w *Worker) SnapshotNow(ctx context.Context, c *working.Copy) error {
	if err := c.AwaitLocal(ctx); err != nil {
		return err
	}
	w.Snapshot(c)
	if err := c.Table.Flush(); err != nil {
		return err
	}
	if err := w.exclusive.DoWithin(ctx, w.snapshots.Publish); err != nil {
		return err
	}
	if w.lineage.Now().NewestSnapshot() != c.Ref.Version { // the capture failed, or a try in the background did
		return errors.Join(w.snapshots.Err(), errors.New("it was not published"))
	}
	return nil
}

// ScrubNow reads back all of the store's SSTs. It fails unless there are any, and all are sound now.
func (w *Worker) ScrubNow(ctx context.Context) error {
	return w.exclusive.DoWithin(ctx, w.scrubber.RunAll)
}

// CatchUp waits for the store's maintenance, which goes on if the wait ends
// first. A failure is maintenance's to report, and not the caller's.
func (w *Worker) CatchUp(ctx context.Context) {
	if w.scheduler.paused.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, LongestWait)
	defer cancel()
	select {
	case <-w.start(w.env.Life):
	case <-ctx.Done():
	}
}

// start does all that waits, paused or not, in the background. The channel gets the outcome.
func (w *Worker) start(ctx context.Context) <-chan error {
	done := make(chan error, 1)
	started := w.scheduler.Go(func() {
		downloadErr := w.snapshots.AwaitSource(ctx)
		w.scheduler.local.Do(w.snapshots.Flush)
		done <- errors.Join(downloadErr, w.scheduler.remote.DoWithin(ctx, w.run))
	})
	if !started {
		done <- env.ErrClosed
	}
	return done
}

// run does the store's waiting work on the storage, and sets the time of the next run.
func (w *Worker) run(ctx context.Context) error {
	err := errors.Join(w.publish(ctx), w.exclusive.DoWithin(ctx, w.scrub), w.exclusive.DoWithin(ctx, w.runRetention))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopTimer()
	if err == nil {
		w.backoff = 0
	}
	if err != nil && (w.snapshots.Pending() || w.retention.goal != nil) {
		w.backoff = min(max(2*w.backoff, firstRetry), longestRetry)
		w.timer = time.AfterFunc(w.backoff, w.Wake)
	} else if w.scrubber.Active() && !errors.Is(err, fence.ErrFenced) {
		w.timer = time.AfterFunc(scrubTick, w.Wake)
	}
	return err
}

// stopTimer needs mu.
func (w *Worker) stopTimer() {
	if w.timer != nil {
		w.timer.Stop()
	}
}

// publish waits for one of the few turns to upload only if it has use for one.
func (w *Worker) publish(ctx context.Context) error {
	if !w.snapshots.Pending() {
		return nil // whoever takes the next snapshot wakes the worker again
	}
	return w.scheduler.uploads.DoWithin(ctx, func(ctx context.Context) error { return w.exclusive.DoWithin(ctx, w.snapshots.Publish) })
}

func (w *Worker) scrub(ctx context.Context) error {
	err := w.scrubber.Run(ctx)
	if err != nil {
		err = fmt.Errorf("scrub of %s: %w", w.dir, err)
		w.env.MaintenanceFailed(w.dir, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scrubErr = err
	return err
}

func (w *Worker) lastErrors() []error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return []error{w.snapshots.Err(), w.scrubErr, w.retentionErr}
}

func (w *Worker) close(ctx context.Context) error {
	w.mu.Lock()
	w.stopTimer()
	w.mu.Unlock()
	w.snapshots.Close()
	return w.scrubber.Close(ctx, w.scheduler.remote)
}
