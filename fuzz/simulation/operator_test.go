package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A rewind voids what earlier epochs wrote above its batch.
type rewind struct{ epoch, batch int64 }

func (m *model) void(epoch, batch int64) bool {
	return slices.ContainsFunc(m.rewinds, func(r rewind) bool { return epoch < r.epoch && batch > r.batch })
}

// beyondThePromises ends a run early, and is no failure.
const beyondThePromises = "a void entry met a lost record of its rewind"

// endIfAVoidEntryRevives looks for what the guarantees do not cover: a zombie's
// commit or floor that only a record which has rotted keeps from counting.
func (w *world) endIfAVoidEntryRevives() {
	surviving := model{rewinds: slices.DeleteFunc(slices.Clone(w.rewinds), func(r rewind) bool { return r.epoch <= w.lostUpTo })}
	if len(surviving.rewinds) == len(w.rewinds) {
		return
	}
	check := func(epoch, batch int64) {
		if w.void(epoch, batch) && !surviving.void(epoch, batch) {
			w.failure = cmp.Or(w.failure, beyondThePromises)
		}
	}
	for _, name := range w.files(floorsDir) {
		floor, epoch := w.parseFloor(path.Base(name))
		check(epoch, floor)
	}
	for _, name := range w.files("commits") {
		number, _ := batchOf(name)
		if commit, err := w.readCommit(name); err == nil {
			check(commit.Epoch, number)
		}
	}
}

func (w *world) adminOptions() admin.Options { return admin.Options{WorkDir: w.workDir, Parallel: 1} }

// judgeCommand is judge for a command, which may also refuse.
func (p *process) judgeCommand(name string, err error) bool {
	switch {
	case err == nil:
		p.note(p.name, name+" done", "")
	case errors.Is(err, vfs.ErrCorrupt):
	case errors.Is(err, admin.ErrRefused):
		p.note(p.name, name+" refused", err.Error())
		return false
	}
	return p.judge(name, err)
}

func (w *world) collect(ctx context.Context, fsys *vfs.FS) error {
	_, err := admin.Collect(ctx, fsys, w.keepBatches, &admin.CollectOptions{Options: w.adminOptions(), Apply: true})
	return err
}

// collectAll also gives up undo, for whose sake a late file may stay.
func (w *world) collectAll(ctx context.Context, fsys *vfs.FS) error {
	_, err := admin.Collect(ctx, fsys, w.keepBatches, &admin.CollectOptions{Options: w.adminOptions(), Apply: true, Quarantine: true})
	return err
}

func (p *process) copyLive(ctx context.Context) {
	dst, atLeast := mem.New(nil), int64(len(p.history))-1
	copied, err := admin.Copy(ctx, dst, p.fsys, &admin.CopyOptions{Options: p.adminOptions()})
	if !p.judgeCommand("copy", err) {
		return
	}
	ctx = context.WithoutCancel(ctx)
	batch, err := checkpoint.Latest(ctx, dst)
	if err != nil || batch.Number != copied.Batch || batch.Number < atLeast {
		p.failf("the copy of batch %d, made after batch %d, has batch %d: %v", copied.Batch, atLeast, batch.Number, err)
		return
	}
	for _, ref := range batch.Stores {
		p.must(p.compareView(ctx, dst, ref, nil, p.history[batch.Number].state[ref.Store]))
	}
}

// intervene stops the query for an operator's change. Its writers are only
// frozen, and wake afterwards as zombies.
func (w *world) intervene(change func()) {
	for _, p := range w.processes {
		if p.alive() && !p.holdsLog {
			p.crash()
			w.settle("")
		}
	}
	w.jobs = nil
	change()
	w.observe(anyFile)
	w.audit()
	w.startWriter()
}

