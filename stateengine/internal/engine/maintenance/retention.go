package maintenance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/snapshotter"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/retain"
)

// retention says when a store needs a pass of deleting. What a pass deletes is for
// packages retain and history to say.
type retention struct {
	goal     *goal // of the pass that waits, or nil
	keepFrom int64 // as last asked for
	settled  settled
	backlog  backlog
}

// A goal is the versions that must stay loadable.
type goal struct {
	head     layout.Ref
	keepFrom int64
	epoch    fence.Epoch // in which head was known to be committed
}

// settled is the last pass, if that deleted all that it could.
type settled struct {
	head  lineage.Mark
	epoch fence.Epoch
	until int64 // the keepFrom at which the snapshots that it saw free more
}

// Retain asks for a pass that keeps the versions from keepFrom up to head, in place
// of any that waits. head was known to count in an epoch, which must not be an old one.
func (w *Worker) Retain(epoch int64, head layout.Ref, keepFrom int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Under the lock, so that an older epoch's request never replaces a newer one's.
	if err := w.env.RefuseOlder(epoch); err != nil {
		return err
	}
	w.retention.goal, w.retention.keepFrom = &goal{head, keepFrom, fence.Epoch(epoch)}, keepFrom
	w.Wake()
	return nil
}

// needsPass is false for a store that has only idled since its last pass, which
// would list four folders to delete nothing. Its next snapshot ends that, so what
// another process has left meanwhile does not stay for good. The caller holds mu.
func (w *Worker) needsPass(g *goal) bool {
	last := w.retention.settled
	idled := g.epoch == last.epoch && w.lineage.Now().IdleSince(last.head, g.head)
	return !idled || g.keepFrom >= last.until
}

func (w *Worker) runRetention(ctx context.Context) error {
	w.mu.Lock()
	g := w.retention.goal
	w.retention.goal = nil
	needed := g != nil && w.needsPass(g)
	w.mu.Unlock()
	if !needed {
		return nil
	}
	result, err := w.pass(ctx, g, nil)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.retentionErr = err
	w.retention.settled = settled{w.lineage.Now().Mark(g.head), g.epoch, result.SettledUntil}
	w.retention.backlog = backlog{handled: true}
	worthRetrying := err != nil && !errors.Is(err, fence.ErrFenced)
	if worthRetrying && w.retention.goal == nil {
		w.retention.goal = g
	}
	return err
}

func (w *Worker) pass(ctx context.Context, g *goal, packed *retain.Packed) (retain.Result, error) {
	pass := retain.Pass{
		Files: w.env.Files, Dir: w.dir, Oldest: g.keepFrom, Epoch: g.epoch, MaxDeletes: w.env.MaxDeletes, Seen: &w.seen,
		Known: w.lineage.Now().UpTo(g.head), ReadBack: w.scrubber.ReadBack, Packed: packed,
	}
	result, err := pass.Run(ctx)
	w.env.Counters.FilesDeleted.Add(int64(result.Deleted))
	w.env.Counters.BytesScrubbed.Add(result.BytesRead)
	if result.Damaged != nil {
		w.env.Logger.Warn("retention keeps the files that can rebuild a damaged snapshot", "store", w.dir, "damage", result.Damaged.Error())
	}
	if result.Unreadable != nil {
		w.env.Logger.Warn("retention keeps every SST until a damaged file expires", "store", w.dir, "damage", result.Unreadable.Error())
	}
	if err != nil {
		err = fmt.Errorf("retention in %s: %w", w.dir, err)
		w.env.MaintenanceFailed(w.dir, err)
	}
	return result, err
}

// A backlog is what earlier processes have left in a store's folder.
//
// Retention runs in the background, and so never in a process that exits right after
// its commit. One that finds much to delete therefore waits for that, once. With
// SnapshotEvery at 10, files from version 1 on, and snapshots at 10, 20, 30 and 40:
//
//	keep from 25   20 is the oldest to stay, so 19 versions could go: not overdue
//	keep from 35   29 could go, which is two periods or more: overdue
type backlog struct {
	oldest    int64
	snapshots []int64 // ascending, without the newest, which is never the oldest one kept
	handled   bool    // retention has had its chance since
}

// expired estimates how many versions retention could delete.
func (b backlog) expired(keepFrom int64) int64 {
	for _, version := range slices.Backward(b.snapshots) {
		if version <= keepFrom {
			return version - b.oldest
		}
	}
	return 0
}

// Listed notes what the store's folder holds.
func (w *Worker) Listed(listing *history.Listing) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.retention.backlog.handled {
		versions := listing.SnapshotVersions()
		w.retention.backlog = backlog{oldest: listing.Oldest(), snapshots: versions[:max(0, len(versions)-1)]}
	}
}

// RetentionIsOverdue reports, at most once, that the caller should wait with CatchUp.
func (w *Worker) RetentionIsOverdue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	overdue := w.retention.backlog.expired(w.retention.keepFrom) >= snapshotter.OverduePeriods*w.env.SnapshotEvery
	if overdue {
		w.retention.backlog = backlog{handled: true}
	}
	return overdue
}
