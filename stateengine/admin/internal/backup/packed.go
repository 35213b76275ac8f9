package backup

import (
	"context"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// packedWindow shows the checkpoint as the copy will be, with the floor at the batch. The
// older commits are there for their parts alone.
func (c *copier) packedWindow() *vfs.FS {
	batch := c.Batch.Number
	shown := showing(c.FS, func(f inventory.File) bool {
		if dir, number, isEntry := layout.ParseEntry(f.Name); isEntry {
			return number == batch || (number < batch && dir == layout.Commits)
		}
		return f.Version <= batch+1 && !layout.IsUnder(f.Name, layout.AllPins)
	})
	return shown.Layer(func(inner vfs.Backend) vfs.Backend { return withFloor{inner, batch} })
}

// withFloor shows one floor, which no rewind voids, in place of those that are stored.
type withFloor struct {
	vfs.Backend
	floor int64
}

func (w withFloor) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	if dir != layout.Floors {
		return w.Backend.List(ctx, dir, opts)
	}
	return func(yield func(vfs.Info, error) bool) {
		yield(vfs.Info{Name: layout.Floor(w.floor, math.MaxInt64)}, nil)
	}
}

// addCommits takes the batch's own commit, each that has a part which is taken, and the sound ones
// between. A commit comes whole, so a store has parts from before its route too.
func (r *router) addCommits(stores []*verify.Store) {
	r.commits[r.Batch.Number+1] = true
	for version := slices.Min(slices.Collect(maps.Keys(r.commits))); version <= r.Batch.Number; version++ {
		if r.Inventory.PackedCommit(version) != nil && !r.flawed[layout.CommitOf(version)] {
			r.commits[version] = true
		}
	}
	isTaken := func(version int64) bool { return r.commits[version] }
	repacked := map[int64]bool{}
	for _, s := range stores {
		stranded := s.StrandedPart(r.starts[s.ID], isTaken)
		for _, f := range s.Files {
			if f == stranded || (f.Part && !r.isUsable(s, f)) {
				r.flawed[f.Name], repacked[f.Version] = true, true
			}
		}
	}
	for _, version := range slices.Sorted(maps.Keys(r.commits)) {
		name := layout.CommitOf(version)
		if !repacked[version] && !r.flawed[name] {
			r.add(name, false)
			r.files[len(r.files)-1].stampOnly = false // verify has read every byte that a store can
			continue
		}
		listed, _ := r.Inventory.File(name)
		r.files = append(r.files, stateFile{name: name, size: listed.Size, commit: r.Inventory.PackedCommit(version), flawed: r.flawed})
	}
}

func (c *copier) repack(ctx context.Context, f stateFile) error {
	index := f.commit.Pack
	file, err := journal.Repack(ctx, c.FS, f.commit, f.size, func(id layout.StoreID, kind layout.Kind) bool {
		return f.flawed[layout.File{Version: index.Version, ID: index.ID, Kind: kind}.In(id.String())]
	})
	if err != nil {
		return err
	}
	if err := c.To.Remove(ctx, layout.WithSidecars(f.name)...); err != nil { // an earlier run may have copied it whole
		return err
	}
	return stored.Listed(f.name, file.Replacing(c.FS, f.name).Put(ctx, c.To))
}
