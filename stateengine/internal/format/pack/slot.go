package pack

import (
	"iter"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A Slot is what a commit says of one store's new version.
type Slot struct {
	Store  layout.StoreID
	Place  Place
	Parent changelog.Ancestor // zero for the store's first version, and for one that is InFolder
	// Changelog has no bytes if the batch left the store alone, and Snapshot in most commits.
	Changelog, Snapshot Part
	Backlog             Backlog
}

// A Place is where a version's changelog is.
type Place uint8

// The places. Their numbers are stored.
const (
	InCommit Place = iota
	// InFolder is for a version that a worker or a rewrite made. It has an id of its
	// own, and files as in Spark's layout.
	InFolder
	// SetAside says that a repair or a copy has left the changelog out, as damaged.
	SetAside
)

// A Part is a range of a commit, which is a whole changelog or .hfsnap.
type Part struct {
	Offset, Size int64
	Digest       string // 16 hex digits
}

// End returns the offset after the part.
func (p Part) End() int64 { return p.Offset + p.Size }

// Part returns the slot's part of a kind, which is [layout.Changelog] or [layout.Hfsnap].
func (s *Slot) Part(kind layout.Kind) *Part {
	if kind == layout.Changelog {
		return &s.Changelog
	}
	return &s.Snapshot
}

// A Backlog is what a load of the version would replay, as far as the writer knew. It
// decides when the next snapshot is due, and how far a load reads ahead. No row depends on it.
type Backlog struct {
	Snapshot      int64 // the version of the newest one, or the one before the store's first
	SnapshotBytes int64
	LoggedBytes   int64 // in the changelogs since
}

// LargestSnapshot is the largest that a commit holds.
const LargestSnapshot = 1 << 20

// SlotInFolder returns the slot of a version that has files of its own. Its size is not known, so it counts as large.
func SlotInFolder(ref layout.Ref) Slot {
	return Slot{Store: ref.Store, Place: InFolder, Backlog: Backlog{Snapshot: ref.Version, SnapshotBytes: LargestSnapshot + 1}}
}

// SmallPart is the largest part that is not worth a request of its own.
const SmallPart = 32 << 10

// The parts are stored in this order. One read then gives all the small ones, and one all the snapshots.
const (
	smallChangelogs = iota
	smallSnapshots
	largeSnapshots
	largeChangelogs
	groupCount
)

func groupOf(kind layout.Kind, size int64) int {
	switch small := size <= SmallPart; {
	case kind == layout.Changelog && small:
		return smallChangelogs
	case kind == layout.Changelog:
		return largeChangelogs
	case small:
		return smallSnapshots
	}
	return largeSnapshots
}

// InOrder yields the parts that have bytes, by slot and kind, in the order in which they are stored.
func InOrder(slots []Slot) iter.Seq2[int, layout.Kind] {
	return func(yield func(int, layout.Kind) bool) {
		for group, kind := range [groupCount]layout.Kind{layout.Changelog, layout.Hfsnap, layout.Hfsnap, layout.Changelog} {
			for i := range slots {
				size := slots[i].Part(kind).Size
				if size > 0 && groupOf(kind, size) == group && !yield(i, kind) {
					return
				}
			}
		}
	}
}
