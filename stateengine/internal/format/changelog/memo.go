package changelog

import (
	"slices"
	"sync"

	"github.com/holdfast/holdfast/stateengine/internal/format/codec"
)

// stretchLength is how many versions of a long lineage share a block. Each block
// costs some 150 bytes, and the last stretch is compressed anew for every file.
const stretchLength = 64

// A Memo keeps the compressed lineage of one store's last changelog, nearly all of
// which the next repeats. The zero value is ready, and safe for concurrent use.
//
// A long lineage is cut into lz4 blocks at fixed versions, so that a block stays
// the same while the lineage grows at one end and shrinks at the other. For 20 to 200:
//
//	"v3", length, [ | 20 ... 64, | 65 ... 128, | 129 ... 192, | 193 ... 200 ] and the records
//
// The cuts depend on the lineage alone, so a file's bytes do not depend on what is kept.
type Memo struct {
	mu        sync.Mutex
	stretches []stretch
}

// A stretch is some entries of a lineage, each with the comma that follows it.
type stretch struct {
	ancestors []Ancestor
	plainSize int
	stored    []byte
}

// cut returns the stretches of a lineage, and the entries after them, of which
// there is at least one. It returns a short lineage whole, as does a nil Memo.
func (m *Memo) cut(lineage []Ancestor) (stretches []stretch, rest []Ancestor, err error) {
	if m == nil {
		return nil, lineage, nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	start := 0
	if len(lineage) > stretchLength {
		stretches = make([]stretch, 0, len(lineage)/stretchLength+1)
		for i, a := range lineage[:len(lineage)-1] {
			if a.Version%stretchLength != 0 {
				continue
			}
			s, err := m.stretchOf(lineage[start : i+1])
			if err != nil {
				return nil, nil, err
			}
			stretches, start = append(stretches, s), i+1
		}
	}
	m.stretches = stretches
	return stretches, lineage[start:], nil
}

func (m *Memo) stretchOf(ancestors []Ancestor) (stretch, error) {
	for _, s := range m.stretches {
		if slices.Equal(s.ancestors, ancestors) {
			return s, nil
		}
	}
	plain, err := appendAncestors(nil, ancestors)
	if err != nil {
		return stretch{}, err
	}
	plain = append(plain, ',')
	return stretch{slices.Clone(ancestors), len(plain), codec.AppendLZ4(nil, plain)}, nil
}