// reshape makes a change that a sound checkpoint allows.
func (w *world) reshape() {
	oldest, newest := max(w.floor, w.reshaped), int64(len(w.history))-1
	switch choice := w.chance.IntN(7); {
	case choice < 2 && oldest < newest:
		w.rewindTo(oldest + w.chance.Int64N(newest-oldest))
	case choice < 4:
		w.repartition(1 + (w.partitions+w.chance.IntN(2))%3)
	case choice < 6 && w.canConvert():
		w.convert()
	default:
		w.collectStopped(w.collect)
	}
}

// collectStopped holds an operator's collection to the rule for retention's removals. The
// scheduler cannot: it does not tell one command from another, nor see their calls on RocksDB.
func (w *world) collectStopped(run func(context.Context, *vfs.FS) error) {
	stored := func() []string { return slices.Concat(w.files("commits"), w.files("state")) }
	before := stored()
	w.command("collect", run)
	w.observe(floorsDir)
	after := stored()
	for _, name := range before {
		_, version, _ := w.committedFile(name)
		_, isCommit := batchOf(name)
		if !slices.Contains(after, name) && (isCommit || version > w.reshaped) {
			w.removing(name)
		}
	}
}

// command runs a command again until it succeeds or refuses, as an operator
// would. A refusal after a failure may mean that the work is done.
func (w *world) command(name string, run func(context.Context, *vfs.FS) error) (done, maybe bool) {
	calm := w.calm
	defer func() { w.operator, w.calm = nil, calm }()
	for tries := 0; w.failure == ""; tries++ {
		var err error
		w.calm = calm || tries >= 4
		w.operator = w.spawn("operator", func(p *process) {
			fsys := p.fsys
			if w.rocksDB {
				fsys = p.unscheduled()
			}
			err = run(p.ctx, fsys)
			p.judgeCommand(name, err)
			if p.script.Crashed() {
				p.note(p.name, name+" killed", "")
			}
		})
		for w.settle(""); !w.operator.ended; {
			w.releaseOne()
		}
		if err == nil || errors.Is(err, admin.ErrRefused) || errors.Is(err, vfs.ErrCorrupt) {
			return err == nil, tries > 0
		}
	}
	return false, false
}

// unscheduled gives an operator a storage whose calls wait for nothing, for the reason in
// verifyLive. Its only trouble is a kill, after one of its writes.
func (p *process) unscheduled() *vfs.FS {
	fsys, script := faultfs.Wrap(p.disk)
	if !p.calm && p.dice.IntN(2) == 0 {
		writes := func(c faultfs.Call) bool { return c.Op == faultfs.Create || c.Op == faultfs.Remove }
		script.Add(faultfs.CrashAfter(faultfs.Any, "*").When(writes).Nth(1 + p.dice.IntN(oneOf(p.dice, 10, 60))))
	}
	p.script = script
	return fsys
}

// apply makes a change, and may undo it. It returns the newest batch, and whether the change stands.
func (w *world) apply(name string, wanted int64, run func(context.Context, *vfs.FS) error) (checkpoint.Committed, bool) {
	before := int64(len(w.history)) - 1
	look := func() checkpoint.Committed {
		batch, err := checkpoint.Latest(context.Background(), w.disk)
		w.must(err)
		return batch
	}
	done, maybe := w.command(name, run)
	batch := look()
	changed := batch.Number == wanted
	if done && !changed || !done && !maybe && changed || !changed && batch.Number != before {
		w.failf("%s (done: %t) went from batch %d to %d, not %d", name, done, before, batch.Number, wanted)
	}
	if !changed || w.happens(0.7) {
		return batch, changed && w.failure == ""
	}
	number := int64(len(w.files("_holdfast/changes")))
	w.command("undo", func(ctx context.Context, fsys *vfs.FS) error {
		_, err := admin.Undo(ctx, fsys, &admin.UndoOptions{Options: w.adminOptions(), Apply: true, Change: number})
		return err
	})
	if batch = look(); batch.Number != before {
		w.failf("undoing the %s left batch %d, not %d", name, batch.Number, before)
	}
	w.note("operator", name+" undone", "")
	return batch, false
}

