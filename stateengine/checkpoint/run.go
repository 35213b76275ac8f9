package checkpoint

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/vfs"
)

// An Apply does the work of a batch: it reads the input from the batch's Start
// to its End, and changes the stores. Returning nil commits the batch. An error
// or a panic aborts it, and it is then the next batch again.
//
// It may be called more than once for one batch, in this process or a later one,
// and only one call's changes count. So keep in the stores whatever must outlast
// the batch, and give a sink a [Receipt] with its output.
//
// It may end the batch itself with [Batch.Abandon].
type Apply func(ctx context.Context, batch *Batch) error

var errNoApply = fmt.Errorf("%w: a batch needs an Apply", vfs.ErrInvalid)

// Run commits batch after batch, starting with any that began before and never
// committed. It returns nil once plan says [ErrNoInput].
//
// Otherwise it returns the first error of plan, of apply or of the storage. No
// error loses or doubles a batch: a later call finds out where things stand, and
// goes on from there. Only stateengine.ErrFenced and [ErrVoidEntry] are final.
func (c *Checkpoint) Run(ctx context.Context, plan Plan, apply Apply) error {
	if apply == nil {
		return errNoApply
	}
	for repairs := 0; ; {
		batch, err := c.Begin(ctx, plan)
		if errors.Is(err, ErrNoInput) {
			return nil
		} else if err != nil {
			return err
		}
		switch _, err := batch.run(ctx, apply); {
		case batch.isWorthRepeating(err, repairs):
			repairs++
		case err != nil:
			return err
		default:
			repairs = 0 // a store that is unloaded may be served remotely again
		}
	}
}

// Update is [Checkpoint.Run] for one batch, for a program that has something to
// do after each commit. It returns plan's [ErrNoInput] like any other error.
//
// A nil return means that the changes of the last call of apply are committed.
// If an earlier attempt commits the batch first with other changes, Update goes
// on to the next batch, and calls apply again.
func (c *Checkpoint) Update(ctx context.Context, plan Plan, apply Apply) error {
	if apply == nil {
		return errNoApply
	}
	for repairs := 0; ; {
		batch, err := c.Begin(ctx, plan)
		if err != nil {
			return err
		}
		switch kept, err := batch.run(ctx, apply); {
		case batch.isWorthRepeating(err, repairs):
			repairs++
		case kept || err != nil:
			return err
		}
	}
}

// isWorthRepeating reports whether the batch failed on a bad block of a store that was not
// downloaded yet. Its repeat loads all of that store, which repairs it or says what is
// lost. So each store fails one batch in this way at most once, and repairs counts those so far.
func (b *Batch) isWorthRepeating(err error, repairs int) bool {
	metRemotely := errors.Is(err, vfs.ErrCorrupt) && errors.Is(err, vfs.ErrUnavailable)
	return metRemotely && repairs < len(b.slots)
}

// run applies the batch and ends it. Without an error the batch is committed, and
// kept says whether that is with the changes of this call.
func (b *Batch) run(ctx context.Context, apply Apply) (kept bool, err error) {
	defer b.Abort()
	err = apply(ctx, b)
	if err == nil && b.outcome() == notCommitted {
		err = b.Commit(ctx)
	}
	if errors.Is(err, ErrAdopted) && b.outcome() == changesDiscarded {
		err = nil
	}
	return b.outcome() == changesKept, err
}

// An outcome is what Commit or Abandon has made of a batch's changes.
type outcome int

const (
	notCommitted     outcome = iota // as far as is known
	changesKept                     // the batch is committed with them
	changesDiscarded                // it is committed with those of an earlier attempt
)

func (b *Batch) outcome() outcome {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.result
}
