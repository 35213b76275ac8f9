// Package example is the command line that wordcount, visits and velocity share. It is
// flags and printing, and none of it is needed to use the library.
package example

import (
	"errors"

	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/backends/all"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/cmdline"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/tools/internal/location"
)

// A Command is an example's command line and, after Parse, what was typed.
type Command struct {
	// Flags takes the example's own flags too.
	Flags *pflag.FlagSet
	// Storage opens URLs under the limits that were given.
	Storage location.Opener

	File       string
	BatchLines int
	Options    checkpoint.Options

	help, checkpoint, engine, layout string
	readsFile                        bool
}

// NewCommand is [NewService] for an example that reads a FILE.
func NewCommand(name, help string) *Command {
	c := NewService(name, help)
	c.readsFile = true
	c.Flags.IntVar(&c.BatchLines, "batch-lines", 1000, "read `N` lines in a batch")
	return c
}

// NewService returns the flags that every example has. help comes before their list.
func NewService(name, help string) *Command {
	flags := pflag.NewFlagSet(name, pflag.ContinueOnError)
	c := &Command{Flags: flags, Storage: location.Opener{Schemes: all.Schemes()}, help: help}
	flags.StringVar(&c.checkpoint, "checkpoint", "", "keep the state at this path or `URL`")
	flags.IntVar(&c.Options.Partitions, "partitions", 0, "keep the state in `N` partitions (default: the checkpoint's, or 4)")
	flags.StringVar(&c.engine, "engine", "", "run on `rocksdb|memory` (default: rocksdb, in a build that has it)")
	flags.StringVar(&c.layout, "layout", "", "store batches as `packed|spark`; Spark reads only its own (default: the checkpoint's, or packed)")
	flags.StringVar(&c.Options.WorkDir, "work-dir", "", "keep the local copy of the state in `DIR`, for the next run too (default: a temporary folder)")
	flags.BoolVar(&c.Options.ResetTime, "reset-time", false, "take a stored time that is far in the future back to the clock; for one run")
	cmdline.ParityFlag(flags, &c.Options.Parity)
	cmdline.LimitFlag(flags, &c.Storage.Limits)
	flags.Usage = func() {} // Main prints it
	return c
}

// Parse reads the arguments. Its error is misuse, or matches pflag.ErrHelp.
func (c *Command) Parse(args []string) error {
	cmdline.UseDecimal(c.Flags)
	err := cmdline.Explain(c.Flags, c.Flags.Parse(args))
	switch {
	case err != nil:
	case c.readsFile && (c.checkpoint == "" || c.Flags.NArg() != 1):
		err = errors.New("give --checkpoint URL and one FILE")
	case !c.readsFile && (c.checkpoint == "" || c.Flags.NArg() != 0):
		err = errors.New("give --checkpoint URL, and nothing but flags")
	case c.readsFile && c.BatchLines < 1:
		err = errors.New("--batch-lines is at least 1")
	case c.Flags.Changed("partitions") && c.Options.Partitions < 1:
		err = errors.New("--partitions is at least 1")
	case c.Flags.Changed("engine"):
		err = cmdline.OneOf("--engine", c.engine, "rocksdb", "memory")
	}
	if err == nil && c.Flags.Changed("layout") {
		err = cmdline.OneOf("--layout", c.layout, string(checkpoint.Packed), string(checkpoint.Spark))
	}
	if err != nil {
		return exit.Misuse.Errorf("%w", err)
	}
	c.Options.Layout = checkpoint.Layout(c.layout)
	if c.engine == "rocksdb" || (c.engine == "" && rocksdb.Available()) {
		c.Options.Engine = rocksdb.Engine()
	}
	c.File = c.Flags.Arg(0)
	return c.Storage.CheckLocal("--work-dir", c.Options.WorkDir)
}
