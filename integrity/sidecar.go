package integrity

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"
)

const (
	sidecarVersion = 1

	// Spark's sidecars and ours begin alike.
	sidecarStart = `{"algorithm"`

	// Every version ends with this key, the xxh3 in hex of all before the key, and `"}}`.
	trailerKey  = `,"sidecarXxh3":"`
	trailerSize = len(trailerKey) + 16 + len(`"}}`)
)

// A sidecar is what <name>.crc records.
type sidecar struct {
	size    int64
	crc     uint32     // CRC-32C of the whole file
	writeID string     // empty in Spark's, and for a file with no stamp
	blocks  *blockSums // nil in Spark's
}

type sidecarJSON struct {
	Value     *int64 `json:"value"`
	Size      *int64 `json:"mainFileSize"`
	Timestamp *int64 `json:"timestampMs"`
	Holdfast  *struct {
		Version int    `json:"version"`
		WriteID string `json:"writeId"`
		// A later version may give these another shape.
		BlockSize json.RawMessage `json:"blockSize"`
		Sums      json.RawMessage `json:"xxh3"`
	} `json:"holdfast"`
}

func (s *sidecar) encode(now time.Time) []byte {
	sums := make([]byte, 0, 8*len(s.blocks.sums))
	for _, sum := range s.blocks.sums {
		sums = binary.BigEndian.AppendUint64(sums, sum)
	}
	writeID, _ := json.Marshal(s.writeID) // a string always encodes
	text := fmt.Appendf(make([]byte, 0, 320+len(sums)*4/3),
		`{"algorithm":"CRC32C","value":%d,"mainFileSize":%d,"timestampMs":%d,"creator":{"executorId":"holdfast","taskInfo":""},`+
			`"holdfast":{"version":%d,"writeId":%s,"blockSize":%d,"xxh3":"`,
		int32(s.crc), s.size, now.UnixMilli(), sidecarVersion, writeID, s.blocks.size)
	text = append(base64.StdEncoding.AppendEncode(text, sums), '"')
	return append(text, trailer(text)...)
}

func trailer(body []byte) []byte {
	return fmt.Appendf(nil, `%s%016x"}}`, trailerKey, xxh3.Hash(body))
}

// parseSidecar's errors complete the sentence "the sidecar ...".
func parseSidecar(text []byte) (*sidecar, error) {
	if own := parseOwn(text); own != nil {
		return own, nil
	}
	return parseJSON(text)
}

// parseOwn is the quick way for a sidecar that is just as encode wrote it, and
// gives nil for any other. It picks the fields out loosely, and encodes them to be sure.
func parseOwn(text []byte) *sidecar {
	rest := text
	field := func(key, end string) (value []byte) {
		_, rest, _ = bytes.Cut(rest, []byte(key))
		value, rest, _ = bytes.Cut(rest, []byte(end))
		return value
	}
	number := func(key string) int64 {
		n, _ := strconv.ParseInt(string(field(key, ",")), 10, 64)
		return n
	}
	crc, size, millis := number(`"value":`), number(`"mainFileSize":`), number(`"timestampMs":`)
	own := &sidecar{size: size, crc: uint32(crc), writeID: string(field(`"writeId":"`, `"`))}
	if size < 0 {
		return nil
	}
	var err error
	own.blocks, err = parseBlocks(size, field(`"blockSize":`, ","), field(`"xxh3":"`, `"`))
	if err != nil || !bytes.Equal(own.encode(time.UnixMilli(millis)), text) {
		return nil
	}
	return own
}

func parseJSON(text []byte) (*sidecar, error) {
	if len(text) == 0 {
		return nil, errors.New("is empty")
	}
	var fields sidecarJSON
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, errors.New("is not a checksum in JSON")
	}
	// Either mark makes it ours, so that damage to one cannot pass it off as Spark's.
	body, end := text[:max(len(text)-trailerSize, 0)], text[max(len(text)-trailerSize, 0):]
	if (fields.Holdfast != nil || bytes.HasPrefix(end, []byte(trailerKey))) && !bytes.Equal(end, trailer(body)) {
		return nil, errors.New("fails its own checksum")
	}
	switch {
	case fields.Value == nil || *fields.Value < math.MinInt32 || *fields.Value > math.MaxUint32:
		return nil, errors.New("has no 32-bit value")
	case fields.Size == nil || *fields.Size < 0:
		return nil, errors.New("has no mainFileSize")
	case fields.Timestamp == nil:
		return nil, errors.New("has no timestampMs, without which Spark refuses it")
	}
	parsed := &sidecar{size: *fields.Size, crc: uint32(*fields.Value)}
	ours := fields.Holdfast
	if ours == nil {
		return parsed, nil
	}
	if parsed.writeID = ours.WriteID; ours.Version != sidecarVersion {
		return parsed, nil // Spark's fields still vouch for the file
	}
	var err error
	parsed.blocks, err = parseBlocks(parsed.size, ours.BlockSize, ours.Sums)
	if err != nil {
		return nil, err
	}
	return parsed, nil
}

func parseBlocks(fileSize int64, sizeText, sumsText []byte) (*blockSums, error) {
	size := blockSizeFor(fileSize, maxBlocks)
	sums, err := base64.StdEncoding.AppendDecode(nil, bytes.Trim(sumsText, `"`))
	if err != nil || string(sizeText) != strconv.FormatInt(size, 10) || int64(len(sums)) != 8*blockCount(fileSize, size) {
		return nil, errors.New("has blocks that do not fit its size")
	}
	blocks := &blockSums{size: size, sums: make([]uint64, len(sums)/8)}
	for i := range blocks.sums {
		blocks.sums[i] = binary.BigEndian.Uint64(sums[8*i:])
	}
	return blocks, nil
}

var wholeFileFields = regexp.MustCompile(`"value":(-?\d{1,10}),"mainFileSize":(\d{1,18}),`)

// remnant returns the whole-file sum that can still be read in a damaged sidecar, or nil.
func remnant(text []byte) *sidecar {
	fields := wholeFileFields.FindSubmatch(text)
	if fields == nil {
		return nil
	}
	// The pattern admits only numbers that parse.
	value, _ := strconv.ParseInt(string(fields[1]), 10, 64)
	size, _ := strconv.ParseInt(string(fields[2]), 10, 64)
	return &sidecar{size: size, crc: uint32(value)}
}
