package stateengine_test

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestRefLoadsInAnotherProcess(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		id := stateengine.StoreID{Operator: 2, Partition: 7, Name: "left"}
		ref := f.start().commit(stateengine.Empty(id, nil), contents{"": "empty key", "empty value": ""})
		sent, err := json.Marshal(ref)
		must(t, err)
		var received stateengine.Ref
		must(t, json.Unmarshal(sent, &received))
		f.check(received, contents{"": "empty key", "empty value": ""})
		if name := "state/2/7/left/1_" + ref.ID + ".changelog"; !f.exists(name) || !f.exists(name+".crc") {
			t.Errorf("stored %q, want %s and its sidecar", f.files(""), name)
		}
	})
}

func TestStaleHandlesChangeNothing(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		p := f.start()
		refs := p.grow(nil, 2)
		stale := p.begin(refs[2])
		next, stop := iter.Pull2(stale.Scan())
		defer stop()
		if _, err, ok := next(); !ok || err != nil {
			t.Fatalf("first row: %v, %t", err, ok)
		}
		stale.Abort()

		live := p.begin(refs[2])
		_, err, _ := next()
		_, _, getErr := stale.Get([]byte("last"))
		_, commitErr := stale.Commit(t.Context())
		for _, err := range []error{err, getErr, commitErr, stale.Put([]byte("a"), nil), stale.DeleteRange(nil, nil)} {
			wantError(t, err, stateengine.ErrDone)
		}
		f.check(p.finish(live), upTo(2))
	})
}

// A cancelled task's rollback runs late, after the next task has taken the store.
func TestC5_LateAbortMissesTheNextOwner(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		p := f.start()
		refs := p.grow(nil, 1)
		cancelled, cancel := context.WithCancel(t.Context())
		a := p.begin(refs[1])
		must(t, a.Put([]byte("from a"), nil))
		cancel()
		p.faults.Add(faultfs.Fail(faultfs.Remove, "*"))
		_, err := a.Commit(cancelled)
		wantError(t, err, context.Canceled)

		b := p.begin(refs[1])
		must(t, b.Put([]byte("from b"), nil))
		a.Abort()
		ref := p.finish(b)
		a.Abort()
		b.Abort()
		wantRows(t, &p.begin(ref).Rows, with(upTo(1), contents{"from b": ""}))
		f.check(ref, with(upTo(1), contents{"from b": ""}))
	})
}

func TestC5_CancelledLoadLeavesTheStoreUsable(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		refs := f.start().grow(nil, 3)
		p := f.start()
		pause, gate := faultfs.Pause(faultfs.Open, "*."+f.snapshot)
		p.faults.Add(pause)
		ctx, cancel := context.WithCancel(t.Context())
		go func() {
			<-gate.Reached()
			cancel()
		}()
		_, err := p.Begin(ctx, refs[3])
		wantError(t, err, context.Canceled)
		gate.Release()
		wantRows(t, &p.begin(refs[3]).Rows, upTo(3))
		if m := p.Metrics(); m.Repairs != 0 || m.ChecksumFailures != 0 {
			t.Errorf("the cancelled load was taken for damage: %+v", m)
		}
	})
}

func TestBusyStoreNamesItsHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newFixture(t, stateengine.Engine{}, "").start()
		holder := p.begin(stateengine.Ref{})
		_, err := p.Begin(t.Context(), stateengine.Ref{})
		wantError(t, err, stateengine.ErrBusy, storeDir, "for 2m0s", "TestBusyStoreNamesItsHolder")

		time.AfterFunc(time.Minute, holder.Abort)
		p.begin(stateengine.Ref{}).Abort()
	})
}

func TestIdleStoreUnloadsAndStaysUnloaded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, stateengine.Engine{}, "")
		p := f.start()
		ref := p.grow(nil, 2)[2]
		for minute := 1; minute <= 15; minute++ {
			time.Sleep(time.Minute) // of the bubble's clock
			synctest.Wait()
			var err error
			ref, err = p.CommitUnchanged(t.Context(), ref)
			must(t, err)
			if m := p.Metrics(); (m.LoadedStores == 1) != (minute < 10) || m.Loads != 1 {
				t.Fatalf("after %d idle minutes, %d stores are loaded, by %d loads", minute, m.LoadedStores, m.Loads)
			}
		}
		if held := p.Metrics().BufferBytes; held != 0 {
			t.Errorf("an unloaded store holds %d bytes", held)
		}
		f.check(ref, upTo(2))
	})
}

