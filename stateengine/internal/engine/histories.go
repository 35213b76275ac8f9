package engine

import (
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/engine/snapshotter"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A load, and a pass of retention, holds a model of each version that it goes through. In the
// packed layout a store can have thousands, so only so many stores work at once. Under 512 MiB:
//
//	versions since the snapshot   10      400   4,000
//	stores that load at once      9,830   245   24

// versionsAtOnce gives the models about a quarter as much as the write buffers have.
func versionsAtOnce(budget *working.Budget) int64 {
	const bytesForAVersion, shareOfBuffers = 512, 4
	return max(budget.BufferLimit()/shareOfBuffers/bytesForAVersion, snapshotter.MostReplayed)
}

// historiesAtOnce returns how many stores may each go through so many versions side by side.
func (db *DB) historiesAtOnce(versions int64) int {
	return int(max(1, versionsAtOnce(db.env.Budget)/max(1, versions)))
}

// beginReplay waits for room for the versions that a load of ref goes through. It follows
// the listing, which has read ref's commit.
func (db *DB) beginReplay(ctx context.Context, ref layout.Ref) (end func(), err error) {
	versions := db.versionsToReplay(ref)
	if versions == 0 { // which would otherwise queue behind a long one
		return func() {}, nil
	}
	if err := db.replays.Acquire(ctx, versions); err != nil {
		return nil, err
	}
	return func() { db.replays.Release(versions) }, nil
}

// versionsToReplay goes by what ref's commit says, and returns 0 for a version that is in none.
func (db *DB) versionsToReplay(ref layout.Ref) int64 {
	if ref.Digest != layout.Packed {
		return 0
	}
	index := db.env.Files.Packs.Known(ref.Version)
	if index == nil {
		return 0
	}
	slot, _ := index.Slot(ref.Store)
	return min(max(0, ref.Version-slot.Backlog.Snapshot), snapshotter.MostReplayed)
}
