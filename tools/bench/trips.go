package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/distant"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/tools/bench/internal/meter"
	"github.com/holdfast/holdfast/tools/bench/internal/workload"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

// A round trip is wall time divided by the latency, so it includes local work.
type tripsResult struct {
	header
	Partitions int     `json:"partitions"`
	Touched    int     `json:"touched"`
	Batches    int     `json:"batches"`
	LatencyMs  float64 `json:"latency_ms"`

	BatchP50Ms    float64 `json:"batch_p50_ms"`
	BatchMaxMs    float64 `json:"batch_max_ms"`
	BatchP50Trips float64 `json:"batch_p50_trips,omitempty"`
	BatchMaxTrips float64 `json:"batch_max_trips,omitempty"`
	// These are for each batch, with the maintenance that it causes.
	Requests     float64 `json:"requests_per_batch"`
	CPUMs        float64 `json:"cpu_ms_per_batch"`
	BytesWritten int64   `json:"bytes_written_per_batch"`
	Snapshots    int64   `json:"snapshots"`
	FilesDeleted int64   `json:"files_deleted"`

	// A new process opens the checkpoint, and then loads every store.
	Open            float64 `json:"open_s"`
	Restore         float64 `json:"restore_s"`
	RestoreCPU      float64 `json:"restore_cpu_s"`
	RestoreRequests int64   `json:"restore_requests"`
	Replayed        int64   `json:"replayed"` // the most versions after a store's snapshot
}

// tripsBench runs batches with default options on a storage that is far away.
type tripsBench struct {
	rig
	link    distant.Link
	latency time.Duration
	rows    uint64
	rotate  bool
	warmUp  int
	result  tripsResult
	client  workload.Client
}

func tripsCommand() *cobra.Command {
	var b tripsBench
	r := &b.result
	cmd := &cobra.Command{
		Use:   "trips",
		Short: "Count the round trips and requests of batches, and of a restore",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if r.Partitions < 1 || r.Batches < 1 || r.Touched < 0 || r.Touched > r.Partitions || b.warmUp < 0 || b.latency < 0 {
				return exit.Misuse.Errorf("--partitions and --batches are at least 1, --touched is at most --partitions, and nothing is negative")
			}
			return measure(cmd, &b.rig, r, &r.header, b.run)
		},
	}
	flags := cmd.Flags()
	b.addFlags(flags, 128)
	flags.DurationVar(&b.latency, "latency", 50*time.Millisecond, "added to each request")
	flags.IntVar(&r.Partitions, "partitions", 200, "stores in the checkpoint")
	flags.IntVar(&r.Touched, "touched", 5, "stores that each batch changes")
	flags.BoolVar(&b.rotate, "rotate", false, "touch the next stores in each batch, and not the same")
	flags.Uint64Var(&b.rows, "rows", 10, "rows that a batch puts in each store that it touches")
	flags.IntVar(&b.warmUp, "warm-up", 135, "batches to run first, with no latency; retention starts at batch 132")
	flags.IntVar(&r.Batches, "batches", 32, "batches to measure; retention runs once in 32")
	return cmd
}

func (b *tripsBench) run(ctx context.Context) error {
	r := &b.result
	r.LatencyMs = b.latency.Seconds() * 1e3
	cp, err := b.open(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(b.steady(ctx, cp), cp.Close(ctx)); err != nil {
		return err
	}

	began := time.Now()
	if cp, err = b.open(ctx); err != nil {
		return err
	}
	r.Open = time.Since(began).Seconds()
	b.link.Requests.Store(0)
	err = meter.Time(&r.Restore, &r.RestoreCPU, func() error { return cp.Preload(ctx) })
	r.RestoreRequests, r.Replayed = b.link.Requests.Load(), cp.DB().Metrics().SnapshotLag
	return errors.Join(err, cp.Close(ctx))
}

func (b *tripsBench) open(ctx context.Context) (*checkpoint.Checkpoint, error) {
	opts, err := b.options()
	if err != nil {
		return nil, err
	}
	return checkpoint.Open(ctx, b.link.To(b.fsys), []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}},
		&checkpoint.Options{Options: opts, Partitions: b.result.Partitions})
}

func (b *tripsBench) steady(ctx context.Context, cp *checkpoint.Checkpoint) error {
	if _, err := b.batches(ctx, cp, b.warmUp); err != nil {
		return err
	}
	b.link.SetLatency(b.latency)
	b.link.Requests.Store(0)
	before, cpuBefore := cp.DB().Metrics(), meter.Now().CPU
	times, err := b.batches(ctx, cp, b.result.Batches)
	if err != nil {
		return err
	}
	r, after, n := &b.result, cp.DB().Metrics(), float64(len(times))
	r.CPUMs, r.Requests = (meter.Now().CPU-cpuBefore).Seconds()*1e3/n, float64(b.link.Requests.Load())/n
	r.BytesWritten = (after.BytesWritten - before.BytesWritten) / int64(len(times))
	r.Snapshots, r.FilesDeleted = after.Snapshots-before.Snapshots, after.FilesDeleted-before.FilesDeleted
	if r.BatchP50Ms, r.BatchMaxMs = meter.PercentileMs(times, 50), meter.PercentileMs(times, 100); r.LatencyMs > 0 {
		r.BatchP50Trips, r.BatchMaxTrips = r.BatchP50Ms/r.LatencyMs, r.BatchMaxMs/r.LatencyMs
	}
	return nil
}

// batches returns the time of each, once their maintenance is done too.
func (b *tripsBench) batches(ctx context.Context, cp *checkpoint.Checkpoint, count int) ([]time.Duration, error) {
	times := make([]time.Duration, count)
	for i := range times {
		began := time.Now()
		if err := b.batch(ctx, cp); err != nil {
			return nil, err
		}
		times[i] = time.Since(began)
	}
	return times, cp.DB().AwaitMaintenance(ctx)
}

func (b *tripsBench) batch(ctx context.Context, cp *checkpoint.Checkpoint) error {
	batch, err := cp.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{"-"}, nil })
	if err != nil {
		return err
	}
	defer batch.Abort()
	for i := range b.result.Touched {
		nth, partition := int(batch.Number)*b.result.Touched+i, i
		if b.rotate {
			partition = nth % batch.Partitions
		}
		txn, err := batch.Txn(ctx, stateengine.StoreID{Partition: partition})
		for j := uint64(0); err == nil && j < b.rows; j++ {
			err = b.client.Put(txn, uint64(nth)*b.rows+j, 0)
		}
		if err != nil {
			return err
		}
	}
	return batch.Commit(ctx)
}
