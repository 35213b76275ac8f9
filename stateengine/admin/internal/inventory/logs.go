package inventory

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

func (inv *Inventory) readLogs(ctx context.Context) (err error) {
	metadata, _ := inv.File(layout.Metadata)
	inv.Contents, inv.Faults, err = batchlog.ReadAll(ctx, inv.fsys, batchlog.Listed{
		Metadata: metadata.Class == layout.ClassMetadata, Private: len(inv.Under(layout.Private)) > 0,
		State: len(inv.stores) > 0, Entries: inv.listed,
	})
	if err != nil {
		return err
	}
	// A log whose listed entries have all been trimmed since must not pass for one that has none.
	// Packed commits outlive their offsets, so either log can be the only one.
	_, committed := inv.Commits.Newest()
	_, planned := inv.Offsets.Newest()
	lostCommits, lostOffsets := !committed && inv.hasListed(layout.Commits), !planned && inv.hasListed(layout.Offsets)
	if !lostCommits && !lostOffsets {
		return nil
	}
	moved, err := inv.Moved(ctx)
	if moved {
		return fmt.Errorf("%w: the query's retention deleted each entry of a log before it could be read", vfs.ErrChanged)
	}
	return err
}

func (inv *Inventory) hasListed(log string) bool {
	return slices.ContainsFunc(inv.listed, func(name string) bool { return layout.IsUnder(name, log) })
}

// Moved reports whether a log entry has come or gone since the listing. If so a
// query is running, and its retention may explain a file that is missing.
//
// Spark also deletes old state between batches, so false proves nothing about a
// version older than its logs, or about a file that was listed and is gone.
func (inv *Inventory) Moved(ctx context.Context) (bool, error) {
	var now []string
	for _, dir := range []string{layout.Commits, layout.Offsets} {
		for info, err := range inv.fsys.List(ctx, dir, nil) {
			if err != nil {
				return false, err
			}
			if !info.IsDir && Classify(info).Class == layout.ClassLogEntry {
				now = append(now, info.Name)
			}
		}
	}
	return !slices.Equal(now, inv.listed), nil
}

// WithoutOffsets returns an inventory that lacks an offsets entry, and its fault.
func (inv *Inventory) WithoutOffsets(name string) *Inventory {
	rest := *inv
	rest.Offsets = slices.DeleteFunc(slices.Clone(inv.Offsets), func(e batchlog.Entry[batchlog.Offsets]) bool { return e.Name == name })
	rest.Faults = slices.DeleteFunc(slices.Clone(inv.Faults), func(f stored.Fault) bool { return f.Name == name })
	return &rest
}

// Latest returns the last of [Inventory.Finished], and false if no batch has finished.
func (inv *Inventory) Latest() (int64, bool) {
	finished := inv.Finished()
	if len(finished) == 0 {
		return 0, false
	}
	return finished[len(finished)-1], true
}

// Finished returns each batch whose commit counts, sound or not, ascending, but for
// those that were skipped. Without any commit, as in Spark 2.1, it returns the batches
// up to the newest for which every store has a file.
func (inv *Inventory) Finished() []int64 {
	if committed := inv.Commits.Batches(); len(committed) > 0 {
		return slices.DeleteFunc(committed, inv.Skipped)
	}
	planned := inv.Offsets.Batches()
	for i, number := range slices.Backward(planned) {
		if o := inv.Offsets.Value(number); o != nil {
			// It is an ordinary crash to have no commit of batch 0.
			crashedInFirst := number == 0 && o.ImpliesCommitLog()
			if o.Holdfast != nil || o.Continuous || crashedInFirst {
				continue
			}
		}
		if inv.hasState(number, i < len(planned)-1) {
			return planned[:i+1]
		}
	}
	return nil
}

// hasState reports whether each store has a file of the batch's version. With
// no stores, only a later batch shows that this one finished.
func (inv *Inventory) hasState(batch int64, followed bool) bool {
	stores := inv.At(batch).Stores()
	for _, store := range stores {
		for _, ref := range store.Refs {
			if !slices.ContainsFunc(inv.stores[ref.Store], func(f File) bool { return f.Version == ref.Version && f.ID == "" }) {
				return false
			}
		}
	}
	return len(stores) > 0 || followed
}

// LogsLost is the reason in the error of [Inventory.LostLogs].
const LogsLost = "offsets/ and commits/ are missing or empty, and the checkpoint has state; nothing says which input that has seen"

// LostLogs returns the damage of having state, and no entry in either log.
func (inv *Inventory) LostLogs() error {
	hasEntries := len(inv.Offsets.Batches())+len(inv.Commits.Batches()) > 0
	// A catalog follows the first offsets entry, and is all that may be left of the packed layout.
	hadState := len(inv.stores) > 0 || len(inv.Under(layout.Schemas)) > 0
	if hasEntries || !hadState || inv.Rewinds.ToStart() || inv.diedInFirstRealTimeBatch() {
		return nil
	}
	return stored.Corruptf(layout.Offsets, LogsLost)
}

// diedInFirstRealTimeBatch recognises the one crash that leaves state and no logs. Real-time
// mode writes a batch's offsets after its state, and the operators' metadata after those.
// Any other query that gives its files ids has written both before.
func (inv *Inventory) diedInFirstRealTimeBatch() bool {
	if inv.QueryID == "" || len(inv.Under(layout.Private)) > 0 {
		return false
	}
	return !slices.ContainsFunc(inv.Files, func(f File) bool {
		laterOrV1 := f.Class == layout.ClassVersioned && (f.Version > 1 || f.ID == "")
		covered := CoveredBy(f.Name).Class
		return laterOrV1 || covered == layout.ClassOperatorMetadata || covered == layout.ClassLogEntry
	})
}

// ReadsPreviousOffsets reports whether a start needs the offsets entry before the newest.
func (inv *Inventory) ReadsPreviousOffsets() bool {
	return inv.Rules.ReadsPreviousOffsets && !inv.Continuous()
}

// unrecordedCount returns the partition count of a batch whose offsets, of version 2, lack
// it, or 0. A repartition records its count, so the operators' metadata is not out of date.
func (inv *Inventory) unrecordedCount(b *Batch) (count int) {
	if b.Commit != nil {
		for _, partitions := range b.Commit.IDs {
			count = max(count, len(partitions))
		}
	}
	if count > 1 { // an operator that has no keys has one id, whatever the count
		return count
	}
	for _, files := range inv.operators {
		for _, store := range files[0].Stores {
			count = max(count, store.Partitions)
		}
	}
	return count
}
