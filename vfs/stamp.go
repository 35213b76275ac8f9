package vfs

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"path"
	"strconv"
	"strings"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Stamp is stored with a file, as object metadata or an extended attribute,
// in the step that publishes it. It tells a writer whose reply was lost whether
// the file is its own, which equal bytes cannot.
type Stamp struct {
	WriteID string // random, and new for each write

	// HasChecksum is false where the storage wanted the stamp before the last byte.
	HasChecksum bool
	Size        int64
	CRC32C      uint32
}

func newStamp() *Stamp { return &Stamp{WriteID: rand.Text()} }

// Encode returns the text that a [Backend] stores with the named file. It is
// ASCII, and short enough to fit inside an ext4 inode.
func (s Stamp) Encode(name string) string {
	text := append(append(make([]byte, 0, 80), "1."...), s.WriteID...)
	text = appendSum(append(text, '.'), nameSum(name))
	if s.HasChecksum {
		text = strconv.AppendInt(append(text, '.'), s.Size, 10)
		text = appendSum(append(text, '.'), s.CRC32C)
	}
	return string(text)
}

// DecodeStamp reads the text stored with the named file. It returns the zero
// Stamp if the text is malformed, or was made for another base name and so came
// along with a copy or a rename.
func DecodeStamp(name, text string) Stamp {
	fields := strings.Split(text, ".")
	if len(fields) != 3 && len(fields) != 5 || fields[0] != "1" || fields[1] == "" || fields[2] != string(appendSum(nil, nameSum(name))) {
		return Stamp{}
	}
	stamp := Stamp{WriteID: fields[1]}
	if len(fields) == 5 {
		size, sizeErr := strconv.ParseUint(fields[3], 10, 63)
		sum, sumErr := strconv.ParseUint(fields[4], 16, 32)
		if sizeErr != nil || sumErr != nil {
			return Stamp{}
		}
		stamp.HasChecksum, stamp.Size, stamp.CRC32C = true, int64(size), uint32(sum)
	}
	return stamp
}

func nameSum(name string) uint32 { return crc32.Checksum([]byte(path.Base(name)), castagnoli) }

func appendSum(text []byte, sum uint32) []byte {
	return hex.AppendEncode(text, binary.BigEndian.AppendUint32(make([]byte, 0, 4), sum))
}
