package batchlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// These come wrapped together with a *vfs.CorruptError that names the file.
var (
	ErrNoMetadata = errors.New("the checkpoint has logs and no metadata; restore that file, since a new query id would make sinks take old batches for new")
	ErrGap        = errors.New("the checkpoint's logs have a gap; restore the entry, or go back to a batch before it")
	ErrLogsLost   = errors.New("the checkpoint has state and no logs; restore offsets/ and commits/, or start again in an empty folder")
)

func gap(entry string) error { return fmt.Errorf("%w: %w", missing(entry), ErrGap) }

// A Head is where a checkpoint stands.
type Head struct {
	Last    *Batch   // nil before the first commit
	Pending *Offsets // of the next batch, if that has begun
	Backup  bool     // no batch may begin
}

// Next returns the number of the next batch.
func (h Head) Next() int64 {
	if h.Last == nil {
		return 0
	}
	return h.Last.Number + 1
}

// HeadOptions lets a caller of [ReadHead] share its round trips. A nil *HeadOptions
// adds nothing. Each function runs once more whenever the logs are read again.
type HeadOptions struct {
	// Epochs is a listing that is known to be current. It spares the first read its own.
	Epochs *fence.Listing
	// Before runs in the first round trip, and has returned before the metadata, the
	// floor, the commits or any entry is read. Its error comes before all others.
	Before func() error
	// After runs in the last round trip, with a head that may yet prove to have
	// expired. If ReadHead returns a head with a batch, the last call had that one.
	After func(Head)
}

// maxRereads bounds how often ReadHead reads the logs to confirm a fault.
const maxRereads = 8

// ReadHead finds where a checkpoint stands, in four round trips: two for the listings,
// one for the newest entries, and one to see that those had not expired.
//
// A running writer can make the logs look broken for a moment, so a fault counts only
// once two reads in a row agree on it. The second starts after the first has ended,
// so it sees whatever was written before the files that misled the first.
func ReadHead(ctx context.Context, fsys *vfs.FS, options *HeadOptions) (*Log, Head, error) {
	var opts HeadOptions
	if options != nil {
		opts = *options
	}
	var fault string
	for range maxRereads {
		log, head, err := readHeadOnce(ctx, fsys, opts)
		mayPass := errors.Is(err, vfs.ErrChanged) || errors.Is(err, vfs.ErrCorrupt)
		if !mayPass || err.Error() == fault {
			return log, head, err
		}
		fault, opts.Epochs = err.Error(), nil
	}
	return nil, Head{}, fmt.Errorf("%w: no two of %d reads of the logs agreed; the last found this: %s", vfs.ErrChanged, maxRereads, fault)
}

// readHeadOnce reports vfs.ErrChanged if retention has overtaken it.
func readHeadOnce(ctx context.Context, fsys *vfs.FS, opts HeadOptions) (*Log, Head, error) {
	l, listed, err := openLog(ctx, fsys, opts)
	if err != nil {
		return nil, Head{}, err
	}
	if l.QueryID == "" && listed.empty() {
		return l, Head{}, nil // an entry that appears from now on could not be checked
	}
	head, fault := l.findHead(ctx, listed)
	if fault != nil && !errors.Is(fault, vfs.ErrCorrupt) {
		return l, head, fault
	}

	// Below the floor, entries may be missing or be a stalled writer's.
	// So only a floor that is read afterwards says what the ones above meant.
	var after sync.WaitGroup
	if fault == nil && opts.After != nil {
		after.Go(func() { opts.After(head) })
	}
	floor, err := fence.Floor(ctx, fsys, l.Rewinds)
	after.Wait()
	if err != nil {
		return l, head, err
	}
	if floor > l.Floor && (fault != nil || head.Next() <= floor) {
		return l, head, fmt.Errorf("%s: %w: the entries below %d have expired", layout.Commits, vfs.ErrChanged, floor)
	}
	return l, head, fault
}

