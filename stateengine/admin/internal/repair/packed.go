package repair

import (
	"context"
	"maps"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// In the packed layout, a commit that a repair leaves behind may still hold what the stores
// load from, and a part cannot be moved alone. The other steps quarantine a part by the name
// that the model has for it, which no stored file has. This file turns that into files.

// loadsFrom returns the batches whose commits hold any part that the batches which stay need.
func (p *planner) loadsFrom() map[int64]bool {
	if p.commitsInUse != nil {
		return p.commitsInUse
	}
	p.commitsInUse = map[int64]bool{}
	for _, store := range p.verdict.Stores {
		if store.Versions[p.last+1] == nil { // a repartition has dropped it
			continue
		}
		base := p.baseOf(store)
		for _, f := range store.Files {
			onRoute := f.Version > base || (f.Version == base && f.Kind.IsSnapshot())
			if f.Part && f.Committed && !f.Bad && onRoute {
				p.commitsInUse[f.Version-1] = true
			}
		}
	}
	return p.commitsInUse
}

// leaveBehind ends the errors of a log entry from before the first batch. It is quarantined,
// unless it is a commit whose parts are sound and needed: below the floor, only those count.
func (p *planner) leaveBehind(entry string) {
	if dir, batch, _ := layout.ParseEntry(entry); dir == layout.Commits && p.loadsFrom()[batch] {
		p.resolved[entry] = true
	} else {
		p.quarantine[entry] = true
	}
}

// oldestCommit returns the oldest batch whose commit stays. Packed ones stay as far back as
// they lead on without a break, since they hold the stores' bases and spares:
//
//	commits   3 4 5 6 7 8     5 is damaged, and the first batch is 8
//	stay            6 7 8
func (p *planner) oldestCommit() (oldest int64) {
	if !p.inv.Rules.Packs {
		return p.first
	}
	for f, number := range entryErrors(p.verdict) {
		if number < p.first && path.Dir(f.Path) == layout.Commits && p.quarantine[f.Path] {
			oldest = max(oldest, number+1)
		}
	}
	for batch := range p.loadsFrom() {
		oldest = min(oldest, batch)
	}
	return oldest
}

// losesEarlierParts reports whether the plan takes a commit that a store's older files lead on through.
func (p *planner) losesEarlierParts(store *verify.Store) bool {
	return slices.ContainsFunc(store.Files, func(f *verify.File) bool {
		return f.Part && f.Version <= p.last+1 && p.quarantine[layout.CommitOf(f.Version)]
	})
}

func (p *planner) commitStays(version int64) bool {
	return p.inv.PackedCommit(version) != nil && !p.quarantine[layout.CommitOf(version)]
}

// repackCommits writes again each commit that stays, and has a part or some bytes that must not.
func (p *planner) repackCommits(ctx context.Context) error {
	goes, versions := map[string]bool{}, map[int64]bool{}
	for _, store := range p.verdict.Stores {
		stranded := store.StrandedPart(p.baseOf(store), p.commitStays)
		for _, f := range store.Files {
			isInTheWay := f.Bad || f == stranded // any other that is only too old can stay
			if f.Part && isInTheWay && p.quarantine[f.Name] {
				goes[f.Name], versions[f.Version] = true, true
			}
		}
	}
	for _, f := range p.verdict.Findings {
		if _, batch, _ := layout.ParseEntry(f.Path); f.Fix == verify.Repack {
			versions[batch+1] = true
		}
	}
	for _, version := range slices.Sorted(maps.Keys(versions)) {
		name, commit := layout.CommitOf(version), p.inv.PackedCommit(version)
		if p.quarantine[name] {
			continue
		}
		p.resolved[name] = true
		p.note("Writes commits again without their damaged parts. The other stores' parts stay as they are.")
		if p.trial {
			p.put = append(p.put, journal.File{Name: name})
			continue
		}
		listed, _ := p.inv.File(name)
		file, err := journal.Repack(ctx, p.FS, commit, listed.Size, func(id layout.StoreID, kind layout.Kind) bool {
			return goes[layout.File{Version: version, ID: commit.Pack.ID, Kind: kind}.In(id.String())]
		})
		if err != nil {
			return err
		}
		p.put = append(p.put, file)
	}
	return nil
}
