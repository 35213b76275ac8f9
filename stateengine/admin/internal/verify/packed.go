package verify

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// This file has what the packed layout adds. A part is checked as the file that the model
// takes it for, under that name. [Finding.Publish] then names its commit.

// checkPackedCommits looks at the commits as wholes, with those below the floor, from which stores still load.
func (v *view) checkPackedCommits() {
	for _, e := range v.Commits {
		if e.Expired && e.Err != nil {
			v.add(findingOf(e.Name, e.Err))
		}
	}
	for _, commit := range v.PackedCommits() {
		file, _ := v.File(layout.CommitOf(commit.Pack.Version))
		if file.Size != commit.Pack.Size { // whatever that costs, the parts' own findings say
			wrongSize := newFinding(Error, Malformed, file.Name, "%d bytes stored, %d recorded", file.Size, commit.Pack.Size)
			v.halfEdits = append(v.halfEdits, wrongSize.fixedBy(Repack))
		}
	}
}

// findStrangers notes the commits below the floor that the next does not follow, unless they have a finding.
// That is no damage if no store needs one: a stalled writer's can land once retention has freed its name.
func (v *view) findStrangers(found []Finding) (findings []Finding) {
	for _, commit := range v.PackedCommits() {
		name, next := layout.CommitOf(commit.Pack.Version), v.PackedCommit(commit.Pack.Version+1)
		isStranger := commit.Holdfast.Batch < v.Floor && next != nil && next.Holdfast.Previous != commit.Digest
		isBlamed := func(f Finding) bool { return f.File() == name }
		if isStranger && !slices.ContainsFunc(found, isBlamed) {
			findings = append(findings, newFinding(Info, OtherAttempt, name, "it is not the commit that the next one follows, and no store needs it; harmless"))
		}
	}
	return findings
}

// readCommitsAhead fetches the small parts of all the stores, which each store would otherwise wait for in turn.
func (r *run) readCommitsAhead(ctx context.Context, v *view) {
	if commits := v.PackedCommits(); len(commits) > 0 && !r.Quick {
		r.raw.ReadAhead(ctx, commits[0].Pack.Version, commits[len(commits)-1].Pack.Version)
	}
}

// isUntouched reports whether the file stands for a batch that left the store alone.
func (s *Store) isUntouched(f *File) bool { return f.Part && s.listing.Size(f.File) == 0 }

// readPart is read for a part.
func (s *Store) readPart(ctx context.Context, f *File) *content {
	c := &content{selfChecked: true}
	var err error
	switch {
	case s.run.Quick:
		slot, _ := s.view.PackedCommit(f.Version).Pack.Slot(s.ID)
		commit, _ := s.view.File(layout.CommitOf(f.Version))
		part := *slot.Part(f.Kind)
		err = stored.CheckPart(part, max(0, min(part.Size, commit.Size-part.Offset)), part.Digest)
		c.Meta.Identity = &snapshot.Identity{} // which only a full check reads
	case f.Kind == layout.Hfsnap:
		err = s.scanRows(ctx, f, c)
	default:
		err = s.readChanges(ctx, f, c)
	}
	if _, inPart := errors.AsType[*stored.PartError](err); !inPart && errors.Is(err, vfs.ErrCorrupt) {
		err = fmt.Errorf("%w: %s", vfs.ErrChanged, err.Error()) // its head was sound a moment ago
	}
	c.fail(f.Name, err)
	return c
}

func (s *Store) readChanges(ctx context.Context, f *File, c *content) error {
	log, err := storedir.OpenLog(ctx, s.run.raw, s.Dir, f.step())
	if err != nil {
		return err
	}
	defer log.Close()
	c.header.Typed = log.Header().Typed
	check := s.newRowCheck(f.Version, c.header.Typed, s.familiesAt(f.Version), &c.rowFacts)
	return log.Each(func(record changelog.Record) error { return s.checkRecord(f, c, check, record) })
}

func (f *File) step() history.Step { return history.Step{File: f.File, Digest: f.attempt().Digest} }

// isInCommit reports whether a name is that of a part of this store, there or not.
func (s *Store) isInCommit(name string) bool {
	file, ok := layout.ParseFile(path.Base(name))
	if !ok || path.Dir(name) != s.Dir {
		return false
	}
	return s.listing.IsPart(file) || (file.Kind == layout.Changelog && s.isPacked(file.Version) && !s.listing.Has(file))
}

func (s *Store) isPacked(version int64) bool {
	v := s.Versions[version]
	return v != nil && history.IsPacked(v.Attempt)
}

// StrandedPart returns the store's newest changelog that a commit which does not stay cuts off from
// the version that the store starts at, or nil. Unless it is set aside, that gap passes for a loss.
//
//	version        17        18        19        20
//	its commit     stays     stays     goes      stays     the older two for another store
//	this store     spare     stranded            start
func (s *Store) StrandedPart(start int64, stays func(version int64) bool) *File {
	gap := start
	for gap > 0 && stays(gap) {
		gap--
	}
	for _, f := range slices.Backward(s.Files) {
		if f.Part && f.Kind == layout.Changelog && f.Version < gap && stays(f.Version) {
			return f
		}
	}
	return nil
}

// findingsOf returns the stores' findings for the verdict on the whole. There, a part that
// is missing with all of its commit is one fault of that commit, however many stores miss it.
func (v *view) findingsOf(stores []*Store) (findings []Finding) {
	ofCommits := map[string]Finding{}
	for _, s := range stores {
		for _, f := range s.Findings {
			if !f.InCommit || f.Code != Missing {
				findings = append(findings, f)
				continue
			}
			name := f.File()
			earlier, isKnown := ofCommits[name]
			switch commit := v.PackedCommit(f.Version); {
			case v.faulty(name):
			case isKnown && earlier.Cost != costsNothing: // it is harmless only if it is so to every store
			case commit == nil:
				ofCommits[name] = newFinding(Error, Missing, name, "the file is missing, and stores load from it").costing(f.Cost)
			case commit.Pack.ID != s.Versions[f.Version].ID:
				ofCommits[name] = newFinding(Error, WrongFile, name, "it is not the commit that the next one follows").costing(f.Cost)
			default:
				f.Message = "a repair or a copy has left them out, as damaged"
				findings = append(findings, f)
			}
		}
	}
	return slices.AppendSeq(findings, maps.Values(ofCommits))
}