// findHead finds the newest commit, and checks that no retained entry is missing.
func (l *Log) findHead(ctx context.Context, listed listing) (head Head, err error) {
	hadCommits := l.Floor > 0 || (len(l.Rewinds) > 0 && !l.Rewinds.ToStart())
	switch {
	case l.QueryID == "":
		return head, fmt.Errorf("%w: %w", stored.Corruptf(layout.Metadata, "the file is missing"), ErrNoMetadata)
	case listed.empty() && hadCommits:
		return head, fmt.Errorf("%w: %w", stored.Corruptf(layout.Offsets, "it has no entry, though batches were committed"), ErrLogsLost)
	}
	var next nextOffsets
	head.Last, next, err = l.newestBatch(ctx, listed.commits)
	if err != nil {
		return head, err
	}
	if head.Last == nil && l.Floor > 0 {
		return head, gap(layout.CommitEntry(l.Floor))
	}
	if err := errors.Join(l.findGap(layout.Offsets, listed.offsets, head), l.findGap(layout.Commits, listed.commits, head)); err != nil {
		return head, err
	}
	head.Pending, err = next.pendingAfter(head)
	if err == nil {
		err = l.checkBeyond(ctx, listed.offsets, head)
	}
	if errors.Is(err, ErrBackup) {
		head.Backup, err = true, nil
	}
	return head, err
}

// newestBatch reads the newest of the listed commits that counts, or returns nil.
// It reads the offsets of the next batch in the same round trip.
func (l *Log) newestBatch(ctx context.Context, commits []int64) (*Batch, nextOffsets, error) {
	for _, number := range slices.Backward(commits) {
		if l.expired(number) {
			break
		}
		var next nextOffsets
		var reading sync.WaitGroup
		reading.Go(func() { next = l.readNext(ctx, number+1) })
		b, err := l.Batch(ctx, number)
		reading.Wait()
		if !errors.Is(err, ErrVoid) {
			return b, next, stored.Listed(layout.CommitEntry(number), err)
		}
	}
	return nil, l.readNext(ctx, 0), nil
}

// findGap finds an entry of a retained batch that is missing between two listed ones.
func (l *Log) findGap(dir string, numbers []int64, head Head) error {
	for i := 1; i < len(numbers); i++ {
		if wanted := max(numbers[i-1]+1, l.Floor); wanted < numbers[i] && wanted < head.Next() {
			return gap(layout.Numbered(dir, wanted))
		}
	}
	return nil
}

// nextOffsets is the outcome of reading the offsets entry after a commit. Its
// error waits until the commit is known to be the head, and the logs before it sound.
type nextOffsets struct {
	entry *Offsets
	err   error
}

func (l *Log) readNext(ctx context.Context, batch int64) nextOffsets {
	entry, err := l.Offsets(ctx, batch)
	return nextOffsets{entry, err}
}

// pendingAfter returns the entry if it follows the head's commit, and nil if there is none.
func (n nextOffsets) pendingAfter(head Head) (*Offsets, error) {
	if errors.Is(n.err, vfs.ErrNotExist) {
		return nil, nil
	} else if n.err != nil {
		return nil, n.err
	}
	o := n.entry
	if o.Holdfast != nil && head.Last != nil && o.Holdfast.Previous != head.Last.Commit.Digest {
		return nil, stored.Corruptf(layout.OffsetsEntry(head.Next()), "it does not follow the commit of batch %d", head.Last.Number)
	}
	return o, nil
}

// checkBeyond refuses offsets further ahead than the next batch.
func (l *Log) checkBeyond(ctx context.Context, offsets []int64, head Head) error {
	for _, number := range offsets {
		if number <= head.Next() {
			continue
		}
		switch _, err := l.Offsets(ctx, number); {
		case errors.Is(err, vfs.ErrNotExist): // void, or removed since the listing
		case err != nil:
			return err
		case head.Pending == nil:
			return gap(layout.OffsetsEntry(head.Next()))
		default:
			return gap(layout.CommitEntry(head.Next()))
		}
	}
	return nil
}
