package stored

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// ReadSnapshotsBack checks all the snapshots in a commit, as they are stored now, in one
// request. It returns the damage to each that has any, by its store's folder.
//
// The caller has seen the commit, which lies below the floor. So gc or a successor may have
// removed it since, and a losing attempt's may even have landed in its place. That is vfs.ErrChanged.
func (f Files) ReadSnapshotsBack(ctx context.Context, of changelog.Ancestor) (damage map[string]error, size int64, err error) {
	index, err := f.seenIndex(ctx, of, nil)
	if err != nil {
		return nil, 0, err
	}
	damage, err = f.checkSnapshots(ctx, index)
	if err != nil {
		return nil, 0, err
	}
	// The head too, without which no load finds them. It comes last, to show whose bytes those were.
	fresh, err := f.seenIndex(ctx, of, index)
	if err != nil {
		return nil, 0, err
	}
	if fresh.Size != index.Size {
		return nil, 0, fmt.Errorf("%s: %w: a repair has written it again", layout.CommitOf(of.Version), vfs.ErrChanged)
	}
	return damage, index.Snapshots.Size, nil
}

// seenIndex returns the index of a commit that was there, and reads it again if only stale is known.
func (f Files) seenIndex(ctx context.Context, of changelog.Ancestor, stale *pack.Index) (*pack.Index, error) {
	index, err := f.anyIndex(ctx, of.Version, func(x *pack.Index) bool { return x.ID == of.ID && x != stale })
	isAnothers := err == nil && index.ID != of.ID
	if isAnothers || IsMissing(err) {
		return nil, Listed(layout.CommitOf(of.Version), vfs.ErrNotExist)
	}
	return index, err
}

func (f Files) checkSnapshots(ctx context.Context, index *pack.Index) (damage map[string]error, err error) {
	name := layout.CommitOf(index.Version)
	r, err := f.Bare.Unchecked().OpenRange(ctx, name, index.Snapshots.Offset, index.Snapshots.Size)
	if err != nil {
		return nil, Listed(name, err)
	}
	defer r.Close()
	damage, slots := map[string]error{}, index.Slots()
	blame := func(slot pack.Slot, cause error) {
		dir := slot.Store.String()
		damage[dir] = BlamePart(dir, layout.File{Version: index.Version, ID: index.ID, Kind: layout.Hfsnap}, cause)
	}
	for i, kind := range pack.InOrder(slots) {
		if kind != layout.Hfsnap {
			continue
		}
		var digester Digester
		part := slots[i].Snapshot
		if _, err := io.CopyN(&digester, r, part.Size); err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if err := CheckPart(part, digester.Size, digester.Digest()); err != nil {
			blame(slots[i], err)
		}
	}
	for _, slot := range slots {
		if slot.Snapshot.Size == 0 {
			blame(slot, format.Malformedf("a repair has set that aside"))
		}
	}
	return damage, nil
}
