package changelog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync"

	"github.com/holdfast/holdfast/stateengine/internal/format/codec"
)

// bufferSize holds the longest header, and several codec blocks.
const bufferSize = 4 * codec.BlockSize

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

var errClosed = errors.New("changelog: closed")

// A Writer writes one file. After an error from the underlying writer, every
// call returns that error.
type Writer struct {
	z      codec.Writer
	typed  bool
	pooled *[bufferSize]byte
	buf    []byte
	err    error
}

// NewWriter starts a file, and may write its first blocks.
func NewWriter(w io.Writer, c codec.Codec, h Header) (*Writer, error) {
	if c != codec.LZ4 || !h.HasLineage {
		h.Memo = nil
	}
	pooled := buffers.Get().(*[bufferSize]byte)
	buf, err := startHeader(w, pooled[:0], h)
	if err != nil {
		buffers.Put(pooled)
		return nil, err
	}
	return &Writer{z: codec.NewWriter(w, c), typed: h.Typed, pooled: pooled, buf: buf}, nil
}

// startHeader writes a header as far as its Memo has it compressed, and returns the rest in buf.
func startHeader(w io.Writer, buf []byte, h Header) ([]byte, error) {
	stretches, rest, err := h.Memo.cut(h.Lineage)
	if err != nil {
		return nil, err
	}
	elsewhere := 0
	for _, s := range stretches {
		elsewhere += s.plainSize
	}
	h.Lineage = rest
	buf, err = appendHeader(buf, h, elsewhere)
	if err != nil || len(stretches) == 0 {
		return buf, err
	}

	const opening = headerSize + 2 + len("[")
	stored := codec.AppendLZ4(buf[len(buf):], buf[:opening]) // in the room after the header
	for _, s := range stretches {
		stored = append(stored, s.stored...)
	}
	_, err = w.Write(stored)
	return append(buf[:0], buf[opening:]...), err
}

func appendHeader(dst []byte, h Header, elsewhere int) ([]byte, error) {
	switch {
	case h.HasLineage && h.Typed:
		return appendLineage(append(dst, headerPrefix+"4"...), h.Lineage, elsewhere)
	case h.HasLineage:
		return appendLineage(append(dst, headerPrefix+"3"...), h.Lineage, elsewhere)
	case len(h.Lineage) > 0:
		return nil, errors.New("changelog: a lineage was given without HasLineage")
	case h.Typed:
		return append(dst, headerPrefix+"2"...), nil
	}
	return dst, nil
}

// Append adds a record, ignoring the value of a Delete. A record that is
// refused leaves the file as it was.
func (w *Writer) Append(op Op, key, value []byte) error {
	valueLen := uint32(len(value))
	if op == Delete {
		value, valueLen = nil, noLength
	}
	switch {
	case w.err != nil:
		return w.err
	case !op.Valid() || (recordTypes[op].typedOnly && !w.typed):
		return fmt.Errorf("changelog: this version of the format cannot hold a %s", op)
	case len(key) > math.MaxInt32 || len(value) > math.MaxInt32:
		return fmt.Errorf("changelog: a key of %d bytes with a value of %d is over the limit of 2 GiB for each", len(key), len(value))
	}
	const framing = 1 + 4 + 4 // the tag and two lengths
	tag := recordTypes[op].tag
	if buf := w.buf; bufferSize-len(buf)-framing-len(key) >= len(value) { // the usual record fits in the buffer
		if w.typed {
			buf = append(buf, tag)
		}
		buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(key))), key...)
		w.buf = append(binary.BigEndian.AppendUint32(buf, valueLen), value...)
		return nil
	}
	if w.typed {
		w.write([]byte{tag})
	}
	w.writeLength(uint32(len(key)))
	w.write(key)
	w.writeLength(valueLen)
	w.write(value)
	return w.err
}

func (w *Writer) writeLength(n uint32) {
	var b [4]byte
	binary.BigEndian.PutUint32(b[:], n)
	w.write(b[:])
}

func (w *Writer) write(p []byte) {
	for len(p) > 0 && w.err == nil {
		if len(w.buf) == bufferSize {
			w.flush()
		}
		n := min(len(p), bufferSize-len(w.buf))
		w.buf, p = append(w.buf, p[:n]...), p[n:]
	}
}

// Drain frees some memory of a Writer that will be idle for a while.
func (w *Writer) Drain() error { return w.z.Drain() }

func (w *Writer) flush() {
	if w.err == nil {
		_, w.err = w.z.Write(w.buf)
	}
	w.buf = w.buf[:0]
}

// Close writes the end mark, which makes the file look complete, and ends the
// compressed stream. It does not close the underlying writer. A Writer that is
// dropped without Close leaks nothing.
func (w *Writer) Close() error {
	if w.pooled == nil {
		return w.z.Close()
	}
	if w.typed {
		w.write([]byte{tagEnd})
	} else {
		w.writeLength(noLength)
	}
	w.flush()
	buffers.Put(w.pooled)
	w.pooled, w.buf = nil, nil
	if w.err == nil {
		w.err = errClosed
	}
	return w.z.Close() // repeats any earlier failure
}
