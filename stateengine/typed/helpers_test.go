package typed_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/stateengine/typed"
	"github.com/holdfast/holdfast/vfs"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// must is for calls that a test is not about.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func onEachEngine(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("memory", func(t *testing.T) { test(t, newRig(t)) })
	t.Run("rocksdb", func(t *testing.T) {
		if !rocksdb.Available() {
			testenv.Missing(t, "RocksDB")
		}
		r := newRig(t)
		r.opts.Engine = rocksdb.Engine()
		test(t, r)
	})
}

// A rig is a checkpoint in memory, with a clock that the test moves.
type rig struct {
	t     *testing.T
	fsys  *vfs.FS
	opts  checkpoint.Options
	cp    *checkpoint.Checkpoint
	nowMs int64
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, fsys: mem.New(nil), nowMs: 1000}
	r.opts.Partitions, r.opts.SnapshotEvery = 3, 4
	r.opts.Now = func() time.Time { return time.UnixMilli(r.nowMs) }
	t.Cleanup(r.close)
	return r
}

func (r *rig) close() {
	if r.cp != nil {
		check(r.t, r.cp.Close(context.WithoutCancel(r.t.Context())))
	}
}

type declarer interface {
	Store() (checkpoint.Store, error)
}

// open restarts the checkpoint, with no local cache.
func (r *rig) open(op declarer) (err error) {
	r.close()
	r.cp, err = checkpoint.Open(r.t.Context(), r.fsys, []checkpoint.Store{must(op.Store())}, &r.opts)
	return err
}

func (r *rig) begin() *checkpoint.Batch {
	return must(r.cp.Begin(r.t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) {
		return []string{strconv.FormatInt(r.nowMs, 10)}, nil
	}))
}

// inBatch commits one batch, in which use has the key "k".
func (r *rig) inBatch(op *typed.Operator[string], use func(*typed.State[string], *typed.Key[string])) {
	r.t.Helper()
	batch := r.begin()
	state := must(op.Begin(r.t.Context(), batch))
	use(state, must(state.Key(r.t.Context(), "k")))
	check(r.t, batch.Commit(r.t.Context()))
}

// eachRow visits what the newest commit has stored.
func (r *rig) eachRow(visit func(partition int, family string, row stateengine.Row)) {
	for partition := range r.opts.Partitions {
		view := must(r.cp.View(r.t.Context(), stateengine.StoreID{Partition: partition}))
		for _, family := range view.Families() {
			for row, err := range must(view.OpenFamily(family)).Scan() {
				check(r.t, err)
				visit(partition, family, row)
			}
		}
		check(r.t, view.Close())
	}
}

func (r *rig) rowCounts() map[string]int {
	counts := map[string]int{}
	r.eachRow(func(_ int, family string, _ stateengine.Row) { counts[family]++ })
	return counts
}
