package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/distant"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/tools/bench/internal/workload"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

// Each time is from before Open, in a new instance with an empty work folder.
type coldStartResult struct {
	header
	Rows      uint64  `json:"rows"`
	Lookups   int     `json:"lookups"`
	LatencyMs float64 `json:"latency_ms"`
	LinkMBs   float64 `json:"link_mb_per_s"`

	// Preload fetches everything, which is StateBytes.
	Download   float64 `json:"download_s"`
	StateBytes int64   `json:"state_bytes"`
	Replayed   int64   `json:"replayed"` // the versions after the snapshot
	// The first batch reads its rows with one MultiGet, changes them and commits. Preload follows.
	FirstCommit float64 `json:"first_commit_s"`
	Local       float64 `json:"local_s"`
	// The same batch, with one Get after another.
	FirstCommitSerial float64 `json:"first_commit_serial_s"`
}

// coldStartBench restarts one large store on an empty disk, behind a slow link.
type coldStartBench struct {
	rig
	link    distant.Link
	latency time.Duration
	result  coldStartResult
	client  workload.Client
	counts  map[uint64]uint64 // of the rows that have been changed
}

func coldStartCommand() *cobra.Command {
	b := coldStartBench{counts: map[uint64]uint64{}}
	r := &b.result
	cmd := &cobra.Command{
		Use:   "cold-start",
		Short: "Time the first commit after a start on an empty disk, against the download",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if r.Rows < 1 || r.Lookups < 1 || r.LinkMBs <= 0 || b.latency < 0 {
				return exit.Misuse.Errorf("--keys, --lookups and --link-mb are above 0, and --latency is not negative")
			}
			return measure(cmd, &b.rig, r, &r.header, b.run)
		},
	}
	flags := cmd.Flags()
	b.addFlags(flags, 128)
	flags.Uint64Var(&r.Rows, "keys", 5_500_000, "rows in the store; a million are about 73 MB of SSTs")
	flags.IntVar(&r.Lookups, "lookups", 50, "rows that a batch reads and changes")
	flags.Float64Var(&r.LinkMBs, "link-mb", 20, "MB a second that all requests share")
	flags.DurationVar(&b.latency, "latency", 50*time.Millisecond, "added to each request")
	return cmd
}

func (b *coldStartBench) run(ctx context.Context) error {
	r := &b.result
	r.LatencyMs = b.latency.Seconds() * 1e3
	if err := b.instance(ctx, func(cp *checkpoint.Checkpoint) error { return b.fill(ctx, cp) }); err != nil {
		return err
	}
	download := func(cp *checkpoint.Checkpoint, began time.Time) error {
		err := cp.Preload(ctx)
		r.Download, r.StateBytes = time.Since(began).Seconds(), cp.DB().Metrics().BytesRead
		r.Replayed = cp.DB().Metrics().SnapshotLag
		return err
	}
	together := func(cp *checkpoint.Checkpoint, began time.Time) error {
		if err := b.update(ctx, cp, multiGet); err != nil {
			return err
		}
		r.FirstCommit = time.Since(began).Seconds()
		err := cp.Preload(ctx)
		r.Local = time.Since(began).Seconds()
		return err
	}
	serial := func(cp *checkpoint.Checkpoint, began time.Time) error {
		err := b.update(ctx, cp, getEach)
		r.FirstCommitSerial = time.Since(began).Seconds()
		return err
	}
	for _, work := range []func(*checkpoint.Checkpoint, time.Time) error{download, together, serial} {
		b.link.SetLatency(b.latency)
		b.link.SetRate(r.LinkMBs * 1e6)
		began := time.Now()
		if err := b.instance(ctx, func(cp *checkpoint.Checkpoint) error { return work(cp, began) }); err != nil {
			return err
		}
	}
	return nil
}

// instance opens the checkpoint with a work folder of its own, and closes it on a free link.
func (b *coldStartBench) instance(ctx context.Context, work func(*checkpoint.Checkpoint) error) error {
	opts, err := b.options()
	if err != nil {
		return err
	}
	stores := []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}}
	cp, err := checkpoint.Open(ctx, b.link.To(b.fsys), stores, &checkpoint.Options{Options: opts, Partitions: 1})
	if err != nil {
		return err
	}
	err = work(cp)
	b.link.SetLatency(0)
	b.link.SetRate(0)
	return errors.Join(err, cp.Close(ctx))
}

// fill loads the rows, and leaves the store as a running job would: with small batches since its
// last snapshot. The updates outnumber the ten batches for which the load's snapshot may wait.
func (b *coldStartBench) fill(ctx context.Context, cp *checkpoint.Checkpoint) error {
	const loads, updates = 20, 15
	for load := range uint64(loads) {
		err := inBatch(ctx, cp, func(txn *stateengine.Txn, _ int64) (err error) {
			for row := load; row < b.result.Rows && err == nil; row += loads {
				err = b.client.Put(txn, row, 0)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for range updates {
		if err := errors.Join(cp.DB().AwaitMaintenance(ctx), b.update(ctx, cp, multiGet)); err != nil {
			return err
		}
	}
	return nil
}

// A lookUp reads the rows of some keys.
type lookUp func(txn *stateengine.Txn, keys [][]byte) ([]stateengine.Lookup, error)

func multiGet(txn *stateengine.Txn, keys [][]byte) ([]stateengine.Lookup, error) {
	return txn.MultiGet(keys)
}

func getEach(txn *stateengine.Txn, keys [][]byte) (_ []stateengine.Lookup, err error) {
	found := make([]stateengine.Lookup, len(keys))
	for i := 0; i < len(keys) && err == nil; i++ {
		found[i].Value, found[i].Found, err = txn.Get(keys[i])
	}
	return found, err
}

// update commits a batch that reads random rows, compares them, and adds one to their counts.
func (b *coldStartBench) update(ctx context.Context, cp *checkpoint.Checkpoint, read lookUp) error {
	return inBatch(ctx, cp, func(txn *stateengine.Txn, batch int64) error {
		rows, keys := make([]uint64, b.result.Lookups), make([][]byte, b.result.Lookups)
		for i := range rows {
			rows[i] = workload.Pick(uint64(batch), uint64(i), b.result.Rows)
			keys[i] = new(workload.Key).Of(rows[i])
		}
		found, err := read(txn, keys)
		if err != nil {
			return err
		}
		for i, row := range rows {
			if want := new(workload.Value).Of(row, b.counts[row]); string(found[i].Value) != string(want) {
				return fmt.Errorf("row %d is %x, and should be %x", row, found[i].Value, want)
			}
		}
		for _, row := range rows {
			b.counts[row]++
			if err := b.client.Put(txn, row, b.counts[row]); err != nil {
				return err
			}
		}
		return nil
	})
}

func inBatch(ctx context.Context, cp *checkpoint.Checkpoint, change func(txn *stateengine.Txn, batch int64) error) error {
	batch, err := cp.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{"-"}, nil })
	if err != nil {
		return err
	}
	defer batch.Abort()
	txn, err := batch.Txn(ctx, stateengine.StoreID{})
	if err != nil {
		return err
	}
	if err := change(txn, batch.Number); err != nil {
		return err
	}
	return batch.Commit(ctx)
}
