// Package scrub reads a store's stored SSTs back, and replaces a damaged one from
// its local copy.
//
// Snapshots share their SSTs, so keeping two is no protection for an old one. Once
// its changelogs are gone, its only other copy is in the work folder. So a writer
// keeps those copies, whether the store is loaded or not, and checks the stored files:
//
//	when                                which SSTs                  how fast
//	retention deletes their changelogs  all                         at once
//	any maintenance                     unchecked for scrubAfter    ScrubRate
//	an idle store unloads, or Close     unchecked for trustedFor    at once
//
// A Scrubber starts no goroutine of its own, and does nothing on the memory engine.
// Its mutex guards what it knows of the SSTs, and is never held over a request.
package scrub

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/vfs"
)

// An age is how long a stored SST has gone unchecked, by whichever runs out first.
type age struct {
	versions int64
	time     time.Duration
}

var trustedFor = age{versions: 10, time: time.Hour}

// Totals adds up the SSTs that the scrubbers of one DB look after. The zero value is ready.
type Totals struct{ ssts, bytes atomic.Int64 }

// scrubAfter grows with the DB, so that its SSTs do not cost each batch more requests than the batch does:
//
//	SSTs          up to 25   200   900 or more
//	versions      100        800   3,600, which is the hour at a batch a second
func (t *Totals) scrubAfter() age {
	const fewest, forEachSST, most = 100, 4, 3600
	return age{versions: min(max(forEachSST*t.ssts.Load(), fewest), most), time: time.Hour}
}

// A Scrubber looks after the SSTs of the last zip that this process restored or
// published for one store.
type Scrubber struct {
	env     *env.Env
	dir     string
	lineage *lineage.Lineage
	db      *Totals
	onLoss  func()

	writer   atomic.Bool // this process has committed a version
	unloaded atomic.Bool // since the last Run, for being idle
	suspect  atomic.Bool // see Suspect

	mu    sync.Mutex
	zip   layout.File
	ssts  map[string]*keptSST // by stored name
	bytes int64
	// damaged has the stored files that were found bad and are not repaired, of
	// this zip or any other.
	damaged   map[string]bool
	paidUntil time.Time // see afford
}

// New returns the scrubber of the store in dir. All the DB's stores share
// db. onLoss hears that the zip has an SST which is beyond repair.
func New(e *env.Env, dir string, l *lineage.Lineage, db *Totals, onLoss func()) *Scrubber {
	return &Scrubber{
		env: e, dir: dir, lineage: l, db: db, onLoss: onLoss,
		damaged: map[string]bool{}, paidUntil: time.Now().Add(-longestBurst),
	}
}

// Committed makes the stored SSTs this process's to look after, and reports whether
// that is news. A standby leaves them to the writer.
func (s *Scrubber) Committed() (first bool) { return !s.writer.Swap(true) }

// Active reports whether Run may have anything to do, now or later.
func (s *Scrubber) Active() bool { return s.writer.Load() && s.HasZip() }

// Unloaded has the next Run check all that it does not trust, at once.
func (s *Scrubber) Unloaded() { s.unloaded.Store(true) }

// Run reads back the SSTs that are due, as far as the rate allows.
func (s *Scrubber) Run(ctx context.Context) error {
	unloaded, head := s.unloaded.Swap(false), s.lineage.Now().Head()
	if !s.writer.Load() {
		return nil
	}
	scrubAfter := s.db.scrubAfter()
	isDue := func(k keptSST) bool {
		due := k.suspect() || k.olderThan(scrubAfter, head) || (unloaded && k.olderThan(trustedFor, head))
		return due && !k.beyondRepair
	}
	for _, k := range s.pick(isDue) {
		urgent := unloaded || s.IsDamaged(k.SST)
		if !urgent && !s.afford(k.Size) {
			break
		}
		if err := s.ReadBack(ctx, k.SST); errors.Is(err, vfs.ErrChanged) {
			break // the zip has expired
		} else if err != nil {
			return err
		}
	}
	return nil
}

// RunAll reads back every SST. It fails unless there are any, and all are sound now.
func (s *Scrubber) RunAll(ctx context.Context) error {
	all := s.pick(func(keptSST) bool { return true })
	if len(all) == 0 {
		return errNoCopy
	}
	return s.readAllBack(ctx, all)
}

// Close reads back, in its turn, what must not lose its local copy unchecked. It
// leaves the copies of those that it could not for the next process, and returns
// only the damage that it could not repair.
func (s *Scrubber) Close(ctx context.Context, turns env.Semaphore) error {
	if !s.writer.Load() {
		return nil
	}
	slot, head := s.env.Slot, s.lineage.Now().Head()
	ssts := s.pick(func(k keptSST) bool { return k.suspect() || k.olderThan(trustedFor, head) })
	if len(ssts) == 0 {
		return nil
	}
	for _, k := range ssts {
		slot.Leave(s.dir, k.Stored) // first, since the process may be killed for taking long
	}
	// A folder that has outlived one process is no reason to read a large store whole in every run.
	ssts = slices.DeleteFunc(ssts, func(k keptSST) bool {
		canWait := slot.Lasting() && !k.olderThan(trustedFor, head) && !k.damaged
		return canWait && !s.afford(k.Size)
	})
	err := turns.DoWithin(ctx, func(ctx context.Context) error { return s.readAllBack(ctx, ssts) })
	switch {
	case errors.Is(err, vfs.ErrCorrupt):
		return err
	case errors.Is(err, fence.ErrFenced), errors.Is(err, vfs.ErrChanged): // the store is another's now
		for _, k := range ssts {
			slot.Forget(k.Stored)
		}
	case err != nil:
		s.env.Logger.Warn("could not read stored SSTs back before closing; their local copies stay for the next process",
			"store", s.dir, "copies", slot.Unchecked(), "error", err)
	}
	return nil
}

// readAllBack goes on past damage, since the other SSTs may need their repair too.
func (s *Scrubber) readAllBack(ctx context.Context, ssts []keptSST) error {
	if err := s.env.Epoch().Check(ctx, s.env.Files.Bare); err != nil {
		return err
	}
	var damage error
	for some := range slices.Chunk(ssts, snapshot.Transfers) {
		errs := make([]error, len(some))
		var running sync.WaitGroup
		for i, k := range some {
			running.Go(func() { errs[i] = s.ReadBack(ctx, k.SST) })
		}
		running.Wait()
		for _, err := range errs {
			if errors.Is(err, vfs.ErrCorrupt) {
				damage = errors.Join(damage, err)
			} else if err != nil {
				return errors.Join(damage, err)
			}
		}
	}
	return damage
}
