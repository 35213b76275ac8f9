package repair

import (
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
)

// repairLogs leaves both logs with the batches from first to last, and perhaps the
// offsets on either side of those.
func (p *planner) repairLogs() error {
	if p.dropLater {
		p.cutLater()
	}
	p.cutVoid()
	p.forgetDamagedEpochs()
	if p.last != noBatch {
		p.cutEarlier()
	}
	return p.restoreCommits()
}

// cutLater quarantines the log entries after the last batch, but for its successor's
// offsets if those can run again.
//
// Later state goes too, even where only a stray entry does: in format v1, Spark would
// take an old snapshot for that of the batch which it plans anew.
func (p *planner) cutLater() {
	t, next := p.timeline, p.last+1
	keepNext := t.canKeepNext(p.last)
	for _, e := range p.inv.Offsets {
		if e.Batch > next || (e.Batch == next && !keepNext) {
			p.quarantine[e.Name] = true
		}
	}
	for _, e := range p.inv.Commits {
		if e.Batch >= next {
			p.quarantine[e.Name] = true
		}
	}
	for f, number := range entryErrors(p.verdict) {
		if number >= next {
			p.resolved[f.Path] = true
		}
	}
	if p.inv.Rules.Fenced {
		p.recordRewind(keepNext)
	}
	if keepNext && p.inv.StopsAtUncommitted(next) {
		p.note("%s.", batchlog.UncommittedAdvice)
	}
	givesUpCommits := p.last < t.latest() || t.hasUnprovenCommits() || t.hasProvenCommits(t.latest())
	switch {
	case p.ToBatch != nil && givesUpCommits:
		p.explainRewind(keepNext)
	case t.batches[next].skipped:
		p.note("Takes back Spark's unfinished repartition. Batch %d, which it skipped, runs again.", next)
	case t.batches[next].offsets != offsetsAbsent && !keepNext:
		p.note("Sets aside the offsets of batch %d, which was never committed. The query plans that batch anew.", next)
	case len(p.quarantine) > 0:
		p.note("Sets aside the stray offsets above batch %d, and any state that is not committed.", next)
	}
}

// soundOffsets returns a batch's offsets entry, or nil if it is missing or has an error.
func (p *planner) soundOffsets(number int64) *batchlog.Offsets {
	if p.timeline.batches[number].offsets != offsetsSound {
		return nil
	}
	return p.inv.Offsets.Value(number)
}

func (p *planner) explainRewind(keepNext bool) {
	p.note("Rewinds to batch %d, and sets aside what later batches committed.", p.last)
	if keepNext {
		p.note("Keeps %s, so batch %d runs again on the same input, as after a crash.", layout.OffsetsEntry(p.last+1), p.last+1)
	}
	reached := &batchlog.Offsets{}
	for _, number := range p.timeline.planned {
		if offsets := p.soundOffsets(number); number > p.last && offsets != nil {
			reached = offsets
		}
	}
	last := p.inv.At(p.last)
	position := *last.Offsets
	position.End = last.Position()
	for _, source := range position.Sources() {
		if offset, ok := reached.OffsetOf(source.ID); ok {
			p.note("Source %s is read again from %s; it had reached %s.", source.ID, source.Offset, offset)
		} else {
			p.note("Source %s is read again from %s.", source.ID, source.Offset)
		}
	}
	for _, source := range reached.Sources() {
		if _, ok := position.OffsetOf(source.ID); !ok && reached.V2 {
			p.note("Source %s is read again from its start; it had reached %s.", source.ID, source.Offset)
		}
	}
	if p.FileSink() != nil {
		p.warn("the sources must still have that input")
	} else {
		p.warn("the sources must still have that input, and the sink gets its output again, unless it keeps receipts")
	}
}

// recordRewind voids the commit of a stalled writer, whose state the plan quarantines.
func (p *planner) recordRewind(keepNext bool) {
	p.plan.Epoch = max(p.plan.Epoch, 1)
	p.plan.Rewind = &fence.Rewind{Batch: p.last}
	if keepNext {
		p.plan.Rewind.KeptOffsets = p.soundOffsets(p.last + 1).Digest
	}
}

// cutVoid frees the names that stalled writers have taken since a rewind. A
// writer cannot: its own removal might stall, and take a successor's entry.
func (p *planner) cutVoid() {
	void := slices.Concat(p.inv.Offsets.Voided(0), p.inv.Commits.Voided(0))
	for _, name := range void {
		p.quarantine[name] = true
		p.note("Sets aside log entries that a rewind has voided. No batch depends on them.")
	}
	// A writer that lost to such an entry was told that it did not commit, yet its
	// request may still be on its way to the freed name.
	if len(void) > 0 && p.plan.Rewind == nil {
		p.recordRewind(p.soundOffsets(p.last+1) != nil)
	}
}

// forgetDamagedEpochs makes the checkpoint start again, whatever such a file said.
func (p *planner) forgetDamagedEpochs() {
	for _, f := range p.inv.Faults {
		if path.Dir(f.Name) == layout.Epochs {
			p.put = append(p.put, journal.File{Name: fence.Forgetting(f.Name)})
			p.resolved[f.Name] = true
			p.note("Marks %s as forgotten, with any rewind before it. Stop every writer from before such a rewind.", f.Name)
		}
	}
}

// cutEarlier quarantines the log entries before the first batch, as retention would.
func (p *planner) cutEarlier() {
	damagedEarlier := false
	for f, number := range entryErrors(p.verdict) {
		if number < p.first {
			p.leaveBehind(f.Path)
			damagedEarlier = true
		}
	}
	if p.first > p.timeline.finished[0] {
		p.note("Sets aside the history before batch %d, which the damage has broken. The query does not need it.", p.first)
	} else if !damagedEarlier {
		return
	}
	oldestCommit := p.oldestCommit()
	for _, e := range p.inv.Commits {
		if e.Batch < oldestCommit {
			p.quarantine[e.Name] = true
		}
	}
	previous := p.timeline.previous(p.first) // which Spark needs, should it go back to the first batch
	for _, e := range p.inv.Offsets {
		if e.Batch < previous {
			p.quarantine[e.Name] = true
		}
	}
	if p.inv.Rules.Fenced && p.first > p.inv.Floor {
		p.put = append(p.put, journal.File{Name: layout.Floor(p.first, int64(max(p.plan.Epoch, 1)))})
	}
}

// restoreCommits writes again the lost commits of the batches that stay.
func (p *planner) restoreCommits() error {
	for _, e := range p.inv.Commits {
		if !e.Proven || e.Batch < p.first || e.Batch > p.last {
			continue
		}
		commit := *e.Value
		data, err := commit.Encode()
		if err != nil {
			return err
		}
		p.replace(e.Name, data)
		p.note("Writes lost commits again, up to batch %d. The offsets of the batch after each prove it, and have its watermark.", p.last)
	}
	if p.timeline.hasProvenCommits(p.last) {
		p.resolved[layout.Commits] = true // the log is no longer empty
	}
	for _, f := range p.verdict.Findings {
		if p.timeline.isProvenGap(f) {
			p.resolved[f.Path] = true
		}
	}
	return nil
}
