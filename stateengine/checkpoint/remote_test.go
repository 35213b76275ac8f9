package checkpoint_test

import (
	"context"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestUpdateRepeatsABatchThatMeetsABadBlockBeforeTheDownload(t *testing.T) {
	disk, ctx, opts, id := mem.New(nil), t.Context(), small(), stateengine.StoreID{}
	opts.Engine = engines(t)["rocksdb"]
	w := open(t, disk, opts)
	w.fill(id, 0)
	want := w.fill(id, 40) // whose snapshot is a zip
	must(t, w.Close(ctx))
	for _, name := range files(t, disk, "state/0/0/SSTs") {
		if strings.HasSuffix(name, ".sst") {
			must(t, faultfs.Damage(ctx, disk, name, faultfs.Flip(100)))
		}
	}

	w = open(t, disk, opts)
	var failures []error
	must(t, w.Update(ctx, nextNumber, func(ctx context.Context, batch *checkpoint.Batch) error {
		txn, err := batch.Txn(ctx, id)
		if err != nil {
			return err
		}
		got, _, err := txn.Get([]byte("0"))
		if err != nil {
			failures = append(failures, err)
		} else if string(got) != want["0"] {
			t.Error("the row is wrong")
		}
		return err
	}))
	if m := w.DB().Metrics(); len(failures) != 1 || m.RemoteLoads != 1 || m.Repairs != 1 {
		t.Errorf("the reads failed with %v, and the metrics are %+v", failures, m)
	}
}
