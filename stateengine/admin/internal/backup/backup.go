// Package backup makes a new checkpoint out of one batch of another. [Copy] gives it
// that batch's own state. Another command builds the state itself, in a [Destination].
//
// The destination is filled under a plan. So until it is whole, neither Spark nor
// our engine starts on it, and only the same command may go on with it. It gets
// the query id, the batch's log entries, the offsets before them and those of an
// uncommitted batch after, the schemas, sources/, and every file that we do not
// know. One of ours starts a new chain, unless its commits are packed: those hold
// the state, and are copied as they are.
package backup

import (
	"context"
	"encoding/json"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A Source is the batch to copy.
type Source struct {
	Inventory *inventory.Inventory
	Batch     *inventory.Batch
}

// Options says how a destination differs from its source.
type Options struct {
	// Partitions is the count in the destination. Zero keeps the source's.
	Partitions int
	// Conf has settings that the offsets record in place of the source's.
	Conf map[string]string
	// Schemas has new content for some of Spark's schema files, by name. Catalog is
	// the same for a checkpoint of ours.
	Schemas map[string][]byte
	Catalog *catalog.Catalog
	// Packed gives the destination the packed layout, and is only for a checkpoint of ours.
	Packed bool
	// Verbatim leaves packed commits to the StateBuilder, which copies them as they are.
	Verbatim bool
	// Backup marks the destination so that no query starts on it.
	Backup bool
	// Check, if set, judges the destination once it is whole, while it is still guarded.
	Check func(ctx context.Context, guard string) error
}

// A Destination is a checkpoint that is being filled.
type Destination struct {
	Plan *journal.Plan

	job     journal.Job
	src     Source
	opts    Options
	resumed bool
}

// origin tells one source batch from another. It is the plan's Details.
type origin struct {
	QueryID string `json:"queryId"`
	Batch   int64  `json:"batch"`
	Entries string `json:"entries"` // the digests of its offsets and commit
}

func originOf(src Source) origin {
	o := origin{QueryID: src.Inventory.QueryID, Batch: src.Batch.Number, Entries: src.Batch.Offsets.Digest}
	if src.Batch.Commit != nil {
		o.Entries += src.Batch.Commit.Digest
	}
	return o
}

// Open takes the job's To, if that is empty or holds the job's unfinished work on
// this batch. It writes nothing. A file sink is brought into line with the destination.
func Open(ctx context.Context, job journal.Job, src Source, opts Options) (*Destination, error) {
	if src.Batch.Err != nil {
		return nil, src.Batch.Err
	}
	details, err := json.Marshal(originOf(src))
	if err != nil {
		return nil, err
	}
	p, err := job.OpenDestination(ctx, src.Inventory.QueryID, details)
	if err != nil {
		return nil, err
	}
	p.Warnings = schemaPathWarnings(src.Batch, job.SparkURL)
	d := &Destination{Plan: p, job: job, src: src, opts: opts, resumed: p.Published()}
	if d.resumed {
		return d, nil
	}
	if err := d.planLogs(); err != nil {
		return nil, err
	}
	return d, d.planSink(ctx)
}

// A StateBuilder creates the batch's state in the destination, finishing what an
// earlier run left. It returns the Refs: each store's partitions together, in the
// order of Batch.Stores.
type StateBuilder func(context.Context) ([]layout.Ref, error)

// Fill does all that is left.
func (d *Destination) Fill(ctx context.Context, state StateBuilder) error {
	return d.job.Runner(d.Plan).Apply(ctx, func(ctx context.Context) error {
		if err := d.write(ctx, state); err != nil {
			return err
		}
		if d.opts.Check != nil {
			if err := d.opts.Check(ctx, d.Plan.Guard()); err != nil {
				return err
			}
		}
		return d.checkStopped(ctx)
	})
}

func (d *Destination) write(ctx context.Context, state StateBuilder) error {
	// The entries come first, while a running query's retention is least likely to have taken them.
	offsets, commit, err := d.copyOffsets(ctx)
	if err != nil {
		return err
	}
	if err := d.copyOthers(ctx); err != nil {
		return err
	}
	catalogDigest, err := d.writeCatalog(ctx)
	if err != nil {
		return err
	}
	refs, err := state(ctx)
	if err != nil {
		return err
	}
	if commit != nil && !d.opts.Verbatim { // Spark 2.1 has none
		commit, err = batchlog.DeriveCommit(commit, refs, func(mark *batchlog.CommitMark) {
			mark.Epoch, mark.Previous = d.Plan.Epoch, ""
			mark.Offsets, mark.Attempt = batchlog.Digest(offsets), d.Plan.Attempt(d.opts.Packed)
			// The source's own catalog has the format that its commit keeps.
			mark.SetCatalog(catalogDigest, d.opts.Catalog != nil && d.opts.Catalog.UsesFormat2())
		})
		if err != nil {
			return err
		}
	}
	if commit != nil {
		if err := d.putCommit(ctx, commit); err != nil {
			return err
		}
	}
	return d.copyUncommitted(ctx, commit)
}
