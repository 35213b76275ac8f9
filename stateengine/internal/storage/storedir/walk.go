package storedir

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A walk follows a store's history back through packed commits, and adds their parts to its
// listing. It goes a stretch at a time, and fetches the commits of a stretch side by side.
type walk struct {
	files   stored.Files
	listing *history.Listing
	inFile  history.Lineages
	// since, if it is not 0, is the oldest version to enter, and all up to it are wanted.
	since int64
	// oldest is the last commit that was entered, and stretch the length of the last stretch.
	oldest  history.Packed
	stretch int64
}

// firstStretch is for a store whose snapshot is not where its commit says. Each later one is twice as long.
const firstStretch = 16

// enter adds an attempt's parts. A failure is kept for whoever needs its changelog.
func (w *walk) enter(ctx context.Context, attempt history.Attempt) {
	if entered, ok := w.read(ctx, attempt); ok {
		w.listing.AddParts(entered)
	}
}

func (w *walk) read(ctx context.Context, attempt history.Attempt) (_ history.Packed, ok bool) {
	slot, err := w.files.Slot(ctx, w.listing.Dir, attempt)
	if err != nil {
		w.listing.AddUnread(attempt.Version, err)
		return history.Packed{}, false
	}
	w.oldest = history.Packed{Attempt: attempt, Slot: slot}
	return w.oldest, true
}

// from drops the attempts before the newest that is packed, and enters that one. The
// model then asks for those, and their parts are added in turn.
func (w *walk) from(ctx context.Context, attempts []history.Attempt) []history.Attempt {
	for i, attempt := range slices.Backward(attempts) {
		if history.IsPacked(attempt) {
			w.enter(ctx, attempt)
			return attempts[i:]
		}
	}
	return attempts
}

// lineage is a [history.Lineages]. For a part, which is always the oldest that was entered, it goes back a stretch.
func (w *walk) lineage(ctx context.Context, log history.Step) (lineage []history.Attempt, err error) {
	if log.Digest != layout.Packed {
		lineage, err = w.inFile(log)
		return w.from(ctx, lineage), err
	}
	if log.Version <= w.since && w.oldest.Parent.ID != "" {
		return nil, history.ErrUnknown
	}
	end := w.endOfStretch()
	if history.IsPacked(w.oldest.Parent) {
		w.files.ReadAhead(ctx, end, log.Version-1)
	}
	var entered []history.Packed
	for parent := w.oldest.Parent; parent.ID != "" && parent.Version >= end; parent = w.oldest.Parent {
		lineage = append(lineage, parent)
		if !history.IsPacked(parent) {
			break
		}
		commit, ok := w.read(ctx, parent)
		if !ok {
			break
		}
		entered = append(entered, commit)
		if commit.Place != pack.InCommit {
			break
		}
	}
	w.listing.AddParts(entered...)
	slices.Reverse(lineage)
	return lineage, nil
}

// endOfStretch returns the version of the nearest snapshot that is known of, or else one some way back.
func (w *walk) endOfStretch() int64 {
	if w.since > 0 {
		return w.since
	}
	version, snapshot := w.oldest.Version, w.oldest.Backlog.Snapshot
	for _, listed := range w.listing.SnapshotVersions() {
		if listed < version {
			snapshot = max(snapshot, listed)
		}
	}
	if snapshot < version {
		const longestStretch = 1 << 13 // whatever a commit claims
		return max(snapshot, version-longestStretch)
	}
	w.stretch = max(firstStretch, 2*w.stretch)
	return version - w.stretch
}
