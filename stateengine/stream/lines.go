package stream

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"os"

	"github.com/holdfast/holdfast/stateengine/stream/internal/parallel"
	"github.com/holdfast/holdfast/vfs"
)

// Lines is a source that reads a local file of UTF-8, to which lines may be added. Blank lines
// are skipped, and a line may have up to 1 MiB. A file that is cut or replaced is lost input.
//
// A last line without its line end is read once it is a whole JSON object. A draining job also
// reads any other that is not the start of JSON.
type Lines[E any] struct {
	Path string
	// Name is that of its input. It is needed only beside other Lines, in this job or in one with
	// the same sink, and must then stay the same.
	Name string
	// Decode is given a line without its end. The default is [DecodeJSON].
	Decode func(line []byte) (E, error)
}

const (
	maxLineBytes     = 1 << 20
	tailBytes        = 4096
	lineOffsetFormat = "byte=%d line=%d tail=%x"
)

// A lineOffset is a place in a file.
type lineOffset struct {
	bytes, lines int64
	tail         uint32 // a checksum of the bytes just before, which tells a replaced file
}

func (o lineOffset) String() string { return fmt.Sprintf(lineOffsetFormat, o.bytes, o.lines, o.tail) }

// Open implements [Source].
func (l *Lines[E]) Open(_ context.Context, session Session) (Reader[E], error) {
	if info, err := os.Stat(l.Path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: %s is not a regular file, so a batch could not be read again", vfs.ErrInvalid, l.Path)
	}
	r := &lineReader[E]{Lines: *l, log: session.Logger}
	if r.Decode == nil {
		r.Decode = DecodeJSON[E]
	}
	return r, nil
}

type lineReader[E any] struct {
	Lines[E]
	log    *slog.Logger
	warned int64 // the last line that was said to be unfinished
}

func (*lineReader[E]) Acknowledge(context.Context, Offsets) error { return nil }
func (*lineReader[E]) Close() error                               { return nil }

// A lineScan is one Read.
type lineScan struct {
	at    lineOffset // without its tail
	first int64      // the place in the file of text[0]
	text  []byte     // from before the start of the read, for the checksum, up to at
}

func (s *lineScan) offset(at lineOffset) string {
	end := at.bytes - s.first
	at.tail = crc32.ChecksumIEEE(s.text[max(0, end-tailBytes):end])
	return at.String()
}

