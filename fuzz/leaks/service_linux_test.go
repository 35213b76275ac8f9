package leaks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

const partitions = 2

var stores = []checkpoint.Store{{Families: map[string]checkpoint.Schema{"lists": {}}}}

// A service is a process that never ends. It has one checkpoint that stays
// open, and in each round others that come and go.
type service struct {
	machine
	t       *testing.T
	engine  stateengine.Engine
	layout  checkpoint.Layout
	storage *vfs.FS
	lasting *checkpoint.Checkpoint
	keys    [partitions][][]byte
}

func newService(t *testing.T, m machine, engine stateengine.Engine, layout checkpoint.Layout) *service {
	s := &service{machine: m, t: t, engine: engine, layout: layout}
	for n := range 40 {
		key := fmt.Append(nil, "key", n)
		partition, err := checkpoint.Schema{}.Partition(key, partitions)
		must(t, err)
		s.keys[partition] = append(s.keys[partition], key)
	}
	s.storage = s.folder("lasting")
	s.lasting = s.open(s.storage, stateengine.ReadOptions{WorkDir: m.work, Budget: s.budget(1 << 20)})
	t.Cleanup(func() { must(t, s.lasting.Close(t.Context())) })
	return s
}

func (s *service) folder(name string) *vfs.FS {
	fsys, err := local.New(filepath.Join(s.checkpoints, name), &local.Options{NoSync: true})
	must(s.t, err)
	return fsys
}

// budget has no block cache, whose filling up would look like a leak.
func (s *service) budget(size int64) *stateengine.Budget {
	budget, err := stateengine.NewBudget(size, 0)
	must(s.t, err)
	return budget
}

// tight makes everything spill, to the system's temporary folder.
func (s *service) tight() stateengine.ReadOptions {
	return stateengine.ReadOptions{Budget: s.budget(64 << 10)}
}

func (s *service) open(fsys *vfs.FS, read stateengine.ReadOptions) *checkpoint.Checkpoint {
	opts := stateengine.Options{ReadOptions: read, Engine: s.engine, SnapshotEvery: 2, TrackRows: true}
	c, err := checkpoint.Open(s.ctx, fsys, stores, &checkpoint.Options{Options: opts, Layout: s.layout, Partitions: partitions, KeepBatches: 2})
	must(s.t, err)
	return c
}

func (s *service) round() {
	s.serve()
	passing := s.folder("passing/source")
	ref := s.runAndBreakOff(passing)
	s.failLoads(passing, ref)
	s.administer(passing)
	must(s.t, os.RemoveAll(filepath.Join(s.checkpoints, "passing")))
}

// change begins a batch, and uses each store in every way.
func (s *service) change(c *checkpoint.Checkpoint) (*checkpoint.Batch, *stateengine.Txn) {
	ctx := s.ctx
	batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{"more"}, nil })
	must(s.t, err)
	var txn *stateengine.Txn
	for partition, keys := range s.keys {
		txn, err = batch.Txn(ctx, stateengine.StoreID{Partition: partition})
		must(s.t, err)
		_, _, err = txn.Get(keys[0])
		must(s.t, err)
		_, err = txn.MultiGet(keys)
		must(s.t, err)
		for _, key := range keys {
			must(s.t, txn.Put(key, bytes.Repeat(key, 100)))
		}
		lists, err := txn.OpenFamily("lists")
		must(s.t, err)
		must(s.t, errors.Join(lists.DeleteRange(nil, nil), lists.Merge(keys[0], keys[1])))
		s.breakOff(txn.Scan())
	}
	return batch, txn
}

func (s *service) commit(c *checkpoint.Checkpoint) {
	batch, _ := s.change(c)
	must(s.t, batch.Commit(s.ctx))
	must(s.t, c.DB().Maintain(s.ctx))
}

func (s *service) breakOff(rows iter.Seq2[stateengine.Row, error]) {
	for _, err := range rows {
		must(s.t, err)
		return
	}
	s.t.Fatal("the scan has no row to break off at")
}

// duringScan calls end, which ends the scan's transaction or view, from inside the loop.
func (s *service) duringScan(rows iter.Seq2[stateengine.Row, error], end func()) {
	for _, err := range rows {
		if err != nil {
			return
		}
		end()
	}
	s.t.Fatal("the scan outlived its handle")
}

// displace frees a loaded store, by loading an empty one in its place.
func (s *service) displace(db *stateengine.DB, id stateengine.StoreID) error {
	return db.Preload(s.ctx, stateengine.Empty(id, nil))
}

// serve uses the lasting checkpoint.
func (s *service) serve() {
	ctx, db := s.ctx, s.lasting.DB()
	before := db.Metrics()
	s.commit(s.lasting)
	batch, txn := s.change(s.lasting)
	s.duringScan(txn.Scan(), batch.Abort)
	s.commit(s.lasting)

	view, err := s.lasting.View(ctx, stateengine.StoreID{})
	must(s.t, err)
	s.breakOff(view.Scan())
	s.duringScan(view.Scan(), func() { must(s.t, view.Close()) })

	// How many files an open RocksDB has depends on when it compacts.
	for partition := range partitions {
		must(s.t, s.displace(db, stateengine.StoreID{Partition: partition}))
	}
	must(s.t, db.AwaitMaintenance(ctx))
	if db.Metrics().Snapshots == before.Snapshots {
		s.t.Fatal("the round took no snapshot")
	}
}

