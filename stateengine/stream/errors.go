package stream

import (
	"errors"
	"fmt"
	"strings"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

var (
	// ErrUnavailable marks a passing fault of a source, a sink or a handler. [Run] waits it out.
	ErrUnavailable = errors.New("unavailable for now")
	// ErrLostInput matches every [*LostInputError].
	ErrLostInput = errors.New("input is lost")
	// ErrBadRecord matches every [*RecordError].
	ErrBadRecord = errors.New("bad record")
	// ErrSharding means that the input is not divided as the checkpoint is.
	ErrSharding = errors.New("the input does not fit the job's shards")
	// ErrTwin is a sink's refusal of a new query, of which it has stored nothing, because another
	// query has sent the same input. It also matches [checkpoint.ErrForked].
	ErrTwin = fmt.Errorf("%w", checkpoint.ErrForked)
	// ErrElsewhere means that this process does not run a key's shard now.
	ErrElsewhere = errors.New("this process does not hold that state now")
)

func isPassing(err error) bool {
	for _, passing := range []error{ErrUnavailable, vfs.ErrUnavailable, vfs.ErrUnknownOutcome, vfs.ErrChanged} {
		if errors.Is(err, passing) {
			return true
		}
	}
	return false
}

// A LostInputError says that a source no longer has what the job must read next.
// Nothing is skipped until someone says so.
type LostInputError struct{ Losses []Loss }

// A Loss is the lost part of one input.
type Loss struct {
	Input string
	// What says what is gone, for people.
	What string
	// Resume is the offset of the first input that remains, or empty to start the input anew.
	Resume string
}

func (e *LostInputError) Error() string {
	var losses []string
	for _, loss := range e.Losses {
		losses = append(losses, loss.What)
	}
	return ErrLostInput.Error() + ": " + strings.Join(losses, "; ")
}

// Is reports whether target is [ErrLostInput].
func (e *LostInputError) Is(target error) bool { return target == ErrLostInput }

// A Place names a record.
type Place struct {
	Input  string
	Number int64 // such as its offset, or its line
	label  string
}

func (p Place) String() string { return fmt.Sprintf("%s %d", p.label, p.Number) }

// A RecordError says that a record does not decode, or that its handler failed or panicked.
type RecordError struct {
	Place
	// Data is the record as it was read.
	Data []byte
	Err  error
}

func (e *RecordError) Error() string { return e.String() + ": " + e.Err.Error() }
func (e *RecordError) Unwrap() error { return e.Err }

// Is reports whether target is [ErrBadRecord].
func (e *RecordError) Is(target error) bool { return target == ErrBadRecord }

// A ForkError says that the sink has output which the checkpoint does not lead to, and that
// the state cannot be rebuilt to match. It matches checkpoint.ErrForked.
type ForkError struct {
	// Receipt is the sink's newest.
	Receipt checkpoint.Receipt
	// Batch is the first that the checkpoint lacks.
	Batch int64
	Err   error
}

func (e *ForkError) Error() string {
	return fmt.Sprintf("%v: it has batch %d, the checkpoint is before batch %d, and %v", checkpoint.ErrForked, e.Receipt.Number, e.Batch, e.Err)
}

func (e *ForkError) Unwrap() []error { return []error{checkpoint.ErrForked, e.Err} }
