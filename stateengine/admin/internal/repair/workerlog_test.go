package repair_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// The store's earlier parts stay, for the other store's sake, and must not make the changelog look lost.
func TestARepairMaySetAsideAWorkersChangelogThatFollowsAPart(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, disk := t.Context(), mem.New(nil)
	c, err := checkpoint.Open(ctx, disk, []checkpoint.Store{{}}, &checkpoint.Options{Layout: checkpoint.Packed, Partitions: 2})
	check(err)
	begin := func(n int) *checkpoint.Batch {
		batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{fmt.Sprint(n)}, nil })
		check(err)
		return batch
	}
	check(begin(0).Commit(ctx))

	worker, err := stateengine.Open(disk, &stateengine.Options{SnapshotEvery: 1})
	check(err)
	batch := begin(1)
	work, err := batch.Delegate(stateengine.StoreID{})
	check(err)
	txn, err := work.Begin(ctx, worker)
	check(err)
	key := []byte{0}
	for partition := 1; partition != 0; {
		key[0]++
		partition, err = checkpoint.Schema{}.Partition(key, 2)
		check(err)
	}
	check(txn.Put(key, key))
	ref, err := txn.Commit(ctx)
	check(err)
	check(errors.Join(batch.Report(ctx, ref), batch.Commit(ctx), worker.Maintain(ctx), worker.Close(), c.Close(ctx)))

	check(faultfs.Damage(ctx, disk, "state/0/0/2_"+ref.ID+".changelog", faultfs.Flip(-1)))
	_, err = admin.Repair(ctx, disk, &admin.RepairOptions{Apply: true, Sink: admin.NoSink()})
	check(err)
	if report, err := admin.Verify(ctx, disk, nil); err != nil || report.Status != admin.Sound {
		t.Errorf("after the repair, verify says %+v, %v", report, err)
	}
}
