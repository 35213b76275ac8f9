package pack

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"
	"slices"
	"sort"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// In the index, a number is a uvarint, and a text follows its length:
//
//	version, id, the id of the commit before, the number of stores
//	each store     operator, name, the number of partitions, and a slot for each
//	a slot         a byte of flags, with the Place in its lowest two bits
//	               the backlog: versions since the snapshot, its bytes, the changelogs' bytes
//	               with hasOwnParent: that version's id and digest
//	               with hasChangelog, then hasSnapshot: offset from the head's end, size, 8 bytes of digest
const (
	placeBits     = 0b11
	followsCommit = 1 << 2 // the parent is in the commit before
	hasOwnParent  = 1 << 3
	hasChangelog  = 1 << 4
	hasSnapshot   = 1 << 5
	allFlags      = hasSnapshot<<1 - 1

	digestSize = 8
	// largestNumber keeps every sum of a few numbers from overflowing.
	largestNumber = 1 << 56
	// mostShared bounds the range that [Index.Shared] gives.
	mostShared = 8 << 20
)

// An Index says where the parts of a commit are. It keeps them encoded, since a reader
// may hold thousands. It never changes.
type Index struct {
	Version int64  // that the commit gives its stores
	ID      string // of the attempt at the batch
	// Size is what the whole file must have.
	Size int64
	// Shared is the range of the small parts, and Snapshots that of the snapshots. Neither has a Digest.
	Shared, Snapshots Part

	follows  string
	headSize int64
	stores   []store
	encoded  []byte
}

type store struct {
	operator int
	name     string
	first    int      // the place of partition 0 among all the slots
	slots    []uint32 // where each partition's starts in encoded
}

// HeadSize returns the offset of the first part.
func (x *Index) HeadSize() int64 { return x.headSize }

// Attempt returns the version of each store that is not [InFolder].
func (x *Index) Attempt() changelog.Ancestor {
	return changelog.Ancestor{Version: x.Version, ID: x.ID, Digest: layout.Packed}
}

// Slot returns a store's slot, if the commit has the store.
func (x *Index) Slot(id layout.StoreID) (Slot, bool) {
	for _, s := range x.stores {
		sameName := cmp.Or(s.name, layout.DefaultStore) == cmp.Or(id.Name, layout.DefaultStore)
		if s.operator == id.Operator && sameName && id.Partition < len(s.slots) {
			return x.slotOf(s, id.Partition), true
		}
	}
	return Slot{}, false
}

// At returns the slot that had a place among those that [Encode] was given.
func (x *Index) At(place int) (Slot, bool) {
	i := sort.Search(len(x.stores), func(i int) bool { return x.stores[i].first+len(x.stores[i].slots) > place })
	if i == len(x.stores) {
		return Slot{}, false
	}
	return x.slotOf(x.stores[i], place-x.stores[i].first), true
}

// Slots returns them all.
func (x *Index) Slots() (slots []Slot) {
	for _, s := range x.stores {
		for partition := range s.slots {
			slots = append(slots, x.slotOf(s, partition))
		}
	}
	return slots
}

func (x *Index) slotOf(s store, partition int) Slot {
	d := decoder{rest: x.encoded[s.slots[partition]:]}
	slot := x.decodeSlot(&d)
	slot.Store = layout.StoreID{Operator: s.operator, Partition: partition, Name: s.name}
	return slot
}

// Encode returns the head of a commit, which its parts must follow [InOrder]. slots has
// each store's partitions together, from 0 up, and their offsets are ignored.
func Encode(entry []byte, version int64, id string, slots []Slot) []byte {
	slots = slices.Clone(slots)
	var offset int64
	for i, kind := range InOrder(slots) {
		part := slots[i].Part(kind)
		part.Offset = offset
		offset += part.Size
	}
	var follows string
	var starts []int
	for i, slot := range slots {
		if slot.Parent.Digest == layout.Packed {
			follows = slot.Parent.ID
		}
		if slot.Store.Partition == 0 {
			starts = append(starts, i)
		}
	}
	index := appendNumber(appendText(appendText(appendNumber(nil, version), id), follows), len(starts))
	starts = append(starts, len(slots))
	for i := range len(starts) - 1 {
		partitions := slots[starts[i]:starts[i+1]]
		id := partitions[0].Store
		index = appendNumber(appendText(appendNumber(index, id.Operator), id.Name), len(partitions))
		for _, slot := range partitions {
			index = appendSlot(index, slot, version, follows)
		}
	}
	return joinHead(entry, index)
}

