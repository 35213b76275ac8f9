package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/engine"
	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// FollowOptions configures [Follow]. A nil *FollowOptions means the defaults.
type FollowOptions struct {
	// ReadOptions and Engine are as for a DB. Neither need be the writer's.
	stateengine.ReadOptions
	Engine stateengine.Engine

	// Interval is the time between looks for a new batch, a second by default. If
	// it is negative, the follower moves only in [Reader.Refresh].
	Interval time.Duration
	// MaxOutage is how long reads go on from the last commit while every look fails,
	// a minute by default. Then they fail with the cause, until a look succeeds.
	// If it is negative, they always go on.
	MaxOutage time.Duration
	// Now is the clock of [Reading.Times]. The default is [time.Now].
	Now func() time.Time
}

// mostReplayed is the most batches that a follower catches up by replay. Further behind, it loads a snapshot.
const mostReplayed = 1000

// A follower keeps a Reader at the newest commit of another process.
type follower struct {
	reader   *Reader
	fsys     *vfs.FS
	db       *engine.DB
	opts     FollowOptions
	store    Store
	declared catalog.Store

	polling sync.WaitGroup
	alone   env.Semaphore // is held for a refresh, and guards the rest

	log          *batchlog.Log   // that last came from
	last         *batchlog.Batch // the last to be shown, or nil
	schemas      *readSchemas
	operator     int // the number that the store's files are under
	loaded       map[stateengine.StoreID]bool
	failingSince time.Time // zero after a success
}

// Follow returns a reader of one store of the checkpoint at the root of fsys, for any
// process but the writer. It writes nothing, and fences nobody.
//
// It loads the newest commit, under ctx. Until Close it then keeps up in the background,
// by reading each new batch's changes. It loads again after a rewind or a repartition,
// or if retention has overtaken it. Reads go on meanwhile, from the commit that it had.
//
// store may lack families and fields that the writer has. The error for a folder in
// which no writer has started is [ErrNoBatch].
func Follow(ctx context.Context, fsys *vfs.FS, store Store, opts *FollowOptions) (_ *Reader, err error) {
	f := &follower{store: store, alone: make(env.Semaphore, 1), loaded: map[stateengine.StoreID]bool{}}
	if opts != nil {
		f.opts = *opts
	}
	f.opts.Interval, f.opts.MaxOutage = cmp.Or(f.opts.Interval, time.Second), cmp.Or(f.opts.MaxOutage, time.Minute)
	if f.opts.Now == nil {
		f.opts.Now = time.Now
	}
	if f.declared, _, err = store.digested(); err != nil {
		return nil, err
	}
	if fsys.Capabilities().Sidecars {
		return nil, fmt.Errorf("%w: give the follower its storage without integrity.Wrap", vfs.ErrInvalid)
	}
	db, err := stateengine.Open(fsys.ReadOnly(), &stateengine.Options{ReadOptions: f.opts.ReadOptions, Engine: f.opts.Engine, IdleTimeout: -1})
	if err != nil {
		return nil, err
	}
	f.db = (*engine.DB)(db)
	f.fsys = f.db.Env().Files.Bare
	f.reader = &Reader{now: f.opts.Now, follower: f}
	if err := f.refresh(ctx); err != nil {
		return nil, errors.Join(err, f.reader.Close())
	}
	if f.opts.Interval > 0 {
		f.polling.Go(f.poll)
	}
	return f.reader, nil
}

func (f *follower) poll() {
	life := f.db.Env().Life
	ticks := time.NewTicker(f.opts.Interval)
	defer ticks.Stop()
	for {
		select {
		case <-life.Done():
			return
		case <-ticks.C:
			_ = f.refresh(life) // which logs its failure, and in time has reads report it
		}
	}
}

func (f *follower) close() error {
	defer f.polling.Wait()
	return (*stateengine.DB)(f.db).Close()
}

func (f *follower) refresh(ctx context.Context) error {
	ctx, cancel := f.db.Env().Bind(ctx)
	defer cancel()
	err := f.alone.DoWithin(ctx, func(ctx context.Context) error {
		err := f.catchUp(ctx)
		const mostTries = 3 // retention, or a command, may take a file from under a load
		for try := 1; try < mostTries && errors.Is(err, vfs.ErrChanged); try++ {
			err = f.advance(ctx)
		}
		f.noteOutcome(err)
		return err
	})
	if f.reader.isClosed() {
		return errReaderClosed
	}
	return err
}

func (f *follower) noteOutcome(err error) {
	switch {
	case err == nil:
		f.failingSince = time.Time{}
	case errors.Is(err, context.Canceled): // which says nothing of the checkpoint
	case f.failingSince.IsZero():
		f.failingSince = time.Now()
		f.db.Env().Logger.Warn("cannot follow the checkpoint; reads stay at the last commit for now", "error", err)
	case f.opts.MaxOutage > 0 && time.Since(f.failingSince) >= f.opts.MaxOutage:
		f.reader.show(nil, fmt.Errorf("the checkpoint could not be followed since %s: %w", f.failingSince.UTC().Format(time.RFC3339), err))
	}
}

func (f *follower) catchUp(ctx context.Context) error {
	if f.last != nil && f.failingSince.IsZero() && f.standsStill(ctx) {
		return nil
	}
	return f.advance(ctx)
}

