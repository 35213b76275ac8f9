//go:build rocksdb

package rocksdb

import (
	"sync"

	"github.com/linxGnu/grocksdb"
)

const (
	pauseOption = "disable_auto_compactions"
	// mostDeferredSSTs bounds the open files and the filters of a very long replay.
	mostDeferredSSTs = 64
)

// A deferral keeps RocksDB from compacting while a load ingests one spill after
// another. Each would set off a rewrite of the whole store, on a core that the
// load could use.
type deferral struct {
	mu     sync.Mutex
	ssts   int // ingested so far
	ended  bool
	paused *grocksdb.DB
}

func (d *deferral) open(e *engine, dir string) (db *grocksdb.DB, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.ended {
		return grocksdb.OpenDb(e.options, dir)
	}
	d.paused, err = grocksdb.OpenDb(e.loading, dir)
	return d.paused, err
}

// admit is called before some SSTs are ingested.
func (d *deferral) admit(ssts int) error {
	d.mu.Lock()
	d.ssts += ssts
	full := d.ssts > mostDeferredSSTs
	d.mu.Unlock()
	if full {
		return d.end()
	}
	return nil
}

func (d *deferral) end() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	db := d.paused
	if d.ended, d.paused = true, nil; db == nil {
		return nil
	}
	return db.SetOptions([]string{pauseOption}, []string{"false"})
}
