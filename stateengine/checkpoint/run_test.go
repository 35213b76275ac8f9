package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// numbersUpTo is nextNumber for an input that ends.
func numbersUpTo(last int) checkpoint.Plan {
	return func(ctx context.Context, input checkpoint.PlanInput) ([]string, error) {
		if slices.Equal(input.Start, []string{fmt.Sprint(last)}) {
			return nil, fmt.Errorf("after %d: %w", last, checkpoint.ErrNoInput)
		}
		return nextNumber(ctx, input)
	}
}

func appendNumber(ctx context.Context, batch *checkpoint.Batch) error {
	txn, err := batch.Txn(ctx, storeOf(batch.Info))
	if err != nil {
		return err
	}
	return txn.Merge(listKey, []byte(batch.End[0]))
}

func abandon(ctx context.Context, batch *checkpoint.Batch) error { return batch.Abandon(ctx) }

// appendAnd returns an Apply that makes the usual change, and then calls more.
func appendAnd(more checkpoint.Apply) checkpoint.Apply {
	return func(ctx context.Context, batch *checkpoint.Batch) error {
		return errors.Join(appendNumber(ctx, batch), more(ctx, batch))
	}
}

func TestRunRepeatsTheOpenBatchAndStopsWithTheInput(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	open(t, disk, small()).run(2).prepared()
	w := open(t, disk, small())
	var repeats []bool
	apply := appendAnd(func(_ context.Context, batch *checkpoint.Batch) error {
		repeats = append(repeats, batch.Repeat)
		return nil
	})
	must(t, w.Run(ctx, numbersUpTo(5), apply))
	must(t, w.Run(ctx, numbersUpTo(5), apply))
	wantError(t, w.Update(ctx, numbersUpTo(5), apply), checkpoint.ErrNoInput)
	checkLatest(t, disk, 5)
	must(t, w.Update(ctx, numbersUpTo(9), apply))
	checkLatest(t, disk, 6)
	if want := []bool{true, false, false, false}; !slices.Equal(repeats, want) {
		t.Errorf("the batches had Repeat %v, want %v", repeats, want)
	}
}

// Only a plan's ErrNoInput is the end of the input, and only this batch's ErrAdopted is passed over.
func TestRunReturnsEveryOtherErrorAndAborts(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	w := open(t, disk, small()).run(1)
	wantError(t, w.Run(ctx, nextNumber, nil), vfs.ErrInvalid, "Apply")
	wantError(t, w.Update(ctx, nextNumber, nil), vfs.ErrInvalid, "Apply")
	brokenSource := func(context.Context, checkpoint.PlanInput) ([]string, error) { return nil, io.EOF }
	wantError(t, w.Run(ctx, brokenSource, appendNumber), io.EOF)

	for _, want := range []error{io.EOF, checkpoint.ErrNoInput, checkpoint.ErrAdopted} {
		fail := appendAnd(func(context.Context, *checkpoint.Batch) error { return want })
		wantError(t, w.Run(ctx, nextNumber, fail), want)
		wantError(t, w.Update(ctx, nextNumber, fail), want)
	}
	abort := appendAnd(func(_ context.Context, batch *checkpoint.Batch) error {
		batch.Abort()
		return nil
	})
	wantError(t, w.Run(ctx, nextNumber, abort), stateengine.ErrDone)
	func() {
		defer func() {
			if got := recover(); got != "bug" {
				t.Errorf("the panic is %v", got)
			}
		}()
		_ = w.Run(ctx, nextNumber, appendAnd(func(context.Context, *checkpoint.Batch) error { panic("bug") }))
	}()
	cancelled, cancel := context.WithCancel(ctx)
	cancel()
	wantError(t, w.Run(cancelled, nextNumber, appendNumber), context.Canceled)
	checkLatest(t, disk, 1)

	must(t, w.Run(ctx, numbersUpTo(3), appendNumber))
	checkLatest(t, disk, 3)
}

func TestApplyMayAbandonItsBatch(t *testing.T) {
	disk := mem.New(nil)
	w := open(t, disk, small()).run(1)
	must(t, w.Update(t.Context(), nextNumber, appendAnd(abandon)))
	if last, _ := w.Last(); last.Number != 1 || !last.Abandoned {
		t.Errorf("the last batch is %+v, want batch 1 abandoned", last)
	}
	must(t, w.Run(t.Context(), numbersUpTo(3), appendNumber))
	checkLatest(t, disk, 3)
}

// The first attempt at batch 2 gets no reply, and its commit lands during the second.
func TestAdoptionSucceedsOnlyWithTheSameChanges(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		put := func(value string) checkpoint.Apply {
			return appendAnd(func(ctx context.Context, batch *checkpoint.Batch) error {
				txn, err := batch.Txn(ctx, stateengine.StoreID{})
				if err != nil {
					return err
				}
				return txn.Put([]byte("drawn"), []byte(value))
			})
		}
		advance := appendAnd(func(_ context.Context, batch *checkpoint.Batch) error {
			batch.AdvanceWatermark(time.UnixMilli(900))
			return nil
		})
		idle := func(context.Context, *checkpoint.Batch) error { return nil }

		for name, tt := range map[string]struct {
			first, second checkpoint.Apply
			same          bool
		}{
			"same rows":            {put("heads"), put("heads"), true},
			"both abandon":         {abandon, abandon, true},
			"other rows":           {put("heads"), put("tails"), false},
			"other watermark":      {appendNumber, advance, false},
			"only first abandons":  {abandon, idle, false},
			"only second abandons": {appendNumber, abandon, false},
		} {
			for _, call := range []string{"Commit", "Update", "Run"} {
				t.Run(name+"/"+call, func(t *testing.T) {
					disk, ctx := mem.New(nil), t.Context()
					w := open(t, disk, small()).run(2)
					w.faults.Add(faultfs.LandLate(faultfs.Create, "commits/2"))
					wantError(t, w.Run(ctx, nextNumber, tt.first), vfs.ErrUnknownOutcome)
					w.faults.Clear()

					var applied []int64
					apply := func(ctx context.Context, batch *checkpoint.Batch) error {
						applied = append(applied, batch.Number)
						if batch.Number > 2 {
							return appendNumber(ctx, batch)
						}
						must(t, w.faults.Land(ctx))
						return tt.second(ctx, batch)
					}
					switch call {
					case "Commit":
						batch, err := w.Begin(ctx, nextNumber)
						must(t, err)
						err = apply(ctx, batch)
						if err == nil {
							err = batch.Commit(ctx)
						}
						if errors.Is(err, stateengine.ErrDone) { // Abandon has succeeded
							err = nil
						}
						if tt.same {
							must(t, err)
						} else {
							wantError(t, err, checkpoint.ErrAdopted)
						}
					case "Update":
						must(t, w.Update(ctx, nextNumber, apply))
						want := []int64{2, 3}
						if tt.same {
							want = want[:1]
						}
						if !slices.Equal(applied, want) {
							t.Errorf("Update applied the batches %v, want %v", applied, want)
						}
					}
					must(t, w.Run(ctx, numbersUpTo(5), apply))
					checkLatest(t, disk, 5)
				})
			}
		}
	})
}
