package stream_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/stateengine/stream/streamtest"
	"github.com/holdfast/holdfast/stateengine/typed"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// traffic feeds a rig's inputs at their own speeds, and knows what the windows must be.
type traffic struct {
	*rig
	dice   *rand.Rand
	clocks [3]int64
	counts map[tally]int64
}

func newTraffic(t *testing.T, seed uint64) *traffic {
	tr := &traffic{rig: newRig(t, windowing()), dice: rand.New(rand.NewPCG(seed, 0)), counts: map[tally]int64{}}
	tr.opts.IdleAfter, tr.opts.Logger = -1, slog.New(slog.DiscardHandler)
	for input := range tr.clocks {
		tr.source.Add(fmt.Sprint(input))
	}
	return tr
}

func (tr *traffic) add(n int) {
	for range n {
		input := min(tr.dice.IntN(3), tr.dice.IntN(3))
		tr.clocks[input] += tr.dice.Int64N(3)
		e := event{fmt.Sprint("k", tr.dice.IntN(4)), tr.clocks[input] + tr.dice.Int64N(5)}
		tr.source.Add(fmt.Sprint(input), e)
		tr.counts[tally{Key: e.Key, End: e.Time/10*10 + 10}]++
	}
}

// finish closes every window, and wants each in the output once.
func (tr *traffic) finish() {
	tr.Helper()
	for input := range tr.clocks {
		tr.source.Add(fmt.Sprint(input), event{"end", 1e6})
	}
	must(tr, tr.drain())
	got := map[tally]int64{}
	for _, o := range tr.sink.Output() {
		window := tally{Key: o.Key, End: o.End}
		if got[window] != 0 {
			tr.Errorf("%v is in the output twice", window)
		}
		got[window] = o.N
	}
	if !maps.Equal(got, tr.counts) {
		tr.Errorf("the windows are\n%v, want\n%v", got, tr.counts)
	}
	tr.wantSound()
}

func (r *rig) backUp() *vfs.FS {
	backup := mem.New(nil)
	_, err := admin.Copy(r.Context(), backup, r.storage, nil)
	must(r, err)
	return backup
}

func (r *rig) restore(backup *vfs.FS) {
	r.storage = mem.New(nil)
	_, err := admin.Copy(r.Context(), r.storage, backup, &admin.CopyOptions{Sink: admin.NoSink()})
	must(r, err)
}

var errCrash = errors.New("the process has died")

// drainUntil runs the job as a process that dies at so many changes to the storage or the sink.
func (r *rig) drainUntil(changes int64) error {
	var made atomic.Int64
	dying := *r
	dying.storage, _ = faultfs.Wrap(r.storage, faultfs.Hook(faultfs.Any, "*", func(_ context.Context, call faultfs.Call) error {
		if call.Op == vfs.OpCreate {
			made.Add(1)
		}
		if made.Load() > changes {
			return errCrash
		}
		return nil
	}))
	hooked := hookedSink{r.sink, func(write func() error) error {
		if made.Add(1) > changes {
			return errCrash
		}
		return write()
	}}
	dying.job.Sink = hooked
	if !r.opts.Recut {
		dying.job.Sink = keepingSink{hooked}
	}
	return dying.drain()
}

type hookedSink struct {
	stream.Sink[tally]
	hook func(write func() error) error
}

func (s hookedSink) Open(ctx context.Context, session stream.Session) (stream.Writer[tally], checkpoint.Receipt, error) {
	writer, receipt, err := s.Sink.Open(ctx, session)
	return hookedWriter{writer, s.hook}, receipt, err
}

type hookedWriter struct {
	stream.Writer[tally]
	hook func(write func() error) error
}

func (w hookedWriter) Write(ctx context.Context, output []stream.Output[tally], receipt checkpoint.Receipt) error {
	return w.hook(func() error { return w.Writer.Write(ctx, output, receipt) })
}

// A keepingSink is a hookedSink whose writers still give their earlier receipts.
type keepingSink struct{ hookedSink }

