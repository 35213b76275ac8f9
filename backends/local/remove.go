package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/holdfast/holdfast/vfs"
)

// Remove syncs the folders that lost a file, so that a power cut cannot bring
// it back after the caller has acted on its absence.
func (b *backend) Remove(ctx context.Context, names []string) error {
	changed := map[string]bool{}
	for _, name := range names {
		if err := ctx.Err(); err != nil {
			return err
		}
		name, isDir := strings.CutSuffix(name, "/")
		path, err := b.path(name)
		if err != nil {
			return err
		}
		removed := false
		if isDir {
			err = b.prune(ctx, path)
		} else if removed, err = b.removeFile(path); removed && b.sync {
			changed[filepath.Dir(path)] = true
		}
		if err != nil {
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

func (b *backend) Sweep(ctx context.Context, dir string, before time.Time) (count int, err error) {
	for info, err := range b.List(ctx, dir, vfs.ListOptions{Recursive: true, Temporary: true}) {
		if err != nil {
			return count, err
		} else if !info.Temporary || !info.ModTime.Before(before) {
			continue
		}
		removed, err := b.removeFile(filepath.Join(b.root, filepath.FromSlash(info.Name)))
		if err != nil {
			return count, classify(err)
		} else if removed {
			count++
		}
	}
	return count, nil
}
