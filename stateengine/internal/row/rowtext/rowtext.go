// Package rowtext checks UnsafeRows against a schema, and spells them as
// Spark's to_json does, in UTC and with microseconds.
//
// Opening a row checks all of it, so that spelling it cannot fail half way.
// The check is of structure: a wrong number in a sound row passes. So does a
// null in a field that is not nullable, as Spark lets a query loosen a schema
// without recording that.
package rowtext

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/row/unsaferow"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
)

// A Type is a schema, prepared for many rows. It is safe for concurrent use.
type Type struct {
	kind      sparkrow.Kind
	size      int    // in its slot, or 0
	scale     int    // of a decimal
	units     string // of an interval: "DAY TO SECOND"
	key, elem *Type
	fields    []field
	storage   []unsaferow.Storage // of each field
	required  int                 // how many fields every row has
	shown     [][]int             // see columnsOfFields
	spelling  spelling
}

type field struct {
	name  string
	label []byte // the name as JSON, and a colon
	*Type
}

// Compile prepares a schema.
func Compile(s sparkrow.Schema) (*Type, error) {
	return compile(&sparkrow.Type{Kind: sparkrow.Struct, Fields: s.Fields})
}

func compile(from *sparkrow.Type) (*Type, error) {
	if from == nil || from.Kind < sparkrow.Void || from.Kind > sparkrow.TimestampNTZNanos {
		return nil, fmt.Errorf("invalid type: %w", errors.ErrUnsupported)
	}
	t := &Type{kind: from.Kind, size: from.FixedSize(), scale: from.Scale, spelling: spellingOf(from)}
	var err error
	switch from.Kind {
	case sparkrow.YearMonthInterval, sparkrow.DayTimeInterval:
		t.units = strings.ToUpper(strings.TrimPrefix(from.String(), "interval "))
	case sparkrow.Array:
		t.elem, err = compile(from.Elem)
	case sparkrow.Map:
		if t.key, err = compile(from.Key); err == nil {
			t.elem, err = compile(from.Elem)
		}
	case sparkrow.Struct:
		t.storage, t.shown = Storage(sparkrow.Schema{Fields: from.Fields}), columnsOfFields(from.Fields)
		columns := slices.Clone(from.Fields)
		for i, name := range UniqueNames(Shown(columns)) {
			columns[t.shown[i][0]].Name = name
		}
		for _, f := range columns {
			child, err := compile(&f.Type)
			if err != nil {
				return nil, fmt.Errorf("field %q: %w", f.Name, err)
			}
			t.fields = append(t.fields, field{f.Name, append(appendQuoted(nil, []byte(f.Name)), ':'), child})
			if !f.Optional {
				t.required = len(t.fields)
			}
		}
	}
	return t, err
}

// Storage says where a row keeps each of its columns.
func Storage(s sparkrow.Schema) []unsaferow.Storage {
	storage := make([]unsaferow.Storage, len(s.Fields))
	for i, f := range s.Fields {
		switch kind := f.Type.Kind; {
		case f.Type.FixedSize() > 0 || kind == sparkrow.Void:
			storage[i] = unsaferow.InSlot
		case kind == sparkrow.Decimal || kind == sparkrow.CalendarInterval || isNanoTime(kind):
			storage[i] = unsaferow.Reserved
		default:
			storage[i] = unsaferow.Variable
		}
	}
	return storage
}

// A Row is a checked row. It refers to the bytes that it was opened on. Its
// fields are those that [Shown] gives.
type Row struct {
	t     *Type
	cells unsaferow.Cells
}

// Open checks a bare UnsafeRow. Its errors match format.ErrMalformed, or
// format.ErrNewer for a variant that we cannot read.
func (t *Type) Open(data []byte) (Row, error) { return t.OpenOld(data, len(t.fields)) }

// OpenOld is Open for a row that may have as few as minFields fields, because
// the others were added after it was written. Those are null.
func (t *Type) OpenOld(data []byte, minFields int) (Row, error) {
	n, err := unsaferow.CountFields(data, t.storage)
	if err != nil {
		return Row{}, err
	}
	if n < min(minFields, t.required) {
		return Row{}, format.Malformedf("row has %d fields, want %d", n, len(t.fields))
	}
	cells, err := unsaferow.Row(data, n)
	if err != nil {
		return Row{}, err
	}
	if cells.StrayNulls() {
		return Row{}, format.Malformedf("row of %d fields has a null bit for another", n)
	}
	row := Row{t, cells}
	for i := range n {
		if err := t.fields[i].check(&cells, i); err != nil {
			return Row{}, fmt.Errorf("field %q: %w", t.fields[i].name, err)
		}
	}
	return row, nil
}

