package stateengine_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// Once uploaded, the damage would have a sound digest, and every later snapshot would share it.
func TestSSTThatRotsLocallyIsNeverPublished(t *testing.T) {
	f := onRocksDB(t)
	f.opts.WorkDir = t.TempDir()
	p := f.start()
	refs := p.grow(nil, 1)
	refs = append(refs, p.commit(refs[1], contents{"key002": "value", "last": "2"}))

	ssts, err := filepath.Glob(filepath.Join(f.opts.WorkDir, "*", "scratch", "*", "*.sst"))
	if must(t, err); len(ssts) == 0 {
		t.Fatal("no local SST")
	}
	data, err := os.ReadFile(ssts[0])
	must(t, err)
	must(t, os.WriteFile(ssts[0], faultfs.Flip(5)(data), 0o600))

	if err := p.Maintain(t.Context()); err == nil || errors.Is(err, vfs.ErrCorrupt) || len(f.files(".zip")) > 0 {
		t.Fatalf("Maintain = %v, with %q; want a local failure and no snapshot", err, f.files(".zip"))
	}
	refs = p.grow(refs, 2)
	if len(f.files(".zip")) == 0 {
		t.Error("no snapshot followed")
	}
	f.check(refs[4], upTo(4))
}

func TestSSTThatLandsLateIsNotUploadedAgain(t *testing.T) {
	f := onRocksDB(t)
	p := f.start()
	refs := p.grow(nil, 1)
	two := p.commit(refs[1], contents{"key002": "value", "last": "2"})
	p.faults.Add(faultfs.LandLate(faultfs.Create, "*.sst"))
	if err := p.Maintain(t.Context()); err == nil {
		t.Fatal("the upload did not fail")
	}
	p.faults.Clear()
	must(t, p.faults.Land(t.Context()))
	if p.maintain(); len(f.files(".sst")) != 1 || !f.exists(fileOf(two, "zip")) {
		t.Fatalf("files = %q, want one SST and its snapshot", f.files(""))
	}
	f.check(two, upTo(2))
}

func TestWorkFolderFaultIsNotAFactAboutTheStorage(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		f.opts.WorkDir, f.opts.Budget = filepath.Join(t.TempDir(), "work"), budget(t, 64<<10)
		p := f.start()
		must(t, os.RemoveAll(f.opts.WorkDir))
		if err := os.Symlink(filepath.Join(t.TempDir(), "unmounted"), f.opts.WorkDir); err != nil {
			testenv.Missing(t, "symbolic links: "+err.Error())
		}
		txn, err := p.Begin(t.Context(), stateengine.Ref{})
		for key, value := range bulk("key", 2000) {
			if err == nil {
				err = txn.Put([]byte(key), []byte(value))
			}
		}
		if err == nil || errors.Is(err, vfs.ErrExist) || errors.Is(err, vfs.ErrNotExist) {
			t.Fatalf("error = %v, want one that matches neither ErrExist nor ErrNotExist", err)
		}
	})
}

// A large file with Spark's sidecar is spooled while it is checked.
func TestWorkFolderNeedNotExist(t *testing.T) {
	f := newFixture(t, stateengine.Engine{}, "hfsnap")
	noise := make([]byte, 9<<20)
	_, _ = rand.Read(noise)
	ref := f.start().commit(stateengine.Ref{}, contents{"key": string(noise)})
	f = f.copyOf(true)
	name := fileOf(ref, "changelog") + ".crc"
	var fields map[string]json.RawMessage
	must(t, json.Unmarshal(f.read(name), &fields))
	delete(fields, "holdfast")
	sparks, err := json.Marshal(fields)
	must(t, err)
	f.damage(name, faultfs.Replace(sparks))

	f.opts.WorkDir = filepath.Join(t.TempDir(), "not", "there")
	if got, _, err := f.start().begin(ref).Get([]byte("key")); err != nil || string(got) != string(noise) {
		t.Fatalf("Get = %d bytes, %v", len(got), err)
	}
}

func TestMaintainHeedsItsContextBehindStalledUploads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, stateengine.Engine{}, "hfsnap")
		f.opts.SnapshotEvery = 1
		p := f.start()
		for partition := range 40 {
			p.commit(stateengine.Empty(stateengine.StoreID{Partition: partition}, nil), nil)
		}
		pause, gate := faultfs.Pause(faultfs.Create, "*.hfsnap")
		p.faults.Add(pause)
		p.ResumeMaintenance()
		synctest.Wait()

		release := time.AfterFunc(time.Hour, gate.Release)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := p.Maintain(ctx); !release.Stop() || !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("Maintain = %v, and only once the uploads had gone on", err)
		}
		gate.Release()
		if must(t, p.AwaitMaintenance(t.Context())); len(f.files(".hfsnap")) != 40 {
			t.Errorf("%d snapshots, want 40", len(f.files(".hfsnap")))
		}
	})
}

// Its successor would have no lineage, and so load as a store with no rows.
func TestRefThatLostItsIDIsNotExtended(t *testing.T) {
	f := newFixture(t, stateengine.Engine{}, "hfsnap")
	ref := f.start().grow(nil, 3)[3]
	ref.ID = ""
	if next, err := f.start().CommitUnchanged(t.Context(), ref); err == nil {
		t.Fatalf("CommitUnchanged = %+v, want an error", next)
	}
}

func TestLastVersionHasNoSuccessor(t *testing.T) {
	p := newFixture(t, stateengine.Engine{}, "hfsnap").start()
	_, err := p.CommitUnchanged(t.Context(), stateengine.Ref{Empty: true, Version: math.MaxInt64})
	wantError(t, err, vfs.ErrInvalid)
}

func TestRefThatLostItsMaxFamilyIDMixesNoFamilies(t *testing.T) {
	p := newFixture(t, stateengine.Engine{}, "hfsnap").start()
	ref := stateengine.Empty(stateengine.StoreID{}, &stateengine.Format{Families: true})
	ref.MaxFamilyID = 0
	txn := p.begin(ref)
	must(t, txn.Put([]byte("key"), []byte("value")))
	family, err := txn.CreateFamily("other")
	must(t, err)
	wantRows(t, &family.Rows, contents{})
}
