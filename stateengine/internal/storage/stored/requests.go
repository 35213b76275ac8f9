package stored

import (
	"context"
	"io"
	"iter"
	"sync/atomic"

	"github.com/holdfast/holdfast/vfs"
)

// keysPerRequest is how many names S3 lists, or deletes, in one request.
const keysPerRequest = 1000

// Requests counts calls to a storage as the requests that S3 would bill for them,
// whether or not they succeed. It does not see what a backend adds: retries, the
// parts of a large upload, and its checks of a server or of a new folder.
type Requests struct {
	Puts, Gets, Heads, Lists, Deletes atomic.Int64
	BytesUp, BytesDown                atomic.Int64
}

// Counting returns the bare storage beneath fsys, with its requests added to r.
// It goes under [Protect], so that parity is counted too.
func (r *Requests) Counting(fsys *vfs.FS) *vfs.FS {
	if p, ok := fsys.Backend().(*protected); ok {
		fsys = p.bare
	}
	return fsys.Layer(func(inner vfs.Backend) vfs.Backend {
		return &counted{Backend: inner, uncounted: fsys, requests: r}
	})
}

// counted is no hook of [vfs.FS.Observe], because that reports an open apart from
// the read that it brings, and a removal name by name.
type counted struct {
	vfs.Backend
	uncounted *vfs.FS
	requests  *Requests
}

func (c *counted) Stat(ctx context.Context, name string) (vfs.Info, error) {
	c.requests.Heads.Add(1)
	return c.Backend.Stat(ctx, name)
}

func (c *counted) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	return func(yield func(vfs.Info, error) bool) {
		c.requests.Lists.Add(1)
		inPage := 0
		for info, err := range c.Backend.List(ctx, dir, opts) {
			if inPage == keysPerRequest {
				c.requests.Lists.Add(1)
				inPage = 0
			}
			inPage++
			if !yield(info, err) {
				return
			}
		}
	}
}

func (c *counted) Remove(ctx context.Context, req vfs.RemoveRequest) error {
	c.requests.Deletes.Add(int64((len(req.Files) + keysPerRequest - 1) / keysPerRequest))
	c.requests.Lists.Add(int64(len(req.Folders))) // an object store looks for each one's marker
	return c.Backend.Remove(ctx, req)
}

func (c *counted) Sweep(ctx context.Context, req vfs.SweepRequest) (int, error) {
	c.requests.Lists.Add(2) // of the objects, and of the unfinished uploads
	return c.Backend.Sweep(ctx, req)
}

func (c *counted) Create(ctx context.Context, req vfs.CreateRequest) (vfs.Upload, error) {
	upload, err := c.Backend.Create(ctx, req)
	if err != nil {
		return nil, err
	}
	return &countedUpload{Upload: upload, requests: c.requests}, nil
}

// A countedUpload counts at its commit, since a small file that is discarded was never sent.
type countedUpload struct {
	vfs.Upload
	requests *Requests
	size     int64
}

func (u *countedUpload) Write(p []byte) (int, error) {
	n, err := u.Upload.Write(p)
	u.size += int64(n)
	return n, err
}

func (u *countedUpload) Commit(ctx context.Context) error {
	u.requests.Puts.Add(1)
	u.requests.BytesUp.Add(u.size)
	return u.Upload.Commit(ctx)
}

func (c *counted) Open(ctx context.Context, req vfs.OpenRequest) (vfs.Object, error) {
	bringsBytes := req.First.Length != 0
	if bringsBytes {
		c.requests.Gets.Add(1)
	} else {
		c.requests.Heads.Add(1)
	}
	inner, err := c.Backend.Open(ctx, req)
	if err != nil {
		return nil, err
	}
	object := &countedObject{Object: inner, requests: c.requests, first: req.First}
	object.holdsFirst.Store(bringsBytes)
	return object, nil
}

type countedObject struct {
	vfs.Object
	requests   *Requests
	first      vfs.Range
	holdsFirst atomic.Bool // the reply that opened the file has not been read
}

func (o *countedObject) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	isFirst := r.Offset == o.first.Offset && (o.first.Length < 0 || r.Length <= o.first.Length)
	cameWithOpen := isFirst && o.holdsFirst.Swap(false)
	if !cameWithOpen {
		o.requests.Gets.Add(1)
	}
	body, err := o.Object.Read(ctx, r)
	if err != nil {
		return nil, err
	}
	return countedBody{body, o.requests}, nil
}

type countedBody struct {
	io.ReadCloser
	requests *Requests
}

func (b countedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.requests.BytesDown.Add(int64(n))
	return n, err
}
