package simulation

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/fuzz/internal/commitfile"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
)

// isPacked goes by the newest commit.
func (files tree) isPacked() bool {
	var newest int64
	for name := range files {
		if batch, ok := batchOf(name); ok {
			newest = max(newest, batch)
		}
	}
	return bytes.HasPrefix(files[commitName(newest)], []byte("v1000\n"))
}

// isLoggedInACommit reports whether the changelog of a snapshot's version is a part, and so no file.
func (files tree) isLoggedInACommit(snapshot string) bool {
	parts := storeFileName.FindStringSubmatch(snapshot)
	version, _ := strconv.ParseInt(parts[4], 10, 64)
	commit, err := commitfile.Parse(files[commitName(version-1)])
	return err == nil && commit.Packed && commit.Attempt == parts[5]
}

func (files tree) floors() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return !strings.HasPrefix(name, floorsDir) })
}

// aroundATrim has a writer commit empty batches to a copy, until one raises the floor. It
// returns the files before the trim that follows, and after it.
func (files tree) aroundATrim(t *testing.T, stores []checkpoint.Store, keep int) (before, after tree) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, fsys := t.Context(), files.mount(t)
	look := func() tree {
		now, err := readTree(fsys.Unchecked().IOFS(ctx))
		must(err)
		return now
	}
	newest, err := checkpoint.Latest(ctx, fsys)
	must(err)
	opts := &checkpoint.Options{Partitions: newest.Partitions, KeepBatches: keep}
	opts.WorkDir, opts.Logger, opts.SnapshotEvery = t.TempDir(), slog.New(slog.DiscardHandler), 1000
	c, err := checkpoint.Open(ctx, fsys, stores, opts)
	must(err)
	defer func() { must(c.Close(ctx)) }()
	c.DB().PauseMaintenance()
	for before = files; slices.Equal(before.floors(), files.floors()); before = look() {
		batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) {
			return []string{strconv.Itoa(len(before))}, nil
		})
		must(err)
		must(batch.Commit(ctx))
	}
	must(c.DB().Maintain(ctx))
	return before, look()
}

// comparePackedRoles is compareRoles where only a checkpoint's writer does retention, and
// where the commits below the floor have roles too.
func (files tree) comparePackedRoles(t *testing.T, stores []checkpoint.Store, keep int, met tally) {
	t.Helper()
	before, after := files.aroundATrim(t, stores, keep)
	var heads map[string]stateengine.Ref
	trim := func(_ *testing.T, newest map[string]stateengine.Ref, _ int64) tree {
		heads = newest
		return after
	}
	byGC := before.compareRolesWith(t, trim, keep+1, met) // the floor was chosen before the last commit
	mayKeep := len(before.rewrittenStores(byGC, heads)) > 0
	for name := range before {
		if path.Dir(name) != "commits" {
			continue
		}
		_, kept := after[name]
		isGarbage := byGC[name] != ""
		if kept == isGarbage && (!kept || !mayKeep) {
			t.Errorf("%s: gc says %q, and retention keeps it: %t", name, byGC[name], kept)
		}
		if isGarbage {
			met["expired commit"]++
		} else {
			met["kept commit"]++
		}
	}
}
