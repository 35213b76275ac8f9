package local

import (
	"math"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/vfs"
)

func TestWrongHintKeepsNoSpace(t *testing.T) {
	const size, slack = 3 << 20, 1 << 20
	for _, hint := range []int64{reserveFrom, size, 4 * size, math.MaxInt64} {
		root := t.TempDir()
		w, err := (&testDisk{}).open(t, root).Create(t.Context(), "f", &vfs.WriteOptions{SizeHint: hint})
		must(t, err)
		_, err = w.Write(make([]byte, size))
		must(t, err)
		var during, after syscall.Stat_t
		must(t, syscall.Stat(filesUnder(t, root)[0], &during))
		must(t, w.Commit(t.Context()))
		must(t, syscall.Stat(filepath.Join(root, "f"), &after))
		if after.Size != size || during.Blocks*512 > size+reserveStep+slack || after.Blocks*512 > size+slack {
			t.Errorf("with the hint %d, a file of %d bytes took %d, and keeps %d", hint, after.Size, during.Blocks*512, after.Blocks*512)
		}
	}
}
