package checkpoint_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// doWork is a worker's side of the tests' program.
func doWork(ctx context.Context, db *stateengine.DB, work checkpoint.Work) (stateengine.Ref, error) {
	txn, err := work.Begin(ctx, db)
	if err != nil {
		return stateengine.Ref{}, err
	}
	defer txn.Abort()
	if work.From.Store == storeOf(work.Batch) {
		if err := txn.Merge(listKey, []byte(work.Batch.End[0])); err != nil {
			return stateengine.Ref{}, err
		}
	}
	return txn.Commit(ctx)
}

func worker(t *testing.T, disk *vfs.FS) *stateengine.DB {
	db, err := stateengine.Open(disk, nil)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func delegated(t *testing.T, w *writer) (*checkpoint.Batch, checkpoint.Work) {
	t.Helper()
	batch, err := w.Begin(t.Context(), nextNumber)
	must(t, err)
	work, err := batch.Delegate(storeOf(batch.Info))
	must(t, err)
	return batch, work
}

func TestCommitWaitsForEveryDelegatedStore(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, ctx := mem.New(nil), t.Context()
		w, db := open(t, disk, small()).run(2), worker(t, disk)
		batch, work := delegated(t, w)
		_, err := batch.Txn(ctx, work.From.Store)
		wantError(t, err, vfs.ErrInvalid, "delegated")
		wantError(t, batch.Commit(ctx), checkpoint.ErrIncomplete, work.From.Store.String())

		batch, work = delegated(t, w)
		ref, err := doWork(ctx, db, work)
		must(t, err)
		must(t, batch.Report(ctx, ref))
		must(t, batch.Commit(ctx))
		checkLatest(t, disk, 3)
	})
}

func TestReportOfAnotherVersionIsRefused(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	batch, work := delegated(t, open(t, disk, small()).run(1))
	wantError(t, batch.Report(ctx, work.From), vfs.ErrInvalid)

	for _, storage := range []*vfs.FS{disk, mem.New(nil)} { // from a losing attempt, and on other storage
		db := worker(t, storage)
		other, err := db.CommitUnchanged(ctx, stateengine.Empty(work.From.Store, nil))
		must(t, err)
		other, err = db.CommitUnchanged(ctx, other)
		must(t, err)
		wantError(t, batch.Report(ctx, other), checkpoint.ErrIncomplete)
	}
}

func TestWorkerRefusesAnOlderEpochsWork(t *testing.T) {
	disk := mem.New(nil)
	db := worker(t, disk)
	_, stale := delegated(t, open(t, disk, small()))
	_, fresh := delegated(t, open(t, disk, small()))
	_, err := doWork(t.Context(), db, fresh)
	must(t, err)
	_, err = doWork(t.Context(), db, stale)
	wantError(t, err, stateengine.ErrFenced)
}

func TestWorkTravelsOnlyAsJSON(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	store := checkpoint.Store{Families: map[string]checkpoint.Schema{"new": {}}}
	_, sent := delegated(t, declared(t, disk, store))
	data, err := json.Marshal(sent)
	must(t, err)
	var work checkpoint.Work
	must(t, json.Unmarshal(data, &work))
	must(t, work.CheckStore(store))
	wantError(t, work.CheckStore(checkpoint.Store{}), vfs.ErrInvalid, "other families or schemas")
	txn, err := work.Begin(ctx, worker(t, disk))
	must(t, err)
	_, err = txn.OpenFamily("new")
	must(t, err)

	_, err = checkpoint.Work{Batch: sent.Batch, From: sent.From}.Begin(ctx, worker(t, disk))
	wantError(t, err, vfs.ErrInvalid, "JSON")
	wantError(t, json.Unmarshal([]byte(`{"epoch":"of another type","protocol":4}`), &work), stateengine.ErrNewerFormat, "protocol 4")
}
