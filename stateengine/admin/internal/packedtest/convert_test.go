package packedtest_test

import (
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// eachDirection runs a test on a checkpoint of each layout, with the layout to give it.
func eachDirection(t *testing.T, test func(t *testing.T, before dt.Files, to checkpoint.Layout)) {
	needEngine(t, rocksdb.Engine())
	t.Run("to spark", func(t *testing.T) { test(t, mixed.written(t, last), checkpoint.Spark) })
	t.Run("to packed", func(t *testing.T) { test(t, mixed.inSparksLayout(t), checkpoint.Packed) })
}

func TestAPreviewOfAConversionSaysWhatItDoes(t *testing.T) {
	eachDirection(t, func(t *testing.T, before dt.Files, to checkpoint.Layout) {
		fsys := before.Mount(t)
		preview, err := admin.Convert(t.Context(), fsys.ReadOnly(), &admin.ConvertOptions{Layout: to, Target: admin.Target{Engine: rocksdb.Engine()}})
		dt.Must(t, err)
		if preview.Applied || preview.Batch != last+1 || preview.RowsRead != int64(len(mixed.model(last))) {
			t.Errorf("the preview is %+v", preview)
		}
		dt.Must(t, converting(to)(t.Context(), fsys, nil))
		after := dt.Read(t, fsys)
		for _, name := range preview.SetAside {
			if _, existed := before[name]; !existed || after[name] != nil {
				t.Errorf("%s was not set aside", name)
			}
		}
		again, err := admin.Convert(t.Context(), fsys, &admin.ConvertOptions{Layout: to, Target: target(nil)})
		if err != nil || !again.AlreadyDone {
			t.Errorf("the same command again gives %+v, %v", again, err)
		}
		wantSame(t, "the same command again", after, fsys)
	})
}

func TestConvertingThereAndBack(t *testing.T) {
	needEngine(t, rocksdb.Engine())
	fsys, batch, input := mixed.written(t, last).Mount(t), int64(last), last
	for _, batchesBetween := range []int{0, 1, 6} {
		for _, to := range []checkpoint.Layout{checkpoint.Spark, checkpoint.Packed} {
			dt.Must(t, converting(to)(t.Context(), fsys, nil))
			batch, input = batch+1+int64(batchesBetween), input+batchesBetween
			wantClean(t, mixed.runTo(t, fsys, input), batch, mixed.model(input))
			wantLayout(t, fsys, to)
		}
	}
	_, err := admin.Undo(t.Context(), fsys, dt.UndoNewest(t, fsys))
	wantError(t, err, admin.ErrRefused, "")
}

func TestConvertingWithAnUncommittedBatch(t *testing.T) {
	eachDirection(t, func(t *testing.T, files dt.Files, to checkpoint.Layout) {
		before := dt.Read(t, mixed.runTo(t, files.Mount(t), last+1))
		before.Delete("commits/17")
		fsys, dst := before.Mount(t), dt.Files{}.Mount(t)
		wantError(t, converting(to)(t.Context(), fsys, nil), admin.ErrRefused, "--drop-uncommitted")
		wantSame(t, "a refusal", before, fsys)
		for _, opts := range []admin.ConvertOptions{{Target: target(dst)}, {Target: target(nil)}} {
			opts.Layout, opts.DropUncommitted = to, true
			_, err := admin.Convert(t.Context(), fsys, &opts)
			dt.Must(t, err)
		}
		for changed, batch := range map[*vfs.FS]int64{fsys: last + 1, dst: last} {
			wantClean(t, changed, batch, mixed.model(last))
			mixed.wantResumes(t, changed, batch, last, mixed.model(last))
		}
		wantUndone(t, fsys, before)
	})
}

func TestABackupConvertsOnlyToAnotherBackup(t *testing.T) {
	eachDirection(t, func(t *testing.T, before dt.Files, to checkpoint.Layout) {
		backup, dst := copyOf(t, before.Mount(t), admin.CopyOptions{}), dt.Files{}.Mount(t)
		wantError(t, converting(to)(t.Context(), backup, nil), admin.ErrRefused, "this is a backup")
		dt.Must(t, converting(to)(t.Context(), backup, dst))
		wantError(t, mixed.preload(t.Context(), dst), checkpoint.ErrBackup, "")
		restored := copyOf(t, dst, admin.CopyOptions{Sink: admin.NoSink()})
		wantLayout(t, restored, to)
		mixed.wantWhole(t, restored, last)
	})
}

func TestAConversionFencesTheWriterAndItsLayout(t *testing.T) {
	eachDirection(t, func(t *testing.T, before dt.Files, to checkpoint.Layout) {
		fsys, stubborn := before.Mount(t), mixed
		stubborn.layout = inspect(t, fsys).Layout
		old, err := mixed.open(t.Context(), fsys, last)
		dt.Must(t, err)
		dt.Must(t, converting(to)(t.Context(), fsys, nil))
		wantError(t, old.step(t.Context()), stateengine.ErrFenced, "")
		dt.Must(t, old.close(t.Context()))
		wantError(t, stubborn.preload(t.Context(), fsys), checkpoint.ErrLayout, string(to))
		wantClean(t, fsys, last+1, mixed.model(last))
	})
}

func TestConvertRefuses(t *testing.T) {
	packed := func(t *testing.T) dt.Files { return small.written(t, 2) }
	for name, tt := range map[string]struct {
		files func(*testing.T) dt.Files
		opts  admin.ConvertOptions
		want  error
		says  string
	}{
		"no layout":          {packed, admin.ConvertOptions{}, vfs.ErrInvalid, "give a layout"},
		"an unknown one":     {packed, admin.ConvertOptions{Layout: "Packed"}, vfs.ErrInvalid, `not "Packed"`},
		"a provider too":     {packed, admin.ConvertOptions{Layout: checkpoint.Spark, Provider: admin.ProviderRocksDB}, vfs.ErrInvalid, "one of them"},
		"a provider alone":   {packed, admin.ConvertOptions{Provider: admin.ProviderRocksDB}, admin.ErrRefused, "Holdfast's"},
		"the same layout":    {packed, admin.ConvertOptions{Layout: checkpoint.Packed}, admin.ErrRefused, "already"},
		"without RocksDB":    {packed, admin.ConvertOptions{Layout: checkpoint.Spark}, rocksdb.ErrNotLinked, "Spark reads only"},
		"an empty folder":    {func(*testing.T) dt.Files { return dt.Files{} }, admin.ConvertOptions{Layout: checkpoint.Spark}, admin.ErrNotCheckpoint, ""},
		"a query of Spark's": {func(t *testing.T) dt.Files { return dt.Corpus(t, "global-agg") }, admin.ConvertOptions{Layout: checkpoint.Packed}, admin.ErrRefused, "is Spark's"},
	} {
		t.Run(name, func(t *testing.T) {
			before := tt.files(t)
			fsys := before.Mount(t)
			tt.opts.Apply = true
			_, err := admin.Convert(t.Context(), fsys, &tt.opts)
			wantError(t, err, tt.want, tt.says)
			wantSame(t, "a refusal", before, fsys)
		})
	}
}
