package rowtext

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"unicode/utf8"

	"github.com/holdfast/holdfast/stateengine/internal/row/unsaferow"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
)

// AppendJSON appends the row as an object, under [UniqueNames].
func (r Row) AppendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	for i, columns := range r.t.shown {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = r.AppendFieldJSON(append(dst, r.t.fields[columns[0]].label...), i)
	}
	return append(dst, '}')
}

// AppendFieldJSON appends the value of field i.
func (r Row) AppendFieldJSON(dst []byte, i int) []byte {
	column := r.Column(i)
	if column >= r.cells.Len() {
		return append(dst, "null"...)
	}
	return r.t.fields[column].appendJSON(dst, &r.cells, column)
}

// AppendFieldText appends field i for a table: as in JSON, but a lone value has
// no quotes or escapes, and null is empty. The text is valid UTF-8. It may hold
// control characters and formulas, which the caller must make harmless.
func (r Row) AppendFieldText(dst []byte, i int) []byte {
	if r.Null(i) {
		return dst
	}
	column := r.Column(i)
	return r.t.fields[column].appendText(dst, &r.cells, column)
}

func (t *Type) appendJSON(dst []byte, cells *unsaferow.Cells, i int) []byte {
	if cells.Null(i) {
		return append(dst, "null"...)
	}
	if t.spelling != asSparkDoes {
		var text [64]byte
		return appendQuoted(dst, t.appendSpelled(text[:0], checked(cells.Bytes(i))))
	}
	switch t.kind {
	case sparkrow.String:
		return appendQuoted(dst, checked(cells.Bytes(i)))
	case sparkrow.Float, sparkrow.Double:
		return appendFloatJSON(dst, floatOf(cells.Int(i, t.size), t.size), t.size)
	case sparkrow.Binary, sparkrow.Date, sparkrow.Timestamp, sparkrow.TimestampNTZ, sparkrow.Time,
		sparkrow.TimestampNanos, sparkrow.TimestampNTZNanos, sparkrow.YearMonthInterval, sparkrow.DayTimeInterval, sparkrow.CalendarInterval:
		return append(t.appendText(append(dst, '"'), cells, i), '"')
	}
	return t.appendText(dst, cells, i)
}

func (t *Type) appendText(dst []byte, cells *unsaferow.Cells, i int) []byte {
	if t.size > 0 {
		return t.appendSlot(dst, cells.Int(i, t.size))
	}
	data := checked(cells.Bytes(i))
	if t.spelling != asSparkDoes {
		var text [64]byte
		return appendValid(dst, t.appendSpelled(text[:0], data))
	}
	switch t.kind {
	case sparkrow.String:
		return appendValid(dst, data)
	case sparkrow.Decimal:
		return appendWideDecimal(dst, data, t.scale)
	case sparkrow.CalendarInterval:
		return appendCalendarInterval(dst, data)
	case sparkrow.TimestampNanos:
		return append(appendNanoTime(dst, data), 'Z')
	case sparkrow.TimestampNTZNanos:
		return appendNanoTime(dst, data)
	case sparkrow.Variant:
		return checked(appendVariant(dst, data))
	case sparkrow.Struct:
		return t.row(data).AppendJSON(dst)
	case sparkrow.Array:
		return t.appendArray(dst, data)
	case sparkrow.Map:
		return t.appendMap(dst, data)
	}
	return base64.StdEncoding.AppendEncode(dst, data)
}

func (t *Type) appendSlot(dst []byte, v int64) []byte {
	switch t.kind {
	case sparkrow.Boolean:
		return strconv.AppendBool(dst, v != 0)
	case sparkrow.Float, sparkrow.Double:
		return appendFloat(dst, floatOf(v, t.size), t.size)
	case sparkrow.Decimal:
		var digits [20]byte
		return appendDecimal(dst, strconv.AppendInt(digits[:0], v, 10), t.scale)
	case sparkrow.Date:
		return appendDate(dst, v)
	case sparkrow.Timestamp:
		return append(appendTimestamp(dst, v, 'T'), 'Z')
	case sparkrow.TimestampNTZ:
		return appendTimestamp(dst, v, 'T')
	case sparkrow.Time:
		return appendTime(dst, v)
	case sparkrow.YearMonthInterval, sparkrow.DayTimeInterval:
		return appendInterval(dst, v, t.units)
	}
	return strconv.AppendInt(dst, v, 10)
}

