// Package sweep is the one way in which a store's garbage is deleted, by retention and
// by gc. Package history says what is garbage.
//
// Every delete follows a check of the epoch, so a writer that has been replaced deletes
// nothing that it found afterwards. A store's files go in [Stages], after each of which
// the store is sound. Before SSTs go, [Sweeper.Confirm] lists again what could name them.
//
// A request that has passed its check can still land late. The floor and the pins make
// that harmless; this package cannot.
package sweep

import (
	"context"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// A Stage is a part of a store's garbage that is deleted together.
type Stage int

// The stages, in the order of a store that pins its SSTs. SSTs must stay the last:
// gc sizes an array by it.
const (
	// LostAttempts go while the lineage that shows them to be lost is still there.
	LostAttempts Stage = iota
	// Snapshots go before changelogs, so that a sweep that is cut short leaves none unusable.
	Snapshots
	Changelogs
	Pins
	// Spares are the [layout.Spare] files that the replacement of an SST has left, and not
	// those of role [history.Spare]. Alone, one would pass for an unfinished heal.
	Spares
	SSTs
)

// Stages returns the order in which a store's garbage is deleted. Package retain does
// not call it: the steps of its pass keep the order of a store that pins its SSTs.
func Stages(rules history.Rules) []Stage {
	if rules.PinsSSTs { // a new snapshot can reuse those of any zip that is still stored
		return []Stage{LostAttempts, Snapshots, Changelogs, Pins, Spares, SSTs}
	}
	// Once their zips have gone, Spark's SSTs would pass for uploads in progress.
	return []Stage{Spares, SSTs, LostAttempts, Snapshots, Changelogs, Pins}
}

// StageOf returns the stage in which an item of garbage goes.
func StageOf(item history.Item) Stage {
	switch {
	case item.IsSST():
		return SSTs
	case item.Kind == layout.Pin:
		return Pins
	case item.Role == history.LostAttempt:
		return LostAttempts
	case item.Kind.IsSnapshot():
		return Snapshots
	}
	return Changelogs
}

// A Sweeper deletes files for one pass, and remembers which.
type Sweeper struct {
	// FS is the bare storage.
	FS *vfs.FS
	// Epoch is the one in which the garbage was found. A later one stops the sweep.
	Epoch fence.Epoch
	// Check, if it is set, is asked whenever the epoch is, and before it.
	Check func(context.Context) error
	// MaxDeletes bounds the whole pass, and PerCheck the files that go between two checks.
	MaxDeletes, PerCheck int

	deleted map[string]bool
}

// Deleted returns how many files have gone.
func (s *Sweeper) Deleted() int { return len(s.deleted) }

// HasDeleted reports whether a file is one of them.
func (s *Sweeper) HasDeleted(name string) bool { return s.deleted[name] }

// Spent reports whether MaxDeletes is reached, so that garbage may have been left.
func (s *Sweeper) Spent() bool { return s.Deleted() >= s.MaxDeletes }

// Delete removes files, as far as MaxDeletes allows. through is FS, or a layer over it that takes sidecars along.
func (s *Sweeper) Delete(ctx context.Context, through *vfs.FS, names []string) error {
	return s.delete(ctx, through, names, s.PerCheck)
}

// DeleteInOrder removes one file at a time, as for a log that must never have a gap.
func (s *Sweeper) DeleteInOrder(ctx context.Context, names []string) error {
	return s.delete(ctx, s.FS, names, 1)
}

func (s *Sweeper) delete(ctx context.Context, through *vfs.FS, names []string, perRequest int) error {
	if s.deleted == nil {
		s.deleted = map[string]bool{}
	}
	names = names[:min(len(names), s.MaxDeletes-s.Deleted())]
	for share := range slices.Chunk(names, s.PerCheck) {
		if err := s.MayProceed(ctx); err != nil {
			return err
		}
		for request := range slices.Chunk(share, perRequest) {
			if err := through.Remove(ctx, request...); err != nil {
				return err
			}
			for _, name := range request {
				s.deleted[name] = true
			}
		}
	}
	return nil
}

// MayProceed makes the checks that come before each delete.
func (s *Sweeper) MayProceed(ctx context.Context) error {
	if s.Check != nil {
		if err := s.Check(ctx); err != nil {
			return err
		}
	}
	return s.Epoch.Check(ctx, s.FS)
}

// A MovedError names a snapshot or a pin that has come or gone. It matches vfs.ErrChanged.
type MovedError struct {
	Name string
	New  bool
}

func (e *MovedError) Error() string {
	if e.New {
		return fmt.Sprintf("%s is new, so a snapshot is being taken", e.Name)
	}
	return fmt.Sprintf("%s has gone, so something else is at work", e.Name)
}

// Is reports whether target is vfs.ErrChanged.
func (e *MovedError) Is(target error) bool { return target == vfs.ErrChanged }

// Confirm lists a folder again, and returns a [MovedError] unless its snapshots or pins
// are those of an earlier listing, less what this sweeper has deleted.
//
// An SST is pinned until its zip is there. So if the pins are listed after the SSTs, and
// the snapshots after the pins, one of the two shows any use of it. A snapshot of any
// kind counts, since it may have let a zip expire that neither listing shows.
func (s *Sweeper) Confirm(ctx context.Context, before *history.Listing) error {
	now, err := storedir.List(ctx, stored.Files{Bare: s.FS}, before.Dir)
	if err != nil {
		return err
	}
	for _, file := range slices.Concat(now.Files, before.InFolder()) {
		if !file.Kind.IsSnapshot() && file.Kind != layout.Pin {
			continue
		}
		name := file.In(before.Dir)
		if expected := before.Has(file) && !s.deleted[name]; now.Has(file) != expected {
			return &MovedError{Name: name, New: !expected}
		}
	}
	return nil
}
