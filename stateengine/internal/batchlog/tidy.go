package batchlog

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"path"
	"strings"
	"unicode/utf16"

	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// This file undoes what an editor, a shell or a copy in text mode does to an entry or
// to the metadata file. Every parser reads the file as it was before.

// An Effect is what Spark makes of an edit.
type Effect int

// The effects, from the least.
const (
	Harmless Effect = iota // it reads the same
	Doubtful               // it reads the same offset, which may no longer equal the source's own
	Fatal                  // it stops, or reads something else
)

// Edited describes a file that parses, and whose bytes are not those that were written.
type Edited struct {
	Original []byte
	Edits    []string // each can follow "it has"
	Effect   Effect   // the worst of them
	// BlankAtOffset says that one of them is a blank where a digit of an offset could have been.
	BlankAtOffset bool
}

// edits is a set of the constants below.
type edits uint

const (
	inUTF16 edits = 1 << iota
	byteOrderMark
	carriageReturns
	finalNewline
	blankLineBeforeJSON
	blankLineAfterJSON
	blanksAtVersion
	blanksAtJSON
	blanksAtObjectOffset
	blanksAtOffset
	spreadJSON
)

// effects is what Spark 4.1.2 does with each edit. It splits an entry into lines at LF,
// CR or both, and takes each line for what its place says. It parses the metadata file whole.
var effects = []struct {
	edit                      edits
	name                      string
	offsets, commit, metadata Effect
}{
	{inUTF16, "its text in UTF-16", Fatal, Fatal, Fatal},
	{byteOrderMark, "a byte order mark", Fatal, Fatal, Fatal},
	{carriageReturns, "carriage returns for line ends", Harmless, Harmless, Harmless},
	{finalNewline, "a final newline", Harmless, Harmless, Harmless},
	{blankLineBeforeJSON, "a blank line before its JSON", Fatal, Fatal, Harmless},
	{blankLineAfterJSON, "a blank line", Fatal, Harmless, Harmless}, // which is taken for a source
	{blanksAtVersion, "blanks around its version", Fatal, Harmless, Harmless},
	{blanksAtJSON, "blanks around its JSON", Harmless, Harmless, Harmless},
	{blanksAtObjectOffset, "blanks around an offset's JSON", Doubtful, Harmless, Harmless},
	{blanksAtOffset, "blanks around an offset", Fatal, Harmless, Harmless},
	{spreadJSON, "JSON that is spread over several lines", Fatal, Fatal, Harmless},
}

// editedOf returns what was done to a file, and false if it is as it was written.
func editedOf(name string, data []byte) (Edited, bool) {
	if pack.Is(data) { // which is no text
		return Edited{}, false
	}
	original, found := tidy(data)
	edited := Edited{Original: original, BlankAtOffset: found&blanksAtOffset != 0}
	for _, e := range effects {
		if found&e.edit == 0 {
			continue
		}
		effect := e.metadata
		switch path.Dir(name) {
		case layout.Offsets:
			effect = e.offsets
		case layout.Commits:
			effect = e.commit
		}
		edited.Edits, edited.Effect = append(edited.Edits, e.name), max(edited.Effect, effect)
	}
	return edited, found != 0
}

// tidy returns a file as it was written, and what was done to it since.
func tidy(data []byte) ([]byte, edits) {
	var t tidier
	original := []byte(strings.Join(t.lines(t.text(data)), "\n"))
	if t.found == 0 {
		return data, 0
	}
	// A program may give us offsets that have blanks, and then the checksum vouches for those.
	unix := bytes.TrimRight(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), "\r\n")
	if sealed, err := checkChecksum(unix); sealed && err == nil && !bytes.Equal(unix, original) {
		return unix, t.found & (carriageReturns | finalNewline)
	}
	return original, t.found
}

type tidier struct {
	found edits
	// unformatted says that a line has opened an object which no formatter spread. No later one is tried.
	unformatted bool
}

// note records an edit if there is one.
func (t *tidier) note(edit edits, there bool) {
	if there {
		t.found |= edit
	}
}

// text returns the file in UTF-8, with LF between its lines and none at the end.
func (t *tidier) text(data []byte) string {
	text, wide := fromUTF16(data)
	t.note(inUTF16, wide)
	text, marked := strings.CutPrefix(text, "\ufeff")
	t.note(byteOrderMark, marked && !wide)
	t.note(carriageReturns, strings.Contains(text, "\r"))
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	text, ended := strings.CutSuffix(text, "\n")
	t.note(finalNewline, ended && !strings.HasSuffix(text, "\n"))
	return text
}

