package repair

import (
	"cmp"
	"fmt"
	"iter"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A timeline is what a verdict says of each batch. The choice of the batches that
// stay depends on nothing else, but for the state before the last one.
type timeline struct {
	batches map[int64]batch
	// planned has each batch with an offsets entry, and finished each that is committed
	// or has a proven commit. Both ascend.
	planned, finished []int64
	// commitLogLost says that no commit is stored or proven, though there was one.
	commitLogLost bool
	// needsPreviousOffsets says that a query reads its two newest offsets entries at its start.
	needsPreviousOffsets bool
	// sparse says that the query logs only some of its batches, and continuous that its
	// offsets run ahead. In neither does an offsets entry show that the batch before had committed.
	sparse, continuous bool
}

type batch struct {
	offsets offsetsState
	// recounts says that its sound offsets entry has another partition count than the one before.
	recounts bool
	// skipped says that Spark's own repartition committed it without running it.
	skipped bool
	// lostInput says that its offsets reach an entry which a source's own log has lost.
	lostInput bool
	// entryError says that one of its log entries is damaged, or lost beyond proof.
	entryError bool

	// The rest is set for a finished batch.
	loads       bool
	proven      bool // its commit is lost, and can be written again
	catalogLost bool
	partitions  int
}

type offsetsState int

const (
	offsetsAbsent offsetsState = iota
	offsetsEmpty               // so no batch ran on it
	offsetsDamaged
	offsetsSound
)

// noBatch is the last batch of a checkpoint in which none has finished.
const noBatch = -1

func newTimeline(verdict *verify.Result) timeline {
	inv := verdict.Inventory
	t := timeline{
		batches: map[int64]batch{}, planned: inv.Offsets.Batches(),
		commitLogLost: inv.LostCommitLog() != nil, needsPreviousOffsets: inv.ReadsPreviousOffsets(),
		sparse: inv.Sparse, continuous: inv.Continuous(),
	}
	for _, finished := range verdict.Batches {
		described := inv.At(finished.Number)
		commit, _ := inv.Commits.Get(finished.Number)
		lacksSchema := slices.ContainsFunc(described.Stores(), func(s inventory.Store) bool { return s.SchemaErr != nil })
		t.finished = append(t.finished, finished.Number)
		t.batches[finished.Number] = batch{
			loads: finished.Loads, proven: commit.Proven, catalogLost: inv.Rules.Catalog && lacksSchema, partitions: described.Partitions,
		}
	}
	for _, number := range t.planned {
		b := t.batches[number]
		entry, _ := inv.Offsets.Get(number)
		switch file, _ := inv.File(entry.Name); {
		case file.Size == 0:
			b.offsets = offsetsEmpty
		case entry.Value == nil || verdict.Faulty(entry.Name):
			b.offsets = offsetsDamaged
		default:
			before := inv.Offsets.Value(number - 1)
			b.offsets, b.skipped = offsetsSound, inv.Skipped(number)
			b.lostInput = verdict.LostInput(entry.Value)
			b.recounts = before != nil && !entry.Value.KeepsCountOf(before)
		}
		t.batches[number] = b
	}
	for f, number := range entryErrors(verdict) {
		b := t.batches[number]
		b.entryError = b.entryError || !t.isProvenGap(f)
		t.batches[number] = b
	}
	return t
}

// entryErrors yields each error about a log entry, with its batch.
func entryErrors(verdict *verify.Result) iter.Seq2[verify.Finding, int64] {
	return func(yield func(verify.Finding, int64) bool) {
		for _, f := range verdict.Findings {
			_, number, isEntry := layout.ParseEntry(f.Path)
			if isEntry && f.PutsInDoubt() && !yield(f, number) {
				return
			}
		}
	}
}

// isProvenGap reports whether a finding is the loss of a commit that can be written again.
func (t timeline) isProvenGap(f verify.Finding) bool {
	dir, number, _ := layout.ParseEntry(f.Path)
	return f.Code == verify.LogGap && dir == layout.Commits && t.batches[number].proven
}

// latest returns the newest finished batch, or noBatch.
func (t timeline) latest() int64 {
	if len(t.finished) == 0 {
		return noBatch
	}
	return t.finished[len(t.finished)-1]
}

// reached returns the newest batch that may have run, or 0.
func (t timeline) reached() int64 {
	newest := max(t.latest(), 0)
	for _, number := range t.planned {
		if t.batches[number].offsets != offsetsEmpty {
			newest = max(newest, number)
		}
	}
	return newest
}

// hasProvenCommits reports whether some lost commit, up to a batch, can be written again.
func (t timeline) hasProvenCommits(upTo int64) bool {
	return slices.ContainsFunc(t.finished, func(number int64) bool { return number <= upTo && t.batches[number].proven })
}

// hasUnprovenCommits reports whether batches after the latest had been committed.
// Spark plans a batch only once the one before has committed. With commits up to 5:
//
//	offsets 6        no: an ordinary crash
//	offsets 6 7      yes: batch 6 was committed
//	offsets 8 9      yes
//	offsets 6 9      no: a lone entry beyond a gap is a stray, and so is an empty one
func (t timeline) hasUnprovenCommits() bool {
	if t.sparse || t.continuous {
		return false
	}
	next := t.latest() + 1
	for t.batches[next].skipped {
		next++
	}
	beyond := slices.DeleteFunc(slices.Clone(t.planned), func(number int64) bool {
		return number <= next || t.batches[number].offsets == offsetsEmpty
	})
	followsNext := t.batches[next].offsets != offsetsAbsent && slices.Contains(beyond, next+1)
	return len(beyond) > 1 || followsNext
}

// canKeepNext reports whether the batch after last can be run again as it was planned.
func (t timeline) canKeepNext(last int64) bool {
	own, next := t.batches[last], t.batches[last+1]
	if next.offsets != offsetsSound || next.lostInput || t.continuous {
		return false
	}
	return last == noBatch || (own.offsets == offsetsSound && !next.recounts)
}

// previous returns the batch whose offsets say where a batch starts.
func (t timeline) previous(number int64) int64 {
	for _, before := range slices.Backward(t.planned) {
		if t.sparse && before < number && t.batches[before].offsets == offsetsSound {
			return before
		}
	}
	return number - 1
}

// canResume reports whether the query can go on after a batch.
func (t timeline) canResume(last int64) bool {
	hasTwoEntries := t.canKeepNext(last) || t.batches[t.previous(last)].offsets == offsetsSound
	needsTwoEntries := t.needsPreviousOffsets && last > 0
	return t.batches[last].loads && (hasTwoEntries || !needsTwoEntries)
}

// An obstacle is why the checkpoint cannot end at a batch.
type obstacle struct {
	reason string
	// rewindTo is the newest batch that it could end at instead, if there is one.
	rewindTo *int64
	// hopeless says that a rewind would be the cure, and that no batch is left for one.
	hopeless bool
}

// chooseLast returns the batch that the checkpoint is to end at: toBatch, or else the
// latest. It never picks another by itself, since that makes the query read input again.
func (t timeline) chooseLast(toBatch *int64) (int64, *obstacle) {
	latest := t.latest()
	last := *cmp.Or(toBatch, &latest)
	switch {
	case t.commitLogLost:
		return 0, &obstacle{reason: "every commit is lost, and the other files do not prove what any held; restore " + layout.Commits + "/ from a copy"}
	case latest == noBatch && toBatch != nil:
		return 0, &obstacle{reason: "no batch is committed, so there is none to go back to"}
	case latest == noBatch:
		return noBatch, nil

	case toBatch == nil && t.hasProvenCommits(latest):
		return 0, t.suggestRewind(latest, "the newest commits are lost")
	case toBatch == nil && t.hasUnprovenCommits():
		return 0, t.suggestRewind(latest, fmt.Sprintf("the commits after batch %d are lost", latest))
	case last > latest && t.hasProvenCommits(latest):
		return 0, t.suggestRewind(latest, fmt.Sprintf("the commit of batch %d is lost, and nothing proves it", last))
	case last > latest || last < t.finished[0]:
		return 0, &obstacle{reason: fmt.Sprintf("there is no batch %d to go back to; the checkpoint retains batches %d-%d", last, t.finished[0], latest)}

	case t.batches[last].skipped:
		return 0, t.suggestRewind(last, fmt.Sprintf("Spark's own repartition skipped batch %d", last))
	case t.sparse && !slices.Contains(t.finished, last):
		return 0, t.suggestRewind(last, fmt.Sprintf("the query logs only some of its batches, and %d is not one", last))
	case !t.batches[last].loads:
		return 0, t.suggestRewind(last, fmt.Sprintf("batch %d cannot be recovered exactly", last))
	case !t.canResume(last):
		return 0, t.suggestRewind(last, fmt.Sprintf("Spark cannot go on after batch %d without %s", last, layout.OffsetsEntry(last-1)))
	}
	return last, nil
}

// suggestRewind finds the newest batch, up to one, after which the query can go on.
func (t timeline) suggestRewind(upTo int64, reason string) *obstacle {
	for _, number := range slices.Backward(t.finished) {
		if number <= upTo && t.canResume(number) {
			reason += fmt.Sprintf("; the query can go on after batch %d, and would read the later input again", number)
			return &obstacle{reason: reason, rewindTo: &number}
		}
	}
	return &obstacle{reason: reason + ", and no earlier batch can take its place", hopeless: true}
}

// cutsLater reports whether what follows the last batch goes. Without a rewind or
// damage there, it is an ordinary crash's, and stays.
func (t timeline) cutsLater(last int64, rewinds bool) bool {
	if last == noBatch && len(t.planned) > 1 {
		return false // nothing says how far the query came
	}
	for number, b := range t.batches {
		if number > last && (b.entryError || b.lostInput) {
			return true
		}
	}
	return rewinds
}

// chooseFirst returns the oldest batch that stays. Logs have no holes, so all before a
// broken batch goes with it. stateFrom is the oldest that the stores' damage allows.
//
//	batches    3 4 5 6 7     commits/5 is damaged
//	stay             6 7
func (t timeline) chooseFirst(last, stateFrom int64) int64 {
	first := max(t.finished[0], stateFrom, t.afterLossBehindRepartition(last))
	for number, b := range t.batches {
		if number < last && b.entryError {
			first = max(first, t.nextThatLoads(number)) // which passes the rest of a gap
		}
		if number < last && b.catalogLost {
			first = max(first, number+1)
		}
		if number <= last && b.proven && !slices.Contains(t.finished, number-1) {
			first = max(first, number)
		}
	}
	return min(first, last)
}

// nextThatLoads returns the oldest batch after one that loads. The last batch does.
func (t timeline) nextThatLoads(after int64) int64 {
	return t.finished[slices.IndexFunc(t.finished, func(number int64) bool { return number > after && t.batches[number].loads })]
}

// afterLossBehindRepartition returns the batch after the newest one that does not load,
// and that has no finding only because of a repartition which the plan takes back, or 0.
//
//	batch        3   4   5 | 6
//	partitions   4   4   4 | 2     Verify lets batch 4 be lost, since nothing from before
//	loads       yes  no yes| yes   a repartition is needed. After a rewind to 5, it would not.
func (t timeline) afterLossBehindRepartition(last int64) int64 {
	hasOtherCount := func(number int64) bool { return t.batches[number].partitions != t.batches[last].partitions }
	at := slices.Index(t.finished, last)
	if !slices.ContainsFunc(t.finished[at+1:], hasOtherCount) {
		return 0
	}
	for _, number := range slices.Backward(t.finished[:at]) {
		if hasOtherCount(number) {
			break // an earlier repartition still excuses it
		}
		if !t.batches[number].loads {
			return number + 1
		}
	}
	return 0
}
