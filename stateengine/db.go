package stateengine

import (
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/engine"
	"github.com/holdfast/holdfast/stateengine/internal/engine/maintenance"
	"github.com/holdfast/holdfast/vfs"
)

// A DB is one process's stores of one checkpoint. Each is loaded when it is
// first used. A DB is safe for concurrent use.
type DB engine.DB

func (db *DB) inner() *engine.DB { return (*engine.DB)(db) }

// Open returns the DB of the checkpoint at the root of fsys. It makes no request.
//
// Give it the bare storage: it adds packages integrity and zipcheck itself.
// Close does not close fsys.
func Open(fsys *vfs.FS, opts *Options) (*DB, error) {
	if opts == nil {
		opts = &Options{}
	}
	settings, err := opts.settings()
	if err != nil {
		return nil, err
	}
	db, err := engine.Open(fsys, opts.Engine, settings)
	return (*DB)(db), err
}

// Begin starts a transaction on the version that from names. It loads that
// version unless the store is there already. ctx bounds this call only.
//
// On RocksDB it does not wait for a long download. Until that ends, a read is a
// request to the storage, and one that fails costs the transaction. If it met
// damage, its error matches vfs.ErrUnavailable as well as vfs.ErrCorrupt: begin
// again, which repairs the store or gives vfs.ErrCorrupt alone.
//
// A store has one open transaction at a time. Begin waits for it to end, and
// after [Options].BusyTimeout returns [ErrBusy], saying where it began.
func (db *DB) Begin(ctx context.Context, from Ref) (*Txn, error) {
	txn, err := db.inner().Begin(ctx, from)
	if err != nil {
		return nil, err
	}
	return &Txn{Family{Rows(txn.DefaultFamily())}, txn}, nil
}

// CommitUnchanged commits the version after from with no changes, as Begin and
// Commit would. It does not count as use of the store, and seldom needs it
// loaded, so a batch that touches few stores keeps only those in memory.
func (db *DB) CommitUnchanged(ctx context.Context, from Ref) (Ref, error) {
	return db.inner().CommitUnchanged(ctx, from)
}

// Preload loads a version, waits for all of its download, and changes nothing in
// the storage. A standby calls it with each new Ref, so that taking over costs none.
func (db *DB) Preload(ctx context.Context, ref Ref) error { return db.inner().Preload(ctx, ref) }

// Close is [DB.Shutdown] with a deadline of one minute.
func (db *DB) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), maintenance.LongestWait)
	defer cancel()
	return db.Shutdown(ctx)
}

// Shutdown aborts open transactions, cancels maintenance and frees everything
// local. No committed version is lost. To publish waiting snapshots first, call
// [DB.Maintain]. A second call does nothing.
//
// Before it gives up the local copy of an SST, it reads the stored one back,
// unless that was done lately, and repairs it if need be. Damage that it cannot
// repair is its error. If ctx ends first, or the storage fails, it logs that and
// leaves the copies in the work folder for the next process.
func (db *DB) Shutdown(ctx context.Context) error { return db.inner().Shutdown(ctx) }
