package history

import (
	"errors"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// snapshotsKept lets a load survive damage to the newest one.
const snapshotsKept = 2

// A Window is the part of a store's history that is kept. The zero value keeps all.
type Window struct {
	// Start is the snapshot that the oldest retained version loads from, or 0 if it replays from nothing.
	Start int64
	// Base is the oldest version kept: that of a sound snapshot, or 0.
	Base int64
}

// A Retention says which versions must stay loadable, and which files can be relied on.
type Retention struct {
	// KeepFrom is the oldest retained version. The newest is the store's head.
	KeepFrom int64
	// Sound reports whether a committed snapshot would restore. asBase says that a
	// yes gives up the files that could rebuild it, so that it is worth a full read.
	Sound func(snapshot layout.File, of Attempt, asBase bool) (bool, error)
	// NothingLost says that the store has passed verify. A snapshot without a changelog is
	// then a rewritten version's. Otherwise that changelog may be lost, and yet be restored.
	NothingLost bool
}

// Window finds the oldest version kept. That is the newest sound snapshot that every
// retained version can load from, and that is not the only one. With head 35:
//
//	snapshots    5        10       20      30
//	keep 25-35   expired  expired  base    needed    20 is also the start
//	keep 32-35   expired  expired  base    start     20 is the spare
//	keep 25-35   expired  base     (bad)   needed
//
// A rewritten version has no spare: no older file leads to it, and those files hold
// the rows that the rewrite deleted. Damage to the lineage keeps everything, until
// the history is long enough without that file.
func (s *Store) Window(r Retention) (Window, error) {
	var w Window
	newer := 0 // sound snapshots
	for _, version := range slices.Backward(s.SnapshotVersions()) {
		canStart, hasSuccessors := version <= r.KeepFrom, newer >= snapshotsKept-1
		if version < 1 || (hasSuccessors && !canStart) {
			continue
		}
		attempt, err := s.Committed(version)
		if errors.Is(err, ErrUnknown) {
			continue
		} else if err != nil {
			return w, FailureToRead(err)
		}
		rewritten := r.NothingLost && s.lacksChangelog(attempt)
		asBase := canStart && (hasSuccessors || rewritten)
		sound, err := s.hasSoundSnapshot(attempt, r, asBase)
		if err != nil {
			return Window{}, err
		} else if !sound {
			continue
		}
		newer++
		if canStart {
			w.Start = max(w.Start, version)
		}
		if asBase {
			w.Base = version
			return w, nil
		}
	}
	// Nothing expires, but the lineage still shows which attempts are lost.
	_, err := s.Committed(max(1, s.Oldest()))
	return w, FailureToRead(err)
}

// FailureToRead drops the errors that only say where the known history ends.
func FailureToRead(err error) error {
	if errors.Is(err, ErrBeforeFirst) || errors.Is(err, ErrUnknown) || errors.Is(err, vfs.ErrCorrupt) {
		return nil
	}
	return err
}

func (s *Store) hasSoundSnapshot(of Attempt, r Retention, asBase bool) (bool, error) {
	for _, snapshot := range s.Snapshots(of, layout.Zip) {
		if sound, err := r.Sound(snapshot, of, asBase); sound || err != nil {
			return sound, err
		}
	}
	return false, nil
}

// lacksChangelog is false in a store that is written with changelogs switched off.
func (s *Store) lacksChangelog(a Attempt) bool {
	writesChangelogs := s.rulesOf(a).AlwaysLogs || s.kinds[layout.Changelog] || s.kinds[layout.Delta]
	return writesChangelogs && !s.hasChangelog(a)
}

// The rest of this file reasons backwards: from the files that are there, to what an
// earlier window may have let go. It is for those who must tell retention from loss.

// ListedWindow is the window of a traced store, if every snapshot that is listed was once sound.
func (s *Store) ListedWindow(keepFrom int64) Window {
	listed := func(layout.File, Attempt, bool) (bool, error) { return true, nil }
	w, _ := s.Window(Retention{KeepFrom: keepFrom, Sound: listed}) // nothing is read, so nothing fails
	return w
}

// TrimmedTo returns the oldest version if that has a snapshot, which is how retention
// leaves a store, and otherwise 0.
func (l *Listing) TrimmedTo() int64 {
	if versions := l.SnapshotVersions(); len(versions) > 0 && versions[0] == l.Oldest() {
		return versions[0]
	}
	return 0
}

// purgeLead is how many versions Spark's clean-up of state can be ahead of that of its logs.
const purgeLead = 2

// CompleteFrom returns the version from which no file of a traced store may be missing,
// given the oldest version that its logs retain. That is a snapshot's, or 0.
func (s *Store) CompleteFrom(retained int64) int64 {
	i := slices.IndexFunc(s.Files, s.IsCommitted)
	if s.rules.Fenced || i < 0 {
		return s.ListedWindow(retained).Start
	}
	// Spark has no floor, so its state may have been purged further than its logs show.
	// A purge leaves the files starting at a snapshot.
	oldest := s.committed[s.Files[i].Version]
	startsAtSnapshot := len(s.Snapshots(oldest, layout.Zip)) > 0
	purgedTo := retained
	if retained > 1 { // the logs are being purged too
		purgedTo += purgeLead
		if startsAtSnapshot {
			purgedTo = max(purgedTo, oldest.Version)
		}
	} else if startsAtSnapshot && oldest.Version <= retained+purgeLead && !s.hasVanished(oldest.Version-1) {
		purgedTo = max(retained, oldest.Version)
	}
	return s.ListedWindow(purgedTo).Start
}

// hasVanished reports whether a committed file is gone without its sidecar, which a purge would have taken.
func (s *Store) hasVanished(version int64) bool {
	id := s.committed[version].ID
	return slices.ContainsFunc(s.Vanished, func(f layout.File) bool { return f.Version == version && f.ID == id })
}

// MayHaveExpired reports whether our retention can have deleted the files of a version.
// That some are there proves nothing, since a late request can bring any of them back.
// rewoundTo is the highest version that a rewind has gone back to, or 0.
//
// With versions 25 to 35 retained:
//
//	snapshots 10, 20, 30   10 may have expired: 20 is the base
//	snapshots 10, 20       10 is the spare, and has not, unless one of these holds:
//	  changelogs 10 and 11 are gone       it expired, and came back alone
//	  a rewind went back to 20 or later   it took away a snapshot 30
//	  20 has no changelog                 20 was rewritten, and needs no spare
func (s *Store) MayHaveExpired(version, retained, rewoundTo int64) bool {
	if !s.rules.KeepsSpare {
		return false
	}
	var newer []int64
	from, _ := slices.BinarySearchFunc(s.Files, layout.File{Version: version + 1}, compareFiles)
	for _, file := range s.Files[from:] {
		if len(newer) >= snapshotsKept {
			break
		}
		// Where no lineage was read, either attempt at a version may be the one that counted.
		_, known := s.committed[file.Version]
		mayCount := s.IsCommitted(file) || (!known && file.Version < retained)
		if file.Kind.IsSnapshot() && mayCount && !slices.Contains(newer, file.Version) {
			newer = append(newer, file.Version)
		}
	}
	if len(newer) == 0 || newer[0] > retained {
		return false
	}
	cameBackAlone := !s.IsLogged(version) && !s.IsLogged(version+1)
	rewound, rewritten := rewoundTo >= newer[0], !s.IsLogged(newer[0])
	return len(newer) >= snapshotsKept || cameBackAlone || rewound || rewritten
}

// IsLogged reports whether a version's committed attempt is known, and has a changelog.
func (s *Store) IsLogged(version int64) bool {
	a, ok := s.lookUp(version)
	return ok && s.hasChangelog(a)
}

// CanReuse reports whether a new snapshot, next, can name the SSTs of a zip: the zip
// exists, and no retention that keeps next's version can have found them dead. Existence
// is not enough, since a late request can bring an expired zip back while their removal
// is on its way. But none expires without successors, and one of those leads to next.
func (l *Listing) CanReuse(zip, next layout.File) bool {
	successors, replaced := map[int64]bool{}, false
	for _, file := range l.Files {
		if file.Kind.IsSnapshot() && file.Version > zip.Version {
			successors[file.Version] = true
			replaced = replaced || file.Version < next.Version || file.ID == next.ID
		}
	}
	mayHaveExpired := replaced && len(successors) >= snapshotsKept
	return l.Has(zip) && !mayHaveExpired
}
