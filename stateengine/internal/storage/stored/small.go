package stored

import (
	"bufio"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"syscall"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// ReadEntry returns an entry of a log, within its limit. Of a packed commit it returns the head.
func ReadEntry(ctx context.Context, fsys *vfs.FS, name string) ([]byte, error) {
	head, _, err := readEntry(ctx, fsys, name, 0)
	return head, err
}

// readEntry also returns up to extra bytes after a head, which the same request brings.
func readEntry(ctx context.Context, fsys *vfs.FS, name string, extra int64) (head, after []byte, err error) {
	head, after, err = readHeadOrWhole(ctx, fsys, name, extra)
	if !readsParity(fsys) {
		return head, after, err
	}
	// In a large commit, a damaged length passes for one that is past the limit.
	badSector, mayBeDamaged := errors.Is(err, syscall.EIO), errors.Is(err, vfs.ErrLimit) || isDamagedHead(head)
	if !badSector && (!mayBeDamaged || !hasParity(ctx, fsys, name)) {
		return head, after, err
	}
	mended, _, mendErr := readHeadOrWhole(ctx, verified(fsys, ""), name, 0)
	if errors.Is(mendErr, vfs.ErrCorrupt) && !badSector {
		return head, nil, err // its own checksum has the last word
	}
	return mended, nil, mendErr
}

func isDamagedHead(data []byte) bool {
	if !pack.Is(data) {
		return false
	}
	_, _, _, err := pack.Split(data)
	return err != nil
}

func readHeadOrWhole(ctx context.Context, fsys *vfs.FS, name string, extra int64) (head, after []byte, err error) {
	file, err := fsys.Unchecked().Open(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	info, bound, in := file.Info(), limit.Of(fsys).LogEntry, bufio.NewReader(file)
	start, err := in.Peek(int(min(info.Size, int64(pack.PreambleSize))))
	if err != nil {
		return nil, nil, err
	}
	if !pack.Is(start) {
		head, err = readByStamp(ctx, fsys, in, info, name, bound)
		return head, nil, err
	}
	if head, err = pack.ReadHead(in, info.Size, bound); err != nil {
		return nil, nil, Blame(name, err)
	}
	// A connection that is read to its end serves again.
	const worthDraining = 64 << 10
	if left := info.Size - int64(len(head)); left <= max(extra, worthDraining) {
		after = make([]byte, left)
		if _, err := io.ReadFull(in, after); err != nil {
			after = nil // whoever needs a part meets this again
		}
	}
	return head, after, nil
}

// ReadMetadata returns any other file that holds no rows, within its limit.
func ReadMetadata(ctx context.Context, fsys *vfs.FS, name string) ([]byte, error) {
	return readSmall(ctx, fsys, name, limit.Of(fsys).Metadata)
}

// SmallFilesAtOnce is how many such files are read side by side.
const SmallFilesAtOnce = 16

// ReadListed reads small files that a listing has shown, and calls use for each, in
// order. It leaves out those that retention has deleted since.
func ReadListed(ctx context.Context, fsys *vfs.FS, names []string,
	read func(context.Context, *vfs.FS, string) ([]byte, error), use func(name string, data []byte) error,
) error {
	type content struct {
		name string
		data []byte
	}
	for c, err := range ordered.Map(ctx, names, SmallFilesAtOnce, func(ctx context.Context, name string) (content, error) {
		data, err := read(ctx, fsys, name)
		return content{name, data}, err
	}) {
		if IsGone(err) {
			continue
		}
		if err == nil {
			err = use(c.name, c.data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// readSmall returns a file that has no sidecar, and checks itself. Its parity is
// looked for only if it fails its stamp, has lost that, or has a bad sector.
func readSmall(ctx context.Context, fsys *vfs.FS, name string, bound limit.Bound) (data []byte, err error) {
	file, err := fsys.Unchecked().Open(ctx, name)
	if err == nil {
		defer file.Close()
		data, err = readByStamp(ctx, fsys, file, file.Info(), name, bound)
	}
	if readsParity(fsys) && errors.Is(err, syscall.EIO) {
		return bound.ReadFile(ctx, verified(fsys, ""), name)
	}
	return data, err
}

// readByStamp reads all of a file that is open.
func readByStamp(ctx context.Context, fsys *vfs.FS, file io.Reader, info vfs.Info, name string, bound limit.Bound) ([]byte, error) {
	if err := bound.CheckFile(name, info.Size); err != nil {
		return nil, err
	}
	data := make([]byte, info.Size)
	if _, err := io.ReadFull(file, data); err != nil {
		return nil, err
	}
	fitsStamp := info.Stamp.HasChecksum && info.Stamp.CRC32C == crc32.Checksum(data, castagnoli)
	if fitsStamp || !hasParity(ctx, fsys, name) {
		return data, nil
	}
	repaired, err := bound.ReadFile(ctx, verified(fsys, ""), name)
	if errors.Is(err, vfs.ErrCorrupt) {
		return data, nil // its own checksum has the last word
	}
	return repaired, err
}

// hasParity reports whether a read of fsys could mend a file. In doubt it says yes, and that read fails.
func hasParity(ctx context.Context, fsys *vfs.FS, name string) bool {
	if !readsParity(fsys) {
		return false
	}
	_, err := fsys.Stat(ctx, layout.Parity(name))
	return !errors.Is(err, vfs.ErrNotExist)
}

func readsParity(fsys *vfs.FS) bool {
	_, ok := fsys.Backend().(*protected)
	return ok
}
