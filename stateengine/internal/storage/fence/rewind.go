package fence

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// A Rewind is an epoch that moved the log back. Removing the later entries is
// not enough, because a stalled writer may still add one. So, above Batch, what
// older epochs wrote is void.
type Rewind struct {
	Batch int64 `json:"batch"`
	// KeptOffsets is the digest of the next batch's offsets entry, if that stays.
	KeptOffsets string `json:"keptOffsets,omitempty"`
}

// A note is the content of an epoch's file. An ordinary writer's is empty.
type note struct {
	Rewind  *Rewind `json:"rewind,omitempty"`
	Cancels Epoch   `json:"cancels,omitempty"`
}

// AcquireRewinding takes an epoch that records a rewind. Read the floor only afterwards.
func AcquireRewinding(ctx context.Context, fsys *vfs.FS, rewind Rewind) (Epoch, error) {
	return acquireWith(ctx, fsys, note{Rewind: &rewind})
}

// AcquireCancelling takes an epoch that cancels the rewind of an earlier one.
func AcquireCancelling(ctx context.Context, fsys *vfs.FS, rewind Epoch) (Epoch, error) {
	return acquireWith(ctx, fsys, note{Cancels: rewind})
}

func acquireWith(ctx context.Context, fsys *vfs.FS, n note) (Epoch, error) {
	data, err := stored.Seal(n)
	if err != nil {
		return 0, err
	}
	return acquire(ctx, fsys, data)
}

// Rewinds are those in force, by the epoch that made each.
type Rewinds map[Epoch]Rewind

// MarkNotes makes the loss of any note so far show as damage, by an empty file beside
// each. Without that, a note that is emptied would pass for a writer's epoch, and
// a rewind that it cancelled would void acknowledged commits without a word.
func MarkNotes(ctx context.Context, fsys *vfs.FS) error {
	listing, err := list(ctx, fsys)
	if err != nil {
		return err
	}
	for _, epoch := range listing.noted {
		if slices.Contains(listing.marked, epoch) {
			continue
		}
		err := fsys.WriteFile(ctx, epoch.name()+layout.NotedSuffix, nil)
		if err != nil && !errors.Is(err, vfs.ErrExist) {
			return err
		}
	}
	return nil
}

// Forgetting returns the name of the empty file that makes a damaged epoch harmless.
// The epoch's own file cannot be replaced: while it was gone, the writer before it
// would not be fenced.
//
// Its note may have cancelled any earlier rewind, so those are forgotten too:
// a stalled writer's entry may then show as damage, but no commit turns void.
func Forgetting(epochFile string) string { return epochFile + layout.ForgottenSuffix }

// ReadRewinds returns the rewinds that have not been cancelled. With an error
// that names a damaged note, it returns those that stay if that one is forgotten.
func ReadRewinds(ctx context.Context, fsys *vfs.FS) (Rewinds, error) {
	listing, err := List(ctx, fsys)
	return listing.Rewinds, err
}

func readNotes(ctx context.Context, fsys *vfs.FS, noted, marked []Epoch) (Rewinds, error) {
	rewinds, cancelled := Rewinds{}, map[Epoch]bool{}
	// Newest first, since a note cancels only an earlier one.
	newestFirst := slices.Clone(noted)
	slices.Reverse(newestFirst)
	type file struct {
		epoch Epoch
		data  []byte
	}
	read := func(ctx context.Context, epoch Epoch) (file, error) {
		data, err := stored.ReadMetadata(ctx, fsys, epoch.name())
		return file{epoch, data}, err
	}
	for f, err := range ordered.Map(ctx, newestFirst, stored.SmallFilesAtOnce, read) {
		epoch := f.epoch
		if errors.Is(err, vfs.ErrNotExist) && slices.Contains(marked, epoch) {
			return rewinds, stored.Corruptf(epoch.name(), "the file is missing")
		} else if err != nil {
			return nil, stored.Listed(epoch.name(), err)
		}
		n, err := stored.Unseal[note](f.data)
		if err != nil {
			return rewinds, stored.Blame(epoch.name(), err)
		}
		cancelled[n.Cancels] = true
		if n.Rewind != nil && !cancelled[epoch] {
			rewinds[epoch] = *n.Rewind
		}
	}
	return rewinds, nil
}

// Void reports whether a rewind has voided what an epoch wrote about a batch.
// digest is that of an offsets entry, and otherwise empty. Spark's entries have
// epoch 0, and are never void.
func (r Rewinds) Void(writer Epoch, batch int64, digest string) bool {
	for epoch, rewind := range r {
		kept := digest != "" && digest == rewind.KeptOffsets
		fenced := 0 < writer && writer < epoch
		if fenced && batch > rewind.Batch && !kept {
			return true
		}
	}
	return false
}

// ToStart reports whether a rewind went back to before the first batch. Only one
// that did can have left the logs empty.
func (r Rewinds) ToStart() bool {
	for _, rewind := range r {
		if rewind.Batch < 0 {
			return true
		}
	}
	return false
}
