package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func (a *app) sealCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "seal URL",
		Short: "Give a file or a tree the checksums that it lacks",
		Long: `Write a checksum sidecar for a file, or for every file in a tree, that has no sound
one. Data is never changed, and it is safe to run again.

A file with no checksum at all is sealed as it is now, on your word that it is
right. A stale or damaged checksum file is replaced only if another checksum
vouches for the data; to give your word there, remove it with 'holdfast fs rm'.
A file that fails its checksum is never sealed.` + exitHelp("every file is sealed", "a file is damaged or cannot be vouched for, or URL is absent"),
		Example: `  holdfast fs seal /data/archive
  holdfast fs seal s3://bucket/2026/report.pdf`,
		Args: operands("URL"),
		RunE: func(cmd *cobra.Command, args []string) error { return a.seal(cmd.Context(), args[0]) },
	}
}

func (a *app) seal(ctx context.Context, url string) error {
	reports, err := a.visit(ctx, url, func(ctx context.Context, bare *vfs.FS, name string) (integrity.Report, error) {
		if err := a.checkArchive(ctx, bare, name); err != nil {
			return integrity.Report{Name: name}, err
		}
		return integrity.Seal(ctx, bare, name)
	}, integrity.SealTree)
	if err != nil {
		return err
	}
	var sealed, onTrust int
	var others tally
	var status exit.Status
	for report, err := range reports {
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			status = status.And(a.fail(&others, err))
		case report.Sealed && report.State == integrity.Unverified:
			sealed, onTrust = sealed+1, onTrust+1
		case report.Sealed:
			sealed++
		case report.State == integrity.OK:
			others.add("already sealed")
		case report.State == integrity.Foreign:
			a.warn("%s cannot be sealed: %s", report.Name, report.Reason)
		}
		a.stderr.Status("%s sealed", console.Count(sealed, "file"))
	}
	a.stderr.ClearStatus()
	if onTrust > 0 {
		a.warn("no earlier checksum vouched for %s, sealed as found", console.Count(onTrust, "file"))
	}
	a.stdout.Line("Sealed %s%s.", console.Count(sealed, "file"), others.after("; "))
	return status.Err()
}
