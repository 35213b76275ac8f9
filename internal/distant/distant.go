// Package distant puts a storage far away, for tests and benchmarks.
//
// It delays and counts what is one request to an object store: an open brings
// its first range, and a removal takes many names.
package distant

import (
	"context"
	"io"
	"iter"
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/vfs"
)

// A Link is the way to a storage. The zero value has no delay.
type Link struct {
	// SweepPages is how many requests a sweep takes, 1 by default.
	SweepPages int
	// Requests counts them all.
	Requests atomic.Int64

	latency atomic.Int64
	wire    wire
}

// SetLatency sets what each request takes from now on.
func (l *Link) SetLatency(latency time.Duration) { l.latency.Store(int64(latency)) }

// To returns fsys as it is seen through the link.
func (l *Link) To(fsys *vfs.FS) *vfs.FS {
	return fsys.Layer(func(inner vfs.Backend) vfs.Backend { return &layer{inner, l} })
}

type layer struct {
	vfs.Backend
	*Link
}

func (l *layer) Capabilities() vfs.Capabilities {
	capabilities := l.Backend.Capabilities()
	capabilities.Mounted = false // or the layers above take requests to be free, and overlap none
	return capabilities
}

func (l *layer) request() {
	l.Requests.Add(1)
	time.Sleep(time.Duration(l.latency.Load()))
}

func (l *layer) Stat(ctx context.Context, name string) (vfs.Info, error) {
	l.request()
	return l.Backend.Stat(ctx, name)
}

func (l *layer) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	l.request()
	return l.Backend.List(ctx, dir, opts)
}

func (l *layer) Remove(ctx context.Context, req vfs.RemoveRequest) error {
	l.request()
	return l.Backend.Remove(ctx, req)
}

func (l *layer) Sweep(ctx context.Context, req vfs.SweepRequest) (int, error) {
	for range max(l.SweepPages, 1) {
		l.request()
	}
	return l.Backend.Sweep(ctx, req)
}

func (l *layer) Create(ctx context.Context, req vfs.CreateRequest) (vfs.Upload, error) {
	inner, err := l.Backend.Create(ctx, req)
	if err != nil {
		return nil, err
	}
	return upload{inner, l}, nil
}

type upload struct {
	vfs.Upload
	storage *layer
}

func (u upload) Commit(ctx context.Context) error {
	u.storage.request()
	return u.Upload.Commit(ctx)
}

func (l *layer) Open(ctx context.Context, req vfs.OpenRequest) (vfs.Object, error) {
	l.request()
	inner, err := l.Backend.Open(ctx, req)
	if err != nil {
		return nil, err
	}
	return &object{Object: inner, storage: l, first: req.First}, nil
}

type object struct {
	vfs.Object
	storage *layer
	first   vfs.Range
	claimed atomic.Bool
}

func (o *object) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	brought := r.Offset == o.first.Offset && (o.first.Length < 0 || r.Length <= o.first.Length)
	if !brought || o.claimed.Swap(true) {
		o.storage.request()
	}
	body, err := o.Object.Read(ctx, r)
	if err != nil {
		return nil, err
	}
	return carriedBody{body, &o.storage.wire}, nil
}
