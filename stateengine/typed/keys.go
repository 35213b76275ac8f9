package typed

import (
	"encoding/binary"
	"math"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/unsaferow"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
)

// This file has Spark's layouts for keys in two parts. A "row" here is as a
// sparkrow.Codec writes it, with its version byte.

const sizeLength = 4

// dummyRow is the value of a family whose keys say everything: one null.
var dummyRow = []byte{unsaferow.Version, 1, 16: 0}

func schemaOf(fields ...sparkrow.Field) sparkrow.Schema { return sparkrow.Schema{Fields: fields} }

func dummySchema() sparkrow.Schema {
	return schemaOf(sparkrow.Field{Name: "__dummy__", Type: sparkrow.Type{Kind: sparkrow.Void}, Nullable: true})
}

func longField(name string) sparkrow.Field {
	return sparkrow.Field{Name: name, Type: sparkrow.Type{Kind: sparkrow.Long}}
}

func structField(name string, schema sparkrow.Schema) sparkrow.Field {
	return sparkrow.Field{Name: name, Type: sparkrow.Type{Kind: sparkrow.Struct, Fields: schema.Fields}}
}

// prefixRows declares a family whose keys are the operator's key and one more
// column. A struct is hashed as its fields are, so they lie with the plain key.
func prefixRows(key sparkrow.Schema, second sparkrow.Field) checkpoint.Schema {
	return checkpoint.Schema{Key: schemaOf(structField("key", key), second), PrefixFields: 1, PartitionBy: []int{0}}
}

// timeRows declares an index: a time, the operator's key, and perhaps more.
func timeRows(time string, key sparkrow.Schema, more ...sparkrow.Field) checkpoint.Schema {
	fields := append([]sparkrow.Field{longField(time), structField("key", key)}, more...)
	return checkpoint.Schema{Key: schemaOf(fields...), Value: dummySchema(), OrderFields: []int{0}, PartitionBy: []int{1}}
}

func appendSized(dst, data []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(data))), data...)
}

func cutSized(data []byte) (sized, rest []byte, err error) {
	if len(data) < sizeLength || uint64(binary.LittleEndian.Uint32(data)) > uint64(len(data)-sizeLength) {
		return nil, nil, format.Malformedf("%d bytes do not start with the length of a row that they hold", len(data))
	}
	end := sizeLength + int(binary.LittleEndian.Uint32(data))
	return data[sizeLength:end], data[end:], nil
}

// appendNested appends a row whose fields are the given rows, as structs.
func appendNested(dst []byte, rows ...[]byte) []byte {
	dst, w := unsaferow.BeginRow(append(dst, unsaferow.Version), len(rows))
	for i, row := range rows {
		dst = w.EndBytes(append(dst, row[1:]...), i, len(dst))
	}
	return dst
}

func openRow(row []byte, fields int) (unsaferow.Cells, error) {
	data, err := unsaferow.Unwrap(row)
	if err != nil {
		return unsaferow.Cells{}, err
	}
	return unsaferow.Row(data, fields)
}

// unnest undoes appendNested.
func unnest(row []byte, n int) ([][]byte, error) {
	cells, err := openRow(row, n)
	if err != nil {
		return nil, err
	}
	rows := make([][]byte, n)
	for i := range rows {
		data, err := cells.Bytes(i)
		if err != nil {
			return nil, err
		}
		rows[i] = append([]byte{unsaferow.Version}, data...)
	}
	return rows, nil
}

// keyPrefix starts every key of prefixRows that belongs to one key.
func keyPrefix(key []byte) []byte { return appendSized(nil, appendNested(nil, key)) }

func appendLongRow(dst []byte, v int64) []byte {
	dst, w := unsaferow.BeginRow(append(dst, unsaferow.Version), 1)
	w.SetInt(dst, 0, unsaferow.Word, v)
	return dst
}

// parseLongRow undoes appendLongRow.
func parseLongRow(row []byte) (int64, error) {
	cells, err := openRow(row, 1)
	if err != nil {
		return 0, err
	}
	return cells.Int(0, unsaferow.Word), nil
}

// timePrefix starts every key of timeRows at one time. It is recoded to sort as
// bytes: a mark for the sign, then the number big-endian.
func timePrefix(ms int64) []byte {
	mark := byte(1)
	if ms < 0 {
		mark = 0
	}
	row, w := unsaferow.BeginRow([]byte{unsaferow.Version}, 1)
	return appendSized(nil, w.EndBytes(binary.BigEndian.AppendUint64(append(row, mark), uint64(ms)), 0, len(row)))
}

func timeKey(ms int64, rows ...[]byte) []byte { return appendNested(timePrefix(ms), rows...) }

// afterTime is the end of a scan of timeRows up to and including ms.
func afterTime(ms int64) []byte {
	if ms == math.MaxInt64 {
		return nil
	}
	return timePrefix(ms + 1)
}

// parseTimeKey undoes timeKey, for n rows.
func parseTimeKey(stored []byte, n int) (ms int64, rows [][]byte, err error) {
	first, rest, err := cutSized(stored)
	if err != nil {
		return 0, nil, err
	}
	cells, err := openRow(first, 1)
	if err != nil {
		return 0, nil, err
	}
	recoded, err := cells.Bytes(0)
	if err != nil || len(recoded) != 1+unsaferow.Word {
		return 0, nil, format.Malformedf("an index key does not start with a time")
	}
	rows, err = unnest(rest, n)
	return int64(binary.BigEndian.Uint64(recoded[1:])), rows, err
}
