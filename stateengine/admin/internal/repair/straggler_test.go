package repair_test

import (
	"context"
	"errors"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/storage/retain"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// stalled returns a checkpoint at batch 4, and the commit of batch 5, which has not landed.
func stalled(t *testing.T, setup dt.Setup) (files dt.Files, commit []byte) {
	files = setup.Own(t, 5)
	commit = files["commits/5"]
	delete(files, "commits/5")
	return files, commit
}

func undo(t *testing.T, fsys *vfs.FS) {
	t.Helper()
	_, err := admin.Undo(t.Context(), fsys, dt.UndoNewest(t, fsys))
	dt.Must(t, err)
}

func rewindTo(batch int64) admin.RepairOptions {
	return admin.RepairOptions{Apply: true, ToBatch: &batch, Sink: admin.NoSink(), Stopped: true}
}

// In Spark's layout, even a rewind to the newest batch takes the state from under a stalled commit.
func TestAVoidEntryIsSetAsideAndBothRepairsUndone(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		for _, batch := range map[checkpoint.Layout][]int64{checkpoint.Spark: {2, 4}, checkpoint.Packed: {2, 3}}[setup.Layout] {
			files, commit := stalled(t, setup)
			disk := files.Mount(t)
			repair(t, disk, rewindTo(batch))
			dt.Must(t, disk.WriteFile(t.Context(), "commits/5", commit))
			withVoid := dt.Read(t, disk).Without(isEpoch)
			repair(t, disk, admin.RepairOptions{Apply: true})
			if report := dt.WantSound(t, disk, batch); dt.Has(report, "warning * */*") {
				t.Errorf("a warning remains: %s", dt.Spell(report))
			}
			undo(t, disk)
			wantSame(t, "one undo", withVoid, dt.Read(t, disk).Without(isEpoch))
			undo(t, disk)
			files["commits/5"] = commit
			wantSame(t, "two undos", files.Without(isEpoch), dt.Read(t, disk).Without(isEpoch))
			dt.WantSound(t, disk, 5)
		}
	})
}

// A packed commit brings its state along, so such a rewind has nothing to take.
func TestAStalledPackedCommitOutlivesARewindToTheNewestBatch(t *testing.T) {
	setup := dt.Setup{Layout: checkpoint.Packed}
	files, commit := stalled(t, setup)
	disk := files.Mount(t)
	if done := repair(t, disk, rewindTo(4)); done.Change != nil {
		t.Errorf("the rewind changed %+v", done.Change)
	}
	dt.Must(t, disk.WriteFile(t.Context(), "commits/5", commit))
	if dt.WantSound(t, disk, 5); dt.State(t, disk, 5) != dt.State(t, setup.Own(t, 5).Mount(t), 5) {
		t.Error("batch 5 has other rows")
	}
}

func TestACommitThatLostToAVoidEntryCannotLandAfterTheRepair(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		disk := mem.New(nil) // with stamps, by which a writer knows that it lost
		dt.Must(t, setup.Start(t, disk).RunTo(t, 5).Close(t.Context()))
		commit := dt.Read(t, disk)["commits/5"]
		repair(t, disk, rewindTo(4))
		dt.Must(t, disk.WriteFile(t.Context(), "commits/5", commit))
		fsys, script := faultfs.Wrap(disk, faultfs.LandLate(vfs.OpCreate, "commits/5").Times(1))
		program := setup.Start(t, fsys)
		if err := program.Step(t.Context()); !errors.Is(err, checkpoint.ErrVoidEntry) {
			t.Fatalf("error = %v, want ErrVoidEntry", err)
		}
		dt.Must(t, program.Close(t.Context()))
		repair(t, disk, admin.RepairOptions{Apply: true})
		dt.Must(t, script.Land(t.Context()))
		if report := dt.WantSound(t, disk, 4); !dt.Has(report, "warning void-entry commits/5") {
			t.Errorf("the late commit is not void: %s", dt.Spell(report))
		}
	})
}

func TestAFencedCommitDoesNotStopARewind(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		files, commit := stalled(t, setup)
		disk := files.Mount(t)
		fsys, script := faultfs.Wrap(disk, faultfs.Hook(vfs.OpCreate, "_holdfast/work/1/progress/2", func(ctx context.Context, _ faultfs.Call) error {
			return disk.WriteFile(ctx, "commits/5", commit)
		}))
		repair(t, fsys, rewindTo(2))
		if report := dt.WantSound(t, disk, 2); script.Fired() != 1 || !dt.Has(report, "warning void-entry commits/5") {
			t.Errorf("the commit landed %d times: %s", script.Fired(), dt.Spell(report))
		}
	})
}

// The rewind dies after its removals, and a stalled writer takes one of the freed names.
func TestALateFileDoesNotReplaceTheQuarantinedOne(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		files, _ := stalled(t, setup)
		disk := files.Mount(t)
		fsys, _ := faultfs.Wrap(disk, faultfs.CrashAfter(vfs.OpRemove, "commits/4"))
		if _, err := admin.Repair(t.Context(), fsys, new(rewindTo(2))); err == nil {
			t.Fatal("the repair outlived its crash")
		}
		dt.Must(t, disk.WriteFile(t.Context(), "commits/4", []byte("the loser's")))
		repair(t, disk, rewindTo(2))
		undo(t, disk)
		wantSame(t, "undo", files.Without(isEpoch), dt.Read(t, disk).Without(isEpoch))
	})
}

