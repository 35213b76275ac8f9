package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/internal/suggest"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/tools/internal/cmdline"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func (a *app) dumpCommand() *cobra.Command {
	var rows rowFlags
	var batch int64
	cmd := &cobra.Command{
		Use:   "dump URL",
		Short: "Print the rows of a checkpoint's state",
		Long: `Print the state that a batch left, partition by partition: as a table on a
terminal, and otherwise as JSON Lines, spelled as Spark's to_json spells them.

If the checkpoint has several operators, stores or state variables, dump lists
the flags to choose from. Without a schema it prints the stored bytes, in base64.
It changes nothing, and works beside a running query.` +
			exitHelp("every row was printed", "damaged, or no such batch or partition; the output is not whole"),
		Example: `  holdfast dump s3://logs/orders
  holdfast dump checkpoint --batch 41 --state-var basket --format csv > baskets.csv
  holdfast dump checkpoint --store left-keyWithIndexToValue --partition 7`,
		Args: operands("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.printRows(cmd, args[0], &rows, func(ctx context.Context, fsys *vfs.FS, w io.Writer, opts admin.RowOptions) error {
				return admin.Dump(ctx, fsys, w, &admin.DumpOptions{RowOptions: opts, Batch: ifGiven(cmd, "batch", batch)})
			})
		},
	}
	cmd.Flags().Int64Var(&batch, "batch", 0, "print the state after batch `N` (default: the newest commit)")
	rows.register(cmd)
	return cmd
}

// rowFlags are the flags that dump and diff share.
type rowFlags struct {
	admin.RowOptions
	operator, partition int
	format              string
	asJSON              bool
}

func (f *rowFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.IntVar(&f.operator, "operator", 0, "choose operator `N`")
	flags.StringVar(&f.Store, "store", "", "choose the store `NAME`, such as one of a join's four")
	flags.StringVar(&f.Variable, "state-var", "", "choose the state variable or column family `NAME`")
	flags.BoolVar(&f.Timers, "timers", false, "choose the timers of transformWithState")
	flags.IntVar(&f.partition, "partition", 0, "print only partition `N`")
	flags.StringVar(&f.format, "format", "", "print as `jsonl|table|csv` (default: table on a terminal, otherwise jsonl)")
	flags.BoolVar(&f.asJSON, "json", false, "the same as --format jsonl")
	flags.BoolVar(&f.Raw, "raw", false, "print the stored bytes of keys and values, in base64")
}

// ifGiven returns a flag's value, or nil if the flag was left out.
func ifGiven[T any](cmd *cobra.Command, flag string, value T) *T {
	if !cmd.Flags().Changed(flag) {
		return nil
	}
	return &value
}

func (a *app) printRows(cmd *cobra.Command, url string, f *rowFlags, run func(context.Context, *vfs.FS, io.Writer, admin.RowOptions) error) error {
	opts, out := f.RowOptions, io.Writer(a.stdout)
	format := "jsonl"
	if a.stdout.IsTerminal() {
		if out = (lineWriter{a.stdout}); !f.asJSON {
			format = "table"
		}
	}
	format = cmp.Or(f.format, format)
	if err := cmdline.OneOf("--format", format, flagChoices("format")...); err != nil {
		return exit.Misuse.Errorf("%w", err)
	} else if f.asJSON && format != "jsonl" {
		return exit.Misuse.Errorf("give --json or --format %s, and not both", format)
	}
	opts.Format = map[string]admin.Format{"jsonl": admin.JSONLines, "table": admin.Table, "csv": admin.CSV}[format]
	opts.Operator, opts.Partition = ifGiven(cmd, "operator", f.operator), ifGiven(cmd, "partition", f.partition)
	fsys, err := a.openCheckpoint(cmd.Context(), url)
	if err != nil {
		return err
	}
	var done func()
	opts.Options, done = a.adminOptions()
	err = run(cmd.Context(), fsys, out, opts)
	done()
	switch {
	case errors.Is(err, admin.ErrAmbiguous) || errors.Is(err, admin.ErrNoState):
		for line := range strings.SplitSeq("holdfast: "+err.Error(), "\n") {
			a.stderr.Line("%s", line)
		}
		if unknown, ok := errors.AsType[*admin.NameError](err); ok {
			if meant := suggest.Nearest(unknown.Name, unknown.Known); meant != "" {
				a.stderr.Line("Did you mean %q?", meant)
			} else if len(unknown.Known) > 0 {
				a.stderr.Line("The names there are %q.", unknown.Known)
			}
			return exit.Misuse
		}
		return exit.Of(err)
	case errors.Is(err, vfs.ErrCorrupt):
		a.stderr.Line("holdfast: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
		a.stderr.Line("The output is not the whole state. To learn what still loads:  holdfast verify %s", withoutSecrets(url))
		return exit.Of(err)
	case err != nil:
		return fmt.Errorf("%s: %w", withoutSecrets(url), err)
	}
	return nil
}

// A lineWriter takes whole lines, and makes each safe for a terminal.
type lineWriter struct{ *console.Stream }

func (w lineWriter) Write(lines []byte) (int, error) {
	for line := range strings.Lines(string(lines)) {
		w.Line("%s", strings.TrimSuffix(line, "\n"))
	}
	return len(lines), w.Err()
}
