package edit

import (
	"context"
	"slices"
	"strconv"

	"github.com/holdfast/holdfast/stateengine/admin/internal/backup"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// planEntries adds the stage that replaces each entry which the effects change.
func (e *editor) planEntries(ctx context.Context) error {
	var stage journal.Stage
	var err error
	if e.inv.Rules.Digests {
		stage.Put, err = e.ownEntries(ctx)
	} else {
		stage, err = e.sparksEntries(ctx)
	}
	if err != nil {
		return err
	}
	for _, source := range e.Sources {
		if source.Added {
			stage.Quarantine = append(stage.Quarantine, e.leftoversOf(source.ID)...)
		}
	}
	descriptions, err := e.movedDescriptions()
	stage.Put = append(stage.Put, descriptions...)
	e.plan.Add(stage)
	return err
}

// sparksEntries keeps the older entries in line with the newest, so that Spark could
// start from any of them after a rewind: each gets a new source's line, and none keeps a
// watermark above the new one.
func (e *editor) sparksEntries(ctx context.Context) (stage journal.Stage, _ error) {
	for _, entry := range e.inv.Offsets {
		if entry.Batch > e.last.Number && e.DropUncommitted {
			continue
		}
		if entry.Batch < e.inv.Previous(e.oldest) {
			stage.Quarantine = append(stage.Quarantine, entry.Name)
			continue
		}
		if !e.changesOffsets(entry.Batch, entry.Value) {
			continue
		}
		file, err := e.rewriteOffsets(ctx, entry.Name, entry.Value, func(o *batchlog.Offsets) error { return e.editOffsets(entry.Batch, o) })
		if err != nil {
			return stage, err
		}
		stage.Put = append(stage.Put, file)
	}
	for _, entry := range e.inv.Commits {
		watermark := e.nextWatermark(entry.Batch, entry.Value)
		if entry.Batch < e.oldest {
			stage.Quarantine = append(stage.Quarantine, entry.Name)
		} else if watermark != entry.Value.NextWatermarkMs {
			file, err := e.rewriteCommit(ctx, entry.Name, entry.Value, func(c *batchlog.Commit) { c.NextWatermarkMs = watermark })
			if err != nil {
				return stage, err
			}
			stage.Put = append(stage.Put, file)
		}
	}
	return stage, nil
}

// moves reports whether a source's line in a batch's entry gets the new offset.
func (e *editor) moves(source Source, batch int64) bool {
	cutsHistory := e.oldest == e.last.Number
	return source.Added || (source.To != source.From && (batch == e.last.Number || cutsHistory))
}

func (e *editor) changesOffsets(batch int64, o *batchlog.Offsets) bool {
	return e.capped(o.WatermarkMs) != o.WatermarkMs || slices.ContainsFunc(e.Sources, func(s Source) bool { return e.moves(s, batch) })
}

func (e *editor) editOffsets(batch int64, o *batchlog.Offsets) error {
	o.WatermarkMs = e.capped(o.WatermarkMs)
	for _, source := range e.Sources {
		_, hasLine := o.OffsetOf(source.ID)
		if !e.moves(source, batch) || (source.Added && hasLine) {
			continue
		}
		// An entry from before an earlier source was added may lack that one's line.
		for position, _ := strconv.Atoi(source.ID); !o.V2 && len(o.End) < position; {
			o.End = append(o.End, batchlog.NoOffset)
		}
		if err := o.SetOffset(source.ID, source.To); err != nil {
			return err
		}
	}
	return nil
}

// capped returns a watermark of the past, which is no higher than the new one.
func (e *editor) capped(watermarkMs int64) int64 {
	if e.Watermark == nil {
		return watermarkMs
	}
	return min(watermarkMs, e.Watermark.To.UnixMilli())
}

func (e *editor) nextWatermark(batch int64, c *batchlog.Commit) int64 {
	if e.Watermark != nil && batch == e.last.Number {
		return e.Watermark.To.UnixMilli()
	}
	return e.capped(c.NextWatermarkMs)
}

// ownEntries rewrites the newest batch alone. No later entry is left to record its
// digest, and its History stays, so the receipt in a sink still fits.
func (e *editor) ownEntries(ctx context.Context) ([]journal.File, error) {
	b := e.last
	changes := b.Commit != nil && (e.changesOffsets(b.Number, b.Offsets) || e.Watermark != nil || e.Timestamp != nil)
	if !changes {
		return nil, nil
	}
	// An earlier rewind may have spared the offsets by their digest, so they need a later
	// epoch than that rewind's. A new checkpoint has only the epochs that were taken.
	epoch := e.plan.Epoch
	if e.To != nil {
		epoch--
	}
	epoch = max(epoch, b.Commit.Holdfast.Epoch)
	offsets, err := e.rewriteOffsets(ctx, layout.OffsetsEntry(b.Number), b.Offsets, func(o *batchlog.Offsets) error {
		o.Holdfast.Epoch = epoch
		if e.Timestamp != nil {
			o.TimestampMs = e.Timestamp.To.UnixMilli()
		}
		o.Holdfast.Start = e.editStart(o.Holdfast.Start)
		return e.editOffsets(b.Number, o)
	})
	if err != nil {
		return nil, err
	}
	commit, err := e.rewriteCommit(ctx, layout.CommitEntry(b.Number), b.Commit, func(c *batchlog.Commit) {
		c.NextWatermarkMs = e.nextWatermark(b.Number, c)
		c.Holdfast.Epoch, c.Holdfast.Offsets = epoch, batchlog.Digest(offsets.Data)
	})
	return []journal.File{offsets, commit}, err
}

// editStart returns where the newest batch of ours began. If that was abandoned, the next
// begins there too. Otherwise it matters only if a rewind has the batch run again, and
// must then have each source, and not lie after the batch's end.
func (e *editor) editStart(start []string) []string {
	for _, source := range e.Sources {
		position, _ := strconv.Atoi(source.ID)
		switch {
		case source.Added && position == len(start):
			start = append(start, source.To)
		case position >= len(start):
		case e.last.Commit.Holdfast.Abandoned || goesBack(start[position], source.To):
			start[position] = source.To
		}
	}
	return start
}

func (e *editor) rewriteOffsets(ctx context.Context, name string, was *batchlog.Offsets, edit func(*batchlog.Offsets) error) (journal.File, error) {
	data, err := batchlog.Reread(ctx, e.FS, name, was.Digest)
	if err == nil {
		data, err = batchlog.RewriteOffsets(data, edit)
	}
	return journal.File{Name: name, Data: data}, err
}

func (e *editor) rewriteCommit(ctx context.Context, name string, was *batchlog.Commit, edit func(*batchlog.Commit)) (journal.File, error) {
	data, err := batchlog.Reread(ctx, e.FS, name, was.Digest)
	if err == nil {
		data, err = batchlog.RewriteCommit(data, edit)
	}
	file := journal.File{Name: name, Data: data}
	if index := was.Pack; index != nil {
		file.Keeps = []journal.Range{{Offset: index.HeadSize(), Size: index.Size - index.HeadSize()}}
	}
	return file, err
}

// movedDescriptions has a new checkpoint's operator metadata name its own schemas.
func (e *editor) movedDescriptions() (files []journal.File, _ error) {
	if e.To == nil {
		return nil, nil
	}
	_, dropped := e.plan.Files()
	for _, f := range e.inv.Under(layout.State) {
		operator, from, _ := layout.ParseOperatorMetadata(f.Name)
		namesSchemas := f.Class == layout.ClassOperatorMetadata && from >= 0
		if !namesSchemas || slices.Contains(dropped, f.Name) {
			continue
		}
		if e.SparkURL == "" {
			e.warn(`it is not known how Spark names the destination, so its schema paths still lead to the source; run "holdfast repair --spark-url" on it`)
			return nil, nil
		}
		data, changed, err := backup.Metadata(inventory.Operator{ID: operator, Metadata: e.inv.Metadata(f.Name)}, 0, e.SparkURL)
		if err != nil {
			return nil, err
		} else if changed {
			files = append(files, journal.File{Name: f.Name, Data: data})
		}
	}
	return files, nil
}
