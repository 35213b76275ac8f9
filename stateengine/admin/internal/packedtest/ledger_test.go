package packedtest_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

func TestMain(m *testing.M) { dt.Main(m) }

// A kind is a way in which a store lies in a packed checkpoint. It is also its operator's number.
type kind int

const (
	inline   kind = iota // its snapshots are parts
	large                // its snapshots are files
	worker               // its changelogs are files too
	wavering             // a worker has it for two inputs in each four
	late                 // it comes at input lateFrom, and has a family and row checksums
	idle                 // only the first input changes it
)

const lateFrom = 7

// A ledger is a program with some kinds of store. Each batch reads the next input, a number
// from 0, and derives a few values from the old ones, so that a lost or repeated batch shows.
type ledger struct {
	name   string
	kinds  []kind
	engine stateengine.Engine
	layout checkpoint.Layout // empty takes the checkpoint's, or the default
	parity int
	// salt gives a fork other values.
	salt string
}

var (
	allKinds = []kind{inline, large, worker, wavering, late, idle}
	small    = ledger{name: "inline", kinds: []kind{inline}}
	mixed    = ledger{name: "mixed", kinds: allKinds}
)

// eachLedger runs a test on stores of one kind, and on all kinds together.
func eachLedger(t *testing.T, test func(*testing.T, ledger)) {
	ledgers := []ledger{
		small, mixed,
		{name: "large", kinds: []kind{large}, engine: rocksdb.Engine()},
		{name: "workers", kinds: []kind{worker, wavering}, engine: rocksdb.Engine()},
	}
	for _, l := range ledgers[:testenv.ByTier(2, 4, 4)] {
		t.Run(l.name, func(t *testing.T) {
			needEngine(t, l.engine)
			test(t, l)
		})
	}
}

// A place is where a row is, whatever its partition.
type place struct {
	kind        kind
	family, key string
}

type rows map[place]string

// A change derives a row's value from its old one, or deletes it.
type change struct {
	place
	deletes bool
}

func (k kind) families() []string {
	if k == late {
		return []string{"default", "extra"}
	}
	return []string{"default"}
}

func (k kind) changes(input int) (changes []change) {
	if (k == late && input < lateFrom) || (k == idle && input > 0) {
		return nil
	}
	keys := []int{input % 5, 10 + input}
	if input == 0 { // enough for every partition
		keys = []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
	}
	for _, family := range k.families() {
		for _, key := range keys {
			changes = append(changes, change{place: place{k, family, strconv.Itoa(key)}})
		}
		if input%3 == 2 {
			changes = append(changes, change{place{k, family, strconv.Itoa(8 + input)}, true})
		}
	}
	return changes
}

func (l ledger) derive(k kind, old string, input int) string {
	value := make([]byte, 4)
	if k == large {
		value = make([]byte, 600)
	}
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, l.salt, old, input))).Read(value) // it never fails
	return string(value)
}

// model returns the rows after an input.
func (l ledger) model(input int) rows { return l.advance(rows{}, 0, input) }

// advance returns the rows after some more inputs.
func (l ledger) advance(before rows, first, last int) rows {
	after := maps.Clone(before)
	for input := first; input <= last; input++ {
		for _, k := range l.kinds {
			for _, c := range k.changes(input) {
				if c.deletes {
					delete(after, c.place)
				} else {
					after[c.place] = l.derive(k, after[c.place], input)
				}
			}
		}
	}
	return after
}

func (l ledger) kindsAt(input int) []kind {
	return slices.DeleteFunc(slices.Clone(l.kinds), func(k kind) bool { return k == late && input < lateFrom })
}

// A running ledger holds the log, and has one worker.
type running struct {
	ledger
	*checkpoint.Checkpoint
	worker *stateengine.DB
}

// open declares the stores that the ledger has at an input.
func (l ledger) open(ctx context.Context, fsys *vfs.FS, input int) (*running, error) {
	var stores []checkpoint.Store
	for _, k := range l.kindsAt(input) {
		store := checkpoint.Store{Operator: int(k)}
		if k == late {
			store.Families, store.RowChecksums = map[string]checkpoint.Schema{"extra": {}}, true
		}
		stores = append(stores, store)
	}
	budget, err := stateengine.NewBudget(512<<10, 0) // with which a part has a snapshot of 1 KiB at most
	if err != nil {
		return nil, err
	}
	opts := stateengine.Options{Engine: l.engine, SnapshotEvery: 3, Parity: l.parity}
	opts.Budget = budget
	r := &running{ledger: l}
	if r.worker, err = stateengine.Open(fsys, &opts); err != nil {
		return nil, err
	}
	log := &checkpoint.Options{Options: opts, Layout: l.layout, KeepBatches: 4}
	if _, err := checkpoint.Latest(ctx, fsys); errors.Is(err, checkpoint.ErrNoBatch) {
		log.Partitions = 2
	}
	if r.Checkpoint, err = checkpoint.Open(ctx, fsys, stores, log); err != nil {
		return nil, errors.Join(err, r.worker.Close())
	}
	r.worker.PauseMaintenance()
	r.DB().PauseMaintenance()
	return r, nil
}

