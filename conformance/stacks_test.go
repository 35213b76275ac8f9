package conformance_test

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/conformance"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/internal/racetest"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
	"github.com/holdfast/holdfast/zipcheck"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func openLocal(t *testing.T, dir string, opts *local.Options) *vfs.FS {
	t.Helper()
	fsys, err := local.New(dir, opts)
	if err != nil {
		t.Fatal(err)
	}
	return fsys
}

var storages = map[string]func(*testing.T) *vfs.FS{
	"mem":          func(*testing.T) *vfs.FS { return mem.New(nil) },
	"mem-nostamps": func(*testing.T) *vfs.FS { return mem.New(&mem.Options{NoStamps: true}) },
	"local":        func(t *testing.T) *vfs.FS { return openLocal(t, t.TempDir()+"/new", &local.Options{NoSync: true}) },
}

var layers = map[string]func(*testing.T, *vfs.FS) *vfs.FS{
	"bare": func(_ *testing.T, fsys *vfs.FS) *vfs.FS { return fsys },
	"sub": func(t *testing.T, fsys *vfs.FS) *vfs.FS {
		if err := fsys.WriteFile(t.Context(), "in/side-by-side", []byte("outside")); err != nil {
			t.Fatal(err)
		}
		sub, err := fsys.Sub("in/side")
		if err != nil {
			t.Fatal(err)
		}
		return sub
	},
	"observe": func(_ *testing.T, fsys *vfs.FS) *vfs.FS { return fsys.Observe(func(vfs.Request) {}) },
	"faultfs": func(_ *testing.T, fsys *vfs.FS) *vfs.FS {
		faulty, _ := faultfs.Wrap(fsys)
		return faulty
	},
	"verified": func(_ *testing.T, fsys *vfs.FS) *vfs.FS { return zipcheck.Wrap(integrity.Wrap(fsys, nil), nil) },
}

func TestStacks(t *testing.T) {
	for storage, open := range storages {
		for layer, wrap := range layers {
			t.Run(storage+"+"+layer, func(t *testing.T) {
				t.Parallel()
				var opts *conformance.Options
				if layer != "bare" && layer != "verified" { // the others treat all sizes alike
					opts = &conformance.Options{LargeFileSize: 100 << 10, View: layer == "sub"}
				}
				conformance.Run(t, func(t *testing.T) *vfs.FS { return wrap(t, open(t)) }, opts)
			})
		}
	}
}

func TestLocalWithSync(t *testing.T) {
	t.Parallel()
	conformance.Run(t, func(t *testing.T) *vfs.FS { return openLocal(t, t.TempDir(), nil) }, nil)
}

func TestProcessesRaceOnLocalDisk(t *testing.T) {
	t.Parallel()
	racetest.Run(t, racetest.Race{
		Processes: 8, Rounds: testenv.ByTier(10, 200, 200), BodySize: 12 << 10,
		Prepare: func(t *testing.T) string { return t.TempDir() },
		Open:    func(t *testing.T, dir string) *vfs.FS { return integrity.Wrap(openLocal(t, dir, nil), nil) },
	})
}
