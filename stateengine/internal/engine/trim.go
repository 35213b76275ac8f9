package engine

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine/internal/engine/maintenance"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/retain"
	"github.com/holdfast/holdfast/vfs"
)

// A Trim asks for retention in all the stores of a checkpoint of the packed layout.
type Trim struct {
	Epoch fence.Epoch
	// Heads are the versions that a commit gave the stores, and Index is that commit's.
	Heads []layout.Ref
	Index *pack.Index
	// KeepFrom is the oldest retained version, and Oldest that of the oldest stored commit.
	KeepFrom, Oldest int64
}

// Trim deletes each store's own garbage, and returns the oldest version that any store
// still needs. Two listings show which have files, so that a store which lies wholly
// in the commits costs no request of its own.
func (db *DB) Trim(ctx context.Context, t Trim) (needed int64, err error) {
	newestFiles, err := db.newestFiles(ctx)
	if err != nil {
		return 0, err
	}
	bases, errs := make([]int64, len(t.Heads)), make([]error, len(t.Heads))
	var snapshots retain.ReadBacks
	var passes errgroup.Group
	passes.SetLimit(min(db.scheduler.StoresAtOnce(), db.historiesAtOnce(t.Index.Version-t.Oldest)))
	for i, head := range t.Heads {
		s, err := db.store(head.Store)
		if err != nil {
			errs[i] = err
			break
		}
		slot, _ := t.Index.Slot(head.Store)
		newestFile, hasFolder := newestFiles[s.dir]
		goal := maintenance.PackedGoal{
			Epoch: t.Epoch, Head: head, KeepFrom: t.KeepFrom, Newest: max(min(newestFile, head.Version), slot.Backlog.Snapshot),
			Packed: retain.Packed{HasFolder: hasFolder, From: t.Oldest, Snapshots: &snapshots},
		}
		passes.Go(func() error {
			bases[i], errs[i] = s.worker.RetainPacked(ctx, goal)
			return nil
		})
	}
	_ = passes.Wait()
	db.env.Counters.BytesScrubbed.Add(snapshots.Bytes.Load())
	return slices.Min(append(bases, t.KeepFrom)), errors.Join(errs...)
}

// newestFiles returns, for each store that has any file, the newest version that has one. A pin
// counts, since it is all that is left of a snapshot whose writer died before any upload.
func (db *DB) newestFiles(ctx context.Context) (map[string]int64, error) {
	newest := map[string]int64{}
	for info, err := range db.env.Files.Bare.List(ctx, layout.AllPins, &vfs.ListOptions{Recursive: true}) {
		if err != nil {
			return nil, err
		}
		if store, pin, ok := layout.ParsePin(info.Name); ok {
			dir := store.String()
			newest[dir] = max(newest[dir], pin.Version)
		}
	}
	for info, err := range db.env.Files.Bare.List(ctx, layout.State, &vfs.ListOptions{Recursive: true}) {
		if err != nil {
			return nil, err
		}
		file := layout.Classify(info.Name)
		for file.Of != "" {
			file = layout.Classify(file.Of)
		}
		if file.Class == layout.ClassVersioned || file.Class == layout.ClassSST {
			dir := file.Store.String()
			newest[dir] = max(newest[dir], file.Version)
		}
	}
	return newest, nil
}
