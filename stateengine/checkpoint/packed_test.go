package checkpoint_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestANewCheckpointIsPackedAndOneThatExistsKeepsItsLayout(t *testing.T) {
	for _, first := range []checkpoint.Layout{"", checkpoint.Spark} {
		disk, opts := mem.New(nil), small()
		opts.Layout = first
		open(t, disk, opts).run(3)
		open(t, disk, small()).run(3)
		checkLatest(t, disk, 6)
		data, err := disk.ReadFile(t.Context(), "commits/5")
		must(t, err)
		packed, hasState := pack.Is(data), len(files(t, disk, "state")) > 0
		if packed != (first == "") || hasState == packed {
			t.Errorf("begun with the layout %q: the commit is packed: %v, and state/ has files: %v", first, packed, hasState)
		}
	}
}

// With default options, the run takes snapshots, raises the floor and deletes commits.
func TestAPackedBatchTakesFourRoundTripsAndFewRequests(t *testing.T) {
	many := testenv.ByTier(40, 200, 200)
	for _, s := range []shape{{1, 1, 0, ""}, {4, 4, 0, ""}, {5, many, 1, ""}, {many, many, 0, ""}} {
		t.Run(s.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const batches = 400
				storage, fsys := newDistant()
				c := s.open(t, fsys, stateengine.Options{})
				must(t, c.Preload(t.Context()))
				s.batch(t, c) // which also publishes the declarations
				before := c.DB().Metrics().Requests
				all := storage.costOf(func() {
					for n := range batches {
						if got := storage.costOf(func() { s.batch(t, c) }); got.trips != 4 {
							t.Errorf("batch %d took %d round trips, want 4", n+1, got.trips)
						}
					}
					must(t, c.DB().AwaitMaintenance(t.Context()))
				})
				after := c.DB().Metrics().Requests
				must(t, c.Close(t.Context()))
				if _, err := fsys.Stat(t.Context(), "commits/0"); err == nil {
					t.Error("no commit was deleted")
				}
				dear := after.Put + after.List - before.Put - before.List
				if all.requests > 5*batches || dear > 5*batches/2 {
					t.Errorf("%d batches took %d requests, of which %d are puts or listings", batches, all.requests, dear)
				}
			})
		})
	}
}

func TestStoresShareTheCommitsThatTheyLoadFrom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const batches = 30
		s := shape{200, 200, 0, ""}
		storage, fsys := newDistant()
		c := s.open(t, fsys, stateengine.Options{})
		for range batches {
			s.batch(t, c)
		}
		must(t, c.Close(t.Context()))

		c = s.open(t, fsys, stateengine.Options{})
		// A listing for each store. Then the newest commit, and all the others at once.
		if got, want := storage.costOf(func() { must(t, c.Preload(t.Context())) }), (cost{3, 200 + batches}); got != want {
			t.Errorf("the restore cost %+v, want %+v", got, want)
		}
		must(t, c.Close(t.Context()))
	})
}

// Nothing ever loads partition 1 again, and no process lives for long.
func TestAnIdleStoreHoldsNoCommitsForGood(t *testing.T) {
	for name, engine := range engines(t) {
		for size, rows := range map[string]int{"small": 1, "large": 24} {
			t.Run(name+" "+size, func(t *testing.T) {
				disk, opts := mem.New(nil), &checkpoint.Options{Partitions: 2, KeepBatches: 10}
				opts.Engine = engine
				w, idle := open(t, disk, opts), stateengine.StoreID{Partition: 1}
				want := w.fill(idle, rows)
				for range 12 {
					must(t, w.Close(t.Context()))
					w = open(t, disk, opts)
					for range 30 {
						w.fill(stateengine.StoreID{}, 0)
					}
				}
				if commits := len(files(t, disk, "commits")); commits > 240 {
					t.Errorf("%d commits are left", commits)
				}
				if hasFiles := len(files(t, disk, idle.String())) > 0; hasFiles != (size == "large") {
					t.Errorf("the store has files of its own: %v", hasFiles)
				}
				wantRows(t, disk, idle, want)
			})
		}
	}
}

