package verify

import (
	"cmp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/sourcelog"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Result is the verdict on a checkpoint.
type Result struct {
	// Inventory has the lost commits that can be proven too. Findings then has an error.
	Inventory *inventory.Inventory
	// Batches has each batch that Inventory shows to be finished, oldest first.
	Batches []Batch
	// StoreIDs has every store, and Stores the verdict on those that were checked.
	StoreIDs []layout.StoreID
	Stores   []*Store
	// SourceLogs has the verdict on the log of each file source.
	SourceLogs []*sourcelog.Verdict
	Findings   []Finding // errors first, and then by path
	// SinkFindings are about Options.Sink. Their paths start with its URL.
	SinkFindings []Finding
	Totals       task.Progress

	taken *inventory.Inventory
}

// A Batch is the verdict on a finished batch.
type Batch struct {
	Number int64
	// Loads says that its offsets, its commit and its stores can be recovered exactly.
	Loads bool
}

// AllFindings returns those of the checkpoint and of its sink, errors first.
func (r *Result) AllFindings() []Finding {
	all := slices.Concat(r.Findings, r.SinkFindings)
	slices.SortStableFunc(all, func(a, b Finding) int { return rank[a.Severity] - rank[b.Severity] })
	return all
}

var rank = map[Severity]int{Error: 0, Warning: 1, Info: 2}

// Latest returns the newest finished batch, by the commits that are stored.
func (r *Result) Latest() (int64, bool) { return r.taken.Latest() }

// Faulty reports whether a file has an error that puts what it says in doubt.
func (r *Result) Faulty(name string) bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Path == name && f.PutsInDoubt() })
}

// LostInput reports whether offsets reach an entry that a source's own log has lost.
func (r *Result) LostInput(o *batchlog.Offsets) bool { return lostInput(r.SourceLogs, o) }

// Loadable returns the newest batch, up to the latest, that loads.
func (r *Result) Loadable() (int64, bool) {
	latest, ok := r.Latest()
	for _, b := range slices.Backward(r.Batches) {
		if ok && b.Number <= latest && b.Loads {
			return b.Number, true
		}
	}
	return 0, false
}

// tidy sorts findings, and drops repeats and the sidecars of files that are reported missing.
func tidy(findings []Finding) []Finding {
	explained := map[string]bool{}
	for _, f := range findings {
		if f.Code == Missing || f.Code == LogGap || f.Code == NoSchema {
			for _, sidecar := range layout.WithSidecars(f.Path)[1:] {
				explained[sidecar] = true
			}
		}
	}
	findings = slices.DeleteFunc(findings, func(f Finding) bool { return f.Code == OrphanSidecar && explained[f.Path] })
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(rank[a.Severity]-rank[b.Severity], comparePaths(a.Path, b.Path), cmp.Compare(a.Code, b.Code))
	})
	return slices.CompactFunc(findings, func(a, b Finding) bool { return a.Path == b.Path && a.Code == b.Code })
}

// comparePaths orders partitions and versions by their numbers.
func comparePaths(a, b string) int {
	digits := func(s string) int { return len(s) - len(strings.TrimLeft(s, "0123456789")) }
	return slices.CompareFunc(strings.Split(a, "/"), strings.Split(b, "/"), func(a, b string) int {
		return cmp.Or(digits(a)-digits(b), cmp.Compare(a, b))
	})
}

// FirstDamage returns the first finding that is an error, as one that matches vfs.ErrCorrupt.
func FirstDamage(findings []Finding) error {
	for _, f := range findings {
		if f.Severity == Error {
			published := f.Publish()
			return stored.Corruptf(published.Path, "%s", published.Message)
		}
	}
	return nil
}

// FirstUnchecked returns the first failure to look, as an error that matches its cause.
func (r *Result) FirstUnchecked() error {
	for _, f := range r.Findings {
		if f.Code == NewerFormat {
			return format.Unknownf("%s: %s", f.Path, f.Message)
		} else if f.Unchecked() {
			return &uncheckedError{f}
		}
	}
	return nil
}

// An uncheckedError does not spell its cause, since the finding's message tells of that.
type uncheckedError struct{ Finding }

func (e *uncheckedError) Error() string { return e.File() + " could not be checked: " + e.Message }
func (e *uncheckedError) Unwrap() error { return e.cause }
