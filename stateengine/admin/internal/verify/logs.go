package verify

import (
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// checkOvertaken doubts an inventory whose newest commit was gone before it was
// read. An older one would pass for the latest.
func (v *view) checkOvertaken() {
	for _, f := range v.Under(layout.Commits) {
		number, _ := layout.NumberOf(f.Name)
		unread := len(v.Commits) == 0 || number > v.Commits[len(v.Commits)-1].Batch
		if f.Class == layout.ClassLogEntry && unread {
			v.add(findingOf(f.Name, stored.Listed(f.Name, vfs.ErrNotExist)))
		}
	}
}

// checkFaults reports the small files that did not parse.
func (v *view) checkFaults() {
	for _, fault := range v.Faults {
		f := findingOf(fault.Name, fault.Err)
		if !v.has(fault.Name) {
			f.Code = Missing
		} else if errors.Is(fault.Err, format.ErrNewer) && v.isOutlived(fault) {
			f = newFinding(Error, Malformed, fault.Name, "its version line is not that of the entries after it")
		}
		v.add(f)
	}
}

// checkKeptOffsets covers the entry below our floor, which is kept for Spark to read.
func (v *view) checkKeptOffsets() {
	for _, e := range v.Offsets {
		if e.Batch == v.Floor-1 && e.Err != nil {
			v.add(findingOf(e.Name, e.Err))
		}
	}
}

func (v *view) checkMetadata() {
	if !v.has(layout.Metadata) && len(v.Offsets)+len(v.Commits)+len(v.StoreIDs()) > 0 {
		f := newFinding(Error, Missing, layout.Metadata, "the file is missing")
		f.Cost = "Spark would run on under a new query id, and a sink may take old batches for new"
		v.add(f)
	} else if v.QueryID != "" && uuid.Validate(v.QueryID) != nil {
		v.add(newFinding(Error, Malformed, layout.Metadata, "its query id, %q, is not a UUID", v.QueryID))
	}
}

// checkChain follows the digests from each of our entries to the commit before.
func (v *view) checkChain() {
	check := func(name string, mark *batchlog.Mark) {
		if mark == nil || mark.Previous == "" {
			return
		}
		if before := v.Commits.Value(mark.Batch - 1); before != nil && before.Digest != mark.Previous {
			v.add(newFinding(Error, WrongFile, layout.CommitEntry(mark.Batch-1), "it is not the commit that %s follows", name))
		}
	}
	for _, e := range v.Offsets {
		if e.Counts() {
			check(e.Name, e.Mark)
		}
	}
	for _, e := range v.Commits {
		switch {
		case !e.Counts():
		case v.isOutvoted(e.Mark):
			v.add(newFinding(Error, WrongFile, e.Name, "it does not follow %s, as %s does", layout.CommitEntry(e.Batch-1), layout.OffsetsEntry(e.Batch)))
		default:
			check(e.Name, e.Mark)
		}
	}
}

// isOutvoted reports whether a commit follows another commit than the stored one, which its batch's offsets follow.
func (v *view) isOutvoted(commit *batchlog.Mark) bool {
	if commit == nil || commit.Previous == "" {
		return false
	}
	before, offsets := v.Commits.Value(commit.Batch-1), v.Offsets.Value(commit.Batch)
	if before == nil || offsets == nil || offsets.Holdfast == nil {
		return false
	}
	return offsets.Holdfast.Previous == before.Digest && commit.Previous != before.Digest
}

const lacksJSON = "its line of JSON is empty, as only a continuous trigger leaves it, which keeps no state"

// checkBatches holds each commit to the rest of its batch.
func (v *view) checkBatches() {
	for _, b := range v.batches {
		if b.Commit == nil {
			continue // checkGaps and checkFaults have weighed what is missing
		}
		lacksIDs := v.formatV2 && !b.Commit.FormatV2
		lacksMark := b.Offsets != nil && b.Offsets.Holdfast != nil && b.Commit.Holdfast == nil
		if lacksIDs || lacksMark {
			v.add(newFinding(Error, Malformed, layout.CommitEntry(b.Number), "it is not of the format that the rest of its batch has"))
		}
		if b.Offsets != nil && b.Offsets.Continuous && len(b.stores) > 0 {
			v.add(newFinding(Error, Malformed, layout.OffsetsEntry(b.Number), lacksJSON))
		}
		// A wrong count in the offsets would make the commit's ids seem wrong.
		soundOffsets := b.Offsets != nil && !v.faulty(layout.OffsetsEntry(b.Number))
		// And a commit that the chain disowns would make the offsets seem wrong.
		isDisowned := v.Rules.Digests && v.faulty(layout.CommitEntry(b.Number))
		if corrupt, ok := errors.AsType[*vfs.CorruptError](b.Err); ok && soundOffsets && !isDisowned {
			v.add(findingOf(corrupt.Name, corrupt))
		}
	}
}

// checkUncommitted looks at what lies above the newest commit.
func (v *view) checkUncommitted() {
	var next int64
	if last := v.last(); last != nil {
		next = v.Next(last.Number)
		if len(last.stores) > 0 {
			v.checkLastCount(last, v.Offsets.Value(next))
		}
	}
	const uncommitted = "batch %d began and is not committed; a restart runs it again"
	switch pending := v.Offsets.Value(next); {
	case pending == nil:
	case pending.Continuous && len(v.StoreIDs()) > 0:
		v.add(newFinding(Error, Malformed, layout.OffsetsEntry(next), lacksJSON))
	case v.Skipped(next):
		v.add(newFinding(Error, PartitionCount, layout.CommitEntry(next),
			"Spark's own repartition committed this batch without running it, and has no commit of its own; no query can go on from there"))
	case v.StopsAtUncommitted(next):
		v.add(newFinding(Warning, Uncommitted, layout.OffsetsEntry(next), uncommitted+". %s", next, batchlog.UncommittedAdvice))
	default:
		v.add(newFinding(Info, Uncommitted, layout.OffsetsEntry(next), uncommitted, next))
	}
	for _, name := range slices.Concat(v.Offsets.Voided(next), v.Commits.Voided(next)) {
		v.add(newFinding(Warning, VoidEntry, name,
			"a rewind has voided it, and the query will stop when it needs this name; stop every writer and run holdfast repair --apply"))
	}
}
