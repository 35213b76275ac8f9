package checkpoint_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A request is one of those that a start makes beside others.
type request struct {
	op   vfs.Op
	name string
}

var firstTwoTrips = []request{
	{faultfs.List, layout.Plans}, {faultfs.List, layout.State}, {faultfs.List, layout.Epochs}, {faultfs.List, layout.Offsets},
	{faultfs.Open, layout.Metadata}, {faultfs.List, layout.Floors}, {faultfs.List, layout.Commits},
}

// openDelaying opens a checkpoint in a synctest bubble. It holds the nth such request
// until all that do not wait for it have ended, and then runs meanwhile.
func openDelaying(t *testing.T, disk *vfs.FS, r request, nth int, meanwhile func()) (w *writer, err error) {
	t.Helper()
	pause, gate := faultfs.Pause(r.op, r.name)
	done := make(chan struct{})
	go func() {
		defer close(done)
		w, err = tryOpen(t, disk, oneStore, small(), pause.Nth(nth))
	}()
	synctest.Wait()
	select {
	case <-gate.Reached():
	default:
		t.Fatalf("%v was not made %d times", r, nth)
	}
	meanwhile()
	gate.Release()
	<-done
	return w, err
}

func TestRoundTripsOfOtherStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		storage, fsys := newDistant()
		expect := func(what string, trips int64, work func()) {
			if got := storage.costOf(work).trips; got != trips {
				t.Errorf("%s took %d round trips, want %d", what, got, trips)
			}
		}
		var w *writer
		expect("a new checkpoint", 7, func() { w = open(t, fsys, keepingAll()) })
		w.run(2)
		expect("Latest", 4, func() {
			_, err := checkpoint.Latest(ctx, fsys)
			must(t, err)
		})
		standby := &checkpoint.Options{DB: worker(t, fsys)} // open wraps fsys, so the two differ
		expect("a start with a DB on another FS", 10, func() { open(t, fsys, standby) })
		for range 3 {
			_, err := fence.AcquireRewinding(ctx, fsys, fence.Rewind{Batch: 1})
			must(t, err)
		}
		expect("a start after three rewinds", 10, func() { open(t, fsys, keepingAll()) })
	})
}

// The rival begins the query, or carries it on, and its retention passes all that was there.
func TestWriterBetweenTheRequestsOfAStartIsNotDamage(t *testing.T) {
	for _, r := range firstTwoTrips {
		for _, before := range []int{0, 5} {
			synctest.Test(t, func(t *testing.T) {
				disk := mem.New(nil)
				if before > 0 {
					open(t, disk, small()).run(before)
				}
				w, err := openDelaying(t, disk, r, 1, func() { open(t, disk, small()).run(12) })
				if err != nil {
					t.Fatalf("with %v late, after %d batches: %v", r, before, err)
				}
				w.run(1)
				checkLatest(t, disk, before+13)
			})
		}
	}
}

func TestLatestIsNotMisledByALateFloor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := mem.New(nil)
		w := open(t, disk, small()).run(2)
		fsys := stalled(t, disk, faultfs.List, layout.Floors, func() {
			synctest.Wait() // for the listing of the commits
			w.run(12)
		})
		latest, err := checkpoint.Latest(t.Context(), fsys)
		must(t, err)
		if latest.Number != 13 {
			t.Errorf("the latest batch is %d, want 13", latest.Number)
		}
	})
}

// A command has the newest commit out of its place when the start, with its epoch
// taken, asks for the plans. By the time of the answer, the command has finished.
func TestCommitsAreListedOnlyAfterThePlans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, ctx := mem.New(nil), t.Context()
		open(t, disk, small()).run(2)
		commit, err := disk.ReadFile(ctx, "commits/1")
		must(t, err)
		fsys, _ := faultfs.Wrap(disk, faultfs.Hook(faultfs.Create, layout.Numbered(layout.Epochs, 2), func(ctx context.Context, _ faultfs.Call) error {
			return disk.Remove(ctx, "commits/1")
		}))
		w, err := openDelaying(t, fsys, request{faultfs.List, layout.Plans}, 2, func() { must(t, disk.WriteFile(ctx, "commits/1", commit)) })
		must(t, err)
		if last, _ := w.Last(); last.Number != 1 {
			t.Errorf("the writer goes on after batch %d, want 1", last.Number)
		}
	})
}

func TestTheOrderOfRepliesDoesNotPickTheError(t *testing.T) {
	entries := []string{"commits/2", "offsets/2", "offsets/3"} // in the order of blame
	for i, blamed := range entries {
		for _, late := range entries {
			synctest.Test(t, func(t *testing.T) {
				disk := mem.New(nil)
				open(t, disk, small()).run(3).prepared()
				for _, name := range entries[i:] {
					must(t, faultfs.Damage(t.Context(), disk, name, faultfs.Flip(20)))
				}
				for nth := 1; nth <= 2; nth++ { // the read that finds it, and the one that confirms it
					_, err := openDelaying(t, disk, request{faultfs.Open, late}, nth, func() {})
					wantError(t, err, vfs.ErrCorrupt, blamed)
				}
			})
		}
	}
}

func TestFaultThatNoSecondReadConfirmsIsAChange(t *testing.T) {
	disk := mem.New(nil)
	open(t, disk, keepingAll()).run(12)
	// Each read finds an earlier gap than the one before.
	next := int64(10)
	fsys, _ := faultfs.Wrap(disk, faultfs.Hook(faultfs.List, layout.Commits, func(ctx context.Context, _ faultfs.Call) error {
		next--
		return disk.Remove(ctx, layout.CommitEntry(next))
	}))
	_, err := checkpoint.Latest(t.Context(), fsys)
	wantError(t, err, vfs.ErrChanged, "commits/2")
	if errors.Is(err, vfs.ErrCorrupt) {
		t.Errorf("it claims damage: %v", err)
	}
}

func TestQueryIDOfARivalThatLandsFirstCounts(t *testing.T) {
	disk := mem.New(nil)
	old, err := tryOpen(t, disk, oneStore, small(), faultfs.LandLate(faultfs.Create, layout.Metadata))
	wantError(t, err, vfs.ErrUnknownOutcome)
	land := faultfs.Hook(faultfs.Create, layout.Metadata, func(ctx context.Context, _ faultfs.Call) error { return old.faults.Land(ctx) })
	w, err := tryOpen(t, disk, oneStore, small(), land)
	must(t, err)
	w.run(1)
	checkLatest(t, disk, 1) // which holds each entry to the stored id
}

func TestNewCheckpointThatIsFencedAtItsMetadataDoesNotOpen(t *testing.T) {
	disk := mem.New(nil)
	_, err := tryOpen(t, stalled(t, disk, faultfs.Create, layout.Metadata, func() { open(t, disk, small()).run(1) }), oneStore, small())
	wantError(t, err, stateengine.ErrFenced)
}

func TestFolderWithOnlyAFloorIsNoNewCheckpoint(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	must(t, open(t, disk, small()).run(12).Close(ctx))
	for _, name := range []string{layout.Metadata, layout.Offsets, layout.Commits, layout.State, layout.Schemas} {
		must(t, disk.RemoveAll(ctx, name))
	}
	_, err := tryOpen(t, disk, oneStore, small())
	wantError(t, err, checkpoint.ErrLogsLost)
}
