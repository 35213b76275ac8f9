package packedtest_test

import (
	"maps"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func copyOf(t *testing.T, src *vfs.FS, opts admin.CopyOptions) *vfs.FS {
	t.Helper()
	dst := dt.Files{}.Mount(t)
	_, err := admin.Copy(t.Context(), dst, src.ReadOnly(), &opts)
	dt.Must(t, err)
	return dst
}

func TestABackupOfEachBatchRestores(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		t.Parallel()
		fsys := l.written(t, last).Mount(t)
		for _, batch := range retained(t, fsys) {
			backup := copyOf(t, fsys, admin.CopyOptions{Batch: &batch})
			wantClean(t, backup, batch, l.model(int(batch)))
			wantError(t, l.preload(t.Context(), backup), checkpoint.ErrBackup, "")
			l.wantWhole(t, copyOf(t, backup, admin.CopyOptions{Sink: admin.NoSink()}), batch)
		}
	})
}

func TestACopyCanBeKilled(t *testing.T) {
	for name, files := range map[string]dt.Files{"sound": twoKinds.written(t, last), "damaged": twoKinds.withBadSnapshots(t)} {
		t.Run(name, func(t *testing.T) {
			src := files.Mount(t)
			run := func(dst *vfs.FS) error {
				_, err := admin.Copy(t.Context(), dst, src, &admin.CopyOptions{Options: serial, Sink: admin.NoSink()})
				return err
			}
			whole := dt.Read(t, copyOf(t, src, admin.CopyOptions{Sink: admin.NoSink()}))
			killEverywhere(t, dt.Files{}, run, func(t *testing.T, dst *vfs.FS) {
				if isUnfinished(t, dst) {
					dt.Must(t, run(dst))
				}
				wantSame(t, "a second run", whole, dst)
			})
		})
	}
}

// The source rots, or is repaired, between two runs of a copy, which then takes other commits.
func TestACopyGoesOnFromASourceThatHasChanged(t *testing.T) {
	sound, damaged := small.written(t, last), small.withBadSnapshots(t)
	for _, sources := range [][2]dt.Files{{sound, damaged}, {damaged, sound}} {
		dst, opts := dt.Files{}.Mount(t), &admin.CopyOptions{Options: serial, Sink: admin.NoSink()}
		dying, _ := faultfs.Wrap(dst, faultfs.CrashAfter(faultfs.Create, layout.CommitEntry(last)))
		_, err := admin.Copy(t.Context(), dying, sources[0].Mount(t), opts)
		wantError(t, err, faultfs.ErrCrashed, "")
		_, err = admin.Copy(t.Context(), dst, sources[1].Mount(t), opts)
		dt.Must(t, err)
		small.wantWhole(t, dst, last)
	}
}

func TestABackupGivesBackEachCommitThatItHas(t *testing.T) {
	sound := mixed.written(t, last)
	backup := copyOf(t, sound.Mount(t), admin.CopyOptions{})
	for _, batch := range commitsOf(dt.Read(t, backup)) {
		name := layout.CommitEntry(batch)
		for what, content := range map[string][]byte{
			"head": flipped(sound[name], 200), "part": flipped(sound[name], int64(len(sound[name])-1)), "deleted": nil,
		} {
			if content == nil && batch == last { // which looks like a crash
				continue
			}
			t.Run(name+" "+what, func(t *testing.T) {
				damaged := maps.Clone(sound)
				damaged[name] = content
				fsys := damaged.Without(func(name string) bool { return name == layout.CommitEntry(batch) && content == nil }).Mount(t)
				done, err := admin.Repair(t.Context(), fsys, &admin.RepairOptions{Apply: true, From: []*vfs.FS{backup}})
				dt.Must(t, err)
				if len(done.Healed) != 1 || done.Change != nil {
					t.Errorf("it healed %+v, and changed %+v", done.Healed, done.Change)
				}
				wantClean(t, fsys, last, mixed.model(last))
			})
		}
	}
}

// A copy that went round a damaged part lacks it, and must not pass its commit off as whole.
func TestRepairFromACopyOfADamagedSource(t *testing.T) {
	damaged := small.withBadSnapshots(t)
	name := dt.Diff(damaged, small.written(t, last))[0]
	backup := copyOf(t, damaged.Mount(t), admin.CopyOptions{})
	for _, content := range [][]byte{damaged[name], {}} {
		damaged[name] = content
		fsys := damaged.Mount(t)
		_, err := admin.Repair(t.Context(), fsys, &admin.RepairOptions{Apply: true, From: []*vfs.FS{backup}})
		dt.Must(t, err)
		small.wantWhole(t, fsys, last)
	}
}

func TestAForkGivesNoCommit(t *testing.T) {
	fork := small
	fork.salt = "fork"
	start := small.written(t, 5)
	sound, other := dt.Read(t, small.runTo(t, start.Mount(t), last)), fork.runTo(t, start.Mount(t), last)
	for _, batch := range commitsOf(sound) {
		damaged := maps.Clone(sound)
		damaged.Edit(layout.CommitEntry(batch), dt.Empty)
		fsys := damaged.Mount(t)
		done, err := admin.Repair(t.Context(), fsys, &admin.RepairOptions{Apply: true, From: []*vfs.FS{other}})
		if err != nil {
			wantError(t, err, admin.ErrRefused, "")
			wantSame(t, "a refusal", damaged, fsys)
			continue
		}
		if len(done.Healed) > 0 {
			t.Errorf("with batch %d damaged, it took %+v", batch, done.Healed)
		}
		wantClean(t, fsys, last, small.model(last))
	}
}

func TestParityHealsEachCommit(t *testing.T) {
	l := twoKinds
	l.parity = 10
	for _, stamps := range []bool{false, true} {
		fsys := l.runTo(t, mem.New(&mem.Options{NoStamps: !stamps}), last)
		sound := dt.Read(t, fsys)
		for _, batch := range commitsOf(sound) {
			name := layout.CommitEntry(batch)
			for _, rot := range []faultfs.Rot{faultfs.Flip(200), faultfs.Flip(int64(len(sound[name]) - 1)), faultfs.Cut(-1)} {
				dt.Must(t, faultfs.Damage(t.Context(), fsys, name, rot))
				wantRows(t, fsys, last, l.model(last))
				if report := dt.Verify(t, fsys); !dt.Has(report, "error * "+name) || report.Remedy.ToBatch != nil || !report.Remedy.Possible {
					t.Fatalf("verify offers %+v: %s", report.Remedy, dt.Spell(report))
				}
				dt.Must(t, repairing(nil)(t.Context(), fsys, nil))
				wantSame(t, "a repair from parity", sound, fsys)
			}
		}
	}
}

// The damage is beyond the parity, so the commit is written again, and needs new parity.
func TestACommitThatIsWrittenAgainKeepsParity(t *testing.T) {
	l := small
	l.parity = 10
	damaged := l.withBadSnapshots(t)
	name := dt.Diff(damaged, l.written(t, last))[0]
	damaged[layout.Parity(name)] = []byte("rotten")
	fsys := damaged.Mount(t)
	copied := copyOf(t, fsys, admin.CopyOptions{Sink: admin.NoSink()})
	dt.Must(t, repairing(nil)(t.Context(), fsys, nil))
	wantUndone(t, fsys, damaged)
	for _, result := range []*vfs.FS{fsys, copied} {
		wantClean(t, result, last, l.model(last))
		dt.Must(t, faultfs.Damage(t.Context(), result, name, faultfs.Flip(200)))
		wantRows(t, result, last, l.model(last))
	}
}
