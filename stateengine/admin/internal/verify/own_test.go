package verify_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func wantClean(t *testing.T, fsys *vfs.FS, batch int64) {
	t.Helper()
	for _, quick := range []bool{false, true} {
		report, err := admin.Verify(t.Context(), fsys, &admin.VerifyOptions{Quick: quick})
		dt.Must(t, err)
		wantFinding(t, report, "", batch)
	}
}

// One reading is for the sidecar, and the other for all else.
func TestAZipIsFetchedTwiceAtMost(t *testing.T) {
	needRocksDB(t)
	files := dt.Own(t, rocksdb.Engine(), 8)
	opened := map[string]int{}
	fsys, _ := faultfs.Wrap(files.Mount(t), faultfs.Fail(faultfs.Open, "*.zip").When(func(c faultfs.Call) bool {
		opened[c.Name]++
		return false
	}))
	dt.WantSound(t, fsys, 8)
	for _, name := range files.Names("state/0/*/*.zip") {
		if opened[name] < 1 || opened[name] > 2 {
			t.Errorf("%s was opened %d times", name, opened[name])
		}
	}
	if len(opened) != 6 {
		t.Errorf("opened %v, want three zips of each partition", opened)
	}
}

func TestOursIsSoundAfterEachBatch(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		fsys := mem.New(nil)
		p := setup.Start(t, fsys)
		wantClean(t, fsys, dt.NoBatch)
		for batch := range int64(20) {
			aborted, err := p.Prepare(t.Context())
			dt.Must(t, err)
			aborted.Abort()
			wantClean(t, fsys, batch-1)
			p.RunTo(t, batch)
			wantClean(t, fsys, batch)
		}
		if len(dt.Read(t, fsys).Names("commits/0")) > 0 {
			t.Error("retention never ran")
		}
	})
}

// A writer is killed at each of its writes and deletions, retention's included.
func TestNoCrashOfOursLeavesAnError(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		before := setup.Own(t, 10)
		for _, op := range []vfs.Op{vfs.OpCreate, vfs.OpRemove} {
			for n := 1; ; n += testenv.ByTier(7, 1, 1) {
				disk := before.Mount(t)
				fsys, script := faultfs.Wrap(disk)
				p := setup.Start(t, fsys)
				script.Add(faultfs.CrashAfter(op, "*").Nth(n))
				for batches := 0; batches < 3 && p.Step(t.Context()) == nil; {
					batches++
				}
				if script.Fired() == 0 {
					if n < 4 {
						t.Fatalf("only %d requests to %s", n-1, op)
					}
					break
				}
				last, err := checkpoint.Latest(t.Context(), disk)
				dt.Must(t, err)
				wantClean(t, disk, last.Number)
				setup.Start(t, disk).RunTo(t, 14)
				wantClean(t, disk, 14)
			}
		}
	})
}

func TestOursWithFamiliesAndAStoreAddedLater(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		fsys, own := mem.New(nil), checkpoint.Schema{SelfPlaced: true}
		stores := []checkpoint.Store{{Schema: own, RowChecksums: true}}
		for run, batch := 0, int64(0); run < 3; run++ {
			c, err := checkpoint.Open(t.Context(), fsys, stores, &checkpoint.Options{
				Options: stateengine.Options{Engine: setup.Engine, SnapshotEvery: 2}, Layout: setup.Layout, Partitions: 1, KeepBatches: 5,
			})
			dt.Must(t, err)
			c.DB().PauseMaintenance()
			for end := batch + 5; batch < end; batch++ {
				b, err := c.Begin(t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{"x"}, nil })
				dt.Must(t, err)
				for _, store := range stores {
					txn, err := b.Txn(t.Context(), stateengine.StoreID{Operator: store.Operator, Name: store.Name})
					dt.Must(t, err)
					dt.Must(t, txn.Put([]byte{byte(batch)}, []byte("value")))
					dt.Must(t, txn.Delete([]byte{byte(batch - 2)}))
					if store.Families != nil {
						list, err := txn.OpenFamily("list")
						dt.Must(t, err)
						dt.Must(t, list.Merge([]byte("key"), []byte{byte(batch)}))
					}
				}
				dt.Must(t, b.Commit(t.Context()))
				dt.Must(t, c.DB().Maintain(t.Context()))
				wantClean(t, fsys, batch)
			}
			dt.Must(t, c.Close(t.Context()))
			stores = append(stores, checkpoint.Store{Operator: 2 * run, Name: "added", Schema: own, Families: map[string]checkpoint.Schema{"list": own}, RowChecksums: run == 1})
		}
	})
}

