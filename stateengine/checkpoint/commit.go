package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Commit commits every store, touched or not, and then the batch. It ends the batch.
//
// After a nil return the batch survives any crash, with just the changes that were
// made through b. After any error, the next [Checkpoint.Begin] finds out where
// things stand, and repeats the batch or goes on after it. Only
// stateengine.ErrFenced and [ErrVoidEntry] are final. With vfs.ErrUnknownOutcome
// the changes may yet count. With any other error they do not.
//
// The commit of an earlier attempt can land late, and take the batch. If that is
// seen to have the same changes, Commit has succeeded. Otherwise it returns [ErrAdopted].
//
// It refuses with vfs.ErrInvalid a store whose families are not the declared
// ones, or was given a key of another partition, or a key or a value that does
// not fit its schema. Such a key may be deleted only if the store has it. It also
// refuses a watermark that is far in the future, with [ErrBadTime] as well.
func (b *Batch) Commit(ctx context.Context) error { return b.finish(ctx, false) }

// Abandon gives up the batch's plan on purpose, as when its input no longer
// exists. The batch is committed with no changes, and the next is planned anew
// from the same Start. Its errors are those of Commit.
//
// The batch keeps its number. If a sink has taken its output, that sink's
// receipt gives [ErrForked] in the next batch.
func (b *Batch) Abandon(ctx context.Context) error { return b.finish(ctx, true) }

func (b *Batch) finish(ctx context.Context, abandon bool) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return errBatchDone
	}
	defer b.end()
	ctx, cancel := b.checkpoint.bind(ctx)
	defer cancel()
	if abandon {
		b.abortStores()
		b.slots = make([]slot, len(b.slots))
	}

	number := b.state.head.Next()
	switch err := b.commit(ctx, abandon); {
	case err == nil:
		b.result = changesKept
		return nil
	case errors.Is(err, ErrAdopted):
		b.result = changesDiscarded
		return fmt.Errorf("batch %d: %w", number, err)
	default:
		b.state.stale = true
		return fmt.Errorf("commit batch %d: %w", number, b.checkpoint.orFenced(ctx, err))
	}
}

func (b *Batch) commit(ctx context.Context, abandon bool) error {
	entry, err := b.newCommit(abandon)
	if err != nil {
		return err
	}
	if b.state.layout == Packed {
		return b.commitPacked(ctx, entry)
	}
	return b.commitFiles(ctx, entry)
}

// commitFiles publishes the stores' versions, and then the entry that names them.
// Trimming the logs runs beside that, and so adds no round trip:
//
//	commit     changelogs, sidecars      commits/N             check the epoch
//	trimming   publish the floor, list   delete old entries
func (b *Batch) commitFiles(ctx context.Context, entry *batchlog.Commit) error {
	c := b.checkpoint

	// Publish the versions. Nothing names them yet, so a crash leaves only garbage.
	var trimming sync.WaitGroup
	defer trimming.Wait()
	var expired []string
	trimming.Go(func() { expired = b.raiseFloor(ctx) })
	refs := make([]stateengine.Ref, len(b.slots))
	err := b.eachStore(ctx, func(ctx context.Context, i int) (err error) {
		refs[i], err = b.commitStore(ctx, i)
		return err
	})
	trimming.Wait()
	if len(expired) > 0 { // whether or not the batch commits
		trimming.Go(func() { c.logTrimming(ctx, c.fsys.Remove(ctx, expired...)) })
	}
	if err != nil {
		return err
	}

	// The commit point.
	entry.SetRefs(refs)
	data, err := entry.Encode()
	if err != nil {
		return err
	}
	taken, err := b.createEntry(ctx, layout.Commits, data, nil, trimming.Wait)
	if err != nil {
		return err
	}
	if taken {
		return b.adopt(ctx, entry)
	}

	b.moveOn(ctx, entry, refs)
	return b.retainLocalStores(ctx)
}

// moveOn follows the commit point.
func (b *Batch) moveOn(ctx context.Context, entry *batchlog.Commit, refs []stateengine.Ref) {
	b.state.head = batchlog.Head{Last: &batchlog.Batch{Number: b.state.head.Next(), Offsets: b.offsets, Commit: entry}}
	b.state.refs = refs
	b.showReaders(ctx)
}

