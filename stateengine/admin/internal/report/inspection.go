package report

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
)

// An Inspection describes a checkpoint. Its strings are as they were stored, so
// escape them before they are shown. One that is not known is empty.
type Inspection struct {
	QueryID string `json:"queryId"`
	// These are as of the latest batch. Writer is "spark" or "holdfast", Format
	// is 1 or 2, Provider is "rocksdb" or "hdfs", and Encoding "unsaferow" or "avro".
	Writer     string            `json:"writer"`
	Format     int               `json:"format"`
	Layout     checkpoint.Layout `json:"layout"`
	Provider   string            `json:"provider"`
	Codec      string            `json:"codec"`
	Encoding   string            `json:"encoding"`
	Partitions int               `json:"partitionCount"` // 0 if nothing tells

	LatestBatch *int64      `json:"latestBatch"` // as in admin.Report
	Batches     []BatchInfo `json:"batches"`     // each that has a log entry, ascending
	Stores      []StoreInfo `json:"stores"`
	// UncommittedBatch is the one of Batches that a restart runs again, or nil.
	UncommittedBatch *int64 `json:"uncommittedBatch"`

	Files  int          `json:"fileCount"`
	Bytes  int64        `json:"bytes"`
	Litter []LitterInfo `json:"litter"`
	// Problems has the damage that was met on the way. It is not a verdict:
	// Inspect reads only what it needs for its figures.
	Problems []string `json:"problems"`
	// StateUnread, if it is set, says why only the logs are described, and Stores is empty.
	StateUnread string `json:"stateUnread,omitempty"`
}

// A BatchInfo describes one batch.
type BatchInfo struct {
	Number    int64 `json:"number"`
	Committed bool  `json:"committed"`
	// These are zero if the batch's offsets entry is missing or damaged.
	Timestamp time.Time    `json:"timestamp"`
	Watermark time.Time    `json:"watermark"` // that the batch ran with, if it had one
	Offsets   []string     `json:"offsets"`   // where each source stopped
	Sources   []SourceInfo `json:"sources"`   // the same, decoded

	// What the batch left in the storage. An SST counts with the oldest snapshot that has it.
	ChangelogBytes int64 `json:"changelogBytes"`
	SnapshotBytes  int64 `json:"snapshotBytes"`
}

// A SourceInfo describes one source's part in a batch. Its phrases are for people; do not parse them.
type SourceInfo struct {
	ID     string `json:"id"`     // a position from 0, or a name
	Kind   string `json:"kind"`   // an offset.Kind
	Offset string `json:"offset"` // as the source wrote it
	// Positions spells Offset, a phrase for each partition. It is empty if the shape is unknown.
	Positions []string `json:"positions"`
	// Reads spells the batch's input likewise. It is nil if the entry before is not retained.
	Reads    []string `json:"reads"`
	WentBack string   `json:"wentBack,omitempty"`

	// These are set for a file source in the uncommitted batch. Files has the first listedFiles.
	Files     []string `json:"files,omitempty"`
	FileCount int64    `json:"fileCount,omitempty"`
}

// A StoreInfo describes one store of an operator, as the latest batch left it.
type StoreInfo struct {
	Operator     int    `json:"operator"`
	OperatorName string `json:"operatorName"` // empty if it is not recorded
	Name         string `json:"name"`

	// These sum the partitions. One that is Unreadable adds no rows, and no skew.
	Rows        int64 `json:"rows"`
	RowBytes    int64 `json:"rowBytes"`
	StoredBytes int64 `json:"storedBytes"`
	// Skew is the RowBytes of the largest partition over the mean: 1 if all are
	// alike, and 0 if there are no rows.
	Skew float64 `json:"skew"`
	// SnapshotLag is that of the partition where it is highest.
	SnapshotLag int64 `json:"snapshotLag"`

	Families   []FamilyInfo    `json:"families"`
	Partitions []PartitionInfo `json:"partitions"`
}

// A FamilyInfo describes a state variable or a column family. A store without
// them has one, named "default".
type FamilyInfo struct {
	Name string `json:"name"`
	Kind string `json:"kind"` // "value", "list", "map", "timers", or "internal" for an index
	// The schemas, as Spark SQL spells them. Each is empty for plain bytes.
	Key   string `json:"key"`
	Value string `json:"value"`
	Rows  int64  `json:"rows"`
}

