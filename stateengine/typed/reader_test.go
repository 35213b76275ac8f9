package typed_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/stateengine/typed"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A tally is a program whose every batch writes one mark to each variable of each key,
// so that a read shows at once which batches it has seen.
type tally struct {
	*rig
	op      *typed.Operator[int]
	last    *typed.Value[int, tallyMark]
	all     *typed.List[int, int64]
	only    *typed.Map[int, int64, bool] // has just the last mark
	keys    int
	padding string
}

type tallyMark struct {
	Mark    int64
	Padding string
}

const uncommitted = -1

func newTally(r *rig) *tally {
	op := typed.NewOperator[int](0, &typed.OperatorOptions{RowChecksums: true})
	return &tally{
		rig: r, op: op, keys: 12,
		last: typed.NewValue[tallyMark](op, "last", nil), all: typed.NewList[int64](op, "all", nil), only: typed.NewMap[int64, bool](op, "only", nil),
	}
}

// write begins a batch, and makes its changes.
func (y *tally) write(mark int64) *checkpoint.Batch {
	batch := y.begin()
	state := must(y.op.Begin(y.t.Context(), batch))
	for i := range y.keys {
		key := must(state.Key(y.t.Context(), i))
		check(y.t, errors.Join(y.last.Set(key, tallyMark{mark, y.padding}), y.all.Append(key, mark), y.only.Clear(key), y.only.Set(key, mark, true)))
	}
	return batch
}

func (y *tally) commit(marks ...int64) {
	for _, mark := range marks {
		check(y.t, y.write(mark).Commit(y.t.Context()))
	}
}

func collect[T any](items iter.Seq2[T, error]) (all []T, _ error) {
	for item, err := range items {
		if err != nil {
			return all, err
		}
		all = append(all, item)
	}
	return all, nil
}

// differs returns an error unless from has just these marks, in every variable and key.
func (y *tally) differs(from typed.Source[int], marks ...int64) error {
	for _, keys := range []iter.Seq2[int, error]{y.last.Keys(from), y.all.Keys(from), y.only.Keys(from)} {
		got, err := collect(keys)
		slices.Sort(got)
		if len(got) != y.keys*min(len(marks), 1) || len(slices.Compact(got)) != len(got) || err != nil {
			return fmt.Errorf("after %v the keys are %v: %w", marks, got, err)
		}
	}
	for key := range y.keys {
		last, found, lastErr := y.last.Lookup(from, key)
		all, allErr := y.all.Lookup(from, key)
		only, onlyErr := collect(y.only.LookupAll(from, key))
		_, inMap, entryErr := y.only.Lookup(from, key, last.Mark)
		right := slices.Equal(all, marks) && found == (len(marks) > 0) && inMap == found && len(only) == min(len(marks), 1)
		if right && found {
			right = last.Mark == marks[len(marks)-1] && only[0].Key == last.Mark
		}
		if err := errors.Join(lastErr, allErr, onlyErr, entryErr); err != nil || !right {
			return fmt.Errorf("key %d has %d, %v and %v, want %v: %w", key, last.Mark, all, only, marks, err)
		}
	}
	return nil
}

func (y *tally) want(from typed.Source[int], marks ...int64) {
	y.t.Helper()
	check(y.t, y.differs(from, marks...))
}

// follow starts a follower that cannot write, and moves only when it is told to.
func follow[K any](r *rig, op *typed.Operator[K], opts checkpoint.FollowOptions) (*typed.Reader[K], *faultfs.Script) {
	r.t.Helper()
	fsys, script := faultfs.Wrap(r.fsys)
	opts.Engine, opts.Now = r.opts.Engine, r.opts.Now
	if opts.Interval == 0 {
		opts.Interval = -1
	}
	follower, err := op.Follow(r.t.Context(), fsys.ReadOnly(), &opts)
	check(r.t, err)
	r.t.Cleanup(func() { check(r.t, follower.Close()) })
	return follower, script
}

func upTo(n int64) (marks []int64) {
	for mark := range n {
		marks = append(marks, mark)
	}
	return marks
}

// checkNewest reads a view whose batches each have their number as their mark, and returns how many it has.
func (y *tally) checkNewest(reader *typed.Reader[int]) (batches int64, _ error) {
	view, err := reader.View()
	if err != nil {
		return 0, err
	}
	defer view.Close()
	if info, committed := view.Batch(); committed {
		batches = info.Number + 1
	}
	return batches, y.differs(view, upTo(batches)...)
}

