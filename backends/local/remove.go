package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/holdfast/holdfast/backends/internal/folderwalk"
	"github.com/holdfast/holdfast/vfs"
)

// Remove syncs the folders that lost a file, so that a power cut cannot bring
// it back after the caller has acted on its absence.
func (b *backend) Remove(ctx context.Context, req vfs.RemoveRequest) error {
	changed := map[string]bool{}
	for _, name := range req.Files {
		if err := ctx.Err(); err != nil {
			return err
		}
		path, err := b.path(name)
		if err != nil {
			return err
		}
		if removed, err := b.removeFile(path); err != nil {
			return classify(err)
		} else if removed && b.sync {
			changed[filepath.Dir(path)] = true
		}
	}
	for _, name := range req.Folders {
		path, err := b.path(name)
		if err != nil {
			return err
		} else if err := b.prune(ctx, path); err != nil {
			return classify(err)
		}
	}
	for folder := range changed {
		if err := b.syncs.next(b.disk, folder).wait(); err != nil && !isAbsent(err, folder) {
			return err
		}
	}
	return nil
}

func (b *backend) removeFile(path string) (removed bool, err error) {
	if err = b.disk.unlink(path); err == nil {
		return true, nil
	} else if isAbsent(err, path) || isFolder(path) {
		return false, nil
	}
	return false, err
}

// prune removes the folders at and below path that hold no file.
func (b *backend) prune(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := os.ReadDir(path)
	if isAbsent(err, path) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := b.prune(ctx, filepath.Join(path, entry.Name())); err != nil {
				return err
			}
		}
	}
	err = b.disk.rmdir(path)
	// ErrExist is "not empty". The root may be a mount, or in a folder that is not ours.
	if errors.Is(err, os.ErrExist) || isAbsent(err, path) || path == b.root {
		return nil
	}
	return err
}

func (b *backend) Sweep(ctx context.Context, req vfs.SweepRequest) (int, error) {
	return folderwalk.Sweep(ctx, b, req, func(name string) (bool, error) {
		removed, err := b.removeFile(filepath.Join(b.root, filepath.FromSlash(name)))
		return removed, classify(err)
	})
}
