package gc

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/sweep"
	"github.com/holdfast/holdfast/vfs"
)

// deletesPerCheck is how many files go between two looks at the logs.
const deletesPerCheck = 500

// sweep deletes the garbage. If it stops, a second run finds the rest of the same.
func (c *collector) sweep(ctx context.Context) error {
	s := &sweep.Sweeper{FS: c.FS, MaxDeletes: math.MaxInt, PerCheck: deletesPerCheck}
	s.Check = func(ctx context.Context) error { return c.checkStill(ctx, s) }
	// Working under the newest epoch that was listed, and taking none, stops no writer.
	for _, f := range c.Inventory.Under(layout.Epochs) {
		if n, suffix, ok := layout.ParseEpoch(f.Name); ok && suffix == "" {
			s.Epoch = max(s.Epoch, fence.Epoch(n))
		}
	}
	err := c.deleteSteps(ctx, s)
	if errors.Is(err, fence.ErrFenced) {
		err = journal.Refusef("%w: a writer has started, or a change has begun", journal.ErrMoved)
	} else if moved, ok := errors.AsType[*sweep.MovedError](err); ok {
		err = journal.Refusef("%w: %s", journal.ErrMoved, moved.Error())
	}
	if errors.Is(err, journal.ErrRefused) {
		return fmt.Errorf("%w; files deleted by then: %d, none of which a kept batch needs", err, s.Deleted())
	}
	return err
}

func (c *collector) deleteSteps(ctx context.Context, s *sweep.Sweeper) error {
	// A packed commit may stay when its batch goes, so only the floor may show that it has.
	dropsBatches := len(c.entries) > 0 || (len(c.kept) > 0 && c.kept[0] > c.Inventory.Finished()[0])
	if c.Inventory.Rules.Fenced && dropsBatches {
		if err := s.MayProceed(ctx); err != nil {
			return err
		} else if err := s.Epoch.RaiseFloor(ctx, c.FS, c.kept[0]); err != nil {
			return err
		}
	}
	// Before the log entries that show those partitions to have been dropped.
	if err := s.Delete(ctx, c.FS, c.dropped); err != nil {
		return err
	}
	if err := s.DeleteInOrder(ctx, slices.Concat(c.records, c.entries)); err != nil {
		return err
	}
	for _, stage := range sweep.Stages(c.Inventory.Rules) {
		if stage == sweep.Spares { // and next the SSTs themselves
			if err := c.confirmSSTs(ctx, s); err != nil {
				return err
			}
		}
		if err := s.Delete(ctx, c.FS, c.stages[stage]); err != nil {
			return err
		}
	}
	if err := s.Delete(ctx, c.FS, c.rest); err != nil {
		return err
	}
	return c.tidy(ctx)
}

// checkStill refuses to go on if anything else has been at the logs.
func (c *collector) checkStill(ctx context.Context, s *sweep.Sweeper) error {
	if _, err := journal.Resume(ctx, c.FS, "gc"); err != nil {
		return err
	}
	unseen := map[string]bool{}
	for _, dir := range []string{layout.Commits, layout.Offsets} {
		for _, f := range c.Inventory.Under(dir) {
			if f.Class == layout.ClassLogEntry && !s.HasDeleted(f.Name) {
				unseen[f.Name] = true
			}
		}
		numbers, err := fence.Numbers(ctx, c.FS, dir)
		if err != nil {
			return err
		}
		for _, n := range numbers {
			name := layout.Numbered(dir, n)
			if !unseen[name] {
				return journal.Refusef("%w: %s is new, so the query is running", journal.ErrMoved, name)
			}
			delete(unseen, name)
		}
	}
	if len(unseen) > 0 {
		return journal.Refusef("%w: something else is deleting entries", journal.ErrMoved)
	}
	return nil
}

// confirmSSTs lists the pins again, and then the snapshots, of each store that is to lose an SST.
func (c *collector) confirmSSTs(ctx context.Context, s *sweep.Sweeper) error {
	affected := map[string]bool{}
	for _, name := range c.stages[sweep.SSTs] {
		affected[path.Dir(name)] = true
	}
	for _, store := range c.Stores {
		if !affected[layout.SSTs(store.Dir)] {
			continue
		}
		if err := s.Confirm(ctx, store.Pins); err != nil {
			return err
		}
		if err := s.Confirm(ctx, store.History.Listing); err != nil {
			return err
		}
	}
	return nil
}

// tidy removes what only the backend can: its temporary files, its abandoned
// uploads and empty folders.
func (c *collector) tidy(ctx context.Context) error {
	for _, dir := range sweptFolders {
		if _, err := c.FS.Sweep(ctx, dir, c.cutoff); err != nil && !errors.Is(err, vfs.ErrUnsupported) {
			return err
		}
	}
	if err := c.pruneDropped(ctx); err != nil {
		return err
	}
	return c.FS.Backend().Remove(ctx, vfs.RemoveRequest{Folders: []string{layout.Changes, layout.Quarantine}})
}