// Spark was not stopped, and commits its batch once files have been set aside.
func TestARepairThatSparkOvertakesCanBeUndone(t *testing.T) {
	files := dt.Corpus(t, "global-agg").Without(isSum)
	running := maps.Clone(files)
	delete(running, "commits/3")
	disk := running.Mount(t)
	fsys, _ := faultfs.Wrap(disk, faultfs.Hook(vfs.OpCreate, "_holdfast/work/1/progress/2", func(ctx context.Context, _ faultfs.Call) error {
		return disk.WriteFile(ctx, "commits/3", files["commits/3"])
	}))
	if _, err := admin.Repair(t.Context(), fsys, new(rewindTo(1))); !errors.Is(err, admin.ErrRefused) || !strings.Contains(err.Error(), "holdfast undo") {
		t.Fatalf("Repair: %v, want a refusal that names undo", err)
	}
	undo(t, disk)
	wantSame(t, "undo", files, dt.Read(t, disk))
}

// Retention deletes a file between the inventory and its copy.
func TestAFileThatWasGoneDoesNotStopUndo(t *testing.T) {
	files, _ := stalled(t, dt.Setup{Layout: checkpoint.Spark})
	disk, name := files.Mount(t), files.Name("state/0/0/6_*.changelog")
	fsys, _ := faultfs.Wrap(disk, faultfs.Hook(vfs.OpCreate, "_holdfast/plans/1", func(ctx context.Context, _ faultfs.Call) error {
		return disk.Remove(ctx, name)
	}))
	repair(t, fsys, rewindTo(2))
	undo(t, disk)
	delete(files, name)
	wantSame(t, "undo", files.Without(isEpoch), dt.Read(t, disk).Without(isEpoch))
}

// The offsets entry below the floor is kept for Spark, and is no litter.
func TestInspectCountsOnlyVoidEntriesAsVoid(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		files := setup.Own(t, 13)
		disk := files.Mount(t)
		repair(t, disk, rewindTo(11))
		dt.Must(t, disk.WriteFile(t.Context(), "commits/13", files["commits/13"]))
		in, err := admin.Inspect(t.Context(), disk, nil)
		dt.Must(t, err)
		want := admin.LitterInfo{Kind: "void-entry", Files: 1, Bytes: int64(len(files["commits/13"])), Example: "commits/13"}
		if !slices.ContainsFunc(in.Litter, func(l admin.LitterInfo) bool { return reflect.DeepEqual(l, want) }) {
			t.Errorf("litter = %+v, want %+v in it", in.Litter, want)
		}
	})
}

// The zip of version 6 is on its way. Its SSTs are named by its pin, and by the zip of version 9.
func TestARewindKeepsTheSSTsThatAPinHolds(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
	disk := mem.New(nil)
	const zip = "state/0/0/6_*.zip"
	fsys, script := faultfs.Wrap(disk, faultfs.LandLate(vfs.OpCreate, zip).Times(1), faultfs.Fail(vfs.OpRemove, "_holdfast/pins/0/0/6_*"))
	dt.Must(t, dt.Start(t, fsys, rocksdb.Engine()).RunTo(t, 8).Close(t.Context()))
	name := dt.Read(t, disk).Name(zip)
	dt.Must(t, disk.Remove(t.Context(), name, name+".crc"))
	repair(t, disk, rewindTo(5))
	dt.Must(t, script.Land(t.Context()))
	if _, err := disk.Stat(t.Context(), name); err != nil {
		t.Fatalf("the zip did not land: %v", err)
	}
	dt.WantSound(t, disk, 5)
}

// A writer that is not known to have stopped may still commit its batch, with a zip that reuses older SSTs.
func TestARepairKeepsTheSSTsThatAPinOfTheNextBatchHolds(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
	files, ctx := dt.Own(t, rocksdb.Engine(), 5), t.Context()
	ssts := files.Names("state/0/0/SSTs/*.sst")
	files.Edit(ssts[0], dt.Flip)
	disk := files.Mount(t)
	var held []snapshot.SST
	for _, name := range ssts[1:] {
		held = append(held, snapshot.SST{Stored: path.Base(name)})
	}
	_, err := retain.Pin(ctx, stored.Files{Bare: disk}, "state/0/0", 7, held)
	dt.Must(t, err)
	repair(t, disk, options())
	for _, name := range ssts[1:] {
		if _, err := disk.Stat(ctx, name); err != nil {
			t.Errorf("the repair has taken a pinned SST: %v", err)
		}
	}
}

// Retention has counted on the snapshot of version 6, and its deletes land only after that is repaired.
func TestLateDeletesAfterARepairLoseNothing(t *testing.T) {
	for name, engine := range dt.Engines() {
		t.Run(name, func(t *testing.T) {
			disk := mem.New(nil)
			program := dt.Start(t, disk, engine).RunTo(t, 8)
			early := dt.Read(t, disk)
			dt.Must(t, program.RunTo(t, 14).Close(t.Context()))
			files, want := dt.Read(t, disk), dt.State(t, disk, 6)
			var deleted []string
			for name, data := range early {
				if _, kept := files[name]; !kept && strings.HasPrefix(name, "state/") {
					files[name], deleted = data, append(deleted, name)
				}
			}
			if len(deleted) == 0 {
				t.Fatal("retention has deleted nothing")
			}
			files.Edit("state/0/0/6_*.[hz]*p", dt.Flip)

			disk = files.Mount(t)
			repair(t, disk, admin.RepairOptions{Apply: true})
			undo(t, disk)
			wantSame(t, "the undo", files.Without(isPrivate), dt.Read(t, disk).Without(isPrivate))
			opts := options()
			opts.Engine = engine
			repair(t, disk, opts)
			dt.Must(t, disk.Remove(t.Context(), deleted...))
			dt.WantSound(t, disk, 14)
			if dt.State(t, disk, 6) != want {
				t.Error("the oldest batch has other state")
			}
			dt.Must(t, dt.Start(t, disk, engine).RunTo(t, 24).Close(t.Context()))
			dt.WantSound(t, disk, 24)
		})
	}
}