func TestCloseLeavesNoLongReplay(t *testing.T) {
	for rows, wantZip := range map[int]bool{8: false, 40: true} {
		disk, opts := mem.New(nil), &checkpoint.Options{Partitions: 1}
		opts.Engine = engines(t)["rocksdb"]
		w := open(t, disk, opts)
		want := w.fill(stateengine.StoreID{}, rows)
		if state := files(t, disk, "state"); len(state) > 0 {
			t.Fatalf("one batch has made %q due", state)
		}
		must(t, w.Close(t.Context()))
		if state := files(t, disk, "state"); (len(state) > 0) != wantZip {
			t.Errorf("after %d rows, Close has left %q", rows, state)
		}
		wantRows(t, disk, stateengine.StoreID{}, want)
	}
}

// A commit has room for only a few of their snapshots.
func TestAPeriodThatIsSetStarvesNoStore(t *testing.T) {
	budget, err := stateengine.NewBudget(64<<20, 0)
	must(t, err)
	disk, opts := mem.New(nil), small()
	opts.Budget, opts.Partitions = budget, 40
	w := open(t, disk, opts)
	for range 16 {
		batch, err := w.Begin(t.Context(), nextNumber)
		must(t, err)
		for partition := range opts.Partitions {
			setRows(t, batch, stateengine.StoreID{Partition: partition}, 1)
		}
		must(t, errors.Join(batch.Commit(t.Context()), w.DB().Maintain(t.Context())))
	}
	if lag := w.DB().Metrics().SnapshotLag; lag >= 4 {
		t.Errorf("a store is %d versions past its snapshot", lag)
	}
}

func TestWorkersThatExitAfterEachCommitStillTakeSnapshots(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	w := open(t, disk, small())
	for range 150 {
		batch, work := delegated(t, w)
		db, err := stateengine.Open(disk, nil)
		must(t, err)
		ref, err := doWork(ctx, db, work)
		must(t, errors.Join(err, db.Close()))
		must(t, errors.Join(batch.Report(ctx, ref), batch.Commit(ctx), w.DB().Maintain(ctx)))
	}
	checkLatest(t, disk, 150)
	if left := files(t, disk, "commits"); len(left) > 60 {
		t.Errorf("%d commits are left", len(left))
	}
}

func TestAFailedSnapshotOfAStoreThatWasNeverLoadedIsTriedAgain(t *testing.T) {
	disk, opts, idle := mem.New(nil), keepingAll(), stateengine.StoreID{Partition: 1}
	opts.SnapshotEvery = 2
	w := open(t, disk, opts)
	w.fill(idle, 24)
	w.fill(idle, 24)
	must(t, w.Close(t.Context()))

	w = open(t, disk, opts)
	w.faults.Add(faultfs.Fail(faultfs.Create, "state/0/1/*.hfsnap").Times(1))
	for w.faults.Fired() == 0 {
		batch, err := w.Begin(t.Context(), nextNumber)
		must(t, errors.Join(err, batch.Commit(t.Context())))
		_ = w.DB().Maintain(t.Context()) // which fails in the end
	}
	must(t, w.DB().Maintain(t.Context()))
	if m := w.DB().Metrics(); m.SnapshotLag > 1 {
		t.Errorf("a store is %d versions past its snapshot", m.SnapshotLag)
	}
}

func TestALongHistoryCostsNoMoreRequests(t *testing.T) {
	keep := testenv.ByTier(1500, 1500, 12_000)
	disk, opts := mem.New(nil), &checkpoint.Options{Partitions: 2, KeepBatches: keep}
	w := open(t, disk, opts).run(keep + 100)
	before := w.DB().Metrics().Requests
	w.run(320)
	if gets := w.DB().Metrics().Requests.Get - before.Get; gets > 2*320 {
		t.Errorf("320 batches took %d reads", gets)
	}
	oldest, err := checkpoint.At(t.Context(), disk, 420)
	must(t, err)
	checkBatch(t, disk, oldest, 421)
	if left := len(files(t, disk, "commits")); left > keep+64 {
		t.Errorf("%d commits are left", left)
	}
}

