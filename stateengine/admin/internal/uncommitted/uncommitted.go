// Package uncommitted plans the dropping of a batch that began and was never committed.
//
// A restart would run such a batch again, on the input that its offsets entry fixes.
// Without that entry, the query plans the batch anew from the last commit. No input is
// lost, but the same number may then cover other rows, so the sink must forget it too.
package uncommitted

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/sinklog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A Batch is what lies above a checkpoint's newest commit.
type Batch struct {
	// Number is the batch that began, if Begun. Should several have, it is the newest.
	Number int64
	Begun  bool

	inventory *inventory.Inventory
	committed int64 // the newest batch that is, or -1
}

// Find looks above the newest commit of a sound checkpoint.
func Find(inv *inventory.Inventory) Batch {
	committed, _ := inv.Commits.Newest()
	planned, _ := inv.Offsets.Newest()
	return Batch{Number: planned, Begun: planned > committed, inventory: inv, committed: committed}
}

// Drop adds the stage that quarantines the batch's offsets and its state.
//
// The state cannot stay. In format v1 its files have the names that the new batch's
// will have, and Spark would prefer an old snapshot to the new changelog.
func (b Batch) Drop(p *journal.Plan) {
	describesCommitted := map[string]bool{}
	if b.committed >= 0 {
		for _, op := range b.inventory.At(b.committed).Operators {
			describesCommitted[op.MetadataFile] = true
		}
	}
	var stage journal.Stage
	for _, f := range b.inventory.Files {
		if b.wrote(f) && !describesCommitted[f.Name] {
			stage.Quarantine = append(stage.Quarantine, f.Name)
		}
	}
	p.Add(stage)
	if b.Begun {
		p.Notes = append(p.Notes, b.Note())
	} else if len(stage.Quarantine) > 0 {
		p.Notes = append(p.Notes, "Sets aside what no commit names.")
	}
}

// Note says, for people, that the batch is dropped.
func (b Batch) Note() string {
	return fmt.Sprintf("Drops batch %d, which was never committed, with any state that it wrote.", b.Number)
}

// wrote reports whether a file belongs to no committed batch.
func (b Batch) wrote(f inventory.File) bool {
	if b.committed < 0 {
		// Spark starts a new query only where these folders are empty, and so do we.
		return slices.ContainsFunc([]string{layout.State, layout.Offsets, layout.Commits, layout.Schemas}, func(dir string) bool {
			return layout.IsUnder(f.Name, dir)
		})
	}
	switch f.Class {
	case layout.ClassLogEntry:
		_, batch, _ := layout.ParseEntry(f.Name)
		return batch > b.committed
	case layout.ClassVersioned:
		return f.Version > b.committed+1
	case layout.ClassOperatorMetadata:
		_, from, _ := layout.ParseOperatorMetadata(f.Name)
		return from > b.committed
	}
	return false
}

// RequireSink is [journal.Job.RequireSink] for the dropping of the batch.
func (b Batch) RequireSink(job *journal.Job, p *journal.Plan) error {
	if !b.Begun {
		return nil
	}
	if b.inventory.Rules.Fenced {
		p.Warnings = append(p.Warnings, fmt.Sprintf("if the sink has taken batch %d, its receipt will not fit, and the program will stop with ErrForked; take that batch out of the sink first", b.Number))
	} else if job.Sink != nil && job.FileSink() == nil {
		p.Warnings = append(p.Warnings, fmt.Sprintf("the sink keeps whatever batch %d has written to it", b.Number))
	}
	return job.RequireSink(p, fmt.Sprintf("the sink may have batch %d already, and that number will stand for other input", b.Number))
}

// RewindSink opens the log of the job's sink, and returns the stage after which the sink
// takes the batch's number again. That is empty if the batch never reached the sink.
func (b Batch) RewindSink(ctx context.Context, job *journal.Job, p *journal.Plan) (*sinklog.Log, journal.Stage, error) {
	log, err := sinklog.Open(ctx, job, b.inventory, b.committed)
	if err != nil {
		return nil, journal.Stage{}, err
	}
	if reached := max(b.Number, b.committed); log.Newest() > reached {
		return nil, journal.Stage{}, journal.Refusef(`the sink has batch %d and the checkpoint only %d, so they do not belong together; see "holdfast repair --sink"`, log.Newest(), reached)
	}
	stage, err := log.Rewind(ctx, b.committed)
	if err != nil || len(stage.Quarantine) == 0 {
		return log, stage, err
	}
	if job.To != nil {
		return nil, stage, journal.Refusef("the sink has batch %d already, and would skip it. A new checkpoint leaves this one usable, and rewinding its sink would not; use --apply", b.Number)
	}
	p.Notes = append(p.Notes, fmt.Sprintf("Takes batch %d out of the sink's log. Its output files stay on the storage, and no reader of the log sees them.", b.Number))
	return log, stage, nil
}
