package checkpoint_test

import (
	"errors"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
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
