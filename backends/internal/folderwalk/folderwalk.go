// Package folderwalk lists and sweeps a storage that has real folders. The backend
// reads each folder, and the package decides what becomes of its entries.
//
// An entry goes by its key: its whole name, with a final slash if it is a folder.
package folderwalk

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/holdfast/holdfast/internal/tempname"
	"github.com/holdfast/holdfast/vfs"
)

// A Walk is one listing.
type Walk struct {
	vfs.ListOptions
	yield func(vfs.Info, error) bool
}

var errStopped = errors.New("the caller stopped listing")

// List is vfs.Backend.List. walk goes through the folder that has the key,
// in the order of the keys, and returns the first error that it meets.
func List(dir string, opts vfs.ListOptions, walk func(w Walk, key string) error) iter.Seq2[vfs.Info, error] {
	return func(yield func(vfs.Info, error) bool) {
		if err := walk(Walk{opts, yield}, strings.TrimPrefix(dir+"/", "./")); err != nil && !errors.Is(err, errStopped) {
			yield(vfs.Info{}, err)
		}
	}
}

// Enters reports whether an entry is a folder to walk through.
func (w *Walk) Enters(key string) bool {
	return w.Recursive && strings.HasSuffix(key, "/") && (key > w.StartAfter || strings.HasPrefix(w.StartAfter, key))
}

// Wants reports whether an entry that is not entered is to be yielded. The caller
// adds a file's size and time.
func (w *Walk) Wants(key string) (vfs.Info, bool) {
	name, isDir := strings.CutSuffix(key, "/")
	info := vfs.Info{Name: name, IsDir: isDir, Temporary: !isDir && tempname.Matches(name)}
	return info, key > w.StartAfter && (w.Temporary || !info.Temporary)
}

// Yield hands on an entry. Its error ends the walk.
func (w *Walk) Yield(info vfs.Info) error {
	if !w.yield(info, nil) {
		return errStopped
	}
	return nil
}

// Sweep is vfs.Backend.Sweep. remove deletes a temporary file, and says whether it was there.
func Sweep(ctx context.Context, backend vfs.Backend, req vfs.SweepRequest, remove func(name string) (bool, error)) (count int, err error) {
	for info, err := range backend.List(ctx, req.Dir, vfs.ListOptions{Recursive: true, Temporary: true}) {
		if err != nil {
			return count, err
		} else if !info.Temporary || !info.ModTime.Before(req.Before) {
			continue
		}
		if removed, err := remove(info.Name); err != nil {
			return count, err
		} else if removed {
			count++
		}
	}
	return count, nil
}
