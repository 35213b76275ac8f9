//go:build rocksdb

package rocksdb

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/linxGnu/grocksdb"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/local/descriptors"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
)

const sstTargetSize = 64 << 20

// A database takes rows only as ingested SSTs, so it has no memtable to flush
// and no write-ahead log.
type database struct {
	engine *engine
	dir    string // its first folder
	spare  string // the folder of staged SSTs, and of later copies
	paths  atomic.Int64

	delimiter format.Delimiter

	// At most one of running and parked is set, and neither while the database is
	// empty. Only writes change them, and writes run one at a time.
	mu      sync.RWMutex
	running *handles
	parked  *parked
	lost    error // why there is neither, in a database that had rows

	widened *grocksdb.DB // the last whose level 0 was made to take more files

	descriptors descriptors.Reservation
	deferral    deferral
}

// newPath returns an unused path, which Close removes.
func (d *database) newPath() string {
	return filepath.Join(d.spare, strconv.FormatInt(d.paths.Add(1), 10))
}

func (d *database) Get(scratch, key []byte) (value []byte, found bool, err error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	switch {
	case d.running != nil:
		d.engine.lookedUp(1)
		value, found, err = get(d.running.db, d.engine.read, scratch, key)
	case d.parked != nil:
		value, found, err = d.parked.rows.Get(key)
	default:
		err = d.lost
	}
	return value, found, d.failure(err)
}

func (d *database) MultiGet(keys [][]byte, each func(int, []byte, bool)) error {
	d.mu.RLock()
	defer d.mu.RUnlock()
	switch {
	case d.running != nil:
		d.engine.lookedUp(len(keys))
		return d.failure(multiGet(d.running, d.engine.read, keys, each))
	case d.parked != nil:
		return d.failure(kv.GetEach(d.parked.rows.Get, keys, each))
	case d.lost != nil:
		return d.failure(d.lost)
	}
	for i := range keys {
		each(i, nil, false)
	}
	return nil
}

func (d *database) Scan(lower, upper []byte) kv.Cursor {
	d.mu.RLock()
	defer d.mu.RUnlock()
	switch h := d.running; {
	case h != nil:
		h.cursors.Add(1)
		return &countedCursor{newCursor(h.db, nil, lower, upper, d.failure), func() { h.cursors.Add(-1) }}
	case d.parked != nil:
		return d.parked.scan(lower, upper, d.failure)
	}
	return kv.Failed(d.failure(d.lost))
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
	return func() error {
		if err := d.deferral.admit(len(paths)); err != nil {
			return d.failure(err)
		}
		return d.failure(d.write(len(paths), func(db *grocksdb.DB) error { return d.ingest(db, paths) }))
	}, nil
}

// ingest adds the SSTs of one flush. A large flush has one for each core, which would set off
// a compaction every few flushes, so level 0 then takes more. A small store keeps to few files,
// since each is a request in every restore and backup.
func (d *database) ingest(db *grocksdb.DB, paths []string) error {
	if len(paths) > 1 && d.widened != db {
		if err := db.SetOptions([]string{triggerOption}, []string{"12"}); err != nil {
			return err
		}
		d.widened = db
	}
	return db.IngestExternalFile(paths, d.engine.ingest)
}

func (d *database) Loaded() error { return d.failure(d.deferral.end()) }

func (d *database) writeSSTs(changes kv.Cursor) (paths []string, err error) {
	for more := changes.Next(); more; {
		path := d.newPath()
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
	if d.parked != nil {
		return d.failure(d.parked.copyTo(dir))
	}
	return d.failure(d.write(0, func(db *grocksdb.DB) error {
		checkpoint, err := db.NewCheckpoint()
		if err != nil {
			return err
		}
		defer checkpoint.Destroy()
		return checkpoint.CreateCheckpoint(dir, 0)
	}))
}

func (d *database) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.running != nil {
		d.shut(d.running)
	}
	d.running, d.parked = nil, nil
	d.descriptors.Release()
	_ = os.RemoveAll(d.dir)
	_ = os.RemoveAll(d.spare)
}