func floatOf(bits int64, size int) float64 {
	if size == 4 {
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(uint64(bits))
}

func (t *Type) appendArray(dst, data []byte) []byte {
	elems := checked(unsaferow.Array(data, t.elem.size))
	dst = append(dst, '[')
	for i := range elems.Len() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = t.elem.appendJSON(dst, &elems, i)
	}
	return append(dst, ']')
}

func (t *Type) appendMap(dst, data []byte) []byte {
	keys, values, _ := unsaferow.Map(data, t.key.size, t.elem.size) // checked by Open
	dst = append(dst, '{')
	for i := range keys.Len() {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(t.key.appendMapKey(dst, &keys, i), ':')
		dst = t.elem.appendJSON(dst, &values, i)
	}
	return append(dst, '}')
}

// appendMapKey follows Spark, which gives dates and times as their stored
// numbers here. For binary and nested keys Spark prints an address; we print
// the value.
func (t *Type) appendMapKey(dst []byte, keys *unsaferow.Cells, i int) []byte {
	if t.spelling != asSparkDoes {
		return t.appendJSON(dst, keys, i)
	}
	switch t.kind {
	case sparkrow.String:
		return t.appendJSON(dst, keys, i)
	case sparkrow.Date, sparkrow.Timestamp, sparkrow.TimestampNTZ, sparkrow.Time, sparkrow.YearMonthInterval, sparkrow.DayTimeInterval:
		return append(strconv.AppendInt(append(dst, '"'), keys.Int(i, t.size), 10), '"')
	case sparkrow.Struct, sparkrow.Array, sparkrow.Map, sparkrow.Variant:
		return appendQuoted(dst, t.appendText(nil, keys, i))
	}
	return append(t.appendText(append(dst, '"'), keys, i), '"')
}

// appendQuoted appends a JSON string with the escapes that Jackson uses.
func appendQuoted(dst, s []byte) []byte {
	const hex = "0123456789ABCDEF"
	dst = append(dst, '"')
	from := 0
	for i, c := range s {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		dst = append(appendValid(dst, s[from:i]), '\\')
		from = i + 1
		switch c {
		case '"', '\\':
			dst = append(dst, c)
		case '\b', '\t', '\n', '\f', '\r':
			dst = append(dst, "btn.fr"[c-'\b'])
		default:
			dst = append(dst, 'u', '0', '0', hex[c>>4], hex[c&15])
		}
	}
	return append(appendValid(dst, s[from:]), '"')
}

// A byte that is not UTF-8 is spelled as U+FFFD, an x and its value in hex, so
// that no two strings print alike. Text that has such a spelling already gets its
// U+FFFD spelled byte by byte:
//
//	caf\xe9     caf�xE9
//	caf�        caf�
//	caf�xE9     caf�xEF�xBF�xBDxE9
const byteMark = "\uFFFDx"

var spelledByte = regexp.MustCompile("^" + byteMark + "[89A-F][0-9A-F]")

// appendValid appends s as valid UTF-8.
func appendValid(dst, s []byte) []byte {
	if utf8.Valid(s) && !bytes.Contains(s, []byte(byteMark)) {
		return append(dst, s...)
	}
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		needsSpelling := r == utf8.RuneError && (size == 1 || spelledByte.Match(s))
		for _, b := range s[:size] {
			if needsSpelling {
				dst = fmt.Appendf(dst, byteMark+"%02X", b)
			} else {
				dst = append(dst, b)
			}
		}
		s = s[size:]
	}
	return dst
}
