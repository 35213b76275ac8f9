package stateengine_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
	"github.com/holdfast/holdfast/zipcheck"
)

// After a reload from nothing, RocksDB gives a new SST the name of one that a
// waiting snapshot uploads, and perhaps its size too.
func TestC1_ReloadFromEmptyGetsItsOwnSST(t *testing.T) {
	for _, value := range []string{"B", "of another size"} {
		f := onRocksDB(t)
		p := f.start()
		two := p.commit(p.commit(stateengine.Ref{}, contents{"k": "A"}), nil)
		must(t, p.Unload(t.Context(), two.Store))
		txn := p.begin(two)
		must(t, txn.Put([]byte("k"), []byte(value)))
		p.maintain()
		three := p.finish(txn)
		p.maintain()

		if ssts := f.files(".sst"); len(ssts) != 2 || ssts[0][:len(storeDir)+12] != ssts[1][:len(storeDir)+12] {
			t.Fatalf("SSTs = %q, want two uploads of one local name", ssts)
		}
		if !f.exists(fileOf(two, "zip")) || !f.exists(fileOf(three, "zip")) {
			t.Fatalf("snapshots = %q, want versions 2 and 3", f.files(".zip"))
		}
		f.check(two, contents{"k": "A"})
		f.check(three, contents{"k": value})
	}
}

// An uploaded SST is compacted away, an older version is loaded, and RocksDB
// makes a different SST under the same name.
func TestC2_CompactedSSTLendsNothingAfterAReload(t *testing.T) {
	f := onRocksDB(t)
	f.opts.SnapshotEvery = 1
	p := f.start()
	refs := p.grow(nil, 12) // every SST overlaps the last, so RocksDB compacts
	before := p.Metrics().SSTsUploaded
	other := p.commit(refs[1], contents{"key002": "other", "last": "2"})
	p.maintain()
	if uploaded := p.Metrics().SSTsUploaded - before; uploaded != 1 {
		t.Errorf("%d SSTs were uploaded, want the one new one", uploaded)
	}
	f.check(other, with(upTo(2), contents{"key002": "other"}))
	f.check(refs[12], upTo(12))
}

// A snapshot waits while the store goes back and commits other data. Maintenance
// runs at every combination of the moments between.
func TestC3_AbandonedSnapshotLendsNothing(t *testing.T) {
	for moments := range 8 {
		onBothEngines(t, func(t *testing.T, f *fixture) {
			p := f.start()
			maybeMaintain := func(moment int) {
				if moments&(1<<moment) != 0 {
					p.maintain()
				}
			}
			one := p.commit(stateengine.Ref{}, contents{"k": "1"})
			abandoned := p.commit(one, contents{"k": "A"})
			maybeMaintain(0)
			txn := p.begin(one)
			must(t, txn.Put([]byte("k"), []byte("B")))
			maybeMaintain(1)
			two := p.finish(txn)
			maybeMaintain(2)
			four := p.commit(p.commit(two, contents{"more": ""}), nil)
			p.maintain()

			if published := f.exists(fileOf(abandoned, f.snapshot)); published != (moments&1 != 0) {
				t.Errorf("moments %03b: the abandoned snapshot was published: %t", moments, published)
			}
			f.check(two, contents{"k": "B"})
			f.check(four, contents{"k": "B", "more": ""})
		})
	}
}

// After a load from storage, an unchanged SST must never move again.
func TestC4_UnchangedSSTsMoveOnce(t *testing.T) {
	f := onRocksDB(t)
	f.opts.SnapshotEvery = 1
	first := f.start()
	want := bulk("a", 2000)
	ref := first.commit(stateengine.Ref{}, want)
	first.maintain()
	big := f.files(".sst")[0]

	p := f.start()
	moves := map[faultfs.Call]int{}
	p.faults.Add(faultfs.Hook(faultfs.Any, "*.sst", func(context.Context, faultfs.Call) error { return nil }).When(func(c faultfs.Call) bool {
		moves[faultfs.Call{Op: c.Op, Name: c.Name}]++
		return false
	}))
	for _, key := range []string{"b", "c", "d"} {
		ref, want = p.commit(ref, contents{key: ""}), with(want, contents{key: ""})
		p.maintain()
	}
	uploads := 0
	for call, n := range moves {
		if n > 1 || call.Op == faultfs.Open && call.Name != big || call.Op == faultfs.Create && call.Name == big {
			t.Errorf("%s of %s, %d times", call.Op, call.Name, n)
		} else if call.Op == faultfs.Create {
			uploads++
		}
	}
	if m := p.Metrics(); uploads != 3 || m.SSTsUploaded != 3 || m.SSTsDownloaded != 1 || m.SSTsReused != 1+2+3 {
		t.Errorf("%d uploads, and the metrics say %+v", uploads, m)
	}
	f.check(ref, want)
}

func (f *fixture) localFiles(pattern string) []string {
	f.t.Helper()
	names, err := filepath.Glob(filepath.Join(f.opts.WorkDir, pattern))
	must(f.t, err)
	return names
}