// Each batch is larger than the budget, so it reaches the base before it commits or aborts.
func TestReadsBesideBatchesSeeWholeCommitsOnly(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		const budget = 128 << 10
		y, batches := newTally(r), int64(testenv.ByTier(7, 12, 200))
		y.padding, r.opts.Budget, r.opts.KeepBatches = strings.Repeat("x", 4<<10), must(stateengine.NewBudget(budget, 0)), 3
		check(t, r.open(y.op))
		reader := must(y.op.Reader(t.Context(), r.cp))
		follower, _ := follow(r, y.op, checkpoint.FollowOptions{
			Interval: 5 * time.Millisecond, ReadOptions: stateengine.ReadOptions{Budget: must(stateengine.NewBudget(budget, 0))},
		})

		var reading sync.WaitGroup
		var failed atomic.Bool
		defer reading.Wait()
		defer func() { failed.CompareAndSwap(false, t.Failed()) }()
		for _, from := range []*typed.Reader[int]{reader, reader, follower} {
			reading.Go(func() {
				for seen := int64(0); seen < batches && !failed.Load(); time.Sleep(2 * time.Millisecond) {
					now, err := y.checkNewest(from)
					if err != nil || now < seen {
						t.Errorf("%d batches after %d: %v", now, seen, err)
						return
					}
					seen = now
				}
			})
		}
		y.commit(0)
		first := must(reader.View())
		defer first.Close()
		for n := int64(1); n < batches; n++ {
			if n%3 == 0 {
				y.write(uncommitted).Abort()
			}
			batch := y.write(n)
			y.want(reader, upTo(n)...)
			if buffered := r.cp.DB().Metrics().BufferBytes; buffered > budget {
				t.Errorf("%d bytes are buffered, with a budget of %d", buffered, budget)
			}
			check(t, batch.Commit(t.Context()))
			y.want(reader, upTo(n+1)...)
		}
		y.want(first, 0)
	})
}

// What a view needs of the write buffer is not counted apart, so the heap is the judge.
func TestOpenViewsKeepNoWriteBuffer(t *testing.T) {
	const budget, batches = 8 << 20, 20 // of 768 KiB each, so that the buffer holds a few
	r := newRig(t)
	y := newTally(r)
	y.padding, r.opts.Budget, r.opts.SnapshotEvery = strings.Repeat("x", 64<<10), must(stateengine.NewBudget(budget, 0)), 1000
	check(t, r.open(y.op))
	reader := must(y.op.Reader(t.Context(), r.cp))
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	y.commit(0)
	before, views := heap(), []*typed.View[int]{}
	for n := range int64(batches) {
		views = append(views, must(reader.View()))
		y.commit(n + 1)
	}
	if grown := heap() - before; grown > budget {
		t.Errorf("%d views hold %d bytes, with a budget of %d", batches, grown, budget)
	}
	for n, view := range views {
		y.want(view, upTo(int64(n+1))...)
		view.Close()
	}
}

func TestReaderInTheWriterMakesNoRequest(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		var script *faultfs.Script
		r.fsys, script = faultfs.Wrap(r.fsys)
		y := newTally(r)
		check(t, r.open(y.op))
		y.commit(upTo(5)...)
		r.opts.IdleTimeout = time.Nanosecond
		check(t, r.open(y.op)) // with nothing loaded
		r.cp.DB().PauseMaintenance()
		reader := must(y.op.Reader(t.Context(), r.cp))
		loads := r.cp.DB().Metrics().Loads
		wantFree := func(marks ...int64) {
			t.Helper()
			before := script.Calls()
			y.want(reader, marks...)
			wantEqual(t, 0, script.Calls()-before)
		}
		wantFree(upTo(5)...)

		// Every partition has committed its version, and the batch has not.
		batch := y.write(5)
		pause, gate := faultfs.Pause(vfs.OpCreate, "commits/5")
		script.Add(pause)
		committed := make(chan error)
		go func() { committed <- batch.Commit(t.Context()) }()
		<-gate.Reached()
		wantFree(upTo(5)...)
		gate.Release()
		check(t, <-committed)
		wantFree(upTo(6)...)

		check(t, r.begin().Commit(t.Context())) // touches no partition
		wantFree(upTo(6)...)
		wantEqual(t, loads, r.cp.DB().Metrics().Loads)
	})
}

