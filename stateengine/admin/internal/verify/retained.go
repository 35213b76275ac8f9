package verify

import (
	"cmp"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A retainedVersion is a version of a store that a retained batch committed, as that batch describes it.
type retainedVersion struct {
	layout.Ref
	known bool // false if the commit that has its id is damaged
	store *inventory.Store
	// partitions is the count that placed its keys, or 0 if that is not known.
	partitions int
	strict     bool // the query records that it hashes whole keys
	rewritten  bool // the batch may have snapshots alone, as a repartition has
	// deletesChecked says that the writer let a key that breaks the declaration be
	// deleted only where the store had that row. Such a delete is the cure, and no fault.
	deletesChecked bool
}

// retainedVersions returns the versions of a store that the finished batches committed.
func (v *view) retainedVersions(id layout.StoreID) (versions []retainedVersion) {
	for _, b := range v.batches {
		store := b.store(id)
		if store == nil || id.Partition >= v.partitionsOf(b, store) {
			continue
		}
		r := retainedVersion{
			Ref:   layout.Ref{Store: id, Version: b.Number + 1, RowChecksums: b.RowChecksums, NoCommas: b.NoCommas},
			known: !v.formatV2, store: store, partitions: b.partitions, rewritten: b.rewritten,
			strict: v.Rules.Catalog || (b.Offsets != nil && b.Offsets.Conf[batchlog.ConfStrictDistribution] == "true"),
		}
		commitHasIDs := b.FormatV2 && !v.lacksCommit(b)
		if id.Partition < len(store.Refs) && (commitHasIDs || !v.formatV2) {
			r.Ref, r.known = store.Refs[id.Partition], true
		}
		// Commits have had a history for as long as every change has been checked.
		r.deletesChecked = b.Commit != nil && b.Commit.Holdfast != nil && b.Commit.Holdfast.History != ""
		if b.Offsets == nil && !v.Rules.Catalog {
			r.partitions = 0
		}
		versions = append(versions, r)
	}
	return versions
}

func (v *view) partitionsOf(b *batch, store *inventory.Store) int {
	if store.Partitions == b.Partitions && !v.Rules.Catalog {
		return b.partitions
	}
	return store.Partitions
}

// describe returns the nearest retained batch's description of a version.
func (s *Store) describe(version int64) retainedVersion {
	if len(s.retained) == 0 {
		return retainedVersion{}
	}
	i, exact := slices.BinarySearchFunc(s.retained, version, func(r retainedVersion, v int64) int { return cmp.Compare(r.Version, v) })
	r := s.retained[min(i, len(s.retained)-1)]
	if !exact && (version > r.Version || s.rewrittenWithin(version, r.Version)) {
		r.partitions = 0     // another count may have placed these keys
		if s.rules.Catalog { // and another schema have shaped them
			r.store = nil
		}
	}
	return r
}

// rewrittenWithin reports whether a version in (from, to] has a snapshot and no
// changelog, or nothing.
func (s *Store) rewrittenWithin(from, to int64) bool {
	since, logged := s.loggedSince[to]
	return from < to && (!logged || since > from+1)
}

func loggedSince(listing *history.Listing) map[int64]int64 {
	since := map[int64]int64{}
	for _, f := range listing.Files {
		if !f.Kind.IsSnapshot() {
			since[f.Version] = cmp.Or(since[f.Version-1], f.Version)
		}
	}
	return since
}

// familiesAt returns the ids of the column families, as the commit or the
// snapshots on either side of a version give them.
func (s *Store) familiesAt(version int64) map[string]int16 {
	if r := s.describe(version); r.Version == version && len(r.Families) > 0 {
		return r.Families
	}
	if commit := s.view.PackedCommit(version); commit != nil { // where no snapshot marks a change of them
		return commit.FamiliesOf(s.ID)
	}
	var found map[string]int16
	for _, f := range s.Files {
		namesFamilies := f.Kind.IsSnapshot() && f.content != nil && len(f.Meta.Families) > 0
		if namesFamilies && (found == nil || f.Version <= version) {
			found = f.Meta.Families
		}
	}
	return found
}

// latest returns the store as its newest retained batch describes it, or nothing if no batch has it.
func (s *Store) latest() *inventory.Store {
	if len(s.retained) == 0 {
		return &inventory.Store{}
	}
	return s.retained[len(s.retained)-1].store
}
