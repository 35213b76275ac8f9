package repair

import (
	"cmp"
	"math"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// storeErrors returns a store's errors, up to the last batch, that no simple fix ends.
func (p *planner) storeErrors(store *verify.Store) []verify.Finding {
	return slices.DeleteFunc(slices.Clone(store.Findings), func(f verify.Finding) bool {
		return f.Severity != verify.Error || f.Fix != verify.NoFix || f.Version == 0 || f.Version > p.last+1 || f.AsWritten
	})
}

// costsHistory reports whether an error can only be left behind, with the batches before it.
func costsHistory(store *verify.Store, f verify.Finding) bool {
	file, versioned := layout.ParseFile(path.Base(f.Path))
	isChangelog := versioned && !file.Kind.IsSnapshot()
	v := store.Versions[f.Version]
	return isChangelog || v == nil || !v.Loads
}

// firstWithSoundState returns the oldest batch that the stores' damage lets stay.
func (p *planner) firstWithSoundState() (first int64) {
	for _, store := range p.verdict.Stores {
		oldestDamaged := int64(math.MaxInt64)
		for _, f := range p.storeErrors(store) {
			oldestDamaged = min(oldestDamaged, store.OldestHarmedBy(f))
			if costsHistory(store, f) {
				first = max(first, f.Version)
			}
		}
		for _, number := range p.timeline.finished {
			if number+1 >= oldestDamaged && number < p.last && store.Unloadable(number) {
				first = max(first, number+1)
			}
		}
	}
	return first
}

// repairStore quarantines what is bad, too new or too old, and rebuilds what Spark would miss.
func (p *planner) repairStore(store *verify.Store) {
	earlier := len(p.details.Rebuild)
	var keepFrom int64
	isBroken := slices.ContainsFunc(p.storeErrors(store), func(f verify.Finding) bool { return costsHistory(store, f) })
	if isBroken || p.losesEarlierParts(store) {
		keepFrom = p.baseOf(store)
	}
	for _, f := range store.History.Files {
		if f.Version < keepFrom || (p.dropLater && f.Version > p.last+1) {
			p.quarantine[f.In(store.Dir)] = true
		}
	}
	for _, f := range store.Files {
		if f.Bad && !p.quarantine[f.Name] {
			p.quarantine[f.Name] = true
			p.replaceFile(store, f.File)
		}
	}
	for _, f := range store.Findings {
		missingOrSST := f.Code == verify.Missing || layout.IsSST(path.Base(f.Path))
		if !missingOrSST || f.Version == 0 || f.Severity == verify.Info {
			continue
		}
		p.quarantine[f.Path] = true // and so its sidecars, which are all that is left of a missing file
		file, _ := layout.ParseFile(path.Base(f.Path))
		if file.Kind.IsSnapshot() && file.Version > keepFrom && file.Version <= p.last+1 {
			p.replaceFile(store, file)
		}
	}
	slices.SortFunc(p.details.Rebuild[earlier:], func(a, b layout.Ref) int { return cmp.Compare(a.Version, b.Version) })
}

// baseOf returns the version of the snapshot that the first batch loads from, or 0.
func (p *planner) baseOf(store *verify.Store) int64 {
	return cmp.Or(store.Versions[p.first+1], &verify.Version{}).Snapshot.Version
}

// replaceFile has a lost file rebuilt if it is a snapshot that is needed: in checkpoint
// format v2, Spark looks for none older than the one that a lineage starts at.
func (p *planner) replaceFile(store *verify.Store, lost layout.File) {
	v := store.Versions[lost.Version]
	staysInHistory := store.History.IsCommitted(lost) && lost.Version <= p.last+1
	fallsBack := p.inv.Rules.KeepsSpare || lost.ID == ""
	startsNoLineage := lost.Version == p.last+1 || lost.Version < p.baseOf(store)
	newBase, wasBase := p.successorOfBase(store, lost)
	switch {
	case !lost.Kind.IsSnapshot() || !staysInHistory || v == nil || !v.Replays:
		p.note("Sets aside damaged files that no remaining batch needs.")
	case wasBase:
		p.rebuild(newBase)
	case fallsBack || startsNoLineage:
		p.note("Sets aside damaged snapshots. Older files and the changelogs give exactly the same state.")
	default:
		p.rebuild(layout.Ref{Store: store.ID, Version: lost.Version, ID: lost.ID, RowChecksums: store.RowChecksums, NoCommas: store.NoCommas})
	}
}

// successorOfBase returns the version that needs a snapshot, if retention may have counted on a lost
// one. Fencing does not stop the deletes that a stalled writer has sent, so the files that stand in
// for the lost snapshot may yet go. With the floor at batch 12, which has version 13:
//
//	snapshots    9     11 (lost)     15
//	changelogs   10 11     12 13 14 15
//	may yet go   9 10 11             so version 13 gets a snapshot
func (p *planner) successorOfBase(store *verify.Store, lost layout.File) (ref layout.Ref, needed bool) {
	if !p.inv.Rules.Fenced || p.inv.Floor == 0 || lost.Version > p.inv.Floor+1 {
		return ref, false
	}
	ref, found := store.OldestLoadable(max(p.first, p.inv.Floor) + 1)
	return ref, found && ref.Version <= p.last+1 && store.Versions[ref.Version].Snapshot.Version < lost.Version
}

func (p *planner) rebuild(ref layout.Ref) {
	p.details.Format = snapwrite.FormatOf(p.inv, p.inv.At(p.last), p.Engine)
	if name := p.details.Format.Name(ref); !slices.Contains(p.build, name) {
		p.details.Rebuild, p.build = append(p.details.Rebuild, ref), append(p.build, name)
	}
	p.note("Rebuilds snapshots, exactly, from older files and the changelogs.")
}

// dropSSTs quarantines the SSTs that only the zips which go have named, and all
// of a store that only later batches had.
func (p *planner) dropSSTs(store *verify.Store) {
	roots := store.Roots(func(name string) bool { return p.quarantine[name] })
	// Only the pin of a version that may stay holds anything: a writer that has checked
	// its epoch is not stopped from publishing that zip, nor the commit of the next batch.
	newest := p.last + 1
	if !p.dropLater {
		newest++
	}
	roots.Pins = slices.DeleteFunc(slices.Clone(roots.Pins), func(pin layout.File) bool { return pin.Version > newest })
	items, _ := store.History.Classify(history.Window{}, roots)
	stays := func(f layout.File) bool { return !p.quarantine[f.In(store.Dir)] }
	allGoes := p.dropLater && len(store.Files) == 0 && !slices.ContainsFunc(store.History.Files, stays)
	for _, item := range items {
		if item.IsSST() && (allGoes || item.Role == history.Expired) {
			p.quarantine[item.Name] = true
		}
	}
}
