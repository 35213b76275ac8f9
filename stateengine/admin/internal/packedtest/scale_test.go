package packedtest_test

import (
	"context"
	"io"
	"strconv"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// wide returns a checkpoint in which each batch changes a few keys.
func wide(t testing.TB, opts checkpoint.Options, batches int) *vfs.FS {
	fsys, store := mem.New(nil), checkpoint.Store{}
	c, err := checkpoint.Open(t.Context(), fsys, []checkpoint.Store{store}, &opts)
	dt.Must(t, err)
	for n := range batches {
		plan := func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{strconv.Itoa(n)}, nil }
		batch, err := c.Begin(t.Context(), plan)
		dt.Must(t, err)
		for i := range 10 {
			key := []byte(strconv.Itoa((10*n + i) % 5000))
			txn, err := batch.TxnFor(t.Context(), store, key)
			dt.Must(t, err)
			dt.Must(t, txn.Put(key, []byte(strconv.Itoa(n))))
		}
		dt.Must(t, batch.Commit(t.Context()))
	}
	dt.Must(t, c.Close(t.Context()))
	return fsys
}

var readings = map[string]func(context.Context, *vfs.FS) error{
	"verify": func(ctx context.Context, fsys *vfs.FS) error {
		_, err := admin.Verify(ctx, fsys, nil)
		return err
	},
	"quick": func(ctx context.Context, fsys *vfs.FS) error {
		_, err := admin.Verify(ctx, fsys, &admin.VerifyOptions{Quick: true})
		return err
	},
	"inspect": func(ctx context.Context, fsys *vfs.FS) error {
		_, err := admin.Inspect(ctx, fsys, nil)
		return err
	},
	"dump": func(ctx context.Context, fsys *vfs.FS) error { return admin.Dump(ctx, fsys, io.Discard, nil) },
}

func TestNoReadingMakesARequestForEachStoreAndCommit(t *testing.T) {
	const partitions, batches = 50, 60
	disk := wide(t, checkpoint.Options{Partitions: partitions}, batches)
	for name, read := range readings {
		fsys, script := faultfs.Wrap(disk)
		dt.Must(t, read(t.Context(), fsys))
		if got, most := script.Calls(faultfs.Open, faultfs.List, faultfs.Stat), 4*batches+2*partitions; got < batches || got > most {
			t.Errorf("%s makes %d requests, want %d at most", name, got, most)
		}
	}
}

func BenchmarkReadingsOf200Partitions(b *testing.B) {
	for history, opts := range map[string]checkpoint.Options{
		"retained": {Partitions: 200, KeepBatches: -1},
		"expired":  {Partitions: 200, Options: stateengine.Options{SnapshotEvery: 4000}}, // so that no commit can go
	} {
		for _, batches := range []int{750, 3000} {
			b.Run(history+"/"+strconv.Itoa(batches), func(b *testing.B) { benchmarkReadings(b, wide(b, opts, batches)) })
		}
	}
}

func benchmarkReadings(b *testing.B, disk *vfs.FS) {
	for name, read := range readings {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			fsys, script := faultfs.Wrap(disk)
			for b.Loop() {
				dt.Must(b, read(b.Context(), fsys))
			}
			b.ReportMetric(float64(script.Calls(faultfs.Open, faultfs.List, faultfs.Stat))/float64(b.N), "requests/op")
		})
	}
}