// A file of the local snapshot is emptied before it is uploaded.
func TestE1_EmptyEntryIsRefusedBeforeItIsVisible(t *testing.T) {
	for _, entry := range []string{"MANIFEST-*", "OPTIONS-*", "CURRENT"} {
		f := onRocksDB(t)
		f.opts.WorkDir = t.TempDir()
		p := f.start()
		two := p.commit(p.commit(stateengine.Ref{}, contents{"k": "v"}), nil)
		must(t, p.Unload(t.Context(), two.Store)) // which leaves only the snapshot's folder
		files := f.localFiles("slot-0/scratch/*/" + entry)
		if len(files) != 1 {
			t.Fatalf("%s matches %q", entry, files)
		}
		must(t, os.Truncate(files[0], 0))

		wantError(t, p.Maintain(t.Context()), zipcheck.ErrRefused, filepath.Base(files[0]))
		if visible := slices.Concat(f.files(".zip"), f.files(".zip.crc")); len(visible) > 0 {
			t.Errorf("published %q", visible)
		}
		next := p.commit(two, nil)
		p.maintain()
		if !f.exists(fileOf(next, "zip")) {
			t.Errorf("after an empty %s, no new snapshot was taken", entry)
		}
		f.check(next, contents{"k": "v"})
	}
}

func TestE1_SnapshotWithNoSSTIsValid(t *testing.T) {
	f := onRocksDB(t)
	p := f.start()
	ref := p.commit(p.commit(stateengine.Ref{}, nil), nil)
	p.maintain()
	must(t, f.disk.Remove(t.Context(), f.files(".changelog")...))
	f.check(ref, contents{})
}

func TestFailedUploadGoesOnWhereItStopped(t *testing.T) {
	f := onRocksDB(t)
	p := f.start()
	ref := p.commit(p.commit(stateengine.Ref{}, contents{"k": "v"}), nil)
	p.faults.Add(faultfs.Fail(faultfs.Create, "*.zip").Times(1))
	wantError(t, p.Maintain(t.Context()), faultfs.ErrInjected)
	wantError(t, p.AwaitMaintenance(t.Context()), faultfs.ErrInjected)
	if m := p.Metrics(); m.MaintenanceFailures != 1 || m.SnapshotLag != 2 || !f.log.contains("maintenance failed") {
		t.Errorf("the failure does not show: %+v", m)
	}
	p.maintain()
	if m := p.Metrics(); m.SSTsUploaded != 1 || m.SnapshotLag != 0 || len(f.files(".sst")) != 1 || len(f.files(".pin")) != 0 {
		t.Errorf("after the retry: %+v, and the files %q", m, f.files(""))
	}
	f.check(ref, contents{"k": "v"})
}

func TestFailedUploadIsRetriedByItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, stateengine.Engine{}, "hfsnap")
		p := f.start()
		p.ResumeMaintenance()
		p.faults.Add(faultfs.Fail(faultfs.Create, "*.hfsnap").Times(3))
		ref := p.commit(p.commit(stateengine.Ref{}, contents{"k": "v"}), nil)
		time.Sleep(time.Minute) // of the bubble's clock
		must(t, p.AwaitMaintenance(t.Context()))
		if m := p.Metrics(); m.MaintenanceFailures != 3 || !f.exists(fileOf(ref, "hfsnap")) {
			t.Errorf("%+v, and the files %q", m, f.files(""))
		}
	})
}

func TestLineageStartsAtTheSecondNewestPublishedSnapshot(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		p := f.start()
		refs := p.grow(nil, 7)
		refs = append(refs, p.commit(refs[7], nil))         // whose snapshot waits
		refs = append(refs, p.commit(refs[8], nil))         // so that this does not count it
		refs = append(refs, f.start().commit(refs[9], nil)) // and after a restart
		for version, want := range map[int]int64{2: 1, 4: 1, 5: 2, 7: 4, 9: 4, 10: 4} {
			header, _ := logged(t, f.read(fileOf(refs[version], "changelog")))
			first, last := header.Lineage[0], header.Lineage[len(header.Lineage)-1]
			if first.Version != want || last.ID != refs[version-1].ID || last.Digest != refs[version-1].Digest {
				t.Errorf("version %d has the lineage %v, want it from version %d", version, header.Lineage, want)
			}
		}
	})
}

func TestLineageLongerThanAHeader(t *testing.T) {
	f := newFixture(t, stateengine.Engine{}, "")
	f.opts.SnapshotEvery = 1 << 20
	p := f.start()
	ref := p.commit(stateengine.Ref{}, contents{"first": ""})
	for range 1100 {
		ref = p.commit(ref, nil)
	}
	f.check(ref, contents{"first": ""})
}

