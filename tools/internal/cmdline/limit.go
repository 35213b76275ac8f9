package cmdline

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/holdfast/holdfast/internal/suggest"
	"github.com/holdfast/holdfast/vfs"
)

// LimitFlag adds --limit, which may be repeated.
func LimitFlag(flags *pflag.FlagSet, limits *vfs.Limits) {
	flags.Var(limitValue{limits}, "limit", "change a limit on stored input, as `NAME=VALUE`, such as value=512MiB; may be repeated")
}

var wordStart = regexp.MustCompile(`(.)([A-Z])`)

// LimitNames spells the fields of vfs.Limits as its Set takes them.
func LimitNames() (names []string) {
	for field := range reflect.TypeFor[vfs.Limits]().Fields() {
		if field.IsExported() {
			names = append(names, strings.ToLower(wordStart.ReplaceAllString(field.Name, "$1-$2")))
		}
	}
	return names
}

type limitValue struct{ limits *vfs.Limits }

func (limitValue) Type() string   { return "limit" }
func (limitValue) String() string { return "" }

func (v limitValue) Set(text string) error {
	if _, err := strconv.Atoi(text); err == nil {
		return fmt.Errorf("give NAME=VALUE, such as value=512MiB; for the first rows of the output, add | head -n %s", text)
	}
	name, size, _ := strings.Cut(text, "=")
	if names := LimitNames(); !slices.Contains(names, name) {
		return fmt.Errorf("there is no limit %q among %s%s", name, strings.Join(names, ", "), suggest.Ending(name, names))
	}
	n, ok := parseSize(size)
	if !ok {
		return errors.New("give NAME=VALUE with a positive whole number, bare or in KiB, MiB, GiB or TiB, such as value=512MiB")
	}
	if err := v.limits.Set(name, n); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), vfs.ErrInvalid.Error()+": "))
	}
	return nil
}

func parseSize(text string) (int64, bool) {
	shift := 0
	for i, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if digits, ok := strings.CutSuffix(text, unit); ok {
			text, shift = digits, 10*(i+1)
			break
		}
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return n << shift, err == nil && n >= 1 && n <= math.MaxInt64>>shift
}

// LimitHint says how to raise the limit that err is past, or one that a message has named.
func LimitHint(err error) string {
	setting := "NAME=VALUE"
	if over, ok := errors.AsType[*vfs.LimitError](err); ok {
		setting = fmt.Sprintf("%s=%d, or more", over.Limit, over.Found)
	}
	return "If you trust the input, raise the limit with --limit " + setting + "."
}
