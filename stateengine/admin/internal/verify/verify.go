// Package verify checks a checkpoint, and says which of its batches can still be
// recovered exactly.
//
// It reads each file of a store by itself, places the files in the history that
// the commits lead to, and replays the changelogs against the snapshots. A file
// is blamed only for what was read and is wrong. Where two files disagree and
// nothing decides between them, it trusts neither.
//
// Retention beside it makes files vanish, so an error stands only once a second
// inventory has shown it again. It cannot see what leaves no trace in the stored
// bytes; docs/verifying.md lists those faults.
package verify

import (
	"context"
	"path"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/sourcelog"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Options configures [Run].
type Options struct {
	task.Options // with their defaults

	Quick    bool   // read no changelog and no row
	Location string // where Spark finds the checkpoint; empty if that is unknown
	// Sink, if it is set and is a folder, is checked too.
	Sink *journal.Sink

	// Covers chooses the stores to check. If it is nil, all are.
	Covers func(layout.StoreID) bool
	// StoresOnly leaves out of the findings what belongs to no store.
	StoresOnly bool
	// Progress is told the totals after each file, by one goroutine at a time.
	Progress func(task.Progress)
	Step     string // that Progress is told
}

type run struct {
	Options
	fsys *vfs.FS
	// raw reads with no checks, so that a file can be judged apart from its checksums.
	raw stored.Files

	sourceLogs sourcelog.Checker

	counting sync.Mutex
	totals   task.Progress

	relisting sync.Mutex
	newest    *view
	unchanged bool // two inventories in a row found the same files
}

// Run checks the checkpoint at the root of fsys. It returns an error only if it
// could not list it, or ctx ended.
func Run(ctx context.Context, fsys *vfs.FS, opts Options) (*Result, error) {
	fsys = fsys.ReadOnly().Unchecked()
	r := &run{Options: opts, fsys: fsys, raw: stored.Files{Checked: fsys, Bare: fsys, Packs: stored.NewPacks(opts.WorkDir)}, totals: task.Progress{Step: opts.Step}}
	defer r.raw.Packs.Release()
	v, err := r.confirmedView(ctx)
	if err != nil {
		return nil, err
	}
	r.readCommitsAhead(ctx, v)
	result := &Result{Inventory: v.Inventory, taken: v.taken, StoreIDs: v.storeIDs(), SourceLogs: v.sourceLogs}
	ids := slices.DeleteFunc(slices.Clone(result.StoreIDs), func(id layout.StoreID) bool { return r.Covers != nil && !r.Covers(id) })
	r.update(func(t *task.Progress) { t.Stores = len(ids) })
	for store := range ordered.Map(ctx, ids, r.Parallel, r.checkStore) {
		result.Stores = append(result.Stores, store)
	}
	r.defendSchemas(ctx, result.Stores)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	result.Findings = r.newest.findingsOf(result.Stores)
	for _, f := range slices.Concat(v.findings, v.halfEdits, r.checkRest(ctx, v)) {
		if r.reports(f.Path) {
			result.Findings = append(result.Findings, f)
		}
	}
	if len(ids) == len(result.StoreIDs) && !r.StoresOnly { // any store may need one
		result.Findings = append(result.Findings, v.findStrangers(result.Findings)...)
	}
	for _, f := range v.Files {
		if isSmall(f.Class) && r.reports(f.Name) {
			r.count(f.Size)
		}
	}
	for _, b := range v.batches {
		lost := slices.ContainsFunc(result.Stores, func(s *Store) bool { return s.Unloadable(b.Number) })
		result.Batches = append(result.Batches, Batch{b.Number, !lost && v.vouchesFor(b)})
	}
	result.Findings, result.Totals = tidy(v.withholdVerdicts(result.Findings)), r.totals
	result.SinkFindings = r.checkSink(ctx, v.Inventory)
	return result, ctx.Err()
}

func (r *run) checkStore(ctx context.Context, id layout.StoreID) (*Store, error) {
	defer r.update(func(t *task.Progress) { t.StoresDone++ })
	return r.confirmedStore(ctx, id, false), nil
}

// defendSchemas checks again each partition that blames a schema which fits another.
func (r *run) defendSchemas(ctx context.Context, stores []*Store) {
	for i, s := range stores {
		provesSchema := func(other *Store) bool {
			return other.fitsSchema && other.ID.Operator == s.ID.Operator && other.ID.Name == s.ID.Name
		}
		if ctx.Err() == nil && s.blamesSchema && slices.ContainsFunc(stores, provesSchema) {
			stores[i] = r.confirmedStore(ctx, s.ID, true)
		}
	}
}

// reports says whether a file outside the stores' own checks is in this run's share.
func (r *run) reports(name string) bool {
	if partition, ok := layout.PartitionOf(path.Dir(name)); ok && r.Covers != nil {
		return r.Covers(partition)
	}
	return !r.StoresOnly
}

func (r *run) count(size int64) {
	r.update(func(t *task.Progress) { t.Files, t.Bytes = t.Files+1, t.Bytes+size })
}

func (r *run) update(change func(*task.Progress)) {
	r.counting.Lock()
	defer r.counting.Unlock()
	change(&r.totals)
	if r.Progress != nil {
		r.Progress(r.totals)
	}
}
