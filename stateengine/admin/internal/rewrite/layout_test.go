package rewrite_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/oracle"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// The other tests of layouts are in packedtest. This one shares the JVM of those here.
func TestSparkReadsTheStateOnlyInItsOwnLayout(t *testing.T) {
	oracle.Need(t)
	needRocksDB(t)
	const batches = 8
	packed := dt.Setup{Layout: checkpoint.Packed}.Own(t, batches-1)
	source, elsewhere := packed.Mount(t), dt.Files{}.Mount(t)
	for _, target := range []admin.Target{{To: elsewhere}, {Apply: true}} {
		target.Engine = engine()
		_, err := admin.Convert(t.Context(), source, &admin.ConvertOptions{Target: target, Layout: checkpoint.Spark})
		must(t, err)
	}
	dump := func(files dt.Files) (oracle.Result, string) {
		dir, out := filepath.Join(t.TempDir(), "checkpoint"), filepath.Join(t.TempDir(), "rows")
		files.Save(t, dir)
		return oracle.Try(t, []string{"dump", dir, "--out", out})[0], out
	}
	// Spark decodes the commit as text before it looks at the version line.
	if result, _ := dump(packed); result.OK || !strings.Contains(result.Cause, "MalformedInputException") {
		t.Errorf("on the packed layout, Spark gives %+v", result)
	}

	// Batch n adds n+1 to the keys 0 to 3, and to the key n+4.
	want := map[int64]int64{}
	for n := range int64(batches) {
		for _, key := range []int64{0, 1, 2, 3, n + 4} {
			want[key] += n + 1
		}
	}
	for _, converted := range []*vfs.FS{source, elsewhere} {
		result, out := dump(dt.Read(t, converted))
		if !result.OK {
			t.Fatalf("Spark gives %+v", result)
		}
		text, err := os.ReadFile(out)
		must(t, err)
		got := map[int64]int64{}
		for line := range bytes.Lines(text) {
			var row struct{ Key, Value struct{ N int64 } }
			must(t, json.Unmarshal(line, &row))
			got[row.Key.N] += row.Value.N
		}
		if !maps.Equal(got, want) {
			t.Errorf("Spark reads %v, want %v", got, want)
		}
	}
}