func (r *running) close(ctx context.Context) error {
	return errors.Join(r.worker.Close(), r.Close(ctx))
}

// lastInput returns the newest that is committed, or -1.
func (r *running) lastInput() int {
	last, ok := r.Last()
	if !ok {
		return -1
	}
	input, _ := strconv.Atoi(last.End[0]) // as step wrote it
	return input
}

// step runs one batch, with its maintenance.
func (r *running) step(ctx context.Context) error {
	input := r.lastInput() + 1
	batch, err := r.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) {
		return []string{strconv.Itoa(input)}, nil
	})
	if err != nil {
		return err
	}
	defer batch.Abort()
	kinds := r.kindsAt(input)
	if slices.Equal(batch.Start, batch.End) { // a rewrite's batch, which a rewind has left to run again
		kinds = nil
	}
	for _, k := range kinds {
		for partition := range batch.Partitions {
			if err := r.changeStore(ctx, batch, stateengine.StoreID{Operator: int(k), Partition: partition}, input); err != nil {
				return err
			}
		}
	}
	if err := batch.Commit(ctx); err != nil {
		return err
	}
	return errors.Join(r.worker.Maintain(ctx), r.DB().Maintain(ctx))
}

func (r *running) changeStore(ctx context.Context, batch *checkpoint.Batch, id stateengine.StoreID, input int) error {
	k := kind(id.Operator)
	changes := slices.DeleteFunc(k.changes(input), func(c change) bool {
		partition, _ := checkpoint.Schema{}.Partition([]byte(c.key), batch.Partitions) // any bytes have one
		return partition != id.Partition
	})
	isDelegated := k == worker || (k == wavering && input%4 >= 2)
	if !isDelegated {
		if len(changes) == 0 {
			return nil
		}
		txn, err := batch.Txn(ctx, id)
		if err != nil {
			return err
		}
		return r.apply(txn, changes, input)
	}
	work, err := batch.Delegate(id)
	if err != nil {
		return err
	}
	txn, err := work.Begin(ctx, r.worker)
	if err != nil {
		return err
	}
	defer txn.Abort()
	if err := r.apply(txn, changes, input); err != nil {
		return err
	}
	ref, err := txn.Commit(ctx)
	if err != nil {
		return err
	}
	return batch.Report(ctx, ref)
}

func (l ledger) apply(txn *stateengine.Txn, changes []change, input int) error {
	for _, c := range changes {
		family, err := txn.OpenFamily(c.family)
		if err != nil {
			return err
		}
		old, _, err := family.Get([]byte(c.key))
		switch {
		case err != nil:
		case c.deletes:
			err = family.Delete([]byte(c.key))
		default:
			err = family.Put([]byte(c.key), []byte(l.derive(c.kind, string(old), input)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// runTo runs the program until it has committed an input. It restarts to declare the late store.
func (l ledger) runTo(t *testing.T, fsys *vfs.FS, input int) *vfs.FS {
	t.Helper()
	for _, end := range []int{min(input, lateFrom-1), input} {
		if last, err := checkpoint.Latest(t.Context(), fsys); err == nil {
			if done, _ := strconv.Atoi(last.End[0]); done >= end {
				continue
			}
		}
		r, err := l.open(t.Context(), fsys, end)
		dt.Must(t, err)
		for err == nil && r.lastInput() < end {
			err = r.step(t.Context())
		}
		dt.Must(t, errors.Join(err, r.close(t.Context())))
	}
	return fsys
}

var finished sync.Map // of dt.Files

// written returns a checkpoint that the ledger has brought to an input, which is also its batch.
func (l ledger) written(t *testing.T, input int) dt.Files {
	t.Helper()
	key := fmt.Sprint(l.name, l.layout, l.parity, l.salt, " ", input)
	files, ok := finished.Load(key)
	if !ok {
		files = dt.Read(t, l.runTo(t, dt.Files{}.Mount(t), input))
		finished.Store(key, files)
	}
	return maps.Clone(files.(dt.Files))
}
