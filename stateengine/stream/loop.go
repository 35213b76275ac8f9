package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// A loop runs the batches of one open checkpoint.
type loop[E, K, O any] struct {
	*shard[E, K, O]
	cp    *checkpoint.Checkpoint
	feed  feed[E]
	began time.Time

	writer  Writer[O] // nil until the sink is open
	receipt checkpoint.Receipt
	forked  bool    // the checkpoint was found not to lead to that receipt
	replay  *replay // toward that receipt, or nil

	plan           *plan[E] // of the batch that is open, or failed
	agenda         agenda
	leastStep      time.Duration // of the watermark, while that is paced
	drained        bool          // a draining job has committed all its input
	unacknowledged Offsets       // or nil
	lastFault      time.Time
}

// run returns nil once stop has ended, or a draining job is done. The batch at hand goes on until work ends.
func (l *loop[E, K, O]) run(stop, work context.Context) error {
	defer l.closeWriter()
	defer l.feed.dropAhead()
	faults := patience{opts: &l.opts}
	lastBatch := time.Now()
	for stop.Err() == nil {
		began := time.Now()
		backlog, err := l.step(stop, work)
		var pause time.Duration
		switch {
		case err == nil:
			faults.reset()
			lastBatch = time.Now()
			if !backlog && !l.opts.Drain {
				pause = l.opts.Interval - time.Since(began)
			}
		case errors.Is(err, checkpoint.ErrNoInput):
			if l.opts.Drain {
				return nil
			}
			faults.reset()
			l.acknowledge(work)
			// The longer the silence, the rarer the looks.
			pause = min(max(time.Since(lastBatch)/8, 20*time.Millisecond), l.opts.Interval)
		case stop.Err() != nil && (isPassing(err) || errors.Is(err, context.Canceled)):
			return nil
		case faults.waitsOut(err):
			l.lastFault, l.agenda.known = l.opts.now(), false
			l.meter.update(func(m *Metrics) { m.Retries++ })
			pause = faults.next(err)
		case errors.Is(err, vfs.ErrCorrupt):
			return fmt.Errorf("%w. For a file of the checkpoint, this says what to do:  holdfast verify %s", err, l.url())
		default:
			return err
		}
		backoff.Sleep(stop, pause)
	}
	return nil
}

// step takes one try at the next batch. backlog says that another should follow at once.
func (l *loop[E, K, O]) step(stop, work context.Context) (backlog bool, err error) {
	if err := l.openWriter(stop); err != nil {
		return false, err
	}
	batch, err := l.cp.Begin(work, func(_ context.Context, next checkpoint.PlanInput) ([]string, error) { return l.planBatch(stop, next) })
	if err != nil {
		return false, err
	}
	defer batch.Abort()
	began := time.Now()
	start, startErr := parsePosition(batch.Start)
	end, endErr := parsePosition(batch.End)
	if err := cmp.Or(startErr, endErr); err != nil {
		return false, err
	}
	delivery, err := l.deliveryOf(stop, batch, start, end)
	if err != nil {
		return false, err
	}
	if delivery == replan {
		l.agenda.known, l.drained = false, false
		err := batch.Abandon(work)
		if err != nil { // the rebuild may no longer start where it was planned to
			l.endRebuild()
		}
		return true, ignoreAdoption(err)
	}
	if !l.plan.isFor(start, end) {
		pieces, err := l.feed.between(stop, end.readsFrom(start), end)
		if err != nil {
			return false, l.withCure(err, start, batch.Number, true)
		}
		l.plan = &plan[E]{start: start, end: end, pieces: pieces, backlog: true}
	}

	result, err := l.apply(work, batch, delivery)
	switch {
	case errors.Is(err, errRunAgain):
		return true, nil
	case errors.Is(err, ErrTwin) && len(start.inputs) == 0:
		// The sink has kept nothing. If the plan stood, the next run would repeat it, and ignore a new Start.
		if abandonErr := ignoreAdoption(batch.Abandon(work)); abandonErr != nil {
			return false, abandonErr
		}
		return false, err
	case err != nil:
		return false, err
	}
	if err := batch.Commit(work); err != nil {
		l.agenda.known = false
		return true, ignoreAdoption(err)
	}
	backlog = l.plan.backlog || result.timersWait
	l.plan, l.agenda, l.drained = nil, result.agenda, l.opts.Drain && !l.plan.backlog
	l.meter.update(func(m *Metrics) { m.addBatch(result.counts, result.agenda.watermark, time.Since(began)) })
	l.unacknowledged = end.offsets()
	l.acknowledge(work)
	return backlog, nil
}

// ignoreAdoption takes an earlier attempt's commit as good as this one's. The next Begin goes on from it.
func ignoreAdoption(err error) error {
	if errors.Is(err, checkpoint.ErrAdopted) {
		return nil
	}
	return err
}

// acknowledge holds up the job only briefly, and is tried again while that is idle.
func (l *loop[E, K, O]) acknowledge(ctx context.Context) {
	if l.unacknowledged == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	err := l.feed.reader.Acknowledge(ctx, l.unacknowledged)
	if err == nil {
		l.unacknowledged = nil
	} else if !isPassing(err) && ctx.Err() == nil {
		l.unacknowledged = nil
		l.opts.Logger.Warn("the source was not told how far it is read, so its lag will look larger", "error", err)
	}
}

func (l *loop[E, K, O]) openWriter(ctx context.Context) error {
	if l.writer != nil || l.job.Sink == nil {
		return nil
	}
	writer, receipt, err := l.job.Sink.Open(ctx, Session{QueryID: l.cp.QueryID(), Logger: l.opts.Logger})
	if err != nil {
		return fmt.Errorf("open the sink: %w", err)
	}
	if receipt.History != "" && receipt.History == l.opts.IgnoreReceipt {
		l.opts.Logger.Warn("ignoring the sink's receipt, so output may be doubled or missing", "sinkBatch", receipt.Number)
		receipt = checkpoint.Receipt{}
	}
	l.writer, l.receipt = writer, receipt
	return nil
}

func (l *loop[E, K, O]) closeWriter() {
	l.endRebuild()
	if l.writer != nil {
		_ = l.writer.Close() // what it wrote is stored, or is written again
		l.writer = nil
	}
}

func (l *loop[E, K, O]) deliver(ctx context.Context, output []Output[O], receipt checkpoint.Receipt) error {
	if l.job.Sink == nil {
		if len(output) > 0 {
			return fmt.Errorf("%w: a handler emitted output, and the job has no Sink", vfs.ErrInvalid)
		}
		return nil
	}
	if err := l.writer.Write(ctx, output, receipt); err != nil {
		l.closeWriter()
		return fmt.Errorf("write batch %d to the sink: %w", receipt.Number, err)
	}
	l.receipt = receipt
	return nil
}
