package verify_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestExpiredFilesThatLandLateAreNoDamage(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := checkpoint.Open(ctx, disk, []checkpoint.Store{{}}, &checkpoint.Options{Options: stateengine.Options{SnapshotEvery: 2}, Layout: checkpoint.Spark, Partitions: 1, KeepBatches: 1})
	check(err)
	late := map[string][]byte{}
	for version := 1; version <= 7; version++ {
		batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) {
			return []string{fmt.Sprint(version)}, nil
		})
		check(err)
		_, err = batch.Txn(ctx, stateengine.StoreID{})
		check(err)
		check(batch.Commit(ctx))
		check(c.DB().AwaitMaintenance(ctx))
		for info, err := range disk.List(ctx, "state/0/0", &vfs.ListOptions{Prefix: "2_"}) {
			check(err)
			late[info.Name], err = disk.ReadFile(ctx, info.Name)
			check(err)
		}
	}
	check(c.Close(ctx))
	// Snapshots 4 and 6 are kept, and version 3 is gone for good.
	for name, data := range late {
		check(disk.WriteFile(ctx, name, data))
	}
	report, err := admin.Verify(ctx, disk, nil)
	if check(err); report.Status != admin.Sound {
		t.Fatalf("%s: %+v", report.Status, report.Findings)
	}
}

// The repartition has set a partition's SSTs aside when a stalled writer's zip lands there.
func TestALateZipInADroppedPartitionIsALeftover(t *testing.T) {
	needRocksDB(t)
	files := dt.Own(t, rocksdb.Engine(), 5)
	name := files.Name("state/0/1/6_*.zip")
	late := files[name]
	files.Delete(name)
	disk := files.Mount(t)
	for i, partitions := range []int{1, 2} { // and when the partition has come back
		_, err := admin.Repartition(t.Context(), disk, partitions, &admin.RepartitionOptions{Target: admin.Target{Apply: true, Engine: rocksdb.Engine()}})
		dt.Must(t, err)
		if i == 0 {
			dt.Must(t, disk.WriteFile(t.Context(), name, late))
		}
		wantClean(t, disk, int64(6+i))
	}
}

func needRocksDB(t *testing.T) {
	t.Helper()
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
}

// overtaken returns a checkpoint at batch 5, whose oldest snapshots are those of
// versions 2 and 3. The files of version 1 have expired, with their SSTs, and the
// first requests for those that match a pattern are still on their way.
func overtaken(t *testing.T, patterns ...string) (*vfs.FS, *faultfs.Script) {
	disk, ctx := mem.New(nil), t.Context()
	fsys, script := faultfs.Wrap(disk)
	for _, pattern := range patterns {
		script.Add(faultfs.LandLate(faultfs.Create, pattern).Times(1))
	}
	for version, engine := range []stateengine.Engine{rocksdb.Engine(), {}, {}, {}, {}, {}} {
		opts := &checkpoint.Options{Options: stateengine.Options{Engine: engine, SnapshotEvery: 1}, Layout: checkpoint.Spark, Partitions: 1, KeepBatches: 5}
		if version > 2 {
			opts.SnapshotEvery = 100
		}
		c, err := checkpoint.Open(ctx, fsys, []checkpoint.Store{{}}, opts)
		dt.Must(t, err)
		batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) {
			return []string{fmt.Sprint(version)}, nil
		})
		dt.Must(t, err)
		txn, err := batch.Txn(ctx, stateengine.StoreID{})
		dt.Must(t, err)
		dt.Must(t, txn.Put([]byte{byte(version)}, nil))
		dt.Must(t, batch.Commit(ctx))
		dt.Must(t, c.Close(ctx))
	}
	_, err := admin.Collect(ctx, disk, 5, &admin.CollectOptions{Apply: true})
	dt.Must(t, err)
	if files := dt.Read(t, disk); script.Fired() != len(patterns) || len(files.Names("state/0/0/1_*"))+len(files.Names("state/0/0/SSTs/*")) > 0 {
		t.Fatalf("%d requests are held back, and the store has %q", script.Fired(), files.Names("state/0/0/*"))
	}
	return disk, script
}

// The changelogs go on from the zip without a gap, as they would from one that is retained.
func TestAZipThatLandsJustBelowTheOldestSnapshotIsALeftover(t *testing.T) {
	needRocksDB(t)
	const zip, changelog = "*/1_*.zip", "*/1_*.changelog"
	for _, late := range [][]string{{zip}, {zip, changelog}} {
		for _, batch := range []int64{5, 1} { // a rewind to batch 1 leaves one snapshot
			disk, script := overtaken(t, late...)
			if batch < 5 {
				_, err := admin.Repair(t.Context(), disk, &admin.RepairOptions{Apply: true, ToBatch: &batch, Sink: admin.NoSink()})
				dt.Must(t, err)
			}
			dt.Must(t, script.Land(t.Context()))
			wantClean(t, disk, batch)
			if report := dt.Verify(t, disk); !dt.Has(report, "info leftover state/0/0/SSTs/*") {
				t.Errorf("%q, batch %d: no leftover is reported: %s", late, batch, dt.Spell(report))
			}
		}
	}
}

