// Package rewrite gives the newest batch of a checkpoint a new version of every
// store, with other rows, in other partitions, or for another provider or layout.
//
// It is a shuffle. A split reads one old partition, proves that each key belongs
// there, and sorts its rows by their new partition. A build merges one new
// partition from all splits, writes it as a snapshot, reads that back, and compares
// it with the count and the digest that the splits took. Only then is it committed.
//
// One process keeps the splits on its own disk, and so refuses before it has
// changed anything. Run as separate steps, they meet in the plan's work folder.
package rewrite

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin/internal/backup"
	"github.com/holdfast/holdfast/stateengine/admin/internal/disksort"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/admin/internal/uncommitted"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/vfs"
)

// A Request is one command.
type Request struct {
	journal.Job
	Engine     stateengine.Engine
	Progress   func(task.Progress)
	Partitions int // 0 keeps the count
	// Edit, if set, is called for each row, by one goroutine at a time.
	Edit    func(*Row) (keep bool, err error)
	Schemas []NewSchema
	// ToRocksDB converts the state of Spark's default provider. It excludes the three above.
	ToRocksDB bool
	// Layout, if it is set, converts a checkpoint of ours to that. It excludes the four above.
	Layout checkpoint.Layout
	// DropUncommitted drops a batch that began and was never committed, in place of refusing it.
	DropUncommitted bool
	// Step, if set, is the only one to run. Partition is that of a split or a build.
	Step      Step
	Partition int
}

// A Row is one row on its way through Edit. It is admin.Row, which explains the fields.
type Row struct {
	Store      layout.StoreID
	Family     string
	Key, Value []byte

	reader *reader // nil without a schema
}

// PlainKey returns Key as one row of the family's key schema.
func (r *Row) PlainKey() ([]byte, error) { return r.reader.plainKey(r.Key) }

// A NewSchema replaces the schemas of one family. It is admin.NewSchema, which explains the fields.
type NewSchema struct {
	Operator      int
	Store, Family string
	Key, Value    *sparkrow.Schema
}

// Rewritten is admin.Rewritten, which explains the fields.
type Rewritten struct {
	journal.Change
	Batch                     int64
	OldPartitions, Partitions int
	RowsRead, RowsWritten     int64
	AlreadyDone               bool
}

// Run does the request. A preview only proves that it could.
func Run(ctx context.Context, req Request) (*Rewritten, error) {
	j := &job{Request: req, runs: disksort.NewSet(req.WorkDir), tallies: map[int]tally{}}
	defer j.runs.Close()
	if err := j.start(ctx); err != nil {
		return nil, err
	}
	defer j.views.Close()
	change, err := j.run(ctx)
	if err != nil {
		return nil, err
	}
	done := &Rewritten{Change: *change, Batch: j.Version - 1, OldPartitions: j.OldCount, Partitions: j.NewCount, RowsRead: j.read, AlreadyDone: j.alreadyDone}
	if j.Step != StepSplit { // the builds write the rows that it has counted
		for _, t := range j.tallies {
			done.RowsWritten += t.Rows
		}
	}
	return done, nil
}

func (j *job) start(ctx context.Context) (err error) {
	if j.To != nil && j.FileSink() != nil && !j.DropUncommitted {
		return fmt.Errorf("%w: To excludes Apply and a file sink", vfs.ErrInvalid)
	}
	if err := j.Start(ctx); err != nil {
		return err
	}
	half := j.Options
	half.Memory /= 2 // for the views; the rest is for sorting
	j.sortMemory = half.Memory
	j.views, err = task.NewViews(half)
	j.views.DisableRepair = true
	return err
}

func (j *job) run(ctx context.Context) (*journal.Change, error) {
	if j.Apply {
		if change, err := j.findDone(ctx); change != nil || err != nil {
			return change, err
		}
	}
	switch {
	case j.To != nil:
		return j.runElsewhere(ctx)
	case j.Step == "" || j.Step == StepCommit:
		return j.Execute(ctx, j)
	}
	return j.runStep(ctx)
}

// runElsewhere fills To with a checkpoint whose one batch has the new state, under
// the number of the source's newest.
func (j *job) runElsewhere(ctx context.Context) (*journal.Change, error) {
	// No plan has this command, so any is refused.
	_, err := journal.Resume(ctx, j.FS, "")
	if err != nil {
		return nil, err
	}
	j.FS = j.FS.ReadOnly()
	if err := j.findShape(ctx); err != nil {
		return nil, err
	}
	dropped, err := j.leaveUncommitted(ctx)
	if err != nil {
		return nil, err
	}
	opts := backup.Options{Partitions: j.Partitions, Conf: j.newConf(), Packed: j.Packed, Backup: j.inventory.Backup}
	if opts.Schemas, opts.Catalog, err = j.newSchemas(ctx); err != nil {
		return nil, err
	}
	// This refuses files that have come to lie beside earlier work.
	if _, err := backup.FindUnfinished(ctx, j.Job, j.inventory); err != nil {
		return nil, err
	}
	dst, err := backup.Open(ctx, j.Job, backup.Source{Inventory: j.inventory, Batch: j.batch}, opts)
	if err != nil {
		return nil, err
	}
	dst.Plan.Warnings = append(dst.Plan.Warnings, j.warnings...)
	change := j.Describe(dst.Plan)
	change.Notes, change.Warnings = slices.Concat(dropped.Notes, change.Notes), slices.Concat(dropped.Warnings, change.Warnings)
	change.Created = nil // all of the destination
	if err := j.splitAll(ctx); err != nil {
		return nil, err
	}
	if err := journal.CheckStill(ctx, j.inventory); err != nil {
		return nil, err
	}
	return change, dst.Fill(ctx, func(ctx context.Context) ([]layout.Ref, error) {
		refs, err := j.buildAll(ctx, j.To, dst.Plan)
		if err != nil {
			return nil, err
		}
		return refs, journal.CheckStill(ctx, j.inventory)
	})
}

// leaveUncommitted keeps an uncommitted batch out of a new checkpoint. The plan that it
// returns has only words.
func (j *job) leaveUncommitted(ctx context.Context) (*journal.Plan, error) {
	begun, p := uncommitted.Find(j.inventory), &journal.Plan{}
	if err := begun.RequireSink(&j.Job, p); err != nil {
		return nil, err
	}
	if j.FileSink() != nil {
		if _, _, err := begun.RewindSink(ctx, &j.Job, p); err != nil {
			return nil, err
		}
		j.Sink = journal.NoSink() // it needs no change
	}
	if begun.Begun {
		p.Notes = append(p.Notes, begun.Note())
		j.inventory = j.inventory.WithoutOffsets(layout.OffsetsEntry(begun.Number))
	}
	return p, nil
}
