// Package location opens the URLs and paths that people type, for all the programs.
package location

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

// An Opener opens storages, and closes them together. It never takes a mistyped
// URL for a local path.
type Opener struct {
	Schemes []vfs.Scheme
	Limits  vfs.Limits

	opened []*vfs.FS
}

// Open returns the bare FS whose root is the folder at url, which need not exist.
func (o *Opener) Open(ctx context.Context, url string) (*vfs.FS, error) {
	if err := o.CheckSpelling(url); err != nil {
		return nil, err
	}
	return o.adopt(vfs.OpenURL(ctx, url, o.Schemes...))
}

// OpenParent returns the bare FS of the folder above url, and url's name in it.
func (o *Opener) OpenParent(ctx context.Context, url string) (*vfs.FS, string, error) {
	if err := o.CheckSpelling(url); err != nil {
		return nil, "", err
	}
	parent, name, err := vfs.OpenParentURL(ctx, url, o.Schemes...)
	parent, err = o.adopt(parent, err)
	return parent, name, err
}

func (o *Opener) adopt(fsys *vfs.FS, err error) (*vfs.FS, error) {
	if errors.Is(err, vfs.ErrInvalid) {
		return nil, err
	} else if err != nil {
		return nil, exit.CouldNotLook.Errorf("%w", err) // a missing credentials file is not absent data
	}
	o.opened = append(o.opened, fsys)
	return fsys.WithLimits(o.Limits)
}

// Close closes all that was opened.
func (o *Opener) Close() {
	for _, fsys := range o.opened {
		_ = fsys.Close() // whatever was committed is durable already
	}
	o.opened = nil
}
