package sstable

import (
	"container/list"
	"io"
	"sync"

	"github.com/holdfast/holdfast/internal/limit"
)

// cacheBudget bounds the open tables of a DB. An index takes about 1% of its
// table's size.
const cacheBudget = 64 << 20

// A file is a table of a DB.
type file struct {
	meta FileMeta

	opening chan struct{} // a lock, held over requests; testing/synctest would not see a wait on a mutex
	r       io.ReaderAt   // guarded by opening; kept when the table is dropped

	// Guarded by the cache's mutex.
	table   *Table
	memory  int
	element *list.Element
}

// A tableCache opens tables on demand, and drops the least recently used.
type tableCache struct {
	open   func(FileMeta) (io.ReaderAt, error)
	limits *limit.Set
	budget int

	mu     sync.Mutex
	recent list.List // of *file
	memory int
}

// get remembers no failure, so a later call tries again.
func (c *tableCache) get(f *file, keep bool) (*Table, error) {
	if t := c.lookup(f); t != nil {
		return t, nil
	}
	f.opening <- struct{}{}
	defer func() { <-f.opening }()
	if t := c.lookup(f); t != nil {
		return t, nil
	}
	if f.r == nil {
		r, err := c.open(f.meta)
		if err != nil {
			return nil, err
		}
		f.r = r
	}
	t, err := OpenTable(f.r, f.meta.Size, c.limits)
	if err != nil {
		return nil, err
	}
	if err := t.CheckIdentity(&f.meta); err != nil {
		return nil, err
	}
	if keep {
		c.insert(f, t)
	}
	return t, nil
}

func (c *tableCache) lookup(f *file) *Table {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.table != nil {
		c.recent.MoveToFront(f.element)
	}
	return f.table
}

func (c *tableCache) insert(f *file, t *Table) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f.table, f.memory, f.element = t, t.memory(), c.recent.PushFront(f)
	c.memory += f.memory
	for c.memory > c.budget && c.recent.Len() > 1 {
		oldest := c.recent.Remove(c.recent.Back()).(*file)
		c.memory -= oldest.memory
		oldest.table, oldest.element = nil, nil
	}
}
