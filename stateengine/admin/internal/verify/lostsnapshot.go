package verify

// lostSnapshot returns the newest version, after one and up to another, whose snapshot file a
// packed commit counts on and is not there. It returns 0 if there is none. Retention has then
// deleted the commits before that snapshot by right, and they are not to blame:
//
//	commits     1 2 3 4     the backlogs of 2 and 3 start at version 2
//	snapshots   - 4.zip     so 2.zip is lost, and not commits/0
func (s *Store) lostSnapshot(after, upTo int64) (lost int64) {
	for _, commit := range s.view.PackedCommits() {
		slot, _ := commit.Pack.Slot(s.ID)
		version := slot.Backlog.Snapshot
		if version <= after || version > upTo || !s.isPacked(version) {
			continue
		}
		isGone := len(s.Versions[version].Snapshots) == 0
		if isGone && !s.wasInline(version) {
			lost = max(lost, version)
		}
	}
	return lost
}

// wasInline also knows of a snapshot that a repair has taken out of its commit.
func (s *Store) wasInline(version int64) bool {
	commit := s.view.PackedCommit(version)
	if commit == nil {
		return true // for all that is known
	}
	slot, _ := commit.Pack.Slot(s.ID)
	return slot.Backlog.Snapshot == version
}
