package integrity

import (
	"cmp"
	"context"
	"iter"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/vfs"
)

// CopyTree does what [Copy] does for every file in src, several at once, and
// yields the results in the order of their names. An error comes with a result
// that holds the name, and the copy goes on. It ends if the listing fails or ctx
// is done.
//
// Checksum files are made anew, so orphans stay behind. A [Foreign] file is
// copied as it is, with a warning. In a streaming checkpoint only SSTs, and files
// that had a sidecar, get one: Spark would not keep any other up to date.
func CopyTree(ctx context.Context, dst, src *vfs.FS, opts *CopyOptions) iter.Seq2[CopyResult, error] {
	return func(yield func(CopyResult, error) bool) {
		c, err := newCopier(dst, src, opts)
		var entries []Report
		if err == nil {
			entries, err = listTree(ctx, c.src, ".", &vfs.ListOptions{Recursive: true})
		}
		if err != nil {
			yield(CopyResult{Name: "."}, err)
			return
		}
		for _, entry := range entries {
			c.meter.total += entry.Size
		}
		owned := findSparkFolders(entries)
		for result, err := range ordered.Map(ctx, entries, cmp.Or(max(c.opts.Parallel, 0), 8), func(ctx context.Context, entry Report) (*CopyResult, error) {
			return c.copyEntry(ctx, entry, owned)
		}) {
			if ctx.Err() != nil {
				yield(CopyResult{Name: "."}, ctx.Err())
				return
			}
			if result != nil && !yield(*result, err) {
				return
			}
		}
	}
}

// copyEntry returns nil for an orphan.
func (c *copier) copyEntry(ctx context.Context, entry Report, owned sparkFolders) (*CopyResult, error) {
	job := copyJob{from: entry.Name, to: entry.Name, size: entry.Size, foreign: IsSidecar(entry.Name)}
	if job.foreign {
		if report, err := classify(ctx, c.src, entry); err != nil {
			return &CopyResult{Name: entry.Name}, err
		} else if report.State == Orphan {
			c.meter.add(entry.Size)
			return nil, nil
		}
	}
	job.sparing = owned.neglectSidecar(entry.Name)
	result, err := c.copy(ctx, job)
	return &result, err
}
