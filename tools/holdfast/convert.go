package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

type convertFlags struct {
	changeFlags
	dropFlags
	provider, layout string
}

func (f convertFlags) newLayout() checkpoint.Layout {
	return checkpoint.Layout(strings.ToLower(f.layout))
}

func (a *app) convertCommand() *cobra.Command {
	var f convertFlags
	cmd := &cobra.Command{
		Use:        "convert URL --provider rocksdb | --layout spark|packed",
		SuggestFor: []string{"migrate"},
		Short:      "Move a Spark query to RocksDB, or a checkpoint to the other layout",
		Long: `With --provider, move the state of the newest batch from Spark's default provider,
which keeps it on the heap, to RocksDB. With --layout, give a checkpoint of
Holdfast's the layout that Spark can read, or the packed one, which takes one
object for a batch. Stop the query first. Each new store is read back and
compared before anything is committed.

It prints its plan, and acts only with --apply, which adds a batch that reads no
input, and sets the earlier ones aside; 'holdfast undo' reverses that. With --to
it writes a new checkpoint at once, and leaves URL alone. Either is safe to kill
and run again.

Spark skips the number of the added batch, so --provider with --apply needs --sink.

A last batch that began and was never committed is refused, unless you add
--drop-uncommitted. The query then reads that batch's input again.` + exit.Help("done, or it could be", "refused, and nothing was changed"),
		Example: `  holdfast convert s3://logs/orders --provider rocksdb
  holdfast convert s3://logs/orders --provider rocksdb --sink s3://lake/orders --apply
  holdfast convert checkpoint --provider rocksdb --to checkpoint-rocksdb
  holdfast convert s3://logs/visits --layout spark --to s3://logs/visits-for-spark
  holdfast convert s3://logs/visits --layout packed --apply`,
		Args: operands("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch empty := emptyFlag(cmd, "sink", "to", "spark-url"); {
			case empty != "":
				return exit.Misuse.Errorf("--%s is empty", empty)
			case f.provider == "" && f.layout == "":
				return exit.Misuse.Errorf("convert needs --provider %s, or --layout spark or packed", admin.ProviderRocksDB)
			case f.provider != "" && f.layout != "":
				return exit.Misuse.Errorf("--provider is for Spark's checkpoint, and --layout for Holdfast's; choose one")
			case f.newLayout().Check() != nil:
				return exit.Misuse.Errorf("--layout takes spark or packed; got %q", f.layout)
			case f.provider != "" && !strings.EqualFold(f.provider, admin.ProviderRocksDB):
				return exit.Misuse.Errorf("--provider takes only %s; got %q", admin.ProviderRocksDB, f.provider)
			case f.to != "" && f.apply:
				return exit.Misuse.Errorf("--to writes a new checkpoint and --apply changes this one; choose one")
			case f.to != "" && isFileSink(f.sink) && !f.dropUncommitted:
				return exit.Misuse.Errorf("--to keeps the batch number, so the sink needs no change; leave out --sink")
			case f.to == "" && f.sparkURL != "":
				return exit.Misuse.Errorf("--spark-url names the new checkpoint, so it needs --to")
			}
			if err := checkSparkURL(f.sparkURL); err != nil {
				return err
			}
			return a.convert(cmd.Context(), args[0], f)
		},
	}
	cmd.Flags().StringVar(&f.provider, "provider", "", "the state store provider to move to, `NAME`: rocksdb")
	cmd.Flags().StringVar(&f.layout, "layout", "", "the layout to move to, `NAME`: spark or packed")
	f.registerDrop(cmd)
	f.register(cmd, "write a new checkpoint at `DST`, which must be empty")
	a.jsonFlag(cmd, "print one JSON object, with the plan and the settings")
	return cmd
}

type convertedJSON struct {
	changeJSON
	Provider    string            `json:"provider"`
	Layout      checkpoint.Layout `json:"layout"`
	Batch       int64             `json:"batch"`
	Rows        int64             `json:"rows"`
	AlreadyDone bool              `json:"alreadyDone"`
	Settings    []admin.Setting   `json:"settings"`
}

func (a *app) convert(ctx context.Context, url string, f convertFlags) error {
	fsys, err := a.openCheckpoint(ctx, url)
	if err != nil {
		return err
	}
	opts := admin.ConvertOptions{Provider: strings.ToLower(f.provider), Layout: f.newLayout()}
	opts.Target, err = a.openTarget(ctx, url, f.changeFlags)
	if err != nil {
		return err
	}
	opts.DropUncommitted, opts.Stopped = f.dropUncommitted, f.stopped
	opts.WorkDir, opts.Progress = a.workDir, a.showProgress
	if onlyWeRead := opts.Layout == checkpoint.Packed; rocksdb.Available() || !onlyWeRead {
		opts.Engine = rocksdb.Engine()
	}
	done, err := admin.Convert(ctx, fsys, &opts)
	a.endWork()
	if err != nil {
		return err
	}
	result := convertedJSON{changeAsJSON(done.Change), admin.ProviderRocksDB, cmp.Or(opts.Layout, checkpoint.Spark), done.Batch, max(done.RowsRead, done.RowsWritten), done.AlreadyDone, done.Settings}
	return a.printResult(result, func() { a.printConversion(done, opts.Layout, url, withoutSecrets(f.to)) })
}

func (a *app) printConversion(done *admin.Converted, layout checkpoint.Layout, url, to string) {
	where := "RocksDB"
	if layout != "" {
		where = "the layout " + string(layout)
	}
	rows := console.Count(done.RowsWritten, "row")
	if !done.AlreadyDone {
		a.printChange(&done.Change)
	}
	switch {
	case done.AlreadyDone:
		a.stdout.Line("An earlier run committed batch %d, in %s. There is nothing left to do.", done.Batch, where)
	case to != "":
		a.stdout.Line("Wrote batch %d to %s: %s in %s.", done.Batch, to, rows, where)
	case done.Applied && done.Resumed:
		a.stdout.Line("Committed batch %d, in %s.", done.Batch, where)
	case done.Applied:
		a.stdout.Line("Committed batch %d: %s in %s.", done.Batch, rows, where)
	}
	if layout == "" {
		a.stdout.Line("Once it is converted, the query needs Spark 3.2 or later. Start it with:")
	}
	for _, setting := range done.Settings {
		a.stdout.Line("  %s=%s", setting.Name, setting.Value)
		a.stdout.Line("      %s", setting.Why)
	}
	if done.Applied && to == "" && !done.AlreadyDone {
		a.stdout.Line("%s", undoHint(&done.Change, url))
	}
}
