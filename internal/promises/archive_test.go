package promises

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// archiveStore is the third store of a packed ledger. Partition 0 has a page of noise for
// each event, so it outgrows a commit. In partition 1, a worker notes every fourth event.
var archiveStore = checkpoint.Store{Operator: 2, Schema: checkpoint.Schema{SelfPlaced: true}}

const (
	pageSize    = 4 << 10
	workerEvery = 4
)

func hasArchive(batch checkpoint.Committed) bool {
	return slices.ContainsFunc(batch.Stores, func(ref stateengine.Ref) bool { return ref.Store.Operator == archiveStore.Operator })
}

func pageOf(event int64) []byte {
	page := make([]byte, pageSize)
	_, _ = rand.NewChaCha8([32]byte{byte(event)}).Read(page) // which never fails
	return page
}

func (l *ledger) writeArchive(batch *checkpoint.Batch, event int64) {
	t, ctx := l.t, l.t.Context()
	txn, err := batch.Txn(ctx, stateengine.StoreID{Operator: archiveStore.Operator})
	must(t, err)
	must(t, txn.Put([]byte(rawKey(event)), pageOf(event)))
	if event%workerEvery != 0 {
		return
	}

	work, err := batch.Delegate(stateengine.StoreID{Operator: archiveStore.Operator, Partition: 1})
	must(t, err)
	worker, err := stateengine.Open(l.archiveIn, nil)
	must(t, err)
	defer worker.Close()
	must(t, work.CheckStore(archiveStore))
	txn, err = work.Begin(ctx, worker)
	must(t, err)
	must(t, txn.Put([]byte(rawKey(event)), []byte(accountOf(event))))
	ref, err := txn.Commit(ctx)
	must(t, err)
	must(t, batch.Report(ctx, ref))
}

// checkArchive compares the archive of a committed batch, if it has one, with what its events give.
func checkArchive(t *testing.T, fsys *vfs.FS, batch checkpoint.Committed) {
	t.Helper()
	want := []map[string]string{{}, {}} // by partition
	for event := int64(1); event <= readBy(t, batch); event++ {
		want[0][rawKey(event)] = string(pageOf(event))
		if event%workerEvery == 0 {
			want[1][rawKey(event)] = accountOf(event)
		}
	}
	for _, ref := range batch.Stores {
		if ref.Store.Operator == archiveStore.Operator && !maps.Equal(rowsOf(t, fsys, ref), want[ref.Store.Partition]) {
			t.Errorf("%s has other rows than were written up to batch %d", ref.Store, batch.Number)
		}
	}
}
