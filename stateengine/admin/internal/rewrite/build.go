package rewrite

import (
	"context"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin/internal/disksort"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// buildAll writes the new version of every store to dst, and returns the Refs in a commit's order.
func (j *job) buildAll(ctx context.Context, dst *vfs.FS, p *journal.Plan) ([]layout.Ref, error) {
	if err := j.splitAll(ctx); err != nil {
		return nil, err
	}
	built, err := j.build(ctx, dst, p, upTo(j.NewCount))
	return j.byStore(built), err
}

// byStore takes the Refs of each partition, where a store that it lacks has a zero one.
func (j *job) byStore(partitions [][]layout.Ref) []layout.Ref {
	var refs []layout.Ref
	for i, store := range j.Stores {
		for _, built := range partitions[:min(store.Partitions, len(partitions))] {
			refs = append(refs, built[i])
		}
	}
	return refs
}

// build writes some new partitions from the job's runs, and checks them against its tallies.
func (j *job) build(ctx context.Context, dst *vfs.FS, p *journal.Plan, partitions []int) ([][]layout.Ref, error) {
	built := make([][]layout.Ref, len(partitions))
	if len(j.Stores) == 0 {
		return built, nil
	}
	opts := snapwrite.Options{Engine: j.Engine, WorkDir: j.WorkDir, Owner: p.ID}
	if j.Step == StepBuild {
		opts.Confirm = func(ctx context.Context) error { return j.checkStanding(ctx, p) }
	}
	w, err := snapwrite.New(dst, j.Format, opts)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	err = journal.Each(ctx, j.Parallel, upTo(len(partitions)), func(ctx context.Context, n int) error {
		built[n] = make([]layout.Ref, len(j.Stores))
		for i, store := range j.Stores {
			if partitions[n] >= store.Partitions {
				continue
			}
			bucket := j.bucket(i, partitions[n])
			ref, err := w.Write(ctx, j.version(p, i, partitions[n]), j.rowsOf(bucket))
			if err != nil {
				return err
			}
			if err := j.compare(ctx, dst, ref, j.tallies[bucket]); err != nil {
				return err
			}
			built[n][i] = ref
			j.countStore("Writing", func(store int) int { return j.Stores[store].Partitions })
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return built, nil
}

func (j *job) rowsOf(bucket int) snapwrite.Rows {
	return func(yield func(stateengine.Row, error) bool) {
		rows := j.runs.Scan(disksort.Bounds(bucket))
		defer rows.Close()
		for rows.Next() {
			if r := rows.Record(); !yield(stateengine.Row{Key: r.Key[disksort.PrefixSize:], Value: r.Value}, nil) {
				return
			}
		}
		if err := rows.Err(); err != nil {
			yield(stateengine.Row{}, err)
		}
	}
}

// compare loads a new version from the storage, as any reader would.
func (j *job) compare(ctx context.Context, dst *vfs.FS, ref layout.Ref, split tally) error {
	views := j.views
	views.Lazy = true // the scan reads it all
	view, err := views.Open(ctx, dst, ref)
	if err != nil {
		return err
	}
	defer view.Close()
	var got tally
	for row, err := range snapwrite.RowsOf(view) {
		if err != nil {
			return err
		}
		got.add(row.Key, row.Value)
	}
	if got != split {
		return stored.Corruptf(j.Format.Name(ref), "it has %d rows with digest %016x, and should have %d with %016x; "+
			"nothing is committed, so undo the change and start again", got.Rows, got.Sum, split.Rows, split.Sum)
	}
	return nil
}
