package checkpoint_test

import (
	"context"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A rewind during the wait may have undone the batch.
func TestWriterFencedWhileItWaitsForRetentionIsNotAcknowledged(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, hoarding := mem.New(nil), small()
		hoarding.KeepBatches = 100
		must(t, open(t, disk, hoarding).run(20).Close(t.Context()))

		w := open(t, disk, small())
		w.DB().ResumeMaintenance()
		awaited := "commits/*"
		if small().Layout == checkpoint.Spark {
			awaited = "*.changelog"
		}
		w.faults.Add(faultfs.Hook(faultfs.Remove, awaited, func(ctx context.Context, _ faultfs.Call) error {
			_, err := fence.Acquire(ctx, disk)
			return err
		}))
		err := w.prepared().Commit(t.Context())
		wantError(t, err, stateengine.ErrFenced)
		wantError(t, err, vfs.ErrUnknownOutcome)
	})
}
