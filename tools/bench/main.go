// Bench measures Holdfast through its exported API.
//
//	bench state        a state store's load, upload, restore and commits
//	bench sparse       many partitions, of which each batch touches five
//	bench sustained    one store, with snapshots and retention running
//	bench velocity     a whole job on typed state: deduplication, totals, windows and timers
//	bench stores       the peak memory of many stores under one budget
//	bench trips        the round trips and requests of batches, on a distant storage
//	bench requests     the requests of a steady batch as S3 bills them, and the objects of a restore
//	bench cold-start   the first commit on an empty disk, against the download
//	bench plain-file   what a small durable file costs without Holdfast
//
// Each prints one line of JSON. "make bench" runs them beside their peers, and
// "bench report" turns its results into tables.
// docs/performance.md has the method and the current figures.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/pprof"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/bench/internal/meter"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func main() {
	exit.Main(func(ctx context.Context) exit.Status { return exit.Of(rootCommand().ExecuteContext(ctx)) })
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "bench", Short: "Measure Holdfast; data goes under $TMPDIR", SilenceUsage: true}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return exit.Misuse.Errorf("%w", err) })
	root.AddCommand(stateCommand(), sparseCommand(), sustainedCommand(), velocityCommand(), storesCommand(), plainFileCommand(), reportCommand(), tripsCommand())
	root.AddCommand(coldStartCommand(), requestsCommand())
	return root
}

// A rig is the storage and the engine that a benchmark runs on.
type rig struct {
	engine, keep, profile string
	cacheMB, budgetMB     int64
	fsync                 bool

	fsys *vfs.FS
}

func (r *rig) addFlags(flags *pflag.FlagSet, cacheMB int64) {
	flags.StringVar(&r.engine, "engine", "rocksdb", "rocksdb or memory")
	flags.Int64Var(&r.cacheMB, "cache-mb", cacheMB, "RocksDB's block cache, in MiB")
	flags.Int64Var(&r.budgetMB, "budget-mb", 512, "the memory budget, in MiB, the cache included")
	flags.BoolVar(&r.fsync, "fsync", r.fsync, "sync what is published, as production does and Spark does not")
	flags.StringVar(&r.keep, "keep", "", "write the checkpoint in `DIR`, and keep it")
	flags.StringVar(&r.profile, "cpuprofile", "", "write a CPU profile to `FILE`")
}

func (r *rig) options() (opts stateengine.Options, err error) {
	if r.engine == "rocksdb" {
		opts.Engine = rocksdb.Engine()
	} else if r.engine != "memory" {
		return opts, exit.Misuse.Errorf("--engine is rocksdb or memory, not %q", r.engine)
	}
	opts.Budget, err = stateengine.NewBudget(r.budgetMB<<20, r.cacheMB<<20)
	return opts, err
}

// A header is what every result starts with.
type header struct {
	Engine   string            `json:"engine"`
	Flags    map[string]string `json:"flags"`
	MaxRSSMB int64             `json:"max_rss_mb"`
}

// measure runs a benchmark on fresh storage, and prints its result.
func measure[T any](cmd *cobra.Command, r *rig, result *T, h *header, run func(context.Context) error) (err error) {
	dir := r.keep
	if dir == "" {
		if dir, err = os.MkdirTemp("", "holdfast-bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(dir)
	}
	if r.fsys, err = local.New(dir, &local.Options{NoSync: !r.fsync}); err != nil {
		return err
	}
	defer r.fsys.Close()
	stop, err := startProfile(r.profile)
	if err != nil {
		return err
	}
	if err := errors.Join(run(cmd.Context()), stop()); err != nil {
		return err
	}
	*h = header{Engine: r.engine, Flags: map[string]string{}, MaxRSSMB: meter.Now().PeakBytes >> 20}
	cmd.Flags().Visit(func(f *pflag.Flag) { h.Flags[f.Name] = f.Value.String() })
	return json.NewEncoder(cmd.OutOrStdout()).Encode(result)
}

func startProfile(path string) (stop func() error, err error) {
	if path == "" {
		return func() error { return nil }, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("--cpuprofile: %w", err)
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, pprof.StartCPUProfile(file)
}
