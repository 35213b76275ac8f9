package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestRepeatHasTheStoredInputAndTimes(t *testing.T) {
	disk, opts, now := mem.New(nil), small(), time.UnixMilli(5000).UTC()
	opts.Now = func() time.Time { return now }
	w := open(t, disk, opts)
	first := w.prepared()
	first.AdvanceWatermark(time.UnixMilli(700))
	first.AdvanceWatermark(time.UnixMilli(600))
	must(t, first.Commit(t.Context()))

	now = time.UnixMilli(4000) // the clock goes back
	began := w.prepared()
	began.AdvanceWatermark(time.UnixMilli(900))
	want := checkpoint.Info{
		QueryID: first.QueryID, Number: 1, Start: []string{"1"}, End: []string{"2"},
		Timestamp: first.Timestamp, Watermark: time.UnixMilli(700), Partitions: 2,
	}
	began.Abort()
	now = time.UnixMilli(9000)
	for _, w := range []*writer{w, open(t, disk, opts)} {
		again, err := w.Begin(t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) { return nil, errors.New("planned again") })
		must(t, err)
		if diff := cmp.Diff(want, began.Info) + cmp.Diff(want, again.Info); diff != "" || began.Repeat || !again.Repeat {
			t.Errorf("Repeat is %t and then %t, and (-want +got):\n%s", began.Repeat, again.Repeat, diff)
		}
	}
}

func TestPlanThatFailsWritesNothing(t *testing.T) {
	disk := mem.New(nil)
	w := open(t, disk, small())
	_, err := w.Begin(t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) { return nil, io.EOF })
	wantError(t, err, io.EOF)
	for _, end := range [][]string{nil, {""}, {"two\nlines"}, {"\xff"}} {
		_, err := w.Begin(t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) { return end, nil })
		wantError(t, err, vfs.ErrInvalid)
	}
	if written := files(t, disk, "offsets"); len(written) > 0 {
		t.Errorf("wrote %q", written)
	}
	w.run(1)
}

func TestAbandonedBatchIsPlannedAnew(t *testing.T) {
	disk := mem.New(nil)
	open(t, disk, small()).run(2).prepared()
	w := open(t, disk, small())
	batch := w.prepared()
	batch.AdvanceWatermark(time.UnixMilli(900))
	must(t, batch.Abandon(t.Context()))
	last, _ := w.Last()
	if checkBatch(t, disk, last, 2); !last.Abandoned {
		t.Errorf("batch %d is not marked as abandoned", last.Number)
	}
	next := open(t, disk, small()).prepared()
	if next.Number != 3 || next.Repeat || next.Start[0] != "2" || next.Watermark.UnixMilli() != 0 {
		t.Errorf("the next batch is %+v, want a new one from where the abandoned one started", next.Info)
	}
	must(t, next.Commit(t.Context()))
	checkLatest(t, disk, 3)
}

func TestMisuseOfABatch(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	w := open(t, disk, small())
	batch := w.prepared()
	_, err := w.Begin(ctx, nextNumber)
	wantError(t, err, vfs.ErrInvalid, "open batch")
	wantError(t, w.Preload(ctx), vfs.ErrInvalid, "open batch")
	for _, id := range []stateengine.StoreID{{Partition: 2}, {Partition: -1}, {Operator: 1}, {Name: "other"}} {
		_, err = batch.Txn(ctx, id)
		wantError(t, err, vfs.ErrInvalid)
	}
	txn, err := batch.Txn(ctx, storeOf(batch.Info))
	must(t, err)
	txn.Abort()
	wantError(t, batch.Commit(ctx), checkpoint.ErrIncomplete)

	next := w.prepared()
	batch.Abort()
	wantError(t, batch.Commit(ctx), stateengine.ErrDone)
	must(t, next.Commit(ctx))
	checkLatest(t, disk, 1)
	must(t, w.Close(ctx))
	_, err = w.Begin(ctx, nextNumber)
	wantError(t, err, vfs.ErrClosed)
}

