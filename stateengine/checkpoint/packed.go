package checkpoint

import (
	"bufio"
	"context"
	"sync"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/engine"
	"github.com/holdfast/holdfast/stateengine/internal/engine/transaction"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// commitPacked creates one object, which is the commit and holds all the batch's changes.
// A floor that is due is published beside it, and the one check of the epoch follows both:
//
//	commit     commits/N    check the epoch
//	trimming   the floor                      the rest, in the background
func (b *Batch) commitPacked(ctx context.Context, entry *batchlog.Commit) error {
	c := b.checkpoint
	if last := b.state.head.Last; last != nil && c.commitBytes == 0 {
		c.commitBytes = changedBytes(last.Commit.Pack)
	}
	parts := &packedParts{Packing: c.engine().NewPacking(len(b.slots), c.commitBytes), slots: make([]pack.Slot, len(b.slots))}
	defer parts.Close()
	refs := make([]stateengine.Ref, len(b.slots))
	err := b.eachStore(ctx, func(ctx context.Context, i int) error {
		staged, err := b.stageStore(ctx, parts.Packing, i)
		refs[i], parts.slots[i] = staged.Ref, staged.Slot
		return err
	})
	if err != nil {
		return err
	}
	entry.Holdfast.Attempt = parts.ID()
	head, err := entry.EncodePacked(refs, parts.slots)
	if err != nil {
		return err
	}
	parts.size = entry.Pack.Size

	// The commit point.
	floor, floorIsDue := b.floorDue(packedTrimEvery)
	var flooring sync.WaitGroup
	defer flooring.Wait()
	var floorErr error
	if floorIsDue {
		flooring.Go(func() { floorErr = c.epoch.PublishFloor(ctx, c.fsys, floor) })
	}
	taken, err := b.createEntry(ctx, layout.Commits, head, parts, flooring.Wait)
	if err != nil {
		return err
	}
	if taken {
		return b.adopt(ctx, entry)
	}
	c.engine().Env().Files.Packs.Add(entry.Pack)
	c.noteCommitBytes(changedBytes(entry.Pack))
	c.logTrimming(ctx, floorErr)
	raised := floorIsDue && floorErr == nil
	if raised {
		b.state.log.Floor = floor
	}
	b.moveOn(ctx, entry, refs)
	if raised {
		return b.trimPacked(ctx)
	}
	return nil
}

func (b *Batch) stageStore(ctx context.Context, packing *engine.Packing, i int) (engine.Staged, error) {
	s, from := &b.slots[i], b.state.refs[i]
	recorded := pack.Backlog{Snapshot: from.Version}
	if !layout.IsEmpty(from) {
		slot, _ := b.state.head.Last.Commit.Pack.Slot(from.Store)
		recorded = slot.Backlog
	}
	switch untouched, err := b.isUntouched(ctx, i); {
	case err != nil:
		return engine.Staged{}, err
	case s.delegated:
		return engine.Staged{Ref: *s.reported, Slot: pack.SlotInFolder(*s.reported)}, nil
	case untouched:
		return packing.StageUnchanged(ctx, from, recorded)
	}
	staged, err := packing.Stage(ctx, from.Store, (*transaction.Family)(&s.txn.Rows).Txn(), recorded)
	return staged, b.judgeCommit(ctx, i, staged.Ref, err)
}

// packedParts is what follows the head of a packed commit.
type packedParts struct {
	*engine.Packing
	slots []pack.Slot
	size  int64 // of the whole commit
}

func (p *packedParts) publish(ctx context.Context, fsys *vfs.FS, name string, head []byte) error {
	w, err := fsys.Create(ctx, name, &vfs.WriteOptions{SizeHint: p.size})
	if err != nil {
		return err
	}
	defer w.Close()
	out := bufio.NewWriterSize(w, int(min(p.size, 256<<10))) // since many parts are tiny
	if _, err := out.Write(head); err != nil {
		return err
	}
	if err := p.WriteParts(out, p.slots); err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	return w.Commit(ctx)
}

func changedBytes(commit *pack.Index) int64 {
	return commit.Size - commit.HeadSize() - commit.Snapshots.Size
}

// noteCommitBytes rises slowly and falls fast, so that one bulk load does not make every snapshot due.
func (c *Checkpoint) noteCommitBytes(changed int64) {
	steps := int64(16)
	if changed < c.commitBytes {
		steps = 2
	}
	c.commitBytes = max(1, c.commitBytes+(changed-c.commitBytes)/steps)
}

// snapshotBeforeClose spares the next start a long replay. It does nothing in a writer that
// has committed nothing, or does not know where it stands.
func (c *Checkpoint) snapshotBeforeClose(ctx context.Context) {
	c.mu.Lock()
	s := c.state
	c.mu.Unlock()
	madeTheLast := s.head.Last != nil && s.head.Last.Commit.Holdfast.Epoch == c.epoch
	if s.layout == Packed && madeTheLast && !s.stale {
		c.engine().SnapshotBeforeClose(ctx, s.refs)
	}
}
