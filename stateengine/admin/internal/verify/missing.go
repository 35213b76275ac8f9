package verify

import (
	"fmt"
	"math"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// findMissing names the files that the retained batches should have, and lack.
func (s *Store) findMissing() {
	if len(s.required) == 0 {
		return
	}
	first := s.required[0].Version
	if len(s.Files) == 0 {
		s.missing(first, s.Dir, "the store has no files")
		return
	}
	s.checkOperatorStops()
	start := s.History.CompleteFrom(first)
	s.findMissingStart(first, start)
	for _, r := range s.required {
		if v := s.Versions[r.Version]; v != nil && v.Version >= start {
			s.findMissingAt(v, r)
		}
	}
	s.findMissingUnretained(first, start)
}

// findMissingStart follows the changelogs back from the oldest retained version,
// which must bring it to the snapshot at start or to the store's first version.
func (s *Store) findMissingStart(first, start int64) {
	version := first
	for version > start && s.leadsBack(version) {
		version--
	}
	logKind, snapKind := s.kinds()
	// A quick check reads no lineage, so it cannot tell which of several attempts counts.
	undecided := s.run.Quick && s.view.formatV2 && s.Versions[version] == nil
	lostSnapshot := s.lostSnapshot(version, first)
	switch log := s.fileOf(version, logKind); {
	case version <= start:
	case version == first || s.History.IsLogged(version): // sound, or blamed elsewhere
	case undecided && len(s.History.At(version)) > 0:
	case lostSnapshot > 0:
		s.missing(lostSnapshot, s.fileOf(lostSnapshot, snapKind), "the file is missing, and a later commit shows that it was published")
	case start == 0 && !s.leftSidecar(log) && !s.isPacked(version):
		s.missing(version+1, s.fileOf(version+1, snapKind), "the file is missing: no snapshot is left for the oldest changelogs to start from")
	default:
		s.missing(version, log, "the file is missing")
	}
}

// leadsBack reports whether a version has a changelog that needs the version before.
func (s *Store) leadsBack(version int64) bool {
	if !s.History.IsLogged(version) || s.History.IsFirst(version) {
		return false
	}
	return s.Versions[version-1] != nil || !s.Versions[version].Changelog.Bad
}

// findMissingAt looks at a retained version.
func (s *Store) findMissingAt(v *Version, r retainedVersion) {
	logKind, snapKind := s.kinds()
	log, name := v.Changelog, s.fileOf(v.Version, logKind)
	switch {
	case log == nil && len(v.Snapshots) == 0:
		if zip := s.fileOf(v.Version, layout.Zip); s.leftSidecar(zip) && !s.leftSidecar(name) {
			name = zip
		}
		s.missing(v.Version, name, "the file is missing%s", s.otherAttemptNote(v))
	case log == nil:
		if logKind != snapKind && !r.rewritten && s.shouldHaveChangelog(v, name) {
			s.missing(v.Version, name, "the file is missing")
		}
	case len(v.Snapshots) > 0:
	case s.rules.KeepsSpare: // a load gets round a lost snapshot, so only its sidecar shows the loss
		for _, kind := range []layout.Kind{layout.Zip, layout.Hfsnap} {
			if snapshot := s.fileOf(v.Version, kind); s.leftSidecar(snapshot) && !s.view.setAsideUnsealed(snapshot) {
				s.missing(v.Version, snapshot, "the file is missing, and its sidecar shows that it was published")
			}
		}
	case log.Bad:
	case !v.Replays && (s.History.IsFirst(v.Version) || s.loads(v.Version-1)):
		s.missing(v.Version, s.fileOf(v.Version, snapKind), "the file is missing: only it named the column families that this version added")
	case len(log.header.Lineage) > 0 && !slices.ContainsFunc(log.header.Lineage, s.canStartFrom):
		oldest := log.header.Lineage[0].Version
		s.missing(oldest, s.fileOf(oldest, snapKind), "the file is missing; later changelogs start from it, and Spark does not look further back")
	}
}

func (s *Store) canStartFrom(a history.Attempt) bool {
	return a.Version == 1 || len(s.Versions[a.Version].Snapshots) > 0
}

// findMissingUnretained looks at the versions that no batch retains, and whose files retention keeps all the same.
func (s *Store) findMissingUnretained(first, start int64) {
	logKind, _ := s.kinds()
	spare := s.History.ListedWindow(math.MaxInt64).Base
	// Older files may have landed late. A snapshot with its changelog shows that they have not.
	anchored := false
	// A part may be there only for another store's sake, so it does not vouch for a worker's files.
	anchoredInFolder := false
	for _, v := range s.versions {
		followsStart := start > 0 && v.Version > start
		followsSpare := s.rules.KeepsSpare && anchored && v.Version > spare
		hasNoFile := v.Changelog == nil && len(v.Snapshots) == 0
		log := s.fileOf(v.Version, logKind)
		wasKept := anchoredInFolder || history.IsPacked(v.Attempt) || s.leftSidecar(log)
		lost := (followsStart || (followsSpare && wasKept)) && v.Version < first && hasNoFile

		// The history starts after a gap in the commits, once that is repaired.
		inGap := v.Version > first && s.view.batch(v.Version-1) == nil
		sidecarShowsLoss := (v.Version == start || inGap) && s.leftSidecar(log)

		if lost || sidecarShowsLoss {
			s.missing(v.Version, log, "the file is missing")
		}
		isAnchor := !anchoredInFolder && v.Changelog != nil && len(v.Snapshots) > 0 && !s.mayHaveExpired(v.Version)
		if isAnchor {
			anchored, anchoredInFolder = true, !v.Snapshots[0].Part
		}
	}
}

// shouldHaveChangelog tells a lost changelog from a version that was written
// with changelogs switched off.
func (s *Store) shouldHaveChangelog(v *Version, name string) bool {
	loggedBefore, loggedAfter := s.History.IsLogged(v.Version-1), s.History.IsLogged(v.Version+1)
	if s.leftSidecar(name) || (v.Version == 1 && loggedAfter) {
		return true
	}
	before := s.Versions[v.Version-1]
	followsPart := before != nil && before.Changelog != nil && before.Changelog.Part
	if followsPart && !s.isPacked(v.Version) {
		return false // that part may be there only for another store's sake, where a repair has ended the history
	}
	newest := v.Version == s.required[len(s.required)-1].Version
	alwaysLogs := s.rules.AlwaysLogs || v.Snapshots[0].Kind == layout.Snapshot // as Spark's default provider does
	return loggedBefore && (alwaysLogs || loggedAfter || newest)
}

func (s *Store) mayHaveExpired(version int64) bool {
	var rewoundTo int64
	for _, rewind := range s.view.Rewinds {
		rewoundTo = max(rewoundTo, rewind.Batch+1)
	}
	return len(s.required) > 0 && s.History.MayHaveExpired(version, s.required[0].Version, rewoundTo)
}

func (s *Store) missing(version int64, name, message string, args ...any) {
	if slices.ContainsFunc(s.Findings, func(f Finding) bool { return f.Path == name && f.Code == Missing }) {
		return
	}
	f := newFinding(Error, Missing, name, message, args...)
	f.Version = version
	s.add(f)
}

// leftSidecar reports whether a file is gone, and its checksum is not.
func (s *Store) leftSidecar(name string) bool { return !s.view.has(name) && s.view.hasSums(name) }

// fileOf names the committed file of a version, which need not exist.
func (s *Store) fileOf(version int64, kind layout.Kind) string {
	file := layout.File{Version: version, Kind: kind}
	if v := s.Versions[version]; v != nil {
		file.ID = v.ID
	}
	return file.In(s.Dir)
}

// kinds returns the kinds of changelog and snapshot that the store's files suggest.
func (s *Store) kinds() (log, snap layout.Kind) {
	switch has := s.History.HasKind; {
	case has(layout.Delta) || has(layout.Snapshot):
		return layout.Delta, layout.Snapshot
	case has(layout.Hfsnap):
		return layout.Changelog, layout.Hfsnap
	case !has(layout.Changelog) && !s.rules.AlwaysLogs:
		return layout.Zip, layout.Zip
	}
	return layout.Changelog, layout.Zip
}

func (s *Store) otherAttemptNote(v *Version) string {
	others := s.History.At(v.Version)
	if len(others) == 0 || s.isPacked(v.Version) {
		return ""
	}
	return fmt.Sprintf("; %s names it, and %s is there in its place", layout.CommitEntry(v.Version-1), path.Base(others[0].In(s.Dir)))
}