// Two of our attempts share a name, and the loser's sidecar lies beside the winner's data.
func TestA2_OurStampOutranksAnotherAttemptsSidecar(t *testing.T) {
	fsys, rival := mem.New(nil), mem.New(nil)
	dt.Start(t, fsys, stateengine.Engine{}).RunTo(t, 1)
	name := dt.Read(t, fsys).Name("state/0/0/2_*.changelog")
	dt.Must(t, integrity.Wrap(rival, nil).WriteFile(t.Context(), name, []byte("the other attempt")))
	dt.Must(t, fsys.Remove(t.Context(), name+".crc"))
	dt.Must(t, fsys.WriteFile(t.Context(), name+".crc", dt.Read(t, rival)[name+".crc"]))
	wantFinding(t, dt.Verify(t, fsys), "warning bad-sidecar "+name+".crc", 1)
}

// The query runs on, and its retention deletes, just before one of verify's requests.
func TestRetentionAtEachRequestIsNoAlarm(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		before := setup.Own(t, 10)
		for _, op := range []vfs.Op{vfs.OpList, vfs.OpOpen} {
			for n := 1; ; n += testenv.ByTier(3+2*(n/2), 1+n/8, 1+n/8) {
				disk := before.Mount(t)
				p := setup.Start(t, disk)
				fsys, script := faultfs.Wrap(disk, faultfs.Hook(op, "*", func(ctx context.Context, _ faultfs.Call) (err error) {
					for i := 0; i < 3+n%2*12 && err == nil; i++ {
						err = p.Step(ctx)
					}
					return err
				}).Nth(n))
				report := dt.Verify(t, fsys)
				if report.Status != admin.Sound || dt.Loadable(report) < 10 || *report.LatestBatch != dt.Loadable(report) {
					t.Fatalf("with retention before %s %d: %s", op, n, dt.Spell(report))
				} else if script.Fired() == 0 {
					break
				}
			}
		}
	})
}

func TestBesideALiveWriter(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		disk := mem.New(nil)
		p := setup.Start(t, disk).RunTo(t, 8)
		// A batch for every few files that are opened, so that a slow machine changes nothing.
		opened := make(chan struct{}, 1)
		var writer sync.WaitGroup
		writer.Go(func() {
			for range opened {
				if err := p.Step(t.Context()); err != nil {
					t.Error(err)
				}
			}
		})
		defer writer.Wait()
		defer close(opened)
		fsys, _ := faultfs.Wrap(disk, faultfs.Hook(vfs.OpOpen, "*", func(context.Context, faultfs.Call) error {
			opened <- struct{}{}
			return nil
		}).Chance(0.04, 1))
		var report *admin.Report
		for range 25 {
			if report = dt.Verify(t, fsys); report.Status != admin.Sound {
				t.Fatal(dt.Spell(report))
			}
		}
		if dt.Loadable(report) < 30 {
			t.Errorf("the writer came only to batch %d", dt.Loadable(report))
		}
	})
}

func TestDamageIsStillFoundBesideAWriter(t *testing.T) {
	files := dt.Own(t, stateengine.Engine{}, 10)
	files.Edit("state/0/0/8_*.changelog", dt.Flip)
	disk := files.Mount(t)
	p := dt.Start(t, disk, stateengine.Engine{})
	fsys, _ := faultfs.Wrap(disk, faultfs.Hook(vfs.OpOpen, "*", func(ctx context.Context, _ faultfs.Call) error { return p.Step(ctx) }).
		When(func(call faultfs.Call) bool { return strings.HasSuffix(call.Name, ".changelog") }).Nth(1))
	wantFinding(t, dt.Verify(t, fsys), "error checksum-mismatch state/0/0/8_*", 10)
}
