package checkpoint_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// stall runs batches until a call is paused. The function that it returns wakes
// the writer, and gives the error that stops it.
func (w *writer) stall(fault faultfs.Fault, gate *faultfs.Gate) (wake func() error) {
	w.t.Helper()
	w.faults.Add(fault)
	stopped := make(chan error, 1)
	go func() {
		var err error
		for i := 0; i < 50 && err == nil; i++ {
			err = w.step()
		}
		stopped <- err
	}()
	select {
	case <-gate.Reached():
	case err := <-stopped:
		w.t.Fatalf("the writer stopped before the pause: %v", err)
	}
	return func() error {
		gate.Release()
		return <-stopped
	}
}

// A commit lands unanswered. Before its writer looks, a successor adopts it,
// retention deletes it, and another zombie's entry takes the name.
func TestAFencedWriterNeverRulesItsCommitOut(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk := mem.New(nil)
		zombie := open(t, disk, small()).run(2)
		zombie.faults.Add(faultfs.LoseReply(faultfs.Create, "commits/2"))
		wake := zombie.stall(faultfs.Pause(faultfs.Stat, "commits/2"))
		open(t, disk, small()).run(12)
		must(t, disk.WriteFile(t.Context(), "commits/2", []byte("another zombie's")))
		err := wake()
		wantError(t, err, stateengine.ErrFenced)
		wantError(t, err, vfs.ErrUnknownOutcome)
	})
}

func TestTheEpochIsCheckedAfterTheTrimming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := mem.New(nil)
		zombie := open(t, disk, smallInSparks()).run(6)
		pause, gate := faultfs.Pause(faultfs.Remove, "commits/*")
		zombie.faults.Add(pause)
		batch, committed := zombie.prepared(), make(chan error)
		go func() { committed <- batch.Commit(t.Context()) }()
		<-gate.Reached()
		synctest.Wait()
		open(t, disk, smallInSparks())
		gate.Release()
		wantError(t, <-committed, stateengine.ErrFenced)
	})
}

// A writer stalls before creating a commit. A successor commits that batch and
// more, and retention deletes the entry, so that the stalled create succeeds.
func TestB4_RetentionDoesNotReopenABatch(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk := mem.New(nil)
		zombie := open(t, disk, small()).run(2)
		wake := zombie.stall(faultfs.Pause(faultfs.Create, "commits/2"))
		successor := open(t, disk, small()).run(12)
		if slices.Contains(files(t, disk, "commits"), "commits/2") {
			t.Fatal("retention has not deleted commits/2")
		}
		err := wake()
		wantError(t, err, stateengine.ErrFenced)
		wantError(t, err, vfs.ErrUnknownOutcome)
		_, err = zombie.Begin(t.Context(), nextNumber)
		wantError(t, err, stateengine.ErrFenced)

		_, err = checkpoint.At(t.Context(), disk, 2)
		wantError(t, err, checkpoint.ErrNoBatch)
		checkLatest(t, disk, 14)
		if successor.run(3); slices.Contains(files(t, disk, "commits"), "commits/2") {
			t.Error("the litter was never collected")
		}
	})
}

// The old writer stalls at each of its calls in turn, for a successor's whole
// retention window or for none of its batches.
func TestZombieAtEveryCall(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		measured := open(t, mem.New(nil), small()).run(5)
		before := measured.faults.Calls()
		for n := range (measured.run(3).faults.Calls() - before) * 9 / 10 {
			for _, lead := range []int{0, 9} {
				synctest.Test(t, func(t *testing.T) { outliveZombie(t, small, n, lead) })
			}
		}
	})
}

func outliveZombie(t *testing.T, small func() *checkpoint.Options, stallsAfter, lead int) {
	disk := mem.New(nil)
	zombie := open(t, disk, small()).run(5)
	pause, gate := faultfs.Pause(faultfs.Any, "*")
	wake := zombie.stall(pause.After(stallsAfter), gate)
	synctest.Wait() // for calls that ran beside the one that is paused
	successor := open(t, disk, small()).run(lead)
	wantError(t, wake(), stateengine.ErrFenced)

	must(t, successor.step())
	last, _ := successor.run(1).Last()
	for number := last.Number - 2; number <= last.Number; number++ {
		batch, err := checkpoint.At(t.Context(), disk, number)
		must(t, err)
		checkBatch(t, disk, batch, int(number)+1)
	}
}

