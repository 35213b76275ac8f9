package rewrite_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func isWrite(c faultfs.Call) bool { return c.Op == faultfs.Create || c.Op == faultfs.Remove }

// afterEachWrite runs a command on copies of start, killing it after its first write,
// then its second, and so on. check gets what each distinct kill left. -short
// tries every fifth.
func afterEachWrite(t *testing.T, start *vfs.FS, command func(*vfs.FS) error, check func(left *vfs.FS)) {
	t.Helper()
	var before []string
	stride := 1
	if testing.Short() {
		stride = 5
	}
	for n := 1; ; n += stride {
		disk := copyOf(t, start)
		fsys, script := faultfs.Wrap(disk, faultfs.CrashAfter(faultfs.Any, "*").When(isWrite).Nth(n))
		if err := command(fsys); !script.Crashed() {
			if must(t, err); n < 10 {
				t.Fatalf("the command made only %d writes", n-1)
			}
			return
		}
		if now := layoutOf(t, disk); !slices.Equal(now, before) {
			before = now
			if check(disk); t.Failed() {
				t.Fatalf("after a kill at write %d, which left %v", n, now)
			}
		}
	}
}

func unfinished(t *testing.T, fsys *vfs.FS) bool {
	t.Helper()
	p, err := journal.Unfinished(t.Context(), fsys)
	must(t, err)
	return p != nil
}

// stopsSpark reports whether the newest offsets entry is empty.
func stopsSpark(t *testing.T, fsys *vfs.FS) bool {
	t.Helper()
	newest, empty := -1, false
	for info, err := range fsys.List(t.Context(), "offsets", nil) {
		must(t, err)
		var n int
		if _, err := fmt.Sscanf(info.Name, "offsets/%d", &n); err == nil && n > newest {
			newest, empty = n, info.Size == 0
		}
	}
	return empty
}

// starts are small checkpoints of each format, with the count to give them.
func starts(t *testing.T, each func(t *testing.T, start *vfs.FS, n int)) {
	small := func(t *testing.T, name string, n int) *vfs.FS {
		fsys := mem.New(nil)
		repartition(t, inMemory(t, name), n, into(fsys))
		return fsys
	}
	t.Run("default provider, down", func(t *testing.T) { each(t, small(t, "map-groups", 3), 2) })
	for _, l := range []checkpoint.Layout{checkpoint.Spark, checkpoint.Packed} {
		t.Run("ours, down, "+string(l), func(t *testing.T) {
			each(t, runShop(t, mem.New(nil), checkpoint.Options{Layout: l, Partitions: 2}, 1), 1)
		})
	}
	if rocksdb.Available() && !testing.Short() {
		t.Run("RocksDB in format v2, up", func(t *testing.T) { each(t, small(t, "tws-state-v2", 1), 2) })
	}
}

// quick writes ours with the memory engine, and only what must be with RocksDB.
func quick(t *testing.T, start *vfs.FS, opts *admin.RepartitionOptions) *admin.RepartitionOptions {
	if opts.Parallel = 1; newest(t, start).Commit.Holdfast != nil {
		opts.Engine = admin.Target{}.Engine
	}
	return opts
}

// A repartition is killed after any write. The same command must finish it, another
// count must be refused, and no query may start on a mixture.
func TestF1_KilledAfterEveryWrite(t *testing.T) {
	starts(t, func(t *testing.T, start *vfs.FS, n int) {
		ctx, rows, before, unbroken := t.Context(), rowsOf(t, start), filesOf(t, start), copyOf(t, start)
		opts := quick(t, start, inPlace())
		run := func(fsys *vfs.FS) error { _, err := admin.Repartition(ctx, fsys, n, opts); return err }
		must(t, run(unbroken))
		afterEachWrite(t, start, run, func(left *vfs.FS) {
			if !stopsSpark(t, left) && !cmp.Equal(rowsOf(t, left), rows) {
				t.Error("Spark could start, on other rows")
			}
			undone := copyOf(t, left)
			undo(t, undone)
			wantFiles(t, undone, before)
			if unfinished(t, left) {
				_, err := admin.Repartition(ctx, left, n+4, opts)
				wantRefusal(t, err, "unfinished")
				if _, err := openShop(t, left, checkpoint.Options{}); !errors.Is(err, checkpoint.ErrUnfinishedChange) {
					t.Errorf("our engine's start: %v, want ErrUnfinishedChange", err)
				}
			}
			must(t, run(left))
			if wantState(t, left, n, rows); !slices.Equal(layoutOf(t, left), layoutOf(t, unbroken)) {
				t.Errorf("files (-unbroken +resumed):\n%s", cmp.Diff(layoutOf(t, unbroken), layoutOf(t, left)))
			}
		})
	})
}

