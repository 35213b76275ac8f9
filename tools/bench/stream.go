package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/tools/bench/internal/meter"
	"github.com/holdfast/holdfast/tools/bench/internal/workload"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

const (
	loadBatchRows     = 100_000
	touchedPartitions = 5
)

type streamResult struct {
	header
	Run          float64 `json:"run_s"`
	RunCPU       float64 `json:"run_cpu_s"`
	OpsPerS      float64 `json:"ops_per_s"`
	CommitP50    float64 `json:"commit_p50_ms"`
	CommitP99    float64 `json:"commit_p99_ms"`
	BatchP50     float64 `json:"batch_p50_ms"`
	BatchP99     float64 `json:"batch_p99_ms"`
	WrittenBytes int64   `json:"written_bytes"`
	WrittenFiles int64   `json:"written_files"`
	DeletedFiles int64   `json:"deleted_files"`
	Snapshots    int64   `json:"snapshots"`
	StoredBytes  int64   `json:"stored_bytes"`
	Digest       string  `json:"digest"`
}

// streamBench runs batches of read-modify-write through package checkpoint,
// with its default snapshots and retention. Row i is in partition i mod
// partitions. The rows are loaded before the clock starts, and it stops only
// when no maintenance is left.
type streamBench struct {
	rig
	partitions, keys, batches, ops uint64

	cp      *checkpoint.Checkpoint
	client  workload.Client
	traffic traffic
	result  streamResult
}

// traffic counts what reaches the storage, sidecars and logs included.
type traffic struct{ bytes, created, removed atomic.Int64 }

func (t *traffic) observe(r vfs.Request) {
	switch {
	case r.Err != nil:
	case r.Op == vfs.OpCreate:
		t.bytes.Add(r.Bytes)
		t.created.Add(1)
	case r.Op == vfs.OpRemove:
		t.removed.Add(1)
	}
}

// take returns the counts since it was last called.
func (t *traffic) take() (bytes, created, removed int64) {
	return t.bytes.Swap(0), t.created.Swap(0), t.removed.Swap(0)
}

func sparseCommand() *cobra.Command {
	b := &streamBench{partitions: 200, keys: 200_000, batches: 30, ops: 1000}
	return b.command("sparse", "Commit many partitions, of which each batch touches five")
}

func sustainedCommand() *cobra.Command {
	b := &streamBench{partitions: 1, keys: 1_000_000, batches: 250, ops: 4000}
	return b.command("sustained", "Update one store while snapshots are uploaded and old versions deleted")
}

func (b *streamBench) command(name, short string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if min(b.partitions, b.batches, b.ops) == 0 || b.keys < b.partitions {
				return exit.Misuse.Errorf("--partitions, --batches and --ops are at least 1, and --keys is at least --partitions")
			}
			return measure(cmd, &b.rig, &b.result, &b.result.header, b.run)
		},
	}
	b.addFlags(cmd.Flags(), 128)
	cmd.Flags().Uint64Var(&b.partitions, "partitions", b.partitions, "stores, each of which commits in every batch")
	cmd.Flags().Uint64Var(&b.keys, "keys", b.keys, "rows in all")
	cmd.Flags().Uint64Var(&b.batches, "batches", b.batches, "batches to time")
	cmd.Flags().Uint64Var(&b.ops, "ops", b.ops, "rows that each batch reads and changes")
	return cmd
}

func (b *streamBench) run(ctx context.Context) error {
	opts, err := b.options()
	if err != nil {
		return err
	}
	b.cp, err = checkpoint.Open(ctx, b.fsys.Observe(b.traffic.observe), []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}},
		&checkpoint.Options{Options: opts, Partitions: int(b.partitions)})
	if err != nil {
		return err
	}
	for _, phase := range []func(context.Context) error{b.load, b.update, b.sum} {
		if err = phase(ctx); err != nil {
			break
		}
	}
	return errors.Join(err, b.cp.Close(ctx))
}