func TestSuccessorAdoptsWhatItLoses(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk := mem.New(nil)
		wake := open(t, disk, small()).run(2).stall(faultfs.Pause(faultfs.Create, "offsets/2"))
		second := open(t, disk, small())
		wantError(t, wake(), stateengine.ErrFenced)
		batch, err := second.Begin(t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{"another plan"}, nil })
		if must(t, err); !batch.Repeat || batch.End[0] != "3" {
			t.Fatalf("the batch is %+v, want the late plan repeated", batch)
		}
		batch.Abort()

		wake = second.stall(faultfs.Pause(faultfs.Create, "commits/2"))
		third := open(t, disk, small())
		batch = third.prepared()
		wantError(t, wake(), stateengine.ErrFenced)
		must(t, batch.Commit(t.Context()))
		third.run(2)
		checkLatest(t, disk, 5)
	})
}

func TestRewindVoidsALateFloorUntilItIsCancelled(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, ctx := mem.New(nil), t.Context()
		wake := open(t, disk, small()).run(8).stall(faultfs.Pause(faultfs.Create, "_holdfast/floors/6_*"))
		rewind, err := fence.AcquireRewinding(ctx, disk, fence.Rewind{Batch: 5})
		must(t, err)
		wantError(t, wake(), stateengine.ErrFenced)
		checkLatest(t, disk, 6)

		_, err = fence.AcquireCancelling(ctx, disk, rewind)
		must(t, err)
		checkLatest(t, disk, 10) // with the commit that the fenced writer left
		_, err = checkpoint.At(ctx, disk, 5)
		wantError(t, err, checkpoint.ErrNoBatch)
	})
}

// A delete that stalled could remove a successor's entry of the same name.
func TestWriterNeverDeletesAVoidEntry(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, opts := mem.New(nil), small()
		opts.KeepBatches = 100
		wake := open(t, disk, opts).run(5).stall(faultfs.Pause(faultfs.Create, "commits/5"))
		_, err := fence.AcquireRewinding(t.Context(), disk, fence.Rewind{Batch: 4})
		must(t, err)
		wantError(t, wake(), stateengine.ErrFenced)

		w := open(t, disk, opts)
		for _, void := range []string{"offsets/5", "commits/5"} {
			err := w.step()
			if wantError(t, err, checkpoint.ErrVoidEntry); !strings.Contains(err.Error(), void) {
				t.Errorf("error = %v, want it to name %s", err, void)
			}
			if _, err := disk.Stat(t.Context(), void); err != nil {
				t.Errorf("the writer touched the void entry: %v", err)
			}
			checkLatest(t, disk, 5)
			must(t, disk.Remove(t.Context(), void)) // as repair would
		}
		w.run(2)
		checkLatest(t, disk, 7)
	})
}

func TestFilesAreBoundedAfterManyBatches(t *testing.T) {
	batches := 3000
	if testing.Short() {
		batches = 400
	}
	for name, engine := range map[string]stateengine.Engine{"memory": {}, "rocksdb": rocksdb.Engine()} {
		t.Run(name, func(t *testing.T) {
			if name == "rocksdb" && !rocksdb.Available() {
				testenv.Missing(t, "RocksDB")
			}
			t.Parallel()
			disk, opts := mem.New(nil), &checkpoint.Options{Partitions: 2, Layout: checkpoint.Spark}
			opts.Engine = engine
			w, most := open(t, disk, opts), 0
			for n := range batches {
				if n%50 == 0 { // an attempt that loses
					w.faults.Add(faultfs.Fail(faultfs.Create, fmt.Sprint("commits/", n)).Times(1))
					wantError(t, w.step(), faultfs.ErrInjected)
				}
				w.run(1)
				most = max(most, len(files(t, disk, ".")))
			}
			// Up to 110 batches are kept, and 10 more versions back to a snapshot. Each
			// store has a changelog for each, and a snapshot and an SST for every tenth,
			// with a few more SSTs that those share. All of these have sidecars.
			const bound = 2*111 + 2*2*(121+2*13+8) + 10
			if t.Logf("at most %d files", most); most > bound {
				t.Errorf("%d files, want at most %d", most, bound)
			}
			oldest, err := checkpoint.At(t.Context(), disk, int64(batches-100))
			must(t, err)
			checkBatch(t, disk, oldest, batches-99)
			checkLatest(t, disk, batches)
		})
	}
}
