// Package env holds what all the parts of one DB, or of one view, share: the
// storage, the settings, the epoch and the counters.
//
// It has no lock. Each field is either fixed before the first store is used, or atomic.
package env

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/local/workdir"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// ErrClosed reports a call on a DB that has been closed.
var ErrClosed = fmt.Errorf("the DB is closed: %w", vfs.ErrClosed)

// DefaultRepairReplay covers two of the longest periods between snapshots.
const DefaultRepairReplay = 10_000

// Settings are the values of stateengine.Options, which documents them, once they
// have been checked and have their defaults.
type Settings struct {
	WorkDir         string
	Budget          *working.Budget
	Logger          *slog.Logger
	MaxRepairReplay int64 // negative where repair is off
	VerifyOneIn     int
	// Packs, if it is set, is shared with other views of the same storage.
	Packs *stored.Packs

	// A view has none of these.
	SnapshotEvery            int64
	SnapshotByCost           bool // SnapshotEvery is only the default, so the packed layout may wait longer
	TrackRows                bool
	Parity, MaxDeletes       int
	ScrubRate                int64
	BusyTimeout, IdleTimeout time.Duration
}

// An Env is safe for concurrent use.
type Env struct {
	Settings
	Files stored.Files
	// Slot is the DB's part of the work folder. It is nil except on RocksDB.
	Slot *workdir.Slot
	// Life is done once Cancel is called, which is when the DB starts to close.
	Life   context.Context
	Cancel context.CancelFunc

	Counters Counters
	epoch    atomic.Int64
}

// New returns an Env on the bare storage of a checkpoint. It makes no request.
func New(fsys *vfs.FS, settings Settings) (*Env, error) {
	e := &Env{Settings: settings}
	counted := e.Counters.Requests.Counting(fsys)
	files, err := stored.Guard(stored.Protect(counted, settings.Parity, settings.Logger), settings.WorkDir)
	if err != nil {
		return nil, err
	}
	e.Files = files
	e.Files.Packs = cmp.Or(settings.Packs, e.Files.Packs)
	e.Life, e.Cancel = context.WithCancel(context.Background())
	return e, nil
}

// Bind returns a context that also ends with Life.
func (e *Env) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(e.Life, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}

// Epoch returns the epoch of the writer that the DB works for, or 0 if there is none.
func (e *Env) Epoch() fence.Epoch { return fence.Epoch(e.epoch.Load()) }

// RaiseEpoch sets the epoch, which never falls. For an older one it fails as RefuseOlder does.
func (e *Env) RaiseEpoch(epoch int64) error {
	for {
		old := e.epoch.Load()
		if epoch <= old || e.epoch.CompareAndSwap(old, epoch) {
			return e.RefuseOlder(epoch)
		}
	}
}

// RefuseOlder returns fence.ErrFenced for an epoch below the DB's. It makes no request.
func (e *Env) RefuseOlder(epoch int64) error {
	if current := e.epoch.Load(); current > epoch {
		return fmt.Errorf("%w: the work has epoch %d, and this process has seen %d", fence.ErrFenced, epoch, current)
	}
	return nil
}

// OrFenced keeps a process that works for a replaced writer from reporting
// damage or a change, where a rewind has quarantined its version. Other errors pass.
func (e *Env) OrFenced(ctx context.Context, epoch fence.Epoch, err error) error {
	if !errors.Is(err, vfs.ErrCorrupt) && !errors.Is(err, vfs.ErrChanged) {
		return err
	}
	if checkErr := epoch.Check(ctx, e.Files.Bare); checkErr != nil {
		return fmt.Errorf("%w, while confirming this: %s", checkErr, err.Error())
	}
	return err
}

// MaintenanceFailed logs and counts a failure in a store, unless the DB is closing.
func (e *Env) MaintenanceFailed(dir string, err error) {
	if e.Life.Err() == nil {
		e.Logger.Warn("maintenance failed; no committed version is affected", "store", dir, "error", err)
		e.Counters.MaintenanceFailures.Add(1)
	}
}
