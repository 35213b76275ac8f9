// Package rowsum has Spark's row checksums: CRC-32C of the stored key followed by
// the value. A value or merge operand is stored as i32le sum, i32le length,
// value, and so is the end of a range delete. A logged delete's key follows its own sum.
//
// Spark reads one element of a list from each operand, so each element needs its own.
package rowsum

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
)

// SumSize is what a sum adds to the key of a delete.
const SumSize = 4

// HeaderSize is what a sum and a length add to a value.
const HeaderSize = SumSize + 4

// ErrMismatch reports a value that does not have its sum or its length.
var ErrMismatch = format.Malformedf("fails its row checksum")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Of returns the sum of a row.
func Of(key, value []byte) uint32 { return sumOf(key, value) }

func portableSum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// AppendValue appends a value or a merge operand as it is stored.
func AppendValue(dst, key, value []byte) []byte {
	dst = binary.LittleEndian.AppendUint32(dst, Of(key, value))
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// AppendKey appends the key of a delete as it is logged.
func AppendKey(dst, key []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, Of(key, nil)), key...)
}

// Strip returns a logged record as the program made it. The sum is not verified.
func Strip(r changelog.Record) (changelog.Record, error) {
	switch {
	case r.Op == changelog.Delete && len(r.Key) >= SumSize:
		r.Key = r.Key[SumSize:]
	case r.Op != changelog.Delete && len(r.Value) >= HeaderSize:
		r.Value = r.Value[HeaderSize:]
	default:
		return r, format.Malformedf("a %v is too short to have a row checksum", r.Op)
	}
	return r, nil
}

// WithLength gives a value of Spark's default provider, which is only a sum and
// the value, the form of all others.
func WithLength(stored []byte) []byte {
	if len(stored) < SumSize {
		return stored
	}
	header := append(make([]byte, 0, len(stored)+HeaderSize-SumSize), stored[:SumSize]...)
	return append(binary.LittleEndian.AppendUint32(header, uint32(len(stored)-SumSize)), stored[SumSize:]...)
}

// Check verifies a logged record as far as Spark does on a replay, which for a list is
// its first element. It takes the sums off the keys of a delete and of a range delete.
func Check(r *changelog.Record) error {
	var err error
	switch {
	case r.Op == changelog.DeleteRange:
		r.Value, _, err = Cut(r.Key, r.Value, true)
	case r.Op != changelog.Delete:
		_, _, err = Cut(r.Key, r.Value, true)
	case len(r.Key) < SumSize || Of(r.Key[SumSize:], nil) != binary.LittleEndian.Uint32(r.Key):
		err = ErrMismatch
	default:
		r.Key = r.Key[SumSize:]
	}
	if err != nil {
		return format.Malformedf("the record with key %.64x %v", r.Key, err)
	}
	return nil
}

// Decode appends a stored value to dst, without the checksum of each operand.
func Decode(dst, key, stored []byte, delimiter format.Delimiter, verify bool) ([]byte, error) {
	for {
		value, rest, err := Cut(key, stored, verify)
		dst = append(dst, value...)
		if err != nil || len(rest) == 0 {
			return dst, err
		}
		rest, delimited := delimiter.Cut(rest)
		if !delimited {
			return nil, ErrMismatch
		}
		dst, stored = delimiter.Append(dst), rest
	}
}

// Cut returns the first operand of a stored value, and what follows it.
func Cut(key, stored []byte, verify bool) (value, rest []byte, err error) {
	if len(stored) < HeaderSize || int64(binary.LittleEndian.Uint32(stored[SumSize:])) > int64(len(stored)-HeaderSize) {
		return nil, nil, ErrMismatch
	}
	end := HeaderSize + int(binary.LittleEndian.Uint32(stored[SumSize:]))
	value = stored[HeaderSize:end]
	if verify && Of(key, value) != binary.LittleEndian.Uint32(stored) {
		return nil, nil, ErrMismatch
	}
	return value, stored[end:], nil
}
