//go:build rocksdb

package rocksdb

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/linxGnu/grocksdb"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine/internal/kv"
)

const sstTargetSize = 64 << 20

// A database takes rows only as ingested SSTs, so it has no memtable to flush
// and no write-ahead log.
type database struct {
	engine *engine
	dir    string
	opened atomic.Pointer[handles] // nil while the database is empty
	staged atomic.Int64            // SSTs so far

	deferral deferral
}

type handles struct {
	db     *grocksdb.DB
	family *grocksdb.ColumnFamilyHandle
}

func (d *database) open() (*handles, error) {
	if h := d.opened.Load(); h != nil {
		return h, nil
	}
	db, err := d.deferral.open(d.engine, d.dir)
	if err != nil {
		return nil, d.failure(err)
	}
	h := &handles{db, db.GetDefaultColumnFamily()}
	d.opened.Store(h)
	return h, nil
}

func (d *database) Get(scratch, key []byte) ([]byte, bool, error) {
	h := d.opened.Load()
	if h == nil {
		return nil, false, nil
	}
	d.engine.lookedUp(1)
	value, found, err := get(h.db, d.engine.read, scratch, key)
	return value, found, d.failure(err)
}

func (d *database) MultiGet(keys [][]byte, each func(int, []byte, bool)) error {
	h := d.opened.Load()
	if h == nil {
		for i := range keys {
			each(i, nil, false)
		}
		return nil
	}
	d.engine.lookedUp(len(keys))
	return d.failure(multiGet(h, d.engine.read, keys, each))
}

func (d *database) Scan(lower, upper []byte) kv.Cursor {
	h := d.opened.Load()
	if h == nil {
		return kv.Failed(nil)
	}
	return newCursor(h.db, lower, upper, d.failure)
}

func (d *database) Stage(parts ...kv.Cursor) (func() error, error) {
	written := make([][]string, len(parts))
	var group errgroup.Group
	for i, changes := range parts {
		group.Go(func() (err error) {
			written[i], err = d.writeSSTs(changes)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	paths := slices.Concat(written...)
	if len(paths) == 0 {
		return func() error { return nil }, nil
	}
	h, err := d.open()
	if err != nil {
		return nil, err
	}
	return func() error {
		if err := d.deferral.admit(len(paths)); err != nil {
			return d.failure(err)
		}
		return d.failure(h.db.IngestExternalFile(paths, d.engine.ingest))
	}, nil
}

func (d *database) Loaded() error { return d.failure(d.deferral.end()) }

func (d *database) writeSSTs(changes kv.Cursor) (paths []string, err error) {
	for more := changes.Next(); more; {
		path := filepath.Join(d.dir, fmt.Sprintf("staged-%d", d.staged.Add(1)))
		if more, err = d.writeSST(path, changes); err != nil {
			return nil, d.failure(err)
		}
		paths = append(paths, path)
	}
	return paths, changes.Err()
}

// writeSST writes changes, from the current one on, until the file is full. It
// reports whether the cursor stands on a change that is left.
func (d *database) writeSST(path string, changes kv.Cursor) (more bool, err error) {
	w := grocksdb.NewSSTFileWriter(d.engine.env, d.engine.options)
	defer w.Destroy()
	if err := w.Open(path); err != nil {
		return false, err
	}
	var rows rowBatch
	for more = true; more && w.FileSize() < sstTargetSize; {
		for more && !rows.full() {
			rows.add(changes.Record())
			more = changes.Next()
		}
		if err := rows.writeTo(w); err != nil {
			return false, err
		}
	}
	if err := w.Finish(); err != nil {
		return false, err
	}
	return more, readBack(path)
}

// readBack brings a new SST into the page cache. RocksDB's writer drops it from
// there, with no switch in the C API, and every lookup would wait for the disk.
func readBack(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(io.Discard, file)
	return err
}

func (d *database) Checkpoint(dir string) error {
	h, err := d.open()
	if err != nil {
		return err
	}
	checkpoint, err := h.db.NewCheckpoint()
	if err != nil {
		return d.failure(err)
	}
	defer checkpoint.Destroy()
	return d.failure(checkpoint.CreateCheckpoint(dir, 0))
}

func (d *database) Close() {
	if h := d.opened.Swap(nil); h != nil {
		h.db.CancelAllBackgroundWork(true)
		h.family.Destroy()
		h.db.Close()
	}
	_ = os.RemoveAll(d.dir)
}
