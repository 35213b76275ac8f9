package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// write is a process that holds the log. It goes on after any error, and for a
// while even after it has been fenced.
func (p *process) write() {
	opts := p.checkpointOptions()
	if p.dice.IntN(5) == 0 {
		db, err := stateengine.Open(p.fsys, &opts.Options)
		if !p.judge("open a standby", err) {
			return
		}
		defer func() { p.judge("close", db.Close()) }()
		opts.DB, opts.Options = db, stateengine.Options{}
		p.preload(db)
	}
	c, err := checkpoint.Open(p.ctx, p.fsys, p.declarations(), opts)
	if !p.judge("open", err) {
		return
	}
	p.holdsLog = true
	for left := 5 + p.dice.IntN(60); left > 0 && p.pause("batch", nil); left-- {
		if err := p.runBatch(c); !p.judge("batch", err) && errors.Is(err, stateengine.ErrFenced) {
			left = min(left, 2)
		}
	}
	p.judgeMaintenance(c.Close(p.ctx))
}

// judgeMaintenance lets maintenance fail in any way but by a false claim of damage.
func (p *process) judgeMaintenance(err error) {
	if errors.Is(err, vfs.ErrCorrupt) || p.calm && len(p.rotten) == 0 {
		p.judge("maintain", err)
	}
}

func (p *process) preload(db *stateengine.DB) {
	for range 2 {
		batch, _, ok := p.lookUp(p.ctx, latest)
		for i := 0; ok && i < len(batch.Stores); i++ {
			p.judge("preload", db.Preload(p.ctx, batch.Stores[i]))
		}
	}
}

// calmBatches is enough for retention to pass all that was there before.
func (s scenario) calmBatches() int {
	const periodByCost = 10
	return 2*s.keepBatches + 2*cmp.Or(s.snapshotEvery, periodByCost) + 2
}

func (p *process) writeCalmly(batches int) {
	c, err := checkpoint.Open(p.ctx, p.fsys, p.declarations(), p.checkpointOptions())
	if !p.judge("open", err) {
		return
	}
	for left := batches; left > 0 && p.judge("batch", p.runBatch(c)); left-- {
		p.judgeMaintenance(c.DB().AwaitMaintenance(p.ctx))
		p.pause("batch", nil)
	}
	p.judgeMaintenance(c.Close(p.ctx))
}

func (p *process) runBatch(c *checkpoint.Checkpoint) error {
	ctx, cancel := p.operation()
	defer cancel()
	end := []string{fmt.Sprint(p.name, "@", p.now.Load())}
	batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return end, nil })
	if err != nil {
		return err
	}
	defer batch.Abort()
	if batch.Repeat == slices.Equal(batch.End, end) {
		p.failf("%s planned %q, and got %q with Repeat %t", p.name, end, batch.End, batch.Repeat)
	}
	if p.outdated {
		return stateengine.ErrFenced // the model has forgotten its history
	}
	a := p.began(batch)
	if a == nil {
		return nil
	}
	batch.AdvanceWatermark(time.UnixMilli(a.id))
	for _, id := range p.storeIDs(batch.Partitions) {
		switch choice := p.dice.IntN(4); {
		case p.idles:
		case p.calm || choice > 0 && (p.workers == 0 || choice == 1):
			err = p.changeHere(ctx, c.DB(), batch, a, id)
		case choice > 0:
			err = p.delegate(ctx, batch, a, id)
		}
		if err != nil {
			return err
		}
	}
	finish := batch.Commit
	switch choice := p.dice.IntN(30); {
	case !p.pause("commit", nil) || !p.calm && choice == 0:
		return nil
	case !p.calm && choice == 1:
		a.state, a.abandons, a.delegated, finish = a.from, true, false, batch.Abandon
	}
	a.published = true
	err = finish(ctx)
	p.finished(a, err)
	return err
}

func (p *process) changeHere(ctx context.Context, db *stateengine.DB, batch *checkpoint.Batch, a *attempt, id stateengine.StoreID) error {
	before := db.Metrics()
	txn, err := batch.Txn(ctx, id)
	if err == nil {
		a.state[id], err = p.change(txn, id, batch.Partitions, a.state[id], p.dice)
	}
	if err == nil {
		p.noteIfRemote(db, before)
	}
	return err
}

// A job is a store's share of a batch, for whichever worker takes it.
type job struct {
	checkpoint.Work
	rows rows // before, and then after
	dice *rand.Rand
	ref  stateengine.Ref // zero if the job failed
	done bool
}

