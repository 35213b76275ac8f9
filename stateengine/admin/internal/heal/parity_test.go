package heal_test

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestMain(m *testing.M) { dt.Main(m) }

const last = 10

// sparks is for the tests that name a store's files.
var sparks = dt.Setup{Layout: checkpoint.Spark}

func run(t *testing.T, fsys *vfs.FS, setup dt.Setup, percent int, batch int64) *vfs.FS {
	t.Helper()
	dt.Must(t, setup.WithParity(percent).Start(t, fsys).RunTo(t, batch).Close(t.Context()))
	return fsys
}

// needsParity is true of all that a batch can need, but for what is empty and so cannot rot.
func needsParity(name string, data []byte) bool {
	return len(data) > 0 && !integrity.IsSidecar(name) && !layout.IsRecordOfChange(name)
}

// wantCovered expects parity beside each file, or beside none, and none without its file.
func wantCovered(t *testing.T, fsys *vfs.FS, covered bool) {
	t.Helper()
	files := dt.Read(t, fsys)
	for name, data := range files {
		if _, has := files[integrity.ParityName(name)]; needsParity(name, data) && covered && !has {
			t.Errorf("%s has no parity", name)
		}
		if owner, isParity := layout.ParseParity(name); isParity && files[owner] == nil && !layout.IsRecordOfChange(name) {
			t.Errorf("%s is left behind", name)
		}
	}
	for _, f := range dt.Verify(t, fsys).Findings {
		if strings.HasSuffix(f.Path, ".hfpar") {
			t.Errorf("verify finds %+v", f)
		}
	}
}

func flipAll(t *testing.T, fsys *vfs.FS) {
	t.Helper()
	for name, data := range dt.Read(t, fsys) {
		if needsParity(name, data) {
			dt.Must(t, faultfs.Damage(t.Context(), fsys, name, faultfs.Flip(int64(len(data)/2))))
		}
	}
}

func TestAProgramGoesOnThroughAFlipInEveryFile(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		want := dt.State(t, run(t, mem.New(nil), setup, 0, last+3), last+3)
		for _, noStamps := range []bool{false, true} {
			fsys := run(t, mem.New(&mem.Options{NoStamps: noStamps}), setup, 5, last)
			wantCovered(t, fsys, true)
			flipAll(t, fsys)
			if _, err := admin.Inspect(t.Context(), fsys, nil); err != nil {
				t.Errorf("inspect: %v", err)
			}
			run(t, fsys, setup, 0, last+3)
			repair(t, fsys, admin.RepairOptions{Apply: true})
			if dt.State(t, fsys, last+3) != want {
				t.Errorf("without stamps %t: the state differs", noStamps)
			}
		}
	})
}

func TestRetentionTakesParityThoughItIsNowOff(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		fsys := run(t, run(t, mem.New(nil), setup, 5, last), setup, 0, 3*last)
		wantCovered(t, fsys, false)
		if left := dt.Read(t, fsys).Names("offsets/.*"); len(left) > 0 {
			t.Errorf("it left %q", left)
		}
	})
}

func TestRepairHealsFromParityAndVerifySaysSo(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		for _, noStamps := range []bool{false, true} {
			fsys := run(t, mem.New(&mem.Options{NoStamps: noStamps}), setup, 5, last)
			sound := dt.Read(t, fsys)
			flipAll(t, fsys)
			report := dt.Verify(t, fsys)
			if report.Status != admin.Damaged || report.Remedy == nil || !report.Remedy.Possible || report.Remedy.ToBatch != nil {
				t.Fatalf("verify gives %s, %+v", report.Status, report.Remedy)
			}
			if preview := repair(t, fsys.ReadOnly(), admin.RepairOptions{}); len(preview.Healed) == 0 || preview.Change != nil {
				t.Errorf("the preview is %+v", preview)
			}
			repair(t, fsys, admin.RepairOptions{Apply: true})
			dt.WantSound(t, fsys, last)
			if differ := dt.Diff(sound, dt.Read(t, fsys)); len(differ) > 0 {
				t.Errorf("without stamps %t: %q differ", noStamps, differ)
			}
		}
	})
}

func TestAFlipThatLooksLikeANewerFormatIsHealed(t *testing.T) {
	files := dt.Read(t, run(t, mem.New(nil), sparks, 5, 2))
	files["state/0/0/_metadata/schema"] = bytes.Replace(files["state/0/0/_metadata/schema"], []byte("long"), []byte("lonc"), 1)
	fsys := files.Mount(t)
	if report := dt.Verify(t, fsys); !dt.Has(report, "warning newer-format state/0/0/_metadata/schema") || report.Remedy == nil || !report.Remedy.Possible {
		t.Errorf("verify finds %s, and offers %+v", dt.Spell(report), report.Remedy)
	}
	repair(t, fsys, admin.RepairOptions{Apply: true})
	dt.WantSound(t, fsys, 2)
}

