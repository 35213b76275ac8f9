package faultfs

import (
	"context"
	"io"
	"iter"
	"slices"

	"github.com/holdfast/holdfast/vfs"
)

type backend struct {
	inner  vfs.Backend
	script *Script
}

// Capabilities are a remote storage's, since any call may be held.
func (b *backend) Capabilities() vfs.Capabilities {
	capabilities := b.inner.Capabilities()
	capabilities.Mounted, capabilities.RepeatCommit = false, true
	return capabilities
}

func (b *backend) Close() error {
	b.script.end(vfs.ErrClosed)
	return nil
}

func (b *backend) Stat(ctx context.Context, name string) (info vfs.Info, err error) {
	err = b.script.run(ctx, Call{Op: Stat, Name: name}, func(ctx context.Context, _ effect) (err error) {
		info, err = b.inner.Stat(ctx, name)
		return err
	})
	if err != nil {
		return vfs.Info{}, err
	}
	return info, nil
}

// List takes the whole listing at once, so that a held reply is a stale one.
func (b *backend) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	return func(yield func(vfs.Info, error) bool) {
		var infos []vfs.Info
		var last error
		err := b.script.run(ctx, Call{Op: List, Name: dir}, func(ctx context.Context, e effect) error {
			for info, err := range b.inner.List(ctx, dir, opts) {
				if e.kind == cut && int64(len(infos)) >= e.at {
					err = e.err
				}
				if last = err; err != nil {
					break
				}
				infos = append(infos, info)
			}
			return nil
		})
		for _, info := range infos {
			if err == nil {
				err = b.script.dead()
			}
			if err == nil {
				err = ctx.Err()
			}
			if err == nil && !yield(info, nil) {
				return
			}
		}
		if err == nil {
			err = last
		}
		if err != nil {
			yield(vfs.Info{}, err)
		}
	}
}

// Remove makes a call for each name, so that a fault can strike within a batch.
func (b *backend) Remove(ctx context.Context, req vfs.RemoveRequest) error {
	remove := func(name string, files, folders []string) error {
		one := req
		one.Files, one.Folders = files, folders
		return b.script.run(ctx, Call{Op: Remove, Name: name}, func(ctx context.Context, _ effect) error {
			return b.inner.Remove(ctx, one)
		})
	}
	for _, file := range req.Files {
		if err := remove(file, []string{file}, nil); err != nil {
			return err
		}
	}
	for _, folder := range req.Folders {
		if err := remove(folder+"/", nil, []string{folder}); err != nil {
			return err
		}
	}
	return nil
}

func (b *backend) Sweep(ctx context.Context, req vfs.SweepRequest) (removed int, err error) {
	err = b.script.run(ctx, Call{Op: Sweep, Name: req.Dir}, func(ctx context.Context, _ effect) (err error) {
		removed, err = b.inner.Sweep(ctx, req)
		return err
	})
	return removed, err
}

func (b *backend) Create(ctx context.Context, req vfs.CreateRequest) (vfs.Upload, error) {
	if err := b.script.dead(); err != nil {
		return nil, err
	}
	return &upload{backend: b, ctx: ctx, req: req}, nil
}

// An upload reaches the storage only at its commit, as one request that can be
// repeated, altered or held back.
type upload struct {
	*backend
	ctx  context.Context // of Create
	req  vfs.CreateRequest
	data []byte
}

func (u *upload) Write(p []byte) (int, error) {
	call := Call{Write, u.req.Name, vfs.Range{Offset: int64(len(u.data)), Length: int64(len(p))}}
	if err := u.script.run(u.ctx, call, func(context.Context, effect) error { return nil }); err != nil {
		return 0, err
	}
	u.data = append(u.data, p...)
	return len(p), nil
}

func (u *upload) Commit(ctx context.Context) error {
	stamp := *u.req.Stamp
	call := Call{Create, u.req.Name, vfs.Range{Length: int64(len(u.data))}}
	return u.script.run(ctx, call, func(ctx context.Context, e effect) error {
		req, data, stamp := u.req, u.data, stamp
		if req.Stamp = &stamp; e.kind == flip {
			req.KeepStamp, data = true, slices.Clone(data)
			data[e.at] ^= 1
		}
		return publish(ctx, u.inner, req, data)
	})
}

func (u *upload) Close() error { return nil }

func publish(ctx context.Context, storage vfs.Backend, req vfs.CreateRequest, data []byte) error {
	req.Followed = false
	upload, err := storage.Create(ctx, req)
	if err != nil {
		return err
	}
	defer upload.Close()
	if _, err := upload.Write(data); err != nil {
		return err
	}
	return upload.Commit(ctx)
}

func (b *backend) Open(ctx context.Context, req vfs.OpenRequest) (vfs.Object, error) {
	var opened vfs.Object
	err := b.script.run(ctx, Call{Op: Open, Name: req.Name}, func(ctx context.Context, _ effect) error {
		inner, err := b.inner.Open(ctx, req)
		if err == nil {
			opened = &object{inner, b.script, req.Name}
		}
		return err
	})
	return unlessFailed(opened, err)
}

// unlessFailed releases what a call opened, if its caller is not to have it.
func unlessFailed[T io.Closer](opened T, err error) (T, error) {
	var none T
	if err == nil {
		return opened, nil
	}
	if closer := io.Closer(opened); closer != nil {
		_ = closer.Close()
	}
	return none, err
}

type object struct {
	vfs.Object
	script *Script
	name   string
}

func (o *object) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	var opened io.ReadCloser
	err := o.script.run(ctx, Call{Read, o.name, r}, func(ctx context.Context, e effect) error {
		body, err := o.Object.Read(ctx, r)
		if err == nil {
			opened = &stream{body, o.script, e, r.Offset}
		}
		return err
	})
	return unlessFailed(opened, err)
}

type stream struct {
	io.ReadCloser
	script *Script
	effect effect
	offset int64 // in the file
}

func (s *stream) Read(p []byte) (int, error) {
	if err := s.script.dead(); err != nil {
		return 0, err
	}
	ahead := s.effect.at - s.offset
	if s.effect.kind == cut {
		if ahead <= 0 && s.effect.err != nil {
			return 0, s.effect.err
		} else if ahead <= 0 {
			return 0, io.EOF
		}
		p = p[:min(int64(len(p)), ahead)]
	}
	n, err := s.ReadCloser.Read(p)
	if s.effect.kind == flip && 0 <= ahead && ahead < int64(n) {
		p[ahead] ^= 1
	}
	s.offset += int64(n)
	return n, err
}
