package checkpoint

import (
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/quarantine"
	"github.com/holdfast/holdfast/stateengine/internal/engine"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// packedTrimEvery is trimEvery for the packed layout, where a pass is most of what is not a batch's own.
const packedTrimEvery = 32

// trimPacked follows a commit that has raised the floor. It has all that lies below deleted
// in the background, but for the commits that some store still loads from:
//
//	commits        10 ... 40 ... 64 ... 70 ... 170      the floor is 70
//	store A        spare  start
//	store B                      spare  start           commits 10 to 69 stay, for A
//
// A process that exits right after each commit gives that no time. So one that finds
// two passes left undone waits for its own, and then checks the epoch again, as
// [Batch.retainLocalStores] does.
func (b *Batch) trimPacked(ctx context.Context) error {
	c, last, floor := b.checkpoint, b.state.head.Last, b.state.log.Floor
	log := b.state.log
	scheduler := c.engine().Maintenance()
	scheduler.Trim(func(ctx context.Context) error {
		ctx, cancel := c.bind(ctx)
		defer cancel()
		if c.life.Err() != nil { // a DB can outlive its checkpoint
			return nil
		}
		return c.trim(ctx, &log, last.Commit)
	})
	overdue := !c.retention.hasTrimmed && floor-b.state.log.OldestOffsets > 2*min(packedTrimEvery, int64(c.opts.KeepBatches))+1
	c.retention.hasTrimmed = true
	if !overdue {
		return nil
	}
	scheduler.AwaitTrimming(ctx)
	return c.epoch.Confirm(ctx, c.fsys, layout.CommitEntry(last.Number))
}

// trim returns the failures in the stores, and only logs the rest, as in Spark's layout.
func (c *Checkpoint) trim(ctx context.Context, log *batchlog.Log, head *batchlog.Commit) (err error) {
	r, floor := &c.retention, log.Floor
	// A pass walks back from its head. To start it nearer the floor only keeps more.
	const farthestHead = 1000
	if head.Holdfast.Batch > floor+farthestHead {
		if head, err = log.Commit(ctx, floor+farthestHead); err != nil || head.Pack == nil {
			return c.orFenced(ctx, stored.Listed(layout.CommitEntry(floor+farthestHead), err))
		}
	}
	heads, _ := head.Refs() // which has passed when the commit was parsed or made
	if !r.knowsOldestCommit {
		commits, err := fence.Numbers(ctx, c.fsys, layout.Commits)
		if err != nil || len(commits) == 0 {
			return err
		}
		r.oldestCommit, r.knowsOldestCommit = commits[0], true
	}
	needed, storesErr := c.engine().Trim(ctx, engine.Trim{Epoch: c.epoch, Heads: heads, Index: head.Pack, KeepFrom: floor + 1, Oldest: r.oldestCommit + 1})
	c.logTrimming(ctx, c.deleteEntries(ctx, floor, needed-1))
	c.logTrimming(ctx, c.expireQuarantines(ctx, floor))
	if ctx.Err() == nil {
		c.sweepIfDue(ctx)
	}
	return storesErr
}

// deleteEntries deletes the offsets below the floor, and the commits below another batch.
func (c *Checkpoint) deleteEntries(ctx context.Context, floor, commitsBelow int64) error {
	r := &c.retention
	tails := []fence.Tail{{Dir: layout.Offsets, Below: floor - 1}}
	if commitsBelow > r.oldestCommit {
		tails = append(tails, fence.Tail{Dir: layout.Commits, Below: commitsBelow})
	}
	for more := true; more; {
		expired, err := c.epoch.Expired(ctx, c.fsys, floor, tails...)
		if err != nil {
			return err
		}
		if err := c.fsys.Remove(ctx, expired...); err != nil {
			return err
		}
		c.engine().Env().Counters.FilesDeleted.Add(int64(len(expired)))
		more = len(expired) >= fence.MaxRemovals
	}
	r.oldestCommit = max(r.oldestCommit, commitsBelow)
	c.engine().Env().Files.Packs.ForgetBelow(r.oldestCommit + 1)
	return nil
}

func (c *Checkpoint) expireQuarantines(ctx context.Context, floor int64) error {
	if floor < c.retention.nextQuarantine {
		return nil
	}
	dirs, next, err := quarantine.Expired(ctx, c.fsys, floor)
	if err != nil {
		return err
	}
	return c.dropQuarantines(ctx, dirs, next)
}
