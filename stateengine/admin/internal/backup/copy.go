package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/reader"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// copyRounds of reader.Attempts each bound the fresh starts of a copy.
const copyRounds = 3

// Copied is admin.Copied, which explains the fields.
type Copied struct {
	Batch int64    `json:"batch"`
	Files int      `json:"files"`
	Bytes int64    `json:"bytes"`
	Notes []string `json:"notes"`
}

// Copy fills the job's To with one batch of its FS, by default the newest. Without a
// sink the copy is a backup. progress may be nil.
func Copy(ctx context.Context, job journal.Job, batch *int64, progress func(task.Progress)) (copied *Copied, err error) {
	if err := job.Start(ctx); err != nil {
		return nil, err
	}
	job.Command = "copy"
	if batch != nil {
		job.Command += fmt.Sprintf(" --batch %d", *batch)
	}
	if job.FileSink() != nil {
		job.Command += " --sink URL"
	} else if job.Sink != nil {
		job.Command += " --sink none"
	}
	for range copyRounds {
		err = reader.Run(ctx, job.FS, job.Options, func(ctx context.Context, r *reader.Reader) (err error) {
			c := &copier{Job: job, reader: r, progress: progress}
			c.FS = r.FS
			copied, err = c.run(ctx, batch)
			return err
		})
		if !errors.Is(err, vfs.ErrChanged) {
			return copied, err
		}
	}
	return nil, fmt.Errorf("the source changed under each of %d tries; have its query retain more batches, or stop it: %w", copyRounds*reader.Attempts, err)
}

// A copier is one attempt of Copy.
type copier struct {
	journal.Job
	Source
	reader   *reader.Reader
	progress func(task.Progress)
}

func (c *copier) run(ctx context.Context, batch *int64) (*Copied, error) {
	if p, err := journal.Unfinished(ctx, c.FS); err != nil {
		return nil, err
	} else if p != nil {
		return nil, journal.Refusef("%q is unfinished in the source; finish it or undo it first", p.Command)
	}
	if err := c.chooseBatch(ctx, batch); err != nil {
		return nil, err
	}
	packed := c.Batch.Rules().Packs
	dst, err := Open(ctx, c.Job, c.Source, Options{Backup: c.Sink == nil, Packed: packed, Verbatim: packed, Check: c.checkCopy})
	if err != nil {
		return nil, err
	}
	files, err := c.findStateFiles(ctx)
	if err != nil {
		return nil, err
	}
	if dst.resumed {
		if _, err := c.To.Sweep(ctx, ".", time.Now()); err != nil {
			return nil, err
		}
	}
	err = dst.Fill(ctx, func(ctx context.Context) ([]layout.Ref, error) {
		if err := c.copyState(ctx, files); err != nil || !c.Batch.Rules().Digests {
			return nil, err // with no Refs, Spark's commit stays byte for byte
		}
		return c.Batch.Commit.Refs()
	})
	if err != nil {
		return nil, err
	}
	for _, warning := range dst.Plan.Warnings {
		c.Logger.Warn(warning)
	}
	notes := dst.Plan.Notes
	for _, root := range c.Inventory.Nested {
		notes = append(notes, fmt.Sprintf("Another checkpoint lies in %s/. It was neither checked nor copied.", root))
	}
	return c.count(ctx, notes)
}

// chooseBatch goes on with the batch of an earlier run while the source has it.
// Otherwise it takes the one that was asked for, and discards that run's work.
func (c *copier) chooseBatch(ctx context.Context, asked *int64) error {
	earlier, err := FindUnfinished(ctx, c.Job, c.reader.Inventory)
	if err != nil {
		return err
	}
	if earlier == nil {
		return c.take(asked)
	}
	lacksBackupMark := c.Sink == nil && !earlier.isBackup()
	if !lacksBackupMark && c.take(&earlier.origin.Batch) == nil && earlier.origin == originOf(c.Source) {
		return nil
	}
	c.reader.Forget()
	if err := c.take(asked); err != nil {
		return err
	}
	if lacksBackupMark {
		c.Logger.Warn("an earlier release began this copy as one to run, so the backup starts again")
	} else {
		c.Logger.Warn("the source no longer has the batch that was being copied, so the copy starts again",
			"was", earlier.origin.Batch, "now", c.Batch.Number)
	}
	return earlier.discard(ctx)
}

// take makes a batch the source, unless retention has been at it.
func (c *copier) take(number *int64) error {
	b, err := c.reader.Batch(number)
	if err != nil {
		return err
	}
	c.Source = Source{Inventory: c.reader.Inventory, Batch: b}
	if !c.reader.IsRetained(b) {
		return fmt.Errorf("%w: the state of batch %d is no longer retained", checkpoint.ErrNoBatch, b.Number)
	}
	if err := c.checkPartitions(); err != nil {
		return err
	}
	planned := c.Inventory.Offsets.Batches()
	previousTrimmed := b.Number > 0 && b.Number == planned[0] && len(planned) > 1
	if previousTrimmed && b.Rules().ReadsPreviousOffsets && !b.Offsets.Continuous {
		return fmt.Errorf("%w: Spark needs %s to resume from batch %d, and that is no longer retained",
			checkpoint.ErrNoBatch, layout.OffsetsEntry(b.Number-1), b.Number)
	}
	return nil
}

// checkPartitions keeps what a later repartition has quarantined from passing for damage.
func (c *copier) checkPartitions() error {
	b := c.Batch
	isOfBatch := func(f inventory.File) bool { return f.Version == b.Number+1 }
	for _, number := range c.Inventory.Finished() {
		later := c.Inventory.Offsets.Value(number)
		if number <= b.Number || later == nil {
			continue
		}
		count, recorded := later.Partitions()
		for _, store := range b.Stores() {
			shrank := recorded && count < len(store.Refs)
			if shrank && !slices.ContainsFunc(c.Inventory.StoreFiles(store.ID(count)), isOfBatch) {
				return fmt.Errorf("%w: batch %d has %d partitions, and the repartition in batch %d left only %d",
					checkpoint.ErrNoBatch, b.Number, b.Partitions, number, count)
			}
		}
	}
	return nil
}

func (c *copier) count(ctx context.Context, notes []string) (*Copied, error) {
	copied := &Copied{Batch: c.Batch.Number, Notes: notes}
	for info, err := range c.To.List(ctx, ".", &vfs.ListOptions{Recursive: true}) {
		if err != nil {
			return nil, fmt.Errorf("the copy is complete, and could not be listed: %w", err)
		}
		copied.Files++
		copied.Bytes += info.Size
	}
	return copied, nil
}
