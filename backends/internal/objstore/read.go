package objstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"

	"github.com/holdfast/holdfast/vfs"
)

// An object is one version of a file.
type object struct {
	backend *Backend
	key     string
	version string
	info    vfs.Info

	first     vfs.Range
	firstBody atomic.Pointer[Body] // the reply that opened the file, until it is claimed
}

// Open implements [vfs.Backend].
func (b *Backend) Open(ctx context.Context, req vfs.OpenRequest) (vfs.Object, error) {
	o, err := b.open(ctx, req.Name, req.First)
	if err != nil {
		return nil, err
	}
	return o, nil
}

func (b *Backend) open(ctx context.Context, name string, first vfs.Range) (*object, error) {
	key, err := b.Key(name)
	if err != nil {
		return nil, err
	}
	if first.Length > math.MaxInt64-first.Offset {
		first.Length = -1
	}
	o := &object{backend: b, key: key, first: first}
	attrs, err := o.find(ctx)
	switch {
	case err != nil:
		err = b.explain(ctx, err)
	case attrs.Folder || b.temporary(name):
		err = vfs.ErrNotExist
	case attrs.Version == "" || attrs.Size < 0:
		// Some servers send an empty 200 on a connection that has grown old.
		err = Unavailable("the reply does not describe an object")
	}
	if err != nil {
		_ = o.Close()
		return nil, err
	}
	b.SawBucket()
	o.version, o.info = attrs.Version, infoOf(name, attrs)
	return o, nil
}

func (o *object) find(ctx context.Context) (Attrs, error) {
	if o.first.Length != 0 {
		body, err := o.backend.store.Get(ctx, o.key, o.first, "")
		switch {
		case err == nil && body.Offset == o.first.Offset && body.Version != "":
			o.firstBody.Store(body)
			return body.Attrs, nil
		case err == nil:
			// Such as Azurite's reply to a range that starts at the end.
			_ = body.Close()
		case !errors.Is(err, ErrBadRange):
			return Attrs{}, err
		}
	}
	return o.backend.store.Head(ctx, o.key)
}

func (o *object) Info() vfs.Info { return o.info }

func (o *object) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	if r.Offset == o.first.Offset && (o.first.Length < 0 || r.Length <= o.first.Length) {
		if body := o.firstBody.Swap(nil); body != nil {
			return &stream{ctx, body, r.Length}, nil
		}
	}
	body, err := o.backend.store.Get(ctx, o.key, r, o.version)
	if errors.Is(err, ErrBadRange) || errors.Is(err, vfs.ErrNotExist) {
		return nil, fmt.Errorf("%w: it was removed or replaced", vfs.ErrChanged)
	} else if err != nil {
		return nil, o.backend.nameBucket(err)
	}
	// The conditions were sent, but not every server or proxy heeds them.
	switch {
	case body.Version == "" || body.Size < 0:
		err = Unavailable("the reply does not describe an object")
	case body.Version != o.version || body.Size != o.info.Size:
		err = fmt.Errorf("%w: it was replaced", vfs.ErrChanged)
	case body.Offset != r.Offset:
		err = Unavailable("asked for bytes from %d, and was sent them from %d", r.Offset, body.Offset)
	default:
		return &stream{ctx, body, r.Length}, nil
	}
	_ = body.Close()
	return nil, err
}

func (o *object) Close() error {
	if body := o.firstBody.Swap(nil); body != nil {
		_ = body.Close() // an unread reply has nothing to lose
	}
	return nil
}

// A stream is a reply's body, with its errors classified.
type stream struct {
	ctx  context.Context
	body io.ReadCloser
	left int64
}

func (s *stream) Read(p []byte) (int, error) {
	if s.left == 0 {
		return 0, io.EOF
	}
	n, err := s.body.Read(p[:min(int64(len(p)), s.left)])
	s.left -= int64(n)
	if err == nil || s.left == 0 {
		return n, nil
	}
	return n, new(Classifier).NoReply(s.ctx, fmt.Errorf("the reply ended %d bytes early: %w", s.left, err))
}

func (s *stream) Close() error {
	_ = s.body.Close() // what was read is good, however the connection ends
	return nil
}

// Whole reports whether r is all of any file. It is asked for with no Range
// header, which an empty file could not satisfy.
func Whole(r vfs.Range) bool { return r.Offset == 0 && r.Length < 0 }

// Locate sets the body's Offset and Size from its Content-Range header, if it has one.
func (b *Body) Locate(contentRange string) {
	if contentRange == "" {
		return
	}
	var last int64
	if _, err := fmt.Sscanf(contentRange, "bytes %d-%d/%d", &b.Offset, &last, &b.Size); err != nil {
		b.Offset, b.Size = -1, -1
	}
}
