package checkpoint_test

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// Each run goes on where the last one stopped.
func Example() {
	storage := mem.New(nil)
	for range 2 {
		if err := runOneBatch(context.Background(), storage); err != nil {
			fmt.Println(err)
		}
	}
	// Output:
	// batch 0 reads from [] to [1]
	// batch 1 reads from [1] to [2]
}

// planOne stands for asking a broker where its input ends.
func planOne(_ context.Context, input checkpoint.PlanInput) ([]string, error) {
	return []string{fmt.Sprint(input.Number + 1)}, nil
}

func runOneBatch(ctx context.Context, storage *vfs.FS) error {
	var store checkpoint.Store // opaque keys and values
	cp, err := checkpoint.Open(ctx, storage, []checkpoint.Store{store}, nil)
	if err != nil {
		return err
	}
	defer cp.Close(ctx)

	batch, err := cp.Begin(ctx, planOne)
	if err != nil {
		return err
	}
	defer batch.Abort()
	fmt.Println("batch", batch.Number, "reads from", batch.Start, "to", batch.End)

	key := []byte("last seen")
	txn, err := batch.TxnFor(ctx, store, key)
	if err != nil {
		return err
	}
	if err := txn.Put(key, []byte(batch.End[0])); err != nil {
		return err
	}
	return batch.Commit(ctx)
}
