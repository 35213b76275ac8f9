package main

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/vfs"
)

// limitFlag is --limit, which may be repeated.
type limitFlag struct{ limits *vfs.Limits }

var wordStart = regexp.MustCompile(`(.)([A-Z])`)

// limitNames spells the fields of vfs.Limits as its Set takes them.
func limitNames() (names []string) {
	for field := range reflect.TypeFor[vfs.Limits]().Fields() {
		names = append(names, strings.ToLower(wordStart.ReplaceAllString(field.Name, "$1-$2")))
	}
	return names
}

func (limitFlag) Type() string   { return "limit" }
func (limitFlag) String() string { return "" }

func (f limitFlag) Set(text string) error {
	name, digits, _ := strings.Cut(text, "=")
	shift := 0
	for i, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if rest, ok := strings.CutSuffix(digits, unit); ok {
			digits, shift = rest, 10*(i+1)
			break
		}
	}
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || n < 1 || n > math.MaxInt64>>shift {
		return errors.New("give NAME=VALUE with a positive value, such as value=512MiB")
	}
	return f.limits.Set(name, n<<shift)
}

// limitHint says how to raise the limit that err is past, or one that a message has named.
func limitHint(err error) string {
	setting := "NAME=VALUE"
	if over, ok := errors.AsType[*vfs.LimitError](err); ok {
		setting = fmt.Sprintf("%s=%d, or more", over.Limit, over.Found)
	}
	return "If you trust the input, raise the limit with --limit " + setting + "."
}

// noteLimit keeps the first error that is past a limit, for a hint at the end of the run.
func (a *app) noteLimit(err error) {
	if a.overLimit == nil && errors.Is(err, vfs.ErrLimit) {
		a.overLimit = err
	}
}