func appendSlot(dst []byte, slot Slot, version int64, follows string) []byte {
	flagsAt := len(dst)
	dst = append(dst, byte(slot.Place))
	backlog := slot.Backlog
	dst = appendNumber(appendNumber(appendNumber(dst, version-backlog.Snapshot), backlog.SnapshotBytes), backlog.LoggedBytes)
	switch parent := slot.Parent; {
	case parent.ID == "":
	case parent.ID == follows && parent.Digest == layout.Packed:
		dst[flagsAt] |= followsCommit
	default:
		dst[flagsAt] |= hasOwnParent
		dst = appendText(appendText(dst, parent.ID), parent.Digest)
	}
	for i, part := range []Part{slot.Changelog, slot.Snapshot} {
		if part.Size > 0 {
			dst[flagsAt] |= hasChangelog << i
			var digest [digestSize]byte
			_, _ = hex.Decode(digest[:], []byte(part.Digest)) // no part would pass a wrong one
			dst = append(appendNumber(appendNumber(dst, part.Offset), part.Size), digest[:]...)
		}
	}
	return dst
}

func appendNumber[N int | int64](dst []byte, n N) []byte { return binary.AppendUvarint(dst, uint64(n)) }

func appendText(dst []byte, text string) []byte { return append(appendNumber(dst, len(text)), text...) }

// Parse reads a head. data may go on into the parts, and the index keeps none of it.
// Each slot takes some bytes, so the limit on a head's size bounds the memory too.
func Parse(data []byte) (*Index, error) {
	_, encoded, headSize, err := Split(data)
	if err != nil {
		return nil, err
	}
	x := &Index{encoded: bytes.Clone(encoded), headSize: int64(headSize)}
	d := &decoder{rest: x.encoded}
	x.Version, x.ID, x.follows = d.number(), d.text(), d.text()
	d.require(x.Version > 0 && layout.ValidID(x.ID), "it has no version or id")
	var groups [groupCount][]Part
	seen, places := map[string]bool{}, 0
	for left := d.number(); left > 0 && d.err == nil; left-- {
		s := store{operator: int(min(d.number(), math.MaxInt32)), name: d.text(), first: places}
		dir, partitions := layout.StoreDir(s.operator, 0, s.name), d.number()
		d.require(layout.ValidStoreName(s.name) && !seen[dir] && partitions > 0, "it has a store twice, or one that cannot be")
		seen[dir] = true
		for ; partitions > 0 && d.err == nil; partitions-- {
			s.slots = append(s.slots, uint32(len(x.encoded)-len(d.rest)))
			slot := x.decodeSlot(d)
			for _, kind := range []layout.Kind{layout.Changelog, layout.Hfsnap} {
				if part := slot.Part(kind); part.Size > 0 {
					group := groupOf(kind, part.Size)
					groups[group] = append(groups[group], Part{Offset: part.Offset, Size: part.Size})
				}
			}
		}
		x.stores, places = append(x.stores, s), places+len(s.slots)
	}
	d.require(len(d.rest) == 0, "it goes on after its last store")
	x.findRanges(groups, d)
	if d.err != nil {
		return nil, d.err
	}
	return x, nil
}

