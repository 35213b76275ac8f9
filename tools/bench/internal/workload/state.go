package workload

import (
	"context"
	"errors"
	"time"

	"github.com/holdfast/holdfast/tools/bench/internal/meter"
)

// SnapshotEvery is the number of versions between a store's local snapshots.
const SnapshotEvery = 10

const (
	rmwBatches, rmwOps     = 30, 10_000
	smallBatches, smallOps = 200, 100
)

// A Store is one side of the state workload. Each commit publishes a changelog
// with a checksum, and every tenth also takes a local snapshot.
type Store interface {
	// Open starts an instance with nothing in memory and an empty local folder.
	Open() error
	// Begin starts a transaction on the newest version, loading it if need be.
	Begin(ctx context.Context) (Txn, error)
	Commit(ctx context.Context) error
	// Abort ends a transaction that has only read.
	Abort()
	// Await waits for local snapshots that are taken in the background.
	Await(ctx context.Context) error
	// Upload publishes the newest local snapshot. Nothing else publishes one.
	Upload(ctx context.Context) error
	// StoredBytes returns the size of all that is published.
	StoredBytes(ctx context.Context) (int64, error)
	// Scan adds every row to d. It returns the store's own count of rows, or -1 if it keeps none.
	Scan(ctx context.Context, d *Digest) (rows int64, err error)
	// Close ends the instance. A second Close does nothing.
	Close() error
}

// A StateResult is the outcome of [State.Run].
type StateResult struct {
	Load         float64 `json:"load_s"`
	LoadCPU      float64 `json:"load_cpu_s"`
	Upload       float64 `json:"upload_s"`
	UploadCPU    float64 `json:"upload_cpu_s"`
	UploadBytes  int64   `json:"upload_bytes"`
	Overwrite    float64 `json:"overwrite_s"`
	OverwriteCPU float64 `json:"overwrite_cpu_s"`
	Restore      float64 `json:"restore_s"`
	RestoreCPU   float64 `json:"restore_cpu_s"`
	RMW          float64 `json:"rmw_s"`
	RMWCPU       float64 `json:"rmw_cpu_s"`
	RMWOpsPerS   float64 `json:"rmw_ops_per_s"`
	Small        float64 `json:"small_s"`
	SmallCPU     float64 `json:"small_cpu_s"`
	CommitP50    float64 `json:"commit_p50_ms"`
	CommitP99    float64 `json:"commit_p99_ms"`
	BatchP50     float64 `json:"batch_p50_ms"`
	BatchP99     float64 `json:"batch_p99_ms"`
	Version      int64   `json:"version"`
	Rows         int64   `json:"rows"`
	Digest       string  `json:"digest"`
}

// State is the workload of one store: load, upload, overwrite, restore, and
// read-modify-write in large batches and in small ones.
type State struct {
	Keys     uint64 // a positive multiple of 10
	Prefetch bool   // name a batch's keys before reading them
}

type stateRun struct {
	State
	store  Store
	client Client
	result StateResult
}

// Run does the workload on an empty store.
func (s State) Run(ctx context.Context, store Store) (StateResult, error) {
	if err := store.Open(); err != nil {
		return StateResult{}, err
	}
	defer store.Close()
	r := &stateRun{State: s, store: store}
	for _, phase := range []func(context.Context) error{r.load, r.upload, r.overwrite, r.restore, r.rmw, r.small, r.sum} {
		if err := phase(ctx); err != nil {
			return StateResult{}, err
		}
	}
	return r.result, nil
}

// versions commits n versions and waits for their snapshots. It returns the
// time of each commit and of each batch.
func (r *stateRun) versions(ctx context.Context, n int, change func(txn Txn, version uint64) error) (commits, batches []time.Duration, err error) {
	for range n {
		began, version := time.Now(), r.result.Version+1
		// Holdfast skips a local snapshot that the next overtakes, which its peers cannot.
		if version%SnapshotEvery == 0 {
			if err := r.store.Await(ctx); err != nil {
				return nil, nil, err
			}
		}
		txn, err := r.store.Begin(ctx)
		if err != nil {
			return nil, nil, err
		}
		if err := change(txn, uint64(version)); err != nil {
			return nil, nil, err
		}
		changed := time.Now()
		if err := r.store.Commit(ctx); err != nil {
			return nil, nil, err
		}
		commits, batches = append(commits, time.Since(changed)), append(batches, time.Since(began))
		r.result.Version = version
	}
	return commits, batches, r.store.Await(ctx)
}

