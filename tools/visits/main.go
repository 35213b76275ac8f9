// Visits turns page views into visits, exactly once. Kill it at any moment and
// run it again: each visit is in the output one time.
//
//	visits --checkpoint URL --output URL [--gap 30m] [--follow] FILE
//
// job.go has the state and timers, and sink.go the output. They are the parts to copy.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/backends/all"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

const usage = `Usage: visits --checkpoint URL --output URL [flags] FILE

FILE is JSON Lines in UTF-8, and may grow. Each line is a page view:
  {"visitor":"v1","time":"2026-05-01T12:00:00Z","page":"/home"}
Visitors are compared exactly, case and spaces included.
A visit is a visitor's views that are less than --gap apart. It is written to
OUTPUT/<query id>/<batch>.jsonl once FILE has a view, by anyone, that is --gap
plus --lateness after its end. Until then it waits in the checkpoint.
Exits 0 when done, 1 on damage or bad input, 2 on misuse, 3 on other failures.

`

type config struct {
	checkpoint, output, file string
	gap, lateness, remember  time.Duration
	batchLines               int
	follow                   bool
	options                  checkpoint.Options
}

func main() {
	exit.Main(func(ctx context.Context) exit.Status {
		cfg, err := parseFlags(os.Args[1:])
		if err == nil {
			err = run(ctx, cfg)
		}
		if err == nil || errors.Is(err, pflag.ErrHelp) {
			return exit.OK
		}
		fmt.Fprintln(os.Stderr, "visits:", err)
		if advice := exit.Advice(err); advice != "" {
			fmt.Fprintln(os.Stderr, advice)
		}
		return exit.Of(err)
	})
}

func parseFlags(args []string) (cfg config, err error) {
	engine := "memory"
	if rocksdb.Available() {
		engine = "rocksdb"
	}
	flags := pflag.NewFlagSet("visits", pflag.ContinueOnError)
	flags.StringVar(&cfg.checkpoint, "checkpoint", "", "keep the state at this path or `URL`")
	flags.StringVar(&cfg.output, "output", "", "write visits under this path or `URL`")
	flags.DurationVar(&cfg.gap, "gap", 30*time.Minute, "the pause that ends a visit")
	flags.DurationVar(&cfg.lateness, "lateness", time.Minute, "how far a view may lag the newest of earlier batches; later ones are dropped")
	flags.DurationVar(&cfg.remember, "remember", 30*24*time.Hour, "how long, by the clock, a visitor's count of visits outlasts the last one")
	flags.BoolVar(&cfg.follow, "follow", false, "wait for FILE to grow")
	flags.IntVar(&cfg.options.Partitions, "partitions", 0, "partitions of the state (default: the checkpoint's, or 4)")
	flags.IntVar(&cfg.batchLines, "batch-lines", 1000, "lines in a batch")
	flags.StringVar(&engine, "engine", engine, "rocksdb or memory")
	flags.Usage = func() { fmt.Print(usage, flags.FlagUsages()) }

	switch err = flags.Parse(args); {
	case err != nil:
	case cfg.checkpoint == "" || cfg.output == "" || flags.NArg() != 1:
		err = errors.New("give --checkpoint URL, --output URL and one FILE")
	case cfg.batchLines < 1 || flags.Changed("partitions") && cfg.options.Partitions < 1:
		err = errors.New("--batch-lines and --partitions are at least 1")
	case cfg.gap <= 0 || cfg.gap%time.Millisecond != 0 || cfg.remember <= 0 || cfg.lateness < 0:
		err = errors.New("--gap is whole milliseconds, it and --remember are above 0, and --lateness is not below")
	case engine == "rocksdb":
		cfg.options.Engine = rocksdb.Engine()
	case engine != "memory":
		err = fmt.Errorf("--engine is rocksdb or memory, not %q", engine)
	}
	if err != nil {
		return cfg, exit.Misuse.Errorf("%w; see visits --help", err)
	}
	cfg.file, cfg.options.Logger = flags.Arg(0), slog.Default()
	return cfg, nil
}

func run(ctx context.Context, cfg config) error {
	in, err := openInput(cfg.file)
	if err != nil {
		return err
	}
	defer in.Close()
	state, err := vfs.OpenURL(ctx, cfg.checkpoint, all.Schemes()...)
	if err != nil {
		return err
	}
	defer state.Close()
	out, err := vfs.OpenURL(ctx, cfg.output, all.Schemes()...)
	if err != nil {
		return err
	}
	defer out.Close()
	return newJob(cfg, in, out).run(ctx, state)
}
