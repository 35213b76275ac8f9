package verify

import (
	"context"
	"path"
	"slices"
)

// A stretch is a sound snapshot, or nothing, and the changelogs that follow it.
type stretch struct {
	base *File
	logs []*File
	// whole says that it leads to the version before the one in hand.
	whole bool
}

// crossCheck compares each snapshot with the one before plus the changelogs between.
func (s *Store) crossCheck(ctx context.Context) {
	var from stretch
	previous := int64(-1)
	for _, v := range s.versions {
		log := v.Changelog
		switch {
		case log == nil || log.Bad:
			from = stretch{}
		case s.History.IsFirst(v.Version):
			from = stretch{logs: []*File{log}, whole: true}
		default:
			from = stretch{from.base, append(from.logs, log), from.whole && previous == v.Version-1}
		}
		previous = v.Version
		if len(v.Snapshots) == 0 {
			continue
		}
		for _, snap := range v.Snapshots {
			if !snap.hasRows() {
				continue
			}
			if err := s.compare(ctx, snap, log, from); err != nil {
				s.add(findingOf(snap.Name, err))
			}
		}
		if sound := firstSound(v.Snapshots); sound != nil {
			from = stretch{base: sound, whole: true}
		} else if slices.ContainsFunc(from.logs, func(f *File) bool { return f.Bad }) {
			from = stretch{}
		}
	}
}

// hasRows reports whether all of a snapshot's rows were read, and only a checksum, if anything, is against it.
func (f *File) hasRows() bool {
	read := f.fault == nil && !f.hasFaultySST()
	onlyFailsChecksum := f.sums.against != "" && f.misplaced == 0 && f.Meta.Identity == nil
	return read && (!f.Bad || onlyFailsChecksum)
}

func firstSound(files []*File) *File {
	if i := slices.IndexFunc(files, func(f *File) bool { return !f.Bad }); i >= 0 {
		return files[i]
	}
	return nil
}

func (s *Store) replayStretch(ctx context.Context, from stretch) (rowDigest, error) {
	key := [2]string{"", from.logs[len(from.logs)-1].Name}
	if from.base != nil {
		key[0] = from.base.Name
	}
	if digest, ok := s.replays[key]; ok {
		return digest, nil
	}
	digest, err := s.replayed(ctx, from.base, from.logs)
	if err == nil {
		s.replays[key] = digest
	}
	return digest, err
}

func (s *Store) compare(ctx context.Context, snap, log *File, from stretch) error {
	if !from.whole {
		// Nothing leads to the snapshot, so only its own changelog can speak against it.
		hasSoundLog := log != nil && !log.Bad
		if snap.Bad || s.rules.Digests || !hasSoundLog {
			return nil
		}
		held, err := s.holdsChanges(ctx, snap, log)
		if err == nil && !held {
			s.blameAlone(snap, log)
		}
		return err
	}
	replayed, err := s.replayStretch(ctx, from)
	switch {
	case err != nil:
		return err
	case replayed == snap.rows && snap.Bad:
		snap.blameSums("the changelogs lead to exactly the rows of the file")
	case replayed == snap.rows:
	case snap.Bad:
		snap.findings = nil
		snap.condemn(Checksum, "%s, and it does not hold the rows that the changelogs lead to", snap.sums.mismatch)
	default:
		return s.blame(ctx, snap, from, replayed)
	}
	return nil
}

// blameAlone decides between the oldest snapshot and its own changelog.
func (s *Store) blameAlone(snap, log *File) {
	if s.twin(snap) == nil && (s.twin(log) != nil || !log.guarded()) {
		log.condemn(Replay, "its changes are not in %s, the snapshot of the same version", path.Base(snap.Name))
		return
	}
	snap.condemn(Replay, "it lacks the changes of its own version, which %s has", path.Base(log.Name))
}

// guarded reports whether a changed bit in the file would have been seen.
func (f *File) guarded() bool { return f.selfChecked || f.sums.vouched }

// twin returns another version's file that has the same bytes, and some rows.
func (s *Store) twin(f *File) *File {
	if f.digest == "" || f.records == 0 {
		return nil
	}
	for _, other := range s.Files {
		if other.Version != f.Version && other.Committed && other.digest == f.digest {
			return other
		}
	}
	return nil
}

