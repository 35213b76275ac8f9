package checkpoint_test

import (
	"context"
	"io"
	"iter"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/vfs"
)

const roundTrip = 50 * time.Millisecond

// distant charges a round trip for what is one request to an object store: an
// open brings its first range, and a removal takes many names.
type distant struct {
	vfs.Backend
	requests atomic.Int64
}

func newDistant() (*distant, *vfs.FS) {
	d := &distant{Backend: mem.New(nil).Backend()}
	return d, vfs.Layer(d)
}

// A cost is how many requests were made, and how many one after another.
type cost struct{ trips, requests int64 }

// costOf is exact in a synctest bubble, where only waiting takes time.
func (d *distant) costOf(work func()) cost {
	began, before := time.Now(), d.requests.Load()
	work()
	return cost{int64(time.Since(began) / roundTrip), d.requests.Load() - before}
}

func (d *distant) request() {
	d.requests.Add(1)
	time.Sleep(roundTrip)
}

func (d *distant) Stat(ctx context.Context, name string) (vfs.Info, error) {
	d.request()
	return d.Backend.Stat(ctx, name)
}

func (d *distant) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	d.request()
	return d.Backend.List(ctx, dir, opts)
}

func (d *distant) Remove(ctx context.Context, names []string) error {
	d.request()
	return d.Backend.Remove(ctx, names)
}

// Sweep lists the whole checkpoint, which takes many pages.
func (d *distant) Sweep(ctx context.Context, dir string, before time.Time) (int, error) {
	for range 20 {
		d.request()
	}
	return d.Backend.Sweep(ctx, dir, before)
}

func (d *distant) Create(ctx context.Context, req vfs.CreateRequest) (vfs.Upload, error) {
	upload, err := d.Backend.Create(ctx, req)
	if err != nil {
		return nil, err
	}
	return distantUpload{upload, d}, nil
}

type distantUpload struct {
	vfs.Upload
	storage *distant
}

func (u distantUpload) Commit(ctx context.Context) error {
	u.storage.request()
	return u.Upload.Commit(ctx)
}

func (d *distant) Open(ctx context.Context, name string, first vfs.Range) (vfs.Object, error) {
	d.request()
	object, err := d.Backend.Open(ctx, name, first)
	if err != nil {
		return nil, err
	}
	return &distantObject{Object: object, storage: d, first: first}, nil
}

type distantObject struct {
	vfs.Object
	storage *distant
	first   vfs.Range
	claimed atomic.Bool
}

func (o *distantObject) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	brought := r.Offset == o.first.Offset && (o.first.Length < 0 || r.Length <= o.first.Length)
	if !brought || o.claimed.Swap(true) {
		o.storage.request()
	}
	return o.Object.Read(ctx, r)
}
