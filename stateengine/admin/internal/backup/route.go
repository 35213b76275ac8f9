package backup

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// A stateFile is a file of a store that a copy takes.
type stateFile struct {
	name   string
	size   int64
	sum    string // its checksum file, if a sound one goes along
	parity string // likewise
	// stampOnly says that it has no checksum file, so that verify has not asked its stamp.
	stampOnly bool
	// lineage is set for the newest changelog of one of Spark's in format v2. It
	// has the ancestors back to where the copy starts.
	lineage []history.Attempt
	// commit is set for a packed commit that is written again, without its flawed parts.
	commit *batchlog.Commit
	flawed map[string]bool
}

// A router picks the files of a batch, along the routes that the model finds round damage.
type router struct {
	Source
	flawed map[string]bool
	files  []stateFile
	// commits has the versions of which some part is taken.
	commits map[int64]bool
	// starts has the oldest version that is taken of each store.
	starts map[layout.StoreID]int64
}

func (c *copier) route(result *verify.Result, flawed map[string]bool) ([]stateFile, error) {
	r := &router{Source: Source{result.Inventory, c.Batch}, flawed: flawed, commits: map[int64]bool{}, starts: map[layout.StoreID]int64{}}
	verdicts := map[layout.StoreID]*verify.Store{}
	for _, s := range result.Stores {
		verdicts[s.ID] = s
	}
	for _, store := range r.Batch.Stores() {
		for _, ref := range store.Refs {
			s := cmp.Or(verdicts[ref.Store], &verify.Store{})
			if !r.addStore(s, ref) {
				cause := cmp.Or(verify.FirstDamage(damageUpTo(result, s, ref.Version)), stored.Corruptf(ref.Store.String(), "its files are missing"))
				return nil, fmt.Errorf("batch %d cannot be copied: %w", r.Batch.Number, cause)
			}
		}
	}
	if r.Batch.Rules().Packs {
		r.addCommits(result.Stores)
	}
	for _, f := range result.Inventory.Files {
		if f.Class == layout.ClassArchivedLog {
			r.add(f.Name, false)
		}
	}
	slices.SortFunc(r.files, func(a, b stateFile) int { return cmp.Compare(a.name, b.name) })
	return slices.CompactFunc(r.files, func(a, b stateFile) bool { return a.name == b.name }), nil
}

// damageUpTo returns a store's findings that can bear on a version, newest first.
func damageUpTo(result *verify.Result, s *verify.Store, version int64) []verify.Finding {
	findings := slices.DeleteFunc(slices.Clone(s.Findings), func(f verify.Finding) bool { return inventory.CoveredBy(f.Path).Version > version })
	slices.SortStableFunc(findings, func(a, b verify.Finding) int {
		return cmp.Compare(inventory.CoveredBy(b.Path).Version, inventory.CoveredBy(a.Path).Version)
	})
	// A part that is missing is the fault of its whole commit, of which the verdict says more.
	for i, f := range findings {
		blamesCommit := func(other verify.Finding) bool { return other.Path == f.File() && other.Severity == verify.Error }
		if at := slices.IndexFunc(result.Findings, blamesCommit); at >= 0 && f.InCommit && f.Code == verify.Missing {
			findings[i] = result.Findings[at]
		}
	}
	return findings
}

// addStore takes every usable file of the committed history, from where the routes
// to the batch's versions start. It returns false if one of those has no route.
func (r *router) addStore(s *verify.Store, ref layout.Ref) bool {
	head := s.Versions[ref.Version]
	if head == nil || head.ID != ref.ID || !head.Loads {
		return false
	}
	start := ref.Version
	for version := ref.Version; version >= r.Batch.OldestVersion() && s.Versions[version] != nil; version-- {
		from, ok := r.routeStart(s, version)
		if !ok {
			return false
		}
		start = min(start, from)
	}
	r.starts[ref.Store] = start
	var lineage []history.Attempt
	for version := start; version <= ref.Version; version++ {
		v := s.Versions[version]
		for _, f := range v.Snapshots {
			if r.isUsable(s, f) {
				r.addVersioned(f)
				for _, sst := range f.Meta.SSTs {
					r.add(sst.In(s.Dir), false)
				}
			}
		}
		if v.Changelog != nil && r.isUsable(s, v.Changelog) {
			r.addVersioned(v.Changelog)
			if v == head && ref.ID != "" && !r.Inventory.Rules.Digests {
				r.files[len(r.files)-1].lineage = lineage
			}
		}
		lineage = append(lineage, v.Attempt)
	}
	return true
}

// routeStart returns the oldest version that a version loads from, by files that can be copied.
func (r *router) routeStart(s *verify.Store, version int64) (int64, bool) {
	route, err := s.History.Route(version, history.Policy{MaxRepairReplay: math.MaxInt64}, func(snapshot layout.File, _ history.Attempt) error {
		if !r.isUsable(s, s.File(snapshot)) {
			return vfs.ErrCorrupt
		}
		return nil
	})
	isBroken := func(log history.Step) bool {
		return !r.isUsable(s, s.File(log.File)) || !s.Versions[log.Version].Replays
	}
	if err != nil || slices.ContainsFunc(route.Changelogs, isBroken) {
		return 0, false
	}
	return cmp.Or(route.Snapshot.Version, version-int64(len(route.Changelogs))+1), true
}

func (r *router) isUsable(s *verify.Store, f *verify.File) bool {
	isFlawed := func(sst snapshot.SST) bool { return r.flawed[sst.In(s.Dir)] }
	return !f.Bad && !r.flawed[f.Name] && !slices.ContainsFunc(f.Meta.SSTs, isFlawed)
}

func (r *router) addVersioned(f *verify.File) {
	if f.Part {
		r.commits[f.Version] = true
	} else {
		r.add(f.Name, f.Kind != layout.Zip && f.Kind != layout.Hfsnap)
	}
}

// add takes a file with its sidecar. For want of one, a file of records takes
// Hadoop's checksum, since some codecs have none of their own.
func (r *router) add(name string, records bool) {
	f, _ := r.Inventory.File(name)
	p := stateFile{name: name, size: f.Size, stampOnly: true}
	for _, beside := range layout.WithSidecars(name)[1:] {
		switch file, ok := r.Inventory.File(beside); {
		case !ok:
		case file.Class != layout.ClassParity:
			p.stampOnly = false
		case !r.flawed[beside]:
			p.parity = beside
		}
	}
	sums := []string{layout.Sidecar(name)}
	if records {
		sums = append(sums, layout.HadoopSidecar(name))
	}
	for _, sum := range sums {
		if _, ok := r.Inventory.File(sum); ok && !r.flawed[sum] && p.sum == "" {
			p.sum = sum
		}
	}
	r.files = append(r.files, p)
}
