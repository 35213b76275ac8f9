package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

var errEntryVanished = fmt.Errorf("%w: another attempt's entry came and went", vfs.ErrChanged)

// mark returns what ties the batch's entries to their query, their place and their writer.
func (b *Batch) mark() batchlog.Mark {
	mark := batchlog.Mark{QueryID: b.state.log.QueryID, Batch: b.state.head.Next(), Epoch: b.checkpoint.epoch}
	if last := b.state.head.Last; last != nil {
		mark.Previous = last.Commit.Digest
	}
	return mark
}

// createEntry publishes the batch's entry in dir, which is offsets/ or commits/.
// parts follow data in a packed commit. It calls wait, and then checks the epoch. taken
// says that an earlier attempt's entry has the name, and counts in place of this one.
//
// Fencing: to win the name is not enough, since retention frees names again.
//
//	A, epoch 1                 B, epoch 2
//	stalls before commits/7
//	                           opens, and commits batches 7 to 120
//	                           retention deletes commits/7
//	creates commits/7
//	finds epoch 2: ErrFenced
//
// Without that last check, A would acknowledge a batch that is in nobody's history.
//
// A void entry, which a fenced writer added after a rewind, is left for a repair to
// remove. No storage deletes conditionally, so if writers removed it:
//
//	B, epoch 3                        C, epoch 4
//	finds commits/8 void
//	sends its delete, which stalls
//	                                  deletes commits/8, and commits batch 8
//	the delete lands: C's batch 8 is lost
func (b *Batch) createEntry(ctx context.Context, dir string, data []byte, parts *packedParts, wait func()) (taken bool, err error) {
	c, number := b.checkpoint, b.state.head.Next()
	name := layout.Numbered(dir, number)
	if err := limit.Of(c.fsys).LogEntry.CheckFile(name, int64(len(data))); err != nil {
		return false, err
	}
	err = c.epoch.CreateBy(ctx, c.fsys, name, func() error {
		defer wait()
		if parts != nil {
			return parts.publish(ctx, c.fsys, name, data)
		}
		return c.fsys.WriteFile(ctx, name, data)
	})
	if !errors.Is(err, vfs.ErrExist) {
		return false, err
	}

	if dir == layout.Offsets {
		_, err = b.state.log.Offsets(ctx, number)
	} else {
		_, err = b.state.log.Commit(ctx, number)
	}
	if errors.Is(err, batchlog.ErrVoid) {
		return false, fmt.Errorf("%s: %w", name, ErrVoidEntry)
	}
	return err == nil, stored.Listed(name, err)
}

// refresh reads the state from the storage again.
//
// The lost reply: a create that got no answer may have landed, may land later,
// or may never land. So a failed write leaves the state stale, and the next
// Begin looks before it decides. After a create of commits/7 has timed out:
//
//	commits/7       Begin starts    and its commit
//	is there        batch 8         is as usual
//	never lands     batch 7 again   creates commits/7
//	lands later     batch 7 again   finds the name taken; see adopt
func (b *Batch) refresh(ctx context.Context) error {
	c := b.checkpoint
	state, readErr := c.readState(ctx, nil)
	// A writer that has been fenced would otherwise go on to repeat its successor's batch.
	if err := c.epoch.Check(ctx, c.fsys); err != nil {
		return err
	}
	if readErr != nil {
		return readErr
	}
	b.state = state
	b.showReaders(ctx)
	return nil
}
