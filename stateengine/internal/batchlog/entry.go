package batchlog

import (
	"cmp"
	"slices"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Scope decides which entries belong to a checkpoint's history.
//
// A fenced writer may still add an entry that it had under way, so being stored is
// not enough. With the floor at 5, after epoch 3 rewound to batch 7:
//
//	commits/   4        5  6  7   8 (by epoch 2)
//	           expired  count     void
//
// The newest committed batch is the newest whose commit counts: here 7. A commit
// that does not parse cannot show that it is void, and so it counts.
type Scope struct {
	QueryID string // empty if the metadata file is missing or faulty
	Floor   int64  // the oldest batch that our retention keeps; 0 in Spark's checkpoint
	Rewinds fence.Rewinds
}

func (s Scope) expired(batch int64) bool { return batch < s.Floor }

// An Entry is one file of offsets/ or commits/.
type Entry[T any] struct {
	Batch int64
	Name  string
	Value *T    // nil if Err is set
	Mark  *Mark // nil then too, and if Spark wrote the entry
	// Err names the file. It is a *vfs.CorruptError for damage, and otherwise says
	// that the entry is newer than this program, or past a limit.
	Err error

	Expired bool // it is below the floor
	Void    bool // a rewind has voided it
	// Proven says that it is a commit whose file is lost, and which other files prove.
	// No reader sets it.
	Proven bool

	offsetsDigest string // by which a rewind may keep an offsets entry
}

// Counts reports whether the entry is part of the checkpoint's history, sound or not.
func (e Entry[T]) Counts() bool { return !e.Expired && !e.Void }

func parseOffsetsEntry(name string, data []byte, limits *limit.Set) Entry[Offsets] {
	e := newEntry[Offsets](name)
	o, err := ParseOffsets(data)
	if err == nil {
		partitions, _ := o.Partitions()
		err = limits.Partitions.Check(int64(partitions))
	}
	if err != nil {
		return e.failed(err)
	}
	e.Value, e.Mark, e.offsetsDigest = o, o.mark(), o.Digest
	return e
}

func parseCommitEntry(name string, data []byte, limits *limit.Set) Entry[Commit] {
	e := newEntry[Commit](name)
	c, err := ParseCommit(data)
	if err == nil && c.Pack != nil {
		for _, store := range c.Holdfast.Stores {
			err = cmp.Or(err, limits.Partitions.Check(int64(store.Count())))
		}
	}
	if err != nil {
		return e.failed(err)
	}
	e.Value, e.Mark = c, c.mark()
	return e
}

func newEntry[T any](name string) Entry[T] {
	batch, _ := layout.NumberOf(name)
	return Entry[T]{Batch: batch, Name: name}
}

func (e Entry[T]) failed(err error) Entry[T] {
	e.Value, e.Mark, e.Err = nil, nil, stored.Blame(e.Name, err)
	return e
}

// judged returns the entry with the verdict on whether it is in its place, and counts.
func (e Entry[T]) judged(scope Scope) Entry[T] {
	e.Expired = scope.expired(e.Batch)
	if e.Mark == nil {
		return e
	}
	// Losing the query id is one fault, and not one for each entry.
	queryID := cmp.Or(scope.QueryID, e.Mark.QueryID)
	if err := e.Mark.check(queryID, e.Batch); err != nil {
		return e.failed(err)
	}
	e.Void = scope.Rewinds.Void(e.Mark.Epoch, e.Batch, e.offsetsDigest)
	return e
}

// Entries is those of one log, by ascending batch.
type Entries[T any] []Entry[T]

// Get returns the entry of a batch, if there is one that counts.
func (l Entries[T]) Get(batch int64) (Entry[T], bool) {
	i, ok := l.search(batch)
	if !ok || !l[i].Counts() {
		return Entry[T]{}, false
	}
	return l[i], true
}

func (l Entries[T]) search(batch int64) (int, bool) {
	return slices.BinarySearchFunc(l, batch, func(e Entry[T], batch int64) int { return cmp.Compare(e.Batch, batch) })
}

// after returns the oldest batch after one that has an entry.
func (l Entries[T]) after(batch int64) (int64, bool) {
	if i, _ := l.search(batch + 1); i < len(l) {
		return l[i].Batch, true
	}
	return 0, false
}

// Value returns what the entry of a batch says, or nil unless it is sound and counts.
func (l Entries[T]) Value(batch int64) *T {
	e, _ := l.Get(batch)
	return e.Value
}

// Batches returns the numbers of the entries that count, ascending.
func (l Entries[T]) Batches() []int64 {
	var numbers []int64
	for _, e := range l {
		if e.Counts() {
			numbers = append(numbers, e.Batch)
		}
	}
	return numbers
}

// Newest returns the last of [Entries.Batches], or -1 and false.
func (l Entries[T]) Newest() (int64, bool) {
	for _, e := range slices.Backward(l) {
		if e.Counts() {
			return e.Batch, true
		}
	}
	return -1, false
}

// Nearest returns the newest [Entries.Value] at or before a batch, or else the oldest after it.
func (l Entries[T]) Nearest(batch int64) (found *T) {
	for _, e := range l {
		usable := e.Value != nil && e.Counts()
		if usable && (found == nil || e.Batch <= batch) {
			found = e.Value
		}
	}
	return found
}

// HasSoundAfter reports whether the entry of some later batch parses.
func (l Entries[T]) HasSoundAfter(batch int64) bool {
	return slices.ContainsFunc(l, func(e Entry[T]) bool { return e.Batch > batch && e.Value != nil })
}

// Voided names the void entries from a batch on.
func (l Entries[T]) Voided(from int64) []string {
	var names []string
	for _, e := range l {
		if e.Void && e.Batch >= from {
			names = append(names, e.Name)
		}
	}
	return names
}

// With returns a copy that has more entries.
func (l Entries[T]) With(more ...Entry[T]) Entries[T] {
	all := slices.Concat(l, more)
	slices.SortFunc(all, func(a, b Entry[T]) int { return cmp.Compare(a.Batch, b.Batch) })
	return all
}
