package repair_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// reproducible drops what no two runs write alike: the plan's id and what RocksDB makes.
func reproducible(files dt.Files) dt.Files {
	files = files.Without(func(name string) bool { return strings.HasPrefix(name, "_holdfast/changes/") || isEpoch(name) })
	for _, name := range files.Names("state/0/*/*_*.zip*") {
		files[name] = nil
	}
	ssts := files.Names("state/0/*/SSTs/*")
	for _, name := range ssts {
		files.Delete(name)
	}
	files["the number of SSTs"] = []byte{byte(len(ssts))}
	return files
}

// crashEverywhere kills a repair after each write and each removal. Running it
// again must give the result of an unbroken run, and undo the damaged checkpoint.
func crashEverywhere(t *testing.T, damaged dt.Files, opts admin.RepairOptions, batch int64) {
	opts.Parallel = 1
	stride := testenv.ByTier(7, 1, 1)
	run := func(target *vfs.FS) error {
		o, source := opts, target
		if !o.Apply {
			o.To, source = target, damaged.Mount(t)
		}
		_, err := admin.Repair(t.Context(), source, &o)
		return err
	}
	start := map[bool]dt.Files{true: damaged, false: {}}[opts.Apply]
	unbroken := start.Mount(t)
	dt.Must(t, run(unbroken))
	want, state, crashes := reproducible(dt.Read(t, unbroken)), dt.State(t, unbroken, batch), 0
	for _, op := range []vfs.Op{vfs.OpCreate, vfs.OpRemove} {
		for n := 1; ; n += stride {
			disk := start.Mount(t)
			fsys, script := faultfs.Wrap(disk, faultfs.CrashAfter(op, "*").Nth(n))
			if err := run(fsys); script.Fired() == 0 {
				dt.Must(t, err)
				break
			}
			crashes++
			between := dt.Read(t, disk)
			unfinished := len(between.Names("_holdfast/plans/*")) > 0
			checkGuarded(t, start, between, want)
			if unfinished || opts.Apply {
				dt.Must(t, run(disk))
			}
			wantSame(t, "a crash and a second run", want, reproducible(dt.Read(t, disk)))
			if dt.WantSound(t, disk, batch); dt.State(t, disk, batch) != state {
				t.Fatalf("after a crash at %s %d, the rows differ", op, n)
			}
			if opts.Apply {
				disk = between.Mount(t)
				_, err := admin.Undo(t.Context(), disk, dt.UndoNewest(t, disk))
				dt.Must(t, err)
				wantSame(t, "a crash and an undo", damaged.Without(isEpoch), dt.Read(t, disk).Without(isEpoch))
			}
		}
	}
	if crashes*stride < 8 {
		t.Errorf("only %d crashes", crashes)
	}
}

// checkGuarded wants a checkpoint that is half changed to have an empty newest
// offsets entry, at which Spark refuses to start.
func checkGuarded(t *testing.T, before, between, after dt.Files) {
	t.Helper()
	public := func(files dt.Files) dt.Files { return reproducible(files.Without(isPrivate)) }
	if len(dt.Diff(public(before), public(between))) == 0 || len(dt.Diff(after.Without(isPrivate), public(between))) == 0 {
		return
	}
	newest := slices.MaxFunc(between.Names("offsets/*"), func(a, b string) int { return cmp.Or(len(a)-len(b), cmp.Compare(a, b)) })
	if len(between[newest]) > 0 {
		t.Fatalf("the checkpoint is half changed, and Spark would start from %s", newest)
	}
}

func TestCrashAfterEveryWrite(t *testing.T) {
	for _, s := range dt.Scenarios() {
		if !slices.Contains([]string{"zip flipped", "zip header of Spark 4.0", "zip flipped, format v2", "delta deleted", "metadata deleted", "zstd changelog flipped below a zip, no sidecar"}, s.Name) {
			continue
		}
		t.Run(s.Name, func(t *testing.T) {
			// Hadoop's checksums would only repeat each step.
			damaged := s.Files(t).Without(func(name string) bool { return strings.HasPrefix(path.Base(name), ".") })
			opts, batch := cure(t, s, damaged.Mount(t))
			crashEverywhere(t, damaged, opts, batch)
		})
	}
	t.Run("to another folder", func(t *testing.T) {
		damaged := dt.Corpus(t, "global-agg").Without(isSum)
		damaged.Edit("state/0/0/3.zip", dt.Cut)
		crashEverywhere(t, damaged, admin.RepairOptions{}, 3)
	})
	t.Run("lost commits", func(t *testing.T) {
		damaged := dt.Corpus(t, "global-agg").Without(isSum)
		damaged.Delete("commits/*")
		for _, inPlace := range []bool{true, false} {
			crashEverywhere(t, damaged, admin.RepairOptions{Apply: inPlace, ToBatch: new(int64(2)), Sink: admin.NoSink(), Stopped: true}, 2)
		}
	})
	t.Run("a rewind of ours", func(t *testing.T) {
		dt.EachLayout(t, func(t *testing.T, setup dt.Setup) { crashEverywhere(t, setup.Own(t, 13), rewindTo(11), 11) })
	})
}

