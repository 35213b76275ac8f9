package stateengine_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestTransactionsLargerThanTheBudgetSpill(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		const limit = 512 << 10
		count := 8000 // of about 100 bytes, in each of four transactions
		if testing.Short() {
			count = 2000
		}
		f.opts.Budget, f.opts.TrackRows = budget(t, limit), true
		processes := []*process{f.start(), f.start()} // which share the budget
		rows, refs := bulk("row", count), make([]stateengine.Ref, 4)
		var group errgroup.Group
		for i := range refs {
			p := processes[i%2]
			txn := p.begin(stateengine.Ref{Store: stateengine.StoreID{Partition: i}})
			group.Go(func() (err error) {
				for key, value := range rows {
					if err := txn.Put([]byte(key), []byte(value)); err != nil {
						return err
					}
				}
				refs[i], err = txn.Commit(t.Context())
				return err
			})
		}
		must(t, group.Wait())
		if m := processes[0].Metrics(); m.BufferBytes > limit || m.Rows != int64(2*count) {
			t.Errorf("%+v, want at most %d bytes buffered and %d rows", m, limit, 2*count)
		}
		for _, ref := range refs {
			f.check(ref, rows)
		}
	})
}

// The replay fills the buffer several times, and each version rewrites rows of the one before.
func TestAReplayLargerThanTheBudgetKeepsTheOrderOfChanges(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		const limit = 768 << 10
		f.opts.SnapshotEvery, f.opts.TrackRows = 100, true
		p, ref, rows := f.start(), stateengine.Ref{}, contents{}
		for pass := range 6 {
			changes := contents{}
			for i := range 6000 {
				changes[fmt.Sprint("row", pass*1000+i)] = fmt.Sprint(pass)
			}
			ref = p.commit(ref, changes)
			maps.Copy(rows, changes)
		}
		f.opts.Budget = budget(t, limit)
		p = f.start()
		got := scanAll(t, &p.begin(ref).Rows)
		if m := p.Metrics(); !maps.Equal(got, rows) || m.Rows != int64(len(rows)) || m.BufferBytes > limit {
			t.Errorf("%d rows, or other values, and %+v; want %d rows in at most %d bytes", len(got), m, len(rows), limit)
		}
	})
}

func TestAbortAfterASpillLeavesNoTrace(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		f.opts.Budget = budget(t, 128<<10)
		p := f.start()
		refs := p.grow(nil, 1)
		two := p.commit(refs[1], contents{"key002": "value", "last": "2"})
		creates := p.faults.Calls(faultfs.Create)
		txn := p.begin(two)
		for key, value := range bulk("aborted", 3000) {
			must(t, txn.Put([]byte(key), []byte(value)))
		}
		txn.Abort()
		if p.faults.Calls(faultfs.Create) != creates {
			t.Error("an aborted transaction wrote to the storage")
		}
		refs = p.grow(append(refs, two), 2)
		f.check(two, upTo(2))
		f.check(refs[4], upTo(4))
	})
}

func TestFailedSpillIsAnErrorAndLosesNothing(t *testing.T) {
	f := newFixture(t, stateengine.Engine{}, "")
	f.opts.Budget, f.opts.WorkDir = budget(t, 128<<10), filepath.Join(t.TempDir(), "in the way")
	must(t, os.WriteFile(f.opts.WorkDir, nil, 0o600))
	p := f.start()
	refs := p.grow(nil, 1)
	txn := p.begin(refs[1])
	for key, value := range bulk("row", 3000) {
		_ = txn.Put([]byte(key), []byte(value)) // a caller who ignores errors
	}
	if ref, err := txn.Commit(t.Context()); err == nil {
		t.Fatalf("committed %v, though rows were lost", ref)
	}
	f.check(p.grow(refs, 1)[2], upTo(2))
}
