package admin_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A depot is a checkpoint in memory, for the tests of Copy and Collect.
type depot struct {
	*vfs.FS
	t *testing.T
}

// Without stamps, a file that a test writes is as Spark would have left it.
func newDepot(t *testing.T) depot { return depot{mem.New(&mem.Options{NoStamps: true}), t} }

// unpackedDepots has each archive that a test has asked for, to be copied.
var unpackedDepots sync.Map

func depotOf(t *testing.T, archive string) depot {
	t.Helper()
	if fsys, ok := unpackedDepots.Load(archive); ok {
		return depot{fsys.(*vfs.FS), t}.twin()
	}
	d := newDepot(t)
	root := os.DirFS(filepath.Join(testenv.Unpack(t, testenv.Reference(t, "spark", archive+".tar.gz")), "checkpoint"))
	d.must(fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = fs.ReadFile(root, name)
			d.put(name, string(data))
		}
		return err
	}))
	unpackedDepots.Store(archive, d.FS)
	return d.twin()
}

// eachSoundDepot runs a test on every sound checkpoint that Spark wrote.
func eachSoundDepot(t *testing.T, test func(t *testing.T, d depot)) {
	var archives []string
	for _, name := range testenv.CorpusCases(t) {
		archives = append(archives, "corpus/"+name)
	}
	for _, name := range []string{
		"2.1.0-agg", "2.2.0-killed-200", "2.4.0-join", "3.2.0-agg-loose-partitioning", "3.5-killed-200-snapshots",
		"4.0.0-rocksdb-agg", "4.0.0-rocksdb-v2-join",
	} {
		archives = append(archives, "public/spark-"+name)
	}
	if testing.Short() {
		archives = []string{"corpus/join-v2-ids", "corpus/map-groups", "corpus/rocksdb-purged", "public/spark-2.1.0-agg"}
	}
	for _, archive := range archives {
		t.Run(archive, func(t *testing.T) { test(t, depotOf(t, archive)) })
	}
}

func fewerIfShort(cases ...string) []string {
	if testing.Short() {
		return cases[:1]
	}
	return cases
}

// stride is how far apart the points are that a long loop tries.
func stride() int {
	if testing.Short() {
		return 9
	}
	return 1
}

// eachOwnDepot runs a test on an empty checkpoint of ours, for each engine of the build.
func eachOwnDepot(t *testing.T, test func(t *testing.T, d depot, engine stateengine.Engine)) {
	var memory stateengine.Engine
	t.Run("memory", func(t *testing.T) { test(t, depot{mem.New(nil), t}, memory) })
	if rocksdb.Available() {
		t.Run("rocksdb", func(t *testing.T) { test(t, depot{mem.New(nil), t}, rocksdb.Engine()) })
	}
}

func (d depot) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d depot) wantError(err, want error, mention string) {
	d.t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), mention) {
		d.t.Fatalf("error = %v; want %v, with %q", err, want, mention)
	}
}

func (d depot) put(name, content string) {
	d.t.Helper()
	d.must(d.Remove(d.t.Context(), name))
	d.must(d.WriteFile(d.t.Context(), name, []byte(content)))
}

// drop removes files together with their checksums, or with sumsOnly those alone.
func (d depot) drop(name string, sumsOnly bool) {
	d.t.Helper()
	dir, base := filepath.Split(name)
	d.must(d.Remove(d.t.Context(), name+".crc", dir+"."+base+".crc", dir+"."+base+".crc.crc"))
	if !sumsOnly {
		d.must(d.Remove(d.t.Context(), name))
	}
}

func (d depot) contents() map[string]string {
	d.t.Helper()
	all := map[string]string{}
	for info, err := range d.List(d.t.Context(), ".", &vfs.ListOptions{Recursive: true}) {
		d.must(err)
		data, err := d.ReadFile(d.t.Context(), info.Name)
		d.must(err)
		all[info.Name] = string(data)
	}
	return all
}

func (d depot) names(pattern string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.contents())), func(name string) bool {
		ok, _ := filepath.Match(pattern, name)
		return !ok
	})
}

func (d depot) wantNames(pattern string, want ...string) {
	d.t.Helper()
	if got := d.names(pattern); !slices.Equal(got, want) {
		d.t.Fatalf("%s matches %q, want %q", pattern, got, want)
	}
}

// wantContents ignores epochs, of which each try may take one.
func (d depot) wantContents(want map[string]string) {
	d.t.Helper()
	got := d.contents()
	for _, name := range slices.Concat(slices.Collect(maps.Keys(got)), slices.Collect(maps.Keys(want))) {
		have, present := got[name]
		if should, wanted := want[name]; !strings.HasPrefix(name, "_holdfast/epochs/") && (have != should || present != wanted) {
			d.t.Fatalf("%s is not as it should be: present %t, wanted %t", name, present, wanted)
		}
	}
}

