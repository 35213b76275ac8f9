package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/fuzz/internal/commitfile"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// rows is one store, by "family/key". A state is every store. Neither changes
// once an attempt has tried to commit it.
type (
	rows  map[string]string
	state map[stateengine.StoreID]rows
)

// An attempt is one try at a batch. Its id is the watermark that it commits,
// which is how the model knows whose entry has landed.
type attempt struct {
	id        int64
	info      checkpoint.Info
	from      state // kept, since a rewind may make the history forget it
	state     state
	abandons  bool
	delegated bool // a worker made one of its versions
	ruledOut  bool // its writer was told that it did not commit
	published bool
}

// An entry is a batch that is committed: the first commits/N that ever existed.
type entry struct {
	*attempt
	ids          map[string]string // of the new versions, by the store's folder
	packed       bool
	parts        []commitfile.Part
	acknowledged bool
}

// A model is what must be true. It learns from the storage only which attempt
// won each batch, and how far retention has gone.
type model struct {
	attempts []*attempt
	history  []*entry
	plans    map[int64]checkpoint.Info // as each batch first began
	floor    int64                     // the oldest batch that must be readable
	expired  map[string]int64          // the newest committed version that retention has touched, by folder
	zips     map[string][]string       // the SSTs of each
	shed     int64                     // the floor that a repair or a conversion has set, at the cost of history
	reached  int                       // the most batches that there have been
	reshaped int64                     // the last repartition or conversion, before which no batch need load
	rewinds  []rewind
	rotten   []string

	lastSnapshot map[string]placement // by folder
	stateFiles   []string             // as the last check of the snapshots found them

	setAside      []string // the SSTs that repairs of rot have quarantined
	rottenCommits []string // the bytes that each was left with
	lostUpTo      int64    // the newest epoch whose record of a rewind or an undo has rotted
}

func newModel() model {
	return model{plans: map[int64]checkpoint.Info{}, expired: map[string]int64{}, zips: map[string][]string{}, lastSnapshot: map[string]placement{}}
}

// before returns the state and the position from which a batch starts.
func (m *model) before(batch int64) (state, []string) {
	if batch == 0 {
		return state{}, nil
	}
	last := m.history[batch-1]
	if last.abandons {
		return last.state, last.info.Start
	}
	return last.state, last.info.End
}

// began judges a batch that Begin has returned, and starts its attempt.
func (w *world) began(batch *checkpoint.Batch) *attempt {
	if batch.Number > int64(len(w.history)) {
		w.failf("batch %d began, and only %d are committed", batch.Number, len(w.history))
		return nil
	}
	from, position := w.before(batch.Number)
	if !slices.Equal(batch.Start, position) {
		w.failf("batch %d starts at %q, and the one before left off at %q", batch.Number, batch.Start, position)
	}
	first, again := w.plans[batch.Number]
	if again && fmt.Sprint(first) != fmt.Sprint(batch.Info) {
		w.failf("batch %d began as %v, and then as %v", batch.Number, first, batch.Info)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	a := &attempt{id: int64(len(w.attempts)) + 1, info: batch.Info, from: from, state: maps.Clone(from)}
	w.attempts, w.plans[batch.Number] = append(w.attempts, a), batch.Info
	return a
}

// finished judges what Commit or Abandon said.
func (p *process) finished(a *attempt, err error) {
	if p.operator == nil {
		p.observeCommit() // which may have landed in this very step
	}
	number := a.info.Number
	var won *entry
	if number < int64(len(p.history)) {
		won = p.history[number]
	}
	switch {
	case p.outdated && err != nil:
	case err == nil && (won == nil || won.attempt != a && (!won.abandons || !a.abandons)):
		p.failf("%s was acknowledged for batch %d, which its attempt did not commit", p.name, number)
	case err == nil && won.acknowledged:
		p.failf("batch %d was acknowledged twice", number)
	case err == nil:
		won.acknowledged = true
		p.note(p.name, "batch acknowledged", fmt.Sprint(number))
	case errors.Is(err, checkpoint.ErrAdopted) && won == nil:
		p.failf("%s was told that batch %d is committed, and it is not: %v", p.name, number, err)
	case won != nil && won.attempt == a && !a.abandons && !errors.Is(err, vfs.ErrUnknownOutcome):
		p.failf("%s committed batch %d, and was told that it did not: %v", p.name, number, err)
	case won != nil && won.attempt == a:
		p.note(p.name, "batch committed unacknowledged", fmt.Sprint(number))
	default:
		a.ruledOut = !errors.Is(err, vfs.ErrUnknownOutcome)
	}
}

// judge decides whether an error is one that the trouble explains, and reports
// whether there was none.
func (p *process) judge(doing string, err error) bool {
	if err == nil {
		return true
	}
	kind := ""
	switch {
	case errors.Is(err, vfs.ErrCorrupt):
		p.judgeDamage(p.name, doing, err.Error())
		kind = "names the damage"
	case p.ctx.Err() != nil || p.script.Crashed():
		return false
	case p.calm && len(p.rotten) == 0:
	case errors.Is(err, checkpoint.ErrVoidEntry) && len(p.rewinds) > 0:
		kind, p.needsRepair = "void entry", true
	case errors.Is(err, stateengine.ErrFenced):
		kind = "fenced"
	case errors.Is(err, checkpoint.ErrAdopted):
		kind = "adopted"
	case errors.Is(err, faultfs.ErrInjected), errors.Is(err, vfs.ErrUnavailable), errors.Is(err, context.Canceled), errors.Is(err, stateengine.ErrBusy):
		kind = "injected"
	case errors.Is(err, vfs.ErrChanged):
		kind = "overtaken"
	case p.cleaned && p.rocksDB && strings.Contains(err.Error(), p.tempDir):
		kind = "work folder"
	}
	if kind == "" || errors.Is(err, vfs.ErrNotExist) {
		p.failf("%s: %s: nothing explains the error: %v", p.name, doing, err)
	}
	p.note(p.name, "error: "+kind, doing+": "+err.Error())
	return false
}

// judgeDamage requires a claim of damage to name a file that has rotted.
// It may also miss an SST that a repair set aside with its zip, since that zip can land again.
func (w *world) judgeDamage(who, doing, claim string) {
	if slices.ContainsFunc(w.setAside, func(sst string) bool { return strings.Contains(claim, sst+": corrupt: the file is missing") }) {
		return
	}
	if !slices.ContainsFunc(w.rotten, func(name string) bool { return strings.Contains(claim, strings.TrimSuffix(name, ".crc")) }) {
		w.failf("%s: %s: false claim of damage: %s\nrotten: %q", who, doing, claim, w.rotten)
	}
}

// judgeBatch checks a description of a committed batch, and returns its state.
func (w *world) judgeBatch(who string, batch checkpoint.Committed) state {
	if batch.Number >= int64(len(w.history)) {
		w.failf("%s was shown batch %d, which is not committed", who, batch.Number)
		return nil
	}
	want, ids := w.history[batch.Number], idsOf(batch)
	if fmt.Sprint(batch.Info) != fmt.Sprint(want.info) || batch.Abandoned != want.abandons || !maps.Equal(ids, want.ids) {
		w.failf("%s was shown batch %d as %v with %v; committed is %v with %v", who, batch.Number, batch.Info, ids, want.info, want.ids)
	}
	return want.state
}

func idsOf(batch checkpoint.Committed) map[string]string {
	ids := map[string]string{}
	for _, ref := range batch.Stores {
		ids[ref.Store.String()] = ref.ID
	}
	return ids
}
