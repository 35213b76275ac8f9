package batchlog

import (
	"context"
	"errors"
	"strconv"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
)

// A listing is the numbers of the entries in each log, ascending.
type listing struct{ offsets, commits []int64 }

func (l listing) empty() bool { return len(l.offsets)+len(l.commits) == 0 }

// commitsFrom returns where a listing of the commits may start, or 0. Thousands of packed ones
// may lie below the floor, and each page of them would take a round trip. Names are listed as
// text, so a start is of use only while the retained batches have numbers of one length.
func (l listing) commitsFrom() int64 {
	if len(l.offsets) == 0 || l.offsets[0] == 0 || digits(l.offsets[0]-1) != digits(l.offsets[len(l.offsets)-1]+1) {
		return 0
	}
	return l.offsets[0]
}

// coversRetained reports whether such a listing has missed only what has expired: it
// started at or below the floor, and the commits do not lead on to longer numbers.
func (l listing) coversRetained(from, floor int64) bool {
	if from == 0 {
		return true
	}
	return from <= floor && len(l.commits) > 0 && digits(l.commits[len(l.commits)-1]+1) == digits(from)
}

func digits(n int64) int { return len(strconv.FormatInt(n, 10)) }

// openLog reads the scope and lists the logs, in two round trips:
//
//	first    opts.Before, the epochs, offsets/
//	second   metadata, the floors, commits/
//
// The epochs come first because their rewinds say which floors count. The offsets
// come first so that a writer can only make the commits look newer than they. That
// listing serves only to find faults, so it may be older than all the rest.
//
// A writer can get between the requests of the second trip. The commits then seem
// to have no metadata, or all to be below the floor. Neither passes for a head, and
// neither shows again in a read that starts afterwards.
func openLog(ctx context.Context, fsys *vfs.FS, opts HeadOptions) (*Log, listing, error) {
	l := &Log{FS: fsys}
	var listed listing
	err := ordered.All(
		func() error {
			if opts.Before == nil {
				return nil
			}
			return opts.Before()
		},
		func() (err error) {
			if opts.Epochs != nil {
				l.Epochs = *opts.Epochs
				return nil
			}
			l.Epochs, err = fence.List(ctx, fsys)
			return err
		},
		func() (err error) {
			listed.offsets, err = fence.Numbers(ctx, fsys, layout.Offsets)
			return err
		},
	)
	if err != nil {
		return nil, listing{}, err
	}
	l.Rewinds = l.Epochs.Rewinds
	if len(listed.offsets) > 0 {
		l.OldestOffsets = listed.offsets[0]
	}

	from := listed.commitsFrom()
	err = ordered.All(
		func() (err error) {
			l.QueryID, err = ReadQueryID(ctx, fsys)
			if errors.Is(err, vfs.ErrNotExist) {
				return nil
			}
			return err
		},
		func() (err error) {
			l.Floor, err = fence.Floor(ctx, fsys, l.Rewinds)
			return err
		},
		func() (err error) {
			listed.commits, err = fence.NumbersFrom(ctx, fsys, layout.Commits, from)
			return err
		},
	)
	if err == nil && !listed.coversRetained(from, l.Floor) {
		listed.commits, err = fence.Numbers(ctx, fsys, layout.Commits)
	}
	if err != nil {
		return nil, listing{}, err
	}
	return l, listed, nil
}
