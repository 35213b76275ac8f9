package checkpoint

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/quarantine"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
)

// trimEvery spreads the listings of a pass over several batches.
const trimEvery = 10

// A write that has been idle for abandonedAfter is taken to be a dead process's.
const abandonedAfter = time.Hour

// retention remembers how far the stores and the quarantine have been trimmed.
type retention struct {
	mu     sync.Mutex
	floors map[stateengine.StoreID]int64 // as each store was last told

	hasTrimmed bool // only the open batch uses it

	// Only the open batch uses the rest, and then Close. In the packed layout only trim does.
	oldestCommit      int64
	knowsOldestCommit bool
	nextQuarantine    int64 // the floor at which to list the quarantine
	sweepBegan        time.Time
	sweeping          errgroup.Group // limited to one
}

// due returns the oldest version to retain if the floor has risen since the
// store's last pass, and otherwise 0.
func (r *retention) due(head stateengine.Ref, floor int64) int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	if floor <= r.floors[head.Store] || head.ID == "" {
		return 0
	}
	if r.floors == nil {
		r.floors = map[stateengine.StoreID]int64{}
	}
	r.floors[head.Store] = floor
	return floor + 1 // batch N commits version N+1
}

// floorDue returns the floor that the open batch would publish, and whether that is due.
func (b *Batch) floorDue(every int64) (floor int64, due bool) {
	keep := int64(b.checkpoint.opts.KeepBatches)
	floor = b.state.head.Next() - keep
	return floor, keep >= 0 && floor-b.state.log.Floor >= min(every, keep)
}

// raiseFloor raises the floor, if that is due, and returns the log entries that may
// now be deleted. With KeepBatches 100 and the floor at 30:
//
//	committing   floor   deleted
//	139          30      nothing, as the floor would rise by less than trimEvery
//	140          40      commits/30 to 39, and offsets/29 to 38
//
// Spark reads the offsets of the batch before the one that it starts from, so
// offsets/39 stays.
func (b *Batch) raiseFloor(ctx context.Context) (expired []string) {
	c := b.checkpoint
	floor, due := b.floorDue(trimEvery)
	if !due {
		return nil
	}

	// What a repair or a rewrite has quarantined expires too, or a deleted row would stay
	// there for ever. Each such change fences the writer, so one listing tells when the next is due.
	var quarantines []string
	var listing errgroup.Group
	nextQuarantine := c.retention.nextQuarantine
	if floor >= nextQuarantine {
		listing.Go(func() (err error) {
			quarantines, nextQuarantine, err = quarantine.Expired(ctx, c.fsys, floor)
			return err
		})
	}
	commits := fence.Tail{Dir: layout.Commits, Below: floor}
	offsets := fence.Tail{Dir: layout.Offsets, Below: floor - 1}
	expired, err := c.epoch.Expire(ctx, c.fsys, floor, commits, offsets)
	quarantineErr := listing.Wait()
	if err != nil {
		c.logTrimming(ctx, err)
		return nil
	}
	b.state.log.Floor = floor

	if quarantineErr == nil {
		quarantineErr = c.dropQuarantines(ctx, quarantines, nextQuarantine)
	}
	c.logTrimming(ctx, quarantineErr)
	c.sweepIfDue(ctx)
	return expired
}

// dropQuarantines deletes folders of the quarantine, once their floor is published.
// next is the floor at which another expires.
func (c *Checkpoint) dropQuarantines(ctx context.Context, dirs []string, next int64) error {
	for _, dir := range dirs {
		expired := vfs.RemoveRequest{Folders: []string{layout.Quarantine}}
		for info, err := range c.fsys.List(ctx, dir, &vfs.ListOptions{Recursive: true, NoFollow: true}) {
			if err != nil {
				return err
			}
			expired.Files = append(expired.Files, info.Name)
		}
		// After the listing, so that nothing in it is a later change's.
		if err := c.epoch.Check(ctx, c.fsys); err != nil {
			return err
		}
		if err := c.fsys.Backend().Remove(ctx, expired); err != nil {
			return err
		}
	}
	c.retention.nextQuarantine = next
	return nil
}

// sweepIfDue starts to remove the temporary files of writers that were killed. That
// lists the whole checkpoint, so no batch waits for it. Close does.
func (c *Checkpoint) sweepIfDue(ctx context.Context) {
	r, now := &c.retention, time.Now()
	if now.Sub(r.sweepBegan) < abandonedAfter {
		return
	}
	started := r.sweeping.TryGo(func() error {
		ctx, cancel := c.bind(context.WithoutCancel(ctx))
		defer cancel()
		_, err := c.fsys.Sweep(ctx, ".", now.Add(-abandonedAfter))
		c.logTrimming(ctx, err)
		return nil
	})
	if started {
		r.sweepBegan = now
	}
}

// logTrimming reports a failure that costs nothing but space.
func (c *Checkpoint) logTrimming(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		c.engine().Env().Logger.Warn("could not trim the checkpoint; no committed batch is affected", "error", err)
	}
}

// retainLocalStores follows the commit point. It hands the floor to this process's
// stores, and waits for any whose retention is overdue. A delegated store gets the
// floor with its next Work.
//
// The check of the epoch stays the last thing before an acknowledgement, so it is
// repeated after such a wait:
//
//	A, epoch 1                             a repair
//	creates commits/7, finds no epoch 2
//	waits for retention
//	                                       takes epoch 2, and rewinds to batch 5
//	finds epoch 2: ErrFenced
func (b *Batch) retainLocalStores(ctx context.Context) error {
	c := b.checkpoint
	for i, ref := range b.state.refs {
		if b.slots[i].delegated {
			continue
		}
		if oldest := c.retention.due(ref, b.state.log.Floor); oldest > 0 {
			// This fails only in a DB that is closed, or that a successor has taken over.
			_ = c.engine().Retain(int64(c.epoch), ref, oldest)
		}
	}
	waited := c.engine().Maintenance().CatchUp(ctx)
	if waited {
		return c.epoch.Confirm(ctx, c.fsys, layout.CommitEntry(b.state.head.Last.Number))
	}
	return nil
}