func (b *streamBench) load(ctx context.Context) error {
	return loadRows(ctx, b.cp, b.partitions, b.keys)
}

// loadRows puts row i in partition i mod partitions, and waits for the maintenance.
func loadRows(ctx context.Context, cp *checkpoint.Checkpoint, partitions, keys uint64) error {
	var client workload.Client
	for first := uint64(0); first < keys; first += loadBatchRows {
		batch, txns, err := beginBatch(ctx, cp, 0, partitions)
		for i := first; err == nil && i < min(first+loadBatchRows, keys); i++ {
			err = client.Put(txns[i%partitions], i, 0)
		}
		if err == nil {
			err = batch.Commit(ctx)
		}
		if err != nil {
			return err
		}
	}
	return cp.DB().AwaitMaintenance(ctx)
}

func (b *streamBench) update(ctx context.Context) (err error) {
	r, db := &b.result, b.cp.DB()
	b.traffic.take()
	earlierSnapshots := db.Metrics().Snapshots
	commits, batches := make([]time.Duration, b.batches), make([]time.Duration, b.batches)
	err = meter.Time(&r.Run, &r.RunCPU, func() error {
		for n := range b.batches {
			began := time.Now()
			batch, err := b.change(ctx)
			if err != nil {
				return err
			}
			changed := time.Now()
			if err := batch.Commit(ctx); err != nil {
				return err
			}
			commits[n], batches[n] = time.Since(changed), time.Since(began)
		}
		return db.AwaitMaintenance(ctx)
	})
	if err != nil {
		return err
	}
	r.OpsPerS = float64(b.batches*b.ops) / r.Run
	r.CommitP50, r.CommitP99 = meter.PercentileMs(commits, 50), meter.PercentileMs(commits, 99)
	r.BatchP50, r.BatchP99 = meter.PercentileMs(batches, 50), meter.PercentileMs(batches, 99)
	r.WrittenBytes, r.WrittenFiles, r.DeletedFiles = b.traffic.take()
	r.Snapshots = db.Metrics().Snapshots - earlierSnapshots
	r.StoredBytes, err = storedBytes(ctx, b.fsys)
	return err
}

// change begins the next batch, and spreads its operations over a few neighbouring partitions.
func (b *streamBench) change(ctx context.Context) (*checkpoint.Batch, error) {
	last, _ := b.cp.Last()
	version := uint64(last.Number) + 2 // batch N commits version N+1
	first, touched := workload.Pick(version, b.ops, b.partitions), min(touchedPartitions, b.partitions)
	batch, txns, err := beginBatch(ctx, b.cp, first, touched)
	for j := uint64(0); err == nil && j < b.ops; j++ {
		partition := (first + j%touched) % b.partitions
		err = b.client.Increment(txns[j%touched], workload.Pick(version, j, b.keys/b.partitions)*b.partitions+partition)
	}
	return batch, err
}

func (b *streamBench) sum(ctx context.Context) error {
	var d workload.Digest
	_, txns, err := beginBatch(ctx, b.cp, 0, b.partitions)
	for _, txn := range txns {
		err = errors.Join(err, addRows(&d, txn))
	}
	b.result.Digest = d.String()
	return err
}

// beginBatch begins a batch, with transactions on n partitions from first on.
// Closing the checkpoint aborts one that is not committed.
func beginBatch(ctx context.Context, cp *checkpoint.Checkpoint, first, n uint64) (*checkpoint.Batch, []*stateengine.Txn, error) {
	batch, err := cp.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{"-"}, nil })
	if err != nil {
		return nil, nil, err
	}
	txns := make([]*stateengine.Txn, n)
	for i := range txns {
		if txns[i], err = batch.Txn(ctx, stateengine.StoreID{Partition: (int(first) + i) % batch.Partitions}); err != nil {
			return nil, nil, err
		}
	}
	return batch, txns, nil
}
