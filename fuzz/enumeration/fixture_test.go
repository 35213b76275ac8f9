package enumeration

import (
	"os"
	"regexp"
	"runtime/debug"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

func TestMain(m *testing.M) {
	debug.SetGCPercent(800) // the runs make much garbage on a small heap
	os.Exit(m.Run())
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A setup is an engine, and how its checkpoint is stored.
type setup struct {
	stateengine.Engine
	native bool
	layout checkpoint.Layout
	// inline says that snapshots are parts of the commits. Otherwise they are files, as a large store's are.
	inline bool
}

// inEverySetup leaves out RocksDB with inline snapshots, which stores what the memory engine does.
func inEverySetup(t *testing.T, test func(*testing.T, setup)) {
	withRocksDB := func(layout checkpoint.Layout) func(*testing.T) {
		return func(t *testing.T) {
			if !rocksdb.Available() {
				testenv.Missing(t, "RocksDB")
			}
			test(t, setup{Engine: rocksdb.Engine(), native: true, layout: layout})
		}
	}
	t.Run("spark-memory", func(t *testing.T) { test(t, setup{layout: checkpoint.Spark}) })
	t.Run("spark-rocksdb", withRocksDB(checkpoint.Spark))
	t.Run("packed-inline", func(t *testing.T) { test(t, setup{layout: checkpoint.Packed, inline: true}) })
	t.Run("packed-memory", func(t *testing.T) { test(t, setup{layout: checkpoint.Packed}) })
	t.Run("packed-rocksdb", withRocksDB(checkpoint.Packed))
}

// smallestBudget lets no snapshot into a commit.
func smallestBudget(t *testing.T) *stateengine.Budget {
	budget, err := stateengine.NewBudget(64<<10, 0)
	must(t, err)
	return budget
}

// options returns those of a new machine, and a function that scraps it.
func (e setup) options(t *testing.T) (_ checkpoint.Options, scrap func()) {
	opts := checkpoint.Options{Layout: e.layout, Partitions: partitions, KeepBatches: keepBatches}
	opts.Engine, opts.SnapshotEvery = e.Engine, snapshotEvery
	if e.layout == checkpoint.Packed && !e.inline {
		opts.Budget = smallestBudget(t)
	}
	if !e.native {
		return opts, func() {}
	}
	// RocksDB's fsyncs would be half of each run, so take a disk in memory if there is one.
	var err error
	if opts.WorkDir, err = os.MkdirTemp("/dev/shm", "holdfast-enumeration-"); err != nil { //nolint:usetesting // t.TempDir cannot be told where
		opts.WorkDir = t.TempDir()
	}
	return opts, func() { must(t, os.RemoveAll(opts.WorkDir)) }
}

// strides has the share of the cases that each lower tier runs, as one in so
// many. Each is 1 or a prime, so that it falls in step with no inner loop.
type strides struct{ full, short int }

// A sample picks the cases of this tier, and counts them.
type sample struct{ stride, cases, taken int }

// sample is sparse where a run is slow, and where other setups make nearly the same calls.
func (e setup) sample(dense, sparse strides) *sample {
	s := dense
	if e.native || (e.layout == checkpoint.Packed && !e.inline) {
		s = sparse
	}
	return &sample{stride: testenv.ByTier(s.short, s.full, 1)}
}

func (s *sample) takes() bool {
	if s.cases++; s.cases%s.stride != 0 {
		return false
	}
	s.taken++
	return true
}

func (s *sample) report(t *testing.T, what string) {
	t.Helper()
	if t.Logf("ran %d of %d %s", s.taken, s.cases, what); s.taken == 0 {
		t.Error("no case ran")
	}
}

type file struct {
	data  []byte
	stamp vfs.Stamp
}

// files is a copy of a storage, by name.
type files map[string]file

func capture(t *testing.T, fsys *vfs.FS) files {
	all := files{}
	for entry, err := range fsys.List(t.Context(), ".", &vfs.ListOptions{Recursive: true}) {
		must(t, err)
		info, err := fsys.Stat(t.Context(), entry.Name)
		must(t, err)
		data, err := fsys.ReadFile(t.Context(), entry.Name)
		must(t, err)
		all[entry.Name] = file{data, info.Stamp}
	}
	return all
}

func (all files) restore(t *testing.T, opts *mem.Options) *vfs.FS {
	fsys := mem.New(opts)
	for name, f := range all {
		upload, err := fsys.Backend().Create(t.Context(), vfs.CreateRequest{Name: name, Stamp: &f.stamp, KeepStamp: true})
		must(t, err)
		_, err = upload.Write(f.data)
		must(t, err)
		must(t, upload.Commit(t.Context()))
		must(t, upload.Close())
	}
	return fsys
}

var uuids = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// plain drops the part of a name that differs from run to run.
func plain(name string) string { return uuids.ReplaceAllString(name, "ID") }