func (s keepingSink) Open(ctx context.Context, session stream.Session) (stream.Writer[tally], checkpoint.Receipt, error) {
	writer, receipt, err := s.Sink.Open(ctx, session)
	keeper, _ := writer.(stream.ReceiptKeeper)
	return struct {
		hookedWriter
		stream.ReceiptKeeper
	}{hookedWriter{writer, s.hook}, keeper}, receipt, err
}

func TestExactThroughCrashesAndRestores(t *testing.T) {
	for seed := range testenv.ByTier[uint64](3, 20, 1000) {
		for _, recut := range []bool{false, true} {
			t.Run(fmt.Sprint(seed, " recut ", recut), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					tr := newTraffic(t, seed)
					tr.opts.Recut = recut
					tr.crashAndRestore()
				})
			})
		}
	}
}

func (tr *traffic) crashAndRestore() {
	tr.add(10)
	must(tr, tr.drain())
	backups := []*vfs.FS{tr.backUp()}
	for crashes, restores := 0, 0; crashes < 15 || restores < 4; {
		tr.add(tr.dice.IntN(20))
		tr.opts.BatchRecords = 1 + tr.dice.IntN(15)
		if err := tr.drainUntil(tr.dice.Int64N(50)); errors.Is(err, errCrash) {
			crashes++
		} else {
			must(tr, err)
		}
		switch tr.dice.IntN(6) {
		case 0:
			backups = append(backups, tr.backUp())
		case 1:
			tr.restore(backups[tr.dice.IntN(len(backups))])
			restores++
		}
		time.Sleep(time.Second)
	}
	tr.finish()
}

func TestASinksLostReplyDoublesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr, writes := newTraffic(t, 1), 0
		tr.opts.BatchRecords = 10
		tr.job.Sink = hookedSink{tr.sink, func(write func() error) error {
			switch writes++; writes % 3 {
			case 0:
				return stream.ErrUnavailable
			case 1:
				return errors.Join(write(), stream.ErrUnavailable)
			}
			return write()
		}}
		tr.add(200)
		if tr.finish(); tr.metrics().Retries < 10 {
			t.Errorf("%+v", tr.metrics())
		}
	})
}

func TestPatienceEndsOnlyAFaultThatLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const patience, shortOutages = time.Minute, 5
		tr, written, backAt := newTraffic(t, 1), 0, time.Now().Add(patience/2)
		tr.opts.BatchRecords, tr.opts.Drain, tr.opts.Patience = 10, true, patience
		var lastWrite time.Time
		tr.job.Sink = hookedSink{tr.sink, func(write func() error) error {
			if written == shortOutages || time.Now().Before(backAt) {
				return stream.ErrUnavailable
			}
			written, lastWrite, backAt = written+1, time.Now(), time.Now().Add(patience/2)
			return write()
		}}
		tr.add(200)
		err := stream.Run(t.Context(), tr.storage, tr.job, &tr.opts)
		if waited := time.Since(lastWrite); !errors.Is(err, stream.ErrUnavailable) || written != shortOutages || waited < patience || waited > 2*patience {
			t.Errorf("Run = %v, %s after write %d", err, waited, written)
		}
	})
}

func TestAStorageThatNeverAnswersEndsAJob(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTraffic(t, 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		silent, _ := faultfs.Wrap(tr.storage, faultfs.Hook(faultfs.Any, "*", func(context.Context, faultfs.Call) error { return vfs.ErrUnavailable }))
		if err := stream.Run(ctx, silent, tr.job, &tr.opts); !errors.Is(err, vfs.ErrUnavailable) || ctx.Err() != nil {
			t.Errorf("Run = %v, and its context has %v", err, ctx.Err())
		}
	})
}

func TestDamageEndsAJobWithWhatToType(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTraffic(t, 1)
		tr.opts.BatchRecords, tr.opts.Drain = 10, true
		tr.add(30)
		must(t, stream.Run(t.Context(), tr.storage, tr.job, &tr.opts))
		must(t, faultfs.Damage(t.Context(), tr.storage, "commits/0", faultfs.Flip(-30)))
		tr.add(30)
		err := stream.Run(t.Context(), tr.storage, tr.job, &tr.opts)
		if !errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), "holdfast verify URL") {
			t.Errorf("Run = %v", err)
		}
	})
}

func TestAnIdleJobMakesNoRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var requests atomic.Int64
		r := newRig(t, windowing())
		r.opts.Interval, r.storage = 0, r.storage.Observe(func(vfs.Request) { requests.Add(1) })
		r.source.Add("empty")
		r.source.Add("events", event{"a", 1}, event{"a", 21})
		stop := r.start()
		time.Sleep(time.Minute)
		want(t, r.sink.Output(), tally{"a", 10, 1})
		before := requests.Load()
		time.Sleep(5 * time.Minute)
		if made := requests.Load() - before; made > 0 || before == 0 {
			t.Errorf("it made %d requests, after %d", made, before)
		}
		r.source.Add("events", event{"a", 35})
		time.Sleep(3 * time.Second)
		want(t, r.sink.Output(), tally{"a", 10, 1}, tally{"a", 30, 1})
		must(t, stop())
	})
}

func TestBatchesFitTheHandlersSpeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, _ := counting()
		count := j.OnEvent
		j.OnEvent = func(key *typed.Key[string], e event, emit func(tally)) error {
			time.Sleep(time.Millisecond)
			return count(key, e, emit)
		}
		r, last := newRig(t, j), time.Now()
		var gaps []time.Duration
		r.job.Sink = hookedSink{r.sink, func(write func() error) error {
			gaps, last = append(gaps, time.Since(last)), time.Now()
			return write()
		}}
		r.source.Add("events", slices.Repeat([]event{{Key: "a"}}, 20_000)...)
		must(t, r.drain())
		if slices.Max(gaps) > 1100*time.Millisecond || len(gaps) > 25 {
			t.Errorf("the batches took %v", gaps)
		}
	})
}

func TestASinksFixedLatencyDoesNotShrinkBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j, _ := counting()
		r := newRig(t, j)
		r.job.Sink = hookedSink{r.sink, func(write func() error) error {
			time.Sleep(2 * time.Second)
			return write()
		}}
		r.source.Add("events", slices.Repeat([]event{{Key: "a"}}, 5000)...)
		if must(t, r.drain()); r.metrics().Batches > 8 {
			t.Errorf("it took %d batches", r.metrics().Batches)
		}
	})
}

// fickle is a source of one shard, which it takes away before that has started.
type fickle struct{ stream.Source[event] }

func (fickle) Sharding(context.Context) (stream.Sharding, error) {
	return stream.Sharding{Count: 1, Of: func([]byte) int { return 0 }}, nil
}

func (f fickle) Coordinate(ctx context.Context, _ stream.Session, _ stream.Sharding, run func(context.Context, int, stream.Source[event]) error) error {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return run(ctx, 0, f.Source)
}

func TestAShardThatMovesAtOnceIsNoFailure(t *testing.T) {
	j, _ := counting()
	r := newRig(t, j)
	r.job.Source = fickle{r.source}
	must(t, stream.Run(t.Context(), r.storage, r.job, &r.opts))
}

func TestAStopFinishesItsBatch(t *testing.T) {
	j, count := counting()
	r, handle := newRig(t, j), j.OnEvent
	ctx, cancel := context.WithCancel(t.Context())
	r.job.OnEvent = func(key *typed.Key[string], e event, emit func(tally)) error {
		cancel()
		return handle(key, e, emit)
	}
	r.opts.BatchRecords, r.job.Readers = 2, &stream.Readers[string]{}
	r.source.Add("events", slices.Repeat([]event{{Key: "a"}}, 5)...)
	must(t, stream.Run(ctx, r.storage, r.job, &r.opts))
	want(t, r.sink.Output(), tally{"a", 0, 1}, tally{"a", 0, 2})
	if _, err := r.job.Readers.For("a"); !errors.Is(err, stream.ErrElsewhere) || r.metrics().Batches != 1 {
		t.Errorf("%v, and %+v", err, r.metrics())
	}

	r.opts.Takeover = -1
	stop := r.start()
	testenv.Await(t, "a reader sees all five", func() bool {
		reader, err := r.job.Readers.For("a")
		if err != nil {
			return false
		}
		n, _, err := count.Lookup(reader, "a")
		must(t, err)
		return n == 5
	})
	must(t, stop())
}

