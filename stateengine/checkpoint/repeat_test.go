package checkpoint_test

import (
	"context"
	"errors"
	"strconv"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

func TestRunRepeatsEveryBatchThatMeetsABadBlockRemotely(t *testing.T) {
	const batches = 3
	c, err := checkpoint.Open(t.Context(), mem.New(nil), []checkpoint.Store{{}}, &checkpoint.Options{Partitions: 1})
	must(t, err)
	defer func() { must(t, c.Close(t.Context())) }()
	planned := 0
	plan := func(context.Context, checkpoint.PlanInput) ([]string, error) {
		if planned == batches {
			return nil, checkpoint.ErrNoInput
		}
		planned++
		return []string{strconv.Itoa(planned)}, nil
	}
	failed := map[int64]bool{}
	must(t, c.Run(t.Context(), plan, func(_ context.Context, batch *checkpoint.Batch) error {
		if failed[batch.Number] {
			return nil
		}
		failed[batch.Number] = true
		return errors.Join(vfs.ErrCorrupt, vfs.ErrUnavailable)
	}))
	if last, _ := c.Last(); last.Number != batches-1 {
		t.Errorf("the last batch is %d, want %d", last.Number, batches-1)
	}
}
