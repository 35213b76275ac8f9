package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/rowfile"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// PublishHfsnap stores rows as the memory engine's snapshot: a row file whose note
// is the metadata that a zip would have. It returns the size.
func (p *Publisher) PublishHfsnap(ctx context.Context, meta Meta, rows kv.Cursor) (size int64, err error) {
	err = p.Publish(ctx, nil, func(w io.Writer) (err error) {
		size, err = WriteHfsnap(w, meta, rows, limit.Of(p.FS))
		return err
	})
	return size, err
}

// WriteHfsnap is PublishHfsnap for a snapshot that becomes a part of a commit.
func WriteHfsnap(w io.Writer, meta Meta, rows kv.Cursor, limits *limit.Set) (int64, error) {
	var noteErr error
	size, err := rowfile.Write(w, rows, func(count int64) (note []byte) {
		meta.Rows = count
		note, noteErr = meta.marshal(nil)
		return note
	}, limits)
	return size, cmp.Or(err, noteErr)
}

// openHfsnap takes the part in a packed attempt's commit, if there is one, and otherwise the file.
func openHfsnap(ctx context.Context, files stored.Files, dir string, of changelog.Ancestor) (*Rows, error) {
	snapshot := layout.File{Version: of.Version, ID: of.ID, Kind: layout.Hfsnap}
	if of.Digest == layout.Packed {
		// The file needs nothing of the commit, whose damage shows where its changes are needed.
		if slot, err := files.Slot(ctx, dir, of); err == nil && slot.Snapshot.Size > 0 {
			return openPart(ctx, files, dir, snapshot, of)
		} else if err != nil && !errors.Is(err, vfs.ErrCorrupt) {
			return nil, err
		}
	}
	name := snapshot.In(dir)
	file, err := files.Checked.OpenReaderAt(ctx, name)
	if err != nil {
		return nil, stored.Listed(name, err)
	}
	rows := &Rows{Size: file.Info().Size, blame: func(err error) error { return stored.Blame(name, err) }}
	rows.track(file)
	return rows.ofHfsnap(file, dir, of, limit.Of(files.Checked))
}

func openPart(ctx context.Context, files stored.Files, dir string, part layout.File, of changelog.Ancestor) (*Rows, error) {
	data, err := files.ReadPart(ctx, dir, of, layout.Hfsnap)
	if err != nil {
		return nil, err
	}
	rows := &Rows{Size: int64(len(data)), blame: func(err error) error { return stored.BlamePart(dir, part, err) }}
	return rows.ofHfsnap(bytes.NewReader(data), dir, of, limit.Of(files.Checked))
}

// ofHfsnap completes rows, or closes them.
func (r *Rows) ofHfsnap(file io.ReaderAt, dir string, of changelog.Ancestor, limits *limit.Set) (*Rows, error) {
	reader, err := rowfile.Open(file, r.Size, limits)
	if err == nil {
		r.Meta, _, err = unmarshalMeta(reader.Note())
	}
	if err == nil && r.Identity == nil {
		err = format.Malformedf("it does not say which version it holds")
	}
	if err == nil {
		err = r.CheckIdentity(dir, of)
	}
	if err != nil {
		r.Close()
		return nil, r.blame(err)
	}
	r.get, r.scan = reader.Get, reader.Scan
	r.Verify = func() error {
		cursor := r.Scan(nil, nil)
		defer cursor.Close()
		for cursor.Next() {
		}
		return cursor.Err()
	}
	return r, nil
}