func TestReaderShowsACommitOnlyOnceItIsKnownToCount(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		var script *faultfs.Script
		r.fsys, script = faultfs.Wrap(r.fsys)
		y := newTally(r)
		check(t, r.open(y.op))
		reader := must(y.op.Reader(t.Context(), r.cp))
		y.want(reader)
		y.commit(0)

		script.Add(faultfs.Fail(vfs.OpCreate, "commits/1").With(vfs.ErrPermission))
		wantError(t, "a commit that fails", y.write(uncommitted).Commit(t.Context()), vfs.ErrPermission)
		script.Clear()
		batch := y.write(1) // which has loaded each partition again
		y.want(reader, 0)

		script.Add(faultfs.Fail(vfs.OpStat, "*/epochs/*").With(vfs.ErrPermission))
		wantError(t, "a commit that lands unconfirmed", batch.Commit(t.Context()), vfs.ErrUnknownOutcome)
		script.Clear()
		y.want(reader, 0)
		_, err := r.cp.Begin(t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) {
			y.want(reader, 0, 1)
			y.want(must(y.op.Reader(t.Context(), r.cp)), 0, 1) // a batch that waits for input holds up no reader
			return nil, checkpoint.ErrNoInput
		})
		wantError(t, "Begin", err, checkpoint.ErrNoInput)

		view := must(reader.View())
		r.close()
		for _, from := range []typed.Source[int]{reader, view} {
			_, _, err := y.last.Lookup(from, 0)
			wantError(t, "a lookup after Close", err, vfs.ErrClosed)
		}
		view.Close()
	})
}

func TestReaderOpensOnceTheRunningBatchHasEnded(t *testing.T) {
	r := newRig(t)
	y := newTally(r)
	check(t, r.open(y.op))
	batch, opened := y.write(0), make(chan *typed.Reader[int])
	go func() { opened <- must(y.op.Reader(t.Context(), r.cp)) }()
	check(t, batch.Commit(t.Context()))
	y.want(<-opened, 0)

	r.opts.BusyTimeout = time.Millisecond
	check(t, r.open(y.op))
	defer y.write(1).Abort()
	_, err := y.op.Reader(t.Context(), r.cp)
	wantText(t, err, stateengine.ErrBusy, "outside")
}

func TestReaderOfDelegatedPartitions(t *testing.T) {
	r := newRig(t)
	y := newTally(r)
	check(t, r.open(y.op))
	reader := must(y.op.Reader(t.Context(), r.cp))
	delegateTo := func(db *stateengine.DB) {
		batch := r.begin()
		_, txn, err := y.op.BeginWork(t.Context(), must(batch.Delegate(stateengine.StoreID{})), db)
		check(t, err)
		check(t, errors.Join(batch.Report(t.Context(), must(txn.Commit(t.Context()))), batch.Commit(t.Context())))
	}
	y.commit(0)
	delegateTo(r.cp.DB())
	y.want(reader, 0)

	worker := must(stateengine.Open(r.fsys, nil))
	defer worker.Close()
	delegateTo(worker)
	_, _, err := y.last.Lookup(reader, 0)
	wantText(t, err, vfs.ErrUnsupported, "Follow")
	y.commit(1)
	y.want(reader, 0, 1)
}

func TestFollowerOfSparksLayoutReadsOnlyNewBatches(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		r.opts.Layout = checkpoint.Spark
		y := newTally(r)
		check(t, r.open(y.op))
		y.commit(0)
		follower, script := follow(r, y.op, checkpoint.FollowOptions{})
		var mu sync.Mutex
		var inState []string
		script.Add(faultfs.Hook(faultfs.Any, "state/*", func(_ context.Context, c faultfs.Call) error {
			mu.Lock()
			defer mu.Unlock()
			if c.Op != vfs.OpRead {
				inState = append(inState, fmt.Sprint(c.Op, " ", c.Name))
			}
			return nil
		}))
		requests := func() int {
			before := script.Calls()
			inState = nil
			check(t, follower.Refresh(t.Context()))
			return script.Calls() - before
		}

		next := int64(1)
		for _, batches := range []int64{1, 1, 1, 1, 6} { // with a snapshot at every fourth
			for range batches {
				y.commit(next)
				next++
			}
			check(t, r.cp.DB().Maintain(t.Context()))
			y.want(follower, upTo(next-batches)...)
			// To open a file and to read it count as two. A batch has a commit, and for
			// each of three partitions a changelog and its checksums.
			if n := requests(); n > 11+2*7*int(batches) {
				t.Errorf("%d batches took %d requests", batches, n)
			}
			notChangelog := func(call string) bool { return !strings.Contains(call, ".changelog") }
			if len(inState) != int(2*3*batches) || slices.ContainsFunc(inState, notChangelog) {
				t.Errorf("%d batches took %q", batches, inState)
			}
			before := script.Calls()
			y.want(follower, upTo(next)...)
			wantEqual(t, 0, script.Calls()-before)
			wantEqual(t, 4, requests()) // to find nothing new
		}
	})
}

