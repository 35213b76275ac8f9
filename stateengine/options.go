package stateengine

import (
	"cmp"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/vfs"
)

// An Engine holds a store's rows on the local machine. The zero Engine is the
// memory engine, which is pure Go and keeps every row of a loaded store in
// memory. Package rocksdb has the other.
type Engine = kv.Engine

// Options configures [Open]. A nil *Options means the defaults.
type Options struct {
	ReadOptions
	// Engine holds the rows of loaded stores. The default is the memory engine.
	Engine Engine

	// SnapshotEvery is the number of versions between snapshots, 10 by default.
	// A store that only [DB.CommitUnchanged] moves on waits up to ten times as long.
	// In a checkpoint of the packed layout, the default is to wait until a load
	// would spend more on the changes than a snapshot costs.
	SnapshotEvery int
	// TrackRows keeps an exact count of each store's rows. It costs a lookup for
	// each key that is written without being read.
	TrackRows bool
	// Parity gives every file that much Reed-Solomon parity, in percent of its size.
	// A read repairs from any parity that it finds, whatever this is, and logs that.
	Parity int
	// MaxDeletes is the most files that one pass of retention deletes in one
	// store, 1,000 by default. The rest wait for the next pass.
	MaxDeletes int
	// ScrubRate is the bytes a second, on average, at which a DB reads its stored
	// SSTs back to look for rot, 4 MiB by default. It does not bound what is read
	// before retention deletes changelogs, or before a local copy is given up.
	ScrubRate int64

	// BusyTimeout is how long Begin waits for a store's open transaction, 2
	// minutes by default.
	BusyTimeout time.Duration
	// IdleTimeout is how long an unused store stays loaded, 10 minutes by
	// default. If it is negative, stores stay.
	IdleTimeout time.Duration
}

// ReadOptions is the part of [Options] that also applies to a [View].
type ReadOptions struct {
	// WorkDir is a local folder for RocksDB and for spilling. Where it survives
	// a restart, no SST that it holds is downloaded again. Processes may share
	// one. By default it is in the system's temporary folder, and Close removes it.
	WorkDir string
	// Budget bounds memory, and may be shared. By default it is a new one of
	// 512 MiB for a DB, and of 128 MiB for a View.
	Budget *Budget

	// DisableRepair makes a damaged snapshot an error. Otherwise a load falls
	// back to an older snapshot, or to version 0, and says so in the log.
	DisableRepair bool
	// MaxRepairReplay is the most changelogs that such a load replays, 10,000 by default.
	MaxRepairReplay int
	// VerifyOneIn is N, where one read in N checks its row, in a store that has
	// row checksums. The default is 1: every read does.
	VerifyOneIn int

	// Logger hears of repairs, unverified files and failed maintenance. By
	// default nothing is logged.
	Logger *slog.Logger
}

// settings checks the options, and fills in their defaults.
func (o *Options) settings() (env.Settings, error) {
	if min(int64(o.SnapshotEvery), int64(o.MaxDeletes), o.ScrubRate, int64(o.BusyTimeout)) < 0 {
		return env.Settings{}, fmt.Errorf("%w: SnapshotEvery, MaxDeletes, ScrubRate and BusyTimeout cannot be negative", vfs.ErrInvalid)
	}
	s, err := o.ReadOptions.settings()
	s.SnapshotEvery = int64(cmp.Or(o.SnapshotEvery, 10))
	s.SnapshotByCost = o.SnapshotEvery == 0
	s.TrackRows, s.Parity = o.TrackRows, o.Parity
	s.MaxDeletes = cmp.Or(o.MaxDeletes, 1000)
	s.ScrubRate = cmp.Or(o.ScrubRate, 4<<20)
	s.BusyTimeout = cmp.Or(o.BusyTimeout, 2*time.Minute)
	s.IdleTimeout = cmp.Or(o.IdleTimeout, 10*time.Minute)
	return s, cmp.Or(integrity.CheckParity(o.Parity), err)
}

func (o *ReadOptions) settings() (s env.Settings, err error) {
	if o.MaxRepairReplay < 0 || o.VerifyOneIn < 0 {
		return s, fmt.Errorf("%w: MaxRepairReplay and VerifyOneIn cannot be negative", vfs.ErrInvalid)
	}
	s.VerifyOneIn = cmp.Or(o.VerifyOneIn, 1)
	s.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	s.MaxRepairReplay = int64(cmp.Or(o.MaxRepairReplay, env.DefaultRepairReplay))
	if o.DisableRepair {
		s.MaxRepairReplay = -1
	}
	if o.Budget != nil {
		if o.Budget.inner == nil {
			return s, fmt.Errorf("%w: a Budget must come from NewBudget", vfs.ErrInvalid)
		}
		s.Budget = o.Budget.inner
	}
	if o.WorkDir != "" {
		// Resolved now, so that a later change of working directory is harmless.
		s.WorkDir, err = filepath.Abs(o.WorkDir)
	}
	return s, err
}
