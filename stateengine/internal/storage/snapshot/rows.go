package snapshot

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/sstable"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Transfers is how many SSTs of one snapshot move at once.
const Transfers = 4

// Rows reads a snapshot where it is stored, in pure Go. It checks each block
// that it uses, and is safe for concurrent use.
type Rows struct {
	Meta
	Size int64 // of the .hfsnap, or of the SSTs
	// Verify reads the whole snapshot, and reports any damage that a read could meet.
	Verify func() error
	// ConfirmLoss, if set before the first read, has the last word on an SST that
	// seems lost although its zip exists. A late request may have brought that back.
	ConfirmLoss func(error) error

	get   func(key []byte) (changelog.Record, bool, error)
	scan  func(lower, upper []byte) kv.Cursor
	blame func(error) error
	db    *sstable.DB // nil for an .hfsnap, which has no merges

	mu    sync.Mutex
	files []*vfs.ReaderAt
}

// Open opens the zip or .hfsnap of a version. ctx governs the later reads too.
func Open(ctx context.Context, files stored.Files, dir string, kind layout.Kind, of changelog.Ancestor) (*Rows, error) {
	if kind == layout.Hfsnap {
		return openHfsnap(ctx, files, dir, of)
	}
	z, err := ReadZip(ctx, files, dir, of)
	if err != nil {
		return nil, err
	}
	return z.Open(ctx, files, dir, of)
}

// JoinMergesBy replaces the comma, which no snapshot records. Call it before the first read.
func (r *Rows) JoinMergesBy(delimiter format.Delimiter) {
	if r.db != nil {
		r.db.Delimiter = delimiter
	}
}

// Get returns a row, as a put.
func (r *Rows) Get(key []byte) (changelog.Record, bool, error) {
	record, found, err := r.get(key)
	return record, found, r.blame(err)
}

// Scan yields the rows in [lower, upper), as puts. A nil upper has no bound.
func (r *Rows) Scan(lower, upper []byte) kv.Cursor { return kv.MapErr(r.scan(lower, upper), r.blame) }

// Close releases the files.
func (r *Rows) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, file := range r.files {
		_ = file.Close()
	}
	r.files = nil
}

func (r *Rows) track(file *vfs.ReaderAt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files = append(r.files, file)
}

// Open is the function Open for a zip that has been read. It does not use Entries.
func (z *Zip) Open(ctx context.Context, files stored.Files, dir string, of changelog.Ancestor) (*Rows, error) {
	rows, byLocalName := &Rows{Meta: z.Meta}, map[string]SST{}
	for _, sst := range z.SSTs {
		byLocalName[sst.Local] = sst
		rows.Size += sst.Size
	}
	rows.blame = func(err error) error {
		if inFile, ok := errors.AsType[*sstable.FileError](err); ok {
			return stored.Blame(byLocalName[inFile.File].In(dir), inFile.Err)
		}
		return err
	}
	db, err := sstable.Open(z.manifest, func(table sstable.FileMeta) (io.ReaderAt, error) {
		defer files.Foreground()()
		file, err := byLocalName[table.Name()].open(ctx, files, dir)
		if err == nil {
			rows.track(file)
		} else if errors.Is(err, vfs.ErrCorrupt) {
			// An SST is opened at its first use, and retention deletes its zip before it.
			zip := layout.File{Version: of.Version, ID: of.ID, Kind: layout.Zip}.In(dir)
			if _, statErr := files.Bare.Stat(ctx, zip); statErr != nil {
				err = stored.Listed(zip, statErr)
			} else if rows.ConfirmLoss != nil {
				err = rows.ConfirmLoss(err)
			}
		}
		return foregroundFile{file, files}, err
	}, z.limits)
	if err != nil {
		return nil, err
	}
	rows.db = db
	rows.get = func(key []byte) (changelog.Record, bool, error) {
		value, found, err := db.Get(key)
		return changelog.Record{Op: changelog.Put, Key: key, Value: value}, found, err
	}
	rows.scan = func(lower, upper []byte) kv.Cursor { return db.NewIterator(lower, upper) }
	rows.Verify = func() error {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(Transfers)
		for _, sst := range z.SSTs {
			group.Go(func() error { return z.verifyStored(ctx, files, dir, sst) })
		}
		return group.Wait()
	}
	return rows, nil
}

// A foregroundFile is read ahead of any download on the same link.
type foregroundFile struct {
	file  io.ReaderAt
	files stored.Files
}

func (f foregroundFile) ReadAt(p []byte, offset int64) (int, error) {
	defer f.files.Foreground()()
	return f.file.ReadAt(p, offset)
}

func (z *Zip) verifyStored(ctx context.Context, files stored.Files, dir string, sst SST) error {
	if sst.Digest != "" {
		_, _, err := sst.FetchOrSpare(ctx, files, dir, io.Discard)
		return err
	}
	file, err := sst.open(ctx, files, dir)
	if err != nil {
		return err
	}
	defer file.Close()
	return z.VerifyTable(dir, sst, file)
}

func (s SST) open(ctx context.Context, files stored.Files, dir string) (*vfs.ReaderAt, error) {
	file, err := files.Checked.OpenReaderAt(ctx, s.In(dir))
	if errors.Is(err, vfs.ErrNotExist) { // its replacement may have stopped halfway
		file, err = files.Bare.OpenReaderAt(ctx, layout.Spare(s.In(dir)))
	}
	if err != nil {
		return nil, stored.Needed(s.In(dir), err)
	}
	if err := s.checkSize(dir, file.Info().Size); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
