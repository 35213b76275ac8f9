package rewrite

import (
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/row/staterow"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A conversion is a rewrite from Spark's default provider to RocksDB. Rows keep their partitions and
// their schemas, and get RocksDB's encoding. Spark takes the provider from the offsets, so those name it.
//
// Neither provider deletes the other's files, and no reader expects both. So in place, the
// old ones go to the quarantine with their batches. After batch 7:
//
//	before   offsets/0-7  commits/0-7  1.delta ... 8.delta
//	after    offsets/7-8  commits/8    9.zip

// confTableFormat is in the offsets of every query from Spark 3.2 on, whatever its provider.
const confTableFormat = "spark.sql.streaming.stateStore.rocksdb.formatVersion"

// checkConversion refuses state that is not the default provider's, or whose encoding in RocksDB is not known.
func (j *job) checkConversion() error {
	if !j.ToRocksDB {
		return nil
	}
	switch class := j.batch.Offsets.Conf[batchlog.ConfProvider]; {
	case j.inventory.Rules.Catalog:
		return journal.Refusef("this checkpoint is Holdfast's, and has no provider to change; either engine opens it")
	case j.batch.Provider == inventory.RocksDB:
		return journal.Refusef("the query uses RocksDB already")
	case j.batch.Provider != inventory.HDFS && class != "":
		return journal.Refusef("the query uses the provider %s, and only the state of Spark's default one can be converted", class)
	}
	_, mayHaveSessions := j.batch.Offsets.Conf[confTableFormat] // which came with Spark 3.2 too
	for _, op := range j.batch.Operators {
		for _, store := range op.Stores {
			keyIsWhole := store.Name != "" || !mayHaveSessions || (len(op.Metadata.Stores) == 1 && op.Metadata.Stores[0].PrefixColumns == 0)
			if len(store.Families) == 0 && !keyIsWhole {
				return journal.Refusef("operator %d has no schema, so nothing says how RocksDB stores its keys; Spark writes one when the query runs a batch", op.ID)
			}
		}
	}
	return nil
}

// checkLayout refuses a conversion to another layout that has nothing to convert.
//
// It leaves the earlier batches behind too. Each layout's retention knows only its own files.
func (j *job) checkLayout() error {
	switch rules := j.batch.Rules(); {
	case j.Layout == "":
	case !rules.Catalog:
		return journal.Refusef("this checkpoint is Spark's, and Spark reads no other layout")
	case rules.Packs == j.Packed:
		return journal.Refusef("the checkpoint has the layout %s already", j.Layout)
	case j.Layout == checkpoint.Spark && j.Format.Kind != layout.Zip && len(j.batch.Operators) > 0:
		return fmt.Errorf("Spark reads only RocksDB's snapshots, so this needs that engine: %w", kv.ErrNotLinked) //nolint:staticcheck // a name
	}
	return nil
}

// newConf returns the settings that the new state's offsets must record.
func (j *job) newConf() map[string]string {
	if !j.ToRocksDB {
		return nil
	}
	conf := map[string]string{batchlog.ConfProvider: batchlog.RocksDBProvider}
	if strings.EqualFold(j.batch.Offsets.Conf[batchlog.ConfEncoding], "avro") { // which the default provider ignores
		conf[batchlog.ConfEncoding] = "unsaferow"
	}
	return conf
}

// replacedFiles returns the files of the batches that a conversion in place leaves behind.
func (j *job) replacedFiles() (names []string) {
	for _, f := range j.inventory.Files {
		dir, batch, isEntry := layout.ParseEntry(f.Name)
		isOldEntry := isEntry && (batch < j.Batch || (batch == j.Batch && dir == layout.Commits)) // Spark reads two offsets entries
		isOldState := f.Class == layout.ClassVersioned && f.Version < j.Version
		isForSpark := j.Packed && (f.Class == layout.ClassSchema || f.Class == layout.ClassOperatorMetadata)
		if isOldEntry || isOldState || isForSpark {
			names = append(names, f.Name)
		}
	}
	return names
}

// A converter gives the rows of one family RocksDB's encoding.
type converter struct {
	store      layout.StoreID
	splitter   *staterow.KeySplitter // nil if a key is stored in one part
	key, value []byte
}

// newConverter takes the family's reader, or nil if it has no schema.
func newConverter(store layout.StoreID, r *reader) (c *converter, err error) {
	c = &converter{store: store}
	if r != nil && !r.Layout.IsPlain() {
		if c.splitter, err = staterow.NewKeySplitter(r.Spec); err != nil {
			return nil, journal.Refusef("the keys of %s cannot be converted: %w", store, err)
		}
	}
	return c, nil
}

// convert returns a row that is valid until the next call.
func (c *converter) convert(row stateengine.Row) (_ stateengine.Row, err error) {
	if c.splitter == nil {
		c.key = staterow.AppendWrapped(c.key[:0], row.Key)
	} else if c.key, err = c.splitter.Append(c.key[:0], row.Key); errors.Is(err, format.ErrMalformed) {
		return row, stored.Corruptf(c.store.String(), "the key %.64x does not fit its schema: %v", row.Key, err)
	}
	c.value = staterow.AppendWrapped(c.value[:0], row.Value)
	return stateengine.Row{Key: c.key, Value: c.value}, err
}
