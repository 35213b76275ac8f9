package verify

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// A listing is not one moment, and retention deletes beside it. So an error stands
// only once a second inventory has shown it again:
//
//	first inventory   lists commits/7; retention then deletes it, and 8.changelog
//	                  "8.changelog is missing"
//	second inventory  has neither, and no error: it was no damage

// maxRelistings bounds how often verify lists the folder to confirm a finding.
const maxRelistings = 8

const keptChanging = "the checkpoint kept changing under each further look"

// confirmedView returns a view whose errors are not those of a moment.
func (r *run) confirmedView(ctx context.Context) (*view, error) {
	inv, err := inventory.Take(ctx, r.fsys)
	if err != nil {
		return nil, err
	}
	v := r.judge(ctx, inv)
	r.newest = v
	var earlier []Finding
	for listings := 1; !confirmed(v.doubts(), earlier); listings++ {
		if listings == maxRelistings {
			withdrawUnconfirmed(v.findings, earlier, keptChanging)
			withdrawUnconfirmed(v.halfEdits, earlier, keptChanging)
			break
		}
		earlier = v.doubts()
		if v, err = r.relist(ctx, v, false); err != nil {
			return nil, err
		}
	}
	return v, nil
}

// confirmedStore checks a store until two views agree on its errors.
func (r *run) confirmedStore(ctx context.Context, id layout.StoreID, schemaProven bool) *Store {
	s := r.newStore(r.newestView(), id, newMemory())
	var earlier []Finding
	for listings := 1; ; listings++ {
		s.schemaProven = schemaProven
		s.check(ctx)
		now := doubts(s.Findings)
		if confirmed(now, earlier) || ctx.Err() != nil {
			break
		}
		if listings == maxRelistings {
			withdrawUnconfirmed(s.Findings, earlier, keptChanging)
			break
		}
		sawChange := slices.ContainsFunc(now, func(f Finding) bool { return f.vanished })
		next, err := r.relist(ctx, s.view, sawChange)
		if err != nil {
			withdrawUnconfirmed(s.Findings, earlier, "a second look failed: "+err.Error())
			break
		}
		if next == s.view { // nothing has changed, so the errors stand
			break
		}
		s, earlier = r.newStore(next, id, s.remember()), now
	}
	s.forget()
	return s
}

// relist returns a view that is newer than old, or old if the files have not
// changed. Unless insist is set, one such answer holds for the rest of the run.
func (r *run) relist(ctx context.Context, old *view, insist bool) (*view, error) {
	r.relisting.Lock()
	defer r.relisting.Unlock()
	if r.newest != old || (r.unchanged && !insist) {
		return r.newest, nil
	}
	inv, err := inventory.Take(ctx, r.fsys)
	if err != nil {
		return nil, err
	}
	sameEntries := len(inv.Offsets) == len(old.taken.Offsets) && len(inv.Commits) == len(old.taken.Commits)
	r.unchanged = sameEntries && slices.Equal(inv.Files, old.Files)
	if !r.unchanged {
		r.newest = r.judge(ctx, inv)
	}
	return r.newest, nil
}

func (r *run) newestView() *view {
	r.relisting.Lock()
	defer r.relisting.Unlock()
	return r.newest
}

func (v *view) doubts() []Finding { return doubts(slices.Concat(v.findings, v.halfEdits)) }

// doubts returns the findings that a running query could have caused.
func doubts(findings []Finding) []Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Severity != Error && !f.vanished })
}

// confirmed reports whether an earlier view had each of the doubts too. A file
// that vanished twice is only retention going on.
func confirmed(now, earlier []Finding) bool {
	return !slices.ContainsFunc(now, func(f Finding) bool { return f.vanished || !among(f, earlier) })
}

func among(f Finding, findings []Finding) bool {
	return slices.ContainsFunc(findings, func(other Finding) bool { return other.Path == f.Path && other.Code == f.Code })
}

// withdrawUnconfirmed turns the errors that no second view confirmed into failures to look.
func withdrawUnconfirmed(findings, earlier []Finding, why string) {
	for i, f := range findings {
		if f.Severity == Error && !among(f, earlier) {
			findings[i] = newFinding(Warning, Unreadable, f.Path, "it seemed damaged (%s), and %s", f.Message, why)
			findings[i].cause = vfs.ErrChanged
		}
	}
}

// forget drops what only the check needed, so that memory does not grow with the stores.
func (s *Store) forget() {
	s.memory, s.view = memory{}, nil
	for _, f := range s.Files {
		f.header.Lineage, f.zip = nil, nil
	}
}
