package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func (a *app) getCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "get URL FILE|-",
		Short:      "Download a file, verified",
		SuggestFor: []string{"download"},
		Long: `Download a file. FILE appears only once every byte has been checked.

An existing FILE is left alone. If FILE is a folder, the file keeps its name in it.
With - for FILE it is printed, as cat prints it.
A file that has no checksum is downloaded with a warning.` +
			exitHelp("downloaded", "the file is damaged or absent, FILE exists, or --strict refused it"),
		Example: `  holdfast fs get s3://bucket/2026/report.pdf report.pdf
  holdfast fs get --strict hdfs://namenode:8020/models/v1 .`,
		Args: operands("URL", "FILE"),
	}
	strict := strictFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.get(cmd.Context(), args[0], args[1], *strict) }
	return cmd
}

func (a *app) get(ctx context.Context, url, path string, strict bool) error {
	if path == "-" {
		return a.cat(ctx, url, vfs.Range{Length: -1}, strict)
	} else if path == "" || a.storage.CheckLocal("FILE", path) != nil {
		return exit.Misuse.Errorf("FILE is a local path; 'holdfast fs cp' copies to a URL. Start a path that looks like one with ./")
	}
	from, err := a.openPlace(ctx, url)
	if err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() && from.name != "." {
		path = filepath.Join(path, from.name)
	}
	info, err := a.guard(from.parent, strict).DownloadFile(ctx, from.name, path)
	if err != nil {
		return explainAbsence(ctx, from, err)
	}
	a.warnIfUnverified(from, info)
	return nil
}

func (a *app) catCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cat URL",
		Short: "Print a file, or a range of it, verified",
		Long: `Print a file, or a range of it. Each block is checked before it is printed, so
the output of a damaged file stops short of the damage.

A range fetches only the blocks that it touches, and may reach past the end.
A file that has no checksum is printed with a warning.` +
			exitHelp("printed", "the file is damaged or absent, or --strict refused it"),
		Example: `  holdfast fs cat s3://bucket/checkpoint/offsets/41
  holdfast fs cat gs://bucket/data.tar --offset 512 --length 100`,
		Args: operands("URL"),
	}
	strict := strictFlag(cmd)
	offset := cmd.Flags().Int64("offset", 0, "start at byte `N`")
	length := cmd.Flags().Int64("length", 0, "print at most `N` bytes (default: to the end)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *offset < 0 || *length < 0 {
			return exit.Misuse.Errorf("--offset and --length cannot be negative")
		} else if !cmd.Flags().Changed("length") {
			*length = -1
		}
		return a.cat(cmd.Context(), args[0], vfs.Range{Offset: *offset, Length: *length}, *strict)
	}
	return cmd
}

func (a *app) cat(ctx context.Context, url string, wanted vfs.Range, strict bool) error {
	from, err := a.openPlace(ctx, url)
	if err != nil {
		return err
	}
	r, err := a.guard(from.parent, strict).OpenRange(ctx, from.name, wanted.Offset, wanted.Length)
	if err != nil {
		return explainAbsence(ctx, from, err)
	}
	defer r.Close()
	a.warnIfUnverified(from, r.Info())
	_, err = r.WriteTo(a.stdout)
	return err
}
