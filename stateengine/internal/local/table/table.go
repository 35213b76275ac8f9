// Package table holds the rows of a working copy: a write buffer over a base.
//
// Changes go to the buffer, and reach the base in sorted batches. The buffer
// keeps what it has flushed as a cache, until it is asked to evict it.
//
//	evicted | flushed: a cache | not yet flushed
//	        Start          flushed              End
package table

import (
	"bytes"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/local/buffer"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
)

// ErrClosed reports a call that lost a race with Close.
var ErrClosed = errors.New("the working copy is closed")

// Uncounted is the row count of a table that keeps none.
const Uncounted = -1

// A Mark is a point in a table's history of changes.
type Mark = buffer.Addr

// A Table is safe for concurrent use. A cursor must be closed before the table
// is closed or rolled back.
type Table struct {
	base  kv.Base
	meter *Meter

	flushMu sync.Mutex // held throughout a flush, and taken before mu
	pins    pinSet

	mu       sync.Mutex
	applied  sync.Cond // signals that applying became false
	buffer   *buffer.Buffer
	metered  atomic.Int64 // changed under mu
	flushed  Mark
	applying bool                    // the base is somewhere between flushed and claimed
	claimed  Mark                    // changes below it are in the base, or on their way
	cut      *cut                    // the next flush stops here first
	runs     map[buffer.Groups][]run // the sorted changes from flushed on, oldest first
	known    knownRanges
	filter   filter
	scanned  int64
	rows     int64 // as of counted
	counted  Mark
	scratch  []byte
	err      error // why the table is unusable
}

// New returns a table over base, which it will close. rows is the number of
// rows in base, or Uncounted. The table adds the memory it holds to meter.
// hasFamilies says that keys start with a family's id, and affects only speed.
func New(base kv.Base, rows int64, hasFamilies bool, meter *Meter) *Table {
	t := &Table{base: base, meter: meter, buffer: buffer.New(), runs: map[buffer.Groups][]run{}, rows: rows}
	if hasFamilies {
		t.buffer = buffer.NewGrouped()
	}
	if _, isRocksDB := base.(kv.NativeBase); isRocksDB {
		t.filter = newFilter(hasFamilies)
	}
	t.applied.L = &t.mu
	t.flushed = t.buffer.End()
	t.counted = t.flushed
	return t
}

// fail makes the table unusable if err is not nil. A base that has failed once
// may hold anything, so the only way on is to load the store again.
func (t *Table) fail(err error) error {
	if t.err == nil {
		t.err = err
	}
	return err
}

// Fail makes the table unusable, and returns err.
func (t *Table) Fail(err error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fail(err)
}

// Err returns why the table is unusable, or nil.
func (t *Table) Err() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}

// Apply adds a change, and returns the mark just before it.
func (t *Table) Apply(r changelog.Record) (Mark, error) {
	t.mu.Lock()
	defer t.unlock()
	if t.err != nil {
		return 0, t.err
	}
	return t.buffer.Append(r, false), nil
}

// Get returns the value of a key. The value is good until a rollback, and must
// not be modified.
func (t *Table) Get(key []byte) (value []byte, found bool, err error) {
	t.mu.Lock()
	defer t.unlock()
	if t.err != nil {
		return nil, false, t.err
	}
	at := t.buffer.Find(key)
	if at == 0 && t.filter.lacks(key) {
		return nil, false, nil
	}
	if at == 0 {
		if value, found, err = t.base.Get(t.scratchSpace(), key); err != nil {
			return nil, false, t.fail(err)
		}
		at = t.cache(key, value, found)
	}
	r := t.buffer.At(at)
	if r.Op.IsMerge() {
		return t.getMerged(key)
	}
	return r.Value, r.Op == changelog.Put, nil
}

func (t *Table) scratchSpace() []byte {
	if t.scratch == nil {
		t.scratch = make([]byte, 1024)
	}
	return t.scratch
}

