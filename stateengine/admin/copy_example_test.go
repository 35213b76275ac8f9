package admin_test

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/admin"
)

// Back a checkpoint up, and then free all but its newest batch. The older commits stay until the
// store has two snapshots, since it loads from them.
func ExampleCopy() {
	ctx, storage, backup := context.Background(), mem.New(nil), mem.New(nil)
	for _, name := range []string{"apple", "pear", "plum"} {
		if err := commitFruit(ctx, storage, name); err != nil {
			fmt.Println(err)
		}
	}
	if copied, err := admin.Copy(ctx, backup, storage, nil); err == nil {
		fmt.Println("copied batch", copied.Batch)
	}
	if collected, err := admin.Collect(ctx, storage, 1, &admin.CollectOptions{Apply: true}); err == nil {
		for _, g := range collected.Garbage {
			fmt.Println("deleted", g.Name)
		}
	}
	// Output:
	// copied batch 2
	// deleted offsets/0
}
