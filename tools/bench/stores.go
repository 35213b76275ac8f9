package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/tools/bench/internal/meter"
	"github.com/holdfast/holdfast/tools/bench/internal/workload"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

const storesBatches = 20

type storesResult struct {
	header
	Stores      int     `json:"stores"`
	Rows        uint64  `json:"rows"`
	RowBytes    uint64  `json:"row_bytes"`
	Load        float64 `json:"load_s"`
	LoadCPU     float64 `json:"load_cpu_s"`
	Read        float64 `json:"read_s"`
	ReadCPU     float64 `json:"read_cpu_s"`
	RSSToBudget float64 `json:"rss_to_budget"`
}

// storesBench fills many stores through one checkpoint, with snapshots on. It
// then reads enough rows to fill the block cache, and checks each.
type storesBench struct {
	rig
	totalMB uint64
	result  storesResult
	key     workload.Key
	value   workload.Value
}

func storesCommand() *cobra.Command {
	var b storesBench
	cmd := &cobra.Command{
		Use:   "stores",
		Short: "Fill many stores under one memory budget, and report the peak",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if b.result.Stores < 1 || b.totalMB == 0 {
				return exit.Misuse.Errorf("--stores and --total-mb are at least 1")
			}
			return measure(cmd, &b.rig, &b.result, &b.result.header, b.run)
		},
	}
	b.addFlags(cmd.Flags(), 128)
	cmd.Flags().IntVar(&b.result.Stores, "stores", 200, "stores, all of them in every batch")
	cmd.Flags().Uint64Var(&b.totalMB, "total-mb", 2048, "keys and values in all, in MiB")
	return cmd
}

func (b *storesBench) run(ctx context.Context) error {
	const rowSize = uint64(len(workload.Key{}) + len(workload.Value{}))
	r := &b.result
	r.Rows = b.totalMB << 20 / rowSize / storesBatches * storesBatches
	r.RowBytes = r.Rows * rowSize
	opts, err := b.options()
	if err != nil {
		return err
	}
	cp, err := checkpoint.Open(ctx, b.fsys, []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}},
		&checkpoint.Options{Options: opts, Partitions: r.Stores})
	if err != nil {
		return err
	}
	err = meter.Time(&r.Load, &r.LoadCPU, func() error { return b.load(ctx, cp) })
	if err == nil {
		err = meter.Time(&r.Read, &r.ReadCPU, func() error { return b.batch(ctx, cp, r.Rows/storesBatches, b.check) })
	}
	r.RSSToBudget = float64(meter.Now().PeakBytes) / float64(b.budgetMB<<20)
	return errors.Join(err, cp.Close(ctx))
}

func (b *storesBench) load(ctx context.Context, cp *checkpoint.Checkpoint) error {
	rows := b.result.Rows / storesBatches
	for n := range uint64(storesBatches) {
		err := b.batch(ctx, cp, rows, func(txns []*stateengine.Txn, j uint64) error {
			i := n*rows + j
			return txns[i%uint64(len(txns))].Put(b.key.Of(i), b.value.Of(i, 0))
		})
		if err != nil {
			return err
		}
	}
	return cp.DB().AwaitMaintenance(ctx)
}

func (b *storesBench) check(txns []*stateengine.Txn, j uint64) error {
	i := workload.Pick(0, j, b.result.Rows)
	stored, _, err := txns[i%uint64(len(txns))].Get(b.key.Of(i))
	if err == nil && !bytes.Equal(stored, b.value.Of(i, 0)) {
		err = fmt.Errorf("row %d is wrong", i)
	}
	return err
}

func (b *storesBench) batch(ctx context.Context, cp *checkpoint.Checkpoint, ops uint64, op func([]*stateengine.Txn, uint64) error) error {
	batch, txns, err := beginBatch(ctx, cp, 0, uint64(b.result.Stores))
	if err != nil {
		return err
	}
	for j := range ops {
		if err := op(txns, j); err != nil {
			return err
		}
	}
	return batch.Commit(ctx)
}