func TestAnUnfinishedRepairStopsEverythingElse(t *testing.T) {
	disk := dt.Own(t, stateengine.Engine{}, 8).Mount(t)
	fsys, _ := faultfs.Wrap(disk, faultfs.CrashAfter(vfs.OpRemove, "*"))
	if _, err := admin.Repair(t.Context(), fsys, new(rewindTo(6))); err == nil {
		t.Fatal("the repair outlived its crash")
	}
	if report := dt.Verify(t, disk); !dt.Has(report, "error unfinished-plan _holdfast/plans/1") {
		t.Error(dt.Spell(report))
	}
	if _, err := admin.Repair(t.Context(), disk, new(rewindTo(5))); !errors.Is(err, admin.ErrRefused) {
		t.Errorf("another repair: %v, want ErrRefused", err)
	}
	if _, err := checkpoint.Open(t.Context(), disk, nil, nil); !errors.Is(err, checkpoint.ErrUnfinishedChange) {
		t.Errorf("Open: %v, want ErrUnfinishedChange", err)
	}
}

// An old writer stalls in its commit, the checkpoint is rewound, and the commit
// lands afterwards: before the query starts again, or once it has.
func TestOursGoesOnAfterARewind(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		control := dt.State(t, setup.Own(t, 22).Mount(t), 22)
		for _, landsAfter := range []int64{9, 11} {
			t.Run(fmt.Sprint("after batch ", landsAfter), func(t *testing.T) {
				disk := setup.Own(t, 12).Mount(t)
				stall, gate := faultfs.Pause(vfs.OpCreate, "commits/13")
				fsys, _ := faultfs.Wrap(disk, stall)
				old, ended := setup.Start(t, fsys), make(chan error)
				go func() { ended <- old.Step(t.Context()) }()
				dt.Must(t, gate.Wait(t.Context()))

				if need := refusal(t, disk, rewindTo(5)); !strings.Contains(need.Reason, "retains batches 6-12") {
					t.Errorf("a rewind below the floor: %v", need)
				}
				repair(t, disk, rewindTo(9))
				if landsAfter > 9 {
					setup.Start(t, disk).RunTo(t, landsAfter)
				}
				gate.Release()
				if err := <-ended; !errors.Is(err, stateengine.ErrFenced) || dt.Read(t, disk)["commits/13"] == nil {
					t.Fatalf("the old writer ended with %v, want its commit to land and ErrFenced", err)
				}
				if report := dt.WantSound(t, disk, landsAfter); !dt.Has(report, "warning void-entry commits/13") {
					t.Errorf("no warning of the void entry: %s", dt.Spell(report))
				}
				if aside := repair(t, disk, admin.RepairOptions{Apply: true}).Change.SetAside; !slices.Equal(aside, []string{"commits/13"}) {
					t.Errorf("the repair set aside %q, want the void entry alone", aside)
				}

				p := setup.Start(t, disk)
				for batch := landsAfter + 1; batch <= 22; batch++ {
					p.RunTo(t, batch)
					dt.WantSound(t, disk, batch)
				}
				if dt.State(t, disk, 22) != control {
					t.Error("the state differs from that of a run without a rewind")
				}
			})
		}
	})
}

func TestOursGoesOnAfterAnExactRepair(t *testing.T) {
	for name, engine := range dt.Engines() {
		t.Run(name, func(t *testing.T) {
			sound, control := dt.Own(t, engine, 13), dt.State(t, dt.Own(t, engine, 20).Mount(t), 20)
			for _, pattern := range []string{"state/0/0/12_*p", "state/0/0/8_*.changelog", "commits/9", "metadata"} {
				damaged := maps.Clone(sound)
				damaged.Edit(pattern, dt.Cut)
				disk := damaged.Mount(t)
				repair(t, disk, admin.RepairOptions{Apply: true})
				dt.Start(t, disk, engine).RunTo(t, 20)
				if dt.WantSound(t, disk, 20); dt.State(t, disk, 20) != control {
					t.Errorf("after repairing %s, the state differs from that of a run without damage", pattern)
				}
			}
		})
	}
}
