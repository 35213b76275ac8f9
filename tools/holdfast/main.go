// Holdfast keeps verified files on a disk, S3, GCS, Azure or HDFS, and checks
// and repairs streaming checkpoints. Run "holdfast help" for the commands.
//
// The program is flags and printing over the project's exported API. Each
// command is a method of app in a file of its own, and is listed in commands.
package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func main() {
	exit.Main(func(ctx context.Context) exit.Status {
		a := &app{stdin: os.Stdin, stdout: console.New(os.Stdout), stderr: console.New(os.Stderr), schemes: schemes()}
		return a.run(ctx, os.Args[1:])
	})
}

// An app is one run of the program.
type app struct {
	stdin   io.Reader
	stdout  *console.Stream // results
	stderr  *console.Stream // progress, warnings and errors
	schemes []vfs.Scheme

	workDir   string
	limits    vfs.Limits
	overLimit error     // the first that was met
	opened    []*vfs.FS // closed when the run ends
}

func (a *app) commands() []*cobra.Command {
	return []*cobra.Command{
		a.fsCommand(),
		a.probeCommand(),
		a.repartitionCommand(),
		a.undoCommand(),
		a.copyCommand(),
		a.gcCommand(),
		a.verifyCommand(),
		a.inspectCommand(),
		a.dumpCommand(),
		a.diffCommand(),
		a.repairCommand(),
		a.versionCommand(),
		completionCommand(),
	}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "holdfast",
		Short: "Verified files and streaming state, on any storage",
		Long: `Holdfast keeps files and streaming state on a disk, S3, GCS, Azure or HDFS.
A file appears whole, once, or not at all, and a wrong byte is never handed on.

A URL is a path, or one of
  file:///path
  s3://bucket/path[?endpoint=http://host:port&region=R]    also s3a, s3n
  gs://bucket/path
  azblob://container/path                                  also abfs[s], wasb[s]
  hdfs://host:port/path
Credentials come from each service's usual environment variables.` + exitHelp("sound or done", "damaged, absent or refused"),
		PersistentPreRunE: func(*cobra.Command, []string) error { return a.checkWorkDir() },
	}
	root.PersistentFlags().StringVar(&a.workDir, "work-dir", "", "spool large files in `DIR` (default: the system's temporary folder)")
	root.PersistentFlags().Var(limitFlag{&a.limits}, "limit", "change a limit on input, as `NAME=VALUE`, such as value=512MiB; may be repeated")
	showVersion := root.Flags().Bool("version", false, "print the version")
	root.RunE = func(cmd *cobra.Command, args []string) error {
		if *showVersion {
			return a.printVersion(false)
		}
		return needCommand(cmd, args)
	}
	root.AddCommand(a.commands()...)
	return root
}

func (a *app) checkWorkDir() error {
	if a.workDir == "" {
		return nil
	}
	if err := os.MkdirAll(a.workDir, 0o700); err != nil {
		return exit.Misuse.Errorf("--work-dir: %w", err)
	}
	return nil
}

func (a *app) run(ctx context.Context, args []string) exit.Status {
	defer a.closeStorage()
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	started := explainMisuse(root)
	offerCompletions(root)

	cmd, err := root.ExecuteContextC(ctx)
	a.stderr.ClearStatus()
	if err != nil && !*started {
		err = exit.Misuse.Errorf("%w", err)
	} else if failure := a.stdout.Err(); failure != nil {
		err = exit.CouldNotLook.Errorf("writing the output: %w", failure)
	}
	status := exit.Of(err)
	switch {
	case err == nil || exit.Reported(err):
	case ctx.Err() != nil:
		a.stderr.Line("holdfast: interrupted: %v", err)
	default:
		a.stderr.Line("holdfast: %v", err)
		if advice := exit.Advice(err); advice != "" {
			a.stderr.Line("%s", advice)
		} else if status == exit.Misuse {
			a.stderr.Line("Run '%s --help' for usage.", cmd.CommandPath())
		}
	}
	if a.noteLimit(err); a.overLimit != nil {
		a.stderr.Line("%s", limitHint(a.overLimit))
	}
	return status
}

func (a *app) warn(format string, args ...any) { a.stderr.Line("warning: "+format, args...) }