func TestFollowerOfThePackedLayoutReadsOnlyNewCommits(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		y := newTally(r)
		check(t, r.open(y.op))
		y.commit(0)
		follower, script := follow(r, y.op, checkpoint.FollowOptions{})
		script.Add(faultfs.Fail(faultfs.Any, "state/*"))
		next := int64(1)
		for _, batches := range []int64{1, 1, 1, 1, 6} { // with a snapshot at every fourth
			for range batches {
				y.commit(next)
				next++
			}
			before := script.Calls()
			check(t, follower.Refresh(t.Context()))
			// To open a file and to read it count as two. A commit's head is read, and then all its parts.
			if n := script.Calls() - before; n > 11+2*2*int(batches) {
				t.Errorf("%d batches took %d requests", batches, n)
			}
			y.want(follower, upTo(next)...)
		}
		wantEqual(t, 0, script.Fired())
	})
}

func TestFollowerSurvivesRetentionARewindAndARepartition(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		y := newTally(r)
		r.opts.KeepBatches, r.opts.SnapshotEvery = 2, 2
		check(t, r.open(y.op))
		follower, _ := follow(r, y.op, checkpoint.FollowOptions{})
		want := func(marks ...int64) {
			t.Helper()
			check(t, follower.Refresh(t.Context()))
			y.want(follower, marks...)
		}
		rewind := func(batch int64) {
			r.close()
			must(admin.Repair(t.Context(), r.fsys, &admin.RepairOptions{Apply: true, ToBatch: &batch, Sink: admin.NoSink(), Stopped: true}))
		}
		want()
		y.commit(0)
		want(0)
		first := must(follower.View())
		defer first.Close()

		y.commit(upTo(8)[1:]...)
		check(t, r.cp.DB().Maintain(t.Context()))
		_, err := r.fsys.Stat(t.Context(), "commits/1")
		wantError(t, "the commit after the follower's", err, vfs.ErrNotExist)
		want(upTo(8)...)

		rewind(6)
		want(upTo(7)...)
		check(t, r.open(y.op))
		y.commit(70)
		want(append(upTo(7), 70)...)
		rewind(6) // and go past the follower unseen, on another history
		check(t, r.open(y.op))
		y.commit(7, 8)
		want(upTo(9)...)

		for n, partitions := range []int{5, 2} {
			r.repartition(partitions)
			want(upTo(int64(9 + n))...)
			check(t, r.open(y.op))
			y.commit(int64(9 + n))
			want(upTo(int64(10 + n))...)
		}
		y.want(first, 0)
	})
}

func TestFollowerInAnOutage(t *testing.T) {
	r := newRig(t)
	y := newTally(r)
	check(t, r.open(y.op))
	y.commit(0)
	follower, script := follow(r, y.op, checkpoint.FollowOptions{MaxOutage: time.Nanosecond})
	y.commit(1, 2)
	script.Add(faultfs.Fail(faultfs.Any, "commits/1").With(vfs.ErrPermission))
	wantError(t, "Refresh", follower.Refresh(t.Context()), vfs.ErrPermission)
	y.want(follower, 0)
	wantError(t, "Refresh", follower.Refresh(t.Context()), vfs.ErrPermission)
	_, _, err := y.last.Lookup(follower, 0)
	wantText(t, err, vfs.ErrPermission, "could not be followed")

	script.Clear()
	check(t, follower.Refresh(t.Context()))
	y.want(follower, 0, 1, 2)
}

func TestFollowerDeclaresWhatItReads(t *testing.T) {
	r := newRig(t)
	y := newTally(r)
	_, err := y.op.Follow(t.Context(), mem.New(nil), nil)
	wantError(t, "an empty folder", err, checkpoint.ErrNoBatch)
	check(t, r.open(y.op))
	y.commit(7)

	op := typed.NewOperator[int](0, nil)
	slip, last := typed.NewValue[int64](op, "lsat", nil), typed.NewValue[struct{ Mark int64 }](op, "last", nil)
	follower, _ := follow(r, op, checkpoint.FollowOptions{})
	wantEqual(t, 7, found(last.Lookup(follower, 3)).Mark)
	_, _, err = slip.Lookup(follower, 3)
	wantText(t, err, stateengine.ErrNoFamily, `"lsat"`)
	_, _, err = y.last.Lookup(follower, 3)
	wantText(t, err, vfs.ErrInvalid, "another operator")

	other := typed.NewOperator[int](0, nil)
	typed.NewValue[struct{ Mark string }](other, "last", nil)
	_, err = other.Follow(t.Context(), r.fsys, nil)
	wantText(t, err, sparkrow.ErrIncompatible, `"last"`)
	_, err = typed.NewOperator[int](1, nil).Follow(t.Context(), r.fsys, nil)
	wantText(t, err, vfs.ErrInvalid, "operator 1")
}

