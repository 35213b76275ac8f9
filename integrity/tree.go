package integrity

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/vfs"
)

// TreeOptions configures [CheckTree] and [SealTree]. A nil *TreeOptions means the defaults.
type TreeOptions struct {
	// Parallel is how many files are read at once, 16 by default.
	Parallel int

	// Validate, if set, adds a rule of the caller's. It is called, from many
	// goroutines, for each data file that its checksums do not show to be corrupt.
	// A [*vfs.CorruptError] makes the file [Corrupt], and any other error is the
	// file's. Either way SealTree does not seal it, and yields an error.
	Validate func(ctx context.Context, report Report) error
}

// A validator is TreeOptions.Validate. It can only make a verdict worse.
type validator func(context.Context, Report) error

func (v validator) apply(ctx context.Context, report *Report) error {
	if v == nil || report.State == Corrupt {
		return nil
	}
	err := v(ctx, *report)
	if corrupt, ok := errors.AsType[*vfs.CorruptError](err); ok {
		report.State, report.Reason, err = Corrupt, corrupt.Reason, nil
	}
	return err
}

// CheckTree checks every file under dir ("." for the root), and yields the
// reports in the order of their names. Checksum files appear only as an
// [Orphan] or as [Foreign]. A file that is removed meanwhile is left out.
//
// An error comes with a report that holds the name, and the walk goes on. It
// ends if the listing fails or ctx is done.
func CheckTree(ctx context.Context, fsys *vfs.FS, dir string, opts *TreeOptions) iter.Seq2[Report, error] {
	return walk(ctx, fsys, dir, opts, checkFile)
}

// SealTree is [CheckTree] with [Seal] for each file. It leaves orphans alone.
func SealTree(ctx context.Context, fsys *vfs.FS, dir string, opts *TreeOptions) iter.Seq2[Report, error] {
	return walk(ctx, fsys, dir, opts, sealFile)
}

type fileVerb func(ctx context.Context, bare *vfs.FS, name string, rule validator) (Report, error)

func walk(ctx context.Context, fsys *vfs.FS, dir string, given *TreeOptions, verb fileVerb) iter.Seq2[Report, error] {
	opts := *cmp.Or(given, &TreeOptions{})
	opts.Parallel = cmp.Or(max(opts.Parallel, 0), 16)
	return func(yield func(Report, error) bool) {
		bare, err := unwrap(fsys)
		var entries []Report
		if err == nil {
			entries, err = listTree(ctx, bare, dir, &vfs.ListOptions{Recursive: true})
		}
		if err != nil {
			yield(Report{Name: dir}, err)
			return
		}
		for report, err := range ordered.Map(ctx, entries, opts.Parallel, func(ctx context.Context, entry Report) (Report, error) {
			if IsSidecar(entry.Name) {
				return classify(ctx, bare, entry)
			}
			return verb(ctx, bare, entry.Name, opts.Validate)
		}) {
			if ctx.Err() != nil {
				yield(Report{Name: dir}, ctx.Err())
				return
			}
			if !errors.Is(err, vfs.ErrNotExist) && !yield(report, err) {
				return
			}
		}
	}
}

// listTree returns the names and sizes of the data files under dir, and of the
// .crc files that belong to none of them.
func listTree(ctx context.Context, bare *vfs.FS, dir string, opts *vfs.ListOptions) ([]Report, error) {
	var entries []Report
	present := map[string]bool{}
	for info, err := range bare.List(ctx, dir, opts) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, Report{Name: info.Name, Size: info.Size})
		if !IsSidecar(info.Name) {
			present[info.Name] = true
		}
	}
	return slices.DeleteFunc(entries, func(entry Report) bool {
		return IsSidecar(entry.Name) && slices.ContainsFunc(owners(entry.Name), func(owner string) bool { return present[owner] })
	}), nil
}

// classify tells an orphan from a file that merely ends in .crc.
func classify(ctx context.Context, bare *vfs.FS, report Report) (Report, error) {
	file, err := fetch(ctx, bare, report.Name)
	switch {
	case err != nil:
		return report, err
	case !file.found:
		return report, vfs.ErrNotExist
	case file.over != nil && strings.HasPrefix(string(file.text), sidecarStart):
		return report, file.over
	}
	report.State, report.Reason = Orphan, "its file is gone"
	if _, err := parseSidecar(file.text); err != nil && !isHadoop(file.text) {
		report.State, report.Reason = Foreign, "it ends in .crc, but holds no checksum"
	}
	return report, nil
}
