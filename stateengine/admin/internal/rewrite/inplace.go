package rewrite

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/backup"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/uncommitted"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Plan plans a batch that reads no input, in the order of any other batch. From 4
// partitions to 2 after batch 7, its stages are:
//
//	quarantine   what an uncommitted batch 8 wrote, if that is dropped
//	put          offsets/8
//	put          the operator metadata, schemas and catalog that change
//	put          the file sink's entry for batch 8
//	build        version 9 of partitions 0 and 1, and then commits/8
//	quarantine   partitions 2 and 3
func (j *job) Plan(ctx context.Context) (*journal.Plan, error) {
	if j.Step != "" && j.Step != StepPlan {
		return nil, journal.Refusef("%q has no unfinished plan; run its plan step first", j.Command)
	}
	if err := j.findShape(ctx); err != nil {
		return nil, err
	}
	p, err := j.NewPlan(ctx, j.inventory)
	if err != nil {
		return nil, err
	}
	next := j.Batch + 1
	p.Notes, p.Warnings = []string{j.summary()}, j.warnings
	begun := uncommitted.Find(j.inventory)
	if begun.Begun {
		begun.Drop(p)
	}

	// This entry comes alone: a query that is still running wants its name too.
	offsets, err := j.nextOffsets(ctx, p)
	if err != nil {
		return nil, err
	}
	p.Add(journal.Stage{Put: []journal.File{{Name: layout.OffsetsEntry(next), Data: offsets}}})
	descriptions, err := j.descriptions()
	if err != nil {
		return nil, err
	}
	p.Add(journal.Stage{Put: descriptions})
	if err := j.planSink(ctx, p, begun); err != nil {
		return nil, err
	}
	build := journal.Stage{}
	for i, store := range j.Stores {
		for partition := range store.Partitions {
			build.Build = append(build.Build, j.Format.Name(j.version(p, i, partition).Ref))
		}
	}
	build.Build = append(build.Build, layout.CommitEntry(next))
	var surplus journal.Stage
	for _, f := range j.inventory.Under(layout.State) {
		if j.isSurplus(f.Name) {
			surplus.Quarantine = append(surplus.Quarantine, f.Name)
		} else if f.Class == layout.ClassVersioned && f.Version >= j.Version {
			build.Quarantine = append(build.Quarantine, f.Name) // of a batch that was dropped
		}
	}
	if j.ToRocksDB || j.Layout != "" {
		p.Notes = append(p.Notes, "The earlier batches are set aside with their state. Once the query has run, it cannot go back to them.")
		surplus.Quarantine, p.KeptUntil = j.replacedFiles(), next+1
	}
	if j.Layout != "" {
		surplus.Put = []journal.File{{Name: layout.Floor(next, int64(p.Epoch))}}
	}
	p.Add(build)
	p.Add(surplus)
	if begun.Begun { // as it also has while the query runs
		if err := j.RequireStopped(ctx, p); err != nil {
			return nil, err
		}
	}
	if j.Step == "" {
		if j.Edited, err = j.readRows(ctx); err != nil {
			return nil, err
		}
	}
	p.Details, err = json.Marshal(j.shape)
	return p, err
}

func (j *job) summary() string {
	if j.ToRocksDB {
		return fmt.Sprintf("Move the state of batch %d from Spark's default provider to RocksDB, as a new batch %d that reads no input.", j.Batch, j.Batch+1)
	}
	if j.Layout != "" {
		return fmt.Sprintf("Move the state of batch %d to the layout %s, as a new batch %d that reads no input.", j.Batch, j.Layout, j.Batch+1)
	}
	if j.OldCount == j.NewCount {
		return fmt.Sprintf("Rewrite the state of batch %d, as a new batch %d that reads no input.", j.Batch, j.Batch+1)
	}
	return fmt.Sprintf("Move the state of batch %d from %d to %d partitions, as a new batch %d that reads no input.", j.Batch, j.OldCount, j.NewCount, j.Batch+1)
}

// isSurplus reports whether a file lies in a partition beyond the new count.
func (j *job) isSurplus(name string) bool {
	id, ok := layout.PartitionOf(path.Dir(name))
	if !ok || j.OldCount == j.NewCount {
		return false
	}
	return id.Partition >= j.NewCount && slices.ContainsFunc(j.Stores, func(s storeShape) bool { return s.Operator == id.Operator })
}

func (j *job) mark(p *journal.Plan) batchlog.Mark {
	return batchlog.Mark{QueryID: j.inventory.QueryID, Batch: j.Batch + 1, Epoch: p.Epoch, Previous: j.batch.Commit.Digest}
}

