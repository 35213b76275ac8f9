package hdfs

import (
	"cmp"
	"context"
	"errors"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/backends/internal/folderwalk"
	"github.com/holdfast/holdfast/vfs"
)

// Remove never asks for a recursive delete, so the NameNode itself spares a
// folder that gains a file meanwhile.
func (b *backend) Remove(ctx context.Context, req vfs.RemoveRequest) error {
	files, filesErr := b.paths(req.Files)
	folders, foldersErr := b.paths(req.Folders)
	if err := cmp.Or(filesErr, foldersErr); err != nil {
		return err
	}
	// HDFS has no batch delete.
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxIdle)
	for _, file := range files {
		group.Go(func() error {
			_, err := b.removeFile(groupCtx, file)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, folder := range folders {
		if err := b.pool.do(ctx, func(s *session) error { return b.prune(s, folder) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) removeFile(ctx context.Context, file string) (removed bool, err error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	err = b.pool.do(ctx, func(s *session) error {
		removed, err = s.remove(file, false)
		return err
	})
	return removed, err
}

// remove deletes what is at a path if it is of the given kind, and is no folder that holds anything.
func (s *session) remove(target string, folder bool) (removed bool, err error) {
	if status, err := s.status(target); err != nil || status == nil || status.IsDir() != folder {
		return false, err
	}
	err = s.client.Remove(target)
	if answered(err, vfs.ErrNotExist) || errors.Is(err, syscall.ENOTEMPTY) {
		return false, nil
	}
	return err == nil, err
}

// prune removes the folders at and below dir that hold no file.
func (b *backend) prune(s *session, dir string) error {
	entries, err := s.readFolder(dir, "")
	if err != nil {
		return err
	}
	holdsFile := false
	for _, e := range entries {
		if !strings.HasSuffix(e.key, "/") {
			holdsFile = true
		} else if err := b.prune(s, e.pathIn(dir)); err != nil {
			return err
		}
	}
	if holdsFile || dir == "/" {
		return nil
	}
	// The root may be in a folder that is not ours.
	if _, err := s.remove(dir, true); dir != b.root || !answered(err, vfs.ErrPermission) {
		return err
	}
	return nil
}

func (b *backend) Sweep(ctx context.Context, req vfs.SweepRequest) (int, error) {
	return folderwalk.Sweep(ctx, b, req, func(name string) (bool, error) {
		return b.removeFile(ctx, path.Join(b.root, name))
	})
}
