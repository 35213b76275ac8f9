package inventory

import (
	"cmp"
	"path"

	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// Listing returns the files and the parts of a store, or the files in its folder of pins, for package history.
func (inv *Inventory) Listing(dir string) *history.Listing {
	sizes := map[string]int64{}
	for _, f := range inv.Under(dir) {
		if path.Dir(f.Name) == dir && f.Class != layout.ClassStray && !f.Unopenable {
			sizes[f.Name] = f.Size
		}
	}
	listing := history.NewListing(dir, sizes)
	if id, isStore := layout.ParseStoreDir(dir); isStore && len(inv.packed) > 0 {
		listing.AddParts(inv.partsOf(id)...)
	}
	return listing
}

// Roots returns a store's SSTs and pins. What the pins and the zips name is for the caller to add.
func (inv *Inventory) Roots(id layout.StoreID) history.Roots {
	roots := history.Roots{Pins: inv.Listing(layout.Pins(id.String())).Files, Named: map[layout.File][]string{}}
	for _, f := range inv.StoreFiles(id) {
		if f.Class == layout.ClassSST {
			roots.SSTs = append(roots.SSTs, path.Base(f.Name))
		}
	}
	return roots
}

// CommitsByStore returns what the finished batches say of each of their stores. It takes
// every commit that parses at its word.
func (inv *Inventory) CommitsByStore() map[layout.StoreID]history.Commits {
	byStore := map[layout.StoreID]history.Commits{}
	for _, number := range inv.Finished() {
		b := inv.At(number)
		for _, store := range b.Stores() {
			for partition := range store.Partitions {
				commits := byStore[store.ID(partition)]
				commits.Rules, commits.FormatV2 = inv.Rules, b.FormatV2
				commits.Oldest, commits.Head = cmp.Or(commits.Oldest, number+1), number+1
				if partition < len(store.Refs) {
					ref := store.Refs[partition]
					commits.Named = append(commits.Named, history.Attempt{Version: ref.Version, ID: ref.ID, Digest: ref.Digest})
				}
				byStore[store.ID(partition)] = commits
			}
		}
	}
	return byStore
}
