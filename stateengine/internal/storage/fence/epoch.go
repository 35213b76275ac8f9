// Package fence keeps all but the newest writer from being acknowledged, with
// create-if-absent alone and no clock.
//
// Losing the race for a log entry stops an old writer only while that entry
// exists, and retention deletes entries. So each writer first takes an epoch,
// a file that is never deleted, and looks for a later one after each create and
// before each delete:
//
//	writer 1  begins batch 8 ... stalls ...           creates commits/8, sees epochs/2: fenced
//	writer 2        takes epochs/2, commits 8 to 20, deletes commits/8
package fence

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// ErrFenced reports that a later writer has taken over.
var ErrFenced = errors.New("fenced by a newer writer")

// An Epoch is a writer's place in the order of all writers, from 1. Epoch 0 is
// that of a writer who took none, and is fenced by any that did.
type Epoch int64

// Acquire takes the next epoch. Read the log only afterwards.
func Acquire(ctx context.Context, fsys *vfs.FS) (Epoch, error) { return acquire(ctx, fsys, nil) }

func acquire(ctx context.Context, fsys *vfs.FS, note []byte) (Epoch, error) {
	taken, err := list(ctx, fsys)
	if err != nil {
		return 0, err
	}
	return acquireAfter(ctx, fsys, taken.Newest, note)
}

func acquireAfter(ctx context.Context, fsys *vfs.FS, newest Epoch, note []byte) (Epoch, error) {
	epoch := newest + 1
	const maxRivals = 100
	for range maxRivals {
		if err := fsys.WriteFile(ctx, epoch.name(), note); !errors.Is(err, vfs.ErrExist) {
			return epoch, err
		}
		epoch++
	}
	return 0, fmt.Errorf("%w: %d writers in a row took the next epoch first", ErrFenced, maxRivals)
}

func (e Epoch) name() string { return layout.Numbered(layout.Epochs, int64(e)) }

// Check returns nil only if no later epoch existed when it was called.
func (e Epoch) Check(ctx context.Context, fsys *vfs.FS) error {
	_, err := fsys.Stat(ctx, (e + 1).name())
	if errors.Is(err, vfs.ErrNotExist) {
		return nil
	} else if err == nil {
		return fmt.Errorf("%w: this one has epoch %d, and %s exists; stop this writer", ErrFenced, e, (e + 1).name())
	}
	return err
}

// Create publishes a log entry, and then checks the epoch.
//
// If the check fails, the error also matches vfs.ErrUnknownOutcome, because the
// next writer may adopt the entry. That holds even if another's entry has the
// name: this one may have landed unanswered, been adopted and expired before it.
// vfs.ErrExist means that this writer is still the newest, and an earlier one's
// entry has landed.
func (e Epoch) Create(ctx context.Context, fsys *vfs.FS, name string, data []byte) error {
	return e.CreateBy(ctx, fsys, name, func() error { return fsys.WriteFile(ctx, name, data) })
}

// CreateBy is Create for a caller that writes the entry itself. write also waits for any other
// requests that are under way, so that the check stays the last thing before an acknowledgement.
func (e Epoch) CreateBy(ctx context.Context, fsys *vfs.FS, name string, write func() error) error {
	err := write()
	if err != nil && !errors.Is(err, vfs.ErrExist) {
		return err
	}
	if checkErr := e.Confirm(ctx, fsys, name); checkErr != nil {
		return checkErr
	}
	return err
}

// Confirm is Check for a writer that has published name, and is about to acknowledge it.
func (e Epoch) Confirm(ctx context.Context, fsys *vfs.FS, name string) error {
	if err := e.Check(ctx, fsys); err != nil {
		return fmt.Errorf("%s: %w: %w", name, vfs.ErrUnknownOutcome, err)
	}
	return nil
}

// Numbers returns the numbered files of a folder, ascending.
func Numbers(ctx context.Context, fsys *vfs.FS, dir string) ([]int64, error) {
	return NumbersFrom(ctx, fsys, dir, 0)
}

// NumbersFrom is Numbers without the names that sort, as text, up to that of from-1. It has all from
// that number on that are as long, if from-1 is too.
func NumbersFrom(ctx context.Context, fsys *vfs.FS, dir string, from int64) ([]int64, error) {
	var opts vfs.ListOptions
	if from > 0 {
		opts.StartAfter = layout.Numbered(dir, from-1)
	}
	var numbers []int64
	for info, err := range fsys.List(ctx, dir, &opts) {
		if err != nil {
			return nil, err
		}
		if n, ok := layout.NumberOf(info.Name); ok && !info.IsDir {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}
