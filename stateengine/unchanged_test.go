package stateengine_test

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// idleLag is ten of the fixture's snapshot periods.
const idleLag = 20

func (p *process) idle(ref stateengine.Ref, versions int) stateengine.Ref {
	p.t.Helper()
	for range versions {
		var err error
		ref, err = p.CommitUnchanged(p.t.Context(), ref)
		must(p.t, err)
	}
	return ref
}

// count returns how many such calls work makes.
func (p *process) count(op vfs.Op, pattern string, work func()) (calls int) {
	p.faults.Add(faultfs.Fail(op, pattern).When(func(faultfs.Call) bool {
		calls++
		return false
	}))
	defer p.faults.Clear()
	work()
	return calls
}

func TestStoreThatNeverChangedIsNotLoadedAndLoadsWithNoRequest(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		f.opts.TrackRows = true
		p := f.start()
		ref := p.idle(stateengine.Ref{}, 5)
		if m := p.Metrics(); m.Loads != 0 {
			t.Errorf("%d loads, want none", m.Loads)
		}
		f.check(ref, contents{})
		if calls := p.count(faultfs.Any, "*", func() { p.begin(ref).Abort() }); calls != 0 {
			t.Errorf("the load made %d calls, want none", calls)
		}
		ref = p.commit(ref, upTo(1))
		must(t, p.Unload(t.Context(), ref.Store))
		ref = p.idle(ref, 1)
		wantRows(t, &p.begin(ref).Rows, upTo(1))
	})
}

func TestLoadedStoreThatIdlesGetsFewSnapshots(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		p := f.start()
		ref := p.grow(nil, 3)[3]
		for range 1 + idleLag + 3 {
			ref = p.idle(ref, 1)
			p.maintain()
		}
		if got := f.files("." + f.snapshot); len(got) != 3 {
			t.Errorf("snapshots = %q, want those of versions 2, 4 and 24", got)
		}
	})
}

func TestMaintenanceSnapshotsAnUnloadedStoreWithoutItsEmptyChangelogs(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		f.opts.TrackRows = true
		ref := f.start().grow(nil, 3)[3]
		p := f.start()
		due := p.idle(ref, idleLag-1)
		head := p.idle(due, 1)
		if m := p.Metrics(); m.Loads != 0 {
			t.Fatalf("the commits made %d loads", m.Loads)
		}
		if opened := p.count(faultfs.Open, "*.changelog", p.maintain); opened != 1 || !f.exists(fileOf(due, f.snapshot)) {
			t.Fatalf("%d changelogs were opened, want that of version 3; the snapshots are %q", opened, f.files("."+f.snapshot))
		}
		if m := p.Metrics(); m.LoadedStores != 0 || m.BufferBytes != 0 || (m.SSTsReused > 0) != (f.snapshot == "zip") {
			t.Errorf("metrics = %+v, want nothing left loaded, and SSTs reused", m)
		}
		txn := f.start().begin(head)
		wantRows(t, &txn.Rows, upTo(3))
		if count, err := txn.Count(); err != nil || count != int64(len(upTo(3))) {
			t.Errorf("Count = %d, %v; want %d", count, err, len(upTo(3)))
		}
	})
}

func TestMaintenanceReportsTheLossOfAnUnloadedStore(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		ref := f.start().grow(nil, 3)[3]
		p := f.start()
		head := p.idle(ref, idleLag)
		f.damage(fileOf(ref, "changelog"), faultfs.Flip(10))
		wantError(t, p.Maintain(t.Context()), vfs.ErrCorrupt, fileOf(ref, "changelog"))

		f.damage(fileOf(ref, "changelog"), faultfs.Flip(10))
		p.maintain()
		must(t, f.disk.Remove(t.Context(), fileOf(ref, "changelog")))
		f.check(head, upTo(3))
	})
}

func TestUnloadedStoreRetakesASnapshotThatTheLocalDiskLost(t *testing.T) {
	f := onRocksDB(t)
	ref := f.start().grow(nil, 3)[3]
	f.opts.WorkDir = t.TempDir()
	p := f.start()
	due := p.idle(ref, idleLag)
	p.faults.Add(faultfs.Hook(faultfs.Create, "*.pin", func(context.Context, faultfs.Call) error { return os.RemoveAll(f.opts.WorkDir) }).Times(1))
	if err := p.Maintain(t.Context()); err == nil {
		t.Fatal("a snapshot was published without its local files")
	}
	head := p.idle(due, 3)
	p.maintain()
	if zips := f.files(".zip"); len(zips) != 2 || !f.exists(fileOf(due, "zip")) {
		t.Errorf("snapshots = %q, want those of versions 2 and %d", zips, due.Version)
	}
	f.check(head, upTo(3))
}

func TestRetentionOfAnIdleStoreRunsOnlyWhenItCanDelete(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		const keep = 5
		ref := f.start().grow(nil, 4)[4]
		p := f.start()
		passes := p.count(faultfs.List, "_holdfast/pins/*", func() {
			for range 3*idleLag + keep {
				ref = p.idle(ref, 1)
				p.retain(ref, max(1, ref.Version-keep))
			}
		})
		// The first; one as each of three snapshots is published; one as each of five expires its elders.
		if passes != 1+3+5 {
			t.Errorf("%d passes, want 9", passes)
		}
		if logs, snapshots := f.files(".changelog"), f.files("."+f.snapshot); len(logs) != idleLag+keep+1 || len(snapshots) != 2 {
			t.Errorf("%d changelogs and the snapshots %q, want two of those and the versions from the older", len(logs), snapshots)
		}
		f.check(ref, upTo(4))
	})
}

func TestCollectorReadsEveryZipOnlyToDeleteAnSST(t *testing.T) {
	f := onRocksDB(t)
	refs := f.start().grow(nil, 4)
	inMemory := newFixture(t, stateengine.Engine{}, "hfsnap") // so that later zips share no SST with those
	inMemory.disk = f.disk
	p := f.start()
	refs = p.grow(inMemory.start().grow(refs, 2), 4)
	zips := len(f.files(".zip"))
	zipsRead := func() int { return p.count(faultfs.Open, "*.zip", func() { p.retain(refs[10], 2) }) }
	if first, second := zipsRead(), zipsRead(); first != zips || second != 2 {
		t.Errorf("passes read %d and %d zips, want all %d, and then the newest and the base", first, second, zips)
	}

	// What was read before does not vouch for a zip that has rotted since.
	orphan := storeDir + "/SSTs/000099-orphan.sst"
	must(t, f.disk.WriteFile(t.Context(), orphan, []byte("litter")))
	before := f.files(".sst")
	f.damage(fileOf(refs[4], "zip"), faultfs.Flip(40))
	if p.retain(refs[10], 2); !slices.Equal(f.files(".sst"), before) || !f.log.contains("keeps every SST") {
		t.Errorf("SSTs = %q, want %q and a warning", f.files(".sst"), before)
	}
	f.damage(fileOf(refs[4], "zip"), faultfs.Flip(40))
	if read := zipsRead(); read != zips || f.exists(orphan) {
		t.Errorf("%d zips were read, want %d; the orphan exists: %t", read, zips, f.exists(orphan))
	}
}
