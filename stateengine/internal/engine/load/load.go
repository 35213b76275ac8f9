// Package load builds the working copy of one version of a store: it restores a
// snapshot, or starts from nothing, and replays the changelogs after that.
//
// Package history chooses the files, and a backend decides where the rows go: into
// memory, into RocksDB, or for a view nowhere. A load returns the committed rows or
// an error, and changes nothing in the storage.
//
// A Loader knows nothing of any store between calls, and so has no lock.
package load

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/scrub"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// A Loader makes the loads of one DB, or the one load of a view. It is safe for concurrent use.
type Loader struct {
	env     *env.Env
	backend backend
}

// New returns the loader of a DB. On RocksDB it claims e.Slot, which Close releases.
func New(e *env.Env, engine kv.Engine) (*Loader, error) {
	if !kv.IsNative(engine) {
		return &Loader{e, memoryBackend{}}, nil
	}
	native, err := startNative(e, engine)
	if err != nil {
		return nil, err
	}
	return &Loader{e, native}, nil
}

// ForView returns a loader that leaves the snapshot in the storage, to be read under
// the context of its load. Unless it is lazy, it checks all of the snapshot first.
func ForView(e *env.Env, lazy bool) *Loader { return &Loader{e, viewBackend{lazy}} }

// Kind is the snapshot that the loader restores best, and that its copies give.
func (l *Loader) Kind() layout.Kind { return l.backend.kind() }

// Close is called last, once every copy is closed.
func (l *Loader) Close() error {
	if native, ok := l.backend.(*nativeBackend); ok {
		return native.close()
	}
	return nil
}

// List returns the history that ends at ref, which makes its requests under ctx.
// known, if given, is ref's attempt after some of its ancestors.
func (l *Loader) List(ctx context.Context, ref layout.Ref, known ...history.Attempt) (*history.Store, error) {
	if layout.IsEmpty(ref) {
		return history.Empty(ref.Store.String()), nil
	}
	listing, err := storedir.List(ctx, l.env.Files, ref.Store.String())
	if err != nil {
		return nil, l.failure(ref, err)
	}
	if len(known) == 0 {
		known = []history.Attempt{lineage.AttemptOf(ref)}
	}
	return storedir.History(ctx, l.env.Files, listing, known...), nil
}

// A Request says what to load.
type Request struct {
	Ref     layout.Ref
	History *history.Store
	// Scrubber keeps the local copies of the SSTs that are restored. A view has none.
	Scrubber *scrub.Scrubber
	// Remote lets a load return before a zip's SSTs are downloaded. OnDownloaded hears when they are.
	Remote       bool
	OnDownloaded func()
}

// A Result is a working copy, and how it was made.
type Result struct {
	Copy        *working.Copy
	Route       history.Route
	CaughtUp    bool  // the copy was there before, at an ancestor
	FirstChange int64 // the first replayed version that has a record, or 0
}

// Load returns a new copy, from the newest snapshot that is sound.
func (l *Loader) Load(ctx context.Context, r Request) (Result, error) {
	if r.Remote {
		return l.loadRemote(ctx, r)
	}
	return l.load(ctx, r)
}

func (l *Loader) load(ctx context.Context, r Request) (Result, error) {
	j := l.newJob(r)
	if err := j.start(ctx); err != nil {
		return Result{}, j.fail(ctx, err)
	}
	return j.finish(ctx)
}

// ErrCannotCatchUp means that a copy is no start for a version. The copy is untouched.
var ErrCannotCatchUp = errors.New("the working copy is no recent ancestor of the version")

// CatchUp is Load by replaying changelogs onto c, which may be nil. That takes an
// ancestor of the version, with no snapshot between them. Any other error closes c.
func (l *Loader) CatchUp(ctx context.Context, r Request, c *working.Copy) (Result, error) {
	if c == nil {
		return Result{}, ErrCannotCatchUp
	}
	from, to := c.Ref, r.Ref
	vouchedFor := from.Digest != "" && to.Digest != ""
	if !vouchedFor || from.Version >= to.Version || from.RowChecksums != to.RowChecksums {
		return Result{}, ErrCannotCatchUp
	}
	anySnapshot := func(layout.File, history.Attempt) error { return nil }
	route, err := r.History.Route(r.History.Head().Version, history.Policy{Preferred: l.Kind()}, anySnapshot)
	if err != nil || route.Snapshot.Version > from.Version {
		return Result{}, ErrCannotCatchUp
	}
	if committed, err := r.History.Committed(from.Version); err != nil || committed != lineage.AttemptOf(from) {
		return Result{}, ErrCannotCatchUp
	}
	route.Changelogs = route.Changelogs[int64(len(route.Changelogs))-(to.Version-from.Version):]
	j := l.newJob(r)
	j.Result = Result{Copy: c, Route: route, CaughtUp: true}
	return j.finish(ctx)
}

func (l *Loader) failure(ref layout.Ref, err error) error {
	if errors.Is(err, vfs.ErrCorrupt) {
		l.env.Counters.ChecksumFailures.Add(1)
	}
	return fmt.Errorf("load version %d of %s: %w", ref.Version, ref.Store, err)
}
