package integrity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/holdfast/holdfast/internal/parity"
	"github.com/holdfast/holdfast/vfs"
)

// guardOrMend is guard, with a file's parity to fall back on. That is fetched
// only for a file which fails its checksum, or has none.
func (l *layer) guardOrMend(ctx context.Context, e *evidence, req vfs.OpenRequest) (vfs.Object, error) {
	object, err := l.guard(ctx, e, req)
	switch {
	case err == nil && object.Info().Verified:
		return &mendingObject{Object: object, layer: l, evidence: e}, nil
	case err != nil && !isDamage(err) && !errors.Is(err, ErrUnverified):
		return nil, err
	}
	mended, mendErr := l.openMended(ctx, e)
	if mendErr != nil {
		return nil, errors.Join(err, mendErr)
	} else if mended == nil {
		return object, err
	}
	return &mendingObject{Object: e.object, layer: l, evidence: e, mended: mended}, nil
}

func isDamage(err error) bool { return errors.Is(err, vfs.ErrCorrupt) || isBadSector(err) }

// A mendingObject turns to the parity at the first bad block, and stays with it.
type mendingObject struct {
	vfs.Object
	layer    *layer
	evidence *evidence

	mu     sync.Mutex
	mended vfs.Object
}

func (o *mendingObject) current() vfs.Object {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.mended != nil {
		return o.mended
	}
	return o.Object
}

func (o *mendingObject) Info() vfs.Info { return o.current().Info() }

func (o *mendingObject) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	object := o.current()
	body, err := object.Read(ctx, r)
	if object != o.Object {
		return body, err
	} else if err != nil {
		return o.mend(ctx, r, err)
	}
	return &mendingStream{ReadCloser: body, ctx: ctx, object: o, left: r}, nil
}

// mend streams from the parity what has failed with cause, or returns that.
func (o *mendingObject) mend(ctx context.Context, r vfs.Range, cause error) (io.ReadCloser, error) {
	if !isDamage(cause) {
		return nil, cause
	}
	if o.current() == o.Object {
		// Not under the lock, for which the reads of sound blocks would wait.
		mended, err := o.layer.openMended(ctx, o.evidence)
		if err != nil {
			return nil, errors.Join(cause, err)
		} else if mended == nil {
			return nil, cause
		}
		o.adopt(mended)
	}
	return o.current().Read(ctx, r)
}

// adopt turns to mended, unless another read has opened the parity first.
func (o *mendingObject) adopt(mended vfs.Object) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.mended != nil {
		_ = mended.Close()
		return
	}
	o.mended = mended
}

func (o *mendingObject) Close() error {
	if current := o.current(); current != o.Object {
		_ = current.Close()
	}
	return o.Object.Close()
}

type mendingStream struct {
	io.ReadCloser
	ctx    context.Context
	object *mendingObject // nil once it has been tried
	left   vfs.Range
}

func (s *mendingStream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	s.left = vfs.Range{Offset: s.left.Offset + int64(n), Length: s.left.Length - int64(n)}
	if err == nil || s.object == nil || s.left.Length == 0 {
		return n, err
	}
	body, err := s.object.mend(s.ctx, s.left, err)
	s.object = nil
	if err != nil {
		return n, err
	}
	_ = s.Close()
	s.ReadCloser = body
	if n > 0 {
		return n, nil
	}
	return body.Read(p)
}

// openMended returns a file as its parity describes it, or nil if it has none to
// go by. Closing the result leaves e's object open.
func (l *layer) openMended(ctx context.Context, e *evidence) (vfs.Object, error) {
	p, err := l.openParity(ctx, e.name)
	if err != nil {
		return nil, err
	}
	usable, err := p.decides(ctx, e)
	byHadoop := p.File != nil && e.hadoopDecides() && e.hadoop.sizeFault(p.Size) == ""
	if !usable && !byHadoop {
		p.close()
		return nil, err
	}
	object := &mendedObject{layer: l, evidence: e, parity: p, data: &salvage{source: source{ctx, e.object}}}
	object.reader = p.Reader(object.data)
	if byHadoop {
		return &verifiedObject{Object: object, name: e.name, sums: e.hadoop}, nil
	}
	return object, nil
}

// A mendedObject checks each cell against the parity's own sums, and rebuilds those that fail.
type mendedObject struct {
	layer    *layer
	evidence *evidence
	parity   parityFile

	mu     sync.Mutex
	data   *salvage
	reader *parity.Reader
	warned bool
}

func (o *mendedObject) Info() vfs.Info {
	info := o.evidence.info
	info.Size, info.Verified = o.parity.Size, true
	return info
}

func (o *mendedObject) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	return &mendedStream{ctx: ctx, object: o, left: r}, nil
}

func (o *mendedObject) Close() error {
	o.parity.close()
	return nil
}

func (o *mendedObject) fill(ctx context.Context, p []byte, offset int64) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.data.ctx, o.parity.stored.ctx = ctx, ctx // each read brings its own
	e := o.evidence
	_, err := o.reader.ReadAt(p, offset)
	if lost, ok := errors.AsType[*parity.LostError](err); ok {
		reason := fmt.Sprintf("%s are damaged beyond what its parity can mend", lost.Spans)
		if failure := cmp.Or(o.data.failure, o.parity.stored.failure); failure != nil {
			return fmt.Errorf("%s: %w", reason, failure) // not ErrCorrupt, since the disk may come back
		}
		return e.corrupt(reason)
	}
	damaged := o.reader.Mended() || o.data.failure != nil || e.info.Size != o.parity.Size
	if warn := o.layer.opts.Warn; err == nil && damaged && !o.warned && warn != nil {
		o.warned = true
		warn(Warning{Name: e.name, Mended: true, Problem: "it is damaged, and was mended from its parity for this read"})
	}
	return err
}

// mendWindow is how much a mended read, or a heal, asks for at once.
const mendWindow = 4 << 20

type mendedStream struct {
	ctx    context.Context
	object *mendedObject
	left   vfs.Range // not yet in buffer
	buffer []byte
	ready  []byte
}

func (s *mendedStream) Read(p []byte) (int, error) {
	if len(s.ready) == 0 {
		if s.left.Length == 0 {
			return 0, io.EOF
		} else if s.buffer == nil {
			s.buffer = make([]byte, min(s.left.Length, mendWindow))
		}
		length := min(s.left.Length, mendWindow)
		if err := s.object.fill(s.ctx, s.buffer[:length], s.left.Offset); err != nil {
			return 0, err
		}
		s.ready, s.left = s.buffer[:length], vfs.Range{Offset: s.left.Offset + length, Length: s.left.Length - length}
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}

func (s *mendedStream) Close() error { return nil }