// standsStill reports whether the last batch is surely still the newest, in three
// requests. In any doubt, only batchlog.ReadHead can say what counts.
//
//	a commit follows it           a batch, or a rewrite
//	its own commit has changed    retention has overtaken the follower, or the folder was replaced
//	there is a later epoch        a rewind, perhaps with no file moved yet
func (f *follower) standsStill(ctx context.Context) bool {
	if _, err := f.fsys.Stat(ctx, layout.CommitEntry(f.last.Number+1)); !errors.Is(err, vfs.ErrNotExist) {
		return false
	}
	if _, err := batchlog.Reread(ctx, f.fsys, layout.CommitEntry(f.last.Number), f.last.Commit.Digest); err != nil {
		return false
	}
	return f.log.Epochs.Newest.Check(ctx, f.fsys) == nil
}

// advance shows the newest commit in the storage.
func (f *follower) advance(ctx context.Context) error {
	log, head, err := batchlog.ReadHead(ctx, f.fsys, nil)
	if err != nil {
		return err
	}
	if log.QueryID == "" {
		return fmt.Errorf("%w: the folder has no checkpoint", ErrNoBatch)
	}
	var rows *commitRows
	if head.Last == nil {
		rows, err = freezeAll(nil, newReadSchemas(f.store, f.declared, ""), 1, func(int) (*engine.Frozen, error) { return nil, nil })
	} else {
		rows, err = f.load(ctx, log, head.Last)
	}
	if err != nil {
		return err
	}
	f.reader.show(rows, nil)
	f.log, f.last = log, head.Last
	f.db.Env().Files.Packs.ForgetBelow(head.Next())
	return f.unloadOthers(ctx, f.refsOf(head.Last))
}

func (f *follower) load(ctx context.Context, log *batchlog.Log, batch *batchlog.Batch) (*commitRows, error) {
	if _, err := committed(batch); err != nil {
		return nil, err
	}
	if err := f.readSchemas(ctx, batch); err != nil {
		return nil, err
	}
	refs := f.refsOf(batch)
	if partitions, _ := batch.Offsets.Partitions(); len(refs) != partitions || partitions == 0 {
		return nil, stored.Corruptf(layout.CommitEntry(batch.Number), "it has %d versions of %s, for %d partitions", len(refs), f.declared.Label(), partitions)
	}
	f.remember(batch.Commit)
	between, err := f.versionsBefore(ctx, log, batch, len(refs))
	if err != nil {
		return nil, err
	}
	for _, ref := range refs {
		f.loaded[ref.Store] = true
	}
	return freezeAll(batch, f.schemas, len(refs), func(partition int) (*engine.Frozen, error) {
		if err := f.db.Replay(ctx, append(between[partition], refs[partition])); err != nil {
			return nil, err
		}
		return f.db.Freeze(ctx, refs[partition])
	})
}

// remember spares a replay the request for a packed commit's head.
func (f *follower) remember(commit *batchlog.Commit) {
	if commit.Pack != nil {
		f.db.Env().Files.Packs.Add(commit.Pack)
	}
}

// readSchemas maps the declared store to the catalog of a batch.
func (f *follower) readSchemas(ctx context.Context, batch *batchlog.Batch) error {
	digest := batch.Commit.Holdfast.Catalog
	if f.schemas != nil && f.schemas.digest == digest {
		return nil
	}
	written, err := catalog.Read(ctx, f.fsys, digest)
	if err != nil {
		return err
	}
	entry, unstored, err := written.ForReader(f.declared)
	if err != nil {
		return err
	}
	f.schemas, f.operator = newReadSchemas(f.store, entry, digest), entry.Operator
	for _, name := range unstored { // so that a slip in a name cannot pass for a family with no rows
		delete(f.schemas.names, name)
	}
	return nil
}

// refsOf returns the versions of the store's partitions in a batch, which may be nil.
func (f *follower) refsOf(batch *batchlog.Batch) []stateengine.Ref {
	if batch == nil || batch.Commit.Holdfast == nil {
		return nil
	}
	refs, _ := batch.Commit.Refs() // which has passed when the commit was parsed
	return slices.DeleteFunc(refs, func(ref stateengine.Ref) bool {
		return ref.Store.Operator != f.operator || storeName(ref.Store.Name) != f.declared.Name
	})
}

// versionsBefore returns, for each partition, its versions after the last batch and before
// newest. It returns none where they are no way there. Replay checks that they are.
func (f *follower) versionsBefore(ctx context.Context, log *batchlog.Log, newest *batchlog.Batch, partitions int) ([][]stateengine.Ref, error) {
	versions, none := make([][]stateengine.Ref, partitions), make([][]stateengine.Ref, partitions)
	if f.last == nil || f.last.Number+1 < log.Floor || newest.Number-f.last.Number > mostReplayed {
		return none, nil
	}
	for number := f.last.Number + 1; number < newest.Number; number++ {
		commit, err := log.Commit(ctx, number)
		if errors.Is(err, vfs.ErrNotExist) || errors.Is(err, vfs.ErrCorrupt) {
			return none, nil
		} else if err != nil {
			return nil, err
		}
		f.remember(commit)
		refs := f.refsOf(&batchlog.Batch{Commit: commit})
		if len(refs) != partitions {
			return none, nil
		}
		for i, ref := range refs {
			versions[i] = append(versions[i], ref)
		}
	}
	return versions, nil
}

// unloadOthers frees the partitions that a repartition or a rewind has taken away.
func (f *follower) unloadOthers(ctx context.Context, refs []stateengine.Ref) error {
	others := maps.Clone(f.loaded)
	for _, ref := range refs {
		delete(others, ref.Store)
	}
	for id := range others {
		if err := f.db.Unload(ctx, id); err != nil {
			return err
		}
		delete(f.loaded, id)
	}
	return nil
}