func TestAStartListsNoCommitsFromBelowTheFloor(t *testing.T) {
	disk, opts := mem.New(nil), small()
	opts.SnapshotEvery = 1000 // so that every commit stays
	w := open(t, disk, opts)
	for n := 1; n <= 130; n++ { // past two changes of length
		listed := 0
		counting := disk.Layer(func(inner vfs.Backend) vfs.Backend { return commitCounter{inner, &listed} })
		w.run(1)
		checkLatest(t, counting, n)
		if n == 90 && listed > 10 {
			t.Errorf("%d commits were listed", listed)
		}
	}
}

type commitCounter struct {
	vfs.Backend
	listed *int
}

func (c commitCounter) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	return func(yield func(vfs.Info, error) bool) {
		for info, err := range c.Backend.List(ctx, dir, opts) {
			if dir == "commits" {
				*c.listed++
			}
			if !yield(info, err) {
				return
			}
		}
	}
}

func TestAVersionThatARewindHasTakenIsNotDamage(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	last, _ := open(t, disk, keepingAll()).run(5).Last()
	_, err := fence.AcquireRewinding(ctx, disk, fence.Rewind{Batch: 2})
	must(t, errors.Join(err, disk.Remove(ctx, "commits/3")))
	wantError(t, worker(t, disk).Preload(ctx, last.Stores[0]), vfs.ErrCorrupt, "commits/3")
	must(t, disk.Remove(ctx, "commits/4"))
	wantError(t, worker(t, disk).Preload(ctx, last.Stores[0]), vfs.ErrChanged, "rewind")
}

func TestADamagedLengthIsMendedWhereItPassesForALimit(t *testing.T) {
	disk, err := mem.New(nil).WithLimits(vfs.Limits{LogEntry: 32 << 10})
	must(t, err)
	opts := keepingAll()
	opts.Parity = 5
	want := open(t, disk, opts).fill(stateengine.StoreID{}, 24)
	data, err := disk.ReadFile(t.Context(), "commits/0")
	must(t, err)
	length := pack.PreambleSize + bytes.IndexByte(data[pack.PreambleSize:], '\n') + 1
	must(t, faultfs.Damage(t.Context(), disk, "commits/0", faultfs.Flip(int64(length+2))))
	wantRows(t, disk, stateengine.StoreID{}, want)
}

func TestAStoreMovesBetweenPartsAndFiles(t *testing.T) {
	for name, engine := range engines(t) {
		t.Run(name, func(t *testing.T) {
			disk, opts := mem.New(nil), small()
			opts.Engine = engine
			w, id := open(t, disk, opts), stateengine.StoreID{}
			settle := func(rows int) (want map[string]string) {
				for range 16 {
					want = w.fill(id, rows)
				}
				return want
			}
			for _, rows := range []int{2, 24, 2} {
				wantRows(t, disk, id, settle(rows))
				if hasFiles := len(files(t, disk, id.String())) > 0; hasFiles != (rows > 2) {
					t.Errorf("with %d rows the store has %q", rows, files(t, disk, id.String()))
				}
			}
		})
	}
}

func TestAStoreMovesBetweenWorkersAndTheCoordinator(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	w, db := open(t, disk, small()), worker(t, disk)
	for n := range 40 {
		if n%7 < 4 {
			w.run(1)
		} else {
			batch, work := delegated(t, w)
			ref, err := doWork(ctx, db, work)
			must(t, err)
			must(t, errors.Join(batch.Report(ctx, ref), batch.Commit(ctx), db.Maintain(ctx), w.DB().Maintain(ctx)))
		}
		checkLatest(t, disk, n+1)
	}
	if left := slices.Concat(files(t, disk, "commits"), files(t, disk, "state")); len(left) > 30 {
		t.Errorf("retention has left %q", left)
	}
}

