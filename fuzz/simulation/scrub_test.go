package simulation

import (
	"math/rand/v2"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
)

// sharedSSTs returns those that a store's newest committed zip has in common with an older one.
func (w *world) sharedSSTs() (shared []string) {
	present := w.files("state")
	newest, users := map[string]int64{}, map[string][]int64{}
	for _, name := range present {
		if dir, version, committed := w.committedFile(name); committed && path.Ext(name) == ".zip" && version > w.reshaped {
			newest[dir] = max(newest[dir], version)
			for _, sst := range w.sstsOf(name) {
				users[sst] = append(users[sst], version)
			}
		}
	}
	for _, name := range present {
		if len(users[name]) > 1 && slices.Contains(users[name], newest[path.Dir(path.Dir(name))]) {
			shared = append(shared, name)
		}
	}
	return shared
}

// rotASharedSST reports whether there was one.
func (w *world) rotASharedSST(dice *rand.Rand) bool {
	shared := w.sharedSSTs()
	if len(shared) > 0 {
		w.rotFile(oneOf(dice, shared...), dice)
		w.note("storage", "shared SST rots", "")
	}
	return len(shared) > 0
}

// outliveRot is a writer beneath which a shared SST rots, with no other trouble.
// Retention soon leaves it the only good copy, and its newest batch must still
// load once it has closed.
func (p *process) outliveRot() {
	opts := p.checkpointOptions()
	opts.Engine = rocksdb.Engine()
	var err error
	opts.Budget, err = stateengine.NewBudget(smallestBudget, 0) // so that no snapshot is a part of a commit
	p.must(err)
	c, err := checkpoint.Open(p.ctx, p.fsys, p.declarations(), opts)
	if !p.judge("open", err) {
		return
	}
	run := func(batches int) {
		for range batches {
			p.must(p.runBatch(c))
			p.must(c.DB().AwaitMaintenance(p.ctx))
			p.pause("batch", nil)
		}
	}
	run(p.calmBatches())
	if p.rotASharedSST(p.dice) {
		const trustedFor = 10        // versions, for which Close does not read an SST again
		p.idles = p.dice.IntN(3) > 0 // or else a compaction soon replaces the SST
		run(trustedFor + p.dice.IntN(5))
	}
	p.must(c.Close(p.ctx))
	if c.DB().Metrics().SSTsRepaired > 0 {
		p.note(p.name, "SST uploaded again", "")
	}
}
