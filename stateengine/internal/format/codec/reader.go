package codec

import (
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
)

const (
	readBufferSize = 128 << 10
	longestMagic   = 8
)

var errClosed = errors.New("codec: stream is closed")

type readBuffers struct {
	stored [readBufferSize]byte
	plain  [64 << 10]byte
}

var readPool = sync.Pool{New: func() any { return new(readBuffers) }}

// A Reader decompresses a stream.
type Reader struct {
	codec   Codec
	src     source
	buffers *readBuffers
	zstd    *zstdReader
	ahead   *ahead // if set, its goroutine is the one that decodes

	scratch         []byte // holds a block that does not fit the caller's buffer
	pending         []byte // the unread part of scratch
	missingEndBlock bool
	err             error
}

// NewReader reads the first bytes of r to find its codec.
func NewReader(r io.Reader, limits *limit.Set) (*Reader, error) {
	buffers := readPool.Get().(*readBuffers)
	z := &Reader{src: source{r: r, buf: buffers.stored[:], bound: limits.Block}, buffers: buffers, scratch: buffers.plain[:]}
	if err := z.start(); err != nil {
		_ = z.Close() // cannot fail
		return nil, err
	}
	return z, nil
}

func (z *Reader) start() error {
	head, err := z.src.peek(longestMagic)
	if err != nil {
		return err
	}
	if z.codec, err = detect(string(head)); err != nil {
		return err
	}
	switch z.codec {
	case Zstd:
		z.zstd, err = newZstdReader(&z.src)
	case Snappy:
		err = readSnappyHeader(&z.src)
	}
	return err
}

func detect(head string) (Codec, error) {
	if head == "" {
		return 0, format.Malformedf("cut short: the file is empty")
	}
	for c, known := range codecs {
		if strings.HasPrefix(head, known.magic) {
			return Codec(c), nil
		}
		if strings.HasPrefix(known.magic, head) {
			return 0, format.Malformedf("cut short at byte %d, in the %s magic number", len(head), known.name)
		}
	}
	return 0, format.Malformedf("not an lz4, zstd, snappy or lzf stream: it starts with % x", []byte(head))
}

// Codec returns the codec of the stream.
func (z *Reader) Codec() Codec { return z.codec }

// MissingEndBlock reports, once Read has returned io.EOF, whether an lz4 stream
// stopped between blocks without its end block. Spark accepts such a stream.
func (z *Reader) MissingEndBlock() bool { return z.missingEndBlock }

// Read returns io.EOF only after the underlying reader has. It decodes straight
// into p if a whole block fits, so it may use all of p as scratch space.
func (z *Reader) Read(p []byte) (int, error) {
	if z.ahead != nil {
		return z.ahead.read(p)
	}
	return z.decode(p)
}

func (z *Reader) decode(p []byte) (n int, err error) {
	for n == 0 && len(p) > 0 {
		switch {
		case len(z.pending) > 0:
			n = copy(p, z.pending)
			z.pending = z.pending[n:]
		case z.err != nil:
			return 0, z.err
		case z.codec == Zstd:
			n, z.err = z.zstd.Read(p)
		default:
			n, z.err = z.readBlock(p)
		}
	}
	return n, nil
}

// A block is one compressed piece of an lz4, snappy or lzf stream.
type block struct {
	stored   []byte
	plainLen int
	raw      bool   // stored as it is
	checksum uint32 // lz4 only
}

// readBlock decodes the next block into p, or else into z.pending.
func (z *Reader) readBlock(p []byte) (int, error) {
	offset := z.src.offset
	if err := z.src.more(); err != nil {
		z.missingEndBlock = format.IsEnd(err) && z.codec == LZ4
		return 0, err
	}
	codec := &codecs[z.codec]
	b, err := codec.next(&z.src)
	if err != nil {
		return 0, err
	}
	if b.plainLen/codec.maxExpansion > len(b.stored) {
		return 0, format.Malformedf("%s block at byte %d: %d bytes cannot hold %d", z.codec, offset, len(b.stored), b.plainLen)
	}
	if err := z.src.checkBlock(b.plainLen); err != nil {
		return 0, err
	}
	direct := b.plainLen <= len(p)
	if !direct {
		if b.plainLen > len(z.scratch) {
			z.scratch = make([]byte, b.plainLen)
		}
		p = z.scratch
	}
	plain := p[:b.plainLen:b.plainLen]
	if b.raw {
		copy(plain, b.stored)
	} else if !codec.decode(plain, b.stored) {
		return 0, format.Malformedf("%s block at byte %d does not decompress", z.codec, offset)
	}
	if z.codec == LZ4 && lz4Checksum(plain) != b.checksum {
		return 0, format.Malformedf("lz4 block at byte %d fails its checksum", offset)
	}
	if direct {
		return len(plain), nil
	}
	z.pending = plain
	return 0, nil
}

// Close releases the buffers. It does not close the underlying reader.
func (z *Reader) Close() error {
	if z.buffers == nil {
		return nil
	}
	if z.ahead != nil {
		z.ahead.close()
	}
	if z.zstd != nil {
		z.zstd.release()
	}
	readPool.Put(z.buffers)
	*z = Reader{codec: z.codec, missingEndBlock: z.missingEndBlock, err: errClosed}
	return nil
}
