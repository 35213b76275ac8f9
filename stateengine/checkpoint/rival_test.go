package checkpoint_test

import (
	"context"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestReportOfAnAttemptThatLostAndWasCollected(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	old := open(t, disk, small()).run(2)
	old.faults.Add(faultfs.LandLate(faultfs.Create, "commits/2"))
	wantError(t, old.step(), vfs.ErrUnknownOutcome)

	w, db := open(t, disk, small()), worker(t, disk)
	batch, work := delegated(t, w)
	ref, err := doWork(ctx, db, work)
	must(t, err)
	must(t, old.faults.Land(ctx))
	must(t, disk.Remove(ctx, ref.Store.String()+"/3_"+ref.ID+".changelog"))
	wantError(t, batch.Report(ctx, ref), vfs.ErrChanged, "another attempt has committed")

	batch.Abort()
	w.run(2)
	checkLatest(t, disk, 4)
}

func TestSuccessorReplacesADescriptionFirst(t *testing.T) {
	const name = "state/0/_metadata/metadata"
	disk := mem.New(nil)
	must(t, disk.WriteFile(t.Context(), name, []byte("stale")))
	old := open(t, disk, smallInSparks())
	old.faults.Add(faultfs.Hook(faultfs.Create, name, func(context.Context, faultfs.Call) error {
		return open(t, disk, smallInSparks()).step()
	}).Nth(2))
	wantError(t, old.step(), stateengine.ErrFenced)
	checkLatest(t, disk, 1)
}

func TestDescriptionThatARivalRemovesIsWrittenAgain(t *testing.T) {
	const name = "state/0/_metadata/metadata"
	disk := mem.New(nil)
	must(t, disk.WriteFile(t.Context(), name, []byte("stale")))
	w := open(t, disk, smallInSparks())
	w.faults.Add(faultfs.Hook(faultfs.Open, name, func(ctx context.Context, _ faultfs.Call) error { return disk.Remove(ctx, name) }).Times(1))
	w.run(1)
	if _, err := disk.Stat(t.Context(), name); err != nil || w.faults.Fired() != 1 {
		t.Fatalf("the rival struck %d times, and then: %v", w.faults.Fired(), err)
	}
}