func (t *Table) cache(key, value []byte, found bool) Mark {
	if found {
		return t.buffer.Append(changelog.Record{Op: changelog.Put, Key: key, Value: value}, true)
	}
	t.filter.missed(key)
	return t.buffer.Append(changelog.Record{Op: changelog.Delete, Key: key}, true)
}

// getMerged reads a key whose newest entry is a merge. Applying a merge twice
// is not harmless, as a put is, so this must know exactly what the base holds.
func (t *Table) getMerged(key []byte) ([]byte, bool, error) {
	if err := t.awaitApplied(); err != nil {
		return nil, false, err
	}
	at := t.buffer.Find(key)
	if at < t.flushed {
		value, found, err := t.base.Get(nil, key)
		return value, found, t.fail(err)
	}
	r := t.buffer.Collapse(at, t.flushed)
	if r.Op.IsMerge() {
		below, found, err := t.base.Get(t.scratchSpace(), key)
		if err != nil {
			return nil, false, t.fail(err)
		} else if found {
			r = kv.Apply(changelog.Record{Op: changelog.Put, Value: below}, r)
		}
	}
	return r.Value, r.Op != changelog.Delete, nil
}

func (t *Table) awaitApplied() error {
	for t.applying {
		t.applied.Wait()
	}
	return t.err
}

// leastPrefetch is the bytes of values that Prefetch may keep, however small the budget.
const leastPrefetch = 1 << 20

// Prefetch reads into the buffer those keys that it lacks, in one sorted pass.
// It reorders keys.
func (t *Table) Prefetch(keys [][]byte) error {
	t.mu.Lock()
	defer t.unlock()
	if t.err != nil {
		return t.err
	}
	keys = slices.DeleteFunc(t.buffer.Absent(keys), t.filter.lacks)
	slices.SortFunc(keys, bytes.Compare)
	keys = slices.CompactFunc(keys, bytes.Equal)
	// The budget is enforced only afterwards, so large values are left for Get to read.
	room := max(t.meter.Allowed.Load()/4, leastPrefetch)
	return t.fail(t.base.MultiGet(keys, func(i int, value []byte, found bool) {
		if room > 0 {
			t.cache(keys[i], value, found)
			room -= int64(len(value))
		}
	}))
}

// End returns the mark after every change so far.
func (t *Table) End() Mark {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buffer == nil {
		return 0
	}
	return t.buffer.End()
}

// Changes returns the entries from a mark on, none of which may be flushed.
func (t *Table) Changes(from Mark) (buffer.Span, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err != nil {
		return buffer.Span{}, t.err
	}
	return t.buffer.Span(from, t.buffer.End()), nil
}

// Rollback undoes every change from a mark on, where the table had the given
// number of rows. If a flush has claimed one of them it cannot, and the table
// becomes unusable.
func (t *Table) Rollback(to Mark, rows int64) {
	t.mu.Lock()
	defer t.unlock()
	if to < t.claimed {
		_ = t.fail(errors.New("the working copy holds changes that were aborted"))
	}
	if t.err != nil {
		return
	}
	to = max(to, t.buffer.Start()) // a mark from End may have been evicted since
	t.buffer.Truncate(to)
	t.known = knownRanges{}
	t.rows, t.counted = rows, min(t.counted, to)
	for groups, runs := range t.runs {
		t.runs[groups] = slices.DeleteFunc(runs, func(r run) bool { return r.to > to })
	}
}

// Close waits for a running flush, and releases the buffer and, unless a pin needs it, the base.
func (t *Table) Close() {
	t.flushMu.Lock()
	defer t.flushMu.Unlock()
	t.flushForPins()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buffer == nil {
		return
	}
	t.meter.Used.Add(-t.metered.Swap(0))
	t.meter.filters.Add(-t.filter.bytes)
	t.buffer, t.runs, t.cut, t.err = nil, nil, nil, ErrClosed
	t.known, t.filter = knownRanges{}, filter{}
	t.closeBase()
}