func TestDamageToOnePartNamesItAndSparesTheOtherStores(t *testing.T) {
	for size, rows := range map[string]int{"small": 0, "fetched alone": 1, "streamed": 24} {
		for _, parity := range []int{0, 5} {
			t.Run(fmt.Sprint(size, " with parity ", parity), func(t *testing.T) {
				disk, ctx, opts := mem.New(nil), t.Context(), keepingAll()
				opts.Parity = parity
				w, hit, spared := open(t, disk, opts), stateengine.StoreID{}, stateengine.StoreID{Partition: 1}
				batch, err := w.Begin(ctx, nextNumber)
				must(t, err)
				want := map[stateengine.StoreID]map[string]string{hit: setRows(t, batch, hit, rows), spared: setRows(t, batch, spared, rows)}
				must(t, batch.Commit(ctx))

				slot, _ := indexOf(t, disk, 0).Slot(hit)
				must(t, faultfs.Damage(ctx, disk, "commits/0", faultfs.Flip(slot.Changelog.Offset+slot.Changelog.Size/2)))
				wantRows(t, disk, spared, want[spared])
				if parity > 0 {
					wantRows(t, disk, hit, want[hit])
					return
				}
				_, err = open(t, disk, opts).View(ctx, hit)
				wantError(t, err, vfs.ErrCorrupt, "commits/0", "its changes to state/0/0")
			})
		}
	}
}

func TestADamagedHeadIsMendedFromParity(t *testing.T) {
	for _, rot := range []faultfs.Rot{faultfs.Flip(2), faultfs.Flip(200), faultfs.Cut(-1)} {
		disk, opts := mem.New(nil), keepingAll()
		opts.Parity = 10
		open(t, disk, opts).run(3)
		for _, name := range []string{"commits/1", "commits/2"} {
			must(t, faultfs.Damage(t.Context(), disk, name, rot))
		}
		open(t, disk, opts).run(2)
		checkLatest(t, disk, 5)
	}
}

// The fork's commit has the right query id, number and checksums.
func TestTheChainCatchesTheCommitOfAFork(t *testing.T) {
	disk, fork, ctx := mem.New(nil), mem.New(nil), t.Context()
	open(t, disk, keepingAll()).run(2)
	for _, name := range files(t, disk, ".") {
		data, err := disk.ReadFile(ctx, name)
		must(t, errors.Join(err, fork.WriteFile(ctx, name, data)))
	}
	open(t, disk, keepingAll()).run(3)
	open(t, fork, keepingAll()).run(1)
	theirs, err := fork.ReadFile(ctx, "commits/2")
	must(t, err)
	must(t, faultfs.Damage(ctx, disk, "commits/2", faultfs.Replace(theirs)))
	wantError(t, open(t, disk, keepingAll()).Preload(ctx), vfs.ErrCorrupt, "commits/2", "not the commit that was made")
}

func TestADamagedSnapshotKeepsTheCommitsThatRebuildIt(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	w := open(t, disk, small())
	for n := range int64(14) {
		w.run(1)
		if snapshots := indexOf(t, disk, n).Snapshots; n > 2 && snapshots.Size > 0 {
			must(t, faultfs.Damage(ctx, disk, fmt.Sprint("commits/", n), faultfs.Flip(snapshots.Offset+10)))
		}
	}
	next := open(t, disk, small())
	must(t, next.Preload(ctx))
	if m := next.DB().Metrics(); m.Repairs == 0 {
		t.Errorf("no load went round a snapshot: %+v", m)
	}
	next.run(14)
	checkLatest(t, disk, 28)
	if left := files(t, disk, "commits"); len(left) > 12 {
		t.Errorf("after sound snapshots, retention has left %q", left)
	}
}

