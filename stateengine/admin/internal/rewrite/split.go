package rewrite

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin/internal/disksort"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/row/staterow"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// rowsPerCheck is how often a loop over rows checks its context.
const rowsPerCheck = 1 << 12

// A tally is the count of some rows, and a digest that ignores their order.
type tally struct {
	Rows int64  `json:"rows"`
	Sum  uint64 `json:"sum"`
}

func (t *tally) add(key, value []byte) {
	t.Rows++
	t.Sum += xxh3.HashSeed(value, xxh3.Hash(key))
}

func isDamage(err error) bool { return errors.Is(err, vfs.ErrCorrupt) }

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// splitAll splits every old partition, unless that is done.
func (j *job) splitAll(ctx context.Context) error {
	if j.isSplit {
		return nil
	}
	j.isSplit = true
	workers := min(j.Parallel, j.OldCount)
	err := journal.Each(ctx, workers, upTo(j.OldCount), func(ctx context.Context, partition int) error {
		return j.split(ctx, partition, j.sortMemory/int64(workers))
	})
	if err == nil {
		err = j.runs.Settle(ctx)
	}
	if err != nil || !j.keysChanged {
		return err
	}
	return j.checkDistinct()
}

// split adds the rows of one old partition to the job's runs and tallies.
func (j *job) split(ctx context.Context, partition int, memory int64) error {
	stores := j.batch.Stores()
	if j.batch.Err != nil {
		return journal.RefuseDamaged(j.batch.Err)
	} else if len(stores) != len(j.Stores) {
		return journal.Refusef("batch %d had %d stores when %q began, and now has %d", j.Batch, len(j.Stores), j.Command, len(stores))
	}
	s := &splitter{job: j, sums: make([]tally, j.NewCount*len(stores))}
	keep := !j.IsPreview() || j.Edit != nil // even a preview must find two rows with one key
	if keep {
		s.buffer = j.runs.NewBuffer(len(s.sums), memory)
	}
	for i, store := range stores {
		if partition >= len(store.Refs) {
			continue
		}
		if err := s.splitStore(ctx, i, store, store.Refs[partition]); isDamage(err) {
			return journal.RefuseDamaged(err)
		} else if err != nil {
			return err
		}
		j.countStore("Reading", func(store int) int { return len(stores[store].Refs) })
	}
	s.report()
	if keep {
		return s.buffer.Flush()
	}
	return nil
}

// A splitter is the work on one old partition.
type splitter struct {
	*job
	buffer *disksort.Buffer // nil if the rows are not kept
	sums   []tally          // by bucket
	rows   int64
	moved  bool // Edit has changed a key

	key []byte // is used again for each row
}

func (s *splitter) report() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.read += s.rows
	s.keysChanged = s.keysChanged || s.moved
	for bucket, sum := range s.sums {
		if sum.Rows > 0 {
			s.addTally(bucket, sum)
		}
	}
}

// addTally needs the lock.
func (j *job) addTally(bucket int, t tally) {
	sum := j.tallies[bucket]
	j.tallies[bucket] = tally{sum.Rows + t.Rows, sum.Sum + t.Sum}
}

// A source is one family of one old store.
type source struct {
	id        layout.StoreID
	store     int // its place in the job's Stores
	name      string
	prefix    []byte  // of its keys in the new version
	old, next *reader // nil without a schema
	newSchema bool
	converter *converter // nil unless the provider changes
	// fixed says that keys stay in their partition, and explained that they may leave it.
	fixed, explained bool
}