func TestRestartDownloadsOnlyWhatTheLocalFolderLacks(t *testing.T) {
	f := onRocksDB(t)
	f.opts.WorkDir = t.TempDir()
	p := f.start()
	refs := p.grow(nil, 4)
	must(t, p.Close())
	downloads := func() int64 {
		p := f.start()
		defer p.Close()
		wantRows(t, &p.begin(refs[4]).Rows, upTo(4))
		return p.Metrics().SSTsDownloaded
	}
	if n := downloads(); n != 0 {
		t.Errorf("%d downloads with the folder intact", n)
	}
	kept := f.localFiles("slot-0/ssts/" + storeDir + "/SSTs/*.sst")
	data, err := os.ReadFile(kept[0])
	must(t, err)
	must(t, os.WriteFile(kept[0], faultfs.Flip(10)(data), 0o600))
	if n := downloads(); n != 1 || len(kept) != 2 {
		t.Errorf("%d downloads with one of %d local SSTs damaged", n, len(kept))
	}
}

func TestLosingTheLocalFolderCostsAtMostATransaction(t *testing.T) {
	f := onRocksDB(t)
	f.opts.WorkDir = t.TempDir()
	p := f.start()
	refs := p.grow(nil, 3)
	must(t, os.RemoveAll(f.opts.WorkDir))
	refs = append(refs, p.commit(refs[3], contents{"key004": "value", "last": "4"}))
	refs = p.grow(refs, 4)
	if p.Metrics().SnapshotLag > 1 {
		t.Errorf("snapshots did not resume: %q", f.files(".zip"))
	}
	f.check(refs[8], upTo(8))
}

func TestMaintainReportsOnceASnapshotThatWasNotTaken(t *testing.T) {
	f := onRocksDB(t)
	f.opts.WorkDir = t.TempDir()
	p := f.start()
	refs := p.grow(nil, 1)
	must(t, os.RemoveAll(f.opts.WorkDir))
	p.commit(refs[1], contents{"key002": "value", "last": "2"})
	for _, err := range []error{p.AwaitMaintenance(t.Context()), p.Maintain(t.Context())} {
		if wantError(t, err, syscall.ENOENT, "snapshot of version 2"); errors.Is(err, vfs.ErrNotExist) {
			t.Errorf("a local file passes for a stored one: %v", err)
		}
	}
	p.maintain()
}

func TestDefaultWorkFolderIsRemoved(t *testing.T) {
	engine, tmp := needRocksDB(t), t.TempDir()
	t.Setenv("TMPDIR", tmp)
	f := newFixture(t, engine, "zip")
	var dbs []*stateengine.DB
	for range 2 {
		db, err := stateengine.Open(f.disk, &f.opts)
		must(t, err)
		(&process{DB: db, t: t}).grow(nil, 2)
		dbs = append(dbs, db)
	}
	during, _ := filepath.Glob(filepath.Join(tmp, "*", "slot-?"))
	must(t, errors.Join(dbs[0].Close(), dbs[1].Close()))
	if after, _ := os.ReadDir(tmp); len(during) != 2 || len(after) != 0 {
		t.Errorf("the folders were %q, and %v is left", during, after)
	}
}

func TestStandbyCatchesUpWithoutWriting(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		f.opts.SnapshotEvery = 4
		refs := f.start().grow(nil, 7)
		standby := f.start()
		standby.ResumeMaintenance()
		must(t, standby.Preload(t.Context(), refs[5]))
		standby.faults.Add(faultfs.Fail(faultfs.Open, "*."+f.snapshot))
		must(t, standby.Preload(t.Context(), refs[7]))
		must(t, standby.AwaitMaintenance(t.Context()))
		calls := standby.faults.Calls()
		wantRows(t, &standby.begin(refs[7]).Rows, upTo(7))
		if standby.faults.Calls(faultfs.Create, faultfs.Remove) != 0 || standby.faults.Calls() != calls {
			t.Errorf("the standby wrote, or read again to take over")
		}
	})
}

func TestRocksDBReplacesTheMemoryEnginesSnapshotAtOnce(t *testing.T) {
	f := newFixture(t, stateengine.Engine{}, "hfsnap")
	refs := f.start().grow(nil, 4)
	f.opts.Engine = needRocksDB(t)
	p := f.start()
	p.begin(refs[4]).Abort()
	p.maintain()
	if !f.exists(fileOf(refs[4], "zip")) {
		t.Fatalf("files = %q, want a zip that Spark can load", f.files(""))
	}
	must(t, f.disk.Remove(t.Context(), slices.DeleteFunc(f.files(""), func(name string) bool {
		return strings.Contains(name, ".zip") || strings.Contains(name, ".sst")
	})...))
	f.check(refs[4], upTo(4))
	f.opts.Engine = stateengine.Engine{}
	f.check(refs[4], upTo(4))
}

func TestViewNeedsNoWritesAndEndsAtClose(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		p := f.start()
		refs := p.grow(nil, 3)
		before := f.files("")
		view, err := stateengine.OpenView(t.Context(), f.disk.ReadOnly(), refs[3], nil)
		must(t, err)
		if !slices.Equal(f.files(""), before) {
			t.Errorf("the view changed the storage")
		}
		p.grow(refs, 3)
		wantRows(t, &view.Rows, upTo(3))
		_, err = view.OpenFamily("absent")
		wantError(t, err, stateengine.ErrNoFamily)
		must(t, view.Close())
		_, _, err = view.Get(nil)
		wantError(t, err, vfs.ErrClosed)
	})
}