func TestUndoKilledAfterEveryWrite(t *testing.T) {
	starts(t, func(t *testing.T, start *vfs.FS, n int) {
		rows, before := rowsOf(t, start), filesOf(t, start)
		repartition(t, start, n, quick(t, start, inPlace()))
		afterEachWrite(t, start, func(fsys *vfs.FS) error {
			_, err := admin.Undo(t.Context(), fsys, &admin.UndoOptions{Apply: true, Change: 1, Options: admin.Options{Parallel: 1}})
			return err
		}, func(left *vfs.FS) {
			if !stopsSpark(t, left) && !cmp.Equal(rowsOf(t, left), rows) {
				t.Error("Spark could start, on other rows")
			}
			if unfinished(t, left) {
				_, err := admin.Repartition(t.Context(), left, n, inPlace())
				wantRefusal(t, err, "undo")
				undo(t, left)
			}
			wantFiles(t, left, before)
		})
	})
}

func TestNewCheckpointKilledAfterEveryWrite(t *testing.T) {
	starts(t, func(t *testing.T, start *vfs.FS, n int) {
		rows, unbroken := rowsOf(t, start), mem.New(nil)
		run := func(dst *vfs.FS, n int) error {
			_, err := admin.Repartition(t.Context(), start, n, quick(t, start, into(dst)))
			return err
		}
		must(t, run(unbroken, n))
		afterEachWrite(t, mem.New(nil), func(dst *vfs.FS) error { return run(dst, n) }, func(left *vfs.FS) {
			if _, begun := filesOf(t, left)["metadata"]; begun && !stopsSpark(t, left) && !cmp.Equal(rowsOf(t, left), rows) {
				t.Error("Spark could start, on other rows")
			}
			if unfinished(t, left) {
				wantRefusal(t, run(left, n+4), "unfinished")
				must(t, run(left, n))
			} else {
				wantRefusal(t, run(left, n), "an earlier run may have finished")
			}
			if wantState(t, left, n, rows); !slices.Equal(layoutOf(t, left), layoutOf(t, unbroken)) {
				t.Errorf("files (-unbroken +resumed):\n%s", cmp.Diff(layoutOf(t, unbroken), layoutOf(t, left)))
			}
		})
	})
}

func runStep(ctx context.Context, fsys *vfs.FS, n int, step admin.Step, partition int) error {
	opts := inPlace()
	opts.Step, opts.Partition = step, partition
	_, err := admin.Repartition(ctx, fsys, n, opts)
	return err
}