func (s *splitter) splitStore(ctx context.Context, index int, store inventory.Store, ref layout.Ref) error {
	view, err := s.views.Open(ctx, s.FS, ref)
	if err != nil {
		return err
	}
	defer view.Close()
	families := view.Ref().Families
	if (len(families) > 0) != (len(s.Stores[index].Families) > 0) {
		return stored.Corruptf(ref.Store.String(), "it and partition 0 disagree on whether the store has column families")
	}
	var from *source
	var fromID uint16
	for row, err := range snapwrite.RowsOf(view) {
		var id uint16
		if err == nil && len(families) > 0 {
			id, row.Key, err = staterow.CutFamily(row.Key)
		}
		if err == nil && (from == nil || id != fromID) {
			from, err = s.openSource(index, store, ref.Store, families, id)
			fromID = id
		}
		s.rows++
		if err == nil && s.rows%rowsPerCheck == 0 {
			err = ctx.Err()
		}
		if err == nil {
			err = s.move(from, row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *splitter) openSource(index int, store inventory.Store, id layout.StoreID, families map[string]int16, familyID uint16) (_ *source, err error) {
	op := s.operatorOf(store)
	from := &source{id: id, store: index, fixed: isGlobal(op, store)}
	for name, known := range families {
		if uint16(known) == familyID {
			from.name = name
		}
	}
	if newID, ok := s.Stores[index].Families[from.name]; ok {
		from.prefix = binary.LittleEndian.AppendUint16(nil, uint16(newID))
	} else if len(families) > 0 {
		return nil, journal.Refusef("%s has rows in column family %d, which nothing describes", id, familyID)
	} else {
		from.name = catalog.DefaultFamily
	}
	for _, f := range store.Families {
		if f.Name != from.name {
			continue
		}
		// Before Spark 4.0 no operator has a name, and the keys must speak for it.
		from.explained = !f.Placement.Guessed || op.Name == ""
		from.fixed = from.fixed || f.SelfPlaced
		if from.old, err = newReader(f); err == nil {
			f, from.newSchema = s.replaced(store, f)
			from.next, err = newReader(f)
		}
		if err != nil {
			return nil, journal.Refusef("the rows of family %q in %s cannot be read: %w", f.Name, id, err)
		}
	}
	if s.ToRocksDB {
		from.converter, err = newConverter(id, from.old)
	}
	return from, err
}

// move sends one row to its new partition.
func (s *splitter) move(from *source, row stateengine.Row) (err error) {
	next, partition := row, from.id.Partition
	if s.Edit != nil {
		var keep bool
		if next, keep, err = s.edit(from, row); err != nil || !keep {
			return err
		}
	}
	rekeyed := s.Edit != nil && (from.newSchema || !bytes.Equal(next.Key, row.Key))
	s.moved = s.moved || rekeyed
	mayMove := rekeyed || s.OldCount != s.NewCount
	if mayMove && !from.fixed {
		// Even a key that is replaced is placed first, to prove that the rule is known.
		if partition, err = s.place(from, row.Key); err == nil && rekeyed {
			_, partition, err = from.next.place(next.Key, s.NewCount, s.NewCount)
		}
		if err != nil {
			return err
		}
	}
	if from.converter != nil {
		if next, err = from.converter.convert(next); err != nil {
			return err
		}
	}
	s.key = append(append(s.key[:0], from.prefix...), next.Key...)
	bucket := s.bucket(from.store, partition)
	s.sums[bucket].add(s.key, next.Value)
	if s.buffer == nil {
		return nil
	}
	return s.buffer.Add(bucket, s.key, next.Value)
}

// place proves that the old count explains a key, and returns its new partition.
func (s *splitter) place(from *source, key []byte) (int, error) {
	if !from.explained {
		return 0, journal.Refusef("it is not known what places the keys of family %q in %s", from.name, from.id)
	}
	was, partition, err := from.old.place(key, s.OldCount, s.NewCount)
	switch {
	case errors.Is(err, format.ErrMalformed):
		return 0, stored.Corruptf(from.id.String(), "the key %.64x does not fit its schema: %v", key, err)
	case err != nil:
		return 0, journal.Refusef("the keys of %s cannot be placed: %w", from.id, err)
	case was != from.id.Partition && s.Format.Rules().Catalog:
		return 0, journal.Refusef("%s holds the key %.64x, which hashes to partition %d of %d. The program put it there, "+
			"against its own declaration", from.id, key, was, s.OldCount)
	case was != from.id.Partition:
		return 0, journal.Refusef("%s holds the key %.64x, which hashes to partition %d of %d. The query places its keys "+
			"by another rule, as Spark could before 3.3, and the checkpoint does not say which", from.id, key, was, s.OldCount)
	}
	return partition, nil
}

// edit passes a copy of a row through the caller's function, and checks what comes back.
func (s *splitter) edit(from *source, row stateengine.Row) (_ stateengine.Row, keep bool, err error) {
	// The default provider's rows get the version byte that all others have.
	var version []byte
	if s.batch.Encoding == staterow.Bare {
		version = []byte{0}
	}
	r := &Row{Store: from.id, Family: from.name, reader: from.old}
	r.Key, r.Value = append(bytes.Clone(version), row.Key...), append(bytes.Clone(version), row.Value...)
	s.editing.Lock()
	keep, err = s.Edit(r)
	s.editing.Unlock()
	if err != nil || !keep {
		return row, false, err
	}
	key, keyOK := bytes.CutPrefix(r.Key, version)
	value, valueOK := bytes.CutPrefix(r.Value, version)
	var over error
	if len(key) > len(row.Key) || len(value) > len(row.Value) { // a list may be longer than any one value
		limits := limit.Of(s.FS)
		over = cmp.Or(limits.Key.Check(int64(len(key))), limits.Value.Check(int64(len(value))))
	}
	changed := from.newSchema || !bytes.Equal(key, row.Key) || !bytes.Equal(value, row.Value)
	switch {
	case !keyOK || !valueOK:
		err = errors.New("it has no version byte")
	case over != nil:
		return row, false, fmt.Errorf("%w: the row that replaces key %.64x of %s: %w", vfs.ErrInvalid, row.Key, from.id, over)
	case from.next != nil && changed:
		err = from.next.check(key, value)
	}
	if err != nil {
		return row, false, fmt.Errorf("%w: the row that replaces key %.64x of %s does not fit its schema: %s", vfs.ErrInvalid, row.Key, from.id, err.Error())
	}
	return stateengine.Row{Key: key, Value: value}, true, nil
}

// checkDistinct refuses two rows that were given one key.
func (j *job) checkDistinct() error {
	rows := j.runs.Scan(nil, nil)
	defer rows.Close()
	for last := []byte(nil); rows.Next(); last = append(last[:0], rows.Record().Key...) {
		if key := rows.Record().Key; bytes.Equal(key, last) {
			return journal.Refusef("two rows were given the key %.64x", key[disksort.PrefixSize:])
		}
	}
	return rows.Err()
}