// fromUTF16 decodes a file that starts with the byte order mark of UTF-16, as PowerShell writes them.
func fromUTF16(data []byte) (text string, wide bool) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) < 2 || len(data)%2 != 0 || order.Uint16(data) != 0xfeff {
			continue
		}
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		return string(utf16.Decode(units)), true
	}
	return string(data), false
}

const blanks = " \t"

// lines returns the version line, if there is one, the line of JSON, and the offsets.
//
// One blank line can be Spark's own. A continuous trigger records no JSON:
//
//	v1              v1
//	                                            the second is an edit
//	{"0":{...}}     {"batchWatermarkMs":0,...}
//	                {"0":{...}}
func (t *tidier) lines(text string) (lines []string) {
	if text == "" {
		return nil
	}
	version, text, more := t.version(text)
	if version != "" {
		lines = append(lines, version)
	}
	hasJSON, blankLines := false, 0
	for more {
		var line string
		line, text, more = t.nextLine(text)
		trimmed := strings.Trim(line, blanks)
		switch {
		case trimmed == "":
			t.note(blanksAtJSON, line != "" && !hasJSON)
			blankLines++
			continue
		case hasJSON:
			t.note(blankLineAfterJSON, blankLines > 0)
			lines = append(lines, t.offset(line, version))
		case version == "v1" && blankLines > 0 && !strings.Contains(line, `atchWatermarkMs"`):
			t.note(blankLineAfterJSON, blankLines > 1)
			lines = append(lines, "", t.offset(line, version))
		default:
			t.note(blankLineBeforeJSON, blankLines > 0)
			t.note(blanksAtJSON, trimmed != line)
			lines = append(lines, trimmed)
		}
		hasJSON, blankLines = true, 0
	}
	if blankLines > 0 && !hasJSON && version != "" {
		return append(lines, "", "") // the JSON is lost, which is for the parser to say
	}
	t.note(blankLineAfterJSON, blankLines > 0)
	return lines
}

// version cuts off the version line. It is empty if the text starts with none.
func (t *tidier) version(text string) (version, rest string, more bool) {
	start := len(text) - len(strings.TrimLeft(text, blanks+"\n"))
	line, rest, more := strings.Cut(text[start:], "\n")
	version = strings.TrimRight(line, blanks)
	if !versionLine.MatchString(version) {
		return "", text, true
	}
	t.note(blankLineBeforeJSON, strings.Contains(text[:start], "\n"))
	t.note(blanksAtVersion, version != line || strings.ContainsAny(text[:start], blanks))
	return version, rest, more
}

// nextLine cuts off a line, or all the lines of an object that a formatter has spread.
func (t *tidier) nextLine(text string) (line, rest string, more bool) {
	line, rest, more = strings.Cut(text, "\n")
	if t.unformatted || !strings.HasSuffix(strings.TrimRight(line, blanks), "{") {
		return line, rest, more
	}
	start := strings.Index(line, "{")
	var object json.RawMessage
	var compact bytes.Buffer
	err := json.NewDecoder(strings.NewReader(text[start:])).Decode(&object)
	if err != nil || start+len(object) <= len(line) || json.Compact(&compact, object) != nil {
		t.unformatted = true
		return line, rest, more
	}
	t.found |= spreadJSON
	tail, rest, more := strings.Cut(text[start+len(object):], "\n")
	return line[:start] + compact.String() + tail, rest, more
}

// offset trims a source's line. An offset that is not JSON is the source's own business, and keeps its blanks.
func (t *tidier) offset(line, version string) string {
	prefix, offset := "", line
	if id, rest, hasID := strings.Cut(line, ":"); hasID && version == "v2" {
		prefix, offset = strings.Trim(id, blanks)+":", rest
		t.note(blanksAtOffset, prefix != id+":")
	}
	trimmed := strings.Trim(offset, blanks)
	switch {
	case trimmed == offset:
	case strings.HasPrefix(trimmed, "{") && json.Valid([]byte(trimmed)):
		t.found |= blanksAtObjectOffset
	case trimmed == NoOffset || json.Valid([]byte(trimmed)):
		t.found |= blanksAtOffset
	default:
		return prefix + offset
	}
	return prefix + trimmed
}
