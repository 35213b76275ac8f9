// Visits turns page views into visits, exactly once. Kill it at any moment and
// run it again: each visit is in the output one time.
//
//	visits --checkpoint URL --output URL [--gap 30m] [--follow] FILE
//
// job.go has the state and the timers, and is the part to copy.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/tools/internal/example"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

var help = `Usage: visits --checkpoint URL --output URL [flags] FILE

FILE is JSON Lines in UTF-8, and may grow. Each line is a page view:
  {"visitor":"v1","time":"2026-05-01T12:00:00Z","page":"/home"}
Visitors are compared exactly, case and spaces included.
A visit is a visitor's views that are less than --gap apart. It is written to
OUTPUT/<query id>/<batch>.jsonl once FILE has a view, by anyone, that is --gap
plus --lateness after its end. Until then it waits in the checkpoint.
A hidden receipt there says how far the output goes. If the checkpoint is rewound
or restored to before that, visits stops, and names the files to remove.` +
	exit.Help("done", "FILE is absent, bad or changed, or the checkpoint or output is damaged or refused")

type config struct {
	*example.Command
	output                  string
	gap, lateness, remember time.Duration
	follow                  bool
}

func newConfig() *config {
	cfg := &config{Command: example.NewCommand("visits", help)}
	cfg.Flags.StringVar(&cfg.output, "output", "", "write visits under this path or `URL`")
	cfg.Flags.DurationVar(&cfg.gap, "gap", 30*time.Minute, "the pause that ends a visit")
	cfg.Flags.DurationVar(&cfg.lateness, "lateness", time.Minute, "how far a view may lag the newest of earlier batches; later ones are dropped")
	cfg.Flags.DurationVar(&cfg.remember, "remember", 30*24*time.Hour, "how long, by the clock, a visitor's count of visits outlasts the last one")
	cfg.Flags.BoolVar(&cfg.follow, "follow", false, "wait for FILE to grow")
	return cfg
}

func main() {
	cfg := newConfig()
	cfg.Main(func(ctx context.Context, _ io.Writer) error { return run(ctx, cfg) })
}

func run(ctx context.Context, cfg *config) error {
	if cfg.output == "" {
		return exit.Misuse.Errorf("give --output URL")
	}
	gapIsValid := cfg.gap > 0 && cfg.gap%time.Millisecond == 0
	if !gapIsValid || cfg.remember <= 0 || cfg.lateness < 0 {
		return exit.Misuse.Errorf("--gap is whole milliseconds, it and --remember are above 0, and --lateness is not below")
	}
	if _, err := os.Stat(cfg.File); err != nil { // before a checkpoint is started for it
		return err
	}
	out, err := cfg.Storage.Open(ctx, cfg.output)
	if err != nil {
		return err
	}
	state, err := cfg.OpenCheckpoint(ctx)
	if err != nil {
		return err
	}
	return runOn(ctx, cfg, state, out)
}

func runOn(ctx context.Context, cfg *config, state, out *vfs.FS) error {
	cfg.Options.NewPartitions = 4
	err := stream.Run(ctx, state, newJob(cfg, out), &stream.Options{
		Options: cfg.Options, Drain: !cfg.follow, BatchRecords: cfg.BatchLines, MaxLead: maxLead, Interval: 200 * time.Millisecond,
		// As a command, it takes over at once, ends when its storage stays away, and has little time left after a signal.
		Takeover: -1, Patience: time.Second, NoSignals: true, Grace: 2 * time.Second,
	})
	if fork, ok := errors.AsType[*stream.ForkError](err); ok {
		return withCure(fork)
	}
	return err
}

func withCure(fork *stream.ForkError) error {
	dir := fork.Receipt.QueryID
	if fork.Receipt.Number >= fork.Batch {
		return fmt.Errorf("%w. To have those visits written anew, remove the files from %010d on in the output's %s/, and its hidden .receipt files", fork, fork.Batch, dir)
	}
	return fmt.Errorf("%w. Rewind the checkpoint to where they agree or, to go on although visits may be missing or doubled, remove the hidden .receipt files in the output's %s/", fork, dir)
}
