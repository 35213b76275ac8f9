package inventory

import (
	"cmp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/format/schemafile"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/row/staterow"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Provider is the kind of state store that wrote a checkpoint.
type Provider string

// The providers. Our own checkpoints are RocksDB's, whichever engine wrote them.
const (
	RocksDB Provider = "rocksdb" // .changelog, .zip and .hfsnap
	HDFS    Provider = "hdfs"    // Spark's default: .delta and .snapshot
)

// providerOf returns the provider that a class of Spark's is, or "".
func providerOf(class string) Provider {
	switch {
	case strings.HasSuffix(class, "RocksDBStateStoreProvider"):
		return RocksDB
	case strings.HasSuffix(class, "HDFSBackedStateStoreProvider"):
		return HDFS
	}
	return ""
}

// A Batch is the state that one batch left: version Number+1 of each store.
type Batch struct {
	batchlog.Batch
	// Err, which is as in stored.Fault, says that the logs do not vouch for the batch.
	// The other fields are then the best that its neighbours and the files can tell.
	Err error

	FormatV2     bool
	Provider     Provider // empty if nothing tells
	Codec        string   // as recorded, or empty; each file's magic bytes decide
	Encoding     staterow.Encoding
	RowChecksums bool
	NoCommas     bool // as in layout.Ref

	// Partitions is the query's count. It is 0 if nothing tells.
	Partitions int
	// PartitionsGuessed says that only the folders gave the count, as in Spark 2.1.
	PartitionsGuessed bool

	Operators []Operator // by ascending ID
}

// An Operator is one stateful operator of a query.
type Operator struct {
	ID int
	// Name is empty if it is not recorded, as before Spark 4.0. Ours are catalog.OperatorName.
	Name string
	// Metadata is what Spark's file said at the batch, and MetadataFile that
	// file's name. Both are zero without one, and in a batch of ours.
	Metadata     schemafile.Operator
	MetadataFile string
	Stores       []Store // in the order of a commit's ids
}

// A Store is one store of an operator, in all its partitions.
type Store struct {
	Operator int
	Name     string // as in layout.StoreID: empty for Spark's "default"

	// Partitions is how many the store should have: the batch's count, or 1 if
	// all its rows are in partition 0.
	Partitions int
	// AssumedGlobal says that Partitions is 1 only because the store has no
	// schema, and no other partition has a file. Its keys can tell.
	AssumedGlobal bool
	// Refs has the version of each partition. It is nil if the commit is needed
	// for that and cannot say, and the batch's Err is then set.
	Refs []layout.Ref

	// Families describes the rows. It is empty if there is no schema. A store
	// without column families has one, named "default".
	Families []Family
	// HasFamilies says that keys start with a family's id. Without a schema it
	// can be false wrongly; the store's snapshots know.
	HasFamilies bool
	// SchemaFiles names the files that Families came from, oldest first.
	SchemaFiles []string
	// SchemaErr, which is as in stored.Fault, says why Families is empty though the
	// store had a schema.
	SchemaErr error
	// ListsErr says that the logs leave open what comes between the elements of a list, so
	// that the values of each family that may hold lists could be misread. It is no damage.
	ListsErr error
	// MayDeleteRanges says that Spark can have deleted a range of its keys.
	MayDeleteRanges bool
}

// A Family describes the rows of one column family. A state variable of
// transformWithState is the family of that name, and its Shape tells the kind.
type Family struct {
	staterow.Spec
	// Only in our own checkpoints: a part is plain bytes, and has no schema.
	// An opaque key is placed by catalog.PartitionOfOpaque.
	OpaqueKey, OpaqueValue bool
	// SelfPlaced says that our caller placed the keys by a rule of its own.
	SelfPlaced bool
}

// Label returns the store's name as Spark's files and people spell it.
func (s Store) Label() string { return cmp.Or(s.Name, layout.DefaultStore) }

// ID returns the store of one partition.
func (s Store) ID(partition int) layout.StoreID {
	return layout.StoreID{Operator: s.Operator, Partition: partition, Name: s.Name}
}

// Rules returns those of the batch's own writer. They differ from the inventory's
// if Spark has gone on with a checkpoint of ours, or if the commit is lost.
func (b *Batch) Rules() history.Rules {
	switch {
	case b.Commit != nil && b.Commit.Pack != nil:
		return history.HoldfastPacked
	case b.Commit != nil && b.Commit.Holdfast != nil:
		return history.Holdfast
	}
	return history.Spark
}

// OldestVersion returns the first version that a restart after the batch may load.
// Without a commit, as in Spark 2.1, it runs the batch again.
func (b *Batch) OldestVersion() int64 {
	if b.Commit == nil {
		return b.Number
	}
	return b.Number + 1
}

// Stores returns the stores of all operators.
func (b *Batch) Stores() []Store {
	var stores []Store
	for _, op := range b.Operators {
		stores = append(stores, op.Stores...)
	}
	return stores
}

// At describes a batch, without a request. It does its best for any number, so
// look at the result's Err. It does not say whether the batch's state is there.
func (inv *Inventory) At(number int64) *Batch {
	entries, err := inv.EntriesOf(number)
	b := &Batch{Batch: entries, Err: err}
	if inv.Newer != nil {
		b.Err = inv.Newer.Err
	}
	if inv.Skipped(number) {
		b.fail(layout.Commits, "Spark's own repartition committed this batch without running it")
	}
	inv.findSettings(b)
	if b.Rules().Catalog {
		inv.describeFromCatalog(b)
	} else {
		inv.describeFromFiles(b)
	}
	return b
}

// findSettings takes a batch's settings from the nearest offsets entry, and from
// the stores' files where that does not record them.
func (inv *Inventory) findSettings(b *Batch) {
	offsets := cmp.Or(inv.Offsets.Nearest(b.Number), &batchlog.Offsets{})
	conf := offsets.Conf
	b.Codec = conf[batchlog.ConfCodec]
	b.RowChecksums = strings.EqualFold(conf[batchlog.ConfRowChecksums], "true")
	b.NoCommas = mergeOperatorOf(offsets) == "2"

	folders := 0
	for id, files := range inv.stores {
		newest := files[len(files)-1]
		folders = max(folders, id.Partition+1)
		b.FormatV2 = b.FormatV2 || newest.ID != ""
		b.Provider = cmp.Or(b.Provider, RocksDB)
		if newest.Kind == layout.Delta || newest.Kind == layout.Snapshot {
			b.Provider = HDFS
		}
	}
	if b.Commit != nil {
		b.FormatV2 = b.Commit.FormatV2
	}
	b.Provider = cmp.Or(providerOf(conf[batchlog.ConfProvider]), b.Provider)
	if b.Provider == HDFS {
		b.Encoding = staterow.Bare
	} else if strings.EqualFold(conf[batchlog.ConfEncoding], "avro") {
		b.Encoding = staterow.Avro
	}

	if n, ok := offsets.Partitions(); ok {
		b.Partitions = n
		return
	}
	if count, recorded := conf[batchlog.ConfPartitions]; recorded && b.Offsets != nil {
		b.fail(layout.Offsets, "its partition count is %q", count)
	}
	if offsets.LacksCount() {
		b.Partitions = inv.unrecordedCount(b)
	}
	if b.Partitions == 0 {
		b.Partitions, b.PartitionsGuessed = folders, true
	}
	if err := limit.Of(inv.fsys).Partitions.CheckFile(layout.State, int64(b.Partitions)); err != nil {
		b.Err, b.Partitions, b.PartitionsGuessed = cmp.Or(b.Err, err), 0, true
	}
}

// fail blames one of the batch's log entries, unless one is blamed already.
func (b *Batch) fail(dir, reason string, args ...any) {
	b.Err = cmp.Or(b.Err, stored.Corruptf(layout.Numbered(dir, b.Number), reason, args...))
}

// operator returns the operator that has an id, which it adds if need be.
func (b *Batch) operator(id int) *Operator {
	i, ok := slices.BinarySearchFunc(b.Operators, id, func(op Operator, id int) int { return cmp.Compare(op.ID, id) })
	if !ok {
		b.Operators = slices.Insert(b.Operators, i, Operator{ID: id})
	}
	return &b.Operators[i]
}