func TestBatchLoadsOnlyTheStoresThatItTouches(t *testing.T) {
	disk, opts := mem.New(nil), &checkpoint.Options{Partitions: 20}
	open(t, disk, opts).run(2)
	if m := open(t, disk, opts).run(3).DB().Metrics(); m.Loads != 3 || m.Commits != 3*20 {
		t.Errorf("%d loads and %d commits, want 3 and 60", m.Loads, m.Commits)
	}
	checkLatest(t, disk, 5)
}

func TestOwnCommitThatLandsLateIsAdopted(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk := mem.New(nil)
		w := open(t, disk, small()).run(2)
		w.faults.Add(faultfs.LandLate(faultfs.Create, "commits/2"))
		wantError(t, w.prepared().Commit(t.Context()), vfs.ErrUnknownOutcome)
		w.faults.Clear()
		again := w.prepared()
		must(t, w.faults.Land(t.Context()))
		must(t, again.Commit(t.Context()))
		checkLatest(t, disk, 3)
		w.run(2)
		checkLatest(t, disk, 5)
	})
}

// Every call of a workload that takes snapshots and trims meets each fault in
// turn. The program then carries on, or is started again.
func TestFaultAtEveryCall(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		const batches = 8
		healthy := open(t, mem.New(nil), small()).run(batches)
		calls, stride := healthy.faults.Calls(), 1
		if testing.Short() {
			stride = 7
		}
		for name, fault := range map[string]func(vfs.Op, string) faultfs.Fault{
			"crash": faultfs.Crash, "crash after": faultfs.CrashAfter, "fail": faultfs.Fail, "lose reply": faultfs.LoseReply, "land late": faultfs.LandLate,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				fired := 0
				for n := 1; n <= calls; n += stride {
					fired += min(1, runUnderFault(t, small, batches, fault(faultfs.Any, "*").Nth(n)))
				}
				if fired < calls/stride*9/10 {
					t.Errorf("the fault fired in %d runs, for %d calls", fired, calls/stride)
				}
			})
		}
	})
}

func runUnderFault(t *testing.T, small func() *checkpoint.Options, batches int, fault faultfs.Fault) (fired int) {
	disk := mem.New(nil)
	w, _ := tryOpen(t, disk, oneStore, small(), fault) // a failed start is made again below
	script, acknowledged := w.faults, int64(-1)
	for tries := 0; acknowledged < int64(batches-1); tries++ {
		if w.Checkpoint == nil || w.faults.Crashed() {
			w = open(t, disk, small())
			if last, ok := w.Last(); acknowledged >= 0 && (!ok || last.Number < acknowledged) {
				t.Fatalf("batch %d was acknowledged, and the restart found %d", acknowledged, last.Number)
			}
		}
		if err := w.step(); errors.Is(err, vfs.ErrCorrupt) || tries > batches+2 {
			t.Fatalf("try %d: %v", tries, err)
		} else if last, ok := w.Last(); ok {
			acknowledged = last.Number
		}
	}
	must(t, script.Land(t.Context()))
	checkLatest(t, disk, int(acknowledged)+1)
	open(t, disk, small()).run(1)
	checkLatest(t, disk, int(acknowledged)+2)
	return script.Fired()
}

func TestPlanIsGivenTheContextAndTheBatch(t *testing.T) {
	w := open(t, mem.New(nil), small()).run(2)
	_, err := w.Begin(t.Context(), nil)
	wantError(t, err, vfs.ErrInvalid, "Plan")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err = w.Begin(ctx, func(ctx context.Context, input checkpoint.PlanInput) ([]string, error) {
		if input.Number != 2 || fmt.Sprint(input.Start) != "[2]" {
			t.Errorf("the plan was given %+v, want batch 2 from [2]", input)
		}
		cancel()
		return nil, ctx.Err()
	})
	wantError(t, err, context.Canceled)
	w.run(1)
}

func TestCheckpointWithoutStoresKeepsItsOffsets(t *testing.T) {
	disk := mem.New(nil)
	for range 6 {
		declared(t, disk).idle()
	}
	if last, _ := declared(t, disk).Last(); last.Number != 5 || last.End[0] != "6" {
		t.Errorf("the last batch is %+v", last)
	}
	wantSound(t, disk)
}
