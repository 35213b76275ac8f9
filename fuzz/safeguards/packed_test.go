package main

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/fuzz/internal/commitfile"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// openPacked opens a checkpoint of one store, which does maintenance only when it is told to.
func openPacked(t *testing.T, fsys *vfs.FS, opts stateengine.Options) *checkpoint.Checkpoint {
	t.Helper()
	c, err := checkpoint.Open(t.Context(), fsys, []checkpoint.Store{{}}, &checkpoint.Options{
		Options: opts, Layout: checkpoint.Packed, Partitions: 1, KeepBatches: 2,
	})
	must(t, err)
	c.DB().PauseMaintenance()
	t.Cleanup(func() { must(t, c.Close(t.Context())) }) // which is done by then, so nothing is maintained
	return c
}

// put commits a batch that sets one row.
func put(ctx context.Context, c *checkpoint.Checkpoint, key, value string) error {
	batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{"more"}, nil })
	if err != nil {
		return err
	}
	defer batch.Abort()
	txn, err := batch.Txn(ctx, stateengine.StoreID{})
	if err != nil {
		return err
	}
	if err := txn.Put([]byte(key), []byte(value)); err != nil {
		return err
	}
	return batch.Commit(ctx)
}

// get reads a row of the newest batch, as another process would.
func get(ctx context.Context, fsys *vfs.FS, key string) (string, error) {
	latest, err := checkpoint.Latest(ctx, fsys)
	if err != nil {
		return "", err
	}
	view, err := stateengine.OpenView(ctx, fsys, latest.Stores[0], nil)
	if err != nil {
		return "", err
	}
	defer view.Close()
	value, _, err := view.Get([]byte(key))
	return string(value), err
}

func TestPartOfAForkIsRefused(t *testing.T)              { wantPartOfAForkRefused(t, false) }
func TestPartOfAForkWithItsDigestIsRefused(t *testing.T) { wantPartOfAForkRefused(t, true) }

// wantPartOfAForkRefused gives a commit the changes of another, which are as long, and sound in themselves.
func wantPartOfAForkRefused(t *testing.T, withDigest bool) {
	ctx := t.Context()
	commit := func(value string) (*vfs.FS, []byte, commitfile.Part) {
		disk := mem.New(&mem.Options{NoStamps: true})
		must(t, put(ctx, openPacked(t, disk, stateengine.Options{}), "key", value))
		data, err := disk.ReadFile(ctx, "commits/0")
		must(t, err)
		parsed, err := commitfile.Parse(data)
		must(t, err)
		return disk, data, parsed.Parts[0]
	}
	disk, ours, ourPart := commit("a")
	_, theirs, theirPart := commit("b")
	if ourPart != theirPart {
		t.Fatalf("the parts are %+v and %+v, so that one cannot pass for the other", ourPart, theirPart)
	}
	mixed := slices.Concat(ours[:ourPart.Offset], theirs[ourPart.Offset:])
	if withDigest { // which ends the index, before the head's checksum
		const digestSize, sumSize = 8, 8
		at := ourPart.Offset - sumSize - digestSize
		copy(mixed[at:], theirs[at:][:digestSize])
	}
	must(t, faultfs.Damage(ctx, disk, "commits/0", faultfs.Replace(mixed)))
	if value, err := get(ctx, disk, "key"); !errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), "commits/0") {
		t.Errorf("the row is %q, %v; want damage in commits/0", value, err)
	}
}

func TestCommitsBelowTheFloorStayForAStoreThatNeedsThem(t *testing.T) {
	ctx, disk := t.Context(), mem.New(nil)
	c := openPacked(t, disk, stateengine.Options{SnapshotEvery: 100})
	must(t, put(ctx, c, "first", "kept"))
	for range 10 {
		must(t, errors.Join(put(ctx, c, "other", ""), c.DB().Maintain(ctx)))
	}
	if _, err := disk.Stat(ctx, "offsets/0"); !errors.Is(err, vfs.ErrNotExist) {
		t.Fatalf("no trim has removed offsets/0: %v", err)
	}
	if value, err := get(ctx, disk, "first"); value != "kept" || err != nil {
		t.Errorf("the row of batch 0 is %q, %v", value, err)
	}
}

// wantTakeoverSeen lets another writer take over while a commit waits for a request. The check of
// the epoch must be the last thing before an acknowledgement, or a rewind could come between.
func wantTakeoverSeen(t *testing.T, disk *vfs.FS, op vfs.Op, pattern string) {
	stall, gate := faultfs.Pause(op, pattern)
	fsys, script := faultfs.Wrap(disk)
	c := openPacked(t, fsys, stateengine.Options{})
	c.DB().ResumeMaintenance()
	script.Add(stall)
	committed := make(chan error, 1)
	go func() { committed <- put(t.Context(), c, "key", "") }()
	must(t, gate.Wait(t.Context()))
	synctest.Wait() // for all that the commit does beside that request
	openPacked(t, disk, stateengine.Options{})
	gate.Release()
	if err := <-committed; !errors.Is(err, stateengine.ErrFenced) {
		t.Errorf("Commit = %v, want ErrFenced", err)
	}
}

// untrimmed returns a checkpoint of an even number of batches, whose next one raises the floor.
func untrimmed(t *testing.T, batches int) *vfs.FS {
	disk := mem.New(nil)
	c := openPacked(t, disk, stateengine.Options{})
	for range batches {
		must(t, put(t.Context(), c, "key", ""))
	}
	return disk
}

func TestTakeoverWhileTheFloorIsOnItsWayIsSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { wantTakeoverSeen(t, untrimmed(t, 4), faultfs.Create, "_holdfast/floors/*") })
}

func TestTakeoverWhileACommitWaitsForItsTrimIsSeen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { wantTakeoverSeen(t, untrimmed(t, 12), faultfs.Remove, "offsets/*") })
}

// Snapshots in commits let a zip expire with its SSTs, and no listing of the store's folder shows them.
func TestNoSSTIsReusedAcrossASnapshotInACommit(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB: run the tests through tools/scripts/with-rocksdb")
	}
	for _, inlineBetween := range []bool{false, true} {
		ctx, opts := t.Context(), stateengine.Options{Engine: rocksdb.Engine(), SnapshotEvery: 2}
		var err error
		opts.Budget, err = stateengine.NewBudget(4<<20, 0) // for snapshots of up to 8 KiB in a commit
		must(t, err)
		c := openPacked(t, mem.New(nil), opts)
		// period leaves the store small. After many changes, its snapshot is a file all the same.
		period := func(key string, changedBytes int) {
			noise := make([]byte, changedBytes)
			_, _ = rand.Read(noise)
			must(t, errors.Join(put(ctx, c, key, string(noise)), put(ctx, c, key, ""), c.DB().Maintain(ctx)))
		}
		period("a", 100<<10)
		if inlineBetween {
			period("b", 0)
		}
		period("c", 100<<10)
		if reused := c.DB().Metrics().SSTsReused; (reused == 0) != inlineBetween {
			t.Errorf("with a snapshot in a commit between two zips (%t), %d SSTs were reused", inlineBetween, reused)
		}
	}
}
