package journal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Each calls do for every item, several at once, and stops at the first error.
func Each[T any](ctx context.Context, parallel int, items []T, do func(context.Context, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(max(1, parallel))
	for _, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return do(groupCtx, item) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// IgnoreExist is for a write that an earlier run, or one beside this, may have made.
func IgnoreExist(err error) error {
	if errors.Is(err, vfs.ErrExist) {
		return nil
	}
	return err
}

func digestOf(ctx context.Context, fsys *vfs.FS, name string) (string, error) {
	var digester stored.Digester
	err := File{Tails: []Tail{{Name: name}}}.writeTo(ctx, fsys.Unchecked(), &digester)
	return digester.Digest(), err
}

// CopyExactly copies a file between bare storages, sound or not, in place of any
// other at the destination, and reads both again to compare them.
//
// The stamp goes along. A new one would vouch for damaged bytes, and would
// disown the file's sidecar. The copy grants no more than the file does.
func CopyExactly(ctx context.Context, dst *vfs.FS, dstName string, src *vfs.FS, srcName string) error {
	return copyExactly(ctx, dst, dstName, src, srcName, true)
}

func copyExactly(ctx context.Context, dst *vfs.FS, dstName string, src *vfs.FS, srcName string, keepPrivate bool) error {
	original, err := digestOf(ctx, src, srcName)
	if err != nil {
		return err
	}
	switch got, err := digestOf(ctx, dst, dstName); {
	case errors.Is(err, vfs.ErrNotExist):
	case err != nil || got == original:
		return err
	default:
		if err := dst.Remove(ctx, dstName); err != nil {
			return err
		}
	}
	if err := IgnoreExist(copyStamped(ctx, dst, dstName, src, srcName, keepPrivate)); err != nil {
		return stored.Listed(srcName, err)
	}
	got, err := digestOf(ctx, dst, dstName)
	if err == nil && got != original {
		err = fmt.Errorf("%s: %w: its copy at %s reads differently", srcName, vfs.ErrChanged, dstName)
	}
	return stored.Listed(dstName, err)
}

func copyStamped(ctx context.Context, dst *vfs.FS, dstName string, src *vfs.FS, srcName string, keepPrivate bool) error {
	in, err := src.Unchecked().Open(ctx, srcName)
	if err != nil {
		return err
	}
	defer in.Close()
	info := in.Info()
	req := vfs.CreateRequest{Name: dstName, Stamp: &info.Stamp, KeepStamp: true}
	req.SizeHint = info.Size
	if keepPrivate {
		req.Umask = info.Umask()
	}
	if dst.Capabilities().Metadata {
		req.ContentType, req.Metadata = info.ContentType, info.Metadata
	}
	out, err := dst.Backend().Create(ctx, req)
	if err == nil {
		defer out.Close()
		if _, err = in.WriteTo(out); err == nil {
			err = out.Commit(ctx)
		}
	}
	if err != nil {
		return fmt.Errorf("copy %s to %s: %w", srcName, dstName, err)
	}
	return nil
}

func (f File) writeTo(ctx context.Context, fsys *vfs.FS, w io.Writer) error {
	if _, err := w.Write(f.Data); err != nil {
		return err
	}
	for _, tail := range f.Tails {
		if err := copyRange(ctx, w, fsys, tail.Name, Range{tail.Offset, -1}); err != nil {
			return err
		}
	}
	for _, kept := range f.Keeps {
		if err := copyRange(ctx, w, f.oldFS.Unchecked(), f.oldName, kept); err != nil {
			return err
		}
	}
	return nil
}

func copyRange(ctx context.Context, w io.Writer, fsys *vfs.FS, name string, bytes Range) error {
	r, err := fsys.OpenRange(ctx, name, bytes.Offset, bytes.Size)
	if err != nil {
		return err
	}
	_, err = r.WriteTo(w)
	return errors.Join(err, r.Close())
}

// Put creates a file with no sidecar, for a [Builder] that knows its bytes only
// late. The same bytes may be there already; others mean that the logs have moved.
func Put(ctx context.Context, fsys *vfs.FS, name string, data []byte) error {
	return File{Name: name, Data: data}.Put(ctx, fsys)
}

// Put is the function Put for any file of a plan.
func (f File) Put(ctx context.Context, fsys *vfs.FS) error {
	if isEntry(f.Name) {
		if err := limit.Of(fsys).LogEntry.CheckFile(f.Name, int64(len(f.Data))); err != nil {
			return err
		}
	}
	w, err := fsys.Create(ctx, f.Name, nil)
	if err != nil {
		return err
	}
	defer w.Close()
	if err := f.writeTo(ctx, fsys, w); err != nil {
		return err
	}
	if err := w.Commit(ctx); !errors.Is(err, vfs.ErrExist) {
		return err
	}
	ours, err := f.isStored(ctx, fsys)
	if err == nil && !ours {
		err = Refusef("%w: another writer has created %s; stop the query first", ErrMoved, f.Name)
	}
	return err
}

// isStored reports whether the file is there, with these bytes.
func (f File) isStored(ctx context.Context, fsys *vfs.FS) (bool, error) {
	got, err := digestOf(ctx, fsys, f.Name)
	if errors.Is(err, vfs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var digester stored.Digester
	err = f.writeTo(ctx, fsys, &digester)
	return err == nil && got == digester.Digest(), err
}

// prune removes the folders at and below dir that hold no file.
func prune(ctx context.Context, fsys *vfs.FS, dir string) error {
	return fsys.Backend().Remove(ctx, vfs.RemoveRequest{Folders: []string{dir}})
}

// prunePartitions removes the partition folders that losing these files has
// emptied. Spark's state reader counts folders.
func prunePartitions(ctx context.Context, fsys *vfs.FS, removed []string) error {
	seen := map[string]bool{}
	for _, name := range removed {
		partition, ok := layout.PartitionOf(path.Dir(name))
		if dir := partition.String(); ok && !seen[dir] {
			seen[dir] = true
			if err := prune(ctx, fsys, dir); err != nil {
				return err
			}
		}
	}
	return nil
}
