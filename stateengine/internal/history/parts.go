package history

import (
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// In the packed layout a changelog, and a small snapshot, is a part of its batch's commit.
// The model takes a part for a file, under the name that it would have in the store's folder:
//
//	commits/7, attempt e    a part for the store      8_e.changelog
//	                        and a snapshot            8_e.hfsnap
//	commits/8, attempt f    nothing for the store     9_f.changelog, of no bytes
//
// So routes, windows and roles are the same in both layouts. Only a part cannot be
// deleted or moved alone: it goes with its commit, once no store needs that.

// IsPacked reports whether an attempt lies in the commit of its batch.
func IsPacked(a Attempt) bool { return a.Digest == layout.Packed }

// IsUntouched reports whether a step of a route is known to have no records.
func (s Step) IsUntouched() bool { return s.Digest == layout.Packed && s.Size == 0 }

// A Packed is one store's share of a commit.
type Packed struct {
	Attempt
	pack.Slot
}

// AddParts adds the parts of some commits to the listing.
func (l *Listing) AddParts(commits ...Packed) {
	if l.parts == nil {
		l.parts = map[layout.File]bool{}
	}
	add := func(file layout.File, size int64) {
		if !l.Has(file) {
			l.Files = append(l.Files, file)
			l.sizes[file], l.kinds[file.Kind], l.parts[file] = size, true, true
		}
	}
	for _, c := range commits {
		if c.Place == pack.InCommit {
			add(fileOf(c.Attempt, layout.Changelog), c.Changelog.Size)
		}
		if c.Snapshot.Size > 0 {
			add(fileOf(c.Attempt, layout.Hfsnap), c.Snapshot.Size)
		}
	}
	slices.SortFunc(l.Files, compareFiles)
}

// AddUnread records why the commit of a version could not be read. That is then
// the error of [Listing.Changelog].
func (l *Listing) AddUnread(version int64, cause error) {
	if l.unread == nil {
		l.unread = map[int64]error{}
	}
	l.unread[version] = cause
}

// IsPart reports whether one of Files lies in a commit, and not in the folder.
func (l *Listing) IsPart(file layout.File) bool { return l.parts[file] }

// InFolder returns Files without the parts.
func (l *Listing) InFolder() []layout.File { return slices.DeleteFunc(slices.Clone(l.Files), l.IsPart) }

// Size returns that of a file or a part.
func (l *Listing) Size(file layout.File) int64 { return l.sizes[file] }

func (l *Listing) lostPart(of Attempt) error {
	return &vfs.CorruptError{Name: layout.CommitOf(of.Version), Reason: "it lacks the changes of " + l.Dir}
}
