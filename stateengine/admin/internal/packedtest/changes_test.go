package packedtest_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A command changes a checkpoint in place, or writes a new one if to is set.
type command struct {
	name string
	// prepare returns the checkpoint to start from. By default that is the ledger's, at batch last.
	prepare func(*testing.T, ledger) dt.Files
	run     func(ctx context.Context, fsys, to *vfs.FS) error
	// input is the newest that the result has seen, and added how many batches a change in place adds.
	input, added int
	// drops says which rows the result lacks, and layout which it has unless that is Packed.
	drops  func(place) bool
	layout checkpoint.Layout
}

var serial = admin.Options{Parallel: 1}

func target(to *vfs.FS) admin.Target {
	return admin.Target{Apply: to == nil, To: to, Sink: admin.NoSink(), Stopped: true, Engine: rocksdb.Engine()}
}

func converting(to checkpoint.Layout) func(context.Context, *vfs.FS, *vfs.FS) error {
	return func(ctx context.Context, fsys, dst *vfs.FS) error {
		_, err := admin.Convert(ctx, fsys, &admin.ConvertOptions{Options: serial, Target: target(dst), Layout: to})
		return err
	}
}

func repartitioning(partitions int) func(context.Context, *vfs.FS, *vfs.FS) error {
	return func(ctx context.Context, fsys, to *vfs.FS) error {
		_, err := admin.Repartition(ctx, fsys, partitions, &admin.RepartitionOptions{Options: serial, Target: target(to)})
		return err
	}
}

func repairing(toBatch *int64) func(context.Context, *vfs.FS, *vfs.FS) error {
	return func(ctx context.Context, fsys, to *vfs.FS) error {
		_, err := admin.Repair(ctx, fsys, &admin.RepairOptions{
			Options: serial, Apply: to == nil, To: to, ToBatch: toBatch, Sink: admin.NoSink(), Stopped: true, Engine: rocksdb.Engine(),
		})
		return err
	}
}

func rewriting(ctx context.Context, fsys, to *vfs.FS) error {
	keeps := func(row *admin.Row) (bool, error) { return string(row.Key) != "3", nil }
	_, err := admin.Rewrite(ctx, fsys, "forget-3", keeps, &admin.RewriteOptions{Options: serial, Target: target(to)})
	return err
}

var someTime = time.Date(2020, 1, 2, 3, 4, 5, 0, time.UTC)

// editing moves the watermark, which writes the newest commit again.
func editing(ctx context.Context, fsys, to *vfs.FS) error {
	_, err := admin.Edit(ctx, fsys, &admin.EditOptions{
		Options: serial, Apply: to == nil, To: to, Sink: admin.NoSink(), Stopped: true, Watermark: &someTime,
	})
	return err
}

func (l ledger) inSparksLayout(t *testing.T) dt.Files {
	l.layout = checkpoint.Spark
	return l.written(t, last)
}

// withBadSnapshots flips a byte in each snapshot of the newest commit that has any, or else in the newest file's.
func (l ledger) withBadSnapshots(t *testing.T) dt.Files {
	files := l.written(t, last)
	for _, batch := range slices.Backward(commitsOf(files)) {
		if snapshots := indexOf(t, files, batch).Snapshots; snapshots.Size > 0 {
			name := layout.CommitEntry(batch)
			files[name] = flipped(flipped(files[name], snapshots.Offset), snapshots.End()-1)
			return files
		}
	}
	files.Edit("state/*/0/1[3-7]_*p", dt.Flip)
	return files
}

var commands = []command{
	{name: "convert to spark", run: converting(checkpoint.Spark), input: last, added: 1, layout: checkpoint.Spark},
	{name: "convert to packed", prepare: func(t *testing.T, l ledger) dt.Files { return l.inSparksLayout(t) }, run: converting(checkpoint.Packed), input: last, added: 1},
	{name: "repartition up", run: repartitioning(3), input: last, added: 1},
	{name: "repartition down", run: repartitioning(1), input: last, added: 1},
	{name: "rewrite", run: rewriting, input: last, added: 1, drops: func(at place) bool { return at.key == "3" }},
	{name: "edit", run: editing, input: last},
	{name: "rewind", run: repairing(new(int64(last - 2))), input: last - 2},
	{name: "repair", prepare: func(t *testing.T, l ledger) dt.Files { return l.withBadSnapshots(t) }, run: repairing(nil), input: last},
}

func (c command) start(t *testing.T, l ledger) dt.Files {
	if c.prepare == nil {
		return l.written(t, last)
	}
	return c.prepare(t, l)
}

// outcome returns the newest batch of the result, and its rows.
func (c command) outcome(l ledger, inPlace bool) (batch int64, want rows) {
	batch, want = int64(c.input), l.model(c.input)
	if inPlace {
		batch += int64(c.added)
	}
	maps.DeleteFunc(want, func(at place, _ string) bool { return c.drops != nil && c.drops(at) })
	return batch, want
}

