package verify

import (
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// filesAtOnce is how many files of one store are read at a time.
const filesAtOnce = 4

// A Store is the verdict on one partition of one store.
type Store struct {
	ID           layout.StoreID
	Dir          string
	RowChecksums bool
	NoCommas     bool
	// History is the model of the store, with all that its changelogs could tell.
	History *history.Store
	// Pins is the listing of its pins, from the same look.
	Pins *history.Listing
	// Files has the changelogs and snapshots, by ascending version.
	Files []*File
	// Versions has each version of the committed history that is retained, or has a file.
	Versions map[int64]*Version
	Findings []Finding

	run     *run
	view    *view
	rules   history.Rules
	listing *history.Listing
	// loggedSince has, for each version with a changelog, the oldest from which all up to it have one.
	loggedSince map[int64]int64
	files       map[layout.File]*File
	versions    []*Version // ascending
	roots       history.Roots

	retained []retainedVersion
	// required are the retained versions since the partition count last changed. Earlier ones need not load.
	required []retainedVersion
	// contradicted are the batches whose log entries this store's files contradict.
	contradicted []int64
	// fitsSchema says that some file's rows do, and blamesSchema that none of several do.
	// schemaProven says that another partition's do, so that the files are at fault.
	fitsSchema, blamesSchema, schemaProven bool
	memory
}

// memory is what a second look at a store need not read again.
type memory struct {
	mu      *sync.Mutex
	tables  map[tableKey]*table
	replays map[[2]string]rowDigest // by the names of the first and last file
	sound   map[string]*content
}

func newMemory() memory {
	return memory{new(sync.Mutex), map[tableKey]*table{}, map[[2]string]rowDigest{}, map[string]*content{}}
}

// A Version is one version of a store's committed history, with the verdicts on its files.
type Version struct {
	history.Attempt
	history.Outcome
	Changelog *File // nil if there is none
	Snapshots []*File
}

func (r *run) newStore(v *view, id layout.StoreID, remembered memory) *Store {
	s := &Store{
		ID: id, Dir: id.String(), Pins: v.Listing(layout.Pins(id.String())), Versions: map[int64]*Version{},
		run: r, view: v, rules: v.Rules, retained: v.retainedVersions(id), roots: v.Roots(id),
		files: map[layout.File]*File{}, memory: remembered,
	}
	if i := slices.IndexFunc(s.retained, func(r retainedVersion) bool { return r.Version > v.recounted }); i >= 0 {
		s.required = s.retained[i:]
	}
	s.RowChecksums = slices.ContainsFunc(s.retained, func(r retainedVersion) bool { return r.RowChecksums })
	s.NoCommas = slices.ContainsFunc(s.retained, func(r retainedVersion) bool { return r.NoCommas })
	return s
}

func (s *Store) readAll(ctx context.Context, snapshots bool) {
	var files []*File
	untouched := &content{selfChecked: true}
	for _, f := range s.Files {
		switch {
		case s.isUntouched(f):
			f.content = untouched
		case f.Kind.IsSnapshot() == snapshots:
			files = append(files, f)
		}
	}
	contents := make([]*content, 0, len(files))
	for c := range ordered.Map(ctx, files, filesAtOnce, func(ctx context.Context, f *File) (*content, error) {
		if c := s.sound[f.Name]; c != nil {
			return c, nil
		}
		return s.read(ctx, f), nil
	}) {
		contents = append(contents, c)
	}
	for i, f := range files {
		f.content = contents[i]
	}
}

// readPins reports no pin that is damaged or gone: no batch needs one, and the model then keeps every SST.
func (s *Store) readPins(ctx context.Context) {
	for _, pin := range s.Pins.Files {
		name := pin.In(s.Pins.Dir)
		ssts, err := storedir.ReadPin(ctx, s.run.fsys, name)
		if err == nil {
			s.roots.Named[pin] = ssts
		} else if !errors.Is(err, vfs.ErrCorrupt) && !stored.IsGone(err) {
			s.add(findingOf(name, err))
		}
	}
}

// isUsable reports whether a load could use a file. A changelog also needs the snapshot that
// it is applied to to name its column families, whose ids Spark records nowhere else.
func (s *Store) isUsable(file, onto layout.File) bool {
	f, base := s.files[file], s.files[onto]
	if f.Bad || s.rules.Catalog || !f.header.Typed {
		return !f.Bad
	} else if base == nil {
		return false
	}
	named := slices.Collect(maps.Values(base.Meta.Families))
	return !slices.ContainsFunc(f.familyIDs, func(id int16) bool { return !slices.Contains(named, id) })
}

func (s *Store) add(f Finding) {
	if s.isInCommit(f.Path) {
		part, _ := layout.ParseFile(path.Base(f.Path))
		f.InCommit, f.Version = true, part.Version
	}
	if !slices.ContainsFunc(s.Findings, f.repeats) {
		s.Findings = append(s.Findings, f)
	}
}

// remember keeps what was found sound and cannot change, for a second look.
func (s *Store) remember() memory {
	for _, f := range s.Files {
		if f.content == nil || !f.Committed || f.Bad {
			continue
		}
		if len(f.flaws)+len(f.sums.flaws) == 0 && f.sums.mismatch == "" {
			s.sound[f.Name] = f.content
		}
	}
	maps.DeleteFunc(s.tables, func(_ tableKey, t *table) bool { return t.fault != nil || len(t.flaws) > 0 })
	return s.memory
}

// File returns the verdict on one of the files in History's listing.
func (s *Store) File(file layout.File) *File { return s.files[file] }

// Roots returns what holds on to the store's SSTs, for [history.Store.Classify].
// removes is as in [history.Roots], and may be nil.
func (s *Store) Roots(removes func(name string) bool) history.Roots {
	roots := s.roots
	roots.Named, roots.Removes = maps.Clone(roots.Named), removes
	for _, f := range s.Files {
		// What a damaged zip seems to name may go with it, but cannot be all that it needs.
		inDoubt := f.fault != nil || (f.Bad && f.sums.mismatch != "")
		goes := removes != nil && removes(f.Name)
		if f.Kind == layout.Zip && (goes || !inDoubt) {
			roots.Named[f.File] = snapshot.StoredNames(f.Meta.SSTs)
		}
	}
	return roots
}

// Unloadable reports whether a retained batch needs a version that does not load.
func (s *Store) Unloadable(batch int64) bool {
	isRetained := s.describe(batch+1).Version == batch+1
	return (isRetained && !s.loads(batch+1)) || slices.Contains(s.contradicted, batch)
}

// OldestHarmedBy returns the oldest version whose file a finding spoils. An SST is
// reported once, for the newest snapshot that names it, and spoils the older ones too.
func (s *Store) OldestHarmedBy(finding Finding) int64 {
	for _, f := range s.Files {
		if f.Committed && f.content != nil && slices.ContainsFunc(f.tables, func(t *table) bool { return t.name == finding.Path }) {
			return min(f.Version, finding.Version)
		}
	}
	return finding.Version
}

// OldestLoadable returns the oldest version, from some version on, that must load and does.
func (s *Store) OldestLoadable(from int64) (ref layout.Ref, found bool) {
	for _, r := range s.required {
		if r.Version >= from && r.known && s.loads(r.Version) {
			return r.Ref, true
		}
	}
	return ref, false
}

func (s *Store) loads(version int64) bool {
	v := s.Versions[version]
	return v != nil && v.Loads
}
