package checkpoint_test

import (
	"crypto/rand"
	"errors"
	"os"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A void entry holds the name, and one look at it fails. ErrAdopted would tell
// the program that the batch is committed.
func TestVoidEntryThatCannotBeReadIsNotAdopted(t *testing.T) {
	for _, entry := range []string{"offsets/3", "commits/3"} {
		disk, opts := mem.New(nil), small()
		opts.KeepBatches = 100
		open(t, disk, opts).run(4)
		_, err := fence.AcquireRewinding(t.Context(), disk, fence.Rewind{Batch: 2})
		must(t, err)
		if entry == "commits/3" {
			must(t, disk.Remove(t.Context(), "offsets/3"))
		}

		w, created := open(t, disk, opts), false
		w.faults.Add(faultfs.Fail(faultfs.Any, entry).With(vfs.ErrPermission).When(func(call faultfs.Call) bool {
			created = created || call.Op == faultfs.Create
			return created && call.Op == faultfs.Open
		}).Times(1))
		if err := w.step(); errors.Is(err, checkpoint.ErrAdopted) || !errors.Is(err, vfs.ErrPermission) {
			t.Errorf("%s: error = %v, want the refusal", entry, err)
		}
		checkLatest(t, disk, 3)
		wantError(t, w.step(), checkpoint.ErrVoidEntry)
	}
}

// Any of these, once in a commit, would leave a checkpoint that does not load.
func TestReportOfAnAlteredRefIsRefused(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	batch, work := delegated(t, open(t, disk, small()).run(2))
	ref, err := doWork(ctx, worker(t, disk), work)
	must(t, err)
	for what, alter := range map[string]func(*stateengine.Ref){
		"digest":   func(r *stateengine.Ref) { r.Digest = work.From.Digest },
		"families": func(r *stateengine.Ref) { r.Families = map[string]int16{"default": 1} },
		"empty":    func(r *stateengine.Ref) { r.Empty = true },
	} {
		altered := ref
		if alter(&altered); batch.Report(ctx, altered) == nil {
			t.Errorf("a Ref with the wrong %s was accepted", what)
		}
	}
	must(t, batch.Report(ctx, ref))
	must(t, batch.Commit(ctx))
	checkLatest(t, disk, 3)
}

func TestViewKeepsItsWorkFolderAfterAChangeOfDirectory(t *testing.T) {
	t.Chdir(t.TempDir())
	opts, ctx := small(), t.Context()
	budget, err := stateengine.NewBudget(64<<10, 0)
	must(t, err)
	opts.WorkDir, opts.Budget = "work", budget
	w := open(t, mem.New(nil), opts)
	batch := w.prepared()
	txn, err := batch.Txn(ctx, stateengine.StoreID{})
	must(t, err)
	for range 4000 {
		must(t, txn.Put([]byte(rand.Text()), nil))
	}
	must(t, batch.Commit(ctx))

	t.Chdir(t.TempDir())
	view, err := w.View(ctx, stateengine.StoreID{})
	must(t, err)
	must(t, view.Close())
	if made, err := os.ReadDir("."); err != nil || len(made) > 0 {
		t.Errorf("the new directory has %v (%v), want nothing", made, err)
	}
}

// A writer stalls just after its last epoch check. After a rewind, a successor
// takes over its DB. To the old writer, the successor's versions are lost attempts.
func TestOldWriterOfASharedDBCollectsNothingUnderTheNewEpoch(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, opts := mem.New(nil), small()
		opts.DB, opts.Options = worker(t, disk), stateengine.Options{}
		pause, gate := faultfs.PauseAfter(faultfs.Any, "*")
		committed := false
		wake := open(t, disk, opts).run(6).stall(pause.When(func(call faultfs.Call) bool {
			committed = committed || call.Name == "commits/6"
			return committed && call.Op == faultfs.Stat
		}), gate)

		_, err := fence.AcquireRewinding(t.Context(), disk, fence.Rewind{Batch: 4})
		must(t, err)
		must(t, disk.Remove(t.Context(), "offsets/5", "commits/5", "offsets/6", "commits/6"))
		open(t, disk, opts).run(2)
		wantError(t, wake(), stateengine.ErrFenced)
		checkLatest(t, disk, 7)
	})
}
