package heal_test

import (
	"bytes"
	"errors"
	"maps"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func tryRepair(t *testing.T, fsys *vfs.FS, opts admin.RepairOptions) (*admin.Repaired, error) {
	if rocksdb.Available() {
		opts.Engine = rocksdb.Engine()
	}
	return admin.Repair(t.Context(), fsys, &opts)
}

func repair(t *testing.T, fsys *vfs.FS, opts admin.RepairOptions) *admin.Repaired {
	t.Helper()
	done, err := tryRepair(t, fsys, opts)
	dt.Must(t, err)
	return done
}

func from(t *testing.T, files dt.Files) admin.RepairOptions {
	return admin.RepairOptions{Apply: true, From: []*vfs.FS{files.Mount(t).ReadOnly()}}
}

func wantRefused(t *testing.T, damaged dt.Files, opts admin.RepairOptions) {
	t.Helper()
	fsys := damaged.Mount(t)
	if done, err := tryRepair(t, fsys, opts); !errors.Is(err, admin.ErrRefused) {
		t.Errorf("got %+v, %v; want a refusal", done, err)
	}
	if changed := dt.Diff(damaged, dt.Read(t, fsys)); len(changed) > 0 {
		t.Errorf("it changed %q", changed)
	}
}

// With a sound copy, no damage to one file costs a batch.
func TestACopyMendsAnyOneFile(t *testing.T) {
	cases := map[string]dt.Files{"v1": dt.Corpus(t, "rocksdb-changelog"), "v2": dt.Corpus(t, "rocksdb-changelog-v2"), "hdfs": dt.Corpus(t, "hdfs-agg")}
	cases["packed"] = dt.Setup{Layout: checkpoint.Packed}.Own(t, last)
	for name, engine := range dt.Engines() {
		cases[name] = dt.Own(t, engine, last)
	}
	for name, sound := range cases {
		t.Run(name, func(t *testing.T) {
			opts := from(t, sound)
			batch := dt.Loadable(dt.Verify(t, opts.From[0]))
			want := dt.State(t, opts.From[0], batch)
			for harm := range dt.Spread(dt.Sweep(sound), 37, 11) {
				fsys := harm.Files.Mount(t)
				if dt.Verify(t, fsys).Status == admin.Sound {
					continue
				}
				// A sound commit of Spark's that names other files looks like another attempt's, whose files are lost.
				if name == "v2" && strings.Contains(harm.Kind, "sibling") && !bytes.Equal(harm.Files["commits/10"], sound["commits/10"]) {
					wantRefused(t, harm.Files, opts)
				} else if _, err := tryRepair(t, fsys, opts); err != nil {
					t.Errorf("%s: %v", harm, err)
				} else if report := dt.Verify(t, fsys); report.Status != admin.Sound || dt.Loadable(report) != batch || dt.State(t, fsys, batch) != want {
					t.Errorf("%s: %s", harm, dt.Spell(report))
				}
			}
		})
	}
}

func TestACopyBringsBackWholeFolders(t *testing.T) {
	cases := map[string]dt.Files{"v1": dt.Corpus(t, "rocksdb-purged"), "ours": dt.Own(t, stateengine.Engine{}, last)}
	for name, sound := range cases {
		for _, folders := range [][]string{{"state/0/1"}, {"state"}, {"commits"}, {"offsets"}, {"offsets", "commits"}} {
			t.Run(name+" "+strings.Join(folders, " "), func(t *testing.T) {
				damaged, opts := maps.Clone(sound), from(t, sound)
				for _, folder := range folders {
					damaged.DeleteFolder(folder)
				}
				fsys, batch := damaged.Mount(t), dt.Loadable(dt.Verify(t, opts.From[0]))
				repair(t, fsys, opts)
				dt.WantSound(t, fsys, batch)
				if dt.State(t, fsys, batch) != dt.State(t, opts.From[0], batch) {
					t.Error("the state differs")
				}
			})
		}
	}
}

func TestABackupGivesItsStateFiles(t *testing.T) {
	sound := dt.Own(t, stateengine.Engine{}, last)
	backup := mem.New(nil)
	_, err := admin.Copy(t.Context(), backup, sound.Mount(t), nil)
	dt.Must(t, err)
	damaged := maps.Clone(sound)
	damaged.Delete("state/0/1/11_*.changelog")
	wantRefused(t, damaged, admin.RepairOptions{Apply: true})

	dst := mem.New(nil)
	repair(t, damaged.Mount(t).ReadOnly(), admin.RepairOptions{To: dst, From: []*vfs.FS{backup}})
	dt.WantSound(t, dst, last)
	fsys := damaged.Mount(t)
	repair(t, fsys, admin.RepairOptions{Apply: true, From: []*vfs.FS{backup}})
	dt.WantSound(t, fsys, last)
	run(t, fsys, sparks, 0, last+1)
}

func TestACopyOfAnotherHistoryGivesNothing(t *testing.T) {
	sound := dt.Corpus(t, "rocksdb-changelog")
	damaged := maps.Clone(sound)
	damaged.Delete("state/0/1/11.changelog")

	t.Run("another query", func(t *testing.T) { wantRefused(t, damaged, from(t, dt.Corpus(t, "rocksdb-lzf"))) })
	t.Run("it ran the batch by itself", func(t *testing.T) {
		diverged := maps.Clone(sound)
		diverged.Replace("offsets/10", `"batchTimestampMs":1`, `"batchTimestampMs":2`)
		diverged.Unseal("offsets/10")
		wantRefused(t, damaged, from(t, diverged))
	})
	t.Run("it never committed the batch", func(t *testing.T) {
		uncommitted := maps.Clone(sound)
		uncommitted.Delete("commits/10")
		wantRefused(t, damaged, from(t, uncommitted))
	})
	t.Run("its file is damaged too", func(t *testing.T) {
		rotten := maps.Clone(sound)
		rotten["state/0/1/11.changelog"] = dt.Flip(bytes.Clone(sound["state/0/1/11.changelog"]))
		wantRefused(t, damaged, from(t, rotten))
		rotten.Unseal("state/0/1/11.changelog")
		wantRefused(t, damaged, from(t, rotten))
	})
	t.Run("its logs stop short", func(t *testing.T) {
		older, noLogs := maps.Clone(sound), maps.Clone(sound)
		for _, name := range []string{"offsets/10", "commits/10", "offsets/9", "commits/9"} {
			older.Delete(name)
		}
		noLogs.DeleteFolder("offsets")
		noLogs.DeleteFolder("commits")
		wantRefused(t, noLogs, from(t, older))
	})
}

func TestARewindGoesBackOnlyAsFarAsTheCopyLeaves(t *testing.T) {
	sound := dt.Corpus(t, "rocksdb-changelog")
	damaged, older := maps.Clone(sound), maps.Clone(sound)
	damaged.Delete("state/0/1/1[01].changelog")
	older.Delete("state/0/1/11.changelog")
	opts, fsys := from(t, older), damaged.Mount(t)
	_, err := tryRepair(t, fsys, opts)
	need, ok := errors.AsType[*admin.RepairError](err)
	if !ok || need.ToBatch == nil || *need.ToBatch != 9 {
		t.Fatalf("got %v", err)
	}
	opts.ToBatch, opts.Sink, opts.Stopped = need.ToBatch, admin.NoSink(), true
	if done := repair(t, fsys, opts); len(done.Healed) != 1 || done.Healed[0].From != "copy" || done.Change == nil {
		t.Errorf("got %+v", done)
	}
	dt.WantSound(t, fsys, 9)
}

func TestARepairFromACopyCanBeKilledAtEveryChange(t *testing.T) {
	sound := dt.Own(t, stateengine.Engine{}, 2)
	damaged, opts := maps.Clone(sound), from(t, sound)
	damaged.Delete("state/0/1/3_*.changelog")
	for _, name := range []string{"commits/2", damaged.Name("state/0/0/3_*.changelog")} {
		damaged[name] = dt.Flip(bytes.Clone(damaged[name]))
	}
	for _, op := range []vfs.Op{faultfs.Create, faultfs.Remove} {
		for nth, crashed := 1, true; crashed; nth++ {
			fsys := damaged.Mount(t)
			dying, script := faultfs.Wrap(fsys, faultfs.CrashAfter(op, "*").Nth(nth))
			_, _ = tryRepair(t, dying, opts)
			crashed = script.Crashed()
			if nth == 1 && !crashed {
				t.Fatal("it never crashed")
			}
			repair(t, fsys, opts)
			dt.WantSound(t, fsys, 2)
			if left := dt.Read(t, fsys).Names("*/.*.hfnew"); len(left) > 0 {
				t.Errorf("%s %d leaves %q", op, nth, left)
			}
		}
	}
}
