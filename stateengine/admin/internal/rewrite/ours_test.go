package rewrite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/typed"
	"github.com/holdfast/holdfast/vfs"
)

// A shop is a program with every kind of typed state, and a store of opaque keys.
type shop struct {
	t      *testing.T
	op     *typed.Operator[string]
	visits *typed.Value[string, int64]
	cart   *typed.List[string, string]
	seen   *typed.Map[string, int64, bool]
	timers *typed.Timers[string]
	cp     *checkpoint.Checkpoint
}

const customers = 12

func openShop(t *testing.T, fsys *vfs.FS, opts checkpoint.Options) (*shop, error) {
	ttl := &typed.VariableOptions{TTL: time.Hour}
	s := &shop{t: t, op: typed.NewOperator[string](0, &typed.OperatorOptions{RowChecksums: true})}
	s.visits, s.cart = typed.NewValue[int64](s.op, "visits", ttl), typed.NewList[string](s.op, "cart", ttl)
	s.seen, s.timers = typed.NewMap[int64, bool](s.op, "seen", ttl), typed.NewEventTimers(s.op)
	store, err := s.op.Store()
	must(t, err)
	if s.cp, err = checkpoint.Open(t.Context(), fsys, []checkpoint.Store{store, {Operator: 1}}, &opts); err == nil {
		t.Cleanup(func() { _ = s.cp.Close(context.Background()) })
	}
	return s, err
}

// batch checks that each customer has the state of every batch so far, and adds to it.
func (s *shop) batch() error {
	t, ctx := s.t, s.t.Context()
	var done int64
	batch, err := s.cp.Begin(ctx, func(_ context.Context, input checkpoint.PlanInput) (_ []string, err error) {
		if len(input.Start) > 0 {
			done, err = strconv.ParseInt(input.Start[0], 10, 64)
		}
		return []string{fmt.Sprint(done + 1)}, err
	})
	if err != nil {
		return err
	}
	defer batch.Abort()
	state, err := s.op.Begin(ctx, batch)
	must(t, err)
	for i := range customers {
		name := fmt.Sprint("customer-", i)
		key, err := state.Key(ctx, name)
		must(t, err)
		visits, _, visitsErr := s.visits.Get(key)
		cart, cartErr := s.cart.Get(key)
		_, seen, seenErr := s.seen.Get(key, 0)
		timers, timersErr := s.timers.Get(key)
		partition, placeErr := checkpoint.Schema{}.Partition([]byte(name), s.cp.Partitions())
		txn, txnErr := batch.Txn(ctx, stateengine.StoreID{Operator: 1, Partition: partition})
		must(t, errors.Join(visitsErr, cartErr, seenErr, timersErr, placeErr, txnErr))
		opaque, _, err := txn.Get([]byte(name))
		must(t, err)
		if got := []int64{visits, int64(len(cart)), int64(len(timers)), int64(len(opaque))}; slices.Min(got) != done || slices.Max(got) != done || seen != (done > 0) {
			t.Fatalf("after %d batches %s has %v and %t", done, name, got, seen)
		}
		must(t, errors.Join(s.visits.Set(key, visits+1), s.cart.Append(key, "a,b"), s.seen.Set(key, done, true),
			s.timers.Set(key, time.Unix(done+1, 0)), txn.Put([]byte(name), append(opaque, 'x'))))
	}
	return batch.Commit(ctx)
}

func runShop(t *testing.T, fsys *vfs.FS, opts checkpoint.Options, batches int) *vfs.FS {
	t.Helper()
	s, err := openShop(t, fsys, opts)
	must(t, err)
	for range batches {
		must(t, s.batch())
	}
	must(t, s.cp.Close(t.Context()))
	return fsys
}

func TestOurTypedStateOnEitherEngine(t *testing.T) {
	for _, l := range []checkpoint.Layout{checkpoint.Spark, checkpoint.Packed} {
		t.Run(string(l), func(t *testing.T) { repartitionTypedState(t, l) })
	}
}

func repartitionTypedState(t *testing.T, l checkpoint.Layout) {
	writers, runner := []stateengine.Engine{{}, engine()}, engine()
	if testing.Short() {
		writers, runner = writers[:1], writers[0]
	}
	for _, writer := range writers {
		opts := checkpoint.Options{Layout: l, Partitions: 3, KeepBatches: 3, Options: stateengine.Options{Engine: runner, SnapshotEvery: 2}}
		fsys := runShop(t, mem.New(nil), opts, 8)
		for _, opts.Partitions = range []int{4, 2} {
			rows, dst := rowsOf(t, fsys), mem.New(nil)
			repartition(t, fsys, opts.Partitions, &admin.RepartitionOptions{Target: admin.Target{To: dst, Engine: writer}})
			repartition(t, fsys, opts.Partitions, &admin.RepartitionOptions{Target: admin.Target{Apply: true, Engine: writer}})
			for _, changed := range []*vfs.FS{dst, fsys} {
				wantState(t, changed, opts.Partitions, rows)
				for _, batches := range []int{1, 7} { // the second takes retention past the change
					runShop(t, changed, opts, batches)
					wantState(t, changed, opts.Partitions, rowsOf(t, changed))
				}
			}
		}
		_, err := admin.Undo(t.Context(), fsys, &admin.UndoOptions{Apply: true, Change: 2})
		wantRefusal(t, err, "can no longer be undone")
	}
}

func TestARunningWriterIsFenced(t *testing.T) {
	fsys := mem.New(nil)
	running, err := openShop(t, fsys, checkpoint.Options{Partitions: 2})
	must(t, err)
	must(t, running.batch())
	rows := rowsOf(t, fsys)
	repartition(t, fsys, 3, inPlace())
	if err := running.batch(); !errors.Is(err, stateengine.ErrFenced) {
		t.Errorf("the old writer's next batch: %v, want ErrFenced", err)
	}
	wantState(t, fsys, 3, rows)
}

func TestSelfPlacedKeysAreRefused(t *testing.T) {
	fsys := mem.New(nil)
	cp, err := checkpoint.Open(t.Context(), fsys, []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}}, nil)
	must(t, err)
	batch, err := cp.Begin(t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{"1"}, nil })
	must(t, err)
	must(t, errors.Join(batch.Commit(t.Context()), cp.Close(t.Context())))
	_, err = admin.Repartition(t.Context(), fsys.ReadOnly(), 7, inPlace())
	wantRefusal(t, err, "itself")
}