func TestASecondInstanceStandsBy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tr := newTraffic(t, 1)
		tr.opts.Interval = 0
		second := *tr.rig
		second.opts.Monitor = &stream.Monitor{}
		flow := func(seconds int) {
			for range seconds {
				tr.add(3)
				time.Sleep(time.Second)
			}
		}
		stopFirst := tr.start()
		flow(3)
		stopSecond := second.start()
		flow(40)
		if m := second.metrics(); m.Leading || m.Batches > 0 || tr.metrics().Fencings > 0 {
			t.Fatalf("the second has %+v", m)
		}

		// Through a silence it may take over. The first then waits in its turn.
		time.Sleep(time.Minute)
		flow(40)
		if m := tr.metrics(); m.Leading || m.Fencings != 1 || second.metrics().Fencings > 0 {
			t.Fatalf("the first has %+v", m)
		}
		must(t, stopSecond())
		flow(30)
		if !tr.metrics().Leading {
			t.Error("the first has not taken over again")
		}
		must(t, stopFirst())
		tr.finish()
	})
}

func TestWithoutAStandbyTheFencedInstanceStops(t *testing.T) {
	j, _ := counting()
	r := newRig(t, j)
	r.opts.Takeover = -1
	r.source.Add("events", event{Key: "a"})
	stop := r.start()
	testenv.Await(t, "the first batch", func() bool { return r.metrics().Batches > 0 })
	other := *r
	other.opts.Monitor = nil
	must(t, other.drain())
	r.source.Add("events", event{Key: "a"})
	testenv.Await(t, "it is fenced", func() bool { return r.metrics().Fencings > 0 })
	if err := stop(); !errors.Is(err, stateengine.ErrFenced) {
		t.Error(err)
	}
}

// A gatedSource has each batch's output wait until the next batch has been read.
type gatedSource struct {
	stream.Source[event]
	reads chan struct{}
}

func (s gatedSource) Open(ctx context.Context, session stream.Session) (stream.Reader[event], error) {
	reader, err := s.Source.Open(ctx, session)
	return gatedReader{reader, s.reads}, err
}

type gatedReader struct {
	stream.Reader[event]
	reads chan struct{}
}

func (r gatedReader) Read(ctx context.Context, wanted stream.Range) ([]stream.Chunk[event], error) {
	defer func() { r.reads <- struct{}{} }()
	return r.Reader.Read(ctx, wanted)
}

func TestTheNextBatchIsReadWhileOneCommits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // which fails if the sink waits for ever
		j, _ := counting()
		r, reads := newRig(t, j), make(chan struct{}, 10)
		r.opts.BatchRecords, r.job.Source = 1, gatedSource{r.source, reads}
		awaitSecondRead := sync.OnceFunc(func() {
			<-reads
			<-reads
		})
		r.job.Sink = hookedSink{r.sink, func(write func() error) error {
			awaitSecondRead()
			return write()
		}}
		r.source.Add("events", event{Key: "a"}, event{Key: "a"})
		must(t, r.drain())
		if len(reads) > 0 {
			t.Error("what was read ahead was read again")
		}
	})
}

func TestSourcesComeAndGo(t *testing.T) {
	j, _ := counting()
	r, other := newRig(t, j), &streamtest.Source[event]{}
	r.source.Add("old", event{Key: "a"})
	other.Add("new", event{Key: "a"})
	for _, source := range []stream.Source[event]{r.source, stream.Merge(r.source, other), other, stream.Merge(other, r.source)} {
		r.job.Source = source
		must(t, r.drain())
	}
	want(t, r.sink.Output(), tally{"a", 0, 1}, tally{"a", 0, 2})
	r.wantSound()

	r.job.Source = stream.Merge(other, other)
	if err := r.drain(); !errors.Is(err, vfs.ErrInvalid) {
		t.Errorf("two inputs of one name give %v", err)
	}
}
