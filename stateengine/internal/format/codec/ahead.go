package codec

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// portionsAhead bounds the memory of a Reader that reads ahead.
const portionsAhead = 4

// A portion is some plain bytes of a stream, and the error that follows them, if any.
type portion struct {
	space [pieceSize]byte
	plain []byte
	err   error
}

var portions = sync.Pool{New: func() any { return new(portion) }}

// readingAhead counts the Readers that have a goroutine. Once every core has one,
// more would only cost memory.
var readingAhead atomic.Int64

// ahead is the goroutine of a Reader, and the portions that go back and forth.
type ahead struct {
	empty, full chan *portion // either has room for all
	stop        chan struct{}
	current     *portion
}

// ReadAhead has another core, if one is free, read and decompress the rest of the
// stream while the caller uses it. That pays for a long one. The underlying reader
// is then in use until Read has returned an error, or until Close.
func (z *Reader) ReadAhead() {
	if z.ahead != nil || z.err != nil {
		return
	}
	cores, readers := int64(runtime.GOMAXPROCS(0)), readingAhead.Add(1)
	if cores == 1 || readers > cores {
		readingAhead.Add(-1)
		return
	}
	z.ahead = &ahead{
		empty: make(chan *portion, portionsAhead), full: make(chan *portion, portionsAhead),
		stop: make(chan struct{}), current: portions.Get().(*portion),
	}
	for range portionsAhead - 1 {
		z.ahead.empty <- portions.Get().(*portion)
	}
	go z.ahead.run(z)
}

func (a *ahead) run(z *Reader) {
	defer close(a.full)
	defer readingAhead.Add(-1)
	for err := error(nil); err == nil; {
		select {
		case p := <-a.empty:
			err = a.fill(p, z)
			a.full <- p
		case <-a.stop:
			return
		}
	}
}

// fill decodes into p for as long as a whole block fits.
func (a *ahead) fill(p *portion, z *Reader) error {
	for p.err == nil && len(p.space)-len(p.plain) >= BlockSize {
		select {
		case <-a.stop: // so that Close waits for one read at most
			return errClosed
		default:
		}
		var n int
		n, p.err = z.decode(p.space[len(p.plain):])
		p.plain = p.space[:len(p.plain)+n]
	}
	return p.err
}

func (a *ahead) read(dst []byte) (int, error) {
	for len(a.current.plain) == 0 {
		if a.current.err != nil {
			return 0, a.current.err
		}
		a.empty <- a.current
		a.current = <-a.full
	}
	n := copy(dst, a.current.plain)
	a.current.plain = a.current.plain[n:]
	return n, nil
}

// close returns once the goroutine has ended.
func (a *ahead) close() {
	close(a.stop)
	a.current.free()
	for p := range a.full {
		p.free()
	}
	close(a.empty)
	for p := range a.empty {
		p.free()
	}
}

func (p *portion) free() {
	p.plain, p.err = nil, nil
	portions.Put(p)
}
