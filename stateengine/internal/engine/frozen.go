package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/stateengine/internal/engine/transaction"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// ErrNotLoaded means that a version cannot be had without a request.
var ErrNotLoaded = errors.New("the version is not loaded")

// Frozen is a version that can be read beside later transactions, with no request.
// Its store is not unloaded for being idle. Shutdown closes it.
type Frozen struct {
	*transaction.Frozen
	db      *DB
	closing sync.Once
}

// Freeze returns a version, which it loads if need be. Only that load is bound by ctx.
func (db *DB) Freeze(ctx context.Context, ref layout.Ref) (*Frozen, error) {
	return db.freeze(ref, func(s *store) error { return s.loadLocal(ctx, ref) })
}

// FreezeLoaded is Freeze that fails with ErrNotLoaded in place of a load. It does wait for a download.
func (db *DB) FreezeLoaded(ref layout.Ref) (*Frozen, error) {
	return db.freeze(ref, func(s *store) error {
		c := s.copy.Load()
		if c == nil || !isSameVersion(c.Ref, ref) {
			return ErrNotLoaded
		}
		return c.AwaitLocal(db.env.Life)
	})
}

func (db *DB) freeze(ref layout.Ref, load func(*store) error) (*Frozen, error) {
	s, err := db.acquire(context.Background(), ref)
	if err != nil {
		return nil, err
	}
	defer s.release()
	if err := load(s); err != nil {
		return nil, err
	}
	rows, err := transaction.Freeze(db.env, s.copy.Load())
	if err != nil {
		return nil, err
	}
	f := &Frozen{Frozen: rows, db: db}
	db.mu.Lock()
	defer db.mu.Unlock()
	db.frozen[f] = struct{}{}
	return f, nil
}

// Close frees the version. A second Close waits for the first.
func (f *Frozen) Close() {
	f.closing.Do(func() {
		f.Release()
		f.db.mu.Lock()
		defer f.db.mu.Unlock()
		delete(f.db.frozen, f)
	})
}

// closeFrozen is for a DB that owns all its stores, so that no more can be made.
func (db *DB) closeFrozen() {
	db.mu.Lock()
	frozen := slices.Collect(maps.Keys(db.frozen))
	db.mu.Unlock()
	for _, f := range frozen {
		f.Close()
	}
}

// Replay moves a loaded store along consecutive versions, as far as it can by reading
// their changelogs and nothing else. The rest is left to the next load.
//
// It is for a DB that never commits, as it tells the store's maintenance nothing.
func (db *DB) Replay(ctx context.Context, versions []layout.Ref) error {
	s, err := db.acquire(ctx, versions[len(versions)-1])
	if err != nil {
		return err
	}
	defer s.release()
	c := s.copy.Load()
	if c == nil || !c.Usable() {
		return nil
	}
	reached := slices.IndexFunc(versions, func(ref layout.Ref) bool { return isSameVersion(c.Ref, ref) })
	ctx, cancel := db.env.Bind(ctx)
	defer cancel()
	return db.turns.DoWithin(ctx, func(ctx context.Context) error { return db.loader.Follow(ctx, c, versions[reached+1:]) })
}
