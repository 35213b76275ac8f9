// Package engine is what lies behind package stateengine. It keeps the stores of a
// DB, lets one caller at a time own each, and commits. The rest is in the packages
// below it, each of which imports only those that come later here:
//
//	maintenance   runs the background work, and says when retention is due
//	snapshotter   says when a snapshot is due, takes it, and has it published
//	load          builds a working copy from a snapshot and changelogs
//	scrub         keeps local copies of stored SSTs, and repairs the stored ones
//	transaction   reads and changes a working copy, and encodes the changelog
//	lineage       remembers a store's recent versions and snapshots
//	env           the storage, settings, epoch and counters that all share
//	working       the working copy, and the memory budget
//
// Each guards its own state with its own mutex. They are taken in that order, but
// for a working copy's, under which no other is. [newStore] wires them together.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/load"
	"github.com/holdfast/holdfast/stateengine/internal/engine/maintenance"
	"github.com/holdfast/holdfast/stateengine/internal/engine/scrub"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/descriptors"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/vfs"
)

// A DB is one process's stores of one checkpoint. The methods that stateengine.DB
// also has are documented there.
//
// A *stateengine.DB converts to a *DB, which is how package checkpoint reaches
// what is no promise to anyone else. So it exports no field, and embeds none.
type DB struct {
	env       *env.Env
	loader    *load.Loader
	scheduler *maintenance.Scheduler

	givenBudget *working.Budget     // which its views share, or nil
	turns       env.Semaphore       // for loads and commits, which each hold a few descriptors
	replays     *semaphore.Weighted // the versions that loads are going through
	scrubbed    scrub.Totals

	mu     sync.Mutex
	stores map[string]*store // by folder; nil once closed
	frozen map[*Frozen]struct{}
}

// Open returns a DB on the bare storage. Without a budget, it makes its own.
func Open(fsys *vfs.FS, engine kv.Engine, settings env.Settings) (_ *DB, err error) {
	db := &DB{
		givenBudget: settings.Budget, stores: map[string]*store{}, frozen: map[*Frozen]struct{}{},
		turns: make(env.Semaphore, descriptors.AtOnce(math.MaxInt32, 16)),
	}
	settings.Budget = cmp.Or(settings.Budget, working.NewBudget(512<<20, 128<<20))
	db.replays = semaphore.NewWeighted(versionsAtOnce(settings.Budget))
	if db.env, err = env.New(fsys, settings); err != nil {
		return nil, err
	}
	if db.loader, err = load.New(db.env, engine); err != nil {
		return nil, err
	}
	db.scheduler = maintenance.NewScheduler(db.env)
	return db, nil
}

// Env returns the DB's storage, settings and counters.
func (db *DB) Env() *env.Env { return db.env }

// Maintenance returns what runs the DB's background work.
func (db *DB) Maintenance() *maintenance.Scheduler { return db.scheduler }

// SetEpoch says under which writer of package checkpoint the DB works. Once a
// later one exists, maintenance stops with ErrFenced. An epoch never falls:
// for one below the DB's, the error matches ErrFenced.
func (db *DB) SetEpoch(epoch int64) error { return db.env.RaiseEpoch(epoch) }

// Preload loads a version, with all its SSTs.
func (db *DB) Preload(ctx context.Context, ref layout.Ref) error {
	s, err := db.acquire(ctx, ref)
	if err != nil {
		return err
	}
	defer s.release()
	s.used = true
	return s.loadLocal(ctx, ref)
}

// Unload does to a store now what being idle does to its working copy. It is for tests.
func (db *DB) Unload(ctx context.Context, id layout.StoreID) error {
	s, err := db.acquire(ctx, layout.Ref{Store: id})
	if err != nil {
		return err
	}
	defer s.release()
	s.unload()
	return nil
}

// Retain has maintenance delete what the versions from oldest up to head do not need.
//
// head was known to count in an epoch. After a rewind, an older epoch's head would
// make the new versions look like attempts that lost, so nothing is deleted once a
// later epoch exists.
//
// A program that has no epochs gives 0, and waits here if retention is overdue.
// Package checkpoint waits for all its stores at once, with the scheduler's CatchUp.
func (db *DB) Retain(epoch int64, head layout.Ref, oldest int64) error {
	if err := checkRef(head); err != nil {
		return err
	}
	if head.ID == "" || oldest > head.Version {
		return fmt.Errorf("%w: cannot retain from version %d up to version %d with id %q", vfs.ErrInvalid, oldest, head.Version, head.ID)
	}
	s, err := db.store(head.Store)
	if err != nil {
		return err
	}
	err = s.worker.Retain(epoch, head, oldest)
	if err == nil && epoch == 0 && s.worker.RetentionIsOverdue() {
		s.worker.CatchUp(db.env.Life)
	}
	return err
}

// Gauges returns how many stores are loaded, their rows, and the most changelogs that a load would replay.
func (db *DB) Gauges() (loaded, rows, snapshotLag int64) {
	db.mu.Lock()
	stores := slices.Collect(maps.Values(db.stores))
	db.mu.Unlock()
	for _, s := range stores {
		if s.copy.Load() != nil {
			loaded++
			rows += max(0, s.rows.Load())
		}
		snapshotLag = max(snapshotLag, s.snapshots.Lag())
	}
	return loaded, rows, snapshotLag
}

// Shutdown frees everything local.
func (db *DB) Shutdown(ctx context.Context) error {
	db.mu.Lock()
	stores := db.stores
	db.stores = nil
	db.mu.Unlock()
	if stores == nil {
		return nil
	}
	db.env.Cancel()
	for _, s := range stores {
		s.seize()
	}
	db.closeFrozen()
	db.scheduler.Stop()
	for _, s := range stores {
		s.close()
	}
	db.env.Files.Packs.Release()
	damage := db.scheduler.Close(ctx) // before the loader gives up the local copies
	return errors.Join(damage, db.loader.Close())
}

func (db *DB) store(id layout.StoreID) (*store, error) {
	dir := id.String()
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.stores == nil {
		return nil, env.ErrClosed
	}
	if db.stores[dir] == nil {
		db.stores[dir] = newStore(db, dir)
	}
	return db.stores[dir], nil
}

// acquire returns a Ref's store, which the caller now owns.
func (db *DB) acquire(ctx context.Context, ref layout.Ref) (*store, error) {
	if err := checkRef(ref); err != nil {
		return nil, err
	} else if ref.NoCommas {
		return nil, fmt.Errorf("%w: %s has lists without commas, so only a view reads it", vfs.ErrUnsupported, ref.Store)
	}
	s, err := db.store(ref.Store)
	if err != nil {
		return nil, err
	}
	return s, s.acquire(ctx, ref.Version)
}

func checkRef(r layout.Ref) error {
	id := r.Store
	if id.Operator < 0 || id.Partition < 0 || !layout.ValidStoreName(id.Name) {
		return fmt.Errorf("%w: store %+v", vfs.ErrInvalid, id)
	}
	validVersion := r.Version >= 0 && r.Version < math.MaxInt64
	validID := r.ID == "" || (layout.ValidID(r.ID) && !layout.IsEmpty(r))
	if !validVersion || !validID {
		return fmt.Errorf("%w: %s has no version %d with id %q", vfs.ErrInvalid, id, r.Version, r.ID)
	}
	return nil
}
