package rowtext

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/stateengine/internal/row/logical"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
)

// This file shows the rows of a Go program as that program sees them.

// A spelling is how a value is shown, where its Spark type would hide what it is.
type spelling uint8

const (
	asSparkDoes spelling = iota
	asInstant
	asOwnText // of a type that is stored in both its forms
	asUUID
	asIP
)

func spellingOf(t *sparkrow.Type) spelling {
	isPair := func(first, second sparkrow.Kind) bool {
		return t.Kind == sparkrow.Struct && len(t.Fields) == 2 &&
			t.Fields[0].Type.Kind == first && t.Fields[1].Type.Kind == second && len(Shown(t.Fields)) == 2
	}
	_, marshaled := logical.CodecOf(t.Logical)
	switch {
	case t.Logical == logical.Instant && isPair(sparkrow.Timestamp, sparkrow.Short):
		return asInstant
	case marshaled && isPair(sparkrow.Binary, sparkrow.String):
		return asOwnText
	case t.Kind == sparkrow.Binary && t.Display == logical.UUID:
		return asUUID
	case t.Kind == sparkrow.Binary && t.Display == logical.IP:
		return asIP
	}
	return asSparkDoes
}

// Shown returns the fields that a [Row] has: the columns that are not retired, each
// with the type of what [Row.Field] gives.
func Shown(columns []sparkrow.Field) (fields []sparkrow.Field) {
	for _, ofField := range columnsOfFields(columns) {
		f := columns[ofField[0]]
		switch spellingOf(&f.Type) {
		case asSparkDoes:
		case asInstant:
			f.Type = sparkrow.Type{Kind: sparkrow.Timestamp}
		default:
			f.Type = sparkrow.Type{Kind: sparkrow.String}
		}
		fields = append(fields, f)
	}
	return fields
}

// columnsOfFields returns the columns that may have each field's value: its own, and
// then those that were widened to it. A widened field keeps the place of its first column.
func columnsOfFields(columns []sparkrow.Field) (fields [][]int) {
	feeding := make([][]int, len(columns))
	for i, column := range columns {
		feeding[i] = append([]int{i}, feeding[i]...)
		if to := column.WidenedTo; to > i && to < len(columns) {
			feeding[to] = append(feeding[to], feeding[i]...)
		} else if !column.Retired() {
			fields = append(fields, feeding[i])
		}
	}
	slices.SortFunc(fields, func(a, b []int) int { return slices.Min(a) - slices.Min(b) })
	return fields
}

// Column returns the column that has field i in this row.
func (r *Row) Column(i int) int {
	columns := r.t.shown[i]
	for _, narrower := range columns[1:] {
		if !r.nullColumn(narrower) {
			return narrower
		}
	}
	return columns[0]
}

func (r *Row) nullColumn(column int) bool { return column >= r.cells.Len() || r.cells.Null(column) }

func (t *Type) instant(data []byte) (micros, nanos int64) {
	parts := t.row(data)
	if !parts.Null(0) {
		micros = parts.Int(0)
	}
	if !parts.Null(1) {
		nanos = parts.Int(1)
	}
	return micros, nanos
}

func (t *Type) time(data []byte) time.Time {
	micros, nanos := t.instant(data)
	return time.UnixMicro(micros).Add(time.Duration(nanos)).UTC()
}

// appendSpelled appends the text of a value that has a spelling, which need not be UTF-8.
func (t *Type) appendSpelled(dst, data []byte) []byte {
	switch t.spelling {
	case asInstant:
		micros, nanos := t.instant(data)
		dst = appendTimestamp(dst, micros, 'T')
		if nanos > 0 {
			dst = appendPadded(dst, uint64(nanos), 3)
		}
		return append(dst, 'Z')
	case asOwnText:
		switch forms := t.row(data); {
		case !forms.Null(1):
			return append(dst, forms.Bytes(1)...)
		case !forms.Null(0):
			data = forms.Bytes(0)
		}
	case asUUID:
		if id, err := uuid.FromBytes(data); err == nil {
			return append(dst, id.String()...)
		}
	case asIP:
		if len(data) == 4 || len(data) == 16 {
			return appendIP(dst, data)
		}
	}
	return base64.StdEncoding.AppendEncode(dst, data)
}

// appendIP spells IPv4 with dots, even in 16 bytes, and IPv6 with all its eight groups.
func appendIP(dst, ip []byte) []byte {
	const v4InV6 = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff"
	if v4 := bytes.TrimPrefix(ip, []byte(v4InV6)); len(v4) == 4 {
		return fmt.Appendf(dst, "%d.%d.%d.%d", v4[0], v4[1], v4[2], v4[3])
	}
	for i := 0; i < len(ip); i += 2 {
		dst = fmt.Appendf(dst, "%x:", int(ip[i])<<8|int(ip[i+1]))
	}
	return dst[:len(dst)-1]
}
