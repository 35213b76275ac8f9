package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// A shard is one checkpoint and its input. A whole job is its only shard.
type shard[E, K, O any] struct {
	runner[E, K, O] // with the shard's own storage and logger
	number          int
	source          Source[E]
	meter           *meter
}

func (r *runner[E, K, O]) newShard(number int, storage *vfs.FS, source Source[E]) *shard[E, K, O] {
	s := &shard[E, K, O]{runner: *r, number: number, source: source, meter: r.opts.Monitor.meterOf(number)}
	s.storage = storage
	if r.sharding.Count > 0 {
		s.opts.Logger = r.opts.Logger.With("shard", number)
	}
	return s
}

// url stands for the checkpoint in a command that is to be typed.
func (s *shard[E, K, O]) url() string {
	if s.sharding.Count > 0 {
		return "URL/" + shardsFolder + strconv.Itoa(s.number)
	}
	return "URL"
}

const longestTakeover = 10 * time.Minute

// run leads the shard until ctx ends. A process that is fenced does not exit, to be restarted
// and fence its successor: it waits until that has stopped. Each wait is longer than the last,
// so two processes cannot take turns for ever where a load or a batch outlasts the first.
func (s *shard[E, K, O]) run(ctx context.Context, asStandby bool) error {
	takeover := s.opts.Takeover
	for ctx.Err() == nil {
		if asStandby && takeover > 0 {
			if err := retry(ctx, &s.opts, func() error { return s.awaitStandstill(ctx, takeover) }); err != nil {
				return ignoreStop(ctx, err)
			}
		}
		err := s.lead(ctx)
		if !errors.Is(err, stateengine.ErrFenced) {
			return err
		}
		s.meter.update(func(m *Metrics) { m.Fencings++ })
		if takeover < 0 || s.opts.Drain {
			return err
		}
		s.opts.Logger.Warn("another process has taken over the checkpoint")
		if asStandby {
			takeover = max(takeover, min(2*takeover, longestTakeover))
		}
		asStandby = true
	}
	return nil
}

// ignoreStop drops an error that only the end of ctx has caused.
func ignoreStop(ctx context.Context, err error) error {
	if ctx.Err() != nil && (isPassing(err) || errors.Is(err, ctx.Err())) {
		return nil
	}
	return err
}

// A pulse changes whenever a writer starts, or begins or commits a batch.
type pulse struct {
	epoch fence.Epoch
	next  int64
	begun bool
}

// awaitStandstill returns once no writer has done anything for so long.
func (s *shard[E, K, O]) awaitStandstill(ctx context.Context, still time.Duration) error {
	var last pulse
	var since time.Time
	for {
		log, head, err := batchlog.ReadHead(ctx, stored.Protect(s.storage, 0, nil), nil)
		if err != nil {
			return err
		}
		now := pulse{log.Epochs.Newest, head.Next(), head.Pending != nil}
		switch {
		case since.IsZero() && s.hasLongStoodStill(head, now.epoch, still):
			return nil
		case since.IsZero():
			s.opts.Logger.Info("waiting as a standby, until the checkpoint stands still", "for", still)
			last, since = now, time.Now()
		case now != last:
			last, since = now, time.Now()
		case time.Since(since) >= still:
			return nil
		}
		if !backoff.Sleep(ctx, still/4) {
			return ctx.Err()
		}
	}
}

// hasLongStoodStill tells that from the newest batch's timestamp, unless a writer has started since.
func (s *shard[E, K, O]) hasLongStoodStill(head batchlog.Head, epoch fence.Epoch, still time.Duration) bool {
	newest := head.Pending
	if newest == nil && head.Last != nil {
		newest = head.Last.Offsets
	}
	if newest == nil || newest.Holdfast == nil {
		return true
	}
	return newest.Holdfast.Epoch == epoch && s.opts.now().Sub(time.UnixMilli(newest.TimestampMs)) >= still
}

// lead opens the checkpoint, which fences its last writer, and runs batches until stop ends.
func (s *shard[E, K, O]) lead(stop context.Context) (err error) {
	work, endWork := context.WithCancel(context.WithoutCancel(stop))
	defer endWork()
	defer context.AfterFunc(stop, func() { time.AfterFunc(s.opts.Grace, endWork) })()

	l := &loop[E, K, O]{shard: s, began: s.opts.now()}
	l.feed = feed[E]{timeOf: s.job.Time, opts: &s.opts, records: cmp.Or(s.opts.BatchRecords, firstBatchRecords)}
	err = retry(stop, &s.opts, func() (err error) {
		l.cp, err = s.open(stop, s.storage)
		return err
	})
	if err != nil {
		return ignoreStop(stop, err)
	}
	s.meter.lead(l.cp.DB())
	defer func() {
		s.meter.lead(nil)
		err = cmp.Or(err, s.closeCheckpoint(work, l.cp))
	}()

	defer s.job.Readers.set(s.number, nil)
	err = retry(stop, &s.opts, func() error {
		if err := s.job.Readers.open(stop, s.number, s.job.Operator, l.cp); err != nil {
			return err
		}
		l.feed.reader, err = s.source.Open(stop, Session{QueryID: l.cp.QueryID(), Logger: s.opts.Logger})
		return err
	})
	if err != nil {
		return ignoreStop(stop, err)
	}
	defer func() { err = cmp.Or(err, l.feed.reader.Close()) }()
	return l.run(stop, work)
}

// closeCheckpoint leaves to the next run the maintenance that it cannot finish.
func (s *shard[E, K, O]) closeCheckpoint(ctx context.Context, cp *checkpoint.Checkpoint) error {
	err := cp.Close(ctx)
	if err != nil && (isPassing(err) || errors.Is(err, context.Canceled) || errors.Is(err, stateengine.ErrFenced)) {
		s.opts.Logger.Warn("left maintenance unfinished; every committed batch is safe", "error", err)
		return nil
	} else if err != nil {
		return fmt.Errorf("close the checkpoint: %w", err)
	}
	return nil
}
