package simulation

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/fuzz/internal/commitfile"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// What only the packed layout has: snapshots and changes that are parts of commits.

// A placement is where the packed layout puts a scenario's snapshots. A process's budget
// decides it: a snapshot is a part of its commit if it fits in a 512th of that.
type placement string

const (
	inCommits placement = "in commits"
	inFiles   placement = "in files"
	// inEither gives each process another limit, at about the size of a store.
	inEither placement = "in either"
)

const (
	packedBatch     = "packed batch"
	sparkBatch      = "batch of Spark's layout"
	packedWork      = "packed batch with a worker's files"
	inlineSnapshot  = "snapshot in a commit"
	inlineAfterFile = "snapshot in a commit, after a file"
	fileAfterInline = "snapshot file, after one in a commit"
	keptBelowFloor  = "commit kept below the floor"
	packedRemoved   = "packed commit removed"
	partRots        = "part rots"
)

const smallestBudget = 64 << 10

// budget returns nil for the default.
func (p *process) budget() *stateengine.Budget {
	var total int64
	switch {
	case p.tightMemory || p.snapshots == inFiles:
		total = smallestBudget
	case p.snapshots == inEither:
		total = oneOf[int64](p.dice, smallestBudget, 160<<10, 256<<10, 0)
	}
	if total == 0 {
		return nil
	}
	budget, err := stateengine.NewBudget(total, 0)
	p.must(err)
	return budget
}

func commitName(batch int64) string { return fmt.Sprint("commits/", batch) }

// batchOf returns the number of a file in commits/.
func batchOf(name string) (batch int64, ok bool) {
	batch, err := strconv.ParseInt(path.Base(name), 10, 64)
	return batch, err == nil && path.Dir(name) == "commits"
}

func (w *world) readCommit(name string) (commitfile.Commit, error) {
	data, err := w.disk.Unchecked().ReadFile(context.Background(), name)
	if err != nil {
		return commitfile.Commit{}, err
	}
	return commitfile.Parse(data)
}

func (e *entry) hasSnapshotOf(dir string) bool {
	return slices.ContainsFunc(e.parts, func(p commitfile.Part) bool { return p.IsSnapshot && p.Store == dir })
}

// noteLayoutOf counts what a new batch shows of its layout.
func (w *world) noteLayoutOf(e *entry) {
	if !e.packed {
		w.note("storage", sparkBatch, "")
		return
	}
	w.note("storage", packedBatch, "")
	if e.delegated {
		w.note("storage", packedWork, "")
	}
	for _, part := range e.parts {
		if !part.IsSnapshot {
			continue
		}
		w.note("storage", inlineSnapshot, part.Store)
		if w.lastSnapshot[part.Store] == inFiles {
			w.note("storage", inlineAfterFile, part.Store)
		}
		w.lastSnapshot[part.Store] = inCommits
	}
}

// noteSnapshotFile follows a request that may have published one.
func (w *world) noteSnapshotFile(name string) {
	dir, _, committed := w.committedFile(name)
	if !committed || path.Ext(name) == ".changelog" || !slices.Contains(w.files(dir), name) {
		return
	}
	if w.lastSnapshot[dir] == inCommits {
		w.note("storage", fileAfterInline, dir)
	}
	w.lastSnapshot[dir] = inFiles
}

// removingCommit judges a request to remove a commit. A packed one goes only once every
// store has a later snapshot, from which the oldest retained batch loads.
func (w *world) removingCommit(batch int64) {
	if batch >= int64(len(w.history)) {
		return
	}
	if batch >= w.floor {
		w.failf("%s is being removed, and batch %d is retained", commitName(batch), w.floor)
	}
	// A repair may have set snapshots aside, and a rewrite needs nothing from before it.
	if !w.history[batch].packed || len(w.rotten) > 0 || batch < w.reshaped {
		return
	}
	w.note("storage", packedRemoved, "")
	for dir := range w.history[batch].ids {
		w.expired[dir] = max(w.expired[dir], batch+1)
		if !w.isSuperseded(dir, batch+1) {
			w.failf("%s is being removed, and %s needs it for batch %d", commitName(batch), dir, w.floor)
		}
	}
}

// isSuperseded reports whether the oldest retained batch loads from a snapshot that is later than a version.
func (w *world) isSuperseded(dir string, version int64) bool {
	if version > w.floor {
		return false
	}
	later := w.history[version:min(w.floor+1, int64(len(w.history)))]
	inCommit := func(e *entry) bool { return e.hasSnapshotOf(dir) }
	inFile := func(name string) bool {
		_, of, committed := w.committedFile(name)
		return committed && !strings.HasSuffix(name, ".changelog") && version < of && of <= w.floor+1
	}
	return slices.ContainsFunc(later, inCommit) || slices.ContainsFunc(w.files(dir), inFile)
}

// noteKeptCommits follows retention that has had its time.
func (w *world) noteKeptCommits() {
	if w.floor > 0 && w.history[w.floor-1].packed && slices.Contains(w.files("commits"), commitName(w.floor-1)) {
		w.note("audit", keptBelowFloor, "")
	}
}

// rotAPart flips a bit in one store's share of a commit, and reports whether there was
// one. Rot at any offset would mostly hit the head, which is the larger here.
func (w *world) rotAPart() bool {
	names := w.files("commits")
	if len(names) == 0 {
		return false
	}
	name := oneOf(w.chance, names...)
	if slices.Contains(w.rotten, name) {
		return false // its index may point anywhere
	}
	commit, err := w.readCommit(name)
	if err != nil || len(commit.Parts) == 0 {
		return false
	}
	part := oneOf(w.chance, commit.Parts...)
	w.damage(name, faultfs.Flip(part.Offset+w.chance.Int64N(part.Size)))
	w.note("storage", partRots, fmt.Sprintf("%+v", part))
	return true
}