func (j *job) nextOffsets(ctx context.Context, p *journal.Plan) ([]byte, error) {
	data, err := batchlog.Reread(ctx, j.FS, layout.OffsetsEntry(j.Batch), j.batch.Offsets.Digest)
	if err == nil {
		data, err = batchlog.WithConf(data, j.newConf())
	}
	if err != nil {
		return nil, err
	}
	return batchlog.DeriveOffsets(data, j.NewCount, func(o *batchlog.Offsets) {
		position := j.batch.Position()
		o.Holdfast.Mark, o.Holdfast.Start = j.mark(p), position
		// An abandoned first batch has no position. Its successor is then abandoned too.
		if len(position) > 0 {
			o.End = position
		}
	})
}

// descriptions returns the new metadata and schemas. Spark's metadata of version 1
// keeps the old count, as it does when newer Spark repartitions.
func (j *job) descriptions() ([]journal.File, error) {
	var files []journal.File
	for _, op := range j.batch.Operators {
		if op.Metadata.Version < 2 || j.OldCount == j.NewCount {
			continue
		}
		data, _, err := backup.Metadata(op, j.NewCount, "")
		if err != nil {
			return nil, err
		}
		files = append(files, journal.File{Name: layout.OperatorMetadataV2(op.ID, j.Batch+1), Data: data})
	}
	if !j.Format.Rules().Catalog {
		return files, nil
	}
	declared := j.newCatalog()
	forSpark, err := declared.SparkFiles(j.NewCount)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(forSpark)) {
		hasNewCount := j.OldCount != j.NewCount && layout.Classify(name).Class == layout.ClassOperatorMetadata
		isNew := hasNewCount || len(j.Schemas) > 0 || j.Layout == checkpoint.Spark
		if isNew && !j.Packed {
			files = append(files, journal.File{Name: name, Data: forSpark[name]})
		}
	}
	data, digest, err := declared.Encode()
	j.Catalog, j.CatalogUsesFormat2 = digest, declared.UsesFormat2()
	if digest != j.batch.Commit.Holdfast.Catalog {
		files = append(files, journal.File{Name: layout.Catalog(digest), Data: data})
	}
	return files, err
}

func (j *job) planSink(ctx context.Context, p *journal.Plan, begun uncommitted.Batch) error {
	next := j.Batch + 1
	switch {
	case j.inventory.Backup: // its restore would take the sink's own batch of that number for this one
		return journal.Refusef("this is a backup, whose batch number must stay; use --to, or restore it first")
	case j.FileSink() == nil && begun.Begun:
		return begun.RequireSink(&j.Job, p)
	case j.FileSink() == nil && !j.Format.Rules().Connectors:
		return nil
	case j.FileSink() == nil:
		return j.RequireSink(p, fmt.Sprintf("Spark will skip batch %d, without which a file sink cannot be read", next))
	}
	log, _, err := begun.RewindSink(ctx, &j.Job, p)
	if err != nil {
		return err
	}
	stage, err := log.AddEmpty(ctx, next) // in place of the dropped batch's entry
	if err != nil {
		return err
	}
	if interval := log.SetsInterval(next); interval > 0 {
		p.Notes = append(p.Notes, fmt.Sprintf("The sink's log has never been compacted, and its setting is not recorded. "+
			"So it is compacted now, and from then on every %d batches; --to leaves it alone.", interval))
	}
	j.AddSinkStage(p, stage)
	return nil
}

// Build writes the new state, unless separate steps have, and commits it.
func (j *job) Build(ctx context.Context, dst *vfs.FS, p *journal.Plan) error {
	state := j.buildAll
	if j.Step == StepCommit {
		state = j.readBuilt
	}
	refs, err := state(ctx, dst, p)
	if err != nil {
		return err
	}
	if _, err := j.Runner(p).Building(ctx); err != nil { // the build was long, and the logs may have moved
		return err
	}
	offsets, err := stored.ReadEntry(ctx, j.FS, layout.OffsetsEntry(j.Batch+1))
	if err != nil {
		return err
	}
	data, err := batchlog.Reread(ctx, j.FS, layout.CommitEntry(j.Batch), j.batch.Commit.Digest)
	if err != nil {
		return err
	}
	data, err = batchlog.DeriveCommit(data, refs, func(mark *batchlog.CommitMark) {
		mark.Mark, mark.Offsets, mark.Attempt = j.mark(p), batchlog.Digest(offsets), p.Attempt(j.Packed)
		mark.SetCatalog(j.Catalog, j.CatalogUsesFormat2)
	})
	if err != nil {
		return err
	}
	return journal.Put(ctx, j.FS, layout.CommitEntry(j.Batch+1), data)
}