func TestReadersAcrossADeploy(t *testing.T) {
	r := newRig(t)
	old := typed.NewOperator[string](0, nil)
	count := typed.NewValue[struct{ N int32 }](old, "count", nil)
	check(t, r.open(old))
	r.inBatch(old, func(_ *typed.State[string], k *typed.Key[string]) { check(t, count.Set(k, struct{ N int32 }{5})) })
	follower, _ := follow(r, old, checkpoint.FollowOptions{})

	type wider struct {
		Note string
		N    int32
	}
	op := typed.NewOperator[string](0, nil)
	renamed, added := typed.NewValue[wider](op, "total", &typed.VariableOptions{Was: []string{"count"}}), typed.NewList[int](op, "added", nil)
	check(t, r.open(op))
	reader := must(op.Reader(t.Context(), r.cp))
	wantEqual(t, wider{N: 5}, found(renamed.Lookup(reader, "k")))
	wantEqual(t, nil, must(added.Lookup(reader, "k")))

	r.inBatch(op, func(_ *typed.State[string], k *typed.Key[string]) { check(t, renamed.Set(k, wider{"note", 6})) })
	wantEqual(t, wider{"note", 6}, found(renamed.Lookup(reader, "k")))
	check(t, follower.Refresh(t.Context()))
	wantEqual(t, 6, found(count.Lookup(follower, "k")).N)
}

func TestListingGoesPastAPageAndStopsWhenAsked(t *testing.T) {
	r := newRig(t)
	r.opts.Partitions = 1
	y := newTally(r)
	y.keys = 1100
	check(t, r.open(y.op))
	y.commit(0)
	reader := must(y.op.Reader(t.Context(), r.cp))
	seen := map[int]bool{}
	for key, err := range y.last.Keys(reader) {
		check(t, err)
		if len(seen) == 0 { // the loop holds up no batch, and sees none
			y.keys++
			y.commit(1)
		}
		seen[key] = true
	}
	wantEqual(t, 1100, len(seen))
	for range y.only.Keys(reader) {
		break
	}
}

type fragile struct{ text string }

func (f fragile) MarshalText() ([]byte, error) { return []byte(f.text), nil }
func (*fragile) UnmarshalText([]byte) error    { return errFragile }

var errFragile = errors.New("it does not parse")

func TestLookupNamesWhatDoesNotDecode(t *testing.T) {
	r, op := newRig(t), typed.NewOperator[string](0, nil)
	value, list, entries := typed.NewValue[fragile](op, "value", nil), typed.NewList[fragile](op, "list", nil), typed.NewMap[int, fragile](op, "map", nil)
	check(t, r.open(op))
	r.inBatch(op, func(_ *typed.State[string], k *typed.Key[string]) {
		check(t, errors.Join(value.Set(k, fragile{"?"}), list.Append(k, fragile{"?"}), entries.Set(k, 1, fragile{"?"})))
	})
	reader := must(op.Reader(t.Context(), r.cp))
	_, _, err := value.Lookup(reader, "k")
	wantText(t, err, errFragile, `variable "value", key "k"`)
	_, err = list.Lookup(reader, "k")
	wantText(t, err, errFragile, `variable "list", key "k"`)
	_, _, err = entries.Lookup(reader, "k", 1)
	wantText(t, err, errFragile, `variable "map", key "k"`)
	_, err = collect(entries.LookupAll(reader, "k"))
	wantText(t, err, errFragile, `variable "map", key "k"`)
}

func TestLookupNamesTheEntryThatDoesNotDecode(t *testing.T) {
	r, op := newRig(t), typed.NewOperator[string](0, nil)
	entries := typed.NewMap[int, fragile](op, "m", nil)
	check(t, r.open(op))
	r.inBatch(op, func(_ *state, k *key) { check(t, entries.Set(k, 7, fragile{"text"})) })
	reader := must(op.Reader(t.Context(), r.cp))
	_, _, err := entries.Lookup(reader, "k", 7)
	wantText(t, err, errFragile, `variable "m", key "k"`, `entry "7"`)
	_, err = collect(entries.LookupAll(reader, "k"))
	wantText(t, err, errFragile, `variable "m", key "k"`, `entry "7"`)
}