// Read opens the file anew, so that it notices another in its place.
func (r *lineReader[E]) Read(_ context.Context, wanted Range) ([]Chunk[E], error) {
	stop, bounded := wanted.To[r.Name]
	if wanted.To != nil && !bounded {
		return nil, nil
	}
	file, err := os.Open(r.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	scan, err := r.locate(file, wanted.From[r.Name])
	if err != nil {
		return nil, err
	}
	end := info.Size()
	if bounded {
		to, err := r.locate(file, stop)
		if err != nil {
			return nil, err
		} else if to.at.bytes < scan.at.bytes {
			return nil, fmt.Errorf("%w: %s is read up to line %d, which is past line %d", vfs.ErrInvalid, r.Path, scan.at.lines, to.at.lines)
		}
		end = to.at.bytes
	}
	chunk, err := r.scan(scan, io.NewSectionReader(file, scan.at.bytes, end-scan.at.bytes), wanted)
	chunk.More = chunk.More && scan.at.bytes < end
	if chunk.More {
		chunk.Lag = info.Size() - scan.at.bytes
	}
	return []Chunk[E]{chunk}, err
}

func (r *lineReader[E]) locate(file *os.File, offset string) (*lineScan, error) {
	s := &lineScan{}
	if offset == "" {
		return s, nil
	}
	if _, err := fmt.Sscanf(offset, lineOffsetFormat, &s.at.bytes, &s.at.lines, &s.at.tail); err != nil || s.at.bytes < 0 {
		return nil, errForeignOffset(offset)
	}
	s.first = max(0, s.at.bytes-tailBytes)
	s.text = make([]byte, s.at.bytes-s.first)
	_, err := file.ReadAt(s.text, s.first)
	if errors.Is(err, io.EOF) || (err == nil && crc32.ChecksumIEEE(s.text) != s.at.tail) {
		what := fmt.Sprintf("%s was cut or changed within the %d bytes that the checkpoint has taken; restore it, or have it read from its start", r.Path, s.at.bytes)
		return nil, &LostInputError{[]Loss{{Input: r.Name, What: what, Resume: lineOffset{}.String()}}}
	}
	return s, err
}

func (r *lineReader[E]) scan(s *lineScan, rest io.Reader, wanted Range) (Chunk[E], error) {
	chunk := Chunk[E]{Input: r.Name, Label: r.Path + ": line", More: true}
	var starts []lineOffset
	// The last read may have taken a line without its end, for whole. A JSON object was whole indeed.
	wasCutShort := len(s.text) > 0 && !bytes.ContainsAny(s.text[len(s.text)-1:], "\n}")
	lines, stopAt := bufio.NewScanner(rest), s.at.bytes+int64(wanted.Bytes)
	lines.Buffer(nil, maxLineBytes)
	lines.Split(splitAfterLineEnd)
	for n := 0; n < wanted.Records && s.at.bytes < stopAt; n++ {
		scanned := lines.Scan()
		if !scanned {
			chunk.More = false
			break
		}
		line := lines.Bytes()
		text, finished := bytes.CutSuffix(bytes.TrimPrefix(line, byteOrderMark), []byte("\n"))
		if !finished && wanted.To == nil && !r.takesUnfinished(text, s.at.lines+1, wanted.Final) {
			chunk.More = false
			break
		}
		if len(bytes.TrimSpace(text)) > 0 {
			record := Record[E]{Number: s.at.lines + 1, Data: bytes.Clone(bytes.TrimSuffix(text, []byte("\r")))}
			if n == 0 && wasCutShort {
				record.Err = errors.New("its start was the file's last line when it was read, and was taken for whole")
			}
			chunk.Records, starts = append(chunk.Records, record), append(starts, s.at)
		}
		s.text = append(s.text, line...)
		s.at.bytes += int64(len(line))
		if finished {
			s.at.lines++
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return chunk, &RecordError{Place: Place{r.Name, s.at.lines + 1, chunk.Label}, Err: fmt.Errorf("it is over %d bytes long", maxLineBytes)}
	} else if err != nil {
		return chunk, err
	}
	r.decodeAll(chunk.Records)
	chunk.End, chunk.Before = s.offset(s.at), func(record int) string { return s.offset(starts[record]) }
	return chunk, nil
}

func splitAfterLineEnd(data []byte, atEOF bool) (advance int, line []byte, err error) {
	advance, _, err = bufio.ScanLines(data, atEOF)
	if advance == 0 {
		return 0, nil, err
	}
	return advance, data[:advance], err
}

// takesUnfinished reports whether a last line is whole, although it has no line end.
func (r *lineReader[E]) takesUnfinished(text []byte, number int64, final bool) bool {
	if len(bytes.TrimSpace(text)) == 0 {
		return false
	}
	if bytes.HasSuffix(text, []byte("}")) && json.Valid(text) {
		return true
	}
	startsJSON := bytes.ContainsAny(bytes.TrimSpace(text)[:1], "{[") &&
		errors.Is(json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
	if final && startsJSON && r.warned != number {
		r.warned = number
		r.log.Warn("left an unfinished line for the next run", "line", number, "file", r.Path)
	}
	return final && !startsJSON
}

func (r *lineReader[E]) decodeAll(records []Record[E]) {
	parallel.Each(len(records), func(i int) (err error) {
		switch record := &records[i]; {
		case record.Err != nil:
			return record.Err
		case !isText(record.Data):
			return fmt.Errorf("%w; save the file as UTF-8", errNotText)
		case bytes.IndexByte(record.Data, '\r') >= 0:
			return errors.New("it has a CR with no LF; save the file with LF or CRLF line ends")
		default:
			record.Event, err = r.Decode(record.Data)
			return err
		}
	}, func(i int, err error) { records[i].Err = err })
}
