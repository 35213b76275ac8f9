package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/typed"
	"github.com/holdfast/holdfast/vfs"
)

const pollEvery = 200 * time.Millisecond

// An openVisit is what the checkpoint keeps until a visit closes.
type openVisit struct {
	Start   time.Time `json:"start"`
	End     time.Time `json:"end"`
	Landing string    `json:"landing"` // the first page
	Views   int64     `json:"views"`
}

// A visit is one line of output.
type visit struct {
	Visitor string `json:"visitor"`
	Number  int64  `json:"number"` // 1 for a visitor who is new, or forgotten
	openVisit
}

type job struct {
	*config
	in  input
	out *vfs.FS

	visitors *typed.Operator[string]
	open     *typed.Map[string, time.Time, openVisit] // by closing time; several, as views come out of order
	closing  *typed.Timers[string]
	count    *typed.Value[string, int64]
}

func newJob(cfg *config, in input, out *vfs.FS) *job {
	visitors := typed.NewOperator[string](0, nil)
	return &job{
		config: cfg, in: in, out: out, visitors: visitors,
		open:    typed.NewMap[time.Time, openVisit](visitors, "open", nil),
		closing: typed.NewEventTimers(visitors),
		count:   typed.NewValue[int64](visitors, "count", &typed.VariableOptions{TTL: cfg.remember}),
	}
}

func (j *job) run(ctx context.Context, fsys *vfs.FS) (err error) {
	store, err := j.visitors.Store()
	if err != nil {
		return err
	}
	cp, err := checkpoint.Open(ctx, fsys, []checkpoint.Store{store}, &j.Options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cp.Close(ctx)) }()
	for {
		switch err := j.runBatch(ctx, cp); {
		case err == nil || errors.Is(err, checkpoint.ErrAdopted):
		case !errors.Is(err, errNoInput):
			return err
		case !j.follow:
			return j.in.warnOfRest(cp, j.Options.Logger)
		default:
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(pollEvery):
			}
		}
	}
}

var errNoInput = errors.New("no new input")

func (j *job) runBatch(ctx context.Context, cp *checkpoint.Checkpoint) error {
	last, _ := cp.Last()
	batch, err := cp.Begin(ctx, func(_ context.Context, input checkpoint.PlanInput) ([]string, error) {
		end, err := j.in.plan(input.Start, j.BatchLines)
		if errors.Is(err, errNoInput) && !slices.Equal(last.Start, last.End) {
			// A watermark takes effect in the next batch, so an empty one follows the input.
			return input.Start, nil
		}
		return end, err
	})
	if err != nil {
		return err
	}
	defer batch.Abort()

	state, err := j.visitors.Begin(ctx, batch)
	if err != nil {
		return err
	}
	if err := j.addViews(ctx, batch, state); err != nil {
		return err
	}
	var closed []visit
	err = j.closing.Fire(ctx, state, func(visitor *typed.Key[string], at time.Time) error {
		v, err := j.closeVisit(visitor, at)
		closed = append(closed, v)
		return err
	})
	if err != nil {
		return err
	}
	// Output comes first. After a crash between the two, the batch is repeated.
	if err := writeOnce(ctx, j.out, batch.Info, closed); err != nil {
		return err
	}
	return batch.Commit(ctx)
}

func (j *job) addViews(ctx context.Context, batch *checkpoint.Batch, state *typed.State[string]) error {
	views, err := j.in.read(batch.Start, batch.End)
	if err != nil {
		return err
	}
	for _, v := range views {
		if v.time.Before(batch.Watermark) {
			j.Options.Logger.Warn("dropped a late view", "line", v.line, "time", v.time, "watermark", batch.Watermark)
			continue
		}
		visitor, err := state.Key(ctx, v.visitor)
		if err != nil {
			return err
		}
		if err := j.addView(visitor, v); err != nil {
			return err
		}
		batch.AdvanceWatermark(v.time.Add(-j.lateness))
	}
	return nil
}

// addView opens a visit of one view, and joins it with each that it touches.
func (j *job) addView(visitor *typed.Key[string], v view) error {
	joined, closes := openVisit{Start: v.time, End: v.time, Landing: v.page, Views: 1}, v.time.Add(j.gap)
	for entry, err := range j.open.All(visitor) {
		if err != nil {
			return err
		}
		other := entry.Value
		if !v.time.Before(entry.Key) || other.Start.Sub(v.time) >= j.gap {
			continue
		}
		if !other.Start.After(joined.Start) {
			joined.Start, joined.Landing = other.Start, other.Landing
		}
		joined.End, closes = later(joined.End, other.End), later(closes, entry.Key)
		joined.Views += other.Views
		if err := errors.Join(j.open.Delete(visitor, entry.Key), j.closing.Delete(visitor, entry.Key)); err != nil {
			return err
		}
	}
	return errors.Join(j.open.Set(visitor, closes, joined), j.closing.Set(visitor, closes))
}

func (j *job) closeVisit(visitor *typed.Key[string], at time.Time) (visit, error) {
	open, _, err := j.open.Get(visitor, at)
	if err != nil {
		return visit{}, err
	}
	before, _, err := j.count.Get(visitor)
	if err != nil {
		return visit{}, err
	}
	return visit{visitor.Value(), before + 1, open}, errors.Join(j.open.Delete(visitor, at), j.count.Set(visitor, before+1))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
