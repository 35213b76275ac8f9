package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/engine"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Options configures [Open]. A nil *Options means the defaults.
type Options struct {
	// Options configures the DB that holds this process's stores.
	stateengine.Options
	// DB, if set, holds them instead, and is not closed. A standby gives the one
	// that it has preloaded. It must be open for writing on the checkpoint's
	// storage, and it brings its own options, so Options must be zero.
	DB *stateengine.DB

	// Partitions is the number of partitions. Zero takes the checkpoint's. Any
	// other count than the checkpoint's is [ErrPartitions].
	Partitions int
	// NewPartitions is the count of a new checkpoint where Partitions is zero, 4 by default.
	NewPartitions int
	// Layout is how batches are stored. Empty takes the checkpoint's, which is [Packed]
	// in a new one. Any other than the checkpoint's is [ErrLayout].
	Layout Layout

	// DropOperators has the numbers of operators of earlier runs, whose rows the next
	// batch deletes. Their stores remain, empty, and need not be declared again.
	DropOperators []int
	// KeepBatches is how many of the newest batches stay loadable, 100 by
	// default. If it is negative, nothing is ever deleted.
	KeepBatches int
	// Now gives each new batch its timestamp. The default is [time.Now]. A [Reader]
	// calls it too, from the goroutines that read.
	Now func() time.Time
	// MaxWatermarkLead is how far a watermark may be past its batch's timestamp,
	// a day by default. If it is negative, there is no bound.
	MaxWatermarkLead time.Duration
	// ResetTime is for one run, after [ErrBadTime] has named it. A stored timestamp
	// that is far in the future goes back to the clock, and such a watermark to
	// 1970. An uncommitted batch that has either is abandoned.
	ResetTime bool
}

// A Checkpoint is the one writer of a checkpoint. It is safe for concurrent
// use, and has one open batch at a time.
type Checkpoint struct {
	fsys         *vfs.FS
	opts         Options
	db           *stateengine.DB
	epoch        fence.Epoch
	program      catalog.Program
	declarations []*declaration // as program.Stores
	clock        clock
	// life ends when Close has run out of time, and takes the batch's requests with it.
	life    context.Context
	endLife context.CancelFunc

	turn chan struct{} // full while it is taken; see takeTurn

	mu      sync.Mutex
	state   state
	batch   *Batch
	readers []*localReader
	closed  bool

	retention retention
	// commitBytes is how much the recent batches have changed. Only the open batch uses it.
	commitBytes int64
}

// Open opens the checkpoint at the root of fsys for writing, or starts one, and
// fences every earlier writer. stores declares what each partition holds. With
// none, the checkpoint records only how far the input has been read.
//
// Give it the bare storage: it adds checksums itself. A checkpoint that cannot
// be continued exactly is refused, before anything is written or anyone fenced.
func Open(ctx context.Context, fsys *vfs.FS, stores []Store, opts *Options) (_ *Checkpoint, err error) {
	c := &Checkpoint{fsys: fsys, turn: make(chan struct{}, 1)}
	if err := c.configure(stores, opts); err != nil {
		return nil, err
	}
	c.db = c.opts.DB
	if c.db == nil {
		if c.db, err = stateengine.Open(fsys, &c.opts.Options); err != nil {
			return nil, err
		}
	}
	c.fsys = stored.ProtectLike(fsys, c.engine().Env().Files.Bare)
	if err := c.takeOver(ctx); err != nil {
		return nil, errors.Join(err, c.closeDB(ctx))
	}
	if unknown := c.state.unknown; len(unknown) > 0 {
		c.engine().Env().Logger.Warn("this program has run before, and leaves alone what later ones added; a row that it writes has zero in the fields that it lacks", "unknown", unknown)
	}
	c.retention.sweeping.SetLimit(1)
	c.life, c.endLife = context.WithCancel(context.Background())
	return c, nil
}

func (c *Checkpoint) configure(stores []Store, opts *Options) (err error) {
	if opts != nil {
		c.opts = *opts
	}
	if count := min(c.opts.Partitions, c.opts.NewPartitions); count < 0 {
		return fmt.Errorf("%w: %d partitions", vfs.ErrInvalid, count)
	}
	if err := limit.Of(c.fsys).Partitions.Check(int64(c.opts.Partitions)); err != nil {
		return fmt.Errorf("%w: %w", vfs.ErrInvalid, err)
	}
	if err := c.opts.Layout.Check(); err != nil {
		return err
	}
	if c.fsys.Capabilities().Sidecars {
		return fmt.Errorf("%w: give the checkpoint its storage without integrity.Wrap", vfs.ErrInvalid)
	}
	if c.opts.DB != nil && !reflect.ValueOf(c.opts.Options).IsZero() {
		return fmt.Errorf("%w: with Options.DB, the engine's options would be ignored; give them to stateengine.Open", vfs.ErrInvalid)
	}
	c.opts.KeepBatches = cmp.Or(c.opts.KeepBatches, 100)
	c.opts.MaxWatermarkLead = cmp.Or(c.opts.MaxWatermarkLead, defaultWatermarkLead)
	c.clock = clock{now: c.opts.Now}
	if c.opts.Now == nil {
		c.clock = clock{now: time.Now, last: time.Now()}
	}
	c.program, c.declarations, err = declare(stores, c.opts.DropOperators)
	return err
}

