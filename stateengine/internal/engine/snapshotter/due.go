package snapshotter

import (
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/load"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// When a snapshot is due in Spark's layout, and in a worker. cost.go has the packed layout's
// rule. With SnapshotEvery at 10 and the last one at version 20:
//
//	a row has changed since             due at 30
//	none has, or the store is unloaded  due at 120, since changelogs stay until then
//	the last was damaged, or lost       due at once, in a store that is loaded
//
// Snapshots are published in the background, and so never in a process that exits
// right after its commit. One that is overdue is therefore waited for, once: when
// 20 versions have a change among or before them, or at 140 in any case.
const (
	idlePeriods = 10
	// OverduePeriods is by how many times SnapshotEvery maintenance is late when it is overdue.
	OverduePeriods = 2
)

func idleLag(period int64) int64 { return max(period, min(idlePeriods*period, lineage.Longest/2)) }

// isOverdue decides for a store that this process has found at head. firstChange is the
// first version after the last snapshot to change a row, or 0. The caller holds mu.
func (s *Snapshotter) isOverdue(head, firstChange int64) bool {
	late := OverduePeriods * s.env.SnapshotEvery
	if firstChange > 0 && head-firstChange+1 >= late {
		return true
	}
	return head-s.last >= idleLag(s.env.SnapshotEvery)+late
}

// Force makes a snapshot due. Anyone may call it.
func (s *Snapshotter) Force() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forced = true
}

// Loaded takes in what a load has found, once the lineage has been reset.
func (s *Snapshotter) Loaded(request load.Request, result load.Result) {
	ref, start := result.Copy.Ref, result.Route.Snapshot
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropAbandoned()
	s.last = start.Version
	s.overdue = s.isOverdue(ref.Version, result.FirstChange)
	s.nameIsFree = ref.ID != "" && !request.History.Has(layout.FileOf(ref, s.kind))
	isPacked := ref.Digest == layout.Packed
	if isPacked { // the next commit decides, and may hold the snapshot
		s.nameIsFree = false
	}
	if !result.CaughtUp {
		sparkCannotRead := start.Kind == layout.Hfsnap && s.kind == layout.Zip && !isPacked
		s.forced = len(result.Route.Damage) > 0 || sparkCannotRead
		s.backlog.restart(ref, backlogOf(request, result))
	}
}

// Listed is Loaded for a store whose lineage has been reset without a load.
func (s *Snapshotter) Listed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropAbandoned()
	s.last = s.lineage.Now().NewestSnapshot()
}

// DueAtBegin reports whether a writer should take a snapshot of the loaded version
// before it changes that, and whether it should wait for it. The second is so at most once.
func (s *Snapshotter) DueAtBegin() (due, overdue bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	overdue = s.nameIsFree && s.overdue
	s.overdue = s.overdue && history.IsPacked(s.backlog.at) // which leaves it to the commit
	return overdue || (s.nameIsFree && s.forced), overdue
}

// Committed notes the version that the working copy has reached, and reports whether its
// snapshot is due. It is overdue, once, for a worker that began on a packed version with a long replay.
func (s *Snapshotter) Committed(version int64) (due, overdue bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	overdue = s.overdue
	s.nameIsFree, s.overdue = true, false
	lag := idleLag(s.env.SnapshotEvery)
	if s.lineage.Now().LastChange > s.last {
		lag = s.env.SnapshotEvery
	}
	return overdue || s.forced || version-s.last >= lag, overdue
}

// TakeUnloaded is Committed and TakeFromStorage, for a store that is not loaded.
func (s *Snapshotter) TakeUnloaded(ref layout.Ref, load func(context.Context, layout.Ref) (*working.Copy, error)) (overdue bool) {
	s.mu.Lock()
	last := s.last
	if s.forced { // a local fault may have cost that one
		last = s.lineage.Now().NewestSnapshot()
	}
	due, overdue := ref.Version-last >= idleLag(s.env.SnapshotEvery), s.isOverdue(ref.Version, 0)
	s.mu.Unlock()
	if due {
		s.TakeFromStorage(ref, load)
	}
	return overdue
}