// runAndBreakOff starts a checkpoint, and closes it in the worst state: with a
// snapshot that could not be uploaded, a spilled transaction and an open scan.
func (s *service) runAndBreakOff(storage *vfs.FS) stateengine.Ref {
	ctx := s.ctx
	fsys, script := faultfs.Wrap(storage)
	c := s.open(fsys, s.tight())
	s.commit(c)
	s.commit(c)
	if s.layout == checkpoint.Packed { // whose snapshots are of the even versions
		s.commit(c)
	}
	batch, _ := s.change(c)
	batch.Abort()

	script.Add(faultfs.Fail(faultfs.Create, "commits/*").Times(1))
	batch, _ = s.change(c)
	s.wantError(batch.Commit(ctx), faultfs.ErrInjected)
	must(s.t, c.DB().Maintain(ctx))
	script.Add(faultfs.Fail(faultfs.Create, "*.zip"), faultfs.Fail(faultfs.Create, "*.hfsnap"))
	batch, _ = s.change(c)
	must(s.t, batch.Commit(ctx))
	s.wantError(c.DB().Maintain(ctx), faultfs.ErrInjected)

	last, _ := c.Last()
	_, txn := s.change(c)
	over, cancel := context.WithCancel(ctx)
	cancel()
	s.duringScan(txn.Scan(), func() { must(s.t, c.Close(over)) })
	return last.Stores[0]
}

func (s *service) wantError(err, want error) {
	s.t.Helper()
	if !errors.Is(err, want) {
		s.t.Fatalf("error = %v, want %v", err, want)
	}
}

// failLoads fails a load and a view on damage, and then at each of their calls.
func (s *service) failLoads(storage *vfs.FS, ref stateengine.Ref) {
	ctx := s.ctx
	fsys, script := faultfs.Wrap(storage)
	db, err := stateengine.Open(fsys, &stateengine.Options{Engine: s.engine})
	must(s.t, err)
	for _, load := range []func(stateengine.Ref) error{
		func(ref stateengine.Ref) error { return errors.Join(db.Preload(ctx, ref), s.displace(db, ref.Store)) },
		func(ref stateengine.Ref) error {
			view, err := stateengine.OpenView(ctx, fsys, ref, &stateengine.ViewOptions{ReadOptions: s.tight()})
			if err != nil {
				return err
			}
			return view.Close()
		},
	} {
		// First, since a DB remembers the commits that it has read.
		script.Add(faultfs.FlipBit(faultfs.Read, "*/2_*.changelog", 30), faultfs.FlipBit(faultfs.Read, "commits/2", 200))
		s.wantError(load(ref), vfs.ErrCorrupt)
		script.Clear()
		for n, fired := 1, true; fired; n++ {
			before := script.Fired()
			script.Add(faultfs.Fail(faultfs.Any, "*").Nth(n))
			if err := load(ref); err != nil || n == 1 {
				s.wantError(err, faultfs.ErrInjected)
			}
			script.Clear()
			fired = script.Fired() > before
		}
	}
	must(s.t, db.Close())
}

// brokenPipe is the output of a command whose reader has gone.
type brokenPipe struct{}

func (brokenPipe) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func (s *service) administer(storage *vfs.FS) {
	ctx, opts := s.ctx, admin.Options{Memory: 128 << 10}
	ok := func(_ any, err error) { s.t.Helper(); must(s.t, err) }
	rows := admin.RowOptions{Options: opts, Selector: admin.Selector{Variable: "default"}}
	ok(admin.Inspect(ctx, storage, &admin.InspectOptions{Options: opts}))
	must(s.t, admin.Diff(ctx, storage, io.Discard, 1, 2, &rows))
	must(s.t, admin.Dump(ctx, storage, io.Discard, &admin.DumpOptions{RowOptions: rows}))
	s.wantError(admin.Dump(ctx, storage, brokenPipe{}, &admin.DumpOptions{RowOptions: rows}), io.ErrClosedPipe)
	ok(admin.Copy(ctx, s.folder("passing/copy"), storage, &admin.CopyOptions{Options: opts}))

	rewind := int64(1)
	ok(admin.Repair(ctx, storage, &admin.RepairOptions{Options: opts, Apply: true, ToBatch: &rewind, Sink: admin.NoSink(), Engine: s.engine}))
	must(s.t, storage.Remove(ctx, "offsets/2")) // the rewind keeps it, and a rewrite takes no open batch
	inPlace := admin.Target{Apply: true, Engine: s.engine}
	_, err := admin.Rewrite(ctx, storage, "edit", func(*admin.Row) (bool, error) { return false, io.ErrNoProgress }, &admin.RewriteOptions{Options: opts})
	s.wantError(err, io.ErrNoProgress)
	ok(admin.Repartition(ctx, storage, 1, &admin.RepartitionOptions{Options: opts, Target: inPlace}))
	ok(admin.Undo(ctx, storage, &admin.UndoOptions{Options: opts, Apply: true, Change: 2}))
	if s.layout == checkpoint.Spark {
		ok(admin.Convert(ctx, storage, &admin.ConvertOptions{Options: opts, Target: inPlace, Layout: checkpoint.Packed}))
	}
	ok(admin.Collect(ctx, storage, 1, &admin.CollectOptions{Options: opts, Apply: true, Stopped: true}))
	report, err := admin.Verify(ctx, storage, &admin.VerifyOptions{Options: opts})
	if must(s.t, err); report.Status != admin.Sound {
		s.t.Fatalf("Verify found %+v", report.Findings)
	}
}
