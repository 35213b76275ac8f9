package sstable

import (
	"bytes"
	"io"
	"slices"
	"sort"
	"sync"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
)

// A DB is a read-only database. It is safe for concurrent use, and holds nothing
// that needs closing.
type DB struct {
	// Delimiter, if set before the first read, joins merges in place of a comma.
	Delimiter format.Delimiter

	runs   []run // the newest first
	tables tableCache
}

// A run is files in key order that do not overlap: a level, or one file of level 0.
type run []*file

// from drops the files that are wholly below key.
func (r run) from(key []byte) run {
	return r[sort.Search(len(r), func(i int) bool { return !r[i].meta.endsBefore(key) }):]
}

// Open reads nothing. It has open called when a table is first needed, perhaps
// for several tables at once, and for each only until that succeeds. The readers
// must allow concurrent calls, and the caller closes them when done with the DB.
func Open(m *Manifest, open func(FileMeta) (io.ReaderAt, error), limits *limit.Set) (*DB, error) {
	files, err := sortFiles(slices.Clone(m.Files))
	if err != nil {
		return nil, err
	}
	db := &DB{tables: tableCache{open: open, limits: limits, budget: cacheBudget}}
	for i, meta := range files {
		if i == 0 || meta.Level == 0 || meta.Level != files[i-1].Level {
			db.runs = append(db.runs, nil)
		}
		last := &db.runs[len(db.runs)-1]
		*last = append(*last, &file{meta: meta, opening: make(chan struct{}, 1)})
	}
	return db, nil
}

// A lookup is the state of one Get.
type lookup struct {
	cursor       tableCursor
	versions     versions
	deletedBelow uint64
	settledAt    uint64 // the newest put, delete or tombstone so far
	settled      bool
	fetched      map[*file]window // by Distant, or nil
}

var lookups = sync.Pool{New: func() any { return new(lookup) }}

// Get returns the value of key, which the caller may keep.
func (db *DB) Get(key []byte) (value []byte, ok bool, err error) { return db.get(key, nil) }

func (db *DB) get(key []byte, fetched map[*file]window) (value []byte, ok bool, err error) {
	if key == nil {
		key = []byte{}
	}
	l := lookups.Get().(*lookup)
	defer l.release()
	l.fetched = fetched
	err = l.gather(db, key)
	if err == nil && l.versions.partial {
		size := l.versions.size
		l.restart()
		l.versions.measured, l.versions.values = true, slices.Grow(l.versions.values, size)
		err = l.gather(db, key)
	}
	if err != nil {
		return nil, false, err
	}
	l.versions.sort()
	value, ok = l.versions.resolve(l.deletedBelow, db.Delimiter)
	return bytes.Clone(value), ok, nil
}

func (l *lookup) gather(db *DB, key []byte) error {
	for _, r := range db.runs {
		// Each level is older than those above it. In level 0, ingestion can
		// interleave files, and only sequence numbers tell.
		if first := &r[0].meta; l.settled && (first.Level > 0 || first.LargestSeq < l.settledAt) {
			break
		}
		for _, f := range r.from(key) {
			if f.meta.startsAfter(key) {
				break
			}
			if err := l.search(&db.tables, f, key); err != nil {
				return inFile(&f.meta, err)
			}
		}
	}
	return nil
}

func (l *lookup) search(tables *tableCache, f *file, key []byte) error {
	t, err := tables.get(f, true)
	if err != nil {
		return err
	}
	shadow := t.shadow(&f.meta)
	if seq := shadow.deletedBelow(key); seq > 0 {
		l.deletedBelow = max(l.deletedBelow, seq)
		l.settle(seq)
	}
	c := &l.cursor
	if w := l.fetched[f]; w.table != nil {
		c.blocks.window = w
	}
	for c.start(t, &f.meta, key, key); ; {
		if ok, err := c.next(); err != nil || !ok || !bytes.Equal(c.key.user, key) {
			return err
		}
		if err := l.versions.add(c); err != nil {
			return err
		} else if c.key.kind != kindMerge {
			l.settle(c.key.seq)
			return nil
		}
	}
}

func (l *lookup) settle(seq uint64) { l.settled, l.settledAt = true, max(l.settledAt, seq) }

func (l *lookup) release() {
	l.restart()
	lookups.Put(l)
}

// restart keeps the buffers, and no reference to a table.
func (l *lookup) restart() {
	c := &l.cursor
	l.versions.reset()
	*l = lookup{versions: l.versions, cursor: tableCursor{
		blocks: blockReader{window: window{data: c.blocks.window.data}, plain: c.blocks.plain},
		it:     blockIter{key: c.it.key},
	}}
}
