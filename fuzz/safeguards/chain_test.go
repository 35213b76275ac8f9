package main

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestCommittedOffsetsOfAForkAreRefused(t *testing.T) {
	wantForkRefused(t, checkpoint.Packed, "offsets/1", false)
	wantForkRefused(t, checkpoint.Spark, "offsets/1", false)
}

func TestPendingOffsetsOfAForkAreRefused(t *testing.T) {
	wantForkRefused(t, checkpoint.Packed, "offsets/2", true)
	wantForkRefused(t, checkpoint.Spark, "offsets/2", true)
}

// wantForkRefused lets a checkpoint and its copy read different input, and gives
// one an entry of the other. The entry has the right query, batch, epoch and
// checksum, so only the digest chain can tell.
func wantForkRefused(t *testing.T, layout checkpoint.Layout, entry string, leavePending bool) {
	ctx, ours, fork := t.Context(), mem.New(nil), mem.New(nil)
	runBatch(t, ours, layout, "shared", true)
	for info, err := range ours.List(ctx, ".", &vfs.ListOptions{Recursive: true}) {
		must(t, err)
		data, err := ours.ReadFile(ctx, info.Name)
		must(t, errors.Join(err, fork.WriteFile(ctx, info.Name, data)))
	}
	for end, disk := range map[string]*vfs.FS{"ours": ours, "theirs": fork} {
		runBatch(t, disk, layout, end, true)
		if leavePending {
			runBatch(t, disk, layout, "pending", false)
		}
	}
	open := func() error {
		cp, err := checkpoint.Open(ctx, ours, []checkpoint.Store{{}}, nil)
		if err != nil {
			return err
		}
		return cp.Close(ctx)
	}
	must(t, open())

	theirs, err := fork.ReadFile(ctx, entry)
	must(t, errors.Join(err, faultfs.Damage(ctx, ours, entry, faultfs.Replace(theirs))))
	if err := open(); !errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), entry) {
		t.Errorf("in the layout %s, Open = %v, want damage in %s", layout, err, entry)
	}
}

func runBatch(t *testing.T, disk *vfs.FS, layout checkpoint.Layout, end string, commit bool) {
	t.Helper()
	cp, err := checkpoint.Open(t.Context(), disk, []checkpoint.Store{{}}, &checkpoint.Options{Layout: layout})
	must(t, err)
	defer cp.Close(t.Context())
	batch, err := cp.Begin(t.Context(), func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{end}, nil })
	must(t, err)
	defer batch.Abort()
	if commit {
		must(t, batch.Commit(t.Context()))
	}
}

func TestChangelogOfAForkIsRefused(t *testing.T) {
	wantStateOfAForkRefused(t, ".changelog", stateengine.Options{})
}

func TestSSTOfAForkIsRefused(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB: run the tests through tools/scripts/with-rocksdb")
	}
	opts := stateengine.Options{SnapshotEvery: 1}
	opts.Engine = rocksdb.Engine()
	wantStateOfAForkRefused(t, ".sst", opts)
}

// wantStateOfAForkRefused commits one version twice, with other values, and gives
// one a file of the other, sidecar and all. No stamp says whose the file is.
func wantStateOfAForkRefused(t *testing.T, extension string, opts stateengine.Options) {
	ctx := t.Context()
	commit := func(value string) (disk *vfs.FS, ref stateengine.Ref, file string) {
		disk = mem.New(&mem.Options{NoStamps: true})
		db, err := stateengine.Open(disk, &opts)
		must(t, err)
		defer db.Close()
		txn, err := db.Begin(ctx, stateengine.Empty(stateengine.StoreID{}, nil))
		must(t, err)
		must(t, txn.Put([]byte("key"), []byte(value)))
		ref, err = txn.Commit(ctx)
		must(t, errors.Join(err, db.Maintain(ctx)))
		for info, err := range disk.List(ctx, ".", &vfs.ListOptions{Recursive: true}) {
			if must(t, err); strings.HasSuffix(info.Name, extension) {
				file = info.Name
			}
		}
		return disk, ref, file
	}
	ours, ref, ourFile := commit("a")
	fork, _, theirFile := commit("b")
	open := func() error {
		var strict stateengine.ViewOptions
		strict.DisableRepair = true
		view, err := stateengine.OpenView(ctx, ours, ref, &strict)
		if err != nil {
			return err
		}
		return view.Close()
	}
	must(t, open())

	for _, suffix := range []string{"", ".crc"} {
		theirs, err := fork.ReadFile(ctx, theirFile+suffix)
		must(t, errors.Join(err, faultfs.Damage(ctx, ours, ourFile+suffix, faultfs.Replace(theirs))))
	}
	if err := open(); !errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), ourFile) {
		t.Errorf("OpenView = %v, want damage in %s", err, ourFile)
	}
}
