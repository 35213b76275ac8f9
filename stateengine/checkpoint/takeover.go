package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
)

// takeOver fences the earlier writers, and then reads where the checkpoint stands.
// In that order, every batch that was ever acknowledged is in what it reads. The
// first read, which only decides whether to start, has no such promise:
//
//	A, epoch 1                       B
//	                                 reads: batch 6 is the newest
//	commits batch 7, acknowledged
//	                                 takes epoch 2
//	                                 reads again: batch 7 is the newest
func (c *Checkpoint) takeOver(ctx context.Context) error {
	epochs, err := c.checkStart(ctx)
	if err != nil {
		return err
	}
	c.epoch, err = epochs.Acquire(ctx, c.fsys)
	if err != nil {
		return err
	}
	if !epochs.HasAllBefore(c.epoch) {
		epochs = nil // a rewind may have come between
	}
	err = ordered.All(
		func() error { return c.shareEpoch(ctx) },
		func() (err error) {
			c.state, err = c.readState(ctx, epochs)
			return err
		},
	)
	if err != nil || c.state.log.QueryID != "" {
		return err
	}
	return c.createMetadata(ctx, epochs)
}

// checkStart refuses what it can without writing, since a start that is going to be
// refused should not stop a running writer. It returns the epochs that it saw.
func (c *Checkpoint) checkStart(ctx context.Context) (*fence.Listing, error) {
	var fencedLogErr error
	var looking sync.WaitGroup
	looking.Go(func() { fencedLogErr = refuseFencedLog(ctx, c.fsys) })
	before, err := c.readState(ctx, nil)
	looking.Wait()
	if err != nil {
		return nil, err
	}
	if before.log.QueryID == "" && fencedLogErr != nil {
		return nil, fencedLogErr
	}
	epochs := &before.log.Epochs
	return epochs, checkSameStorage(ctx, c.fsys, c.engine().Env().Files.Bare, epochs.Newest)
}

// refuseFencedLog keeps a new checkpoint from fencing a log's writer, and taking its floor.
func refuseFencedLog(ctx context.Context, fsys *vfs.FS) error {
	isLog, err := fence.IsLog(ctx, fsys)
	if isLog {
		return fmt.Errorf("%w: the folder has a fenced log, in %s/; give the checkpoint a folder of its own", vfs.ErrInvalid, layout.Entries)
	}
	return err
}

// shareEpoch gives the DB the writer's epoch, once it is proven to be on the same storage.
func (c *Checkpoint) shareEpoch(ctx context.Context) error {
	if err := proveSameStorage(ctx, c.fsys, c.engine().Env().Files.Bare, c.epoch); err != nil {
		return err
	}
	return c.engine().SetEpoch(int64(c.epoch))
}

// createMetadata gives a new checkpoint its query id. If a rival's lands first, that one counts.
//
// If ours does, the logs need no further read. They were empty after the epoch was
// taken, so nothing was acknowledged, and no earlier writer can be from then on. An
// entry that one of them still adds is met like any other that lands late.
func (c *Checkpoint) createMetadata(ctx context.Context, epochs *fence.Listing) error {
	queryID := uuid.NewString()
	metadata, err := batchlog.EncodeMetadata(queryID)
	if err != nil {
		return err
	}
	err = c.epoch.Create(ctx, c.fsys, layout.Metadata, metadata)
	if err != nil && !errors.Is(err, vfs.ErrExist) {
		return err
	}
	// A floor or a rewind may show that the logs are lost, which a read with a query id decides.
	hasNoPast := c.state.log.Floor == 0 && len(c.state.log.Rewinds) == 0
	if err == nil && hasNoPast {
		c.state.log.QueryID = queryID
		return nil
	}
	c.state, err = c.readState(ctx, epochs)
	return err
}
