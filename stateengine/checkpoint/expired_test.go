package checkpoint_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestExpiredVersionIsNotDamage(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, ctx := mem.New(nil), t.Context()
		w := open(t, disk, small()).run(2)
		batch, work := delegated(t, w)
		batch.Abort()
		w.run(12)

		_, viewErr := stateengine.OpenView(ctx, disk, work.From, nil)
		_, workErr := doWork(ctx, worker(t, disk), work)
		for _, err := range []error{viewErr, workErr, worker(t, disk).Preload(ctx, work.From)} {
			if wantError(t, err, vfs.ErrChanged, "no longer retained"); errors.Is(err, vfs.ErrCorrupt) {
				t.Fatalf("error = %v, which claims damage", err)
			}
		}
	})
}

// A load that has read a commit's changes, and then finds its snapshot gone, goes round it.
func TestASnapshotThatRetentionTakesDuringALoadIsNoRepair(t *testing.T) {
	for expires, wantRepairs := range map[bool]int64{false: 1, true: 0} {
		disk, ctx, opts := mem.New(nil), t.Context(), small()
		opts.Partitions, opts.KeepBatches = 1, 100
		w := open(t, disk, opts)
		first, err := w.Begin(ctx, nextNumber)
		must(t, err)
		txn, err := first.Txn(ctx, stateengine.StoreID{})
		must(t, err)
		ballast := make([]byte, 400<<10) // so that a snapshot takes a request of its own
		rand.Read(ballast)
		must(t, errors.Join(txn.Put([]byte("ballast"), ballast), first.Commit(ctx)))
		newest := int64(0)
		for newest < 3 || indexOf(t, disk, newest).Snapshots.Size == 0 {
			w.run(1)
			newest++
		}
		batch, err := checkpoint.Latest(ctx, disk)
		must(t, err)

		commit := fmt.Sprint("commits/", newest)
		racing, _ := faultfs.Wrap(disk, faultfs.Hook(vfs.OpOpen, commit, func(context.Context, faultfs.Call) error {
			if expires {
				epoch, err := fence.Acquire(ctx, disk)
				must(t, errors.Join(err, epoch.PublishFloor(ctx, disk, newest+1)))
			}
			return vfs.ErrNotExist // for the snapshot alone, as if the changes had been read just before
		}).Nth(2))
		db := worker(t, racing)
		must(t, db.Preload(ctx, batch.Stores[0]))
		if m := db.Metrics(); m.Repairs != wantRepairs || m.ChecksumFailures != wantRepairs {
			t.Errorf("expired: %t; %d repairs and %d failures, want %d of each", expires, m.Repairs, m.ChecksumFailures, wantRepairs)
		}
	}
}

func TestZombieWhoseReportWasCollectedIsFenced(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, ctx := mem.New(nil), t.Context()
		batch, work := delegated(t, open(t, disk, small()).run(2))
		ref, err := doWork(ctx, worker(t, disk), work)
		must(t, err)
		open(t, disk, small()).run(12)
		wantError(t, batch.Report(ctx, ref), stateengine.ErrFenced)
	})
}

func TestWorkThatARewindHasSetAsideIsFenced(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, ctx := mem.New(nil), t.Context()
		_, work := delegated(t, open(t, disk, small()).run(3))
		_, err := fence.AcquireRewinding(ctx, disk, fence.Rewind{Batch: 1})
		must(t, err)
		for info, err := range disk.List(ctx, work.From.Store.String(), &vfs.ListOptions{Prefix: "3_"}) {
			must(t, errors.Join(err, disk.Remove(ctx, info.Name)))
		}
		must(t, disk.Remove(ctx, "commits/2"))
		_, err = doWork(ctx, worker(t, disk), work)
		wantError(t, err, stateengine.ErrFenced)
	})
}
