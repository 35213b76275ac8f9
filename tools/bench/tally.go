package main

import (
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/vfs"
)

// s3PartSize is the default of the S3 backend.
const s3PartSize = 8 << 20

// A tally counts what a DB's own metrics of requests leave out.
type tally struct {
	// partPuts is what uploads in parts cost beyond one request: each part, and the one that begins them.
	partPuts atomic.Int64
	// opened has the names of the objects that were read. It stays empty unless notesNames is set.
	opened     sync.Map
	notesNames bool
}

func (t *tally) observe(r vfs.Request) {
	switch {
	case r.Op == vfs.OpCreate && r.Bytes > s3PartSize:
		t.partPuts.Add(1 + (r.Bytes+s3PartSize-1)/s3PartSize)
	case r.Op == vfs.OpOpen && r.Err == nil && t.notesNames:
		t.opened.Store(r.Name, nil)
	}
}

func (t *tally) objectsRead() (objects int) {
	for range t.opened.Range {
		objects++
	}
	return objects
}
