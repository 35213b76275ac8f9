package verify_test

import (
	"maps"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// The end of a snapshot has bytes that no reader looks at, such as a zip's file modes.
func TestAFlipInOurSnapshotIsNeverTheSidecars(t *testing.T) {
	dt.EachEngine(t, func(t *testing.T, engine stateengine.Engine) {
		sound := dt.Own(t, engine, 2)
		name := sound.Name("state/0/0/3_*p")
		size, unused := len(sound[name]), 0
		for at := range size {
			if at >= 16 && at < size-64 {
				continue
			}
			files := maps.Clone(sound)
			files.Edit(name, func(data []byte) []byte { data[at] ^= 1; return data })
			fsys := files.Mount(t)
			report := dt.Verify(t, fsys)
			if wantFinding(t, report, "error checksum-mismatch "+name, 2); strings.Contains(report.Findings[0].Message, "packing") {
				unused++
				_, err := admin.Repair(t.Context(), fsys, &admin.RepairOptions{Apply: true})
				dt.Must(t, err)
				if wantClean(t, fsys, 2); len(dt.Read(t, fsys).Names(name)) == 0 {
					t.Fatalf("after a flip at %d, the repair dropped a zip whose entries are sound", at)
				}
			}
		}
		if path.Ext(name) == ".zip" && unused == 0 {
			t.Error("no flip met an unused byte")
		}
		sound.Set(name+".crc", sound[sound.Name("state/0/1/3_*p.crc")])
		wantFinding(t, dt.Verify(t, sound.Mount(t)), "error bad-sidecar "+name+".crc", 2)
	})
}

// zstd has no checksum, and no snapshot follows this changelog.
func TestAStampIsCheckedWithoutASidecar(t *testing.T) {
	const name = "state/0/0/5.changelog"
	files := dt.Corpus(t, "rocksdb-zstd").Without(func(name string) bool { return path.Ext(name) == ".crc" })
	fsys := mem.New(nil)
	for file, data := range files {
		dt.Must(t, integrity.Wrap(fsys, nil).WriteFile(t.Context(), file, data))
		dt.Must(t, fsys.Remove(t.Context(), file+".crc"))
	}
	wantFinding(t, dt.Verify(t, fsys), "", 4)
	dt.Must(t, faultfs.Damage(t.Context(), fsys, name, faultfs.Flip(int64(len(files[name])/2))))
	wantFinding(t, dt.Verify(t, fsys), "error checksum-mismatch "+name, 3)
}

func TestAnEmptyStateFolderShowsThatStateIsLost(t *testing.T) {
	files, dir := dt.Corpus(t, "hdfs-agg"), t.TempDir()
	files.DeleteFolder("state")
	files.Save(t, dir)
	fsys, err := local.New(dir, nil)
	dt.Must(t, err)
	if report := dt.Verify(t, fsys); dt.Has(report, "* no-state *") {
		t.Errorf("a query that may be stateless is blamed: %s", dt.Spell(report))
	}
	dt.Must(t, os.Mkdir(filepath.Join(dir, "state"), 0o755))
	wantFinding(t, dt.Verify(t, fsys), "error no-state state", dt.NoBatch)
}
