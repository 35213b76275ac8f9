package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path"
	"slices"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// showing returns a view of fsys whose listings have only some files, with their sidecars.
func showing(fsys *vfs.FS, shows func(inventory.File) bool) *vfs.FS {
	return fsys.Layer(func(inner vfs.Backend) vfs.Backend { return partialListing{inner, shows} })
}

type partialListing struct {
	vfs.Backend
	shows func(inventory.File) bool
}

func (p partialListing) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	return func(yield func(vfs.Info, error) bool) {
		for info, err := range p.Backend.List(ctx, dir, opts) {
			shown := err != nil || info.IsDir || p.shows(inventory.CoveredBy(info.Name))
			if shown && !yield(info, err) {
				return
			}
		}
	}
}

func (c *copier) verify(ctx context.Context, fsys *vfs.FS, step string) (*verify.Result, error) {
	return verify.Run(ctx, fsys, verify.Options{Options: c.Options, Step: step, Progress: c.progress})
}

// window shows the batch alone, with each store's files from its second-newest
// snapshot on. That is enough to hold the newest snapshot to its changelogs, and
// takes a time that does not grow with the history. For batch 24:
//
//	snapshots    5   10       20      30
//	shown            10 ... ... ... 25
func (c *copier) window() *vfs.FS {
	b := c.Batch
	if b.Rules().Packs {
		return c.packedWindow()
	}
	from := map[layout.StoreID]int64{}
	for _, id := range c.Inventory.StoreIDs() {
		var newest int64
		for _, f := range c.Inventory.StoreFiles(id) {
			if f.Kind.IsSnapshot() && f.Version > newest && f.Version <= b.OldestVersion() {
				from[id], newest = newest, f.Version
			}
		}
	}
	entries := []string{layout.CommitEntry(b.Number), layout.OffsetsEntry(b.Number), layout.OffsetsEntry(c.Inventory.Previous(b.Number))}
	return showing(c.FS, func(f inventory.File) bool {
		switch f.Class {
		case layout.ClassLogEntry:
			return slices.Contains(entries, f.Name)
		case layout.ClassVersioned:
			return f.Version >= from[f.Store] && f.Version <= b.Number+1
		}
		return !layout.IsUnder(f.Name, layout.AllPins)
	})
}

// findStateFiles checks the batch, and returns the state files that make it up.
func (c *copier) findStateFiles(ctx context.Context) ([]stateFile, error) {
	verdict, err := c.verify(ctx, c.window(), "Checking the source")
	if err != nil {
		return nil, err
	}
	if c.Batch.Rules().Digests { // the chain leads on to the commits that the window hides
		verdict.Findings = slices.DeleteFunc(verdict.Findings, func(f verify.Finding) bool { return f.Code == verify.LogGap })
	}
	if err := c.orMoved(ctx, verdict.FirstUnchecked()); err != nil {
		return nil, err
	}
	if err := verify.FirstDamage(slices.DeleteFunc(slices.Clone(verdict.Findings), c.isAvoidable)); err != nil {
		return nil, err
	}
	damagesState := func(f verify.Finding) bool { return f.Severity == verify.Error && isStateFile(f.Path) }
	if slices.ContainsFunc(verdict.Findings, damagesState) && !c.Batch.Rules().Packs { // whose window has all that
		// The way round may start further back, and later files help to place the blame.
		if verdict, err = c.verify(ctx, c.FS, "Looking for a way round damage"); err != nil {
			return nil, err
		}
	}
	flawed, err := c.findFlawed(ctx, verdict)
	if err != nil {
		return nil, err
	}
	files, err := c.route(verdict, flawed)
	if err != nil {
		return nil, cmp.Or(c.orMoved(ctx, verdict.FirstUnchecked()), err)
	}
	c.warnOf(verdict.Findings)
	return files, nil
}

