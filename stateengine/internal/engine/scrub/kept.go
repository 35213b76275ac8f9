package scrub

import (
	"cmp"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
)

// A keptSST is a stored SST that has a local copy.
type keptSST struct {
	snapshot.SST
	// The store's version and the time when the stored file was last read or
	// written or, if it is unseen, when its copy was first kept.
	version int64
	time    time.Time
	unseen  bool

	damaged      bool // set only in what pick returns
	beyondRepair bool // it is damaged, and the copy is no better
}

func (k keptSST) suspect() bool { return k.damaged || k.unseen }

func (k keptSST) olderThan(a age, head int64) bool {
	return head-k.version >= a.versions || time.Since(k.time) >= a.time
}

// Keep keeps a copy of each of a zip's SSTs, which are in dir, and gives up any
// others. seen says which have just been downloaded or uploaded, at a version.
func (s *Scrubber) Keep(zip layout.File, version int64, dir string, ssts []snapshot.SST, seen []bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, paths := map[string]*keptSST{}, map[string]string{}
	var bytes int64
	// The scrub goes by these times. In a fixed order, runs that are too short to
	// check every SST would all check the same ones.
	for _, i := range rand.Perm(len(ssts)) {
		sst := ssts[i]
		known := s.ssts[sst.Stored]
		if known == nil || seen[i] {
			known = &keptSST{SST: sst, version: version, time: time.Now(), unseen: !seen[i]}
		}
		kept[sst.Stored], paths[sst.Stored] = known, filepath.Join(dir, sst.Local)
		bytes += sst.Size
	}
	s.env.Slot.Keep(s.dir, paths)
	s.suspect.Store(false)
	for name := range s.ssts {
		if kept[name] == nil {
			s.env.Slot.Forget(name)
		}
	}
	s.db.ssts.Add(int64(len(kept) - len(s.ssts)))
	s.db.bytes.Add(bytes - s.bytes)
	s.zip, s.ssts, s.bytes = zip, kept, bytes
}

// Drop stops looking after the zip, since the store has left it behind.
func (s *Scrubber) Drop() { s.drop(s.currentZip()) }

// drop does nothing if another zip has been kept meanwhile.
func (s *Scrubber) drop(zip layout.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.zip == zip {
		s.db.ssts.Add(-int64(len(s.ssts)))
		s.db.bytes.Add(-s.bytes)
		s.zip, s.ssts, s.bytes = layout.File{}, nil, 0
	}
}

// HasZip reports whether any zip is being looked after.
func (s *Scrubber) HasZip() bool { return s.currentZip().Version > 0 }

func (s *Scrubber) currentZip() layout.File {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.zip
}

// zipNaming returns the zip, and whether it names an SST.
func (s *Scrubber) zipNaming(sst snapshot.SST) (layout.File, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.zip, s.ssts[sst.Stored] != nil
}

// pick returns the SSTs that match, the longest unchecked first.
func (s *Scrubber) pick(matches func(keptSST) bool) []keptSST {
	s.mu.Lock()
	defer s.mu.Unlock()
	var picked []keptSST
	for name, kept := range s.ssts {
		k := *kept
		k.damaged = s.damaged[name]
		if matches(k) {
			picked = append(picked, k)
		}
	}
	slices.SortFunc(picked, func(a, b keptSST) int { return cmp.Or(a.time.Compare(b.time), cmp.Compare(a.Stored, b.Stored)) })
	return picked
}

// IsDamaged reports whether a stored SST was found bad, and has not been repaired.
func (s *Scrubber) IsDamaged(sst snapshot.SST) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.damaged[sst.Stored]
}

func (s *Scrubber) markSound(sst snapshot.SST, version int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.damaged, sst.Stored)
	if k := s.ssts[sst.Stored]; k != nil {
		s.env.Slot.Forget(sst.Stored)
		*k = keptSST{SST: k.SST, version: version, time: time.Now()}
	}
}

func (s *Scrubber) markDamaged(sst snapshot.SST) (news bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	news = !s.damaged[sst.Stored]
	s.damaged[sst.Stored] = true
	return news
}

func (s *Scrubber) markBeyondRepair(sst snapshot.SST) (kept bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.ssts[sst.Stored]
	if k != nil {
		k.beyondRepair = true
	}
	return k != nil
}

// longestBurst is how long the scrub's allowance can be saved up.
const longestBurst = 5 * time.Minute

// afford reports whether the scrub may read size bytes now, and charges for them.
//
// A store earns the share of the DB's rate that it has of the DB's bytes, so all
// are scrubbed equally often. At 4 MiB/s, a store with 1 GiB of the DB's 4 earns
// 1 MiB/s, and an SST of 64 MiB costs it 64 s. It saves up for longestBurst at
// most, or for as long as one SST takes.
func (s *Scrubber) afford(size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes == 0 {
		return false
	}
	seconds := float64(size) / float64(s.bytes) * float64(s.db.bytes.Load()) / float64(s.env.ScrubRate)
	const century = 100 * 365 * 24 * 3600 // keeps a tiny rate from overflowing
	cost, now := time.Duration(min(seconds, century)*float64(time.Second)), time.Now()
	saved := min(now.Sub(s.paidUntil), max(longestBurst, cost))
	if saved < cost {
		return false
	}
	s.paidUntil = now.Add(cost - saved)
	return true
}