// blame decides between a snapshot and the changelogs that disagree with it.
// Where the evidence does not decide, it trusts neither. If 10.zip and changelogs
// 11 to 20 do not give the rows of 20.zip, the first of these that holds decides:
//
//	digests vouch for the changelogs                      20.zip is wrong
//	20.zip has another's bytes, or another has its rows   20.zip is wrong
//	changelog 14 has the bytes of another                 14 is wrong
//	changelog 23 gives the right rows in the place of 14  both are wrong
//	20.zip has a checksum, and changelog 14 has none      14 is wrong
//	only one of the two sides leads on to 30.zip          the other is wrong
func (s *Store) blame(ctx context.Context, snap *File, from stretch, replayed rowDigest) error {
	blameSnapshot := func() error {
		snap.condemn(Replay, "it does not hold the rows that the changelogs lead to: it has %d, and they give %d", snap.rows.rows, replayed.rows)
		return nil
	}
	displaced := replayed.rows > 0 && slices.ContainsFunc(s.Files, func(f *File) bool {
		hasItsRows := f.Kind.IsSnapshot() && f != snap && f.rows == replayed
		return hasItsRows && (f.Bad || f.Version > snap.Version)
	})
	if s.rules.Digests || s.twin(snap) != nil || displaced {
		return blameSnapshot()
	}
	own := from.logs[len(from.logs)-1]
	held, err := s.holdsChanges(ctx, snap, own)
	if err != nil {
		return err
	}
	suspects := slices.DeleteFunc(slices.Clone(from.logs), func(f *File) bool { return s.twin(f) == nil })
	copied := len(suspects) > 0
	if !copied {
		if swapped, err := s.findSwap(ctx, snap, from); err != nil || swapped {
			return err
		}
		suspects = slices.DeleteFunc(slices.Clone(from.logs), (*File).guarded)
	}
	showsOwnChanges := held && own.records > 0 && !own.merges
	vindicated := copied
	if !copied && snap.guarded() {
		vindicated = len(suspects) > 0 || showsOwnChanges
	}
	if !vindicated {
		snapshotLeads, logsLead, err := s.askNextSnapshot(ctx, snap, from)
		if err != nil {
			return err
		}
		onlyLogsLead, onlySnapshotUnguarded := logsLead && !snapshotLeads, len(suspects) == 0 && !snap.guarded()
		if onlyLogsLead || onlySnapshotUnguarded {
			return blameSnapshot()
		}
		vindicated = snapshotLeads && !logsLead
	}
	if !held && slices.Contains(suspects, own) && s.twin(own) != nil {
		suspects = []*File{own}
	} else if len(suspects) == 0 {
		suspects = from.logs
	}
	for _, log := range suspects {
		if len(suspects) == 1 && vindicated {
			log.condemn(Replay, "it does not lead to the rows of %s", path.Base(snap.Name))
		} else {
			log.condemn(Replay, "the changelogs of %s do not lead to the rows of %s, and this may be the wrong one",
				span("version", "versions", from.logs[0].Version, own.Version), path.Base(snap.Name))
		}
	}
	if !vindicated {
		return blameSnapshot()
	}
	return nil
}

// askNextSnapshot says which of a snapshot and the replay that disagrees with
// it lead on to the next snapshot.
func (s *Store) askNextSnapshot(ctx context.Context, snap *File, from stretch) (snapshotLeads, logsLead bool, err error) {
	var logs []*File
	for version := snap.Version + 1; ; version++ {
		v := s.Versions[version]
		if v == nil || v.Changelog == nil || v.Changelog.Bad {
			return false, false, nil
		}
		logs = append(logs, v.Changelog)
		next := firstSound(v.Snapshots)
		if next == nil {
			continue
		}
		viaSnapshot, err := s.replayStretch(ctx, stretch{base: snap, logs: logs})
		if err != nil {
			return false, false, err
		}
		viaLogs, err := s.replayStretch(ctx, stretch{base: from.base, logs: slices.Concat(from.logs, logs)})
		return viaSnapshot == next.rows, viaLogs == next.rows, err
	}
}

// findSwap looks for a changelog that has changed places with one after the
// newest snapshot, which no other check would ever reach.
func (s *Store) findSwap(ctx context.Context, snap *File, from stretch) (bool, error) {
	var tail []*File
	for _, v := range slices.Backward(s.versions) {
		if len(v.Snapshots) > 0 {
			break
		} else if v.Changelog != nil && !v.Changelog.Bad {
			tail = append(tail, v.Changelog)
		}
	}
	const mostRowsReplayed = 200_000_000
	if int64(len(tail)*len(from.logs))*snap.rows.rows > mostRowsReplayed {
		for _, late := range tail {
			late.condemn(Replay, "an earlier changelog is out of place, and may have changed places with this one")
		}
		return false, nil
	}
	for _, late := range tail {
		for i, early := range slices.Backward(from.logs) {
			rows, err := s.replayed(ctx, from.base, slices.Replace(slices.Clone(from.logs), i, i+1, late))
			if err != nil {
				return false, err
			} else if rows == snap.rows {
				early.condemn(Replay, "it does not lead to the rows of %s, as %s would in its place", path.Base(snap.Name), path.Base(late.Name))
				late.condemn(Replay, "it belongs in the place of %s", path.Base(early.Name))
				return true, nil
			}
		}
	}
	return false, nil
}
