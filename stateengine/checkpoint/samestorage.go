package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
)

var errOtherStorage = fmt.Errorf("%w: Options.DB is open on other storage than the checkpoint, so its commits would be lost", vfs.ErrInvalid)

// checkSameStorage refuses a DB whose storage differs from the log's in its epochs.
// Other storage nearly always does, and is then refused without fencing anyone.
// newest is from a listing of the log's epochs that has ended.
//
// Epochs are never deleted, so no rival writer can make the check fail.
func checkSameStorage(ctx context.Context, log, db *vfs.FS, newest fence.Epoch) error {
	if log == db {
		return nil
	} else if db.Capabilities().ReadOnly {
		return fmt.Errorf("%w: Options.DB cannot write to its storage", vfs.ErrReadOnly)
	}
	epochs, err := fence.Numbers(ctx, db, layout.Epochs)
	if err != nil {
		return err
	}
	if newest > 0 && !slices.Contains(epochs, int64(newest)) {
		return errOtherStorage
	}
	if len(epochs) == 0 || slices.Max(epochs) == int64(newest) {
		return nil
	}
	// The log must have the DB's newest too, so that the next epoch is above any that the DB had.
	return expectEpoch(ctx, log, slices.Max(epochs))
}

// proveSameStorage proves that the DB's storage is the log's, though it may be reached
// through another FS. taken is an epoch that was taken after checkSameStorage.
//
// Names and contents prove nothing, as a copy has the same. The proof is that the
// DB sees the epoch appear.
func proveSameStorage(ctx context.Context, log, db *vfs.FS, taken fence.Epoch) error {
	if log == db {
		return nil
	}
	return expectEpoch(ctx, db, int64(taken))
}

func expectEpoch(ctx context.Context, fsys *vfs.FS, epoch int64) error {
	_, err := fsys.Stat(ctx, layout.Numbered(layout.Epochs, epoch))
	if errors.Is(err, vfs.ErrNotExist) {
		return errOtherStorage
	}
	return err
}
