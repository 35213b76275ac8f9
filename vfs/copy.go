package vfs

import (
	"cmp"
	"io"
	"sync"
)

// 256 KiB stays in a core's cache between the read, the hashes and the write.
type copyBuffer [256 << 10]byte

var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

func copyPooled(w io.Writer, r io.Reader) (int64, error) {
	buf := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buf)
	// The wrappers hide WriteTo and ReadFrom, which would bypass the buffer.
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{r}, buf[:])
}

// overlapFrom is the length from which a copy repays a second goroutine.
const overlapFrom = 4 << 20

// A relay copies with fill and drain running at once. The end that the caller
// supplied stays on the caller's goroutine.
type relay struct {
	buffers    [4]*copyBuffer
	free, full chan []byte // each has room for all the buffers
	other      sync.WaitGroup

	written           int64
	readErr, writeErr error
}

func newRelay() *relay {
	r := &relay{}
	r.free, r.full = make(chan []byte, len(r.buffers)), make(chan []byte, len(r.buffers))
	for i := range r.buffers {
		r.buffers[i] = copyBuffers.Get().(*copyBuffer)
		r.free <- r.buffers[i][:]
	}
	return r
}

func (r *relay) fill(from io.Reader) {
	defer close(r.full)
	for buf := range r.free {
		n, err := from.Read(buf[:cap(buf)])
		if r.full <- buf[:n]; err != nil {
			if err != io.EOF {
				r.readErr = err
			}
			return
		}
	}
}

func (r *relay) drain(to io.Writer) {
	defer close(r.free)
	for buf := range r.full {
		if len(buf) > 0 {
			n, err := to.Write(buf)
			if r.written += int64(n); err != nil || n < len(buf) {
				r.writeErr = cmp.Or(err, io.ErrShortWrite)
				return
			}
		}
		r.free <- buf
	}
}

// result waits for the other goroutine. A failed write comes first in the stream.
func (r *relay) result() (int64, error) {
	r.other.Wait()
	return r.written, cmp.Or(r.writeErr, r.readErr)
}

// close waits too, in case the caller's end has panicked.
func (r *relay) close() {
	r.other.Wait()
	for _, buf := range r.buffers {
		copyBuffers.Put(buf)
	}
}