func (d depot) twin() depot {
	other := newDepot(d.t)
	for name, content := range d.contents() {
		other.put(name, content)
	}
	return other
}

// wantSound returns the newest batch.
func (d depot) wantSound() int64 {
	d.t.Helper()
	report, err := admin.Verify(d.t.Context(), d.FS, nil)
	d.must(err)
	if report.Status != admin.Sound || report.LoadableBatch == nil || *report.LoadableBatch != *report.LatestBatch {
		d.t.Fatalf("the checkpoint is %s: %+v", report.Status, report.Findings)
	}
	return *report.LatestBatch
}

// state returns the schemas and every row of a batch.
func (d depot) state(batch int64) (lines []string) {
	d.t.Helper()
	s, err := inventory.Take(d.t.Context(), d.FS)
	d.must(err)
	b, rows := s.At(batch), 0
	d.must(b.Err)
	for _, store := range b.Stores() {
		for _, family := range store.Families {
			lines = append(lines, fmt.Sprint(family.Name, family.Key, family.Value))
		}
		for _, ref := range store.Refs {
			view, err := stateengine.OpenView(d.t.Context(), d.FS, ref, nil)
			d.must(err)
			for row, err := range snapwrite.RowsOf(view) {
				d.must(err)
				lines, rows = append(lines, fmt.Sprintf("%s %x %x", ref.Store, row.Key, row.Value)), rows+1
			}
			d.must(view.Close())
		}
	}
	if rows == 0 {
		d.t.Fatalf("batch %d has no rows", batch)
	}
	return lines
}

func (d depot) wantState(batch int64, want []string) {
	d.t.Helper()
	if got := d.state(batch); !slices.Equal(got, want) {
		d.t.Fatalf("batch %d differs (-want +got):\n%.2000s", batch, cmp.Diff(want, got))
	}
}

// eachCrash calls try with a fault for each write and delete that run makes.
func (d depot) eachCrash(run func(*vfs.FS) error, try func(faultfs.Fault)) {
	d.t.Helper()
	counted, script := faultfs.Wrap(d.FS)
	d.must(run(counted))
	if script.Calls(faultfs.Create, faultfs.Remove) < 10 {
		d.t.Fatal("the run changes too little to be a test")
	}
	for _, op := range []vfs.Op{faultfs.Create, faultfs.Remove} {
		for n := 0; n < script.Calls(op); n += stride() {
			try(faultfs.CrashAfter(op, "*").Nth(n + 1))
		}
	}
}

// A tally is our own query. Batch n adds the key n to each of its two partitions.
type tally struct {
	*checkpoint.Checkpoint
	d depot
}

var tallyStores = []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}}

func (d depot) openTally(engine stateengine.Engine, keep int) tally {
	d.t.Helper()
	c, err := checkpoint.Open(d.t.Context(), d.FS, tallyStores, &checkpoint.Options{
		Options: stateengine.Options{Engine: engine, SnapshotEvery: 3, ReadOptions: stateengine.ReadOptions{WorkDir: d.t.TempDir()}},
		Layout:  checkpoint.Spark, Partitions: 2, KeepBatches: keep,
	})
	d.must(err)
	c.DB().PauseMaintenance()
	d.t.Cleanup(func() { _ = c.Close(d.t.Context()) })
	return tally{c, d}
}

func (w tally) commit() error {
	ctx := w.d.t.Context()
	batch, err := w.Begin(ctx, func(_ context.Context, input checkpoint.PlanInput) ([]string, error) {
		return []string{strings.Join(input.Start, "") + "x"}, nil
	})
	if err != nil {
		return err
	}
	defer batch.Abort()
	for partition := range batch.Partitions {
		txn, err := batch.Txn(ctx, stateengine.StoreID{Partition: partition})
		if err == nil {
			err = txn.Put([]byte(strconv.Itoa(len(batch.End[0]))), []byte{byte(partition)})
		}
		if err != nil {
			return err
		}
	}
	return batch.Commit(ctx)
}

func (w tally) step(batches int) (err error) {
	for i := 0; i < batches && err == nil; i++ {
		if err = w.commit(); err == nil {
			err = w.DB().Maintain(w.d.t.Context())
		}
	}
	return err
}

func (w tally) run(batches int) tally {
	w.d.t.Helper()
	w.d.must(w.step(batches))
	return w
}

// wantTally checks that the checkpoint is sound, and has each batch's keys.
func (d depot) wantTally(batch int64) {
	d.t.Helper()
	if latest := d.wantSound(); latest != batch {
		d.t.Fatalf("the newest batch is %d, want %d", latest, batch)
	}
	rows := slices.DeleteFunc(d.state(batch), func(line string) bool { return !strings.HasPrefix(line, "state/") })
	if want := 2 * int(batch+1); len(rows) != want {
		d.t.Fatalf("batch %d has %d rows, want %d", batch, len(rows), want)
	}
}
