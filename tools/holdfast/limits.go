package main

import (
	"errors"
	"strings"

	"github.com/holdfast/holdfast/tools/internal/cmdline"
	"github.com/holdfast/holdfast/vfs"
)

// limitList names the limits in two indented lines.
func limitList() string {
	names := cmdline.LimitNames()
	return strings.Join(names[:len(names)/2], ", ") + ",\n  " + strings.Join(names[len(names)/2:], ", ")
}

// noteLimit keeps the first error that is past a limit, for a hint at the end of the run.
func (a *app) noteLimit(err error) {
	if a.overLimit == nil && errors.Is(err, vfs.ErrLimit) {
		a.overLimit = err
	}
}
