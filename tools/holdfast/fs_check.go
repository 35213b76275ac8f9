package main

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func (a *app) checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check URL",
		Short: "Check a file or a tree against its checksums",
		Long: `Read all of a file, or of every file in a tree, and compare it with every checksum
recorded for it: ours, Spark's and Hadoop's. Nothing is changed.

It prints a line for each file that needs attention:
  corrupt     the data fails its checksum, or a *.zip is not a sound archive
  checksum    a checksum file is stale or damaged, which can stop Spark
  unverified  no checksum vouches for the data
  unreadable  the file could not be checked
  orphan      a checksum file whose data is gone; harmless
  foreign     a file that ends in .crc, but holds no checksum` +
			exitHelp("nothing is damaged", "data or a checksum file is damaged, URL is absent, or --strict met an unverified file"),
		Example: `  holdfast fs check s3://bucket/backup
  holdfast fs check --strict --json /var/lib/state`,
		Args: operands("URL"),
	}
	strict := strictFlag(cmd)
	asJSON := cmd.Flags().Bool("json", false, "print one JSON object, with an entry for every file")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		reports, err := a.visit(cmd.Context(), args[0], a.checkFile, integrity.CheckTree)
		if err != nil {
			return err
		} else if *asJSON {
			return a.printCheckJSON(cmd.Context(), reports, *strict)
		}
		return a.printCheck(cmd.Context(), reports, *strict)
	}
	return cmd
}

type (
	fileVisitor = func(ctx context.Context, bare *vfs.FS, name string) (integrity.Report, error)
	treeVisitor = func(ctx context.Context, bare *vfs.FS, dir string, opts *integrity.TreeOptions) iter.Seq2[integrity.Report, error]
)

// visit applies one visitor or the other to what is at url.
func (a *app) visit(ctx context.Context, url string, file fileVisitor, tree treeVisitor) (iter.Seq2[integrity.Report, error], error) {
	at, err := a.openPlace(ctx, url)
	if err != nil {
		return nil, err
	}
	if isFile, err := at.find(ctx); err != nil {
		return nil, err
	} else if isFile && integrity.IsSidecar(at.name) {
		return nil, exit.Misuse.Errorf("%s is a checksum file; name the file that it belongs to", at.url)
	} else if isFile {
		return func(yield func(integrity.Report, error) bool) { yield(file(ctx, at.parent, at.name)) }, nil
	}
	folder, err := at.parent.Sub(at.name)
	if err != nil {
		return nil, err
	}
	validate := func(ctx context.Context, report integrity.Report) error {
		return a.checkArchive(ctx, folder, report.Name)
	}
	return untilOutage(tree(ctx, folder, ".", &integrity.TreeOptions{Validate: validate})), nil
}

func (a *app) checkFile(ctx context.Context, bare *vfs.FS, name string) (integrity.Report, error) {
	report, err := integrity.Check(ctx, bare, name)
	if err != nil || report.State == integrity.Corrupt {
		return report, err
	}
	err = a.checkArchive(ctx, bare, name)
	if corrupt, ok := errors.AsType[*vfs.CorruptError](err); ok {
		report.State, report.Reason, err = integrity.Corrupt, corrupt.Reason, nil
	}
	return report, err
}

// checkArchive applies the rules for a *.zip, if name is one.
func (a *app) checkArchive(ctx context.Context, bare *vfs.FS, name string) error {
	if !strings.HasSuffix(name, ".zip") {
		return nil
	}
	r, err := a.checkZips(bare).OpenReaderAt(ctx, name)
	if err != nil {
		return err
	}
	return r.Close()
}

const (
	labelUnreadable = "unreadable"
	labelChecksum   = "checksum"
)

// judge returns a report's label, which is empty if all is well, and its status.
func judge(report integrity.Report, err error, strict bool) (label string, status exit.Status) {
	bad := func(c integrity.Condition) bool { return c == integrity.SidecarStale || c == integrity.SidecarDamaged }
	switch {
	case err != nil:
		return labelUnreadable, statusInTree(err)
	case report.State == integrity.Corrupt:
		return string(report.State), exit.Failed
	case (bad(report.Sidecar) || bad(report.Hadoop)) && report.State == integrity.OK:
		return labelChecksum, exit.Failed
	case bad(report.Sidecar) || bad(report.Hadoop), strict && report.State != integrity.OK && report.State != integrity.Orphan:
		return string(report.State), exit.Failed
	case report.State != integrity.OK:
		return string(report.State), exit.OK
	}
	return "", exit.OK
}

func (a *app) printCheck(ctx context.Context, reports iter.Seq2[integrity.Report, error], strict bool) error {
	var files int
	var size int64
	var outcomes tally
	var status exit.Status
	mendable := false
	for report, err := range reports {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		label, fileStatus := judge(report, err, strict)
		if status = status.And(fileStatus); err == nil && report.Sidecar != "" {
			files, size = files+1, size+report.Size
		}
		if label != "" {
			a.stderr.ClearStatus()
		}
		switch {
		case label == "" && report.Sidecar == integrity.SidecarMissing && report.Hadoop == integrity.SidecarMissing:
			label = "ok but unsealed"
		case label == "":
			label = "ok"
		case label == labelUnreadable:
			a.stderr.Line("%-10s  %v", label, err)
			a.noteLimit(err)
		case label == labelChecksum:
			a.stdout.Line("%-10s  %s: the data is sound, but %s", label, report.Name, report.Reason)
			label, mendable = "with a bad checksum file", true
		default:
			a.stdout.Line("%-10s  %s: %s", label, report.Name, report.Reason)
		}
		outcomes.add(label)
		a.stderr.Status("%s (%s)", console.Count(files, "file"), console.Bytes(size))
	}
	a.stderr.ClearStatus()
	a.stdout.Line("Checked %s (%s)%s.", console.Count(files, "file"), console.Bytes(size), outcomes.after(": "))
	if mendable {
		a.stdout.Line("To replace the bad checksum files of sound data, run 'holdfast fs seal' on the same URL.")
	}
	return status.Err()
}

type checkJSON struct {
	Status string     `json:"status"`
	Files  []fileJSON `json:"files"`
}

type fileJSON struct {
	Path    string              `json:"path"`
	Size    int64               `json:"size"`
	State   integrity.State     `json:"state"`
	Sidecar integrity.Condition `json:"sidecar,omitempty"`
	Hadoop  integrity.Condition `json:"hadoop,omitempty"`
	Reason  string              `json:"reason,omitempty"`
}

func (a *app) printCheckJSON(ctx context.Context, reports iter.Seq2[integrity.Report, error], strict bool) error {
	out := checkJSON{Files: []fileJSON{}}
	var status exit.Status
	for report, err := range reports {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		_, fileStatus := judge(report, err, strict)
		if status = status.And(fileStatus); err != nil {
			report.State, report.Reason = labelUnreadable, err.Error()
			a.noteLimit(err)
		}
		out.Files = append(out.Files, fileJSON{report.Name, report.Size, report.State, report.Sidecar, report.Hadoop, report.Reason})
	}
	out.Status = map[exit.Status]string{exit.OK: "sound", exit.Failed: "damaged", exit.CouldNotLook: "incomplete"}[status]
	if err := a.printJSON(out, ""); err != nil {
		return err
	}
	return status.Err()
}
