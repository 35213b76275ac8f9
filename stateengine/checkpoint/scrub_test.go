package checkpoint_test

import (
	"path"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestWritersViewRepairsAnSSTFromItsLocalCopy(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
	for _, reader := range []string{"the same process", "the next on its folder", "one with no copy"} {
		t.Run(reader, func(t *testing.T) {
			disk, opts := mem.New(nil), smallInSparks()
			opts.Engine, opts.WorkDir, opts.Partitions = rocksdb.Engine(), t.TempDir(), 1
			w := open(t, disk, opts).run(8) // too few SSTs for a compaction
			if reader != "the same process" {
				must(t, w.Close(t.Context()))
				if reader == "one with no copy" {
					opts.WorkDir = t.TempDir()
				}
				w = open(t, disk, opts)
			}
			oldest := files(t, disk, "state/0/0/SSTs")[0]
			must(t, faultfs.Damage(t.Context(), disk, oldest, faultfs.Flip(10)))

			view, err := w.View(t.Context(), stateengine.StoreID{})
			if reader == "one with no copy" {
				if wantError(t, err, vfs.ErrCorrupt); strings.Count(err.Error(), path.Base(oldest)) != 1 {
					t.Errorf("got %v; want the SST named once", err)
				}
				return
			}
			must(t, err)
			must(t, view.Close())
			checkLatest(t, disk, 8)
		})
	}
}
