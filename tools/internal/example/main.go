package example

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/tools/internal/cmdline"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

// Main parses the process's arguments, calls run, and exits.
func (c *Command) Main(run func(ctx context.Context, stdout io.Writer) error) {
	exit.Run(c.Flags.Name(), func(ctx context.Context, p *exit.Process) exit.Status {
		p.IfInterrupted("no committed batch is lost. Run the same command again to go on.")
		return c.execute(ctx, p.Stdout, p.Stderr, run)
	})
}

// Serve is Main for a program that runs until it is stopped, and handles that signal itself.
func (c *Command) Serve(run func(ctx context.Context) error) {
	ctx := context.Background()
	stdout, stderr := console.Standard(ctx, os.Stdout, func() {}), console.Standard(ctx, os.Stderr, func() {})
	os.Exit(int(c.execute(ctx, stdout, stderr, func(ctx context.Context, _ io.Writer) error { return run(ctx) })))
}

func (c *Command) execute(ctx context.Context, stdout, stderr *console.Stream, run func(ctx context.Context, stdout io.Writer) error) exit.Status {
	defer c.Storage.Close()
	log.SetOutput(stderr)
	c.Options.Logger = slog.Default()

	err := c.Parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		_, err = fmt.Fprintf(stdout, "%s\n\nFlags:\n%s", c.help, c.Flags.FlagUsages())
	} else if err == nil {
		err = run(ctx, stdout)
	}
	if err != nil {
		fmt.Fprintf(stderr, "%s: %v\n", c.Flags.Name(), err)
		if advice := advise(c.Flags.Name(), err); advice != "" {
			stderr.Line("%s", advice)
		}
	}
	return exit.Of(err)
}

func advise(name string, err error) string {
	switch {
	case errors.Is(err, vfs.ErrLimit):
		return cmdline.LimitHint(err)
	case errors.Is(err, checkpoint.ErrBadTime) && strings.Contains(err.Error(), "Options.ResetTime"):
		return fmt.Sprintf("In %s, Options.ResetTime is --reset-time.", name)
	case strings.Contains(err.Error(), "Options.IgnoreReceipt"):
		return fmt.Sprintf("In %s, Options.IgnoreReceipt is --ignore-receipt.", name)
	case strings.Contains(err.Error(), "another ReceiptTopic"):
		return fmt.Sprintf("In %s, ReceiptTopic is --receipt-topic.", name)
	case errors.Is(err, sparkrow.ErrIncompatible):
		return fmt.Sprintf("This is another query's checkpoint. Give %s a folder of its own.", name)
	}
	return exit.Advice(name, err)
}