// delegate sends work out again if the answer is slow or bad. The worker that
// was given up on carries on.
func (p *process) delegate(ctx context.Context, batch *checkpoint.Batch, a *attempt, id stateengine.StoreID) error {
	work, err := batch.Delegate(id)
	if err != nil {
		return err
	}
	const tries, patience = 3, 150
	for range tries {
		j := &job{Work: work, rows: a.state[id], dice: rand.New(rand.NewPCG(p.dice.Uint64(), 0))}
		p.mu.Lock()
		p.jobs = append(p.jobs, j)
		p.mu.Unlock()
		deadline := p.now.Load() + patience
		if !p.pause("await a worker", func() bool { return j.done || p.now.Load() > deadline }) {
			break
		} else if j.ref.ID == "" {
			continue
		}
		a.state[id], a.delegated = j.rows, true
		if err = batch.Report(ctx, j.ref); err == nil {
			p.note(p.name, "work reported", "")
		}
		return err
	}
	return fmt.Errorf("no worker answered: %w", context.Canceled)
}

// work is a process that holds stores for whichever writer asks.
func (p *process) work() {
	opts := p.engineOptions()
	db, err := stateengine.Open(p.fsys, &opts)
	if !p.judge("open", err) {
		return
	}
	var tasks sync.WaitGroup
	for p.pause("await work", func() bool { return len(p.jobs) > 0 }) {
		j := p.jobs[0]
		p.jobs = slices.Delete(p.jobs, 0, 1)
		tasks.Go(func() {
			p.judge("work", p.doJob(db, j))
			j.done = true
		})
	}
	tasks.Wait()
	p.judge("close", db.Close())
}

func (p *process) doJob(db *stateengine.DB, j *job) error {
	txn, err := j.Begin(p.ctx, db)
	if err != nil {
		return err
	}
	defer txn.Abort()
	if j.rows, err = p.change(txn, j.From.Store, j.Batch.Partitions, j.rows, j.dice); err == nil && p.pause("commit "+j.From.Store.String(), nil) {
		j.ref, err = txn.Commit(p.ctx)
	}
	return err
}

// read is a process that looks at the checkpoint while it is being written.
func (p *process) read() {
	for {
		until := p.now.Load() + p.dice.Int64N(150)
		if !p.pause("read", func() bool { return p.now.Load() > until }) {
			return
		}
		ctx, cancel := p.operation()
		switch choice := p.dice.IntN(12); {
		case len(p.history) == 0 || choice > 2:
			p.readBatch(ctx)
		case choice == 0 || !p.operators || p.rocksDB:
			p.verifyLive(ctx)
		case choice == 1:
			p.copyLive(ctx)
		default:
			p.judgeCommand("collect", p.collect(ctx, p.fsys))
		}
		cancel()
	}
}

func (p *process) readBatch(ctx context.Context) {
	batch, want, ok := p.lookUp(ctx, oneOf(p.dice, latest, max(0, int64(len(p.history)-p.dice.IntN(p.keepBatches+3)))))
	if !ok || batch.Number < p.reshaped {
		return
	}
	ref := oneOf(p.dice, batch.Stores...)
	opts := &stateengine.ViewOptions{ReadOptions: p.readOptions(), Lazy: p.dice.IntN(2) == 0}
	opts.DisableRepair = p.dice.IntN(2) == 0
	if p.judge("view", p.compareView(ctx, p.fsys, ref, opts, want[ref.Store])) {
		p.note(p.name, "view read", "")
	}
}

const latest int64 = -1

// lookUp returns a batch with the state that it should have.
func (p *process) lookUp(ctx context.Context, number int64) (batch checkpoint.Committed, _ state, ok bool) {
	var err error
	newest := int64(len(p.history)) - 1
	if number == latest {
		batch, err = checkpoint.Latest(ctx, p.fsys)
	} else {
		batch, err = checkpoint.At(ctx, p.fsys, number)
	}
	switch {
	case errors.Is(err, checkpoint.ErrNoBatch):
		if number == latest && newest >= 0 || p.floor <= number && number <= newest {
			p.failf("lost batch: %s asked for %d, with batches %d to %d retained: %v", p.name, number, p.floor, newest, err)
		}
	case !p.judge("look up", err):
	case number == latest && batch.Number < newest || number != latest && batch.Number != number:
		p.failf("lost batch: %s asked for %d and got %d, with %d committed before it asked", p.name, number, batch.Number, newest)
	default:
		return batch, p.judgeBatch(p.name, batch), true
	}
	return batch, nil, false
}

// verifyLive may fail to look, and must not mistake a running query for damage.
func (p *process) verifyLive(ctx context.Context) {
	// Stores, and the snapshots that share an SST, wait for each other on a
	// mutex, which the scheduler would take for work in progress.
	quick := p.dice.IntN(2) == 0 || p.rocksDB
	report, err := admin.Verify(ctx, p.fsys, &admin.VerifyOptions{Options: p.adminOptions(), Quick: quick})
	if p.judge("verify", err) {
		p.judgeReport(p.name, report)
		p.note(p.name, "verified live: "+string(report.Status), "")
	}
}
