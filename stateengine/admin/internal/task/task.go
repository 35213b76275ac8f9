// Package task has what every call of package admin is told, and what it tells
// back while it runs. The packages that do the work embed these types.
package task

import (
	"cmp"
	"fmt"
	"log/slog"

	"github.com/holdfast/holdfast/vfs"
)

// Options is admin.Options.
type Options struct {
	// WorkDir is a local folder for what does not fit in memory.
	WorkDir string
	// Memory is the most bytes of rows that are held in memory.
	Memory int64
	// Parallel is how many stores are worked on at once.
	Parallel int
	// Logger hears of damage that was read round, and of files that no checksum vouches for.
	Logger *slog.Logger
}

// Progress is admin.Progress.
type Progress struct {
	// Step is for people, such as "Copying". The counts start again with each.
	Step  string
	Files int
	Bytes int64
	// Stores is 0 in a step that does not go store by store.
	StoresDone, Stores int
}

// Defaults checks the options, and fills in each that is unset. Like [NewViews]
// it is no method, since that would join the API of every struct that embeds Options.
func Defaults(o Options) (Options, error) {
	if o.Memory < 0 || o.Parallel < 0 {
		return o, fmt.Errorf("%w: Memory and Parallel cannot be negative", vfs.ErrInvalid)
	}
	o.Memory, o.Parallel = cmp.Or(o.Memory, 128<<20), cmp.Or(o.Parallel, 8)
	if o.Logger == nil {
		o.Logger = slog.New(slog.DiscardHandler)
	}
	return o, nil
}
