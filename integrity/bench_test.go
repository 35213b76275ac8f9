package integrity_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/vfs"
)

// compare runs a benchmark on a local disk, with and without the layer.
func compare(b *testing.B, run func(b *testing.B, fsys *vfs.FS, data []byte)) {
	for _, size := range []int{4 << 10, 64 << 20} {
		for _, kind := range []string{"bare", "verified"} {
			b.Run(fmt.Sprintf("%dKiB/%s", size>>10, kind), func(b *testing.B) {
				fsys, err := local.New(b.TempDir(), nil)
				if must(b, err); kind == "verified" {
					fsys = integrity.Wrap(fsys, nil)
				}
				b.SetBytes(int64(size))
				b.ReportAllocs()
				run(b, fsys, noise(1, size))
			})
		}
	}
}

func BenchmarkRead(b *testing.B) {
	compare(b, func(b *testing.B, fsys *vfs.FS, data []byte) {
		must(b, fsys.WriteFile(b.Context(), "f", data))
		for b.Loop() {
			r, err := fsys.Open(b.Context(), "f")
			must(b, err)
			_, err = r.WriteTo(io.Discard)
			must(b, err)
			must(b, r.Close())
		}
	})
}

func BenchmarkDurableWrite(b *testing.B) {
	compare(b, func(b *testing.B, fsys *vfs.FS, data []byte) {
		for i := 0; b.Loop(); i++ {
			must(b, fsys.WriteFrom(b.Context(), fmt.Sprint(i), bytes.NewReader(data), nil))
		}
	})
}

func BenchmarkUnsyncedSmallWrite(b *testing.B) {
	fsys, data := integrity.Wrap(openDir(b, b.TempDir()), nil), noise(1, 7000)
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		must(b, fsys.WriteFile(b.Context(), strconv.Itoa(i), data))
	}
}

func BenchmarkRangedRead(b *testing.B) {
	const size = 16 << 20
	fsys, part := integrity.Wrap(openDir(b, b.TempDir()), nil), make([]byte, 4<<10)
	must(b, fsys.WriteFile(b.Context(), "f", noise(1, size)))
	r, err := fsys.OpenReaderAt(b.Context(), "f")
	must(b, err)
	defer r.Close()
	b.ReportAllocs()
	for offset := int64(0); b.Loop(); offset = (offset + 17*int64(len(part))) % size {
		_, err := r.ReadAt(part, offset)
		must(b, err)
	}
}

// BenchmarkUnsyncedTransfer moves a table as a snapshot and a restore do.
func BenchmarkUnsyncedTransfer(b *testing.B) {
	const size = 72 << 20
	fsys, path := integrity.Wrap(openDir(b, b.TempDir()), nil), filepath.Join(b.TempDir(), "table")
	must(b, os.WriteFile(path, noise(1, size), 0o666))
	b.Run("upload", func(b *testing.B) {
		b.SetBytes(size)
		for b.Loop() {
			b.StopTimer()
			must(b, fsys.Remove(b.Context(), "f"))
			b.StartTimer()
			must(b, fsys.UploadFile(b.Context(), "f", path, nil))
		}
	})
	b.Run("download", func(b *testing.B) {
		must(b, errors.Join(fsys.Remove(b.Context(), "f"), fsys.UploadFile(b.Context(), "f", path, nil)))
		b.SetBytes(size)
		for b.Loop() {
			b.StopTimer()
			must(b, os.Remove(path))
			b.StartTimer()
			file, err := os.Create(path)
			must(b, err)
			r, err := fsys.Open(b.Context(), "f")
			must(b, err)
			_, err = r.WriteTo(file)
			must(b, errors.Join(err, r.Close(), file.Close()))
		}
	})
}

func BenchmarkCheckTree(b *testing.B) {
	const files, size = 256, 256 << 10
	disk := openDir(b, b.TempDir())
	for i := range files {
		putSealed(b, disk, fmt.Sprint(i), noise(byte(i), size))
	}
	b.SetBytes(files * size)
	for b.Loop() {
		for _, err := range integrity.CheckTree(b.Context(), disk, ".", nil) {
			must(b, err)
		}
	}
}
