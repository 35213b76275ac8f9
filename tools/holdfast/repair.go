package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

// repairRequest is what was typed.
type repairRequest struct {
	url, sink, to string
	admin.RepairOptions
}

func (a *app) repairCommand() *cobra.Command {
	var r repairRequest
	var toBatch int64
	cmd := &cobra.Command{
		Use:        "repair URL",
		SuggestFor: []string{"fix", "rewind", "recover"},
		Short:      "Mend a damaged checkpoint, or rewind it to a batch",
		Long: `Check a checkpoint as verify does, and plan the repair that loses least. Stop the
query first. The plan is only printed, until you add --apply or --to.

Without --to-batch, the newest batch keeps exactly its state. A repair that would
replay input is refused, with the command that allows it. No offset, query id or
changelog is ever invented. What a repair replaces moves to _holdfast/quarantine/,
and "holdfast undo" puts it back. If it is cut short, run the same command again.` +
			exitHelp("repaired, planned, or nothing to repair", "refused, or damage remains"),
		Example: `  holdfast repair s3://logs/orders
  holdfast repair s3://logs/orders --apply
  holdfast repair checkpoint --to-batch 40 --sink output --apply
  holdfast repair checkpoint --to mended`,
		Args: operands("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			if r.url = args[0]; cmd.Flags().Changed("to-batch") {
				r.ToBatch = &toBatch
			}
			for _, name := range []string{"query-id", "sink", "to"} {
				if flag := cmd.Flags().Lookup(name); flag.Changed && flag.Value.String() == "" {
					return exit.Misuse.Errorf("--%s needs a value", name)
				}
			}
			switch {
			case toBatch < 0:
				return exit.Misuse.Errorf("--to-batch takes a batch, from 0")
			case r.to != "" && r.Apply:
				return exit.Misuse.Errorf("--to writes a new checkpoint and --apply changes this one; give one of them")
			case r.to != "" && r.sink != "":
				return exit.Misuse.Errorf("--to leaves this checkpoint usable, and rewinding its sink would not; run it without --sink, and then:  holdfast repair --to-batch N --sink %s --apply %s",
					typedURL(withoutSecrets(r.sink)), typedURL(withoutSecrets(r.to)))
			}
			return a.repair(cmd.Context(), r)
		},
	}
	cmd.Flags().Int64Var(&toBatch, "to-batch", 0, "go back to batch `N`; the query reads the later input again")
	cmd.Flags().StringVar(&r.QueryID, "query-id", "", "the query's `ID`, to restore a lost metadata file")
	cmd.Flags().StringVar(&r.sink, "sink", "", "also rewind the log of the file sink whose output is at `URL`")
	cmd.Flags().StringVar(&r.to, "to", "", "write the repaired checkpoint to the empty folder `DST`, and leave this one alone")
	cmd.Flags().BoolVar(&r.Apply, "apply", false, "change the checkpoint in place")
	return cmd
}

func (a *app) repair(ctx context.Context, r repairRequest) error {
	fsys, err := a.openCheckpoint(ctx, r.url)
	if err != nil {
		return err
	}
	if r.Sink, err = a.openSink(ctx, r.sink); err != nil {
		return err
	}
	if r.SparkURL = sparkURL(r.url); r.to != "" {
		if r.To, err = a.openFolder(ctx, r.to); err != nil {
			return err
		}
		r.SparkURL = sparkURL(r.to)
	}
	r.WorkDir, r.Engine, r.Progress = a.workDir, rocksdb.Engine(), a.showProgress
	repair, err := admin.Repair(ctx, fsys, &r.RepairOptions)
	if a.stderr.ClearStatus(); err != nil {
		return a.explainRefusal(r, err)
	}
	a.printFindings(repair.Findings)
	switch {
	case repair.Change == nil:
		a.stdout.Line("Nothing needs repair.")
	case r.to != "":
		a.printChange(repair.Change)
		a.stdout.Line("Wrote the repaired checkpoint to %s. The source is unchanged.", withoutSecrets(r.to))
	default:
		if a.printChange(repair.Change); r.Apply {
			a.stdout.Line("Done. To reverse it before the query runs again:  holdfast undo --apply %s", typedURL(r.url))
		}
	}
	if len(repair.Unrepaired) > 0 {
		return exit.Failed.Errorf("no repair can mend %s; restore that from a copy", repair.Unrepaired[0])
	}
	return nil
}

// explainRefusal prints the command that would not be refused, if there is one.
func (a *app) explainRefusal(r repairRequest, err error) error {
	need, ok := errors.AsType[*admin.RepairError](err)
	if !ok {
		return err
	}
	a.printFindings(need.Findings)
	command := "holdfast repair"
	if need.ToBatch != nil {
		command += fmt.Sprintf(" --to-batch %d", *need.ToBatch)
	}
	if need.NeedsQueryID {
		command += " --query-id ID"
	} else if r.QueryID != "" {
		command += " --query-id " + typedURL(r.QueryID)
	}
	if r.sink != "" {
		command += " --sink " + typedURL(r.sink)
	}
	if need.ToBatch != nil || need.NeedsQueryID {
		a.stdout.Line("To preview what would help:  %s %s", command, typedURL(r.url))
	}
	return err
}