func (c *copier) warnOf(findings []verify.Finding) {
	for _, f := range findings {
		switch {
		case isStray(f):
			c.Logger.Warn("a file that hinders Spark is copied too", "file", f.Path, "harm", f.Message)
		case f.Severity == verify.Error:
			c.Logger.Warn("the source has damage that the copy does without", "file", f.File(), "damage", f.Publish().Message)
		case f.Code == verify.AssumedStateless:
			c.Logger.Warn("the source has no state, and so neither has the copy; that is right only if the query has no stateful operator")
		case f.Code == verify.NoChecksum:
			c.Logger.Warn("no checksum vouches for some of the source's files", "store", f.Path)
		}
	}
}

// findFlawed returns the files that are not to be copied, though some would load.
// Verify clears a file that fails its checksum and has the right rows. That
// leaves room for wrong bytes, unless a commit has the digest of them all.
func (c *copier) findFlawed(ctx context.Context, verdict *verify.Result) (map[string]bool, error) {
	flawed := map[string]bool{}
	for _, f := range verdict.Findings {
		if f.Severity == verify.Error || f.Code == verify.BadSidecar {
			flawed[f.Path] = true
		}
		covered := inventory.CoveredBy(f.Path)
		hasDigest := c.Batch.Rules().Digests && covered.Kind == layout.Changelog
		if f.Code != verify.BadSidecar || !isStateFile(f.Path) || hasDigest {
			continue
		}
		report, err := integrity.Check(ctx, c.FS, covered.Name)
		if err != nil {
			return nil, stored.Listed(covered.Name, err)
		}
		if report.State == integrity.Corrupt {
			flawed[covered.Name] = true
		}
	}
	return flawed, nil
}

// orMoved has a failure to look tried again if a query is running.
func (c *copier) orMoved(ctx context.Context, failure error) error {
	if failure == nil || errors.Is(failure, vfs.ErrPermission) {
		return failure
	}
	if moved, _ := c.Inventory.Moved(ctx); moved {
		return fmt.Errorf("%w: %w", vfs.ErrChanged, failure)
	}
	return failure
}

// isAvoidable reports whether a copy may be sound in spite of a finding in the window.
func (c *copier) isAvoidable(f verify.Finding) bool {
	switch {
	case f.Code == verify.PartitionCount:
		return false
	case c.Batch.Rules().Catalog && inventory.CoveredBy(f.Path).Class == layout.ClassSchema:
		return true // the catalog gives it anew
	case c.Batch.Rules().Packs && path.Dir(f.Path) == layout.Commits:
		return f.Path != layout.CommitEntry(c.Batch.Number) || !f.PutsInDoubt() // the route says if it is needed
	case f.Fix == verify.Restore && f.Code == verify.EditedFile:
		return true // it is copied as it was before the edit
	}
	return f.Code == verify.BadSidecar || isStray(f) || isStateFile(f.Path)
}

// checkCopy verifies the destination as it will be without its plan and guard.
func (c *copier) checkCopy(ctx context.Context, guard string) error {
	finished := showing(c.To, func(f inventory.File) bool { return f.Name != guard && !layout.IsUnder(f.Name, layout.Plans) })
	verdict, err := c.verify(ctx, finished, "Checking the copy")
	if err == nil {
		err = cmp.Or(verdict.FirstUnchecked(), verify.FirstDamage(slices.DeleteFunc(verdict.Findings, isStray)))
	}
	if err != nil {
		return fmt.Errorf("in the copy, which is left unfinished: %w", err)
	}
	if loadable, ok := verdict.Loadable(); !ok || loadable != c.Batch.Number {
		return fmt.Errorf("%w: batch %d does not load from the copy, which is left unfinished", vfs.ErrCorrupt, c.Batch.Number)
	}
	return nil
}

func isStray(f verify.Finding) bool { return f.Code == verify.StrayFile }

func isStateFile(name string) bool {
	class := inventory.CoveredBy(name).Class
	return class == layout.ClassVersioned || class == layout.ClassSST
}
