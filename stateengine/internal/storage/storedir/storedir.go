// Package storedir reads a store's folder: its listings, its changelogs and its pins.
// It makes the requests, and package history says what the answers mean.
//
// A file that was listed and is gone is reported as vfs.ErrChanged, and never as
// damage, since retention may be at work.
package storedir

import (
	"context"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// List lists a store's folder, or its folder of pins.
func List(ctx context.Context, files stored.Files, dir string) (*history.Listing, error) {
	sizes, err := listSizes(ctx, files.Bare, dir)
	if err != nil {
		return nil, err
	}
	return history.NewListing(dir, sizes), nil
}

// ListSSTs returns the size of each file in a store's folder of SSTs, and the names of
// the SSTs, with any that have left a sidecar or a spare. All are base names.
func ListSSTs(ctx context.Context, files stored.Files, dir string) (sizes map[string]int64, names []string, err error) {
	sizes, err = listSizes(ctx, files.Bare, layout.SSTs(dir))
	for base := range sizes {
		name, isSpare := layout.ParseSpare(base)
		if !isSpare {
			name = layout.DataOf(base)
		}
		if layout.IsSST(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return sizes, slices.Compact(names), err
}

func listSizes(ctx context.Context, fsys *vfs.FS, dir string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for info, err := range fsys.List(ctx, dir, nil) {
		if err != nil {
			return nil, err
		}
		if !info.IsDir {
			sizes[path.Base(info.Name)] = info.Size
		}
	}
	return sizes, nil
}

// ReadPin returns the base names of the SSTs that a listed pin holds.
func ReadPin(ctx context.Context, fsys *vfs.FS, name string) ([]string, error) {
	data, err := stored.ReadMetadata(ctx, fsys, name)
	if err != nil {
		return nil, stored.Listed(name, err)
	}
	ssts, err := stored.Unseal[[]string](data)
	return ssts, stored.Blame(name, err)
}

// History returns the model of a listed store, which reads lineages as it needs them, under ctx.
// It adds the parts of packed commits to the listing likewise. known is as for [history.New].
func History(ctx context.Context, files stored.Files, listing *history.Listing, known ...history.Attempt) *history.Store {
	return HistorySince(ctx, files, listing, 0, known...)
}

// HistorySince is [History] for a caller that wants all the packed commits back to a version, and no older one.
func HistorySince(ctx context.Context, files stored.Files, listing *history.Listing, version int64, known ...history.Attempt) *history.Store {
	w := &walk{files: files, listing: listing, since: version, inFile: Lineages(ctx, files, listing.Dir)}
	lineages := func(log history.Step) ([]history.Attempt, error) { return w.lineage(ctx, log) }
	return history.New(listing, lineages, w.from(ctx, known)...)
}

// Lineages reads a changelog for each lineage that the model asks for.
func Lineages(ctx context.Context, files stored.Files, dir string) history.Lineages {
	return func(step history.Step) ([]history.Attempt, error) {
		log, err := OpenLog(ctx, files, dir, step)
		if err != nil {
			return nil, err
		}
		defer log.Close()
		// A sound file in the wrong place has a plausible lineage, which is not ours.
		if err := log.SkipToEnd(); err != nil {
			return nil, err
		}
		return log.Header().Lineage, nil
	}
}
