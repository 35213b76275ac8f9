package main

import (
	"context"
	"errors"
	"iter"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func (a *app) cpCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cp SRC DST",
		Short: "Copy a file or a tree between any two storages",
		Long: `Copy a file or a tree, checking every byte. What a folder SRC holds goes into
the folder DST. A file keeps its name if DST is a folder or ends in a slash.

It is safe to run again. A file that is already there with the same bytes is
skipped, and sealed if it needs that. One with other bytes is reported and left
alone. A file that fails does not stop the others.

A copy of a Spark checkpoint is one that Spark can use. To copy one that is in
use, stop its query first.` + exitHelp("everything is at DST", "a file is damaged or absent, differs at DST, or --strict refused it"),
		Example: `  holdfast fs cp /var/lib/state s3://bucket/backup/state
  holdfast fs cp --strict s3://bucket/models/v1 gs://bucket/models/`,
		Args: operands("SRC", "DST"),
	}
	strict := strictFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.cp(cmd.Context(), args[0], args[1], *strict) }
	return cmd
}

func (a *app) cp(ctx context.Context, srcURL, dstURL string, strict bool) error {
	from, err := a.openPlace(ctx, srcURL)
	if err != nil {
		return err
	}
	to, err := a.openPlace(ctx, dstURL)
	if err != nil {
		return err
	}
	fromFile, err := from.find(ctx)
	if err != nil {
		return err
	}
	toFile, err := to.isFile(ctx)
	if err != nil && !errors.Is(err, vfs.ErrNotExist) {
		return err
	}
	toFolder := err == nil && !toFile || endsInSlash(dstURL)

	opts := &integrity.CopyOptions{Source: *a.integrityOptions(strict), Layer: a.checkZips, Progress: func(p integrity.Progress) {
		a.stderr.Status("%s of %s (%d%%)", console.Bytes(p.Done), console.Bytes(p.Total), p.Done*100/p.Total)
	}}
	switch {
	case toFile && (toFolder || !fromFile):
		return exit.Failed.Errorf("%s is a file, not a folder", to.url)
	case !fromFile && isBelow(dstURL, srcURL):
		return exit.Misuse.Errorf("%s is inside %s, so each run would copy the copy", to.url, from.url)
	case !fromFile:
		src, srcErr := from.parent.Sub(from.name)
		dst, dstErr := to.parent.Sub(to.name)
		if err := errors.Join(srcErr, dstErr); err != nil {
			return err
		}
		return a.printCopy(ctx, untilOutage(integrity.CopyTree(ctx, dst, src, opts)))
	case toFolder:
		if to, err = to.inside(from.name); err != nil {
			return err
		}
	}
	result, err := integrity.Copy(ctx, to.parent, to.name, from.parent, from.name, opts)
	if err != nil {
		return err
	}
	return a.printCopy(ctx, func(yield func(integrity.CopyResult, error) bool) { yield(result, nil) })
}

// isBelow judges by spelling alone, so it misses links and aliases.
func isBelow(inner, outer string) bool {
	split := func(url string) (folder, parameters string) {
		if urlScheme.MatchString(url) {
			url, parameters, _ = strings.Cut(url, "?")
		} else if abs, err := filepath.Abs(url); err == nil {
			url = "file://" + filepath.ToSlash(abs)
		}
		return strings.TrimRight(url, "/") + "/", parameters
	}
	innerFolder, innerParameters := split(inner)
	outerFolder, outerParameters := split(outer)
	return innerParameters == outerParameters && innerFolder != outerFolder && strings.HasPrefix(innerFolder, outerFolder)
}

func (a *app) printCopy(ctx context.Context, results iter.Seq2[integrity.CopyResult, error]) error {
	const namedAtMost = 10 // unverified files; a plain folder has nothing else
	var copied, unverified int
	var size int64
	var others tally
	var status exit.Status
	for result, err := range results {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			status = status.And(a.fail(&others, err))
			continue
		case result.Sealed:
			others.add("already there and now sealed")
		case result.Skipped:
			others.add("already there")
		default:
			copied, size = copied+1, size+result.Size
		}
		if result.Warning != "" {
			a.warn("%s: %s", result.Name, result.Warning)
		}
		if !result.Verified {
			if unverified++; unverified <= namedAtMost {
				a.warn("%s is unverified: no checksum vouches for the source", result.Name)
			}
		}
	}
	if unverified > namedAtMost {
		a.warn("%s more unverified", console.Number(unverified-namedAtMost))
	}
	a.stderr.ClearStatus()
	a.stdout.Line("Copied %s (%s)%s.", console.Count(copied, "file"), console.Bytes(size), others.after("; "))
	return status.Err()
}
