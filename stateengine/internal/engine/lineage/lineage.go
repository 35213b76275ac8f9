// Package lineage remembers the recent past of one store: the attempts that lead to
// its newest version, and which of them have a snapshot. So a commit writes its
// changelog's header, and maintenance decides what is due, without a request.
//
// It is only a cache of what package history would find in the storage. It outlives
// the working copy. Its mutex guards all of it, and nothing is called under that.
package lineage

import (
	"slices"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

const (
	// Longest is the most versions in a changelog's header, which has 64 KiB. A reader
	// of ours follows the first entry further back; Spark needs a zip among them.
	Longest = 512
	// zipReach is how far back a header still goes for a zip, so that a short
	// run on the memory engine leaves a checkpoint that Spark can read.
	zipReach = 100
)

// AttemptOf returns the attempt that a Ref names.
func AttemptOf(ref layout.Ref) history.Attempt {
	return history.Attempt{Version: ref.Version, ID: ref.ID, Digest: ref.Digest}
}

// A Lineage is safe for concurrent use. The zero value is that of a store at version 0.
type Lineage struct {
	mu   sync.Mutex
	now  State
	text strings.Builder // the newest ids and digests
	memo changelog.Memo
}

// A State is a lineage at one moment. It never changes: its slices are only appended to, or replaced.
type State struct {
	// LastChange is the newest version that may have changed a row. This process
	// has made every later one, with an empty changelog.
	LastChange int64

	attempts   []history.Attempt // consecutive, ending at the head
	snapshots  []layout.File     // of those, the published and sound, oldest first
	generation int64             // rises with each Reset and each snapshot
	memo       *changelog.Memo   // the Lineage's, which changes only how soon a header is written
}

// Now returns the present state.
func (l *Lineage) Now() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now
	now.memo = &l.memo
	return now
}

// Reset starts again from what was read of the storage, whose snapshots are trusted up to a version.
func (l *Lineage) Reset(stored *history.Store, soundUpTo int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.now = State{LastChange: stored.Head().Version, generation: l.now.generation + 1}
	if stored.Head().ID != "" {
		l.now.attempts = stored.Known()
	}
	for _, attempt := range l.now.attempts {
		if attempt.Version <= soundUpTo {
			l.now.snapshots = append(l.now.snapshots, stored.Snapshots(attempt, layout.Zip)...)
		}
	}
}

// Extend adds the version after the head. changed is false only if it is known to change no row.
func (l *Lineage) Extend(ref layout.Ref, changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if changed {
		l.now.LastChange = ref.Version
	}
	l.now.attempts = append(l.now.attempts, history.Attempt{Version: ref.Version, ID: l.intern(ref.ID), Digest: l.intern(ref.Digest)})
	if len(l.now.attempts) > 2*Longest {
		l.now.attempts = slices.Clone(l.now.attempts[len(l.now.attempts)-Longest:])
		l.now.snapshots = slices.DeleteFunc(slices.Clone(l.now.snapshots), func(f layout.File) bool { return f.Version < l.now.attempts[0].Version })
	}
}

// intern copies text to lie beside that of earlier versions. Every commit reads
// the whole header, which would otherwise cost two cache misses for each version.
func (l *Lineage) intern(text string) string {
	const blockSize = 2 << 10
	if l.text.Cap()-l.text.Len() < len(text) {
		l.text.Reset()
		l.text.Grow(blockSize)
	}
	l.text.WriteString(text)
	return l.text.String()[l.text.Len()-len(text):]
}

// AddSnapshot notes that a snapshot has been published.
func (l *Lineage) AddSnapshot(file layout.File) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.now.index(file.Version, file.ID) >= 0 && file.Version >= l.now.NewestSnapshot() {
		l.now.snapshots = append(l.now.snapshots, file)
	}
	l.now.generation++
}

// Header returns the header of the changelog after from, which is the head.
//
// Its lineage starts at the second-newest snapshot, so that Spark too survives losing
// the newest. Spark reads only zips, so it goes back to one that is within reach:
//
//	snapshots                         head   lineage
//	10.zip                            15     1-15
//	10.zip  20.zip     30.zip         35     20-35
//	10.zip  20.hfsnap  30.hfsnap      35     10-35
//	10.zip  110.hfsnap 120.hfsnap     125    110-125
func (s State) Header(from layout.Ref) changelog.Header {
	header := changelog.Header{Typed: len(from.Families) > 0, HasLineage: true, Memo: s.memo}
	if len(s.attempts) == 0 {
		return header
	}
	var start, newestZip int64
	newest := s.NewestSnapshot()
	for _, f := range s.snapshots {
		if f.Version < newest {
			start = f.Version
		}
		if f.Kind == layout.Zip {
			newestZip = f.Version
		}
	}
	if newestZip > 0 && s.Head()-newestZip < zipReach {
		start = min(start, newestZip)
	}
	start = max(start, s.attempts[0].Version, s.Head()-Longest+1)
	header.Lineage = slices.Clip(s.attempts[start-s.attempts[0].Version:])
	return header
}

// Head returns the newest version, or 0.
func (s State) Head() int64 {
	if len(s.attempts) == 0 {
		return 0
	}
	return s.attempts[len(s.attempts)-1].Version
}

// NewestSnapshot returns the newest version that has a sound snapshot, or 0.
func (s State) NewestSnapshot() int64 {
	if len(s.snapshots) == 0 {
		return 0
	}
	return s.snapshots[len(s.snapshots)-1].Version
}

// Has reports whether an attempt is known to be the head, or to lead to it.
func (s State) Has(ref layout.Ref) bool { return s.index(ref.Version, ref.ID) >= 0 }

// EndsAt reports whether ref is the head.
func (s State) EndsAt(ref layout.Ref) bool {
	return len(s.attempts) > 0 && s.attempts[len(s.attempts)-1] == AttemptOf(ref)
}

// UpTo returns ref's attempt, after those of its ancestors that are known.
func (s State) UpTo(ref layout.Ref) []history.Attempt {
	if i := s.index(ref.Version, ref.ID); i >= 0 {
		return slices.Clip(s.attempts[:i+1])
	}
	return []history.Attempt{AttemptOf(ref)}
}

// A Mark is a version of a lineage, as things stood at one moment. The zero Mark is none.
type Mark struct{ generation, version int64 }

// Mark returns a mark for IdleSince, which is zero unless the lineage has ref.
func (s State) Mark(ref layout.Ref) Mark {
	if !s.Has(ref) {
		return Mark{}
	}
	return Mark{s.generation, ref.Version}
}

// IdleSince reports whether ref comes after a mark, and all that this process has
// done to the store since is to commit empty changelogs: no load, and no snapshot.
func (s State) IdleSince(m Mark, ref layout.Ref) bool {
	markHolds := m != Mark{} && m.generation == s.generation
	follows := ref.Version > m.version && s.Has(ref)
	return markHolds && follows && s.LastChange <= m.version
}

// index returns the place of an attempt, or -1.
func (s State) index(version int64, id string) int {
	if len(s.attempts) == 0 || version < s.attempts[0].Version || version > s.Head() {
		return -1
	}
	if i := int(version - s.attempts[0].Version); s.attempts[i].ID == id {
		return i
	}
	return -1
}
