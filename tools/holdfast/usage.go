package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/tools/internal/exit"
)

// exitHelp ends a command's help with what its statuses mean.
func exitHelp(ok, failed string) string {
	return fmt.Sprintf(`

Exit status:
  0  %s
  1  %s
  2  misuse: a wrong command, flag or URL
  3  could not look: network, permission, a missing bucket`, ok, failed)
}

// operands accepts exactly the named arguments.
func operands(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < len(names) {
			return fmt.Errorf("%s needs %s", cmd.Name(), strings.Join(names[len(args):], " and "))
		} else if len(args) > len(names) {
			return fmt.Errorf("unexpected argument %q; the usage is %s", withoutSecrets(args[len(names)]), cmd.UseLine())
		}
		return nil
	}
}

// explainMisuse gives every command under root the same handling of mistakes.
// It returns a flag that is set once a command starts: an error before that is misuse.
func explainMisuse(root *cobra.Command) *bool {
	started := new(bool)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(suggestFlag)
	root.InitDefaultHelpCmd()
	var visit func(cmd *cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.HasSubCommands() {
			// Left to itself, cobra answers a mistyped subcommand with help and success.
			if cmd.Args = suggestCommand; cmd.RunE == nil {
				cmd.RunE = needCommand
			}
		}
		if run := cmd.RunE; run != nil {
			cmd.RunE = func(cmd *cobra.Command, args []string) error {
				*started = true
				return run(cmd, args)
			}
		} else if cmd.Name() == "help" {
			cmd.Args = suggestTopic
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(root)
	return started
}

func needCommand(cmd *cobra.Command, _ []string) error {
	fmt.Fprintf(cmd.ErrOrStderr(), "%s needs a command.\n\n%s", cmd.CommandPath(), cmd.UsageString())
	return exit.Misuse
}

func suggestCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	paths := map[string]string{} // what might be typed, to the command
	var names []string
	for _, group := range append([]*cobra.Command{cmd}, cmd.Commands()...) {
		for _, child := range group.Commands() {
			for _, name := range append([]string{child.Name()}, child.SuggestFor...) {
				if paths[name] == "" && child.IsAvailableCommand() {
					paths[name], names = child.CommandPath(), append(names, name)
				}
			}
		}
	}
	if name := nearest(args[0], names); name != "" {
		return fmt.Errorf("unknown command %q; did you mean '%s'?", withoutSecrets(args[0]), paths[name])
	}
	return fmt.Errorf("unknown command %q", withoutSecrets(args[0]))
}

func suggestTopic(help *cobra.Command, args []string) error {
	cmd, rest, err := help.Root().Find(args)
	if err != nil {
		return err
	}
	return suggestCommand(cmd, rest)
}

func suggestFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if words := cmd.Flags().Args(); cmd.HasSubCommands() && len(words) > 0 {
		return suggestCommand(cmd, words) // the flag may be right, and the command wrong
	}
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	typed := unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		typed = letters
	}
	if name := nearest(typed, names); name != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, name)
	}
	return err
}

// nearest returns the first of the candidates that are closest to a mistyped
// word, or "" if none is close.
func nearest(typed string, candidates []string) string {
	typed = strings.ToLower(typed)
	best, limit := "", min(len(typed), 3)
	for _, candidate := range candidates {
		distance := editDistance(typed, candidate)
		if len(typed) > 2 && strings.HasPrefix(candidate, typed) {
			distance = min(distance, 1)
		}
		if distance < limit {
			best, limit = candidate, distance
		}
	}
	return best
}

// editDistance counts insertions, deletions, changes and swaps of neighbours.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
