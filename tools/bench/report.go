package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/tools/bench/internal/report"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

func reportCommand() *cobra.Command {
	var chart string
	cmd := &cobra.Command{
		Use:     "report RESULTS",
		Short:   `Print the tables for the runs that "make bench" recorded`,
		Example: "  bench report bin/bench.jsonl --svg docs/performance.svg",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			results, err := report.Read(file)
			if err == nil {
				err = errors.Join(results.Markdown(cmd.OutOrStdout()), writeChart(results, chart))
			}
			if err != nil {
				return exit.Failed.Errorf("%s: %w", args[0], err)
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&chart, "svg", "", "also write a chart of the ratios against tuned Spark to `FILE`")
	return cmd
}

func writeChart(results *report.Results, path string) error {
	if path == "" {
		return nil
	}
	svg, err := results.Chart()
	if err != nil {
		return err
	}
	return os.WriteFile(path, svg, 0o644)
}
