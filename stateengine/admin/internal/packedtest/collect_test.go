package packedtest_test

import (
	"slices"
	"testing"

	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/vfs"
)

func collect(t *testing.T, fsys *vfs.FS, keep int, apply bool) *admin.Collection {
	t.Helper()
	done, err := admin.Collect(t.Context(), fsys, keep, &admin.CollectOptions{Apply: apply, Stopped: true})
	dt.Must(t, err)
	return done
}

func TestCollectDeletesWhatItSaysAndKeepsTheRestExact(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		t.Parallel()
		fsys := l.written(t, last+2).Mount(t)
		for _, keep := range []int{100, 3, 1} {
			before := dt.Read(t, fsys)
			preview := collect(t, fsys, keep, false)
			wantSame(t, "a preview", before, fsys)
			done := collect(t, fsys, keep, true)
			if !slices.Equal(preview.Garbage, done.Garbage) || !slices.Equal(done.Kept, retained(t, fsys)) {
				t.Errorf("the preview is %+v, the outcome %+v, and batches %v are left", preview, done, retained(t, fsys))
			}
			for _, g := range done.Garbage {
				if before[g.Name] == nil || dt.Read(t, fsys)[g.Name] != nil {
					t.Errorf("%s was not deleted", g.Name)
				}
			}
			l.wantWhole(t, fsys, last+2)
			if again := collect(t, fsys, keep, false); len(again.Garbage) > 0 {
				t.Errorf("it left %+v", again.Garbage)
			}
		}
	})
}

func TestCollectKeepsAWayRoundTheNewestSnapshots(t *testing.T) {
	fsys := small.written(t, last).Mount(t)
	collect(t, fsys, 1, true)
	files, damaged := dt.Read(t, fsys), small.withBadSnapshots(t)
	name := dt.Diff(damaged, small.written(t, last))[0]
	files[name] = damaged[name]
	wantRows(t, files.Mount(t), last, small.model(last))
}

func TestCollectCanBeKilled(t *testing.T) {
	run := func(fsys *vfs.FS) error {
		_, err := admin.Collect(t.Context(), fsys, 1, &admin.CollectOptions{Options: serial, Apply: true})
		return err
	}
	before := twoKinds.written(t, last+2)
	whole := before.Mount(t)
	dt.Must(t, run(whole))
	killEverywhere(t, before, run, func(t *testing.T, disk *vfs.FS) {
		dt.WantSound(t, disk, last+2)
		dt.Must(t, run(disk))
		wantSame(t, "a second run", dt.Read(t, whole), disk)
	})
}

func TestCollectBesideTheWriter(t *testing.T) {
	fsys := mixed.written(t, last).Mount(t)
	r, err := mixed.open(t.Context(), fsys, last)
	dt.Must(t, err)
	for input := last + 1; input < last+12; input++ {
		_, err := admin.Collect(t.Context(), fsys, 1+input%3, &admin.CollectOptions{Apply: true})
		dt.Must(t, err)
		dt.Must(t, r.step(t.Context()))
		wantClean(t, fsys, int64(input), mixed.model(input))
	}
	dt.Must(t, r.close(t.Context()))
}
