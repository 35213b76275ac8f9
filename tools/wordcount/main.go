// Wordcount counts the words of a text file, exactly once. Kill it at any moment
// and run it again: it goes on where it stopped. If the file has grown, it
// counts the rest.
//
//	wordcount --checkpoint URL [--partitions N] [--batch-lines N] [--engine rocksdb|memory] FILE
//
// count.go is the part to copy.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/backends/all"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

const usage = `Usage: wordcount --checkpoint URL [flags] FILE

Prints each word of FILE and its count. A word is a run of Unicode letters, in
lower case. FILE is UTF-8, or UTF-16 with a byte order mark, and may grow.
Exits 0 when done, 1 on damage or changed input, 2 on misuse, 3 on other failures.

`

type config struct {
	url, file  string
	batchLines int
	options    checkpoint.Options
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
		fmt.Fprintln(os.Stderr, "wordcount:", err)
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
	flags := pflag.NewFlagSet("wordcount", pflag.ContinueOnError)
	flags.StringVar(&cfg.url, "checkpoint", "", "keep the counts at this path or `URL`")
	flags.IntVar(&cfg.options.Partitions, "partitions", 0, "partitions of the state (default: the checkpoint's, or 4)")
	flags.IntVar(&cfg.batchLines, "batch-lines", 1000, "lines in a batch")
	flags.StringVar(&engine, "engine", engine, "rocksdb or memory")
	flags.Usage = func() { fmt.Print(usage, flags.FlagUsages()) }

	switch err = flags.Parse(args); {
	case err != nil:
	case cfg.url == "" || flags.NArg() != 1:
		err = errors.New("give --checkpoint URL and one FILE")
	case cfg.batchLines < 1 || flags.Changed("partitions") && cfg.options.Partitions < 1:
		err = errors.New("--batch-lines and --partitions are at least 1")
	case engine == "rocksdb":
		cfg.options.Engine = rocksdb.Engine()
	case engine != "memory":
		err = fmt.Errorf("--engine is rocksdb or memory, not %q", engine)
	}
	if err != nil {
		return cfg, exit.Misuse.Errorf("%w; see wordcount --help", err)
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
	fsys, err := vfs.OpenURL(ctx, cfg.url, all.Schemes()...)
	if err != nil {
		return err
	}
	defer fsys.Close()
	return countAndPrint(ctx, fsys, in, cfg, os.Stdout)
}