func TestDamagedParityIsAWarningThatRepairClears(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		fsys := run(t, mem.New(nil), setup, 5, 2)
		sound := dt.Read(t, fsys)
		dt.Must(t, faultfs.Damage(t.Context(), fsys, "commits/.2.hfpar", faultfs.Flip(100)))
		if report := dt.WantSound(t, fsys, 2); !dt.Has(report, "warning bad-sidecar commits/.2.hfpar") {
			t.Errorf("verify finds %s", dt.Spell(report))
		}
		repair(t, fsys, admin.RepairOptions{Apply: true})
		if !maps.EqualFunc(sound, dt.Read(t, fsys), bytes.Equal) {
			t.Error("the parity is not as it was")
		}
	})
}

func TestEveryCommandKeepsParityWithItsFile(t *testing.T) {
	dt.EachSetup(t, func(t *testing.T, setup dt.Setup) {
		ctx, fsys := t.Context(), run(t, mem.New(nil), setup, 5, last)
		step := func(what string, result *vfs.FS, err error) {
			t.Run(what, func(t *testing.T) {
				dt.Must(t, err)
				wantCovered(t, result, true)
			})
		}
		dst := mem.New(nil)
		_, err := admin.Copy(ctx, dst, fsys, nil)
		step("copy", dst, err)

		dst = mem.New(nil)
		_, err = admin.Repartition(ctx, fsys, 3, &admin.RepartitionOptions{Target: admin.Target{To: dst, Engine: setup.Engine, Sink: admin.NoSink()}})
		step("repartition elsewhere", dst, err)

		dst = mem.New(nil)
		_, err = admin.Repair(ctx, fsys, &admin.RepairOptions{To: dst, ToBatch: new(int64(last - 2)), Sink: admin.NoSink()})
		step("rewind elsewhere", dst, err)

		before := slices.Sorted(maps.Keys(dt.Read(t, fsys).Without(isPrivate)))
		_, err = admin.Repartition(ctx, fsys, 1, &admin.RepartitionOptions{Target: admin.Target{Apply: true, Engine: setup.Engine, Sink: admin.NoSink()}})
		step("repartition", fsys, err)
		_, err = admin.Undo(ctx, fsys, &admin.UndoOptions{Apply: true, Change: 1})
		step("undo", fsys, err)
		if after := slices.Sorted(maps.Keys(dt.Read(t, fsys).Without(isPrivate))); !slices.Equal(before, after) {
			t.Errorf("undo leaves %q, of %q", after, before)
		}

		_, err = admin.Repair(ctx, fsys, &admin.RepairOptions{Apply: true, ToBatch: new(int64(last - 2)), Sink: admin.NoSink(), Stopped: true})
		step("rewind", fsys, err)
		_, err = admin.Collect(ctx, fsys, 1, &admin.CollectOptions{Apply: true, Stopped: true, Quarantine: true})
		step("gc", fsys, err)
	})
}

func isPrivate(name string) bool { return strings.HasPrefix(name, layout.Private) }

func TestFilesTakenFromACopyGetTheirParityBack(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		sound := dt.Read(t, run(t, mem.New(nil), setup, 5, last))
		damaged := maps.Clone(sound)
		damaged.DeleteFolder("state/0/1")
		damaged.DeleteFolder("commits")
		fsys := damaged.Mount(t)
		repair(t, fsys, from(t, sound))
		dt.WantSound(t, fsys, last)
		wantCovered(t, fsys, true)
	})
}

// withBadSector fails each read of a file's first byte, until the file is removed.
func withBadSector(fsys *vfs.FS, pattern string) *vfs.FS {
	var removed atomic.Bool
	failing, _ := faultfs.Wrap(fsys, faultfs.Hook(faultfs.Any, pattern, func(_ context.Context, call faultfs.Call) error {
		if call.Op == faultfs.Remove {
			removed.Store(true)
		} else if call.Op == faultfs.Read && call.Range.Offset == 0 && !removed.Load() {
			return syscall.EIO
		}
		return nil
	}))
	return failing
}

func TestRepairReplacesAStateFileWithABadSector(t *testing.T) {
	sound := dt.Read(t, run(t, mem.New(nil), sparks, 5, last))
	fsys := withBadSector(sound.Mount(t), "state/0/1/11_*.changelog")
	if done := repair(t, fsys, from(t, sound)); len(done.Healed) != 1 {
		t.Errorf("it healed %+v", done.Healed)
	}
	dt.WantSound(t, fsys, last)
}
