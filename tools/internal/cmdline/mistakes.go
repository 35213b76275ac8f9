// Package cmdline holds what the programs' command lines have in common: the
// wording of mistakes in flags, and --limit.
package cmdline

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/internal/suggest"
)

// synonyms are other programs' names for our flags. The first that a command has is suggested.
var synonyms = map[string][]string{
	"batch":      {"to-batch"},
	"batch-size": {"batch-lines"},
	"execute":    {"apply"},
	"family":     {"state-var"},
	"force":      {"apply"},
	"format":     {"json"},
	"from-batch": {"from"},
	"output":     {"to", "html", "format", "json"},
	"retain":     {"keep"},
	"tmpdir":     {"work-dir"},
	"to-batch":   {"batch", "to"},
	"variable":   {"state-var"},
	"y":          {"apply"},
	"yes":        {"apply"},
}

// Explain rewords an error of flags.Parse, and suggests what was meant.
func Explain(flags *pflag.FlagSet, err error) error {
	if typed := Unknown(err); typed != "" {
		if meant := nearestFlag(flags, strings.TrimLeft(typed, "-")); meant != "" {
			return fmt.Errorf("unknown flag %s; did you mean %s?", typed, meant)
		}
		return fmt.Errorf("unknown flag %s", typed)
	} else if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return explainValue(invalid.GetFlag(), invalid.GetValue(), invalid.Unwrap())
	}
	return err
}

// Unknown returns the flag, with its dashes, that err calls unknown, or "".
func Unknown(err error) string {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return ""
	} else if letters, _, _ := strings.Cut(unknown.GetSpecifiedShortnames(), "="); letters != "" {
		return "-" + letters
	}
	return "--" + unknown.GetSpecifiedName()
}

func nearestFlag(flags *pflag.FlagSet, typed string) string {
	if letter := strings.ToLower(typed); len(letter) == 1 && flags.ShorthandLookup(letter) != nil {
		return "-" + letter
	}
	for _, name := range synonyms[typed] {
		if flags.Lookup(name) != nil {
			return "--" + name
		}
	}
	var names []string
	flags.VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if name := suggest.Nearest(typed, names); name != "" {
		return "--" + name
	}
	return ""
}

func explainValue(flag *pflag.Flag, value string, cause error) error {
	switch flag.Value.Type() {
	case "int", "int64":
		if errors.Is(cause, strconv.ErrRange) {
			return fmt.Errorf("--%s %s is out of range", flag.Name, value)
		}
		return fmt.Errorf("--%s takes a whole number, and not %q", flag.Name, value)
	case "bool":
		return fmt.Errorf("--%s takes no value", flag.Name)
	case "duration":
		ending := ""
		if days, err := strconv.ParseUint(strings.TrimSuffix(value, "d"), 10, 16); err == nil && strings.HasSuffix(value, "d") {
			ending = fmt.Sprintf("; did you mean %dh?", 24*days)
		}
		return fmt.Errorf("--%s takes a time in h, m, s or ms, such as 1h30m, and not %q%s", flag.Name, value, ending)
	}
	return fmt.Errorf("--%s: %w", flag.Name, cause)
}

// OneOf returns an error unless value is one of the choices of what, such as "--format".
func OneOf(what, value string, choices ...string) error {
	if slices.Contains(choices, value) {
		return nil
	}
	last := len(choices) - 1
	return fmt.Errorf("%s is %s or %s, and not %q%s", what, strings.Join(choices[:last], ", "), choices[last], value, suggest.Ending(value, choices))
}
