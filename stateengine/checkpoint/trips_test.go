package checkpoint_test

import (
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// A shape is how many partitions there are, and how many of them each batch
// touches. Those move on by step partitions from one batch to the next.
type shape struct {
	touched, partitions, step int
	layout                    checkpoint.Layout
}

func (s shape) String() string {
	return fmt.Sprintf("%d of %d by %d", s.touched, s.partitions, s.step)
}

func (s shape) open(t testing.TB, fsys *vfs.FS, opts stateengine.Options) *checkpoint.Checkpoint {
	t.Helper()
	c, err := checkpoint.Open(t.Context(), fsys, oneStore, &checkpoint.Options{Options: opts, Partitions: s.partitions, Layout: s.layout})
	must(t, err)
	return c
}

// batch adds a row to each store that it touches, one store after another.
func (s shape) batch(t testing.TB, c *checkpoint.Checkpoint) {
	t.Helper()
	batch, err := c.Begin(t.Context(), nextNumber)
	must(t, err)
	for i := range s.touched {
		txn, err := batch.Txn(t.Context(), stateengine.StoreID{Partition: (int(batch.Number)*s.step + i) % s.partitions})
		must(t, err)
		must(t, txn.Put(fmt.Appendf(nil, "%06d", batch.Number), []byte("value")))
	}
	must(t, batch.Commit(t.Context()))
}

func needRocksDB(t testing.TB) stateengine.Options {
	t.Helper()
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
	return stateengine.Options{Engine: rocksdb.Engine(), ReadOptions: stateengine.ReadOptions{WorkDir: t.TempDir()}}
}

// With default options, the run takes snapshots of busy and of idle stores,
// trims the logs, sweeps, and deletes state.
func TestEveryBatchOfSparksLayoutTakesSixRoundTrips(t *testing.T) {
	many := testenv.ByTier(20, 200, 200)
	for _, s := range []shape{{1, 1, 0, checkpoint.Spark}, {5, many, 0, checkpoint.Spark}, {5, many, 1, checkpoint.Spark}, {many, many, 0, checkpoint.Spark}} {
		t.Run(s.String(), func(t *testing.T) { runSteadily(t, s, stateengine.Options{}) })
	}
	t.Run("rocksdb", func(t *testing.T) {
		runSteadily(t, shape{2, testenv.ByTier(6, 6, 200), 0, checkpoint.Spark}, needRocksDB(t))
	})
}

func runSteadily(t *testing.T, s shape, opts stateengine.Options) {
	synctest.Test(t, func(t *testing.T) {
		const batches = 132
		storage, fsys := newDistant()
		c := s.open(t, fsys, opts)
		all := storage.costOf(func() {
			for n := range batches {
				if got := storage.costOf(func() { s.batch(t, c) }); got.trips != 6 {
					t.Errorf("batch %d took %d round trips, want 6", n, got.trips)
				}
			}
			must(t, c.DB().AwaitMaintenance(t.Context()))
		})
		m := c.DB().Metrics()
		must(t, c.Close(t.Context()))
		if _, err := fsys.Stat(t.Context(), "commits/0"); err == nil || m.FilesDeleted == 0 || m.Snapshots < int64(s.partitions) {
			t.Errorf("maintenance was not at work: commits/0 gives %v, and the metrics are %+v", err, m)
		}
		// Maintenance adds less than one request for each store and batch.
		if each, most := all.requests/batches, int64(4+4*s.partitions); each > most {
			t.Errorf("%d requests for each batch, want at most %d", each, most)
		}
	})
}

// A store's changelog takes three: the data, the sidecar, and a look for a
// checksum of Hadoop's. Each log entry takes two.
func TestRequestsOfABatch(t *testing.T) {
	for _, s := range []shape{{1, 1, 0, checkpoint.Spark}, {5, 200, 5, checkpoint.Spark}, {200, 200, 0, checkpoint.Spark}} {
		synctest.Test(t, func(t *testing.T) {
			storage, fsys := newDistant()
			c := s.open(t, fsys, stateengine.Options{})
			s.batch(t, c) // which also publishes the declarations
			for range 3 {
				if got, want := storage.costOf(func() { s.batch(t, c) }), (cost{6, int64(4 + 3*s.partitions)}); got != want {
					t.Errorf("%v: a batch cost %+v, want %+v", s, got, want)
				}
			}
			must(t, c.Close(t.Context()))
		})
	}
}

func TestRestoreTakesNoLongerForMoreChangelogs(t *testing.T) {
	const period = 500
	s, opts := shape{1, 1, 0, checkpoint.Spark}, needRocksDB(t)
	synctest.Test(t, func(t *testing.T) {
		storage, fsys := newDistant()
		opts.SnapshotEvery = 1
		c := s.open(t, fsys, opts)
		s.batch(t, c)
		must(t, c.Close(t.Context()))

		opts.SnapshotEvery = period
		c = s.open(t, fsys, opts)
		written := 0
		for _, changelogs := range []int{1, 10, 100, 400} {
			for ; written < changelogs; written++ {
				s.batch(t, c)
			}
			must(t, c.DB().AwaitMaintenance(t.Context()))
			last, _ := c.Last()
			db, err := stateengine.Open(fsys, &stateengine.Options{Engine: opts.Engine})
			must(t, err)
			got := storage.costOf(func() { must(t, db.Preload(t.Context(), last.Stores[0])) })
			// The listing, the lineage, the zip, its SST and the changelogs. A file comes with its sidecar.
			if want := (cost{5, int64(1 + 2*(3+changelogs))}); got != want {
				t.Errorf("a restore with %d changelogs cost %+v, want %+v", changelogs, got, want)
			}
			must(t, db.Close())
		}
		must(t, c.Close(t.Context()))
	})
}

// Opening reads the logs twice, on both sides of taking the epoch.
func TestRestartTakesNoLongerForMoreStores(t *testing.T) {
	for _, partitions := range []int{1, 200} {
		synctest.Test(t, func(t *testing.T) {
			s := shape{partitions, partitions, 0, checkpoint.Spark}
			storage, fsys := newDistant()
			c := s.open(t, fsys, stateengine.Options{})
			s.batch(t, c)
			s.batch(t, c)
			must(t, c.Close(t.Context()))

			if got, want := storage.costOf(func() { c = s.open(t, fsys, stateengine.Options{}) }), (cost{9, 27}); got != want {
				t.Errorf("opening %d stores cost %+v, want %+v", partitions, got, want)
			}
			if got, want := storage.costOf(func() { must(t, c.Preload(t.Context())) }), (cost{3, int64(7 * partitions)}); got != want {
				t.Errorf("loading %d stores cost %+v, want %+v", partitions, got, want)
			}
			if got := storage.costOf(func() { s.batch(t, c) }); got.trips != 6 {
				t.Errorf("the next batch took %d round trips, want 6", got.trips)
			}
			must(t, c.Close(t.Context()))
		})
	}
}

// Ascending keys leave an SST for each snapshot, which no compaction joins.
func TestRestoreFetchesSSTsSideBySide(t *testing.T) {
	s, opts := shape{1, 1, 0, checkpoint.Spark}, needRocksDB(t)
	opts.SnapshotEvery = 1
	synctest.Test(t, func(t *testing.T) {
		storage, fsys := newDistant()
		c := s.open(t, fsys, opts)
		for range 40 {
			s.batch(t, c)
			must(t, c.DB().AwaitMaintenance(t.Context()))
		}
		last, _ := c.Last()
		must(t, c.Close(t.Context()))

		db, err := stateengine.Open(fsys, &stateengine.Options{Engine: opts.Engine})
		must(t, err)
		got := storage.costOf(func() { must(t, db.Preload(t.Context(), last.Stores[0])) })
		// The listing, the zip, its SSTs and the lineage.
		if ssts := db.Metrics().SSTsDownloaded; ssts < 20 || got.trips != 4 {
			t.Errorf("a restore of %d SSTs took %d round trips", ssts, got.trips)
		}
		must(t, db.Close())
	})
}

func TestAllocationsOfAnUntouchedStore(t *testing.T) {
	s := shape{0, 200, 0, checkpoint.Spark}
	c := s.open(t, mem.New(nil), stateengine.Options{})
	// It is about 72, and more where the race detector empties pools at random.
	if each := testing.AllocsPerRun(5, func() { s.batch(t, c) }) / 200; each > 100 {
		t.Errorf("%.0f allocations for each store, the storage's included; want at most 100", each)
	}
	must(t, c.Close(t.Context()))
}

func BenchmarkBatch(b *testing.B) {
	for _, s := range []shape{{1, 1, 0, checkpoint.Spark}, {5, 200, 0, checkpoint.Spark}, {5, 200, 5, checkpoint.Spark}, {200, 200, 0, checkpoint.Spark}} {
		b.Run(s.String(), func(b *testing.B) {
			c := s.open(b, mem.New(nil), stateengine.Options{})
			b.ReportAllocs()
			for b.Loop() {
				s.batch(b, c)
			}
			must(b, c.Close(b.Context()))
		})
	}
}