// newCommit returns the batch's entry in commits/, which lacks only the stores'
// versions. It refuses a batch that cannot commit, before anything is written.
func (b *Batch) newCommit(abandon bool) (*batchlog.Commit, error) {
	for i := range b.slots {
		if s := &b.slots[i]; s.delegated && s.reported == nil {
			return nil, fmt.Errorf("%w: %s was delegated, and no version %d was reported", ErrIncomplete, b.state.refs[i].Store, b.state.head.Next()+1)
		}
	}
	mark := &batchlog.CommitMark{Mark: b.mark(), Offsets: b.offsets.Digest}
	mark.SetCatalog(b.state.catalogDigest, b.state.catalog.UsesFormat2())
	if abandon {
		mark.Abandoned, mark.History = true, b.history
		return &batchlog.Commit{NextWatermarkMs: b.offsets.WatermarkMs, Holdfast: mark}, nil
	}
	mark.History = extendHistory(b.history, b.offsets)
	watermarkMs, err := b.nextWatermark()
	return &batchlog.Commit{NextWatermarkMs: watermarkMs, Holdfast: mark}, err
}

// adopt goes on from the commit of an earlier attempt, which has taken the name
// that own was to have. It returns nil if that has the same effect as own.
//
// Adoption: the first commits/N to exist is the batch, whoever wrote it.
//
//	A, epoch 1                       B, epoch 2
//	sends commits/7, which stalls
//	                                 opens, finds no commits/7, and repeats batch 7
//	commits/7 lands
//	finds epoch 2: ErrFenced
//	                                 finds commits/7 taken, and goes on from A's state
//
// A may also be B itself, before a lost reply. Either way A was never acknowledged,
// so B may be. But B's caller takes nil to mean that what it computed is stored.
// Had A drawn other random numbers, or abandoned the batch, that would be false.
func (b *Batch) adopt(ctx context.Context, own *batchlog.Commit) error {
	number := b.state.head.Next()
	if err := b.refresh(ctx); err != nil {
		return err
	}
	if b.state.head.Next() <= number {
		return errEntryVanished
	}
	if !sameEffect(own, b.state.head.Last.Commit) {
		return ErrAdopted
	}
	return nil
}

// sameEffect reports whether two commits are known to leave the same state. A
// changelog's digest covers its lineage and its changes, and not its own id. It
// also depends on the changes' order, so false proves nothing.
func sameEffect(a, b *batchlog.Commit) bool {
	x, y := a.Holdfast, b.Holdfast
	sameInput := x.Offsets == y.Offsets && x.Abandoned == y.Abandoned
	sameRows := x.Catalog == y.Catalog && slices.Equal(changelogDigests(a), changelogDigests(b))
	return sameInput && sameRows && a.NextWatermarkMs == b.NextWatermarkMs
}

func changelogDigests(commit *batchlog.Commit) (digests []string) {
	refs, _ := commit.Refs() // which has passed when the commit was parsed or made
	for _, ref := range refs {
		if ref.Digest == layout.Packed {
			slot, _ := commit.Pack.Slot(ref.Store)
			ref.Digest = slot.Changelog.Digest
		}
		digests = append(digests, ref.Digest)
	}
	return digests
}

// eachStore calls commit for every slot, side by side, and publishes the catalog meanwhile.
func (b *Batch) eachStore(ctx context.Context, commit func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(stored.StoresAtOnce)
	group.Go(func() error { return b.publishCatalog(ctx) })
	for i := range b.slots {
		group.Go(func() error { return commit(ctx, i) })
	}
	err := group.Wait()
	if errors.Is(err, vfs.ErrUnknownOutcome) {
		// A changelog may have landed, but commits/N was never sent. The caller must
		// not take that for a batch which may yet count, so the error is not wrapped.
		return fmt.Errorf("%w: %s", vfs.ErrUnavailable, err.Error())
	}
	return err
}

func (b *Batch) commitStore(ctx context.Context, i int) (stateengine.Ref, error) {
	s := &b.slots[i]
	switch untouched, err := b.isUntouched(ctx, i); {
	case err != nil:
		return stateengine.Ref{}, err
	case s.delegated:
		return *s.reported, nil
	case untouched:
		return b.checkpoint.db.CommitUnchanged(ctx, b.state.refs[i])
	}
	ref, err := s.txn.Commit(ctx)
	return ref, b.judgeCommit(ctx, i, ref, err)
}

// isUntouched reports whether a store has no transaction here. It begins one if the store's families must change.
func (b *Batch) isUntouched(ctx context.Context, i int) (bool, error) {
	s := &b.slots[i]
	if s.txn == nil && !s.delegated && b.storeWork(i).orders.hasFamilyChanges() {
		return false, b.beginStore(ctx, i)
	}
	return s.txn == nil, nil
}

// judgeCommit returns the verdict on a slot's transaction, whose commit has given next or err.
func (b *Batch) judgeCommit(ctx context.Context, i int, next stateengine.Ref, err error) error {
	if errors.Is(err, stateengine.ErrDone) {
		return fmt.Errorf("%w: the transaction on %s was committed or aborted outside the batch", ErrIncomplete, b.state.refs[i].Store)
	} else if err != nil {
		return err
	}
	return b.checkpoint.admit(ctx, b.slots[i].check, next)
}
