package history

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// A Listing is the versioned files in a store's folder, or the pins in its folder of pins.
type Listing struct {
	Dir   string
	Files []layout.File // by ascending version
	// Vanished are the files that are gone, and have left a sidecar or parity.
	Vanished []layout.File

	sizes map[layout.File]int64
	kinds map[layout.Kind]bool
	parts map[layout.File]bool
	// unread says why the commit of a version gave no parts.
	unread map[int64]error
}

// NewListing takes the sizes of a folder's files by name, and ignores the names that mean nothing there.
func NewListing(dir string, sizes map[string]int64) *Listing {
	l := &Listing{Dir: dir, sizes: map[layout.File]int64{}, kinds: map[layout.Kind]bool{}}
	holdsPins := layout.IsUnder(dir, layout.Private)
	for name, size := range sizes {
		data := layout.DataOf(name)
		file, ok := layout.ParseFile(data)
		if !ok || (file.Kind == layout.Pin) != holdsPins {
			continue
		}
		if data == path.Base(name) {
			l.Files = append(l.Files, file)
			l.sizes[file], l.kinds[file.Kind] = size, true
		} else {
			l.Vanished = append(l.Vanished, file)
		}
	}
	l.Vanished = slices.DeleteFunc(l.Vanished, l.Has)
	slices.SortFunc(l.Files, compareFiles)
	slices.SortFunc(l.Vanished, compareFiles)
	l.Vanished = slices.Compact(l.Vanished)
	return l
}

func compareFiles(a, b layout.File) int {
	return cmp.Or(cmp.Compare(a.Version, b.Version), cmp.Compare(a.ID, b.ID), cmp.Compare(a.Kind, b.Kind))
}

// Has reports whether a file was listed.
func (l *Listing) Has(file layout.File) bool {
	_, listed := l.sizes[file]
	return listed
}

// HasKind reports whether any file of a kind was listed.
func (l *Listing) HasKind(kind layout.Kind) bool { return l.kinds[kind] }

// At returns the files of a version, of every attempt.
func (l *Listing) At(version int64) []layout.File {
	from, _ := slices.BinarySearchFunc(l.Files, layout.File{Version: version}, compareFiles)
	to := from
	for to < len(l.Files) && l.Files[to].Version == version {
		to++
	}
	return l.Files[from:to:to]
}

// Oldest returns the lowest version that has a file, or math.MaxInt64.
func (l *Listing) Oldest() int64 {
	if len(l.Files) == 0 {
		return math.MaxInt64
	}
	return l.Files[0].Version
}

// SnapshotVersions returns the versions at which any attempt has a snapshot, ascending.
func (l *Listing) SnapshotVersions() []int64 {
	var versions []int64
	for _, file := range l.Files {
		if file.Kind.IsSnapshot() {
			versions = append(versions, file.Version)
		}
	}
	return slices.Compact(versions)
}

// Snapshots returns the snapshots of an attempt, with the preferred kind first.
func (l *Listing) Snapshots(of Attempt, preferred layout.Kind) []layout.File {
	var found []layout.File
	for _, kind := range []layout.Kind{preferred, layout.Zip, layout.Hfsnap, layout.Snapshot} {
		if file := fileOf(of, kind); l.Has(file) && !slices.Contains(found, file) {
			found = append(found, file)
		}
	}
	return found
}

// Changelog returns the changelog or delta of an attempt. A missing one is
// corrupt, and is named as the store's other files suggest.
func (l *Listing) Changelog(of Attempt) (layout.File, error) {
	for _, kind := range []layout.Kind{layout.Delta, layout.Changelog} {
		if file := fileOf(of, kind); l.Has(file) {
			return file, nil
		}
	}
	file := fileOf(of, layout.Changelog)
	switch {
	case IsPacked(of):
		return file, cmp.Or(l.unread[of.Version], l.lostPart(of))
	case l.kinds[layout.Changelog]:
	case l.kinds[layout.Delta] || l.kinds[layout.Snapshot]:
		file.Kind = layout.Delta
	case l.kinds[layout.Zip] && of.ID == "":
		// Without changelog checkpointing, every version is a zip.
		file.Kind = layout.Zip
		if l.Has(file) {
			return file, l.corruptf(file, "the store has no changelogs to rebuild it from")
		}
	}
	return file, l.corruptf(file, "the file is missing")
}

func (l *Listing) hasChangelog(of Attempt) bool {
	return l.Has(fileOf(of, layout.Changelog)) || l.Has(fileOf(of, layout.Delta))
}

func (l *Listing) hasFiles(of Attempt) bool {
	return slices.ContainsFunc(l.At(of.Version), func(f layout.File) bool { return f.ID == of.ID })
}

func (l *Listing) corruptf(file layout.File, reason string, args ...any) *vfs.CorruptError {
	return &vfs.CorruptError{Name: file.In(l.Dir), Reason: fmt.Sprintf(reason, args...)}
}

func fileOf(a Attempt, kind layout.Kind) layout.File {
	return layout.File{Version: a.Version, ID: a.ID, Kind: kind}
}
