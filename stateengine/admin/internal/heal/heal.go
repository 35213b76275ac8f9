// Package heal brings back a checkpoint's damaged and lost files, from their
// parity and from copies of the checkpoint, so that a repair has less to give up.
//
// It rehearses on an overlay: it verifies, heals the files that the findings name,
// and verifies again. Most files are proved by their own recorded sums. One that has
// none left is taken only from a copy with the same history, and only if the
// checkpoint then finds no fault with it.
package heal

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// Healed is a file that is written back as it was stored. It is admin.Healed, which explains the fields.
type Healed struct {
	Path    string `json:"path"`
	Problem string `json:"problem"`
	From    string `json:"from"`
}

type healedFile struct {
	integrity.HealResult
	// taken is what a copy holds, for a file that has no record of its own.
	taken *integrity.Sum
}

// A Rehearsal is the checkpoint as it would be once healed. Close it.
type Rehearsal struct {
	// FS shows that checkpoint, and Verdict is on it.
	FS      *vfs.FS
	Verdict *verify.Result

	bare     *vfs.FS // the checkpoint itself
	overlay  *overlay
	from     []*vfs.FS
	copies   []*secondCopy
	files    []healedFile
	tried    map[string]bool
	rejected map[string]bool
}

// Rehearse heals an overlay on fsys, from its parity and from copies. It writes only
// to the work folder. verdict is on the checkpoint as it is.
func Rehearse(ctx context.Context, fsys *vfs.FS, from []*vfs.FS, opts verify.Options, verdict *verify.Result) (*Rehearsal, error) {
	heals := func(f inventory.File) bool { return f.Class == layout.ClassParity || f.Class == layout.ClassSpare }
	if len(from) == 0 && !slices.ContainsFunc(verdict.Inventory.Files, heals) {
		return &Rehearsal{FS: fsys, Verdict: verdict}, nil
	}
	copies, err := openCopies(ctx, from, verdict)
	if err != nil {
		return nil, err
	}
	// A file that a copy gave wrongly may have misled the rest, so all starts again without it.
	rejected := map[string]bool{}
	for {
		r := &Rehearsal{Verdict: verdict, bare: fsys, from: from, copies: copies, tried: map[string]bool{}, rejected: rejected}
		r.overlay, r.FS = newOverlay(fsys, opts.WorkDir)
		if err := r.run(ctx, opts); err != nil {
			r.Close()
			return nil, err
		}
		wrong := r.wronglyTaken(verdict)
		if len(wrong) == 0 {
			return r, nil
		}
		r.Close()
		for _, name := range wrong {
			rejected[name] = true
		}
	}
}

// Heals reports whether any file is healed.
func (r *Rehearsal) Heals() bool { return len(r.files) > 0 }

// Healed returns those files, by path.
func (r *Rehearsal) Healed() (healed []Healed) {
	for _, f := range r.files {
		healed = append(healed, Healed{Path: f.Name, Problem: f.Reason, From: f.From()})
	}
	slices.SortFunc(healed, func(a, b Healed) int { return cmp.Compare(a.Path, b.Path) })
	return healed
}

// Close frees the work folder. r may be nil.
func (r *Rehearsal) Close() {
	if r != nil && r.overlay != nil {
		_ = r.overlay.Close() // it is only scratch
	}
}

// run goes on until a round heals nothing, since a healed file can show that another is lost.
func (r *Rehearsal) run(ctx context.Context, opts verify.Options) (err error) {
	for {
		healed := len(r.files)
		if err := r.healAll(ctx, r.named()); err != nil {
			return err
		}
		if len(r.files) == healed {
			if err := r.healAll(ctx, r.nearby()); err != nil || len(r.files) == healed {
				return err
			}
		}
		if r.Verdict, err = verify.Run(ctx, r.FS, opts); err != nil {
			return err
		}
	}
}

// named returns the files that the findings are about.
func (r *Rehearsal) named() (names []string) {
	for _, f := range r.Verdict.Findings {
		// Damage can pass for a newer format, and the file's own sums then show it.
		// A file that is unreadable may have a bad sector.
		if f.Severity == verify.Info || f.Code == verify.OverLimit {
			continue
		}
		switch file := inventory.CoveredBy(f.File()); file.Class {
		case layout.ClassUnknown, layout.ClassStray, layout.ClassTemp:
		default:
			names = append(names, file.Name)
		}
	}
	return names
}

// nearby returns what only the copies have in each folder with an error, and all
// of a log with one. A finding names the first entry of a gap, one of two entries
// that disagree, and no snapshot that has left no trace.
func (r *Rehearsal) nearby() (names []string) {
	folders := map[string]bool{}
	for _, f := range r.Verdict.Findings {
		// A copy that has state shows that the query is not stateless.
		if f.Severity == verify.Error || f.Code == verify.AssumedStateless {
			folders[f.Path], folders[path.Dir(f.Path)] = true, true
		}
	}
	isNearError := func(f inventory.File) bool {
		_, present := r.Verdict.Inventory.File(f.Name)
		dir := path.Dir(f.Name)
		switch f.Class {
		case layout.ClassLogEntry:
			return folders[layout.Offsets] || folders[layout.Commits]
		case layout.ClassVersioned:
			inFolder := folders[dir] || folders[path.Dir(dir)] || folders[layout.State]
			return !present && inFolder
		case layout.ClassSource:
			return !present && folders[dir]
		}
		return false
	}
	for _, c := range r.copies {
		for _, f := range c.Files {
			if isNearError(f) {
				names = append(names, f.Name)
			}
		}
	}
	return names
}

