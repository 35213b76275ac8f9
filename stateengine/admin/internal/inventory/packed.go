package inventory

import (
	"cmp"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// findPacked takes the packed commits that parse, with those below the floor: stores load from them.
func (inv *Inventory) findPacked() {
	for _, e := range inv.Commits {
		if e.Value != nil && e.Value.Pack != nil && !e.Void {
			inv.packed = append(inv.packed, e.Value)
		}
	}
}

func (inv *Inventory) newestSoundCommit() *batchlog.Commit {
	for _, e := range slices.Backward(inv.Commits) {
		if e.Value != nil && !e.Void {
			return e.Value
		}
	}
	return nil
}

// PackedCommits returns the commits that hold parts, retained or not, oldest first.
func (inv *Inventory) PackedCommits() []*batchlog.Commit { return inv.packed }

// PackedCommit returns the one of those that made a version, or nil.
func (inv *Inventory) PackedCommit(version int64) *batchlog.Commit {
	i, found := slices.BinarySearchFunc(inv.packed, version, func(c *batchlog.Commit, v int64) int { return cmp.Compare(c.Pack.Version, v) })
	if !found {
		return nil
	}
	return inv.packed[i]
}

// partsOf returns a store's share of each commit, newest first. It ends at a changelog that
// was set aside: the older parts lead nowhere, and are there only for the other stores' sake.
func (inv *Inventory) partsOf(id layout.StoreID) (parts []history.Packed) {
	for _, commit := range slices.Backward(inv.packed) {
		slot, ok := commit.Pack.Slot(id)
		if !ok || slot.Place == pack.InFolder {
			continue
		}
		parts = append(parts, history.Packed{Attempt: commit.Pack.Attempt(), Slot: slot})
		if slot.Place == pack.SetAside {
			break
		}
	}
	return parts
}

// LineageOf returns that of a changelog which is a part: its parent, unless it is the store's first.
func (inv *Inventory) LineageOf(id layout.StoreID, version int64) []history.Attempt {
	if slot, _ := inv.PackedCommit(version).Pack.Slot(id); slot.Parent.ID != "" {
		return []history.Attempt{slot.Parent}
	}
	return nil
}
