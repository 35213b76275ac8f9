package verify

import (
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// trace has the model find the committed history, and reports what disagrees with it.
func (s *Store) trace(listing *history.Listing) {
	commits := history.Commits{Rules: s.rules, FormatV2: s.view.formatV2, Head: -1}
	if len(s.retained) > 0 {
		commits.Oldest, commits.Head = s.retained[0].Version, s.retained[len(s.retained)-1].Version
		commits.Named = s.believedCommits()
	}
	var disputes history.Disputes
	s.History, disputes, _ = history.Trace(listing, s.lineageOf, commits) // all is read, so nothing fails
	for file, reason := range disputes.Misfits {
		s.files[file].condemn(WrongFile, "%s", reason)
	}
	for _, version := range disputes.Overruled {
		s.contradict(version-1, WrongFile, "it names files that do not exist, and the later changelogs follow others")
	}
	for _, attempt := range s.History.Known() {
		v := &Version{Attempt: attempt}
		if log, err := listing.Changelog(attempt); err == nil {
			v.Changelog = s.files[log]
		}
		for _, file := range listing.Snapshots(attempt, layout.Zip) {
			v.Snapshots = append(v.Snapshots, s.files[file])
		}
		s.Versions[v.Version], s.versions = v, append(s.versions, v)
	}
	for _, f := range s.Files {
		f.Committed = s.History.IsCommitted(f.File)
	}
}

// lineageOf gives the model a committed changelog's lineage, unless the file is another.
func (s *Store) lineageOf(log history.Step) ([]history.Attempt, error) {
	switch f := s.files[log.File]; {
	case f.Part:
		return s.view.LineageOf(s.ID, f.Version), nil
	case f.fault != nil || f.digest == "":
		return nil, history.ErrUnknown
	case log.Digest != "" && log.Digest != f.digest:
		f.condemn(WrongFile, "it is not the file that was committed: its digest is %s, and %s is recorded", f.digest, log.Digest)
	case f.Kind == layout.Changelog && f.header.HasLineage != (f.ID != ""):
		f.condemn(WrongFile, "its header is of the other checkpoint format")
	default:
		return f.header.Lineage, nil
	}
	return nil, vfs.ErrCorrupt
}

// believedCommits returns the attempts that the retained commits name.
//
// A lost commit of format v2, which the other logs prove to have been made, stands only if
// a later changelog names its attempt. That only one attempt is left proves nothing:
//
//	8_a.changelog   won, and is lost with commits/7
//	8_b.changelog   lost the race, and is all that is left of version 8
//	9_c.changelog   its lineage says 8_a; without this file nothing tells a from b
func (s *Store) believedCommits() (named []history.Attempt) {
	followed := map[int64][]history.Attempt{} // by version: the attempts that lineages name
	for _, f := range s.Files {
		for _, a := range f.header.Lineage {
			followed[a.Version] = append(followed[a.Version], a)
		}
	}
	for _, r := range s.retained {
		if !r.known {
			continue
		}
		attempt := history.Attempt{Version: r.Version, ID: r.ID, Digest: r.Digest}
		if commit, _ := s.view.Commits.Get(r.Version - 1); commit.Proven && r.ID != "" && !s.run.Quick {
			attempts := followed[r.Version]
			if rival := slices.IndexFunc(attempts, func(a history.Attempt) bool { return a.ID != r.ID }); rival >= 0 {
				s.contradict(commit.Batch, WrongFile, "a later changelog follows an attempt that is lost")
				attempt = attempts[rival]
			} else if len(attempts) == 0 {
				s.contradict(commit.Batch, Missing, "the entry is missing, and no later changelog says which attempt it committed")
			}
		}
		named = append(named, attempt)
	}
	return named
}

// contradict blames a batch's commit.
func (s *Store) contradict(batch int64, code Code, message string) {
	s.contradicted = append(s.contradicted, batch)
	s.add(newFinding(Error, code, layout.CommitEntry(batch), "%s", message))
}

// checkUnused speaks of a store that no retained batch has.
func (s *Store) checkUnused() {
	if len(s.History.Files) == 0 {
		return
	}
	for _, file := range s.History.Files {
		b := s.view.batch(file.Version - 1)
		if b == nil || file.ID != "" || b.store(s.ID) == nil {
			continue
		}
		// A repartition's batch has only snapshots, and none beyond its count.
		batchWroteIt := !b.rewritten || (file.Kind.IsSnapshot() && b.Number > s.view.recounted)
		if !batchWroteIt || s.ID.Partition < b.partitions {
			continue
		}
		if logged, _ := s.view.filesAt(b.store(s.ID).ID(0), file.Version, ""); !logged {
			s.contradicted = append(s.contradicted, b.Number)
		}
		surplus := newFinding(Error, PartitionCount, file.In(s.Dir),
			"batch %d has %d partitions, and this is its state for partition %d; Spark would ignore these rows", b.Number, b.partitions, s.ID.Partition)
		surplus.Version = file.Version
		s.add(surplus.fixedBy(SetAside))
	}
	s.add(newFinding(Info, Leftover, s.Dir, "no retained batch has this store or partition"))
}