func (r *Rehearsal) healAll(ctx context.Context, names []string) error {
	for _, name := range names {
		if r.tried[name] {
			continue
		}
		r.tried[name] = true
		file, err := r.heal(ctx, name)
		if err != nil && !isBeyondHealing(err) && !r.isUnreadable(name) {
			return err
		} else if err == nil && (file.Data || file.Sums) {
			r.files = append(r.files, file)
		}
	}
	return nil
}

// isUnreadable reports whether the verdict says already that a file cannot be read.
func (r *Rehearsal) isUnreadable(name string) bool {
	return slices.ContainsFunc(r.Verdict.Findings, func(f verify.Finding) bool {
		return f.Code == verify.Unreadable && f.File() == name
	})
}

func isBeyondHealing(err error) bool {
	return slices.ContainsFunc([]error{vfs.ErrCorrupt, vfs.ErrNotExist, vfs.ErrUnsupported, integrity.ErrUnverified}, func(target error) bool {
		return errors.Is(err, target)
	})
}

// heal goes by the file's own sums. Only if it has none does it take a copy's word.
func (r *Rehearsal) heal(ctx context.Context, name string) (healedFile, error) {
	file, err := healFile(ctx, r.FS, name, r.from, nil)
	_, contradicted := errors.AsType[*vfs.CorruptError](err)
	settledByOwnSums := file.Data || contradicted
	failed := err != nil && !isBeyondHealing(err)
	if settledByOwnSums || failed || r.rejected[name] {
		return file, err
	}
	if file.State != integrity.Lost && !r.isSuspect(name) {
		return file, err
	}
	for _, c := range r.copies {
		sum, lookErr := c.offer(ctx, r.FS, r.Verdict, name)
		if lookErr != nil {
			return file, lookErr
		} else if sum != nil {
			return healFile(ctx, r.FS, name, []*vfs.FS{c.fsys}, sum)
		}
	}
	return file, err
}

// isSuspect reports whether a file has an error, or is an offsets entry beside one that has.
func (r *Rehearsal) isSuspect(name string) bool {
	return slices.ContainsFunc(r.Verdict.Findings, func(f verify.Finding) bool {
		inOffsets := path.Dir(name) == layout.Offsets && path.Dir(f.Path) == layout.Offsets
		return f.Severity == verify.Error && (f.File() == name || inOffsets)
	})
}

func healFile(ctx context.Context, fsys *vfs.FS, name string, from []*vfs.FS, taken *integrity.Sum) (healedFile, error) {
	opts := &integrity.HealOptions{Apply: true}
	for _, other := range from {
		opts.From = append(opts.From, integrity.Replica{FS: asCheckpoint(other)})
	}
	if taken != nil {
		opts.Expect = func(string) (integrity.Sum, bool) { return *taken, true }
	}
	result, err := integrity.Heal(ctx, asCheckpoint(fsys), name, opts)
	return healedFile{result, taken}, err
}

func asCheckpoint(fsys *vfs.FS) *vfs.FS {
	return integrity.Wrap(fsys, &integrity.Options{Checkpoint: true})
}

// wronglyTaken returns the files without a record that the checkpoint does not
// accept. If less of it loads than before, that is all of them.
func (r *Rehearsal) wronglyTaken(before *verify.Result) (names []string) {
	loaded, didLoad := before.Loadable()
	loads, doesLoad := r.Verdict.Loadable()
	worse := didLoad && (!doesLoad || loads < loaded)
	for _, f := range r.files {
		if f.taken != nil && (worse || r.Verdict.Faulty(f.Name)) {
			names = append(names, f.Name)
		}
	}
	return names
}

// Apply heals the files in the checkpoint itself. It may be killed: another
// rehearsal then finds what is left to do. Log entries go last, so that none
// names a file which is not back yet.
func (r *Rehearsal) Apply(ctx context.Context) error {
	fsys, files := r.bare, slices.Clone(r.files)
	slices.SortStableFunc(files, func(a, b healedFile) int { return cmp.Compare(rank(a), rank(b)) })
	for _, f := range files {
		if f.taken != nil && f.State != integrity.Lost {
			if err := journal.CopyExactly(ctx, fsys, path.Join(layout.Replaced, f.Name), fsys, f.Name); err != nil {
				return err
			}
		}
		if _, err := healFile(ctx, fsys, f.Name, []*vfs.FS{r.FS}, f.taken); err != nil {
			return err
		}
	}
	return nil
}

// rank puts SSTs before the zips that name them, and offsets before commits.
func rank(f healedFile) int {
	if inventory.Classify(vfs.Info{Name: f.Name}).Class == layout.ClassSST {
		return -2
	}
	return slices.Index([]string{layout.Offsets, layout.Commits}, path.Dir(f.Name))
}
