package sstable

import (
	"bytes"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
)

// An Iterator yields live rows in key order. It is for one goroutine at a time.
type Iterator struct {
	db           *DB
	lower, upper []byte
	distant      bool

	unstarted []*runCursor
	heap      []*runCursor // those on an entry, the smallest first
	shadows   []shadow     // of the files opened so far, until the scan has passed them

	key, value []byte
	versions   versions
	measured   map[string]bool // the keys ahead whose long lists are within the limit
	err        error
}

// A runCursor walks a run, with one file open at a time.
type runCursor struct {
	tableCursor
	files run // still to open
	rank  int // breaks ties: the lower, the newer
}

// NewIterator returns an iterator over [lower, upper), where nil is no bound. It
// reads nothing before the first Next.
func (db *DB) NewIterator(lower, upper []byte) *Iterator {
	it := &Iterator{db: db, lower: bytes.Clone(lower), upper: bytes.Clone(upper), key: []byte{}}
	for rank, r := range db.runs {
		it.unstarted = append(it.unstarted, &runCursor{files: r.from(lower), rank: rank})
	}
	return it
}

// Next moves to the next row, or at first to the first. After it returns false, check Err.
func (it *Iterator) Next() bool {
	if it.unstarted != nil {
		it.err = it.start()
	}
	for it.err == nil && len(it.heap) > 0 {
		it.err = it.gather()
		if it.err != nil {
			break
		}
		if value, live := it.versions.resolve(it.deletedBelow(), it.db.Delimiter); live {
			it.value = value
			return true
		}
	}
	it.Close()
	return false
}

// Key returns the row's key, which is valid until the next call of Next.
func (it *Iterator) Key() []byte { return slices.Clip(it.key) }

// Value returns the row's value, which is valid until the next call of Next.
func (it *Iterator) Value() []byte { return it.value }

// Record returns the current row, as a put.
func (it *Iterator) Record() changelog.Record {
	return changelog.Record{Op: changelog.Put, Key: it.Key(), Value: it.Value()}
}

// Err returns the error that ended the scan, if any.
func (it *Iterator) Err() error { return it.err }

// Close ends the scan and drops its buffers.
func (it *Iterator) Close() { *it = Iterator{err: it.err} }

func (it *Iterator) start() error {
	if it.distant {
		it.fetchFirstBlocks()
	}
	for _, c := range it.unstarted {
		if ok, err := it.advance(c); err != nil {
			return err
		} else if ok {
			it.heap = append(it.heap, c)
		}
	}
	it.unstarted = nil
	for i := len(it.heap)/2 - 1; i >= 0; i-- {
		it.siftDown(i)
	}
	return nil
}

// gather consumes every entry of the smallest key.
func (it *Iterator) gather() error {
	it.key = append(it.key[:0], it.heap[0].key.user...)
	it.versions.reset()
	if len(it.measured) > 0 {
		it.versions.measured = it.measured[string(it.key)]
		delete(it.measured, string(it.key))
	}
	for hidden := false; ; {
		c := it.heap[0]
		if !hidden {
			if it.versions.makesLong(&c.tableCursor) {
				if err := it.db.measure(it.key, slices.MaxFunc(it.heap, compareBuffers)); err != nil {
					return err
				}
				it.versions.measured = true
			}
			if err := it.versions.add(&c.tableCursor); err != nil {
				return inFile(c.meta, err)
			}
			hidden = c.key.kind != kindMerge
		}
		if ok, err := it.advance(c); err != nil {
			return err
		} else if !ok {
			last := len(it.heap) - 1
			it.heap[0], it.heap = it.heap[last], it.heap[:last]
			if last == 0 {
				return nil
			}
		}
		it.siftDown(0)
		switch order := bytes.Compare(it.heap[0].key.user, it.key); {
		case order > 0:
			return nil
		case order < 0:
			return inFile(it.heap[0].meta, format.Malformedf("keys are out of order"))
		}
	}
}

// advance moves c to its next entry below the upper bound.
func (it *Iterator) advance(c *runCursor) (bool, error) {
	for {
		if c.table != nil {
			block := c.block
			switch ok, err := c.next(); {
			case err != nil:
				return false, inFile(c.meta, err)
			case !ok:
			case !it.inBounds(c.key.user):
				return false, nil
			case c.block != block && len(c.value)+len(c.it.d.rest) > longList:
				return true, it.measureAhead(c)
			default:
				return true, nil
			}
		}
		if len(c.files) == 0 || !it.inBounds(c.files[0].meta.Smallest) {
			return false, nil
		}
		f := c.files[0]
		// Short scans come back to their first file. A long one would only flush the cache.
		t, err := it.db.tables.get(f, c.table == nil)
		if err != nil {
			return false, inFile(&f.meta, err)
		}
		if t.tombstones.count > 0 {
			it.shadows = append(it.shadows, t.shadow(&f.meta))
		}
		c.files = c.files[1:]
		c.start(t, &f.meta, it.lower, it.upper)
	}
}

func (it *Iterator) inBounds(key []byte) bool {
	return it.upper == nil || bytes.Compare(key, it.upper) < 0
}

// deletedBelow comes after gather. Every cursor is then past the key, and so has
// opened every file whose tombstones can cover it.
func (it *Iterator) deletedBelow() (seq uint64) {
	for i := len(it.shadows) - 1; i >= 0; i-- {
		if s := &it.shadows[i]; s.meta.endsBefore(it.key) {
			it.shadows = slices.Delete(it.shadows, i, i+1)
		} else {
			seq = max(seq, s.deletedBelow(it.key))
		}
	}
	return seq
}

// siftDown is container/heap's, without an interface call for each comparison.
func (it *Iterator) siftDown(i int) {
	h := it.heap
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].before(h[child]) {
			child++
		}
		if !h[child].before(h[i]) {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}

func (c *runCursor) before(other *runCursor) bool {
	order := c.key.compare(&other.key)
	return order < 0 || (order == 0 && c.rank < other.rank)
}
