package sstable

import "sync"

// Distant reads a DB whose every read is a round trip. A DB asks its sorted runs in turn,
// and stops at the first that has the key. Distant asks them all at once beforehand, so
// that a lookup waits for one round trip and not for five, and fetches blocks in vain.
//
// Those early reads only fill buffers. Their failures are dropped, and are met again if
// the bytes turn out to be needed.
type Distant struct{ DB *DB }

// Get is DB.Get, in the fewest round trips.
func (d Distant) Get(key []byte) (value []byte, ok bool, err error) {
	return d.DB.get(key, d.DB.fetchAhead(d.DB.spanning(key), key, key))
}

// GetOneOfMany is Get for one of many lookups that run side by side, and so wait for bytes
// more than for round trips. It opens the tables ahead, and fetches no block in vain.
func (d Distant) GetOneOfMany(key []byte) (value []byte, ok bool, err error) {
	var opening sync.WaitGroup
	for _, f := range d.DB.spanning(key) {
		if d.DB.tables.lookup(f) == nil {
			opening.Go(func() { _, _ = d.DB.tables.get(f, true) })
		}
	}
	opening.Wait()
	return d.DB.Get(key)
}

// NewIterator is DB.NewIterator, but that its first Next starts all the runs at once.
func (d Distant) NewIterator(lower, upper []byte) *Iterator {
	it := d.DB.NewIterator(lower, upper)
	it.distant = true
	return it
}

// spanning returns the first file of each run whose keys span key.
func (db *DB) spanning(key []byte) (files []*file) {
	for _, r := range db.runs {
		if from := r.from(key); len(from) > 0 && !from[0].meta.startsAfter(key) {
			files = append(files, from[0])
		}
	}
	return files
}

// fetchAhead makes, side by side, the first read of a cursor from lower to last in each file.
func (db *DB) fetchAhead(files []*file, lower, last []byte) map[*file]window {
	cursors := make([]tableCursor, len(files))
	var fetching sync.WaitGroup
	for i, f := range files {
		fetching.Go(func() {
			if t, err := db.tables.get(f, true); err == nil {
				cursors[i].start(t, &f.meta, lower, last)
				cursors[i].fetchBlock()
			}
		})
	}
	fetching.Wait()
	windows := make(map[*file]window, len(files))
	for i, f := range files {
		windows[f] = cursors[i].blocks.window
	}
	return windows
}

// fetchBlock fills the window with the next block, unless that is too large to hold on a guess.
func (c *tableCursor) fetchBlock() {
	if blocks := c.table.index.entries; c.block < len(blocks) && blocks[c.block].block.size <= maxReadAhead {
		_, _ = c.blocks.unchecked(c.table, blocks[c.block].block)
	}
}

// fetchFirstBlocks is fetchAhead for the runs that have not started.
func (it *Iterator) fetchFirstBlocks() {
	var files []*file
	for _, c := range it.unstarted {
		if len(c.files) > 0 && it.inBounds(c.files[0].meta.Smallest) {
			files = append(files, c.files[0])
		}
	}
	windows := it.db.fetchAhead(files, it.lower, it.upper)
	for _, c := range it.unstarted {
		if len(c.files) > 0 {
			c.blocks.window = windows[c.files[0]]
		}
	}
}