func (t *Type) check(cells *unsaferow.Cells, i int) error {
	if t.size > 0 || cells.Null(i) {
		return nil
	}
	if t.kind == sparkrow.Void {
		return format.Malformedf("a void is not null")
	}
	data, err := cells.Bytes(i)
	if err != nil {
		return err
	}
	switch t.kind {
	case sparkrow.Struct:
		_, err = t.Open(data)
	case sparkrow.Array:
		var elems unsaferow.Cells
		if elems, err = unsaferow.Array(data, t.elem.size); err == nil {
			err = t.elem.checkAll(&elems)
		}
	case sparkrow.Map:
		err = t.checkMap(data)
	case sparkrow.Variant:
		_, err = appendVariant(nil, data)
	case sparkrow.Decimal:
		if len(data) == 0 || len(data) > 16 {
			err = format.Malformedf("decimal of %d bytes, want 1 to 16", len(data))
		}
	case sparkrow.TimestampNanos, sparkrow.TimestampNTZNanos:
		_, _, err = unsaferow.NanoTime(data)
	case sparkrow.CalendarInterval:
		if len(data) != 16 {
			err = format.Malformedf("interval of %d bytes, want 16", len(data))
		}
	}
	return err
}

func (t *Type) checkAll(elems *unsaferow.Cells) error {
	if elems.StrayNulls() {
		return format.Malformedf("array of %d elements has a null bit for another", elems.Len())
	}
	for i := 0; t.size == 0 && i < elems.Len(); i++ {
		if err := t.check(elems, i); err != nil {
			return fmt.Errorf("element %d: %w", i, err)
		}
	}
	return nil
}

func (t *Type) checkMap(data []byte) error {
	keys, values, err := unsaferow.Map(data, t.key.size, t.elem.size)
	if err != nil {
		return err
	}
	for i := range keys.Len() {
		if keys.Null(i) {
			return format.Malformedf("a map has a null key")
		}
	}
	if err := t.key.checkAll(&keys); err != nil {
		return err
	}
	return t.elem.checkAll(&values)
}

// Len returns the number of fields.
func (r Row) Len() int { return len(r.t.shown) }

// Data returns the bytes that the row was opened on.
func (r Row) Data() []byte { return r.cells.Data() }

// Null reports whether field i is null.
func (r Row) Null(i int) bool { return r.nullColumn(r.Column(i)) }

// Int returns the slot of field i, which is of a fixed size and not null.
func (r Row) Int(i int) int64 {
	column := r.Column(i)
	return r.cells.Int(column, r.t.fields[column].size)
}

// Bytes returns the data of field i, which is of no fixed size and not null.
func (r Row) Bytes(i int) []byte { return checked(r.cells.Bytes(r.Column(i))) }

// Field returns a copy of field i: nil, or a bool, int64, float64, string, []byte or
// time.Time. A type that Go lacks is the string that [Row.AppendFieldText] gives.
func (r Row) Field(i int) any {
	if r.Null(i) {
		return nil
	}
	t := r.t.fields[r.Column(i)]
	if t.spelling == asInstant {
		return t.time(r.Bytes(i))
	} else if t.spelling != asSparkDoes {
		return string(t.appendSpelled(nil, r.Bytes(i)))
	}
	switch t.kind {
	case sparkrow.Boolean:
		return r.Int(i) != 0
	case sparkrow.Byte, sparkrow.Short, sparkrow.Integer, sparkrow.Long:
		return r.Int(i)
	case sparkrow.Float, sparkrow.Double:
		return floatOf(r.Int(i), t.size)
	case sparkrow.String:
		return string(r.Bytes(i))
	case sparkrow.Binary:
		return bytes.Clone(r.Bytes(i))
	case sparkrow.Date:
		return time.Unix(r.Int(i)*24*60*60, 0).UTC()
	case sparkrow.Timestamp, sparkrow.TimestampNTZ:
		return time.UnixMicro(r.Int(i)).UTC()
	case sparkrow.TimestampNanos, sparkrow.TimestampNTZNanos:
		micros, nanos, _ := unsaferow.NanoTime(r.Bytes(i)) // checked by Open
		return time.UnixMicro(micros).Add(time.Duration(nanos)).UTC()
	}
	return string(r.AppendFieldText(nil, i))
}

// Struct returns field i, which is a struct and not null.
func (r Row) Struct(i int) Row { return r.t.fields[r.Column(i)].row(r.Bytes(i)) }

func (t *Type) row(data []byte) Row {
	n := len(t.fields)
	if t.required < n {
		n = checked(unsaferow.CountFields(data, t.storage))
	}
	return Row{t, checked(unsaferow.Row(data, n))}
}

// checked drops an error that Open has ruled out.
func checked[T any](v T, _ error) T { return v }