// fill commits ten versions of blind puts, each as many as a tenth of the keys.
func (r *stateRun) fill(ctx context.Context, row func(version, j uint64) (i, count uint64)) error {
	_, _, err := r.versions(ctx, 10, func(txn Txn, version uint64) error {
		for j := range r.Keys / 10 {
			i, count := row(version, j)
			if err := r.client.Put(txn, i, count); err != nil {
				return err
			}
		}
		return nil
	})
	return err
}

func (r *stateRun) load(ctx context.Context) error {
	return meter.Time(&r.result.Load, &r.result.LoadCPU, func() error {
		return r.fill(ctx, func(version, j uint64) (uint64, uint64) { return (version-1)*(r.Keys/10) + j, 0 })
	})
}

func (r *stateRun) upload(ctx context.Context) error {
	before, beforeErr := r.store.StoredBytes(ctx)
	err := meter.Time(&r.result.Upload, &r.result.UploadCPU, func() error { return r.store.Upload(ctx) })
	after, afterErr := r.store.StoredBytes(ctx)
	r.result.UploadBytes = after - before
	return errors.Join(beforeErr, err, afterErr)
}

func (r *stateRun) overwrite(ctx context.Context) error {
	err := meter.Time(&r.result.Overwrite, &r.result.OverwriteCPU, func() error {
		return r.fill(ctx, func(version, j uint64) (uint64, uint64) { return Pick(version, j, r.Keys), version })
	})
	return errors.Join(err, r.store.Close())
}

func (r *stateRun) restore(ctx context.Context) error {
	return meter.Time(&r.result.Restore, &r.result.RestoreCPU, func() error {
		if err := r.store.Open(); err != nil {
			return err
		}
		txn, err := r.store.Begin(ctx)
		if err != nil {
			return err
		}
		defer r.store.Abort()
		_, err = r.client.Count(txn, 0)
		return err
	})
}

// increment returns a change that reads, and adds one to, each of some rows.
func (r *stateRun) increment(ops uint64) func(Txn, uint64) error {
	space, keys := make([]Key, ops), make([][]byte, ops)
	return func(txn Txn, version uint64) error {
		if r.Prefetch {
			for j := range ops {
				keys[j] = space[j].Of(Pick(version, j, r.Keys))
			}
			if err := txn.Prefetch(keys); err != nil {
				return err
			}
		}
		for j := range ops {
			if err := r.client.Increment(txn, Pick(version, j, r.Keys)); err != nil {
				return err
			}
		}
		return nil
	}
}

func (r *stateRun) rmw(ctx context.Context) error {
	err := meter.Time(&r.result.RMW, &r.result.RMWCPU, func() error {
		_, _, err := r.versions(ctx, rmwBatches, r.increment(rmwOps))
		return err
	})
	r.result.RMWOpsPerS = rmwBatches * rmwOps / r.result.RMW
	return err
}

func (r *stateRun) small(ctx context.Context) error {
	out := &r.result
	return meter.Time(&out.Small, &out.SmallCPU, func() error {
		commits, batches, err := r.versions(ctx, smallBatches, r.increment(smallOps))
		if err == nil {
			out.CommitP50, out.CommitP99 = meter.PercentileMs(commits, 50), meter.PercentileMs(commits, 99)
			out.BatchP50, out.BatchP99 = meter.PercentileMs(batches, 50), meter.PercentileMs(batches, 99)
		}
		return err
	})
}

func (r *stateRun) sum(ctx context.Context) (err error) {
	var d Digest
	r.result.Rows, err = r.store.Scan(ctx, &d)
	r.result.Digest = d.String()
	return err
}
