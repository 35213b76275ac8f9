package verify_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
)

func TestALostBaseSnapshotIsBlamedAndNotTheCommitsThatExpired(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, disk := t.Context(), mem.New(nil)
	opts := &checkpoint.Options{Layout: checkpoint.Packed, Partitions: 1, KeepBatches: 2}
	budget, err := stateengine.NewBudget(64<<10, 0) // which lets no snapshot into a commit
	check(err)
	opts.Budget, opts.SnapshotEvery = budget, 2
	c, err := checkpoint.Open(ctx, disk, []checkpoint.Store{{}}, opts)
	check(err)
	c.DB().PauseMaintenance()
	var base string
	for n := range 6 {
		batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{fmt.Sprint(n)}, nil })
		check(err)
		txn, err := batch.Txn(ctx, stateengine.StoreID{})
		check(err)
		check(errors.Join(txn.Put([]byte{byte(n)}, []byte(strings.Repeat("v", 50))), batch.Commit(ctx), c.DB().Maintain(ctx)))
		if last, _ := c.Last(); n == 1 {
			base = "state/0/0/2_" + last.Stores[0].ID + ".hfsnap"
		}
	}
	check(errors.Join(c.Close(ctx), disk.Remove(ctx, base, base+".crc")))

	report, err := admin.Verify(ctx, disk, nil)
	check(err)
	if len(report.Findings) != 1 || report.Findings[0].Path != base || report.Status != admin.Damaged {
		t.Errorf("without %s, verify says %s: %+v", base, report.Status, report.Findings)
	}
}
