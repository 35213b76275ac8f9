package heal

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// A secondCopy is a copy of the checkpoint. It may be older, may have been run on
// its own, and may be of a history that a rewind has since replaced:
//
//	checkpoint  batches 0 1 2 3 4 5
//	copy        batches 0 1 2 3'4'     shared is 2
//
// A file that is named by its number alone is the same in both only up to shared.
type secondCopy struct {
	*inventory.Inventory
	fsys *vfs.FS

	judged *verify.Result // the checkpoint, as it was when shared was found
	shared int64          // -1 if no batch is known to be the same
}

func openCopies(ctx context.Context, from []*vfs.FS, verdict *verify.Result) (copies []*secondCopy, err error) {
	for _, fsys := range from {
		s, err := inventory.Take(ctx, fsys)
		if err != nil {
			return nil, fmt.Errorf("the copy: %w", err)
		}
		own := verdict.Inventory.QueryID
		known := s.QueryID != "" && own != "" && !verdict.Faulty(layout.Metadata)
		if known && s.QueryID != own {
			return nil, journal.Refusef("the copy is of query %s, and this checkpoint of %s", s.QueryID, own)
		}
		copies = append(copies, &secondCopy{Inventory: s, fsys: fsys})
	}
	return copies, nil
}

// offer returns the sum of the copy's file, or nil if that cannot stand in for the checkpoint's.
func (c *secondCopy) offer(ctx context.Context, fsys *vfs.FS, own *verify.Result, name string) (*integrity.Sum, error) {
	file, ok := c.File(name)
	if !ok || c.Fault(name) != nil {
		return nil, nil
	}
	if err := c.findShared(ctx, fsys, own); err != nil || !c.isOfHistory(own.Inventory, file) {
		return nil, err
	}
	return sumOf(ctx, c.fsys, name)
}

// sumOf returns nil for a file that is corrupt or gone.
func sumOf(ctx context.Context, fsys *vfs.FS, name string) (*integrity.Sum, error) {
	report, err := integrity.Check(ctx, asCheckpoint(fsys), name)
	if errors.Is(err, vfs.ErrNotExist) || report.State == integrity.Corrupt {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return &integrity.Sum{Size: report.Size, CRC32C: report.CRC32C}, nil
}

func (c *secondCopy) isOfHistory(own *inventory.Inventory, file inventory.File) bool {
	committed, hasCommit := c.Latest()
	switch file.Class {
	case layout.ClassSST:
		return true // no two uploads have one name
	case layout.ClassPrivate:
		return path.Dir(file.Name) == layout.Schemas // named by its digest
	case layout.ClassVersioned:
		if file.ID != "" {
			return file.Version <= newestBatch(own)+1 // the lineage says whether it counts
		}
		return hasCommit && file.Version <= min(committed, c.shared)+1
	case layout.ClassLogEntry:
		return c.entryFits(own, file.Name)
	}
	// The rest have no batch in their names, so the copy must have none of its own.
	planned, hasOffsets := c.Offsets.Newest()
	return hasOffsets && planned == c.shared
}

func (c *secondCopy) entryFits(own *inventory.Inventory, name string) bool {
	batch, _ := layout.NumberOf(name)
	if theirs := c.PackedCommit(batch + 1); theirs != nil && name == layout.CommitEntry(batch) {
		// Its parts may be damaged under a sound head, and stores load from below the floor.
		// Whether it is the commit that the next one follows shows in the verdict afterwards.
		if ours := own.PackedCommit(batch + 1); ours != nil {
			return ours.Digest == theirs.Digest || !isInChain(own, ours)
		} else if batch < own.Floor {
			return true
		}
	}
	if provesItself(own, name, batch) || batch > c.shared || batch < own.Floor {
		return false
	}
	// A backup's entries were written anew, and fit no other entries.
	theirs, _ := c.Offsets.Get(batch)
	startsChain := theirs.Mark != nil && theirs.Mark.Previous == ""
	if startsChain && batch > 0 {
		return false
	}
	// Logs that stop short of the state would be a rewind that nobody has asked for.
	planned, _ := own.Offsets.Newest()
	return max(planned, c.shared) >= newestBatch(own)
}

// isInChain reports whether the next packed commit names this one or, if there is none, this one names the one before.
func isInChain(s *inventory.Inventory, commit *batchlog.Commit) bool {
	if next := s.PackedCommit(commit.Pack.Version + 1); next != nil {
		return next.Holdfast.Previous == commit.Digest
	}
	before := s.PackedCommit(commit.Pack.Version - 1)
	return before == nil || before.Digest == commit.Holdfast.Previous
}

// provesItself reports whether an entry is one of ours, and passes its own checksum.
func provesItself(s *inventory.Inventory, name string, batch int64) bool {
	if offsets, _ := s.Offsets.Get(batch); offsets.Name == name {
		return offsets.Mark != nil
	}
	commit, _ := s.Commits.Get(batch)
	return commit.Name == name && commit.Mark != nil
}

// newestBatch returns the last batch of which anything is stored, or -1.
func newestBatch(s *inventory.Inventory) int64 {
	newest := slices.Max(slices.Concat(s.Offsets.Batches(), s.Commits.Batches(), []int64{-1}))
	if len(s.Rewinds) > 0 && newest >= 0 {
		return newest // state beyond the logs may be a fenced writer's
	}
	for _, f := range s.Files {
		if f.Class == layout.ClassVersioned {
			newest = max(newest, f.Version-1)
		}
	}
	return newest
}

func (c *secondCopy) findShared(ctx context.Context, fsys *vfs.FS, own *verify.Result) error {
	if c.judged == own {
		return nil
	}
	c.shared = -1
	for _, batch := range slices.Backward(c.Offsets.Batches()) {
		same, err := c.sameBatch(ctx, fsys, own, batch)
		if err != nil {
			return err
		} else if same {
			c.shared = batch
			break
		}
	}
	c.judged = own
	return nil
}

// sameBatch goes by the moment at which a batch was planned. If the checkpoint has
// lost that, it goes by the state that the batch wrote.
func (c *secondCopy) sameBatch(ctx context.Context, fsys *vfs.FS, own *verify.Result, batch int64) (bool, error) {
	theirs := c.Offsets.Value(batch)
	if theirs == nil {
		return false, nil
	}
	if ours, _ := own.Inventory.Offsets.Get(batch); ours.Value != nil && !own.Faulty(ours.Name) {
		return ours.Value.TimestampMs == theirs.TimestampMs && slices.Equal(ours.Value.End, theirs.End), nil
	}
	if ours := own.Inventory.PackedCommit(batch + 1); ours != nil { // which holds that state
		return ours.Holdfast.Offsets == theirs.Digest, nil
	}
	same := false
	for _, f := range c.Files {
		if _, both := own.Inventory.File(f.Name); !both || f.Class != layout.ClassVersioned || f.Version != batch+1 {
			continue
		} else if f.ID != "" {
			return true, nil
		}
		ours, err := sumOf(ctx, fsys, f.Name)
		if err != nil {
			return false, err
		}
		theirs, err := sumOf(ctx, c.fsys, f.Name)
		if err != nil {
			return false, err
		}
		if ours == nil || theirs == nil {
			continue
		} else if *ours != *theirs {
			return false, nil
		}
		same = true
	}
	return same, nil
}