func TestUntouchedStoreIsStillSnapshotted(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		ref := f.start().grow(nil, 2)[2]
		p := f.start()
		for range 25 {
			var err error
			ref, err = p.CommitUnchanged(t.Context(), ref)
			must(t, err)
			p.maintain()
			must(t, p.Unload(t.Context(), ref.Store))
		}
		if m := p.Metrics(); m.Loads != 1 || m.Snapshots != 1 {
			t.Errorf("%d loads and %d snapshots, want one of each", m.Loads, m.Snapshots)
		}
		f.check(ref, upTo(2))
	})
}

func TestCloseEndsEverything(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		p := f.start()
		ref := p.grow(nil, 2)[2]
		txn := p.begin(ref)
		var errs []error
		for _, err := range txn.Scan() {
			errs = append(errs, err)
			must(t, p.Close())
		}
		_, beginErr := p.Begin(t.Context(), ref)
		if len(errs) != 2 || errs[0] != nil {
			t.Fatalf("the scan gave %v, want a row and then an error", errs)
		}
		for _, err := range []error{errs[1], beginErr, txn.Put(nil, nil), p.Maintain(t.Context())} {
			wantError(t, err, vfs.ErrClosed)
		}
	})
}

func TestCommitUnderFault(t *testing.T) {
	for _, tt := range []struct {
		desc      string
		fault     faultfs.Fault
		committed bool
	}{
		{"changelog refused", faultfs.Fail(faultfs.Create, "*.changelog"), false},
		{"changelog never answered", faultfs.LandLate(faultfs.Create, "*.changelog"), false},
		{"reply lost", faultfs.LoseReply(faultfs.Create, "*.changelog"), true},
		{"sidecar refused", faultfs.Fail(faultfs.Create, "*.crc"), true},
	} {
		t.Run(tt.desc, func(t *testing.T) {
			onBothEngines(t, func(t *testing.T, f *fixture) {
				p := f.start()
				refs := p.grow(nil, 2)
				txn := p.begin(refs[2])
				must(t, txn.Put([]byte("new"), nil))
				p.faults.Add(tt.fault)
				ref, err := txn.Commit(t.Context())
				if p.faults.Fired() == 0 || (err == nil) != tt.committed {
					t.Fatalf("the fault fired %d times, and Commit gave %v", p.faults.Fired(), err)
				}
				p.faults.Clear()
				must(t, p.faults.Land(t.Context()))
				if tt.committed {
					f.check(ref, with(upTo(2), contents{"new": ""}))
				}
				f.check(p.commit(refs[2], contents{"retry": ""}), with(upTo(2), contents{"retry": ""}))
			})
		})
	}
}

func TestStoreAddedLate(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		empty := stateengine.Empty(stateengine.StoreID{}, nil)
		empty.Version = 40
		p := f.start()
		first := p.commit(empty, contents{"a": "1"})
		second := p.commit(first, contents{"b": "2"})
		if first.Version != 41 || !f.exists(fileOf(first, f.snapshot)) {
			t.Fatalf("version %d and files %q, want 41 with the snapshot that Spark needs", first.Version, f.files(""))
		}
		must(t, f.disk.Remove(t.Context(), fileOf(first, f.snapshot)))
		f.check(second, contents{"a": "1", "b": "2"})
	})
}

func TestMisuseIsRefused(t *testing.T) {
	f := newFixture(t, stateengine.Engine{}, "")
	p := f.start()
	for _, ref := range []stateengine.Ref{
		{Store: stateengine.StoreID{Partition: -1}},
		{Store: stateengine.StoreID{Name: "../1"}},
		{Store: stateengine.StoreID{Name: "SSTs"}},
		{Version: -1},
		{Version: 1, ID: "../../x"},
	} {
		_, err := p.Begin(t.Context(), ref)
		wantError(t, err, vfs.ErrInvalid)
	}
	_, err := stateengine.Open(integrity.Wrap(f.disk, nil), nil)
	wantError(t, err, vfs.ErrInvalid, "integrity.Wrap")
	_, err = stateengine.NewBudget(1<<20, 1<<20)
	wantError(t, err, vfs.ErrInvalid)

	txn := p.begin(stateengine.Ref{})
	wantError(t, txn.Put([]byte(strings.Repeat("k", 16<<20+1)), nil), vfs.ErrInvalid, `limit "key"`)
	_, err = txn.Count()
	wantError(t, err, errors.ErrUnsupported, "TrackRows")
	_, err = txn.CreateFamily("extra")
	wantError(t, err, errors.ErrUnsupported, "without column families")
	f.check(p.finish(txn), contents{})
}