// A PartitionInfo describes one partition of a store.
type PartitionInfo struct {
	Number      int   `json:"number"`
	Rows        int64 `json:"rows"`        // in all families
	RowBytes    int64 `json:"rowBytes"`    // of their keys and values, uncompressed
	StoredBytes int64 `json:"storedBytes"` // of every retained version, without sidecars
	// Unreadable says that damage kept the rows from being counted.
	Unreadable bool `json:"unreadable"`

	// SnapshotLag is how many versions have been committed since the newest snapshot.
	SnapshotLag int64 `json:"snapshotLag"`
	// The versions that have each kind of file, ascending. Batch N leaves version N+1.
	Snapshots  []int64 `json:"snapshots"`
	Changelogs []int64 `json:"changelogs"`
}

// A LitterInfo counts one kind of file that no committed batch needs.
type LitterInfo struct {
	// Kind is "temp-file", "stray-file", "unknown-file", "orphan-sidecar", "orphan-sst",
	// "uncommitted-version", "other-attempt" or "void-entry". A later release may add others.
	Kind    string `json:"kind"`
	Files   int    `json:"fileCount"`
	Bytes   int64  `json:"bytes"`
	Example string `json:"example"`
}

// The MarshalJSON methods spell what is not known as null. Each embeds its type
// without the method, and hides the fields that can be unknown behind pointers.

// MarshalJSON has null for an empty string, and for a partition count of 0.
func (in Inspection) MarshalJSON() ([]byte, error) {
	type plain Inspection
	return marshal(struct {
		QueryID *string `json:"queryId"`
		plain
		Provider   *string     `json:"provider"`
		Codec      *string     `json:"codec"`
		Partitions *int        `json:"partitionCount"`
		Batches    []BatchInfo `json:"batches"` // the long lists come last
		Stores     []StoreInfo `json:"stores"`
	}{unlessZero(in.QueryID), plain(in), unlessZero(in.Provider), unlessZero(in.Codec), unlessZero(in.Partitions), in.Batches, in.Stores})
}

// MarshalJSON has null for a zero time.
func (b BatchInfo) MarshalJSON() ([]byte, error) {
	type plain BatchInfo
	return marshal(struct {
		plain
		Timestamp *time.Time `json:"timestamp"`
		Watermark *time.Time `json:"watermark"`
	}{plain(b), unless(b.Timestamp.IsZero(), b.Timestamp), unless(b.Watermark.IsZero(), b.Watermark)})
}

// MarshalJSON has null for an empty string, and for each figure that an unreadable
// partition has a part in.
func (s StoreInfo) MarshalJSON() ([]byte, error) {
	type plain StoreInfo
	type family struct {
		FamilyInfo
		Key   *string `json:"key"`
		Value *string `json:"value"`
		Rows  *int64  `json:"rows"`
	}
	short := slices.ContainsFunc(s.Partitions, func(p PartitionInfo) bool { return p.Unreadable })
	families := []family{}
	for _, f := range s.Families {
		families = append(families, family{f, unlessZero(f.Key), unlessZero(f.Value), unless(short, f.Rows)})
	}
	return marshal(struct {
		plain
		OperatorName *string         `json:"operatorName"`
		Rows         *int64          `json:"rows"`
		RowBytes     *int64          `json:"rowBytes"`
		Skew         *float64        `json:"skew"`
		Families     []family        `json:"families"`
		Partitions   []PartitionInfo `json:"partitions"`
	}{plain(s), unlessZero(s.OperatorName), unless(short, s.Rows), unless(short, s.RowBytes), unless(short, s.Skew), families, s.Partitions})
}

// MarshalJSON has null for the rows of an unreadable partition.
func (p PartitionInfo) MarshalJSON() ([]byte, error) {
	type plain PartitionInfo
	return marshal(struct {
		plain
		Rows     *int64 `json:"rows"`
		RowBytes *int64 `json:"rowBytes"`
	}{plain(p), unless(p.Unreadable, p.Rows), unless(p.Unreadable, p.RowBytes)})
}

// marshal leaves it to the caller's encoder whether to escape HTML.
func marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return text.Bytes(), err
}

func unless[T any](unknown bool, value T) *T {
	if unknown {
		return nil
	}
	return &value
}

func unlessZero[T comparable](value T) *T { return unless(value == *new(T), value) }
