package stored

import (
	"bytes"
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// A PartError is damage to one store's part of a commit. The others may be sound.
type PartError struct {
	vfs.CorruptError // names the commit
	// Part is the name that package history has for it, and Cause the reason without the store.
	Part, Cause string
}

// Unwrap returns the CorruptError.
func (e *PartError) Unwrap() error { return &e.CorruptError }

// BlamePart is [Blame] for a part: it names the commit, and the store in dir.
func BlamePart(dir string, part layout.File, err error) error {
	name := layout.CommitOf(part.Version)
	if !errors.Is(err, format.ErrMalformed) {
		return Blame(name, err)
	}
	return &PartError{vfs.CorruptError{Name: name, Reason: PartName(dir, part.Kind) + ": " + err.Error()}, part.In(dir), err.Error()}
}

// PartName says, for people, which part of a commit is meant.
func PartName(dir string, kind layout.Kind) string {
	if kind.IsSnapshot() {
		return "its snapshot of " + dir
	}
	return "its changes to " + dir
}

// CheckPart refuses bytes that are not those of a part.
func CheckPart(part pack.Part, size int64, digest string) error {
	switch {
	case size < part.Size:
		return format.Malformedf("the commit is cut short, and has %d of these %d bytes", size, part.Size)
	case digest != part.Digest:
		return format.Malformedf("the digest is %s, and %s is recorded", digest, part.Digest)
	}
	return nil
}

// ReadPart returns all of a part, which it has checked, and mended from parity if need be.
func (f Files) ReadPart(ctx context.Context, dir string, of changelog.Ancestor, kind layout.Kind) (data []byte, err error) {
	var failed *pack.Index
	// A repair or an edit may have replaced the commit, and so moved the part.
	for range 2 {
		index, indexErr := f.index(ctx, of, func(x *pack.Index) bool { return x.ID == of.ID && x != failed })
		if indexErr != nil {
			return nil, indexErr
		}
		slot, slotErr := slotIn(index, dir)
		if slotErr != nil {
			return nil, slotErr
		}
		if part := *slot.Part(kind); part.Size == 0 {
			err = format.Malformedf("a repair has set that aside")
		} else if data, err = f.readPart(ctx, index, part); !errors.Is(err, format.ErrMalformed) {
			return data, Needed(layout.CommitOf(of.Version), err)
		}
		failed = index
	}
	return nil, BlamePart(dir, layout.File{Version: of.Version, ID: of.ID, Kind: kind}, err)
}

func (f Files) readPart(ctx context.Context, index *pack.Index, part pack.Part) ([]byte, error) {
	name := layout.CommitOf(index.Version)
	if part.End() <= index.Shared.End() {
		if data := f.sharedPart(ctx, index, part); data != nil && Digest(data) == part.Digest {
			return data, nil
		}
	}
	data, err := readRange(ctx, f.Bare, name, part)
	if err == nil {
		err = CheckPart(part, int64(len(data)), Digest(data))
	}
	damaged := errors.Is(err, format.ErrMalformed) || errors.Is(err, syscall.EIO)
	if !damaged || !hasParity(ctx, f.Bare, name) {
		return data, err
	}
	mended, mendErr := readRange(ctx, verified(f.Bare, f.workDir), name, part)
	switch {
	case mendErr == nil && Digest(mended) == part.Digest:
		return mended, nil
	case mendErr != nil && !errors.Is(mendErr, vfs.ErrCorrupt):
		return nil, mendErr
	}
	return nil, err
}

// sharedPart fetches all of a commit's small parts for one, since other stores will want theirs.
// After any failure it returns nil, and the part is read by itself.
func (f Files) sharedPart(ctx context.Context, index *pack.Index, part pack.Part) (data []byte) {
	c := f.Packs.commit(index.Version)
	if data = f.Packs.kept(c, index, part); data != nil {
		return data
	}
	_ = c.alone(ctx, func() error {
		if data = f.Packs.kept(c, index, part); data != nil {
			return nil
		}
		giveBack, err := f.Packs.reserve(ctx, index.Shared.Size)
		if err != nil {
			return err
		}
		defer giveBack()
		shared, err := readRange(ctx, f.Bare, layout.CommitOf(index.Version), index.Shared)
		if end := part.End() - index.Shared.Offset; err == nil && end <= int64(len(shared)) {
			f.Packs.remember(c, index, shared)
			data = bytes.Clone(shared[end-part.Size : end])
		}
		return err
	})
	return data
}

// readRange returns fewer bytes where the file ends first.
func readRange(ctx context.Context, fsys *vfs.FS, name string, part pack.Part) ([]byte, error) {
	r, err := fsys.Unchecked().OpenRange(ctx, name, part.Offset, part.Size)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	data := make([]byte, max(0, min(part.Size, r.Info().Size-part.Offset)))
	_, err = io.ReadFull(r, data)
	return data, err
}

// StreamPart opens a changelog that is too large for [Files.ReadPart]. The caller
// checks it with [CheckPart]. What it has applied by then cannot be read again, so the
// index is fresh, and parity is looked for first.
func (f Files) StreamPart(ctx context.Context, dir string, of changelog.Ancestor) (*vfs.Reader, pack.Part, error) {
	known := f.Packs.known(f.Packs.commit(of.Version))
	index, err := f.index(ctx, of, func(x *pack.Index) bool { return x.ID == of.ID && x != known })
	if err != nil {
		return nil, pack.Part{}, err
	}
	slot, err := slotIn(index, dir)
	if err != nil {
		return nil, pack.Part{}, err
	}
	name, fsys := layout.CommitOf(of.Version), f.Bare.Unchecked()
	if hasParity(ctx, f.Bare, name) {
		fsys = verified(f.Bare, f.workDir)
	}
	r, err := fsys.OpenRange(ctx, name, slot.Changelog.Offset, slot.Changelog.Size)
	return r, slot.Changelog, Needed(name, err)
}
