package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func (a *app) copyCommand() *cobra.Command {
	var batch int64
	var opts admin.CopyOptions
	cmd := &cobra.Command{
		Use:        "copy SRC DST",
		SuggestFor: []string{"backup", "restore", "savepoint", "migrate"},
		Short:      "Copy one batch of a checkpoint, verified, to any storage",
		Long: `Make DST a checkpoint that holds one batch of SRC and needs nothing else: a
backup, a savepoint, or a move to other storage. The batch is verified before it
is copied and after. A damaged snapshot is gone round where older files allow.

SRC is left alone, and its query may be running. DST must be empty, and no query
starts on it until it is whole. It is safe to kill and run again.` + exitHelp("copied", "the batch is damaged or absent, or DST is not empty"),
		Example: `  holdfast copy hdfs:///checkpoints/orders s3a://backups/orders/monday
  holdfast copy checkpoint before-upgrade --batch 41`,
		Args: operands("SRC", "DST"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("batch") {
				opts.Batch = &batch
			}
			return a.copyCheckpoint(cmd.Context(), args[0], args[1], opts)
		},
	}
	cmd.Flags().Int64Var(&batch, "batch", 0, "copy batch `N` (default: the newest commit)")
	cmd.Flags().StringVar(&opts.SparkURL, "spark-url", "", "the `URL` by which Spark will name DST, if that is not DST")
	return cmd
}

func (a *app) copyCheckpoint(ctx context.Context, from, to string, opts admin.CopyOptions) error {
	if opts.Batch != nil && *opts.Batch < 0 {
		return exit.Misuse.Errorf("--batch cannot be negative")
	} else if err := checkSparkURL(opts.SparkURL); err != nil {
		return err
	}
	dst, err := a.openDestination(ctx, to, from)
	if err != nil {
		return err
	}
	src, err := a.openCheckpoint(ctx, from)
	if err != nil {
		return err
	}
	var done func()
	opts.Options, done = a.adminOptions()
	if opts.SparkURL == "" {
		opts.SparkURL = sparkURL(to)
	}
	opts.Progress = a.showProgress
	copied, err := admin.Copy(ctx, dst, src, &opts)
	a.stderr.ClearStatus()
	if done(); errors.Is(err, vfs.ErrCorrupt) {
		a.stderr.Line("holdfast: %v", err)
		a.adviseOnCopy(ctx, src, from, to, opts)
		return exit.Of(err)
	} else if err != nil {
		return err
	}
	a.stdout.Line("Copied batch %d to %s, and verified it: %s (%s).",
		copied.Batch, withoutSecrets(to), console.Count(copied.Files, "file"), console.Bytes(copied.Bytes))
	return nil
}

// adviseOnCopy says what can still be copied from a damaged checkpoint.
func (a *app) adviseOnCopy(ctx context.Context, src *vfs.FS, from, to string, opts admin.CopyOptions) {
	a.stderr.Line("To keep every file as it is, damage included, use the storage's own tool, such as cp -a.")
	report, err := admin.Verify(ctx, src, &admin.VerifyOptions{Options: admin.Options{WorkDir: a.workDir}, Quick: true})
	// A batch whose commit is lost loads only after a repair.
	if err == nil && report.LoadableBatch != nil && *report.LoadableBatch < *cmp.Or(opts.Batch, report.LatestBatch) &&
		!slices.ContainsFunc(report.Findings, func(f admin.Finding) bool { return f.Path == "commits" }) {
		a.stderr.Line("To try an earlier batch:  holdfast copy --batch %d %s %s", *report.LoadableBatch, typedURL(from), typedURL(to))
	} else {
		a.stderr.Line("To learn which batch still loads, and what can be repaired:  holdfast verify %s", typedURL(from))
	}
}

// liesWithin reports whether a URL is a folder, or is below it, as far as their text and local links tell.
func liesWithin(url, folder string) bool {
	inner, innerParameters := canonicalFolder(url)
	outer, outerParameters := canonicalFolder(folder)
	return innerParameters == outerParameters && strings.HasPrefix(inner, outer)
}

func canonicalFolder(url string) (folder, parameters string) {
	scheme := schemeOf(url)
	if urlScheme.MatchString(url) {
		url, parameters, _ = strings.Cut(url[len(scheme+":"):], "?")
	}
	switch scheme {
	case "file":
		return filepath.ToSlash(resolveLinks(url)) + "/", ""
	case "s3a", "s3n":
		scheme = "s3"
	}
	return scheme + ":" + strings.TrimRight(url, "/") + "/", parameters
}

// resolveLinks follows the links in as much of a path as exists.
func resolveLinks(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	} else if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveLinks(parent), filepath.Base(path))
	}
	return path
}
