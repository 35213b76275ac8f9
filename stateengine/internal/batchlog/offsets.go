package batchlog

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// The settings of Spark's that an offsets entry records.
const (
	ConfPartitions   = "spark.sql.shuffle.partitions"
	ConfProvider     = "spark.sql.streaming.stateStore.providerClass"
	ConfCodec        = "spark.sql.streaming.stateStore.compression.codec"
	ConfEncoding     = "spark.sql.streaming.stateStore.encodingFormat"
	ConfRowChecksums = "spark.sql.streaming.stateStore.rowChecksum.enabled"
	// ConfStrictDistribution says that every key is in the partition of its hash.
	ConfStrictDistribution = "spark.sql.streaming.statefulOperator.useStrictDistribution"
	// ConfMergeOperator is recorded from Spark 4.2 on. Only in version 1 does a comma separate the elements of a list.
	ConfMergeOperator = "spark.sql.streaming.stateStore.rocksdb.mergeOperatorVersion"

	confSourceEvolution = "spark.sql.streaming.queryEvolution.enableSourceEvolution"
)

var (
	// ErrControlBatch is the format.ErrNewer of an entry that says its batch was no
	// ordinary one. No Spark is known to write that. Ordinary entries may follow it.
	ErrControlBatch = format.Newerf("a control batch")
	// ErrContinuous reports a change to what an entry does not have. It matches vfs.ErrInvalid.
	ErrContinuous = fmt.Errorf("%w: a query with a continuous trigger records no watermark, time or settings", vfs.ErrInvalid)
)

// Offsets is the entry that is written before a batch runs.
type Offsets struct {
	WatermarkMs int64             `json:"batchWatermarkMs"`
	TimestampMs int64             `json:"batchTimestampMs"`
	Conf        map[string]string `json:"conf"`
	Holdfast    *OffsetsMark      `json:"holdfast,omitempty"` // nil if Spark wrote the entry

	// End has the offset of each source. [Offsets.Sources] says whose each is.
	End []string `json:"-"`
	// V2 says that each line starts with its source's id, as Spark 4.2 can write.
	V2        bool     `json:"-"`
	SourceIDs []string `json:"-"` // of End, ascending; only in V2
	// Continuous says that the line of JSON is empty, as a continuous trigger leaves it.
	Continuous bool   `json:"-"`
	Digest     string `json:"-"` // set by parsing and by Encode
}

func (o *Offsets) mark() *Mark {
	if o.Holdfast == nil {
		return nil
	}
	return &o.Holdfast.Mark
}

// An OffsetsMark is our field of an offsets entry.
type OffsetsMark struct {
	Mark
	// Start is the End of the batch before, unless that was abandoned.
	Start    []string `json:"start,omitempty"`
	Checksum string   `json:"checksum"`
}

// RocksDBProvider is the [ConfProvider] of Spark's queries that keep their state in RocksDB.
const RocksDBProvider = "org.apache.spark.sql.execution.streaming.state.RocksDBStateStoreProvider"

// WithConf returns an offsets entry that records some settings.
func WithConf(data []byte, conf map[string]string) ([]byte, error) {
	if len(conf) == 0 {
		return data, nil
	}
	return RewriteOffsets(data, func(o *Offsets) error {
		for key, value := range conf {
			o.SetConf(key, value)
		}
		return nil
	})
}

// NewConf returns the settings with which Spark reads what our engine writes.
func NewConf(partitions int, rowChecksums bool) map[string]string {
	conf := map[string]string{
		ConfPartitions: strconv.Itoa(partitions),
		ConfProvider:   RocksDBProvider,
		ConfCodec:      "lz4",
		ConfEncoding:   "unsaferow",
		"spark.sql.streaming.stateStore.rocksdb.formatVersion": "5",
	}
	if rowChecksums {
		conf[ConfRowChecksums] = "true"
	}
	return conf
}

// Partitions returns the partition count, which the oldest Spark does not record.
// Nor does a continuous trigger, or version 2 in a query's first run.
func (o *Offsets) Partitions() (int, bool) {
	n, err := strconv.ParseInt(o.Conf[ConfPartitions], 10, 32) // an int of Java's
	if err != nil || n <= 0 {
		return 0, false
	}
	return int(n), true
}

// KeepsCountOf reports whether an entry has the partition count of the one before. Version 2
// records none until the query is restarted, and a repartition's entry has its predecessor's time.
func (o *Offsets) KeepsCountOf(before *Offsets) bool {
	restarted := before.LacksCount() && o.TimestampMs > before.TimestampMs
	return restarted || o.Conf[ConfPartitions] == before.Conf[ConfPartitions]
}

// LacksCount reports whether the entry is of version 2 and records no partition count.
func (o *Offsets) LacksCount() bool {
	_, recorded := o.Conf[ConfPartitions]
	return o.V2 && !recorded
}

// SetConf sets a setting.
func (o *Offsets) SetConf(key, value string) {
	if o.Conf == nil {
		o.Conf = map[string]string{}
	}
	o.Conf[key] = value
}

// ImpliesCommitLog reports whether the entry's writer also keeps commits, as
// any does that records its settings.
func (o *Offsets) ImpliesCommitLog() bool { return len(o.Conf) > 0 || o.V2 }

// Encode returns the bytes of a new entry, of version 1. [RewriteOffsets] changes a stored one.
func (o *Offsets) Encode() ([]byte, error) {
	if o.Holdfast != nil {
		o.Holdfast.Format, o.Holdfast.Checksum = firstFormat, blankChecksum
	}
	data, err := encode("v1", o, o.Holdfast != nil, o.End)
	o.Digest = stored.Digest(data)
	return data, err
}

// ParseOffsets reads an offsets entry.
func ParseOffsets(data []byte) (*Offsets, error) {
	if pack.Is(data) { // whose version line would pass for a newer format
		return nil, format.Malformedf("it is in the wrong place: it is a packed commit")
	}
	data, _ = tidy(data)
	if isBackupMark(data) {
		return nil, ErrBackup
	}
	o := &Offsets{Digest: stored.Digest(data), Continuous: bytes.HasPrefix(data, []byte("v1\n\n"))}
	line := struct {
		*Offsets
		SourceInfo json.RawMessage `json:"sourceMetadataInfo"`
		Control    *struct{}       `json:"controlBatchInfo"`
	}{Offsets: o}
	version, sources, err := decode(data, &line, "v1", "v2")
	o.V2 = version == "v2"
	switch {
	case err != nil:
		return nil, err
	case o.V2 && line.Control != nil:
		return nil, ErrControlBatch
	case !o.V2 && line.SourceInfo != nil:
		return nil, format.Malformedf("its version line is v1, and its JSON is that of v2")
	case o.V2 && o.Holdfast != nil:
		return nil, format.Newerf("log version v2, in an entry of Holdfast's")
	}
	if err := o.parseSources(sources); err != nil {
		return nil, err
	}
	return o, nil
}