// A quick check reads no lineage, so it cannot tell which attempt at version 2 was committed.
func TestALateZipBelowAVersionWithTwoAttemptsIsALeftover(t *testing.T) {
	needRocksDB(t)
	disk, script := overtaken(t, "*/1_*.zip")
	_, err := admin.Collect(t.Context(), disk, 4, &admin.CollectOptions{Apply: true})
	dt.Must(t, err)
	files := dt.Read(t, disk)
	dt.Must(t, disk.WriteFile(t.Context(), "state/0/0/2_00000000-0000-4000-8000-000000000000.changelog", files[files.Name("state/0/0/2_*.changelog")]))
	dt.Must(t, script.Land(t.Context()))
	wantClean(t, disk, 5)
}

// No batch needs the older of two snapshots, and retention keeps it all the same.
func TestALostSSTOfTheSpareSnapshotIsAnError(t *testing.T) {
	needRocksDB(t)
	disk, script := overtaken(t, "*/1_*.zip", "*/1_*.changelog")
	dt.Must(t, script.Land(t.Context()))
	files := dt.Read(t, disk)
	files.Delete("state/0/0/3_*.hfsnap")
	if report := dt.Verify(t, files.Mount(t)); !dt.Has(report, "error missing-file state/0/0/SSTs/*") {
		t.Errorf("the loss is not reported: %s", dt.Spell(report))
	}
}

// The writer stalls between a snapshot and its sidecar, and a repair sets the snapshot aside.
func TestALateSidecarOfASnapshotThatWasSetAsideShowsNoLoss(t *testing.T) {
	files := dt.Own(t, stateengine.Engine{}, 5)
	snapshot := files.Name("state/0/1/6_*.hfsnap")
	quarantined := layout.Quarantined(1, false, snapshot)
	files[quarantined] = files[snapshot]
	delete(files, snapshot)
	dt.WantSound(t, files.Mount(t), 5)

	// With its sidecar in the quarantine, the one that is left is of a replacement.
	files[layout.Sidecar(quarantined)] = files[layout.Sidecar(snapshot)]
	if report := dt.Verify(t, files.Mount(t)); !dt.Has(report, "error missing-file "+snapshot) {
		t.Errorf("the loss of the replacement is not found: %s", dt.Spell(report))
	}
}

// A program that keeps many commits for its stores' sake keeps few offsets, and may replace them all under a slow look.
func TestOffsetsThatExpireUnderEachLookAreNoDamage(t *testing.T) {
	disk := mem.New(nil)
	c, err := checkpoint.Open(t.Context(), disk, []checkpoint.Store{{}}, &checkpoint.Options{Partitions: 1, KeepBatches: 1})
	dt.Must(t, err)
	defer func() { dt.Must(t, c.Close(t.Context())) }()
	runOn := func(ctx context.Context) error {
		for range 5 {
			batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) {
				return []string{uuid.NewString()}, nil
			})
			dt.Must(t, err)
			txn, err := batch.Txn(ctx, stateengine.StoreID{})
			dt.Must(t, err)
			dt.Must(t, txn.Put([]byte("key"), []byte(batch.End[0])))
			dt.Must(t, batch.Commit(ctx))
		}
		return c.DB().AwaitMaintenance(ctx)
	}
	dt.Must(t, runOn(t.Context()))
	var mu sync.Mutex
	looks := 0
	overtake := func(ctx context.Context, call faultfs.Call) error {
		mu.Lock()
		defer mu.Unlock()
		_, err := disk.Stat(ctx, call.Name)
		if overtaken := errors.Is(err, vfs.ErrNotExist); overtaken || looks == 2 {
			return nil
		}
		looks++
		return runOn(ctx)
	}
	fsys, _ := faultfs.Wrap(disk, faultfs.Hook(vfs.OpOpen, "offsets/*", overtake))
	dt.WantSound(t, fsys, 14)
}

// The listing has the size of one file, and the read finds another under its name.
func TestACommitThatIsReplacedAfterTheListingIsNoDamage(t *testing.T) {
	files := dt.Setup{Layout: checkpoint.Packed}.Own(t, 4)
	const name = "commits/2"
	sound := files[name]
	files.Edit(name, faultfs.Lengthen(3))
	disk := files.Mount(t)
	replace := func(ctx context.Context, _ faultfs.Call) error {
		return faultfs.Damage(ctx, disk, name, faultfs.Replace(sound))
	}
	fsys, _ := faultfs.Wrap(disk, faultfs.Hook(vfs.OpOpen, name, replace).Times(1))
	dt.WantSound(t, fsys, 4)
}
