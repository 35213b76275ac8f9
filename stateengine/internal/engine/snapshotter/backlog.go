package snapshotter

import (
	"cmp"

	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/load"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A backlog follows what a load of a store's newest version would replay. Each packed
// commit records it, so that the next process knows it of a store that it never loads.
type backlog struct {
	at         history.Attempt // the version that it describes
	generation int64           // rises whenever that is not the successor of the last one

	snapshot, snapshotBytes int64
	// logged only grows. The others are its values at the newest snapshot, and at the last one taken.
	logged, atSnapshot, atTake int64
	newestInline               int64
}

// A backlogMark is where a backlog stood when a snapshot was taken.
type backlogMark struct{ generation, logged int64 }

func (b *backlog) restart(at layout.Ref, known pack.Backlog) {
	b.at, b.generation = lineage.AttemptOf(at), b.generation+1
	b.snapshot, b.snapshotBytes = known.Snapshot, known.SnapshotBytes
	b.atSnapshot = b.logged - known.LoggedBytes
	b.atTake = b.atSnapshot
}

func (b *backlog) now() pack.Backlog {
	return pack.Backlog{Snapshot: b.snapshot, SnapshotBytes: b.snapshotBytes, LoggedBytes: b.logged - b.atSnapshot}
}

func (b *backlog) take() backlogMark {
	b.atTake = b.logged
	return backlogMark{b.generation, b.logged}
}

// published counts a snapshot file, unless that may be of an attempt which lost.
func (b *backlog) published(p *pending, isAncestor bool) {
	counts := isAncestor || p.mark.generation == b.generation
	if counts && p.ref.Version >= b.snapshot && p.ref.Version <= b.at.Version {
		b.snapshot, b.snapshotBytes, b.atSnapshot = p.ref.Version, cmp.Or(p.size, b.snapshotBytes), p.mark.logged
	}
}

// backlogOf returns what a load has replayed.
func backlogOf(request load.Request, result load.Result) pack.Backlog {
	start := result.Route.Snapshot
	b := pack.Backlog{Snapshot: start.Version, SnapshotBytes: request.History.Size(start)}
	if start.Kind == layout.Zip {
		b.SnapshotBytes = sizeOf(result.Copy.LastZip.SSTs)
	}
	if known := request.History.Known(); start.Version == 0 && len(known) > 0 {
		b.Snapshot = known[0].Version - 1
	}
	if layout.IsEmpty(request.Ref) {
		b.Snapshot = request.Ref.Version
	}
	for _, step := range result.Route.Changelogs {
		b.LoggedBytes += step.Size
	}
	return b
}

// Backlog returns that of the version which [Snapshotter.Packed] was last told of.
func (s *Snapshotter) Backlog() pack.Backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlog.now()
}

// Lag returns how many versions follow the newest snapshot.
func (s *Snapshotter) Lag() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	now := s.lineage.Now()
	if at := s.backlog.at; history.IsPacked(at) && at.Version >= now.Head() {
		return at.Version - s.backlog.snapshot
	}
	return now.Head() - now.NewestSnapshot()
}

func (s *Snapshotter) newestInline() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlog.newestInline
}
