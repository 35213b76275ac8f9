package batchlog

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// ErrVoid reports an entry that a rewind has voided. It matches vfs.ErrNotExist.
var ErrVoid = fmt.Errorf("%w: a rewind has set it aside", vfs.ErrNotExist)

// A Log reads single entries of one query, and returns damage as an error.
type Log struct {
	Scope
	FS     *vfs.FS       // the bare storage
	Epochs fence.Listing // that Rewinds came from
	// OldestOffsets is the lowest number that offsets/ had, which shows how far retention has come.
	OldestOffsets int64
}

// Offsets reads the offsets entry of a batch.
func (l *Log) Offsets(ctx context.Context, batch int64) (*Offsets, error) {
	return read(ctx, l, layout.OffsetsEntry(batch), parseOffsetsEntry)
}

// Commit reads the commit of a batch.
func (l *Log) Commit(ctx context.Context, batch int64) (*Commit, error) {
	return read(ctx, l, layout.CommitEntry(batch), parseCommitEntry)
}

func read[T any](ctx context.Context, l *Log, name string, parse func(string, []byte, *limit.Set) Entry[T]) (*T, error) {
	data, err := stored.ReadEntry(ctx, l.FS, name)
	if err != nil {
		return nil, err
	}
	e := parse(name, data, limit.Of(l.FS)).judged(l.Scope)
	if e.Void {
		return nil, fmt.Errorf("%s: %w", name, ErrVoid)
	}
	return e.Value, e.Err
}

// Batch reads a committed batch, and checks that its entries belong together.
// Only a missing commit is vfs.ErrNotExist.
//
// It reads both at once, so the batch must be known to have been committed. One
// that commits during the call could seem to lack its offsets.
func (l *Log) Batch(ctx context.Context, number int64) (*Batch, error) {
	b := &Batch{Number: number}
	err := ordered.All(
		func() (err error) {
			b.Commit, err = l.Commit(ctx, number)
			return err
		},
		func() (err error) {
			b.Offsets, err = l.Offsets(ctx, number)
			if errors.Is(err, vfs.ErrNotExist) {
				return gap(layout.OffsetsEntry(number))
			}
			return err
		},
	)
	if err != nil {
		return nil, err
	}
	if err := b.checkPair(); err != nil {
		return nil, err
	}
	return b, nil
}

// WriterOf returns the epoch that wrote an entry of either log. It is 0 if the
// entry is Spark's, or does not parse.
func WriterOf(ctx context.Context, fsys *vfs.FS, name string) (fence.Epoch, error) {
	data, err := stored.ReadEntry(ctx, fsys, name)
	if err != nil {
		return 0, err
	}
	var mark *Mark
	if path.Dir(name) == layout.Offsets {
		mark = parseOffsetsEntry(name, data, limit.Of(fsys)).Mark
	} else {
		mark = parseCommitEntry(name, data, limit.Of(fsys)).Mark
	}
	if mark == nil {
		return 0, nil
	}
	return mark.Epoch, nil
}

// Reread returns the bytes of an entry that was parsed earlier, and had a digest
// then. It reports vfs.ErrChanged if the entry has gone or is another.
func Reread(ctx context.Context, fsys *vfs.FS, name, digest string) ([]byte, error) {
	data, err := stored.ReadEntry(ctx, fsys, name)
	if err == nil && Digest(data) != digest {
		err = fmt.Errorf("%s: %w", name, vfs.ErrChanged)
	}
	return data, stored.Listed(name, err)
}
