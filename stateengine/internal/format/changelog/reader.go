package changelog

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/codec"
)

// A Reader reads one file. Wrong bytes give format.ErrMalformed; an error of
// the underlying reader is handed on as it is.
type Reader struct {
	z      *codec.Reader
	header Header
	limits *limit.Set

	pooled     *[bufferSize]byte
	buf        []byte
	start, end int   // the unread part of buf
	readErr    error // from z, io.EOF included

	records    int64
	ifNotPlain error // replaces any fault in a file that may not be version 1 after all
	err        error
}

// NewReader opens a changelog of any version. A later one is format.ErrNewer,
// here or, if its first megabyte also reads as version 1, from Next.
func NewReader(r io.Reader, limits *limit.Set) (*Reader, error) {
	log, err := NewPlainReader(r, limits)
	if err != nil {
		return nil, err
	}
	if err := log.readHeader(); err != nil {
		_ = log.Close() // cannot fail
		return nil, err
	}
	return log, nil
}

// NewPlainReader opens a file that is known to have no header, as a delta or a
// snapshot is.
func NewPlainReader(r io.Reader, limits *limit.Set) (*Reader, error) {
	z, err := codec.NewReader(r, limits)
	if err != nil {
		return nil, err
	}
	pooled := buffers.Get().(*[bufferSize]byte)
	return &Reader{z: z, limits: limits, pooled: pooled, buf: pooled[:]}, nil
}

// Header returns the header of the file. It stays valid after Close.
func (r *Reader) Header() Header { return r.header }

// Codec returns the compression of the file.
func (r *Reader) Codec() codec.Codec { return r.z.Codec() }

// MissingEndBlock reports, after io.EOF, that every record and the end mark
// were there, but lz4's own end block was not. Spark accepts such a file.
func (r *Reader) MissingEndBlock() bool { return r.z.MissingEndBlock() }

// Next returns the next record, whose slices are valid until the next call of
// Next or Close. It returns io.EOF once it has seen the end mark and the end of
// the underlying reader, with nothing between them. Test for that with
// format.IsEnd, as the underlying reader's error may wrap io.EOF.
func (r *Reader) Next() (rec Record, err error) {
	for r.err == nil {
		size, err := parseRecord(r.buf[r.start:r.end], r.header.Typed, &rec)
		r.start += size
		switch {
		case err == nil && size > 0:
			if r.isPastLimits(&rec) {
				r.err = r.checkLengths(int64(len(rec.Key)), int64(len(rec.Value)))
				break
			}
			r.records++
			return rec, nil
		case format.IsEnd(err):
			r.err = r.finish()
		case r.isNewerRecord(err):
			r.err = format.Newerf("record %d: %v", r.records+1, err)
		case err != nil:
			r.err = r.faultf("record %d: %v", r.records+1, err)
		case r.readErr == nil:
			r.err = r.admitUnfinished()
			if r.err == nil {
				r.fill()
			}
		case !format.IsEnd(r.readErr):
			r.err = r.readErr
		case r.start == r.end:
			r.err = r.faultf("cut short: no end mark after %d records", r.records)
		default:
			r.err = r.faultf("cut short in record %d", r.records+1)
		}
	}
	return Record{}, r.err
}

// NextBatch is Next for as many records as are at hand and fit in batch, which is
// not empty. It returns how many, which is 0 only with an error.
func (r *Reader) NextBatch(batch []Record) (n int, err error) {
	batch[0], err = r.Next()
	if err != nil {
		return 0, err
	}
	// Whatever is not a whole and sound record is left for Next to deal with.
	for n = 1; n < len(batch); n++ {
		rec := &batch[n]
		size, err := parseRecord(r.buf[r.start:r.end], r.header.Typed, rec)
		if err != nil || size == 0 || r.isPastLimits(rec) {
			break
		}
		r.start += size
		r.records++
	}
	return n, nil
}

// ReadAhead is [codec.Reader.ReadAhead].
func (r *Reader) ReadAhead() { r.z.ReadAhead() }

func (r *Reader) isPastLimits(rec *Record) bool {
	return int64(len(rec.Key)) > r.limits.Key.Max || int64(len(rec.Value)) > r.limits.Value.Max
}

// isNewerRecord reports whether a record of an unknown type is as its writer meant
// it. Of the codecs, only lz4 has checksums that show that.
func (r *Reader) isNewerRecord(err error) bool {
	_, unknown := errors.AsType[unknownTypeError](err)
	return unknown && r.Codec() == codec.LZ4
}

func (r *Reader) checkLengths(key, value int64) error {
	if err := cmp.Or(r.limits.Key.Check(key), r.limits.Value.Check(value)); err != nil {
		return fmt.Errorf("record %d: %w", r.records+1, err)
	}
	return nil
}

// admitUnfinished refuses a record that is past a limit before it is buffered.
func (r *Reader) admitUnfinished() error {
	key, value := declaredLengths(r.buf[r.start:r.end], r.header.Typed)
	over := r.checkLengths(key, value)
	if over == nil {
		return nil
	}
	left := min(key+value, limit.Probe) - int64(r.end-r.start)
	for n := 0; left > 0 && r.readErr == nil; left -= int64(n) {
		n, r.readErr = r.z.Read(r.buf)
	}
	switch {
	case left <= 0:
		return over
	case format.IsEnd(r.readErr):
		return r.faultf("cut short in %v", over)
	}
	return r.readErr
}

func (r *Reader) finish() error {
	rest, err := r.peek(1)
	switch {
	case err != nil:
		return err
	case len(rest) > 0:
		return r.faultf("data follows the end mark, after %d records", r.records)
	}
	return io.EOF
}

func (r *Reader) faultf(reason string, args ...any) error {
	if r.ifNotPlain != nil {
		return r.ifNotPlain
	}
	return format.Malformedf(reason, args...)
}

// peek returns at least n unread bytes, or fewer if the file ends cleanly first.
func (r *Reader) peek(n int) ([]byte, error) {
	for r.end-r.start < n && r.readErr == nil {
		r.fill()
	}
	if r.end-r.start < n && !format.IsEnd(r.readErr) {
		return nil, r.readErr
	}
	return r.buf[r.start:r.end], nil
}

// fill reads once, leaving the codec room to decode a block in place. The
// buffer grows with the bytes that arrive, never by a stored length.
func (r *Reader) fill() {
	if r.start > 0 {
		r.end = copy(r.buf, r.buf[r.start:r.end])
		r.start = 0
	}
	if len(r.buf)-r.end < codec.BlockSize {
		grown := make([]byte, 2*len(r.buf))
		copy(grown, r.buf[:r.end])
		r.buf = grown
	}
	var n int
	n, r.readErr = r.z.Read(r.buf[r.end:])
	r.end += n
}

// Close releases the buffers. It does not close the underlying reader.
func (r *Reader) Close() error {
	if r.pooled != nil {
		buffers.Put(r.pooled)
		r.pooled, r.buf, r.err = nil, nil, errClosed
	}
	return r.z.Close()
}
