package scrub

// Suspect notes that the stored SSTs have failed a store that was reading them remotely. Its
// next load then fetches and checks them all. So does that of the next process in this work
// folder, or a program that exits on the error would meet the same block at every start.
func (s *Scrubber) Suspect() {
	s.suspect.Store(true)
	s.env.Slot.MarkSuspect(s.dir)
}

// Suspects reports whether Suspect has been called since SSTs were last kept.
func (s *Scrubber) Suspects() bool { return s.suspect.Load() || s.env.Slot.IsSuspect(s.dir) }
