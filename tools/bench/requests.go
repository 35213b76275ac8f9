package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/distant"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/tools/bench/internal/workload"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

type requestsResult struct {
	header
	Layout     checkpoint.Layout `json:"layout"`
	Partitions uint64            `json:"partitions"`
	Keys       uint64            `json:"keys"`
	Rows       uint64            `json:"rows"`
	Batches    int               `json:"batches"`

	// These are for each batch, with the maintenance and the scrub that it causes.
	Put       float64 `json:"put"`
	List      float64 `json:"list"`
	Get       float64 `json:"get"`
	Head      float64 `json:"head"`
	Delete    float64 `json:"delete"`
	BytesUp   float64 `json:"bytes_up"`
	BytesDown float64 `json:"bytes_down"`

	// These show that the batches saw every kind of maintenance.
	Snapshots     int64 `json:"snapshots"`
	FilesDeleted  int64 `json:"files_deleted"`
	ScrubbedBytes int64 `json:"scrubbed_bytes"`

	// MostReplayed is the most versions that any store was past its snapshot. A new instance
	// then opens the checkpoint and loads every store, when one is RestoreReplayed past it.
	MostReplayed    int64 `json:"most_replayed"`
	RestoreReplayed int64 `json:"restore_replayed"`
	RestoreObjects  int   `json:"restore_objects"`
	RestoreRequests int64 `json:"restore_requests"`
}

// requestsBench counts what S3 would bill for a job that commits a batch a second.
//
// It runs far faster than that, so it stands in for what goes by the clock. Maintenance
// ends before the next batch, the scrub looks for work every 60 batches and is never short
// of its allowance, and the stores of a job with no input are unloaded.
type requestsBench struct {
	rig
	warmUp int
	result requestsResult
	client workload.Client
	tally  tally
}

func requestsCommand() *cobra.Command {
	var b requestsBench
	r := &b.result
	cmd := &cobra.Command{
		Use:   "requests",
		Short: "Count the requests of a steady batch by kind, and the objects that a restore reads",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if r.Layout != checkpoint.Packed && r.Layout != checkpoint.Spark {
				return exit.Misuse.Errorf("--layout is packed or spark, not %q", r.Layout)
			}
			if min(r.Partitions, r.Keys) < 1 || r.Batches < 1 || b.warmUp < 0 {
				return exit.Misuse.Errorf("--partitions, --keys and --batches are at least 1, and --warm-up is not negative")
			}
			return measure(cmd, &b.rig, r, &r.header, b.run)
		},
	}
	flags := cmd.Flags()
	b.addFlags(flags, 128)
	flags.StringVar((*string)(&r.Layout), "layout", string(checkpoint.Packed), "packed or spark")
	flags.Uint64Var(&r.Partitions, "partitions", 4, "stores in the checkpoint")
	flags.Uint64Var(&r.Keys, "keys", 10_000, "rows in all, which are loaded first")
	flags.Uint64Var(&r.Rows, "rows", 400, "random rows that each batch overwrites; 0 for empty batches")
	flags.IntVar(&b.warmUp, "warm-up", 4500, "batches to run first; a large store may take 4,000 to have a snapshot")
	flags.IntVar(&r.Batches, "batches", 8000, "batches to count")
	return cmd
}

func (b *requestsBench) run(ctx context.Context) error {
	if err := b.instance(ctx, b.load, b.count, b.runToLongestReplay); err != nil {
		return err
	}
	b.tally.notesNames = true
	return b.instance(ctx, b.restore)
}

// instance ends as a crash would, with no last snapshot. That takes a DB which the checkpoint does not close.
func (b *requestsBench) instance(ctx context.Context, phases ...func(context.Context, *checkpoint.Checkpoint) error) error {
	opts, err := b.options()
	if err != nil {
		return err
	}
	opts.ScrubRate = math.MaxInt64
	if b.result.Rows == 0 {
		opts.IdleTimeout = idleAfter
	}
	// Behind a link, the folder is asked what an object store would be.
	fsys := new(distant.Link).To(b.fsys).Observe(b.tally.observe)
	db, err := stateengine.Open(fsys, &opts)
	if err != nil {
		return err
	}
	cp, err := checkpoint.Open(ctx, fsys, []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}},
		&checkpoint.Options{DB: db, Partitions: int(b.result.Partitions), Layout: b.result.Layout})
	if err != nil {
		return errors.Join(err, db.Close())
	}
	for i := 0; i < len(phases) && err == nil; i++ {
		err = phases[i](ctx, cp)
	}
	db.PauseMaintenance()
	return errors.Join(err, cp.Close(ctx), db.Close())
}

