package codec

import (
	"encoding/binary"
	"slices"

	"github.com/pierrec/lz4/v4"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/xxh32"
)

// A block is the magic, a token, the stored length, the plain length, a
// checksum and the data. The token is the method, then log2(block size) - 10.
const (
	lz4Magic      = "LZ4Block"
	lz4HeaderSize = len(lz4Magic) + 13
	lz4Raw        = 0x10
	lz4Compressed = 0x20
	lz4Level      = 5
	lz4EndBlock   = lz4Magic + "\x15\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"
)

// lz4Checksum drops the top four bits, as lz4-java does.
func lz4Checksum(plain []byte) uint32 { return xxh32.Sum(plain, 0x9747b28c) & 0x0fffffff }

// AppendLZ4 appends plain as whole lz4 blocks. They can stand before the output of a
// [Writer], in any number of streams: no block refers to another.
func AppendLZ4(dst, plain []byte) []byte {
	p := newPiece(LZ4)
	defer p.free()
	for block := range slices.Chunk(plain, BlockSize) {
		dst = append(dst, appendLZ4Block(p.stored, block, &p.lz4)...)
	}
	return dst
}

func appendLZ4Block(dst, plain []byte, c *lz4.CompressorCCompat) []byte {
	size := lz4HeaderSize + lz4.CompressBlockBound(len(plain))
	dst = slices.Grow(dst, size)
	out := dst[len(dst) : len(dst)+size]
	token := byte(lz4Compressed | lz4Level)
	n, err := c.CompressBlock(plain, out[lz4HeaderSize:])
	if err != nil || n == 0 || n >= len(plain) {
		token, n = lz4Raw|lz4Level, copy(out[lz4HeaderSize:], plain)
	}
	copy(out, lz4Magic)
	out[8] = token
	binary.LittleEndian.PutUint32(out[9:], uint32(n))
	binary.LittleEndian.PutUint32(out[13:], uint32(len(plain)))
	binary.LittleEndian.PutUint32(out[17:], lz4Checksum(plain))
	return dst[:len(dst)+lz4HeaderSize+n]
}

// nextLZ4Block returns io.EOF for the end block.
func nextLZ4Block(src *source) (block, error) {
	offset := src.offset
	header, err := src.take(lz4HeaderSize, "the header of an lz4 block")
	if err != nil {
		return block{}, err
	}
	if string(header[:len(lz4Magic)]) != lz4Magic {
		return block{}, format.Malformedf("no lz4 block starts at byte %d", offset)
	}
	method, blockSize := header[8]&0xf0, 1<<(10+header[8]&0x0f)
	storedLen := int(int32(binary.LittleEndian.Uint32(header[9:])))
	b := block{
		plainLen: int(int32(binary.LittleEndian.Uint32(header[13:]))),
		checksum: binary.LittleEndian.Uint32(header[17:]),
		raw:      method == lz4Raw,
	}
	plainFits := 0 < b.plainLen && b.plainLen <= blockSize
	storedFits := 0 < storedLen && storedLen <= lz4.CompressBlockBound(b.plainLen)
	switch {
	case method != lz4Raw && method != lz4Compressed:
		return block{}, format.Malformedf("lz4 block at byte %d has the unknown method %#x", offset, method)
	case storedLen == 0 && b.plainLen == 0 && b.checksum == 0: // the end block
		if err := src.more(); err != nil {
			return block{}, err
		}
		return block{}, format.Malformedf("data follows the lz4 end block, at byte %d", src.offset)
	case !plainFits, !storedFits, b.raw && storedLen != b.plainLen:
		return block{}, format.Malformedf("lz4 block at byte %d has impossible lengths: %d stored, %d plain", offset, storedLen, b.plainLen)
	}
	b.stored, err = src.take(storedLen, "an lz4 block")
	return b, err
}

func decodeLZ4(plain, stored []byte) bool {
	n, err := lz4.UncompressBlock(stored, plain)
	return err == nil && n == len(plain)
}
