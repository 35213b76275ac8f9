package stateengine

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// Rows is the read side of a column family, in a transaction or a view. Keys
// sort as bytes. An empty key is a key, and an empty value is a value.
type Rows struct {
	session *session
	name    string // empty for the default family, which cannot be dropped
	id      int16
	prefix  []byte // of each stored key; empty in a store without families
}

func (s *session) rows(name string) Rows {
	f := Rows{session: s}
	if len(s.ref.Families) > 0 {
		f.id = s.ref.Families[name]
		f.prefix = binary.LittleEndian.AppendUint16(nil, uint16(f.id))
	}
	if name != layout.DefaultFamily {
		f.name = name
	}
	return f
}

// stored returns a key as it is stored. The result is good until the next call.
func (f *Rows) stored(key []byte) []byte {
	if len(f.prefix) == 0 {
		return key
	}
	f.session.key = append(append(f.session.key[:0], f.prefix...), key...)
	return f.session.key
}

// Get returns the value of a key. The value is the caller's to keep.
func (f *Rows) Get(key []byte) (value []byte, found bool, err error) {
	if err := f.session.enter(f); err != nil {
		return nil, false, err
	}
	defer f.session.leave()
	return f.get(key)
}

func (f *Rows) get(key []byte) ([]byte, bool, error) {
	key = f.stored(key)
	stored, found, err := f.session.replica.table.Get(key)
	if !found || err != nil {
		return nil, false, err
	}
	value, err := f.session.decode(make([]byte, 0, len(stored)), key, stored)
	if err != nil {
		return nil, false, err
	}
	return value, true, nil
}

// Prefetch reads keys into the row cache in one sorted pass, which is much
// faster than a Get for each. It changes no result.
func (f *Rows) Prefetch(keys [][]byte) error {
	if err := f.session.enter(f); err != nil {
		return err
	}
	defer f.session.leave()
	return f.prefetch(keys)
}

func (f *Rows) prefetch(keys [][]byte) error {
	stored := slices.Clone(keys)
	if len(f.prefix) > 0 {
		for i, key := range keys {
			stored[i] = slices.Concat(f.prefix, key)
		}
	}
	return f.session.replica.table.Prefetch(stored)
}

// A Lookup is the answer for one key of [Rows.MultiGet].
type Lookup struct {
	Value []byte
	Found bool
}

// MultiGet is Get for many keys, at the speed of Prefetch. It answers in the
// order of keys.
func (f *Rows) MultiGet(keys [][]byte) ([]Lookup, error) {
	if err := f.session.enter(f); err != nil {
		return nil, err
	}
	defer f.session.leave()
	err := f.prefetch(keys)
	lookups := make([]Lookup, len(keys))
	for i := 0; i < len(keys) && err == nil; i++ {
		lookups[i].Value, lookups[i].Found, err = f.get(keys[i])
	}
	if err != nil {
		return nil, err
	}
	return lookups, nil
}

// A Row is one row of a scan. Its bytes are reused for the next one.
type Row struct {
	Key, Value []byte
}

// Scan yields every row, in key order.
//
// A scan sees the rows as they were when its loop began, so the loop may change
// them freely. An error is the last item. Leaving the loop frees the scan.
func (f *Rows) Scan() iter.Seq2[Row, error] { return f.ScanRange(nil, nil) }

// ScanPrefix is Scan for the keys that start with prefix.
func (f *Rows) ScanPrefix(prefix []byte) iter.Seq2[Row, error] {
	return f.ScanRange(prefix, successor(prefix))
}

// ScanRange is Scan for the keys from start up to, and not including, end. A
// nil end has no bound.
func (f *Rows) ScanRange(start, end []byte) iter.Seq2[Row, error] {
	lower, upper := slices.Concat(f.prefix, start), successor(f.prefix)
	if end != nil {
		upper = append(append([]byte{}, f.prefix...), end...)
	}
	return func(yield func(Row, error) bool) {
		sc, err := f.openScan(lower, upper)
		if err != nil {
			yield(Row{}, err)
			return
		}
		defer f.closeScan(sc)
		for {
			row, ok, err := f.next(sc)
			if !ok && err == nil || !yield(row, err) || err != nil {
				return
			}
		}
	}
}

// successor returns the lowest key above all that start with prefix, or nil if there is none.
func successor(prefix []byte) []byte {
	for i, b := range slices.Backward(prefix) {
		if b < 0xff {
			return append(bytes.Clone(prefix[:i]), b+1)
		}
	}
	return nil
}

func (f *Rows) openScan(lower, upper []byte) (*scan, error) {
	s := f.session
	if err := s.enter(f); err != nil {
		return nil, err
	}
	defer s.leave()
	if upper != nil && bytes.Compare(lower, upper) > 0 {
		lower = upper
	}
	sc := &scan{cursor: s.replica.table.Scan(lower, upper), row: []byte{}}
	if s.cursors == nil {
		s.cursors = map[*scan]struct{}{}
	}
	s.cursors[sc] = struct{}{}
	return sc, nil
}

func (f *Rows) next(sc *scan) (row Row, ok bool, err error) {
	if err := f.session.enter(f); err != nil {
		return Row{}, false, err
	}
	defer f.session.leave()
	if !sc.cursor.Next() {
		return Row{}, false, sc.cursor.Err()
	}
	r := sc.cursor.Record()
	keySize := len(r.Key) - len(f.prefix)
	if sc.row, err = f.session.decode(append(sc.row[:0], r.Key[len(f.prefix):]...), r.Key, r.Value); err != nil {
		return Row{}, false, err
	}
	return Row{Key: sc.row[:keySize:keySize], Value: sc.row[keySize:]}, true, nil
}

func (f *Rows) closeScan(sc *scan) {
	s := f.session
	s.replica.mu.Lock()
	defer s.replica.mu.Unlock()
	if _, open := s.cursors[sc]; open {
		delete(s.cursors, sc)
		sc.cursor.Close()
	}
}