// findRanges also checks that the parts follow each other, so that every byte has a digest.
func (x *Index) findRanges(groups [groupCount][]Part, d *decoder) {
	x.Size, x.Shared.Offset = x.headSize, x.headSize
	for group, parts := range groups {
		for _, part := range parts {
			if part.Offset != x.Size {
				d.require(false, "its parts do not follow each other")
				return
			}
			x.Size = part.End()
			if group <= smallSnapshots && x.Size-x.headSize <= mostShared {
				x.Shared.Size = x.Size - x.headSize
			}
			if group == smallSnapshots || group == largeSnapshots {
				x.Snapshots.Offset = cmp.Or(x.Snapshots.Offset, part.Offset)
				x.Snapshots.Size = x.Size - x.Snapshots.Offset
			}
		}
	}
}

func (x *Index) decodeSlot(d *decoder) (slot Slot) {
	flags := d.bytes(1)[0]
	slot.Place = Place(flags & placeBits)
	slot.Backlog = Backlog{Snapshot: x.Version - d.number(), SnapshotBytes: d.number(), LoggedBytes: d.number()}
	switch {
	case flags&hasOwnParent != 0:
		slot.Parent = changelog.Ancestor{Version: x.Version - 1, ID: d.text(), Digest: d.text()}
	case flags&followsCommit != 0:
		slot.Parent = changelog.Ancestor{Version: x.Version - 1, ID: x.follows, Digest: layout.Packed}
	}
	for i, part := range []*Part{&slot.Changelog, &slot.Snapshot} {
		if flags&(hasChangelog<<i) != 0 {
			*part = Part{Offset: x.headSize + d.number(), Size: d.number(), Digest: hex.EncodeToString(d.bytes(digestSize))}
			d.require(part.Size > 0, "it has an empty part")
		}
	}
	known := flags <= allFlags && slot.Place <= SetAside
	soundParent := slot.Parent == changelog.Ancestor{} || (slot.Parent.Version > 0 && layout.ValidID(slot.Parent.ID))
	soundParts := (slot.Place == InCommit || slot.Changelog.Size == 0) && slot.Snapshot.Size <= LargestSnapshot
	d.require(known && soundParent && soundParts && slot.Backlog.Snapshot >= 0, "it has a slot that cannot be")
	return slot
}

// A decoder gives zeros after its first error.
type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) require(holds bool, otherwise string) {
	if !holds && d.err == nil {
		d.err, d.rest = format.Malformedf("its index is malformed: %s", otherwise), nil
	}
}

func (d *decoder) number() int64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 || n > largestNumber {
		d.require(false, "a number is cut short, or too large")
		return 0
	}
	d.rest = d.rest[size:]
	return int64(n)
}

// bytes takes a few. After an error they are zeros.
func (d *decoder) bytes(n int) []byte {
	if n > len(d.rest) {
		d.require(false, "it is cut short")
		return make([]byte, n)
	}
	taken := d.rest[:n]
	d.rest = d.rest[n:]
	return taken
}

func (d *decoder) text() string {
	n := d.number()
	if n > int64(len(d.rest)) {
		d.require(false, "a text is cut short")
		return ""
	}
	return string(d.bytes(int(n)))
}

// Without returns a head that lacks some of the commit's parts, and the ranges of the old
// file that follow it. A changelog that goes leaves its slot [SetAside]. The entry stays as it is.
func Without(head []byte, goes func(Slot, layout.Kind) bool) (newHead []byte, kept []Part, err error) {
	x, err := Parse(head)
	if err != nil {
		return nil, nil, err
	}
	entry, _, _, _ := Split(head)
	slots := x.Slots()
	for i := range slots {
		slot := &slots[i]
		if slot.Place == InCommit && goes(*slot, layout.Changelog) {
			slot.Place, slot.Changelog = SetAside, Part{}
		}
		if goes(*slot, layout.Hfsnap) {
			slot.Snapshot = Part{}
		}
	}
	for i, kind := range InOrder(slots) {
		part := slots[i].Part(kind)
		if last := len(kept) - 1; last >= 0 && kept[last].End() == part.Offset {
			kept[last].Size += part.Size
		} else {
			kept = append(kept, Part{Offset: part.Offset, Size: part.Size})
		}
	}
	return Encode(entry, x.Version, x.ID, slots), kept, nil
}
