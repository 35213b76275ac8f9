package changelog

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/stateengine/internal/format"
)

// Every commit writes a lineage of up to hundreds of entries, and every load
// reads one per file, so the usual spelling bypasses package json both ways.
const (
	versionField = `{"version":`
	idField      = `,"checkpointUniqueId":"`
	digestField  = `","digest":"`
	entryEnd     = `"}`
)

var errLineageTooLong = errors.New("lineage is too long")

func (a Ancestor) valid() bool { return a.Version >= 0 && a.ID != "" }

// appendLineage appends a lineage's length and text. Its first entries may be
// elsewhere, in so many bytes, which the caller puts in after the opening bracket.
func appendLineage(dst []byte, lineage []Ancestor, elsewhere int) ([]byte, error) {
	start := len(dst)
	dst, err := appendAncestors(append(dst, 0, 0, '['), lineage)
	if err != nil {
		return nil, err
	}
	dst = append(dst, ']')
	size := elsewhere + len(dst) - start - 2
	if size > format.MaxUTF {
		return nil, fmt.Errorf("%w: it takes %d bytes, and the format allows %d", errLineageTooLong, size, format.MaxUTF)
	}
	binary.BigEndian.PutUint16(dst[start:], uint16(size))
	return dst, nil
}

// appendAncestors appends entries of a lineage, with commas between them.
func appendAncestors(dst []byte, ancestors []Ancestor) ([]byte, error) {
	for i, a := range ancestors {
		if !a.valid() || !isLiteral(a.ID) || !isLiteral(a.Digest) {
			return nil, fmt.Errorf("invalid lineage entry: version %d, id %q, digest %q", a.Version, a.ID, a.Digest)
		}
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = strconv.AppendInt(append(dst, versionField...), a.Version, 10)
		dst = append(append(dst, idField...), a.ID...)
		if a.Digest != "" {
			dst = append(append(dst, digestField...), a.Digest...)
		}
		dst = append(dst, entryEnd...)
	}
	return dst, nil
}

// escaped is 1 for the bytes that JSON or modified UTF-8 might not spell as they are.
var escaped = func() (table [256]byte) {
	for c := range table {
		printable := ' ' <= c && c <= '~'
		if !printable || c == '"' || c == '\\' {
			table[c] = 1
		}
	}
	return table
}()

func isLiteral(s string) bool {
	var found byte
	for ; len(s) >= 4; s = s[4:] {
		found |= escaped[s[0]] | escaped[s[1]] | escaped[s[2]] | escaped[s[3]]
	}
	for i := range len(s) {
		found |= escaped[s[i]]
	}
	return found == 0
}

func parseLineage(text string) ([]Ancestor, error) {
	lineage, ok := parseUsualLineage(text)
	if !ok {
		if err := json.Unmarshal([]byte(text), &lineage); err != nil {
			return nil, format.Malformedf("lineage is not a JSON list of versions: %v", err)
		}
		if lineage == nil {
			return nil, format.Malformedf("lineage is null")
		}
	}
	for i, a := range lineage {
		if !a.valid() {
			return nil, format.Malformedf("lineage entry %d has version %d and id %q", i, a.Version, a.ID)
		}
	}
	return lineage, nil
}

// parseUsualLineage accepts only what appendLineage and Spark write.
func parseUsualLineage(text string) ([]Ancestor, bool) {
	if text == "[]" {
		return nil, true
	}
	lineage := make([]Ancestor, 0, strings.Count(text, "}"))
	for separator := "["; text != "]" || len(lineage) == 0; separator = "," {
		entry, rest, closed := strings.Cut(text, entryEnd)
		entry, separated := strings.CutPrefix(entry, separator)
		entry, opened := strings.CutPrefix(entry, versionField)
		digits, entry, named := strings.Cut(entry, idField)
		id, digest, _ := strings.Cut(entry, digestField)
		version, err := strconv.ParseUint(digits, 10, 63)
		framed := separated && opened && closed
		plainNumber := named && err == nil && digits[0] != '0'
		plainText := isLiteral(id) && isLiteral(digest)
		if !framed || !plainNumber || !plainText {
			return nil, false
		}
		lineage = append(lineage, Ancestor{Version: int64(version), ID: id, Digest: digest})
		text = rest
	}
	return lineage, true
}
