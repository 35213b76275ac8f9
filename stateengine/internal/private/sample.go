package private

import (
	"github.com/holdfast/holdfast/stateengine/internal/changelog"
)

const (
	sampleSize   = 16
	usualKeySize = 64
)

// A Sample has the first keys that a transaction put or merged, as they are
// stored. It has no deleted key, so that a misplaced row can always be removed.
type Sample struct {
	keys  [sampleSize][]byte
	count int
	space []byte // that the keys share, so that a commit seldom allocates twice for them
}

// Keys returns the keys, in the order of their changes.
func (s *Sample) Keys() [][]byte { return s.keys[:s.count] }

// Full reports whether the sample takes no more keys.
func (s *Sample) Full() bool { return s.count == sampleSize }

// Offer adds the key of a change, if the sample takes it.
func (s *Sample) Offer(change changelog.Record) {
	if change.Op == changelog.Delete || s.Full() {
		return
	}
	if s.space == nil {
		s.space = make([]byte, 0, sampleSize*usualKeySize)
	}
	start := len(s.space)
	s.space = append(s.space, change.Key...)
	s.keys[s.count] = s.space[start:]
	s.count++
}
