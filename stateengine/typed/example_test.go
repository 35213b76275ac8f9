package typed_test

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/typed"
)

// A shop reminds customers of carts that they filled an hour ago. must and
// mustDo stand for the handling of errors.
func Example() {
	ctx := context.Background()
	op := typed.NewOperator[string](0, nil)
	cart := typed.NewList[string](op, "cart", &typed.VariableOptions{TTL: 24 * time.Hour})
	reminders := typed.NewEventTimers(op)

	cp := must(checkpoint.Open(ctx, mem.New(nil), []checkpoint.Store{must(op.Store())}, nil))
	defer cp.Close(ctx)

	noon := time.Date(2026, 5, 1, 12, 0, 0, 0, time.UTC)
	for i, goods := range [][]string{{"tea", "cups"}, nil} {
		batch := must(cp.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{fmt.Sprint(i)}, nil }))
		state := must(op.Begin(ctx, batch))
		for _, good := range goods {
			key := must(state.Key(ctx, "customer-7"))
			mustDo(cart.Append(key, good))
			mustDo(reminders.Set(key, noon.Add(time.Hour)))
		}
		mustDo(reminders.Fire(ctx, state, func(key *typed.Key[string], at time.Time) error {
			left, err := cart.Get(key)
			fmt.Println("batch", batch.Number, at.Format(time.Kitchen), key.Value(), left)
			return err
		}))
		batch.AdvanceWatermark(noon.Add(2 * time.Hour))
		mustDo(batch.Commit(ctx))
	}
	// Output: batch 1 1:00PM customer-7 [tea cups]
}

func mustDo(err error) {
	if err != nil {
		panic(err)
	}
}
