package main

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/tools/bench/internal/meter"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

// plainFileBytes is about the changelog of one of the state workload's small commits.
const plainFileBytes = 7000

type plainFileResult struct {
	CreateP50 float64 `json:"create_p50_ms"`
}

func plainFileCommand() *cobra.Command {
	var files int
	cmd := &cobra.Command{
		Use:   "plain-file",
		Short: "Create small durable files without Holdfast, as the yardstick for --fsync",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if files < 1 {
				return exit.Misuse.Errorf("--files is at least 1")
			}
			dir, err := os.MkdirTemp("", "holdfast-bench-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			data, times := make([]byte, plainFileBytes), make([]time.Duration, files)
			for i := range times {
				began := time.Now()
				if err := createDurably(filepath.Join(dir, strconv.Itoa(i)), data); err != nil {
					return err
				}
				times[i] = time.Since(began)
			}
			return json.NewEncoder(cmd.OutOrStdout()).Encode(plainFileResult{meter.PercentileMs(times, 50)})
		},
	}
	cmd.Flags().IntVar(&files, "files", 200, "files to create")
	return cmd
}

// createDurably writes and syncs a temporary file, renames it, and syncs its folder.
func createDurably(path string, data []byte) error {
	file, err := os.Create(path + ".tmp")
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close(), os.Rename(file.Name(), path)); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
