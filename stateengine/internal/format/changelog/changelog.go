// Package changelog reads and writes Spark's .changelog, .delta and .snapshot
// files: a compressed stream of an optional header, records and an end mark.
//
//	version  header         records
//	1        none           plain
//	2        "v2"           typed
//	3        "v3", lineage  plain
//	4        "v4", lineage  typed
//
// A plain record is a key and a value, each after its length; a value length
// of -1 is a delete. A typed record has a type byte in front, which allows merges
// and, from Spark 4.2 on, range deletes.
//
// Records are handed out as they are read. Only io.EOF from Reader.Next says
// that the file was whole, so a caller must be able to discard what came before.
package changelog

import (
	"fmt"

	"github.com/holdfast/holdfast/stateengine/internal/format"
)

// An Op is what a record does to its key.
type Op uint8

// The operations of a changelog. Their numbers are stored, in package rowfile, so a
// new one goes last. Only the first four can be held as rows: package buffer has two
// bits for an Op, and package rowfile refuses any above Concat.
const (
	Put Op = iota
	Delete
	Merge // appends a comma and the value, or sets the value of an absent key
	// Concat is Merge with no comma. A file has one type of record for both, and only
	// the query's settings tell them apart: see [Record.Delimited].
	Concat
	// DeleteRange deletes the keys from Key up to, and not including, Value. A replay
	// turns it into a Delete of each, so nothing that holds rows ever meets one.
	DeleteRange
)

// recordTypes describes each Op to the reader and the writer.
var recordTypes = [...]struct {
	name      string
	tag       byte // starts the record in a typed log
	typedOnly bool // a plain log cannot hold it
}{
	Put:         {name: "put", tag: 0x01},
	Delete:      {name: "delete", tag: 0x10},
	Merge:       {name: "merge", tag: 0x11, typedOnly: true},
	Concat:      {name: "merge", tag: 0x11, typedOnly: true},
	DeleteRange: {name: "range delete", tag: 0x20, typedOnly: true},
}

// noOp is what opByTag has for a byte that starts no known record.
const noOp = Op(len(recordTypes))

var opByTag = func() (ops [256]Op) {
	for tag := range ops {
		ops[tag] = noOp
	}
	for op, t := range recordTypes {
		ops[t.tag] = min(ops[t.tag], Op(op)) // Merge, and not Concat
	}
	return ops
}()

// Valid reports whether op is one of the operations above.
func (op Op) Valid() bool { return op < noOp }

// IsMerge reports whether op adds to the value that the key has.
func (op Op) IsMerge() bool { return op == Merge || op == Concat }

// Delimiter returns what a merge puts before its operand.
func (op Op) Delimiter() format.Delimiter { return format.DelimiterOf(op == Concat) }

func (op Op) String() string {
	if !op.Valid() {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return recordTypes[op].name
}

// A Record is one change. The Value of a Delete is nil, and no other is.
type Record struct {
	Op         Op
	Key, Value []byte
}

// Delimited returns what a record that was read means in a store with the given delimiter.
func (r Record) Delimited(d format.Delimiter) Record {
	if r.Op == Merge && d == format.NoDelimiter {
		r.Op = Concat
	}
	return r
}

// A Cursor yields changes in ascending key order, one for each key.
type Cursor interface {
	// Next moves to the next change. After false, see Err.
	Next() bool
	// Record is valid until the next call, and must not be modified.
	Record() Record
	Err() error
	Close()
}

// An Ancestor names an earlier version that a changelog builds on.
type Ancestor struct {
	Version int64  `json:"version"`
	ID      string `json:"checkpointUniqueId"`
	Digest  string `json:"digest,omitempty"` // our own field, which Spark ignores
}

// A Header describes a file. The zero value is version 1, which is also the
// format of every delta and snapshot.
type Header struct {
	Typed      bool // versions 2 and 4
	HasLineage bool // versions 3 and 4
	Lineage    []Ancestor

	// Memo, which may be nil, spares a Writer most of the work on a long lineage.
	Memo *Memo
}

const (
	// headerPrefix and a digit make the Java string "v2", "v3" or "v4".
	headerPrefix = "\x00\x02v"
	headerSize   = len(headerPrefix) + 1

	// tagEnd is the end mark of a typed log.
	tagEnd = 0x00

	// noLength is the value length of a delete, and the end mark of a plain log.
	noLength = 0xffffffff
)
