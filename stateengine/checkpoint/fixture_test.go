package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// The tests' program reads the numbers 1, 2, 3..., one to a batch. Number n goes
// to partition n % partitions, which appends it to a list. So a lost or
// repeated batch shows.

var (
	oneStore = []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}}
	listKey  = []byte("numbers")
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v", err, want)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("error = %v, want it to mention %q", err, text)
		}
	}
}

func small() *checkpoint.Options {
	return &checkpoint.Options{Options: stateengine.Options{SnapshotEvery: 2}, Partitions: 2, KeepBatches: 3}
}

// smallInSparks is small for a test of what only Spark's layout has.
func smallInSparks() *checkpoint.Options {
	opts := small()
	opts.Layout = checkpoint.Spark
	return opts
}

func eachLayout(t *testing.T, test func(t *testing.T, small func() *checkpoint.Options)) {
	t.Run("packed", func(t *testing.T) { test(t, small) })
	t.Run("spark", func(t *testing.T) { test(t, smallInSparks) })
}

// A writer is one process that holds the log.
type writer struct {
	*checkpoint.Checkpoint
	t      *testing.T
	faults *faultfs.Script
}

func tryOpen(t *testing.T, disk *vfs.FS, stores []checkpoint.Store, opts *checkpoint.Options, faults ...faultfs.Fault) (*writer, error) {
	fsys, script := faultfs.Wrap(disk, faults...)
	c, err := checkpoint.Open(t.Context(), fsys, stores, opts)
	if err == nil {
		c.DB().PauseMaintenance()
		t.Cleanup(func() { must(t, c.Close(t.Context())) }) // which is done by then, so nothing is maintained
	}
	return &writer{c, t, script}, err
}

func open(t *testing.T, disk *vfs.FS, opts *checkpoint.Options) *writer {
	t.Helper()
	w, err := tryOpen(t, disk, oneStore, opts)
	must(t, err)
	return w
}

func nextNumber(_ context.Context, input checkpoint.PlanInput) ([]string, error) {
	if len(input.Start) == 0 {
		return []string{"1"}, nil
	}
	n, err := strconv.Atoi(input.Start[0])
	return []string{strconv.Itoa(n + 1)}, err
}

func storeOf(info checkpoint.Info) stateengine.StoreID {
	n, _ := strconv.Atoi(info.End[0])
	return stateengine.StoreID{Partition: n % info.Partitions}
}

// prepare begins a batch and makes its change.
func (w *writer) prepare(ctx context.Context) (*checkpoint.Batch, error) {
	batch, err := w.Begin(ctx, nextNumber)
	if err != nil {
		return nil, err
	}
	txn, err := batch.Txn(ctx, storeOf(batch.Info))
	if err == nil {
		err = txn.Merge(listKey, []byte(batch.End[0]))
	}
	if err != nil {
		batch.Abort()
	}
	return batch, err
}

func (w *writer) prepared() *checkpoint.Batch {
	w.t.Helper()
	batch, err := w.prepare(w.t.Context())
	must(w.t, err)
	return batch
}

// step runs one batch, with its maintenance.
func (w *writer) step() error {
	batch, err := w.prepare(w.t.Context())
	if err == nil {
		err = batch.Commit(w.t.Context())
	}
	if err == nil {
		_ = w.DB().Maintain(w.t.Context()) // its failures cost no batch
	}
	return err
}

func (w *writer) run(batches int) *writer {
	w.t.Helper()
	for range batches {
		must(w.t, w.step())
	}
	return w
}

// checkBatch checks that a batch's state has each number up to its position once, in order.
func checkBatch(t *testing.T, disk *vfs.FS, batch checkpoint.Committed, upTo int) {
	t.Helper()
	for _, ref := range batch.Stores[:batch.Partitions] {
		var want []string
		for n := 1; n <= upTo; n++ {
			if n%batch.Partitions == ref.Store.Partition {
				want = append(want, strconv.Itoa(n))
			}
		}
		view, err := stateengine.OpenView(t.Context(), disk, ref, &stateengine.ViewOptions{ReadOptions: stateengine.ReadOptions{DisableRepair: true}})
		must(t, err)
		got, _, err := view.Get(listKey)
		must(t, errors.Join(err, view.Close()))
		if string(got) != strings.Join(want, ",") {
			t.Fatalf("batch %d left %q in %s, want %q", batch.Number, got, ref.Store, want)
		}
	}
}

func checkLatest(t *testing.T, disk *vfs.FS, upTo int) {
	t.Helper()
	latest, err := checkpoint.Latest(t.Context(), disk.ReadOnly())
	must(t, err)
	if latest.End[0] != fmt.Sprint(upTo) {
		t.Fatalf("batch %d ends at %q, want %d", latest.Number, latest.End, upTo)
	}
	checkBatch(t, disk, latest, upTo)
}

func files(t *testing.T, disk *vfs.FS, dir string) (names []string) {
	t.Helper()
	for info, err := range disk.List(t.Context(), dir, &vfs.ListOptions{Recursive: true}) {
		must(t, err)
		names = append(names, info.Name)
	}
	return names
}