// Partitions returns the number of partitions.
func (c *Checkpoint) Partitions() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.partitions
}

// QueryID returns the id that the checkpoint was given at its start. A copy keeps it.
func (c *Checkpoint) QueryID() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.log.QueryID
}

// DB returns the DB of this process's stores, for its metrics and maintenance.
func (c *Checkpoint) DB() *stateengine.DB { return c.db }

// Last returns the newest batch that is known to be committed, and false before the first.
func (c *Checkpoint) Last() (Committed, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.state.head.Last == nil {
		return Committed{}, false
	}
	last, err := committed(c.state.head.Last)
	return last, err == nil
}

// Preload loads every store as the newest commit left it, side by side. Without
// it, each loads at its first use, and a program that uses them in turn waits
// for each in turn. Call it between batches.
func (c *Checkpoint) Preload(ctx context.Context) error {
	c.mu.Lock()
	refs, open := c.state.refs, c.batch
	c.mu.Unlock()
	if open != nil {
		return errBatchOpen
	}
	loads, loadCtx := errgroup.WithContext(ctx)
	loads.SetLimit(stored.StoresAtOnce)
	for _, ref := range refs {
		loads.Go(func() error { return c.db.Preload(loadCtx, ref) })
	}
	return c.orFenced(ctx, loads.Wait())
}

// View opens a store as the newest commit left it. If a stored SST is damaged,
// and the work folder has its copy, View repairs it first.
func (c *Checkpoint) View(ctx context.Context, id stateengine.StoreID) (*stateengine.View, error) {
	c.mu.Lock()
	i, err := c.state.find(id)
	refs := c.state.refs
	c.mu.Unlock()
	if err != nil {
		return nil, err
	}
	const lazy = false
	view, err := c.openView(ctx, refs[i], lazy)
	if errors.Is(err, vfs.ErrCorrupt) && c.engine().RepairSSTs(ctx, refs[i]) {
		view, err = c.openView(ctx, refs[i], lazy)
	}
	return view, c.orFenced(ctx, err)
}

// openView is stateengine.OpenView with the options of the DB.
func (c *Checkpoint) openView(ctx context.Context, ref stateengine.Ref, lazy bool) (*stateengine.View, error) {
	rows, err := engine.OpenView(ctx, c.fsys, ref, c.engine().ViewSettings(), lazy)
	if err != nil {
		return nil, err
	}
	return &stateengine.View{Rows: stateengine.Rows(rows)}, nil
}

// engine returns the DB, with the methods that package stateengine does not export.
func (c *Checkpoint) engine() *engine.DB { return (*engine.DB)(c.db) }

// orFenced keeps a writer that has been replaced from reporting damage, where
// its successor's retention has merely deleted the old files.
func (c *Checkpoint) orFenced(ctx context.Context, err error) error {
	mayBeRetention := errors.Is(err, vfs.ErrCorrupt) || errors.Is(err, vfs.ErrChanged) || errors.Is(err, ErrIncomplete)
	if !mayBeRetention {
		return err
	}
	switch checkErr := c.epoch.Check(ctx, c.fsys); {
	case errors.Is(checkErr, stateengine.ErrFenced):
		return checkErr
	case checkErr != nil:
		return fmt.Errorf("%w, while confirming this: %s", checkErr, err.Error())
	}
	return err
}

// bind returns a context that also ends with the checkpoint's life.
func (c *Checkpoint) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Close aborts an open batch, finishes waiting maintenance for as long as ctx
// allows, and frees everything local. Committed batches are safe whatever it
// returns. It does not close fsys. A second Close does nothing.
//
// It waits for a commit that is under way, until ctx ends. It never waits for a
// [Plan]: that Begin fails once its Plan returns, and writes nothing.
func (c *Checkpoint) Close(ctx context.Context) error {
	c.mu.Lock()
	closed, batch := c.closed, c.batch
	c.closed = true
	c.mu.Unlock()
	if closed {
		return nil
	}
	defer c.endLife()
	defer context.AfterFunc(ctx, c.endLife)()
	if batch != nil {
		batch.Abort()
	}
	c.closeReaders()
	var err error
	if ctx.Err() == nil {
		c.snapshotBeforeClose(ctx)
	}
	if c.opts.DB == nil && ctx.Err() == nil {
		err = c.db.Maintain(ctx)
	} else if c.opts.DB != nil {
		c.engine().Maintenance().AwaitTrimming(ctx) // which ends with this checkpoint's life
	}
	_ = c.retention.sweeping.Wait() // it logs its own failure, and ends with ctx
	return errors.Join(err, c.closeDB(ctx))
}

func (c *Checkpoint) closeDB(ctx context.Context) error {
	if c.opts.DB != nil {
		return nil
	}
	return c.db.Shutdown(ctx)
}
