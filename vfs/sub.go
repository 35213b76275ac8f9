package vfs

import (
	"context"
	"errors"
	"io"
	"iter"
	"strings"
)

// Sub returns a view of a folder, which need not exist. Its Close does nothing.
func (fsys *FS) Sub(dir string) (*FS, error) {
	if err := checkDir(dir); err != nil {
		return nil, pathError(OpOpen, dir, err)
	}
	if dir == "." {
		return &FS{view{fsys.backend}}, nil
	}
	return &FS{&sub{view{fsys.backend}, dir + "/"}}, nil
}

// A view borrows a storage, and leaves it to the owner to close it.
type view struct{ Backend }

func (view) Close() error { return nil }

type sub struct {
	view
	prefix string
}

func (s *sub) outer(name string) string {
	if name == "." {
		return strings.TrimSuffix(s.prefix, "/")
	}
	return s.prefix + name
}

func (s *sub) allOuter(names []string) []string {
	outer := make([]string, len(names))
	for i, name := range names {
		outer[i] = s.outer(name)
	}
	return outer
}

func (s *sub) inner(info Info) Info {
	info.Name = strings.TrimPrefix(info.Name, s.prefix)
	return info
}

// innerError keeps a CorruptError's name relative to the FS that returns it.
func (s *sub) innerError(err error) error {
	if corrupt, ok := errors.AsType[*CorruptError](err); ok {
		return &CorruptError{Name: strings.TrimPrefix(corrupt.Name, s.prefix), Reason: corrupt.Reason}
	}
	return err
}

func (s *sub) Create(ctx context.Context, req CreateRequest) (Upload, error) {
	req.Name = s.outer(req.Name)
	upload, err := s.Backend.Create(ctx, req)
	if err != nil {
		return nil, err
	}
	return subUpload{upload, s}, nil
}

func (s *sub) Open(ctx context.Context, req OpenRequest) (Object, error) {
	req.Name = s.outer(req.Name)
	object, err := s.Backend.Open(ctx, req)
	if err != nil {
		return nil, s.innerError(err)
	}
	return subObject{object, s}, nil
}

func (s *sub) Stat(ctx context.Context, name string) (Info, error) {
	info, err := s.Backend.Stat(ctx, s.outer(name))
	return s.inner(info), err
}

func (s *sub) List(ctx context.Context, dir string, opts ListOptions) iter.Seq2[Info, error] {
	if opts.StartAfter != "" {
		opts.StartAfter = s.prefix + opts.StartAfter
	}
	return func(yield func(Info, error) bool) {
		for info, err := range s.Backend.List(ctx, s.outer(dir), opts) {
			if !yield(s.inner(info), err) {
				return
			}
		}
	}
}

func (s *sub) Remove(ctx context.Context, req RemoveRequest) error {
	req.Files, req.Folders = s.allOuter(req.Files), s.allOuter(req.Folders)
	return s.Backend.Remove(ctx, req)
}

func (s *sub) Sweep(ctx context.Context, req SweepRequest) (int, error) {
	req.Dir = s.outer(req.Dir)
	return s.Backend.Sweep(ctx, req)
}

type subUpload struct {
	Upload
	sub *sub
}

func (u subUpload) Commit(ctx context.Context) error {
	err := u.Upload.Commit(ctx)
	if _, refused := err.(*CorruptError); refused { //nolint:errorlint // whatever wraps one states the outcome, and must stay
		return u.sub.innerError(err)
	}
	return err
}

type subObject struct {
	Object
	sub *sub
}

func (o subObject) Info() Info { return o.sub.inner(o.Object.Info()) }

func (o subObject) Read(ctx context.Context, r Range) (io.ReadCloser, error) {
	body, err := o.Object.Read(ctx, r)
	if err != nil {
		return nil, o.sub.innerError(err)
	}
	return subStream{body, o.sub}, nil
}

type subStream struct {
	io.ReadCloser
	sub *sub
}

func (s subStream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	return n, s.sub.innerError(err)
}
