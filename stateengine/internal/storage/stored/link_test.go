package stored

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/vfs"
)

func guarded(t *testing.T, fsys *vfs.FS) Files {
	files, err := Guard(fsys, "")
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func heldFor(t *testing.T, files Files) time.Duration {
	began := time.Now()
	if err := files.InBackground().Yield(t.Context()); err != nil {
		t.Fatal(err)
	}
	return time.Since(began)
}

func TestHowLongALookupHoldsADownload(t *testing.T) {
	const never = time.Hour
	for name, tt := range map[string]struct {
		pending             int64
		lookupEnds, hurried time.Duration
		want                time.Duration
	}{
		"until just after it ends":     {400e6, time.Second, never, time.Second + lookupGap},
		"no longer than a fast link":   {400e6, never, never, 4 * time.Second},
		"no longer than the limit":     {400e9, never, never, longestHold},
		"until someone waits for it":   {400e6, never, time.Second, time.Second},
		"not while no store is remote": {0, never, never, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				files := guarded(t, mem.New(nil))
				files.Downloading(tt.pending)
				time.AfterFunc(tt.lookupEnds, files.Foreground())
				time.AfterFunc(tt.hurried, func() { files.Hurry() })
				if got := heldFor(t, files); got != tt.want {
					t.Errorf("held for %v, want %v", got, tt.want)
				}
			})
		})
	}
}

func TestEndlessLookupsLeaveADownloadHalfOfTheTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		files := guarded(t, mem.New(nil))
		files.Downloading(400e6)
		files.Foreground()
		heldFor(t, files)
		const transfer = 30 * time.Millisecond
		for range 3 {
			time.Sleep(transfer)
			if got := heldFor(t, files); got != transfer {
				t.Errorf("held for %v after a transfer of %v", got, transfer)
			}
		}
	})
}

func TestADownloadFromADiskIsNeverHeld(t *testing.T) {
	disk, err := local.New(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer disk.Close()
	synctest.Test(t, func(t *testing.T) {
		files := guarded(t, disk)
		files.Downloading(400e6)
		files.Foreground()
		if got := heldFor(t, files); got != 0 {
			t.Errorf("held for %v", got)
		}
	})
}
