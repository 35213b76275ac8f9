package stream

import (
	"context"
	"iter"
	"slices"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
)

// A Sink is where a job's output goes. It keeps at least the newest receipt of each query id. It may
// refuse a new query that reads the input of another, with [ErrTwin]; see [InputsOf].
//
// streamtest.TestSink holds an implementation to this contract.
type Sink[O any] interface {
	// Open returns the newest receipt of the session's query, or the zero one. No earlier
	// Writer of that query may then double what this one writes: fence it first.
	Open(ctx context.Context, session Session) (Writer[O], checkpoint.Receipt, error)
}

// A Writer is an open [Sink]. After any error it is closed, and after [ErrUnavailable]
// the sink is opened again, whose receipt then tells whether the write took place.
type Writer[O any] interface {
	// Write stores a batch's output, which may be none, and its receipt: both or neither.
	Write(ctx context.Context, output []Output[O], receipt checkpoint.Receipt) error
	Close() error
}

// A ReceiptKeeper is a [Writer] that also keeps earlier receipts. After a restore, a job
// can then run the batches that its checkpoint lacks just as they ran before.
type ReceiptKeeper interface {
	// Receipts returns those of the session's query that it still has, in the order in which
	// they were written, up to the newest.
	Receipts(ctx context.Context) iter.Seq2[checkpoint.Receipt, error]
}

// An Output is one value that a handler emitted.
type Output[O any] struct {
	Value O
	// Key is that of the handler, as [Job].RecordKey spells it. It is nil for the output of OnBad.
	Key []byte
}

// InputsOf returns the sorted names of the inputs that a job's receipt has offsets for. By them a
// sink can tell that a new query would send again what another has sent. A receipt that is no job's has none.
func InputsOf(receipt checkpoint.Receipt) (names []string) {
	end, _ := parsePosition(receipt.End) // which keeps the lines before a foreign one
	for _, input := range end.inputs {
		if !input.bare {
			names = append(names, input.Input)
		}
	}
	slices.Sort(names)
	return names
}
