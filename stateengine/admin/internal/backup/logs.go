package backup

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// planLogs adds the stage that fills the destination. For batch 7 its entries are:
//
//	offsets/6            which Spark reads at its start
//	offsets/7 commits/7
//	offsets/8            if batch 8 began, and was never committed
//	the next offsets     in a backup: the mark on which every query stops
//
// Where the query logs only some batches, its stored neighbours stand for 6 and 8.
func (d *Destination) planLogs() error {
	p, batch := d.Plan, d.src.Batch.Number
	if d.src.Batch.Rules().Fenced {
		p.Epoch = 1
	}
	stage := journal.Stage{Build: []string{layout.OffsetsEntry(batch), layout.CommitEntry(batch)}}
	if batch > 0 {
		stage.Build = append(stage.Build, layout.OffsetsEntry(d.src.Inventory.Previous(batch)))
	}
	for _, e := range d.src.Inventory.Commits {
		if d.opts.Verbatim && e.Batch < batch { // any of which a store may load from
			stage.Build = append(stage.Build, e.Name)
		}
	}
	next, newest := d.src.Inventory.Next(batch), batch
	switch begun, unusable := d.src.hasUncommitted(); {
	case unusable != nil:
		p.Notes = append(p.Notes, fmt.Sprintf("Batch %d was never committed, and will be planned anew: %v.", next, unusable))
	case begun:
		p.Notes = append(p.Notes, fmt.Sprintf("Batch %d had begun and was not committed. It will run again on the same input.", next))
		stage.Build = append(stage.Build, layout.OffsetsEntry(next))
		newest = next
	}
	if d.opts.Backup {
		mark, err := batchlog.EncodeBackupMark()
		if err != nil {
			return err
		}
		stage.Put = []journal.File{{Name: layout.OffsetsEntry(newest + 1), Data: mark}}
	}
	p.Add(stage)
	return nil
}

// hasUncommitted reports whether a batch began after the source's and was never
// committed. The sink may have its output, so it must run again on the same input.
// An entry that cannot be used for that is an error.
func (s Source) hasUncommitted() (bool, error) {
	next, begun := s.Inventory.Offsets.Get(s.Inventory.Next(s.Batch.Number))
	latest, _ := s.Inventory.Latest()
	switch {
	case !begun || latest != s.Batch.Number || s.Inventory.Continuous():
		return false, nil
	case next.Err != nil:
		return false, next.Err
	case !next.Value.KeepsCountOf(s.Batch.Offsets):
		return false, stored.Corruptf(next.Name, "it records another partition count than the batch before")
	}
	return true, nil
}

// copyOffsets returns the batch's offsets entry as it was written, and the source's commit, if any.
func (d *Destination) copyOffsets(ctx context.Context) (offsets, commit []byte, err error) {
	b := d.src.Batch
	if b.Commit != nil {
		if commit, err = batchlog.Reread(ctx, d.job.FS, layout.CommitEntry(b.Number), b.Commit.Digest); err != nil {
			return nil, nil, err
		}
	}
	inv := d.src.Inventory
	own, _ := inv.Offsets.Get(b.Number)
	previous := inv.Previous(b.Number)
	for _, e := range inv.Offsets {
		name := e.Name
		if e.Batch != previous && e.Batch != b.Number {
			continue
		}
		if inv.Skipped(e.Batch) {
			e = own // which read nothing, and so starts where it ends
		}
		if offsets, err = d.copyOffsetsEntry(ctx, e, name, d.opts.Partitions, ""); err != nil {
			return nil, nil, err
		}
	}
	return offsets, commit, nil
}

// copyUncommitted copies the entry after the batch, if the plan has it. commit is the destination's own.
func (d *Destination) copyUncommitted(ctx context.Context, commit []byte) error {
	next, begun := d.src.Inventory.Offsets.Get(d.src.Inventory.Next(d.src.Batch.Number))
	if !begun || !slices.Contains(d.Plan.Stages[0].Build, next.Name) {
		return nil
	}
	_, err := d.copyOffsetsEntry(ctx, next, next.Name, 0, batchlog.Digest(commit))
	return err
}

// copyOffsetsEntry returns what it wrote under name. An entry of ours follows the commit whose digest is previous.
func (d *Destination) copyOffsetsEntry(ctx context.Context, e batchlog.Entry[batchlog.Offsets], name string, partitions int, previous string) ([]byte, error) {
	if e.Err != nil {
		return nil, e.Err
	}
	data, err := batchlog.Reread(ctx, d.job.FS, e.Name, e.Value.Digest)
	if err != nil {
		return nil, err
	}
	if edited, ok := d.src.Inventory.Edited[e.Name]; ok {
		data = edited.Original // with the provider that wrote the state
	}
	data, err = batchlog.DeriveOffsets(data, partitions, func(o *batchlog.Offsets) {
		if isCommittedAsItIs := d.opts.Verbatim && e.Batch == d.src.Batch.Number; !isCommittedAsItIs {
			o.Holdfast.Epoch, o.Holdfast.Previous = d.Plan.Epoch, previous
		}
	})
	if err == nil {
		data, err = batchlog.WithConf(data, d.opts.Conf)
	}
	if err != nil {
		return nil, err
	}
	return data, journal.Put(ctx, d.job.To, name, data)
}

func (d *Destination) putCommit(ctx context.Context, commit []byte) error {
	batch := d.src.Batch.Number
	if d.Plan.Epoch > 0 && batch > 0 {
		// Nothing older can be loaded here. Retries may have taken later epochs than the plan's.
		if err := journal.Put(ctx, d.job.To, layout.Floor(batch, int64(d.Plan.Epoch)), nil); err != nil {
			return err
		}
	}
	if d.opts.Verbatim {
		return nil
	}
	return journal.Put(ctx, d.job.To, layout.CommitEntry(batch), commit)
}
