package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// A Plan chooses the input of a new batch: given where the last one stopped, it
// returns where this one will. An offset is one line of text that only the
// program understands, and there is one for each source. ctx is the caller's.
//
// A Plan may wait for input, or say with [ErrNoInput] that there is none. After
// any error of a Plan, nothing has been written.
type Plan func(ctx context.Context, input PlanInput) (end []string, err error)

// PlanInput is what a [Plan] knows of the batch that it plans.
type PlanInput struct {
	// Number is the batch's, counting from 0. It is no offset: a repartition
	// takes a number and reads no input, and so does an abandoned batch.
	Number int64
	// Start is where the last batch stopped, and is empty for the first. The
	// input before it is committed.
	Start []string
}

// Begin starts the next batch, for a program that commits or aborts it by hand.
// Most use [Checkpoint.Run] or [Checkpoint.Update], which do that for them.
//
// If the batch began before and never committed, it is repeated, and plan is not
// called. Either way, read the input from the batch's Start to its End, and not
// from what plan returned.
//
// Begin returns plan's error as it is. It fails with [ErrBadTime] if the system
// clock has leapt since the last batch, or the checkpoint's timestamp or
// watermark is far ahead of it.
func (c *Checkpoint) Begin(ctx context.Context, plan Plan) (*Batch, error) {
	if plan == nil {
		return nil, fmt.Errorf("%w: a batch needs a Plan", vfs.ErrInvalid)
	}
	for {
		b, err := c.begin(ctx, plan)
		if err != nil || !b.Repeat {
			return b, err
		}
		needsReset, err := b.checkStoredTimes(ctx)
		if err != nil {
			b.Abort()
			return nil, err
		}
		if !needsReset {
			return b, nil
		}
		// Stored offsets never change, so only the next batch can have the right time.
		if err := b.Abandon(ctx); err != nil && !errors.Is(err, ErrAdopted) {
			return nil, err
		}
	}
}

// begin opens the next batch, whose offsets are in the log once it returns.
func (c *Checkpoint) begin(ctx context.Context, plan Plan) (*Batch, error) {
	b := &Batch{checkpoint: c}
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := c.register(b); err != nil {
		return nil, err
	}
	defer func() {
		if b.offsets == nil && !b.ended { // an error, or a panic in plan
			b.end()
		}
	}()
	if err := b.findOffsets(ctx, plan); err != nil {
		return nil, err
	}
	if err := c.takeTurn(ctx); err != nil {
		return nil, err
	}
	b.hasTurn = true

	b.offsets = b.state.head.Pending
	b.Info = infoOf(b.offsets)
	b.nextWatermarkMs = b.offsets.WatermarkMs
	if last := b.state.head.Last; last != nil {
		b.history = last.Commit.Holdfast.History
	}
	b.slots = make([]slot, len(b.state.refs))
	return b, nil
}

// register makes b the one open batch, and lends it the state until it ends.
func (c *Checkpoint) register(b *Batch) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return errClosed
	case c.batch != nil:
		return errBatchOpen
	}
	c.batch, b.state = b, c.state
	return nil
}

// findOffsets leaves the batch's offsets in state.head.Pending. They are those
// that the log has, if any, and otherwise new ones from plan. After batch 6:
//
//	offsets/7                         plan is called   the batch is
//	is there                          no               7, a repeat
//	is created now                    once             7
//	is taken by an earlier attempt    once, in vain    7, a repeat with that attempt's input
//	is taken, and commits/7 too       twice            8
func (b *Batch) findOffsets(callerCtx context.Context, plan Plan) error {
	ctx, cancel := b.checkpoint.bind(callerCtx)
	defer cancel()
	if b.state.stale {
		if err := b.refresh(ctx); err != nil {
			return err
		}
	}
	var planned *batchlog.Offsets
	for b.state.head.Pending == nil {
		var err error
		planned, err = b.planOffsets(callerCtx, plan)
		if err != nil {
			return err
		}
		if err := b.stamp(ctx, planned); err != nil {
			return err
		}
		if err := b.writeOffsets(ctx, planned); err != nil {
			b.state.stale = true
			return err
		}
	}
	b.Repeat = b.state.head.Pending != planned
	return nil
}

// planOffsets returns a new batch's offsets, with the times that the last batch left.
func (b *Batch) planOffsets(ctx context.Context, plan Plan) (*batchlog.Offsets, error) {
	stores := b.state.catalog.Stores
	lacksRowChecksums := func(s catalog.Store) bool { return !s.RowChecksums }
	allHaveRowChecksums := len(stores) > 0 && !slices.ContainsFunc(stores, lacksRowChecksums)
	offsets := &batchlog.Offsets{
		Conf:     batchlog.NewConf(b.state.partitions, allHaveRowChecksums),
		Holdfast: &batchlog.OffsetsMark{Mark: b.mark()},
	}
	if last := b.state.head.Last; last != nil {
		offsets.Holdfast.Start = last.Position()
		offsets.WatermarkMs = last.Commit.NextWatermarkMs
		offsets.TimestampMs = last.Offsets.TimestampMs
	}
	end, err := b.callPlan(ctx, plan, PlanInput{Number: b.state.head.Next(), Start: slices.Clone(offsets.Holdfast.Start)})
	if err != nil {
		return nil, err
	}
	if len(end) == 0 || slices.ContainsFunc(end, isBadOffset) {
		return nil, fmt.Errorf("%w: a batch needs at least one offset, each a line of UTF-8 that is not empty; got %.200q", vfs.ErrInvalid, end)
	}
	offsets.End = slices.Clone(end)
	return offsets, nil
}

func isBadOffset(offset string) bool {
	return offset == "" || strings.ContainsAny(offset, "\r\n") || !utf8.ValidString(offset)
}

// callPlan unlocks the batch while plan runs. A plan may wait for input for ever,
// and Close must be able to end the batch meanwhile.
func (b *Batch) callPlan(ctx context.Context, plan Plan, input PlanInput) (end []string, err error) {
	b.mu.Unlock()
	defer func() {
		b.mu.Lock()
		if b.ended && err == nil {
			err = errClosed
		}
	}()
	return plan(ctx, input)
}

// writeOffsets publishes the batch's offsets, or adopts those of an earlier
// attempt that have landed late.
func (b *Batch) writeOffsets(ctx context.Context, offsets *batchlog.Offsets) error {
	data, err := offsets.Encode()
	if err != nil {
		return err
	}
	number := b.state.head.Next()
	taken, err := b.createEntry(ctx, layout.Offsets, data, nil, func() {})
	if err != nil {
		return err
	}
	if !taken {
		b.state.head.Pending = offsets
		return nil
	}
	if err := b.refresh(ctx); err != nil {
		return err
	}
	if b.state.head.Pending == nil && b.state.head.Next() <= number {
		return fmt.Errorf("batch %d: %w", number, errEntryVanished)
	}
	return nil
}
