package checkpoint_test

import (
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/fencedlog"
	"github.com/holdfast/holdfast/vfs"
)

func TestDBOnOtherStorageIsRefused(t *testing.T) {
	withWriters := func(n int) (disk *vfs.FS, last *writer) {
		disk = mem.New(nil)
		for range n {
			last = open(t, disk, small()).run(1)
		}
		return disk, last
	}
	for _, tt := range []struct{ ours, other int }{{0, 0}, {0, 1}, {1, 0}, {1, 1}, {1, 2}, {2, 1}} {
		disk, live := withWriters(tt.ours)
		other, _ := withWriters(tt.other)
		_, err := tryOpen(t, disk, oneStore, &checkpoint.Options{DB: worker(t, other)})
		wantError(t, err, vfs.ErrInvalid, "other storage")
		if live != nil && tt.ours != tt.other {
			live.run(1) // it was not fenced
		}
	}
}

func TestUnusableDBFencesNobody(t *testing.T) {
	disk := mem.New(nil)
	live := open(t, disk, small())
	_, err := tryOpen(t, disk, oneStore, &checkpoint.Options{DB: worker(t, disk), Options: stateengine.Options{TrackRows: true}})
	wantError(t, err, vfs.ErrInvalid, "ignored")
	_, err = tryOpen(t, disk, oneStore, &checkpoint.Options{DB: worker(t, disk.ReadOnly())})
	wantError(t, err, vfs.ErrReadOnly)
	live.run(1)
}

func TestFencedLogRefusesACheckpoint(t *testing.T) {
	disk := mem.New(nil)
	live := open(t, disk, small())
	_, err := fencedlog.Open(t.Context(), disk)
	wantError(t, err, vfs.ErrInvalid, "checkpoint")
	live.run(1)
}

func TestACheckpointDoesNotStartInAFencedLog(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	live, err := fencedlog.Open(ctx, disk)
	must(t, err)
	for number := range int64(2) {
		_, err = tryOpen(t, disk, oneStore, small())
		wantError(t, err, vfs.ErrInvalid, "fenced log")
		_, err = admin.Verify(ctx, disk, nil)
		wantError(t, err, admin.ErrNotCheckpoint)
		must(t, live.Append(ctx, fencedlog.Entry{Number: number}))
	}
}

func TestAFencedLogOpensAgainAfterADBHasJoinedIt(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	_, err := fencedlog.Open(ctx, disk)
	must(t, err)
	txn, err := worker(t, disk).Begin(ctx, stateengine.Empty(stateengine.StoreID{}, nil))
	must(t, err)
	_, err = txn.Commit(ctx)
	must(t, err)
	_, err = fencedlog.Open(ctx, disk)
	must(t, err)
}
