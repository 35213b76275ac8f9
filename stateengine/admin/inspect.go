package admin

import (
	"cmp"
	"context"

	"github.com/holdfast/holdfast/stateengine/admin/internal/report"
	"github.com/holdfast/holdfast/vfs"
)

// InspectOptions configures [Inspect]. A nil *InspectOptions means the defaults.
type InspectOptions struct {
	Options
}

// Inspect describes a checkpoint. It reads the state of the latest batch, to
// count its rows. Damage does not stop it, and goes into the result's Problems.
func Inspect(ctx context.Context, fsys *vfs.FS, opts *InspectOptions) (*Inspection, error) {
	return report.Inspect(ctx, fsys, cmp.Or(opts, &InspectOptions{}).Options)
}

// An Inspection describes a checkpoint, as of its latest batch. Its strings are as
// they were stored, so escape them before they are shown. What is not known is zero,
// and null in JSON.
//
//	QueryID     string
//	Writer      string       "spark" or "holdfast"
//	Format      int          1 or 2
//	Layout      checkpoint.Layout
//	Provider    string       "rocksdb" or "hdfs"
//	Codec       string
//	Encoding    string       "unsaferow" or "avro"
//	Partitions  int
//	LatestBatch *int64       as in a Report
//	Batches     []BatchInfo  each that has a log entry, ascending
//	Stores      []StoreInfo
//	Files       int
//	Bytes       int64
//	Litter      []LitterInfo
//	Problems    []string     the damage that was met on the way; only Verify looks for it
//	StateUnread string       if set, why only the logs are described
//
// UncommittedBatch, an *int64, is the one of Batches that a restart runs again, or nil.
type Inspection = report.Inspection

// A BatchInfo describes one batch. Its times and offsets are zero if its offsets
// entry is missing or damaged.
//
//	Number         int64
//	Committed      bool
//	Timestamp      time.Time
//	Watermark      time.Time that the batch ran with, if it had one
//	Offsets        []string  where each source stopped
//	Sources        []SourceInfo
//	ChangelogBytes int64     that the batch left in the storage
//	SnapshotBytes  int64     likewise; an SST counts with the oldest snapshot that has it
type BatchInfo = report.BatchInfo

// A SourceInfo describes one source's part in a batch. Its phrases are for people;
// do not parse them. The offsets of a Holdfast program are of the kind "unknown".
//
//	ID        string   a position from 0, or a name
//	Kind      string   "kafka", "delta", "iceberg", "files", "rate", "number", "none", "unknown", or a later release's
//	Offset    string   where it stopped, as it wrote that
//	Positions []string Offset in words, a phrase for each partition
//	Reads     []string the batch's input, likewise; nil if the entry before is not retained
//	WentBack  string   what is behind the entry before, if anything
//	Files     []string the first 10,000 input files, for a file source in the uncommitted batch
//	FileCount int64    of all those files, none of which is opened
type SourceInfo = report.SourceInfo

// A StoreInfo describes one store of an operator. An unreadable partition adds
// neither rows nor skew.
//
//	Operator     int
//	OperatorName string  empty if it is not recorded
//	Name         string
//	Rows         int64   of all partitions, as are the next two
//	RowBytes     int64
//	StoredBytes  int64
//	Skew         float64 the largest partition's RowBytes over the mean; 0 without rows
//	SnapshotLag  int64   the highest of any partition
//	Families     []FamilyInfo
//	Partitions   []PartitionInfo
type StoreInfo = report.StoreInfo

// A FamilyInfo describes a state variable or a column family. A store without
// them has one, named "default".
//
//	Name  string
//	Kind  string "value", "list", "map", "timers", or "internal" for an index
//	Key   string the schema, as Spark SQL spells it; empty for plain bytes
//	Value string likewise
//	Rows  int64
type FamilyInfo = report.FamilyInfo

// A PartitionInfo describes one partition of a store. Batch N leaves version N+1.
//
//	Number      int
//	Rows        int64   in all families
//	RowBytes    int64   of their keys and values, uncompressed
//	StoredBytes int64   of every retained version, without sidecars
//	Unreadable  bool    damage kept the rows from being counted
//	SnapshotLag int64   the versions that were committed since the newest snapshot
//	Snapshots   []int64 the versions that have one, ascending
//	Changelogs  []int64 likewise
type PartitionInfo = report.PartitionInfo

// A LitterInfo counts one kind of file that no committed batch needs.
//
//	Kind    string "temp-file", "stray-file", "unknown-file", "orphan-sidecar", "orphan-sst",
//	               "uncommitted-version", "other-attempt", "void-entry", or a later release's
//	Files   int
//	Bytes   int64
//	Example string the name of one
type LitterInfo = report.LitterInfo
