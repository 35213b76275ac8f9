package promises

import (
	"testing"

	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// checkConversions takes a ledger to the other layout and back, and has the program go on in each.
// Only RocksDB writes for Spark, so a build without it goes no further than to the packed layout.
func checkConversions(t *testing.T, fsys *vfs.FS, stored checkpoint.Layout) {
	t.Helper()
	wantLayout(t, fsys, stored)
	other := checkpoint.Packed
	if stored == checkpoint.Packed {
		other = checkpoint.Spark
	}
	engine, event := engines()[len(engines())-1], int64(lastStored)
	for _, layout := range []checkpoint.Layout{other, stored} {
		if layout == checkpoint.Spark && !rocksdb.Available() {
			return
		}
		target := admin.Target{Apply: true, Engine: engine, DropUncommitted: true, Sink: admin.NoSink()}
		_, err := admin.Convert(t.Context(), fsys, &admin.ConvertOptions{Layout: layout, Target: target})
		must(t, err)
		wantLayout(t, fsys, layout)
		checkSound(t, fsys)
		checkResumes(t, fsys, engine, event)
		event += resumedEvents
	}
}

func layoutOf(t *testing.T, fsys *vfs.FS) checkpoint.Layout {
	t.Helper()
	found, err := admin.Inspect(t.Context(), fsys, nil)
	must(t, err)
	return found.Layout
}

func wantLayout(t *testing.T, fsys *vfs.FS, want checkpoint.Layout) {
	t.Helper()
	if got := layoutOf(t, fsys); got != want {
		t.Errorf("the layout is %q, want %q", got, want)
	}
}