// inSteps goes from 2 partitions to 3, as a scheduler would from the start.
func inSteps(ctx context.Context, fsys *vfs.FS) error {
	for _, step := range []struct {
		admin.Step
		count int
	}{{admin.StepPlan, 1}, {admin.StepSplit, 2}, {admin.StepBuild, 3}, {admin.StepCommit, 1}} {
		for partition := range step.count {
			if err := runStep(ctx, fsys, 3, step.Step, partition); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestStepsKilledAfterEveryWrite(t *testing.T) {
	start := inMemory(t, "map-groups")
	rows, alone := rowsOf(t, start), copyOf(t, start)
	repartition(t, alone, 3, inPlace())
	afterEachWrite(t, start, func(fsys *vfs.FS) error { return inSteps(t.Context(), fsys) }, func(left *vfs.FS) {
		must(t, inSteps(t.Context(), left))
		if wantState(t, left, 3, rows); !slices.Equal(layoutOf(t, left), layoutOf(t, alone)) {
			t.Errorf("files (-one process +steps):\n%s", cmp.Diff(layoutOf(t, alone), layoutOf(t, left)))
		}
	})
}

// Only the change that is newest, with no batch since, passes for the same command's work.
func TestARerunOfAFinishedChange(t *testing.T) {
	fsys := runShop(t, mem.New(nil), checkpoint.Options{Partitions: 2}, 1)
	repartition(t, fsys, 3, inPlace())
	before := filesOf(t, fsys)
	if again := repartition(t, fsys.ReadOnly(), 3, inPlace()); !again.AlreadyDone || again.Batch != 1 || again.Partitions != 3 {
		t.Errorf("the second run gave %+v", again)
	}
	_, err := admin.Repartition(t.Context(), fsys, 3, nil)
	wantRefusal(t, err, "3 partitions already")
	wantFiles(t, fsys, before)
	runShop(t, fsys, checkpoint.Options{}, 1)
	_, err = admin.Repartition(t.Context(), fsys, 3, inPlace())
	wantRefusal(t, err, "3 partitions already")

	for run := range 2 {
		done, err := admin.Rewrite(t.Context(), fsys, "once", keepAll(true), applied())
		if must(t, err); done.AlreadyDone != (run == 1) || done.Batch != 3 {
			t.Errorf("run %d gave %+v", run, done)
		}
	}
}

func keepAll(keep bool) func(*admin.Row) (bool, error) {
	return func(*admin.Row) (bool, error) { return keep, nil }
}

func TestAnotherEditUnderTheSameNameIsRefused(t *testing.T) {
	fsys := runShop(t, mem.New(nil), checkpoint.Options{Partitions: 2}, 1)
	dying, _ := faultfs.Wrap(fsys, faultfs.CrashAfter(faultfs.Create, "commits/*"))
	if _, err := admin.Rewrite(t.Context(), dying, "forget", keepAll(true), applied()); !errors.Is(err, faultfs.ErrCrashed) {
		t.Fatalf("got %v, want a crash", err)
	}
	for range 2 { // unfinished, and then finished
		before := filesOf(t, fsys)
		_, err := admin.Rewrite(t.Context(), fsys, "forget", keepAll(false), applied())
		wantRefusal(t, err, "a name of its own")
		wantFiles(t, fsys, before)
		_, err = admin.Rewrite(t.Context(), fsys, "forget", keepAll(true), applied())
		must(t, err)
	}
}

func TestARerunWithAnotherSinkIsRefused(t *testing.T) {
	fsys, sinks := inMemory(t, "map-groups"), map[string]*vfs.FS{"right": mem.New(nil), "wrong": mem.New(nil)}
	for batch := range 5 {
		must(t, sinks["right"].WriteFile(t.Context(), fmt.Sprint("_spark_metadata/", batch), []byte("v1")))
	}
	run := func(fsys *vfs.FS, sink string) error {
		opts := inPlace()
		opts.Sink = &admin.Sink{FS: sinks[sink], URL: "/" + sink}
		_, err := admin.Repartition(t.Context(), fsys, 3, opts)
		return err
	}
	dying, _ := faultfs.Wrap(fsys, faultfs.CrashAfter(faultfs.Create, "offsets/5"))
	if err := run(dying, "right"); !errors.Is(err, faultfs.ErrCrashed) {
		t.Fatalf("got %v, want a crash", err)
	}
	for range 2 { // unfinished, and then finished
		wantRefusal(t, run(fsys, "wrong"), "/right")
		must(t, run(fsys, "right"))
	}
	if wantFiles(t, sinks["wrong"], nil); filesOf(t, sinks["right"])["_spark_metadata/5.compact"] == "" {
		t.Error("the sink has no entry for the new batch")
	}
}

func TestStepsOutOfOrder(t *testing.T) {
	ctx, fsys := t.Context(), inMemory(t, "map-groups")
	wantRefusal(t, runStep(ctx, fsys, 3, admin.StepSplit, 0), "plan step first")
	must(t, runStep(ctx, fsys, 3, admin.StepPlan, 0))
	must(t, runStep(ctx, fsys, 3, admin.StepSplit, 0))
	wantRefusal(t, runStep(ctx, fsys, 3, admin.StepBuild, 0), "split step of partition 1")
	wantRefusal(t, runStep(ctx, fsys, 3, admin.StepCommit, 0), "build step")
	if err := runStep(ctx, fsys, 3, admin.StepSplit, 2); !errors.Is(err, vfs.ErrInvalid) {
		t.Errorf("the split of a partition that is not there: %v, want ErrInvalid", err)
	}
	must(t, inSteps(ctx, fsys))
}

func TestABuildThatOutlivesItsPlanPublishesNothing(t *testing.T) {
	ctx, disk := t.Context(), inMemory(t, "map-groups")
	before := filesOf(t, disk)
	must(t, errors.Join(runStep(ctx, disk, 3, admin.StepPlan, 0), runStep(ctx, disk, 3, admin.StepSplit, 0), runStep(ctx, disk, 3, admin.StepSplit, 1)))
	slow, _ := faultfs.Wrap(disk, faultfs.Hook(faultfs.Stat, "state/0/0/6.snapshot", func(ctx context.Context, _ faultfs.Call) error {
		_, err := admin.Undo(ctx, disk, &admin.UndoOptions{Apply: true, Change: 1})
		return err
	}).Nth(1))
	wantRefusal(t, runStep(ctx, slow, 3, admin.StepBuild, 0), "has ended")
	wantFiles(t, disk, before)
}

// The query was not stopped, and writes its next entry at the worst moments.
func TestAQueryThatStillRunsWins(t *testing.T) {
	for _, at := range []string{"_holdfast/plans/1", "offsets/6", "offsets/5"} {
		disk := inMemory(t, "map-groups")
		want := filesOf(t, disk)
		entry, err := disk.ReadFile(t.Context(), "offsets/4")
		must(t, err)
		fsys, _ := faultfs.Wrap(disk, faultfs.Hook(faultfs.Create, at, func(ctx context.Context, _ faultfs.Call) error {
			return disk.WriteFile(ctx, "offsets/5", entry)
		}))
		_, err = admin.Repartition(t.Context(), fsys, 3, inPlace())
		wantRefusal(t, err, "the logs have moved")
		want["offsets/5"] = filesOf(t, disk)["offsets/5"]
		if wantFiles(t, disk, want); want["offsets/5"] == "" {
			t.Errorf("racing at %s, the query's entry was removed", at)
		}
	}
}

func TestAWrongSnapshotIsNeverCommitted(t *testing.T) {
	disk := inMemory(t, "map-groups")
	before := filesOf(t, disk)
	must(t, runStep(t.Context(), disk, 3, admin.StepPlan, 0))
	other, err := disk.ReadFile(t.Context(), "state/0/0/1.delta")
	must(t, err)
	must(t, disk.WriteFile(t.Context(), "state/0/2/6.snapshot", other))
	if _, err := admin.Repartition(t.Context(), disk, 3, inPlace()); !errors.Is(err, vfs.ErrCorrupt) || filesOf(t, disk)["commits/5"] != "" {
		t.Errorf("got %v, want ErrCorrupt and no commit", err)
	}
	undo(t, disk)
	wantFiles(t, disk, before)
}

func TestADeletedGuardIsRaisedAgain(t *testing.T) {
	disk := inMemory(t, "map-groups")
	must(t, runStep(t.Context(), disk, 3, admin.StepPlan, 0))
	must(t, disk.Remove(t.Context(), "offsets/6"))
	fsys, _ := faultfs.Wrap(disk, faultfs.CrashAfter(faultfs.Create, "*.snapshot"))
	if _, err := admin.Repartition(t.Context(), fsys, 3, inPlace()); !errors.Is(err, faultfs.ErrCrashed) || !stopsSpark(t, disk) {
		t.Errorf("got %v, want a crash that leaves the guard", err)
	}
}

func TestUnfinishedDestinationWithAStrangersFile(t *testing.T) {
	src, disk := inMemory(t, "map-groups"), mem.New(nil)
	dst, _ := faultfs.Wrap(disk, faultfs.CrashAfter(faultfs.Create, "*.snapshot"))
	if _, err := admin.Repartition(t.Context(), src, 3, into(dst)); !errors.Is(err, faultfs.ErrCrashed) {
		t.Fatalf("got %v, want a crash", err)
	}
	must(t, disk.WriteFile(t.Context(), "notes", nil))
	_, err := admin.Repartition(t.Context(), src, 3, into(disk))
	wantRefusal(t, err, "notes")
}