func eachCommand(t *testing.T, test func(*testing.T, command)) {
	needEngine(t, rocksdb.Engine())
	for _, c := range commands {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

func TestEachChangeIsExactAndCanBeUndone(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		eachCommand(t, func(t *testing.T, c command) {
			before := c.start(t, l)
			fsys, dst := before.Mount(t), dt.Files{}.Mount(t)
			dt.Must(t, c.run(t.Context(), fsys, dst))
			wantSame(t, "a change to another folder", before, fsys)
			dt.Must(t, c.run(t.Context(), fsys, nil))
			for _, changed := range []*vfs.FS{fsys, dst} {
				batch, want := c.outcome(l, changed == fsys)
				wantClean(t, changed, batch, want)
				if c.layout == "" {
					wantLayout(t, changed, checkpoint.Packed)
				} else {
					wantLayout(t, changed, c.layout)
				}
				l.wantResumes(t, changed, batch, c.input, want)
			}
			wantUndone(t, fsys, before)
		})
	})
}

// The commands meet what each other leaves, at once and after one more batch.
func TestCopyAndCollectAfterEachChange(t *testing.T) {
	eachCommand(t, func(t *testing.T, c command) {
		fsys := c.start(t, mixed).Mount(t)
		dt.Must(t, c.run(t.Context(), fsys, nil))
		batch, want := c.outcome(mixed, true)
		for input := c.input; input < c.input+2; input++ {
			dst, collected := dt.Files{}.Mount(t), dt.Read(t, fsys).Mount(t)
			_, err := admin.Copy(t.Context(), dst, fsys, &admin.CopyOptions{Sink: admin.NoSink()})
			dt.Must(t, err)
			_, err = admin.Collect(t.Context(), collected, 1, &admin.CollectOptions{Apply: true, Stopped: true, Quarantine: true})
			dt.Must(t, err)
			for _, result := range []*vfs.FS{dst, collected} {
				wantClean(t, result, batch, want)
				mixed.wantResumes(t, result, batch, input, want)
			}
			if c.drops != nil {
				wantNoOlderCommit(t, collected, last+1) // those hold the rows that were deleted
			}
			mixed.runTo(t, fsys, input+1)
			batch, want = batch+1, mixed.advance(want, input+1, input+1)
		}
	})
}

func wantNoOlderCommit(t *testing.T, fsys *vfs.FS, batch int64) {
	t.Helper()
	if commits := commitsOf(dt.Read(t, fsys)); commits[0] < batch {
		t.Errorf("the commits are %v, want none before %d", commits, batch)
	}
}

func TestARewindTakesBackAChange(t *testing.T) {
	for _, c := range []command{{name: "repartition", run: repartitioning(3)}, {name: "rewrite", run: rewriting}} {
		t.Run(c.name, func(t *testing.T) {
			needEngine(t, rocksdb.Engine())
			fsys := mixed.written(t, last).Mount(t)
			dt.Must(t, c.run(t.Context(), fsys, nil))
			dt.Must(t, repairing(new(int64(last)))(t.Context(), mixed.runTo(t, fsys, last+1), nil))
			wantClean(t, fsys, last, mixed.model(last))
			newest, err := checkpoint.Latest(t.Context(), mixed.runTo(t, fsys, last+8))
			dt.Must(t, err)
			wantClean(t, fsys, newest.Number, mixed.model(last+8))
		})
	}
}

// killEverywhere kills run after each write and each removal, and calls check with what it left.
func killEverywhere(t *testing.T, start dt.Files, run func(*vfs.FS) error, check func(*testing.T, *vfs.FS)) {
	counted, script := faultfs.Wrap(start.Mount(t))
	dt.Must(t, run(counted))
	if script.Calls(faultfs.Create, faultfs.Remove) < 4 {
		t.Fatal("the run changes too little to be a test")
	}
	for _, op := range []vfs.Op{faultfs.Create, faultfs.Remove} {
		calls := script.Calls(op)
		stride := testenv.ByTier(1+calls/2, 1+calls/6, 1)
		for n := calls; n > 0; n -= stride {
			t.Run(fmt.Sprint(op, " ", n), func(t *testing.T) {
				disk := start.Mount(t)
				dying, script := faultfs.Wrap(disk, faultfs.CrashAfter(op, "*").Nth(n))
				if err := run(dying); !script.Crashed() {
					t.Fatalf("it ended with %v, and no crash", err)
				}
				check(t, disk)
			})
		}
	}
}

func isUnfinished(t *testing.T, fsys *vfs.FS) bool {
	return len(dt.Read(t, fsys).Names("_holdfast/plans/*")) > 0
}

