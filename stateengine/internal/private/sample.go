package private

import (
	"bytes"

	"github.com/holdfast/holdfast/stateengine/internal/changelog"
)

const sampleSize = 16

// A Sample has the first keys that a transaction put or merged, as they are
// stored. It has no deleted key, so that a misplaced row can always be removed.
type Sample struct {
	Keys [][]byte
}

// Full reports whether the sample takes no more keys.
func (s *Sample) Full() bool { return len(s.Keys) == sampleSize }

// Offer adds the key of a change, if the sample takes it.
func (s *Sample) Offer(change changelog.Record) {
	if change.Op != changelog.Delete && !s.Full() {
		s.Keys = append(s.Keys, bytes.Clone(change.Key))
	}
}
