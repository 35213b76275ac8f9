// Package reader reads committed batches beside a running query.
//
// The query's retention may delete a batch at any time, and a file that is gone
// looks like damage. So after a failure [Run] takes a second inventory. If the batch
// is still retained, the failure stands. If not, the reading starts again.
//
// It holds nothing back from retention, so a query that keeps few batches can
// outrun a slow reading for ever. That ends in vfs.ErrChanged.
package reader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Attempts bounds the fresh starts that a running query's retention may force.
const Attempts = 3

// A Reader is one attempt at a reading.
type Reader struct {
	task.Options // with their defaults
	FS           *vfs.FS
	Inventory    *inventory.Inventory
	// Final forbids another attempt. Set it once some of the result has been handed on.
	Final bool

	views   task.Views
	batches []*inventory.Batch // that the attempt reads
}

// Run calls attempt with a fresh inventory, and again if retention deleted its files.
func Run(ctx context.Context, fsys *vfs.FS, opts task.Options, attempt func(context.Context, *Reader) error) error {
	opts, err := task.Defaults(opts)
	if err != nil {
		return err
	}
	views, err := task.NewViews(opts)
	if err != nil {
		return err
	}
	defer views.Close()
	// Each view has a context of its own, which the caller's would otherwise keep.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for range Attempts {
		r := &Reader{Options: opts, FS: stored.Protect(fsys.ReadOnly(), 0, opts.Logger), views: views}
		r.Inventory, err = inventory.Take(ctx, r.FS)
		if err == nil {
			err = r.Explain(ctx, attempt(ctx, r))
		}
		if r.Final || !errors.Is(err, vfs.ErrChanged) {
			break
		}
	}
	return err
}

// Explain returns err, unless it comes of retention having deleted a batch that was being read.
func (r *Reader) Explain(ctx context.Context, err error) error {
	if !errors.Is(err, vfs.ErrCorrupt) && !errors.Is(err, vfs.ErrChanged) {
		return err
	}
	now, failure := inventory.Take(ctx, r.FS)
	if failure != nil {
		return fmt.Errorf("looking for why a file could not be used: %w", failure)
	}
	for _, b := range r.batches {
		if isRetained(now, b) {
			continue
		}
		deletedMeanwhile := r.IsRetained(b) || !slices.Contains(now.Finished(), b.Number)
		if deletedMeanwhile {
			return fmt.Errorf("%w: the query is running, and its retention has deleted batch %d", vfs.ErrChanged, b.Number)
		}
		return fmt.Errorf("%w: the state of batch %d is no longer retained", checkpoint.ErrNoBatch, b.Number)
	}
	return err
}

// IsRetained reports whether retention had left a batch alone when the attempt began.
func (r *Reader) IsRetained(b *inventory.Batch) bool { return isRetained(r.Inventory, b) }

// isRetained looks at both logs and at each store, since Spark trims them at separate times.
func isRetained(inv *inventory.Inventory, b *inventory.Batch) bool {
	finished, planned := inv.Finished(), inv.Offsets.Batches()
	switch {
	case len(finished) == 0 || b.Number >= finished[len(finished)-1]:
		return true
	case b.Number < finished[0]:
		return false
	case len(planned) > 0 && b.Number < planned[0]:
		return false
	}
	for _, store := range b.Stores() {
		for _, ref := range store.Refs {
			if ref.Digest == "" && inv.Listing(ref.Store.String()).TrimmedTo() > ref.Version {
				return false
			}
		}
	}
	return true
}

// Batch returns a finished batch that the logs vouch for, by default the newest.
// If they do not, it returns what is known of the batch with the error.
func (r *Reader) Batch(number *int64) (*inventory.Batch, error) {
	finished := r.Inventory.Finished()
	switch {
	case number != nil && *number < 0:
		return nil, fmt.Errorf("%w: a batch cannot be negative", vfs.ErrInvalid)
	case len(finished) == 0:
		return nil, cmp.Or(r.Inventory.LostLogs(), fmt.Errorf("%w: the checkpoint has no committed batch", checkpoint.ErrNoBatch))
	case number == nil:
		number = &finished[len(finished)-1]
	case *number < finished[0] || *number > finished[len(finished)-1]:
		return nil, fmt.Errorf("%w: %d; the checkpoint has batches %d to %d", checkpoint.ErrNoBatch, *number, finished[0], finished[len(finished)-1])
	case r.Inventory.Skipped(*number):
		return nil, fmt.Errorf("%w: Spark's own repartition skipped batch %d, which has no state", checkpoint.ErrNoBatch, *number)
	case r.Inventory.Sparse && !slices.Contains(finished, *number):
		return nil, fmt.Errorf("%w: the query logs only some of its batches, and %d is not one", checkpoint.ErrNoBatch, *number)
	}
	b := r.Inventory.At(*number)
	r.batches = append(r.batches, b)
	for _, f := range r.Inventory.Faults {
		if b.Err == nil && layout.IsUnder(f.Name, layout.Epochs) {
			return b, f.Err // it may have been a rewind, which decides what counts
		}
	}
	return b, cmp.Or(b.Err, r.checkCount(b))
}

// Forget says that the attempt will not read the batches that it has asked for so far.
func (r *Reader) Forget() { r.batches = nil }

// checkCount refuses a partition count that would leave some of the batch's state unread.
func (r *Reader) checkCount(b *inventory.Batch) error {
	if b.FormatV2 {
		return nil // the commit lists the partitions
	}
	isOfBatch := func(f inventory.File) bool { return f.Version == b.Number+1 }
	for _, id := range r.Inventory.StoreIDs() {
		if id.Partition >= b.Partitions && slices.ContainsFunc(r.Inventory.StoreFiles(id), isOfBatch) {
			return stored.Corruptf(layout.OffsetsEntry(b.Number), "its partition count is %d, and %s has state of that batch too", b.Partitions, id)
		}
	}
	return nil
}

// OpenView opens a version, and lists the store again if a file goes meanwhile.
func (r *Reader) OpenView(ctx context.Context, ref stateengine.Ref) (view *stateengine.View, err error) {
	for range Attempts {
		view, err = r.views.Open(ctx, r.FS, ref)
		again := errors.Is(err, vfs.ErrChanged)
		if errors.Is(err, vfs.ErrCorrupt) {
			// A listing can miss both a new snapshot and the files that it replaced.
			moved, failure := r.Inventory.Moved(ctx)
			if failure != nil {
				return nil, failure
			}
			again = moved
		}
		if !again {
			break
		}
	}
	return view, err
}