var twoKinds = ledger{name: "two kinds", kinds: []kind{inline, wavering}}

func TestEachChangeCanBeKilledAndThenFinishedOrUndone(t *testing.T) {
	eachCommand(t, func(t *testing.T, c command) {
		before := c.start(t, twoKinds)
		batch, want := c.outcome(twoKinds, true)
		run := func(fsys *vfs.FS) error { return c.run(t.Context(), fsys, nil) }
		killEverywhere(t, before, run, func(t *testing.T, disk *vfs.FS) {
			if isUnfinished(t, disk) {
				wantError(t, twoKinds.preload(t.Context(), dt.Read(t, disk).Mount(t)), checkpoint.ErrUnfinishedChange, "")
				wantUndone(t, disk, before)
			}
			dt.Must(t, run(disk))
			wantClean(t, disk, batch, want)
			wantUndone(t, disk, before)
		})
	})
}

func TestEachUndoCanBeKilled(t *testing.T) {
	eachCommand(t, func(t *testing.T, c command) {
		before := c.start(t, twoKinds)
		fsys := before.Mount(t)
		dt.Must(t, c.run(t.Context(), fsys, nil))
		undo := func(fsys *vfs.FS) error {
			_, err := admin.Undo(t.Context(), fsys, &admin.UndoOptions{Options: serial, Apply: true, Change: 1})
			return err
		}
		killEverywhere(t, dt.Read(t, fsys), undo, func(t *testing.T, disk *vfs.FS) {
			if isUnfinished(t, disk) || len(dt.Read(t, disk).Names("_holdfast/changes/*")) > 0 {
				dt.Must(t, undo(disk))
			}
			wantSame(t, "undo", before, disk)
		})
	})
}

func TestEachChangeToAnotherFolderCanBeKilled(t *testing.T) {
	eachCommand(t, func(t *testing.T, c command) {
		source := c.start(t, twoKinds).Mount(t)
		batch, want := c.outcome(twoKinds, false)
		run := func(to *vfs.FS) error { return c.run(t.Context(), source, to) }
		killEverywhere(t, dt.Files{}, run, func(t *testing.T, disk *vfs.FS) {
			if isUnfinished(t, disk) {
				dt.Must(t, run(disk))
			}
			wantClean(t, disk, batch, want)
		})
	})
}

func TestAnEditKeepsTheCommitsParts(t *testing.T) {
	before := mixed.written(t, last)
	fsys, name := before.Mount(t), layout.CommitEntry(last)
	dt.Must(t, editing(t.Context(), fsys, nil))
	after := dt.Read(t, fsys)
	was, is := before[name][indexOf(t, before, last).HeadSize():], after[name][indexOf(t, after, last).HeadSize():]
	if len(was) == 0 || !slices.Equal(was, is) || slices.Equal(before[name], after[name]) {
		t.Errorf("the commit had %d bytes of parts, and has %d; want the same ones under another head", len(was), len(is))
	}
}

func TestADamagedPartOfADroppedPartitionIsAWarning(t *testing.T) {
	needEngine(t, rocksdb.Engine())
	fsys := small.written(t, last).Mount(t)
	dt.Must(t, repartitioning(1)(t.Context(), fsys, nil))
	files, flips := dt.Read(t, fsys), 0
	for _, batch := range retained(t, fsys) {
		slot, _ := indexOf(t, files, batch).Slot(layout.StoreID{Partition: 1})
		if name := layout.CommitEntry(batch); slot.Changelog.Size > 0 {
			files[name] = flipped(files[name], slot.Changelog.Offset)
			flips++
			if report := dt.WantSound(t, files.Mount(t), last+1); !dt.Has(report, "warning checksum-mismatch "+name) || report.Remedy == nil {
				t.Errorf("verify offers %+v: %s", report.Remedy, dt.Spell(report))
			}
		}
	}
	if flips == 0 {
		t.Fatal("the partition has no part")
	}
	fsys = files.Mount(t)
	dt.Must(t, repairing(nil)(t.Context(), fsys, nil))
	wantClean(t, fsys, last+1, small.model(last))
}

func TestNoChangeStartsFromADamagedPart(t *testing.T) {
	needEngine(t, rocksdb.Engine())
	damaged := small.written(t, last)
	name := layout.CommitEntry(last)
	damaged[name] = flipped(damaged[name], indexOf(t, damaged, last).HeadSize())
	for _, run := range []func(context.Context, *vfs.FS, *vfs.FS) error{converting(checkpoint.Spark), repartitioning(3), rewriting, editing} {
		fsys := damaged.Mount(t)
		wantError(t, run(t.Context(), fsys, nil), admin.ErrRefused, name)
		wantSame(t, "a refusal", damaged, fsys)
	}
}