// idleAfter is long enough for the stores to stay loaded from one batch of the load to the next.
const idleAfter = time.Second

func (b *requestsBench) load(ctx context.Context, cp *checkpoint.Checkpoint) error {
	if err := loadRows(ctx, cp, b.result.Partitions, b.result.Keys); err != nil {
		return err
	}
	for b.result.Rows == 0 && cp.DB().Metrics().LoadedStores > 0 && ctx.Err() == nil {
		time.Sleep(idleAfter / 10)
	}
	return ctx.Err()
}

func (b *requestsBench) count(ctx context.Context, cp *checkpoint.Checkpoint) error {
	for range b.warmUp {
		if err := b.batch(ctx, cp); err != nil {
			return err
		}
	}
	r, before, partsBefore := &b.result, cp.DB().Metrics(), b.tally.partPuts.Load()
	for range r.Batches {
		if err := b.batch(ctx, cp); err != nil {
			return err
		}
		r.MostReplayed = max(r.MostReplayed, cp.DB().Metrics().SnapshotLag)
	}
	after := cp.DB().Metrics()
	each := func(from, to int64) float64 { return float64(to-from) / float64(r.Batches) }
	from, to := before.Requests, after.Requests
	r.Put, r.List = each(from.Put+partsBefore, to.Put+b.tally.partPuts.Load()), each(from.List, to.List)
	r.Get, r.Head, r.Delete = each(from.Get, to.Get), each(from.Head, to.Head), each(from.Delete, to.Delete)
	r.BytesUp, r.BytesDown = each(from.BytesUp, to.BytesUp), each(from.BytesDown, to.BytesDown)
	r.Snapshots, r.FilesDeleted = after.Snapshots-before.Snapshots, after.FilesDeleted-before.FilesDeleted
	r.ScrubbedBytes = after.BytesScrubbed - before.BytesScrubbed
	return nil
}

// runToLongestReplay stops at the worst moment for a restore, if that comes again within as many batches.
func (b *requestsBench) runToLongestReplay(ctx context.Context, cp *checkpoint.Checkpoint) error {
	r := &b.result
	for left := r.Batches; left > 0 && cp.DB().Metrics().SnapshotLag < r.MostReplayed; left-- {
		if err := b.batch(ctx, cp); err != nil {
			return err
		}
	}
	return nil
}

func (b *requestsBench) restore(ctx context.Context, cp *checkpoint.Checkpoint) error {
	err := cp.Preload(ctx)
	r, metrics := &b.result, cp.DB().Metrics()
	asked := metrics.Requests
	r.RestoreReplayed, r.RestoreObjects = metrics.SnapshotLag, b.tally.objectsRead()
	r.RestoreRequests = asked.Put + asked.List + asked.Get + asked.Head + asked.Delete
	return err
}

// batch begins a transaction only on the stores that it changes.
func (b *requestsBench) batch(ctx context.Context, cp *checkpoint.Checkpoint) error {
	batch, _, err := beginBatch(ctx, cp, 0, 0)
	if err != nil {
		return err
	}
	defer batch.Abort()
	version := uint64(batch.Number) + 1
	for j := range b.result.Rows {
		row := workload.Pick(version, j, b.result.Keys)
		txn, err := batch.Txn(ctx, stateengine.StoreID{Partition: int(row % b.result.Partitions)})
		if err != nil {
			return err
		}
		if err := b.client.Put(txn, row, version); err != nil {
			return err
		}
	}
	if err := batch.Commit(ctx); err != nil {
		return err
	}
	const batchesInAMinute = 60
	if version%batchesInAMinute == 0 {
		if err := cp.DB().Maintain(ctx); err != nil {
			return err
		}
	}
	return cp.DB().AwaitMaintenance(ctx)
}