func TestAPackedWriterThatIsReplacedDeletesNothing(t *testing.T) {
	disk := mem.New(nil)
	zombie := open(t, disk, small())
	for range 10 { // and no maintenance
		must(t, zombie.prepared().Commit(t.Context()))
	}
	open(t, disk, small())
	before := files(t, disk, ".")
	_ = zombie.DB().Maintain(t.Context())
	if after := files(t, disk, "."); !slices.Equal(before, after) {
		t.Errorf("the files went from %q to %q", before, after)
	}
}

func TestProcessesThatExitAfterEachCommitStillTrim(t *testing.T) {
	synctest.Test(t, exitAfterEachCommit)
}

func exitAfterEachCommit(t *testing.T) {
	disk := mem.New(nil)
	for range 60 {
		w := open(t, disk, small())
		w.DB().ResumeMaintenance()
		// Only what a commit waits for is done: the rest dies with the process.
		var awaited atomic.Bool
		w.faults.Add(faultfs.Hook(faultfs.Remove, "*", func(context.Context, faultfs.Call) error {
			time.Sleep(time.Millisecond)
			if awaited.Load() {
				return faultfs.ErrInjected
			}
			return nil
		}))
		must(t, w.prepared().Commit(t.Context()))
		awaited.Store(true)
	}
	time.Sleep(time.Second)
	checkLatest(t, disk, 60)
	if left := files(t, disk, "commits"); len(left) > 24 {
		t.Errorf("%d commits are left", len(left))
	}
}

func engines(t *testing.T) map[string]stateengine.Engine {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
	return map[string]stateengine.Engine{"memory": {}, "rocksdb": rocksdb.Engine()}
}

// setRows leaves a store with one short row, and so many of 64 KiB that do not compress.
func setRows(t *testing.T, batch *checkpoint.Batch, id stateengine.StoreID, rows int) map[string]string {
	t.Helper()
	txn, err := batch.Txn(t.Context(), id)
	must(t, err)
	must(t, txn.DeleteRange(nil, nil))
	want := map[string]string{"batch": fmt.Sprint(batch.Number)}
	for i := range rows {
		value := make([]byte, 64<<10)
		_, _ = rand.Read(value)
		want[fmt.Sprint(i)] = string(value)
	}
	for key, value := range want {
		must(t, txn.Put([]byte(key), []byte(value)))
	}
	return want
}

// fill is a batch of setRows, with its maintenance.
func (w *writer) fill(id stateengine.StoreID, rows int) map[string]string {
	w.t.Helper()
	batch, err := w.Begin(w.t.Context(), nextNumber)
	must(w.t, err)
	want := setRows(w.t, batch, id, rows)
	must(w.t, batch.Commit(w.t.Context()))
	must(w.t, w.DB().Maintain(w.t.Context()))
	return want
}

func wantRows(t *testing.T, disk *vfs.FS, id stateengine.StoreID, want map[string]string) {
	t.Helper()
	latest, err := checkpoint.Latest(t.Context(), disk)
	must(t, err)
	view, err := stateengine.OpenView(t.Context(), disk, latest.Stores[id.Partition], &stateengine.ViewOptions{ReadOptions: stateengine.ReadOptions{DisableRepair: true}})
	must(t, err)
	defer view.Close()
	got := map[string]string{}
	for row, err := range view.Scan() {
		must(t, err)
		got[string(row.Key)] = string(row.Value)
	}
	if !maps.Equal(got, want) {
		t.Errorf("%s has %d rows, which are not the %d that were written", id, len(got), len(want))
	}
}

func indexOf(t *testing.T, disk *vfs.FS, batch int64) *pack.Index {
	t.Helper()
	data, err := disk.Unchecked().ReadFile(t.Context(), fmt.Sprint("commits/", batch))
	must(t, err)
	index, err := pack.Parse(data)
	must(t, err)
	return index
}
