package stream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Run runs a job, with its checkpoint at the root of storage. Give it the bare storage.
//
// It stops when ctx ends, or at SIGTERM or Ctrl-C. It then finishes its batch, and returns nil.
// Passing faults are logged and waited out, for [Options].Patience, but for a storage that never
// answers. Any other error ends it, and loses nothing: the next Run goes on from the last commit.
//
// While another process runs the job, Run waits as a standby. If the source shards the job, the
// processes share it.
func Run[E, K, O any](ctx context.Context, storage *vfs.FS, job Job[E, K, O], opts *Options) error {
	r := &runner[E, K, O]{job: &job, storage: storage}
	var err error
	if r.opts, err = opts.withDefaults(); err != nil {
		return err
	}
	if err := job.check(); err != nil {
		return err
	}
	if !r.opts.NoSignals {
		var release context.CancelFunc
		ctx, release = signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
		defer release()
		context.AfterFunc(ctx, release) // so that a second signal ends the process
	}
	err = r.run(ctx)
	switch {
	case ctx.Err() == nil || (err != nil && !isPassing(err) && !errors.Is(err, ctx.Err())):
		return err
	case r.opts.Drain:
		return fmt.Errorf("stopped before the end of the input: %w", ctx.Err())
	}
	return nil
}

// A runner is one call of Run.
type runner[E, K, O any] struct {
	job      *Job[E, K, O]
	opts     Options
	storage  *vfs.FS
	sharding Sharding
}

func (r *runner[E, K, O]) run(ctx context.Context) error {
	queries, err := readShardList(ctx, r.storage) // not waited for: a storage that never answers is probably mistyped
	if err != nil {
		return err
	}
	coordinator, coordinates := r.job.Source.(Coordinator[E])
	if coordinates {
		err := retry(ctx, &r.opts, func() (err error) {
			r.sharding, err = coordinator.Sharding(ctx)
			return err
		})
		if err != nil {
			return err
		}
	}
	if queries != nil && len(queries) != r.sharding.Count {
		return errShardCount(len(queries), r.sharding.Count)
	}
	r.job.Readers.start(r.shardOf)
	switch {
	case r.sharding.Count > 0:
		return r.runShards(ctx, coordinator, queries)
	case coordinates:
		return r.runElected(ctx, coordinator)
	}
	whole := r.newShard(0, r.storage, r.job.Source)
	return whole.run(ctx, !r.opts.Drain)
}

// runElected runs the whole job whenever the source gives it to this process.
func (r *runner[E, K, O]) runElected(ctx context.Context, coordinator Coordinator[E]) error {
	id, err := r.identify(ctx, r.storage)
	if err != nil {
		return err
	}
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	return coordinator.Coordinate(ctx, Session{QueryID: id, Logger: r.opts.Logger}, r.sharding, func(ctx context.Context, _ int, source Source[E]) error {
		err := r.newShard(0, r.storage, source).run(ctx, false)
		if err == nil && ctx.Err() == nil { // it has drained
			finish()
		}
		return err
	})
}

// identify returns a checkpoint's query id, and starts the checkpoint if there is none.
func (r *runner[E, K, O]) identify(ctx context.Context, storage *vfs.FS) (id string, err error) {
	err = retry(ctx, &r.opts, func() error {
		if id, err = readQueryID(ctx, storage); !errors.Is(err, vfs.ErrNotExist) {
			return err
		}
		cp, err := r.open(ctx, storage)
		if errors.Is(err, stateengine.ErrFenced) {
			return fmt.Errorf("%w: another process is starting the checkpoint", ErrUnavailable)
		} else if err != nil {
			return err
		}
		id = cp.QueryID()
		return cp.Close(ctx)
	})
	return id, err
}

func readQueryID(ctx context.Context, storage *vfs.FS) (string, error) {
	return batchlog.ReadQueryID(ctx, stored.Protect(storage, 0, nil))
}

func (r *runner[E, K, O]) open(ctx context.Context, storage *vfs.FS) (*checkpoint.Checkpoint, error) {
	store, err := r.job.Operator.Store()
	if err != nil {
		return nil, err
	}
	return checkpoint.Open(ctx, storage, []checkpoint.Store{store}, r.opts.forCheckpoint(r.sharding.Count > 0))
}
