package batchlog

import (
	"maps"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Run is neighbouring partitions of a store whose Refs differ in nothing else. As a rule
// a store has one, so the entry of a packed commit does not grow with the partitions.
type Run struct {
	Count int `json:"count"`
	// ID and Digest are those of a version that has files of its own. Any other has the commit's Attempt.
	ID          string           `json:"id,omitempty"`
	Digest      string           `json:"digest,omitempty"`
	Families    map[string]int16 `json:"families,omitempty"`
	MaxFamilyID int16            `json:"maxFamilyId,omitempty"`
}

// EncodePacked is SetRefs and Encode for the packed layout. It returns the commit's
// head. slots is as refs, and the mark has its Attempt.
func (c *Commit) EncodePacked(refs []layout.Ref, slots []pack.Slot) ([]byte, error) {
	c.FormatV2, c.IDs, c.Holdfast.Stores = true, nil, []StoreMark{}
	for _, ref := range refs {
		id, stores := ref.Store, &c.Holdfast.Stores
		if id.Partition == 0 {
			*stores = append(*stores, StoreMark{Operator: id.Operator, Name: id.Name, RowChecksums: ref.RowChecksums})
		}
		run := Run{Count: 1, Families: ref.Families, MaxFamilyID: ref.MaxFamilyID}
		if ref.Digest != layout.Packed {
			run.ID, run.Digest = ref.ID, ref.Digest
		}
		runs := &(*stores)[len(*stores)-1].Runs
		if last := len(*runs) - 1; last >= 0 && (*runs)[last].goesOnWith(run) {
			(*runs)[last].Count++
		} else {
			*runs = append(*runs, run)
		}
	}
	return c.encodeHead(slots)
}

func (r Run) goesOnWith(next Run) bool {
	return r.ID == "" && next.ID == "" && r.MaxFamilyID == next.MaxFamilyID && maps.Equal(r.Families, next.Families)
}

func (c *Commit) encodeHead(slots []pack.Slot) ([]byte, error) {
	mark := c.Holdfast
	mark.Format, mark.Checksum = max(mark.Format, firstFormat), blankChecksum
	entry, err := encode("", c, true, nil)
	if err != nil {
		return nil, err
	}
	head := pack.Encode(entry, mark.Batch+1, mark.Attempt, slots)
	c.Digest = stored.Digest(entry)
	c.Pack, err = pack.Parse(head)
	return head, err
}

func parsePacked(head []byte) (*Commit, error) {
	entry, _, _, err := pack.Split(head)
	if err != nil {
		return nil, err
	}
	c := &Commit{Digest: stored.Digest(entry), FormatV2: true}
	if _, _, err := decode(entry, c); err != nil { // first, since a later format may have another index
		return nil, err
	}
	if c.Pack, err = pack.Parse(head); err != nil {
		return nil, err
	}
	if c.Holdfast == nil || !c.fitsIndex() {
		return nil, format.Malformedf("its entry and its index describe different things")
	}
	return c, nil
}

// fitsIndex goes slot by slot, so no count that the entry claims costs more than the index's bytes.
func (c *Commit) fitsIndex() bool {
	mark, claimed := c.Holdfast, 0
	for _, store := range mark.Stores {
		id := layout.StoreID{Operator: store.Operator, Name: store.Name}
		for _, run := range store.Runs {
			inFolder := run.ID != ""
			if run.Count < 1 || (inFolder && !layout.ValidID(run.ID)) || run.Digest == layout.Packed {
				return false
			}
			for range run.Count {
				slot, ok := c.Pack.At(claimed)
				if !ok || slot.Store != id || (slot.Place == pack.InFolder) != inFolder {
					return false
				}
				id.Partition++
				claimed++
			}
		}
		if len(store.Runs) == 0 || len(store.Partitions) > 0 {
			return false
		}
	}
	_, hasMore := c.Pack.At(claimed)
	return !hasMore && c.Pack.ID == mark.Attempt && c.Pack.Version == mark.Batch+1
}

func (c *Commit) packedRefs() (refs []layout.Ref) {
	for _, store := range c.Holdfast.Stores {
		id := layout.StoreID{Operator: store.Operator, Name: store.Name}
		for _, run := range store.Runs {
			ref := layout.Ref{
				Version: c.Pack.Version, ID: run.ID, Digest: run.Digest,
				Families: run.Families, MaxFamilyID: run.MaxFamilyID, RowChecksums: store.RowChecksums,
			}
			if run.ID == "" {
				ref.ID, ref.Digest = c.Pack.ID, layout.Packed
			}
			for range run.Count {
				ref.Store = id
				refs = append(refs, ref)
				id.Partition++
			}
		}
	}
	return refs
}

// FamiliesOf returns the ids of a store's families in a packed commit.
func (c *Commit) FamiliesOf(id layout.StoreID) map[string]int16 {
	for _, store := range c.Holdfast.Stores {
		if store.Operator != id.Operator || store.Name != id.Name {
			continue
		}
		for _, run := range store.Runs {
			if id.Partition < run.Count {
				return run.Families
			}
			id.Partition -= run.Count
		}
	}
	return nil
}

// inFolders returns the slots of a commit whose versions all have files of their own.
func inFolders(refs []layout.Ref) (slots []pack.Slot) {
	for _, ref := range refs {
		slots = append(slots, pack.SlotInFolder(ref))
	}
	return slots
}
