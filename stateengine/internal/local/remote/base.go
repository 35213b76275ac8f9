// Package remote is the base of a store whose SSTs are not on the local disk yet. It
// reads them where they are stored, downloads them meanwhile, and then becomes RocksDB.
//
//	                  reads go to       Stage, Checkpoint, Freeze
//	downloading       the stored SSTs   wait
//	downloaded        RocksDB           go to RocksDB
//	download failed   the stored SSTs   fail
//	stopped           fail              fail
//
// Nothing changes the rows before the switch, so both sides have the same. A read that is
// under way then is made again on RocksDB, and a cursor goes on there from its last key.
// After the switch, no read depends on the storage.
package remote

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/vfs"
)

// Stored is the rows of a snapshot, read where they are stored.
type Stored interface {
	// Get returns a value that the caller may keep.
	Get(key []byte) (value []byte, found bool, err error)
	// GetOneOfMany is Get for one of many lookups that run side by side.
	GetOneOfMany(key []byte) (value []byte, found bool, err error)
	Scan(lower, upper []byte) kv.Cursor
	Close()
}

// A Source is one snapshot in the storage.
type Source interface {
	// Open makes no request. ctx governs the reads of the rows.
	Open(ctx context.Context) (Stored, error)
	// Download returns the same rows in RocksDB.
	Download(ctx context.Context) (kv.NativeBase, error)
	// Hurry says that someone waits for the download, until done is called.
	Hurry() (done func())
	// Failed hears of the first failure of a read or of the download. It and each later
	// one are then given to Explain, which returns the error for the caller.
	Failed(err error)
	Explain(err error) error
}

// Limits bound the lookups of a MultiGet.
type Limits struct {
	// MostKeys is the most that cost less than the download. More of them wait for it.
	MostKeys int
	// Turns bounds, by its capacity, those that run at once in all the bases that share it.
	Turns chan struct{}
}

// A Base is a kv.NativeBase. Its reads may wait for the storage.
type Base struct {
	source Source
	limits Limits

	life context.Context // of the stored reads and the download
	stop context.CancelCauseFunc

	ended       chan struct{} // closed once the download has ended, and any switch is complete
	downloadErr error         // set before that
	failed      atomic.Bool
	local       atomic.Pointer[kv.NativeBase] // set once, under mu

	stored  Stored // nil after the switch
	reading sync.WaitGroup

	mu      sync.Mutex           // never held over a request
	cursors map[*cursor]struct{} // those that are open on the stored rows
	loaded  bool
}

// Start starts the download. ctx governs that, and the reads until it is done.
func Start(ctx context.Context, source Source, limits Limits) (_ *Base, err error) {
	b := &Base{source: source, limits: limits, ended: make(chan struct{}), cursors: map[*cursor]struct{}{}}
	b.life, b.stop = context.WithCancelCause(ctx)
	if b.stored, err = source.Open(b.life); err != nil {
		b.stop(err)
		return nil, err
	}
	go func() {
		defer close(b.ended)
		b.downloadErr = b.download()
	}()
	return b, nil
}

func (b *Base) download() error {
	db, err := b.source.Download(b.life)
	if err != nil {
		return b.failure(err)
	}
	if err := b.switchTo(db); err != nil {
		db.Close()
		return b.failure(err)
	}
	b.stop(nil) // the reads under way start again, on RocksDB
	b.reading.Wait()
	b.stored.Close()
	b.stored = nil
	return nil
}

func (b *Base) switchTo(db kv.NativeBase) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.life.Err(); err != nil {
		return err
	}
	if b.loaded {
		if err := db.Loaded(); err != nil {
			return err
		}
	}
	// A cursor moves over only at its next step, and a flush may come before that.
	if err := freezeFor(b.cursors, db); err != nil {
		return err
	}
	b.local.Store(&db)
	return nil
}

// failure returns the error for a read or a download that has failed with err.
func (b *Base) failure(err error) error {
	if b.Stopped() { // err is only the echo of that
		return context.Cause(b.life)
	}
	if already := b.failed.Swap(true); !already {
		b.source.Failed(err)
	}
	return b.source.Explain(err)
}

// IsLocal reports whether the base has switched to RocksDB.
func (b *Base) IsLocal() bool { return b.local.Load() != nil }

// Stopped reports whether the base has stopped reading the storage, for whatever reason.
func (b *Base) Stopped() bool { return b.life.Err() != nil }

// Failed reports whether the base will never switch.
func (b *Base) Failed() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return !b.IsLocal() && (b.failed.Load() || b.Stopped())
}

// Ended is closed once the base has switched, or its download has failed.
func (b *Base) Ended() <-chan struct{} { return b.ended }

// Stop ends the download, and fails every read with cause. After the switch it does nothing.
func (b *Base) Stop(cause error) { b.stop(cause) }

// Await returns once the base has switched, or with the reason why it never will.
func (b *Base) Await(ctx context.Context) error {
	select {
	case <-b.ended:
		return b.downloadErr
	default:
	}
	defer b.source.Hurry()()
	select {
	case <-b.ended:
		return b.downloadErr
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitLocal is for the calls that have no context. Stop and Close end the wait.
func (b *Base) awaitLocal() (kv.NativeBase, error) {
	if err := b.Await(context.Background()); err != nil {
		return nil, err
	}
	return *b.local.Load(), nil
}

// Stage implements kv.Base.
func (b *Base) Stage(parts ...kv.Cursor) (func() error, error) {
	db, err := b.awaitLocal()
	if err != nil {
		return nil, err
	}
	return db.Stage(parts...)
}

// Freeze implements kv.Base.
func (b *Base) Freeze() (kv.Frozen, error) {
	db, err := b.awaitLocal()
	if err != nil {
		return nil, err
	}
	return db.Freeze()
}

// Checkpoint implements kv.NativeBase.
func (b *Base) Checkpoint(dir string) error {
	db, err := b.awaitLocal()
	if err != nil {
		return err
	}
	return db.Checkpoint(dir)
}

// Loaded implements kv.NativeBase. It does not wait.
func (b *Base) Loaded() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.loaded = true
	if db := b.local.Load(); db != nil {
		return (*db).Loaded()
	}
	return nil
}

// Close implements kv.Base. It gives up the download.
func (b *Base) Close() {
	b.stop(vfs.ErrClosed)
	<-b.ended
	if db := b.local.Load(); db != nil {
		(*db).Close()
	} else {
		b.stored.Close()
	}
}
