package packedtest_test

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// last is the newest batch of most checkpoints here. It has commits below its floor, and has lost the oldest.
const last = 16

func needEngine(t *testing.T, engine stateengine.Engine) {
	t.Helper()
	if !reflect.ValueOf(engine).IsZero() && !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
}

func selecting(k kind, family string) admin.RowOptions {
	return admin.RowOptions{Selector: admin.Selector{Operator: new(int(k)), Variable: family}}
}

// dump returns the rows of some kinds of store, as far as they could be read.
func dump(t *testing.T, fsys *vfs.FS, batch int64, kinds ...kind) (rows, error) {
	found := rows{}
	for _, k := range kinds {
		for _, family := range k.families() {
			for row, err := range admin.DumpRows(t.Context(), fsys, &admin.DumpOptions{RowOptions: selecting(k, family), Batch: &batch}) {
				if err != nil {
					return found, err
				}
				at := place{k, family, string(row.Key)}
				if _, twice := found[at]; twice {
					t.Errorf("batch %d has %v twice", batch, at)
				}
				found[at] = string(row.Value)
			}
		}
	}
	return found, nil
}

func (r rows) of(k kind) rows {
	part := maps.Clone(r)
	maps.DeleteFunc(part, func(at place, _ string) bool { return at.kind != k })
	return part
}

func (r rows) kinds() (kinds []kind) {
	return slices.DeleteFunc(slices.Clone(allKinds), func(k kind) bool { return len(r.of(k)) == 0 })
}

func wantRows(t *testing.T, fsys *vfs.FS, batch int64, want rows) {
	t.Helper()
	got, err := dump(t, fsys, batch, want.kinds()...)
	if err != nil || len(want) == 0 || !maps.Equal(got, want) {
		t.Fatalf("batch %d has %d rows, which are not the %d wanted: %v", batch, len(got), len(want), err)
	}
}

// wantClean wants no error or warning from either depth of verify, and these rows in the newest batch.
func wantClean(t *testing.T, fsys *vfs.FS, batch int64, want rows) {
	t.Helper()
	for _, quick := range []bool{false, true} {
		report, err := admin.Verify(t.Context(), fsys, &admin.VerifyOptions{Quick: quick})
		dt.Must(t, err)
		matters := func(f admin.Finding) bool { return f.Severity != admin.SeverityInfo }
		if slices.ContainsFunc(report.Findings, matters) || dt.Loadable(report) != batch || *report.LatestBatch != batch {
			t.Fatalf("quick %t: want it clean at batch %d; got %s", quick, batch, dt.Spell(report))
		}
	}
	wantRows(t, fsys, batch, want)
}

// wantResumes runs the program on a copy, for one batch and then until retention has passed all that is there.
func (l ledger) wantResumes(t *testing.T, fsys *vfs.FS, batch int64, input int, from rows) {
	t.Helper()
	fsys = dt.Read(t, fsys).Mount(t)
	for _, more := range []int{1, 11} {
		wantClean(t, l.runTo(t, fsys, input+more), batch+int64(more), l.advance(from, input+1, input+more))
	}
}

// wantWhole wants a checkpoint whose batches are its inputs to be clean, exact in each batch, and able to go on.
func (l ledger) wantWhole(t *testing.T, fsys *vfs.FS, batch int64) {
	t.Helper()
	wantClean(t, fsys, batch, l.model(int(batch)))
	for _, earlier := range retained(t, fsys) {
		wantRows(t, fsys, earlier, l.model(int(earlier)))
	}
	l.wantResumes(t, fsys, batch, int(batch), l.model(int(batch)))
}

func inspect(t *testing.T, fsys *vfs.FS) *admin.Inspection {
	t.Helper()
	in, err := admin.Inspect(t.Context(), fsys, nil)
	dt.Must(t, err)
	return in
}

func retained(t *testing.T, fsys *vfs.FS) (batches []int64) {
	t.Helper()
	for _, b := range inspect(t, fsys).Batches {
		if b.Committed {
			batches = append(batches, b.Number)
		}
	}
	return batches
}

// wantSame allows for new epochs, which are never removed.
func wantSame(t *testing.T, after string, want dt.Files, fsys *vfs.FS) {
	t.Helper()
	isEpoch := func(name string) bool { return layout.IsUnder(name, layout.Epochs) }
	if changed := dt.Diff(want.Without(isEpoch), dt.Read(t, fsys).Without(isEpoch)); len(changed) > 0 {
		t.Fatalf("after %s, these files differ: %q", after, changed)
	}
}

// wantUndone undoes the newest change in a copy.
func wantUndone(t *testing.T, fsys *vfs.FS, before dt.Files) {
	t.Helper()
	fsys = dt.Read(t, fsys).Mount(t)
	_, err := admin.Undo(t.Context(), fsys, dt.UndoNewest(t, fsys))
	dt.Must(t, err)
	wantSame(t, "undo", before, fsys)
}

func wantError(t *testing.T, err, want error, says string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), says) {
		t.Errorf("got %v, want %v with %q", err, want, says)
	}
}

func wantLayout(t *testing.T, fsys *vfs.FS, want checkpoint.Layout) {
	t.Helper()
	if got := inspect(t, fsys).Layout; got != want {
		t.Fatalf("the layout is %s, want %s", got, want)
	}
}
