package verify

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
)

// Every check of the checkpoint starts from this file: those of the logs and the small
// files from judge, those of one store from Store.check, and those of files that no batch
// needs from checkRest. The first two kinds call add, on the view or the store; the third
// returns its findings. A sink's log is checked apart, in sink.go.

// judge checks all of an inventory but its stores. A check adds its findings to
// the view, and a later one may ask whether a file is faulty already, so the order matters.
func (r *run) judge(ctx context.Context, inv *inventory.Inventory) *view {
	unfinished, guard := findUnfinished(ctx, r.fsys, inv)
	v := newView(inv, guard)
	v.findings = unfinished

	// The logs.
	v.checkOvertaken()
	v.checkFaults()
	v.checkMetadata()
	v.checkGaps()
	if v.Rules.Digests {
		v.checkChain()
	}
	if v.Rules.Fenced {
		v.checkKeptOffsets()
	}
	if v.Rules.Packs {
		v.checkPackedCommits()
	}
	if !v.Rules.Catalog {
		v.checkCounts()
	}
	if v.Rules.Connectors {
		v.checkSourceOffsets()
		v.checkWatermarks()
	}
	v.recounted = v.newestRecount()
	v.checkBatches()
	v.checkUncommitted()

	// What the newest batch needs beside its stores' files.
	if last := v.last(); last != nil {
		if !v.Rules.Catalog {
			v.checkOperators(last, r.Location)
			v.checkStateless(ctx, r.fsys, last)
		}
		v.checkStaleSnapshots(ctx, last)
		v.checkFutureWatermark(last)
	}
	r.checkSmallFiles(ctx, v)
	if v.Rules.Connectors {
		r.checkSourceLogs(ctx, v)
	}
	return v
}

// check reads each file of a store by itself, has the model place them, and then holds them to each other.
// File.Committed is set by trace, and Version.Outcome only near the end. A file's size is in s.view.File.
func (s *Store) check(ctx context.Context) {
	listing := s.view.Listing(s.Dir)
	s.listing, s.loggedSince = listing, loggedSince(listing)
	for _, file := range listing.Files {
		s.files[file] = &File{File: file, Name: file.In(s.Dir), Part: listing.IsPart(file)}
	}
	if len(s.retained) == 0 && len(s.view.batches) > 0 {
		s.trace(listing)
		s.checkUnused()
		return
	}
	for _, file := range listing.Files {
		s.Files = append(s.Files, s.files[file])
	}
	s.readPins(ctx)
	s.readAll(ctx, true) // first, since they name the changelogs' families
	s.readAll(ctx, false)
	s.excuseRowCounts()
	s.trace(listing)
	s.blameDescriptions()
	s.judgeFiles()
	s.judgeRows()
	if listsUnchecked := s.checkLists(); !listsUnchecked && !s.run.Quick {
		s.findCopies()
		s.crossCheck(ctx)
	}
	for version, outcome := range s.History.Outcomes(s.isUsable) {
		s.Versions[version].Outcome = outcome
	}
	s.findMissing()
	s.reportFiles()
}

// checkRest looks at the files that no batch needs. Nothing waits for a second listing to confirm these.
func (r *run) checkRest(ctx context.Context, v *view) []Finding {
	return slices.Concat(v.checkEdits(), v.checkLeftovers(), r.checkParity(ctx, v))
}
