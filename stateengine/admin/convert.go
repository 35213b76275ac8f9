package admin

import (
	"cmp"
	"context"
	"fmt"

	"github.com/holdfast/holdfast/stateengine/admin/internal/rewrite"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/vfs"
)

// ProviderRocksDB names Spark's RocksDB state store provider, in [ConvertOptions].
const ProviderRocksDB = "rocksdb"

// ConvertOptions configures [Convert].
type ConvertOptions struct {
	Options
	Target
	// Set one of these two. Provider is the one to move a query of Spark's to. It must
	// be [ProviderRocksDB], and Target.Engine must be RocksDB.
	Provider string
	// Layout is the one to give a checkpoint of Holdfast's. For checkpoint.Spark,
	// Target.Engine must be RocksDB.
	Layout checkpoint.Layout
}

// Converted is what [Convert] did, or would do.
type Converted struct {
	Rewritten
	// Settings are those with which to start the query afterwards.
	Settings []Setting
}

// A Setting is one of Spark's. Why is for people.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	Why   string `json:"why"`
}

// Convert moves a Spark query off the default state store provider, or a checkpoint of
// Holdfast's to the other layout. It keeps the state of the newest batch. Each row stays in
// its partition, and each new store is read back and compared before anything is
// committed. The query must be stopped.
//
// In place, the earlier batches and their state go to the quarantine, and [Undo] brings them
// back until the query has run. With Target.To the source stays as it is.
//
// It refuses with [ErrRefused], having changed nothing, a checkpoint that is damaged or
// has nothing to convert, and an uncommitted last batch without
// Target.DropUncommitted. A call that was killed is finished by the same call, as for [Repartition].
func Convert(ctx context.Context, fsys *vfs.FS, opts *ConvertOptions) (*Converted, error) {
	o := cmp.Or(opts, &ConvertOptions{})
	if o.Layout != "" {
		return convertLayout(ctx, fsys, o)
	}
	if o.Provider != ProviderRocksDB {
		return nil, fmt.Errorf("%w: give a layout to convert to, or the provider %q, and not %q", vfs.ErrInvalid, ProviderRocksDB, o.Provider)
	}
	req := o.request(fsys, o.Options, "convert --provider "+o.Provider)
	req.ToRocksDB = true
	done, err := rewrite.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	const rocksDB = "spark.sql.streaming.stateStore.rocksdb."
	return &Converted{Rewritten: *done, Settings: []Setting{
		{batchlog.ConfProvider, batchlog.RocksDBProvider, "Spark takes it from the checkpoint, and warns if the session has another"},
		{rocksDB + "changelogCheckpointing.enabled", "true", "from Spark 3.5; without it, every batch uploads a snapshot of every store"},
		{rocksDB + "boundedMemoryUsage", "true", "from Spark 3.5; RocksDB's memory is off the heap, so leave room for maxMemoryUsageMB in the executors' overhead"},
	}}, nil
}

func convertLayout(ctx context.Context, fsys *vfs.FS, o *ConvertOptions) (*Converted, error) {
	if err := o.Layout.Check(); err != nil {
		return nil, err
	} else if o.Provider != "" {
		return nil, fmt.Errorf("%w: a provider is for Spark's checkpoint, and a layout for Holdfast's; give one of them", vfs.ErrInvalid)
	}
	req := o.request(fsys, o.Options, "convert --layout "+string(o.Layout))
	req.Layout = o.Layout
	done, err := rewrite.Run(ctx, req)
	if err != nil {
		return nil, err
	}
	return &Converted{Rewritten: *done, Settings: []Setting{}}, nil
}