// outdate marks every writer as one that must never be acknowledged again.
func (w *world) outdate() {
	for _, p := range w.processes {
		p.outdated = true
	}
	for _, a := range w.attempts {
		a.ruledOut = true
	}
}

// forgetAfter takes the model back to a batch, which may be from before a repartition.
func (w *world) forgetAfter(number int64) {
	w.outdate()
	w.history = w.history[:number+1]
	w.partitions, w.reshaped = w.history[number].info.Partitions, min(w.reshaped, number)
}

func (w *world) rewindTo(number int64) {
	_, stands := w.apply("rewind", number, func(ctx context.Context, fsys *vfs.FS) error {
		_, err := admin.Repair(ctx, fsys, &admin.RepairOptions{Options: w.adminOptions(), Apply: true, ToBatch: &number, Sink: admin.NoSink()})
		return err
	})
	if !stands {
		return
	}
	w.forgetAfter(number)
	w.rewinds = append(w.rewinds, rewind{int64(w.newestEpoch()), number})
	// The next batch keeps its plan.
	maps.DeleteFunc(w.plans, func(batch int64, _ checkpoint.Info) bool { return batch > number+1 })
}

func (w *world) repartition(partitions int) {
	number := int64(len(w.history))
	batch, stands := w.apply("repartition", number, func(ctx context.Context, fsys *vfs.FS) error {
		_, err := admin.Repartition(ctx, fsys, partitions, &admin.RepartitionOptions{Options: w.adminOptions(), Target: admin.Target{Apply: true}})
		return err
	})
	if stands {
		w.rewritten(batch, partitions)
	}
}

// canConvert is false where that would need RocksDB, whose threads would cost the seed its exact replay.
func (w *world) canConvert() bool { return w.layout == checkpoint.Spark || w.rocksDB }

func conversionTo(layout checkpoint.Layout) string { return "conversion to " + string(layout) }

func (w *world) convert() {
	opts := &admin.ConvertOptions{Options: w.adminOptions(), Target: admin.Target{Apply: true}, Layout: checkpoint.Packed}
	if w.layout == checkpoint.Packed {
		opts.Layout = checkpoint.Spark
	}
	if w.rocksDB {
		opts.Engine = rocksdb.Engine()
	}
	batch, stands := w.apply(conversionTo(opts.Layout), int64(len(w.history)), func(ctx context.Context, fsys *vfs.FS) error {
		_, err := admin.Convert(ctx, fsys, opts)
		return err
	})
	if stands {
		w.layout, w.shed = opts.Layout, batch.Number
		w.rewritten(batch, w.partitions)
	}
}

// rewritten takes in a batch that has read no input, and holds the rows of the one before.
func (w *world) rewritten(batch checkpoint.Committed, partitions int) {
	number := batch.Number
	commit, err := w.readCommit(commitName(number))
	w.must(err)
	if commit.Packed != (w.layout == checkpoint.Packed) {
		w.failf("a rewrite's commits/%d is not of the layout %s", number, w.layout)
	}
	old, position := w.before(number)
	reached := batch.End
	if batch.Abandoned { // as when no input was ever read
		reached = batch.Start
	}
	if batch.Partitions != partitions || !slices.Equal(reached, position) {
		w.failf("a rewrite into %d partitions at %q committed %v", partitions, position, fmt.Sprint(batch.Info))
	}
	e := &entry{attempt: &attempt{info: batch.Info, state: state{}, abandons: batch.Abandoned}, ids: idsOf(batch), packed: commit.Packed}
	for _, id := range w.storeIDs(partitions) {
		e.state[id] = rows{}
	}
	for id, store := range old {
		for name, value := range store {
			_, key, _ := strings.Cut(name, "/")
			e.state[stateengine.StoreID{Operator: id.Operator, Partition: w.partitionOf(key, partitions)}][name] = value
		}
	}
	w.outdate()
	w.history, w.partitions, w.reshaped = append(w.history, e), partitions, number
	w.reached = max(w.reached, len(w.history))
}
