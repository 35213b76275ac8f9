package report

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// A partitionFacts is what Inspect learns of one partition of a store.
type partitionFacts struct {
	PartitionInfo
	families []FamilyInfo     // with only their names and rows
	written  []inventory.File // the versioned files; a zip's size includes its new SSTs
	garbage  map[string]string
	damage   []error
}

func (in *inspector) inspectPartition(ctx context.Context, b *inventory.Batch, store inventory.Store, number int) (*partitionFacts, error) {
	p := &partitionFacts{garbage: map[string]string{}}
	p.PartitionInfo = PartitionInfo{Number: number, SnapshotLag: b.Number + 1, Snapshots: []int64{}, Changelogs: []int64{}}
	id := store.ID(number)
	for _, f := range in.Inventory.StoreFiles(id) {
		p.StoredBytes += f.Size
		if f.Class == layout.ClassVersioned {
			p.written = append(p.written, f)
		}
	}
	if err := in.classify(ctx, id, b.Number+1, p); err != nil || in.LatestBatch == nil {
		return p, err
	}
	if store.Refs == nil {
		p.Unreadable = true
		return p, nil
	}
	err := in.countRows(ctx, store.Refs[number], p)
	if errors.Is(err, vfs.ErrCorrupt) {
		p.Unreadable, p.Rows, p.RowBytes, p.families, p.damage = true, 0, 0, nil, append(p.damage, err)
		return p, nil
	}
	return p, err
}

// classify has the model sort a partition's files into its versions and its garbage.
func (in *inspector) classify(ctx context.Context, id layout.StoreID, latest int64, p *partitionFacts) error {
	files, err := stored.Guard(in.FS, in.WorkDir)
	if err != nil {
		return err
	}
	store, err := in.trace(ctx, files, id)
	if err != nil {
		return err
	}
	for _, part := range store.Files {
		if size := store.Size(part); store.IsPart(part) && size > 0 {
			p.StoredBytes += size
			p.written = append(p.written, inventory.File{Size: size, Parsed: layout.Parsed{File: part}})
		}
	}
	roots, err := in.readRoots(ctx, files, id, p)
	if err != nil {
		return err
	}
	items, _ := store.Classify(history.Window{}, roots)
	for _, item := range items {
		switch {
		case store.IsPart(item.File) && (item.Role == history.LostAttempt || store.Size(item.File) == 0):
		case item.Role == history.LostAttempt:
			p.garbage[item.Name] = "other-attempt"
		case item.Role == history.Orphan:
			p.garbage[item.Name] = "orphan-sst"
		case item.Kind.IsSnapshot():
			p.Snapshots = append(p.Snapshots, item.Version)
			if item.Version <= latest {
				p.SnapshotLag = latest - item.Version
			}
		case item.Kind == layout.Changelog || item.Kind == layout.Delta:
			p.Changelogs = append(p.Changelogs, item.Version)
		}
	}
	p.Snapshots, p.Changelogs = slices.Compact(p.Snapshots), slices.Compact(p.Changelogs)
	return nil
}

// trace reads only the lineages that say more than the commits do. It passes over
// a changelog that is gone or beyond this program, since no figure depends on one.
func (in *inspector) trace(ctx context.Context, files stored.Files, id layout.StoreID) (*history.Store, error) {
	commits, read := in.commits[id], storedir.Lineages(ctx, files, id.String())
	named := map[int64]bool{0: true}
	for _, attempt := range commits.Named {
		named[attempt.Version] = true
	}
	listing := in.Inventory.Listing(id.String())
	lineages := func(log history.Step) ([]history.Attempt, error) {
		if listing.IsPart(log.File) {
			return in.Inventory.LineageOf(id, log.Version), nil
		}
		if log.ID == "" || named[log.Version-1] {
			return nil, history.ErrUnknown
		}
		lineage, err := read(log)
		if errors.Is(err, vfs.ErrChanged) || errors.Is(err, format.ErrNewer) || errors.Is(err, vfs.ErrLimit) {
			return nil, history.ErrUnknown
		}
		return lineage, err
	}
	store, _, err := history.Trace(listing, lineages, commits)
	return store, err
}

// readRoots reads a store's zips and pins. It adds each SST's size to the oldest zip that names it.
func (in *inspector) readRoots(ctx context.Context, files stored.Files, id layout.StoreID, p *partitionFacts) (history.Roots, error) {
	roots, counted := in.Inventory.Roots(id), map[string]bool{}
	for i, f := range p.written {
		if f.Kind != layout.Zip {
			continue
		}
		zip, err := snapshot.ReadZip(ctx, files, id.String(), history.Attempt{Version: f.Version, ID: f.ID})
		switch {
		case errors.Is(err, vfs.ErrCorrupt):
			p.damage = append(p.damage, err)
			continue
		case errors.Is(err, vfs.ErrChanged):
			continue
		case err != nil:
			return roots, err
		}
		roots.Named[f.File] = snapshot.StoredNames(zip.SSTs)
		for _, sst := range zip.SSTs {
			if !counted[sst.Stored] {
				counted[sst.Stored] = true
				p.written[i].Size += sst.Size
			}
		}
	}
	for _, pin := range roots.Pins {
		ssts, err := storedir.ReadPin(ctx, in.FS, pin.In(layout.Pins(id.String())))
		if err == nil {
			roots.Named[pin] = ssts
		} else if !errors.Is(err, vfs.ErrCorrupt) && !errors.Is(err, vfs.ErrChanged) {
			return roots, err
		}
	}
	return roots, nil
}

func (in *inspector) countRows(ctx context.Context, ref stateengine.Ref, p *partitionFacts) error {
	view, err := in.OpenView(ctx, ref)
	if err != nil {
		return err
	}
	defer view.Close()
	for _, name := range view.Families() {
		family, err := view.OpenFamily(name)
		if err != nil {
			return err
		}
		counted := FamilyInfo{Name: name, Kind: "value"}
		for row, err := range family.Scan() {
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			counted.Rows++
			p.RowBytes += int64(len(row.Key) + len(row.Value))
		}
		p.Rows, p.families = p.Rows+counted.Rows, append(p.families, counted)
	}
	return nil
}
