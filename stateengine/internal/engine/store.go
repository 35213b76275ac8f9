package engine

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/load"
	"github.com/holdfast/holdfast/stateengine/internal/engine/maintenance"
	"github.com/holdfast/holdfast/stateengine/internal/engine/scrub"
	"github.com/holdfast/holdfast/stateengine/internal/engine/snapshotter"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A store is what a DB knows of one store, loaded or not. Its methods are for its
// owner, unless they say otherwise.
type store struct {
	db  *DB
	dir string
	ownership

	// Only the owner sets these. The metrics read them at any time.
	copy atomic.Pointer[working.Copy] // nil unless it is loaded
	rows atomic.Int64                 // of the copy's committed version

	lineage   *lineage.Lineage
	scrubber  *scrub.Scrubber
	snapshots *snapshotter.Snapshotter
	worker    *maintenance.Worker
}

func newStore(db *DB, dir string) *store {
	s := &store{db: db, dir: dir, ownership: ownership{owned: make(chan struct{}, 1)}, lineage: new(lineage.Lineage)}
	// These two functions are the only calls that go against the order of imports.
	s.scrubber = scrub.New(db.env, dir, s.lineage, &db.scrubbed, func() { s.snapshots.Force() })
	s.snapshots = snapshotter.New(db.env, dir, db.loader.Kind(), s.lineage, s.scrubber, func() { s.worker.Wake() })
	s.worker = db.scheduler.NewWorker(dir, s.lineage, s.snapshots, s.scrubber)
	return s
}

// loadAs returns the working copy at ref. With remote, a new one need not wait for its SSTs.
func (s *store) loadAs(ctx context.Context, ref layout.Ref, remote bool) (*working.Copy, error) {
	c := s.copy.Load()
	switch {
	case c == nil && s.isBlank(ref):
		return s.loadBlank(ctx, ref)
	case c == nil || !c.Usable():
		c = nil
	case isSameVersion(c.Ref, ref):
		return c, nil
	}
	ctx, cancel := s.db.env.Bind(ctx)
	defer cancel()
	if err := s.db.turns.DoWithin(ctx, func(ctx context.Context) error { return s.loadStored(ctx, ref, c, remote) }); err != nil {
		return nil, err
	}
	return s.copy.Load(), nil
}

func isSameVersion(loaded, ref layout.Ref) bool {
	if layout.IsEmpty(loaded) != layout.IsEmpty(ref) || loaded.RowChecksums != ref.RowChecksums {
		return false
	}
	// Empty versions have no id, and only this tells their formats apart.
	if layout.IsEmpty(ref) && len(loaded.Families) != len(ref.Families) {
		return false
	}
	return lineage.AttemptOf(loaded) == lineage.AttemptOf(ref)
}

// loadStored loads ref from the storage, onto old if that can catch up. old may be nil.
func (s *store) loadStored(ctx context.Context, ref layout.Ref, old *working.Copy, remote bool) error {
	began, loader := time.Now(), s.db.loader
	stored, err := loader.List(ctx, ref)
	if err != nil {
		return err
	}
	endReplay, err := s.db.beginReplay(ctx, ref)
	if err != nil {
		return err
	}
	defer endReplay()
	request := load.Request{Ref: ref, History: stored, Scrubber: s.scrubber, Remote: remote, OnDownloaded: s.downloaded}
	result, err := loader.CatchUp(ctx, request, old)
	if errors.Is(err, load.ErrCannotCatchUp) {
		s.unload()
		result, err = loader.Load(ctx, request)
	}
	if err != nil {
		s.forgetCopy() // the loader has closed it
		return err
	}
	if head := stored.Head(); head.Version > 1 && !history.IsPacked(head) {
		// The lineage of a version that has its own snapshot is good to have, and no more.
		_, _ = stored.Committed(ref.Version - 1)
	}
	s.lineage.Reset(stored, result.Route.Snapshot.Version)
	s.snapshots.Loaded(request, result)
	s.worker.Listed(stored.Listing)
	s.install(result.Copy, began)
	return nil
}

// isBlank reports whether this process has made every version up to ref, all without a change.
func (s *store) isBlank(ref layout.Ref) bool {
	now := s.lineage.Now()
	return now.LastChange == 0 && now.EndsAt(ref) && len(ref.Families) == 0
}

// loadBlank loads such a store as it would version 0, which takes no request.
func (s *store) loadBlank(ctx context.Context, ref layout.Ref) (*working.Copy, error) {
	began := time.Now()
	result, err := s.db.loader.Load(ctx, load.Request{Ref: ref, History: history.Empty(s.dir), Scrubber: s.scrubber})
	if err == nil {
		s.install(result.Copy, began)
	}
	return result.Copy, err
}

func (s *store) install(c *working.Copy, loadBegan time.Time) {
	s.rows.Store(c.Rows)
	s.copy.Store(c)
	s.db.env.Counters.Loads.Add(loadBegan)
}

// unload frees the working copy, if there is one.
func (s *store) unload() {
	c := s.copy.Load()
	if c == nil {
		return
	}
	if s.db.env.Life.Err() == nil {
		// Without its waiting snapshot, a store that is often unloaded would never get one.
		s.snapshots.Flush()
	}
	s.forgetCopy()
	c.Close()
}

func (s *store) forgetCopy() {
	s.snapshots.Unloaded()
	s.copy.Store(nil)
}
