package checkpoint

import (
	"cmp"
	"fmt"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/vfs"
)

// A Layout says how a checkpoint stores its batches.
type Layout string

const (
	// Packed keeps all the changes of a batch in its commit, which is one object whatever
	// the partitions. Spark cannot read it.
	Packed Layout = "packed"
	// Spark keeps a file for each store in each batch, as Spark does, so that Spark can read the state.
	Spark Layout = "spark"
)

// Check returns vfs.ErrInvalid unless l is one of the layouts, or is empty.
func (l Layout) Check() error {
	if l != "" && l != Packed && l != Spark {
		return fmt.Errorf("%w: a layout is %q or %q, and not %q", vfs.ErrInvalid, Packed, Spark, string(l))
	}
	return nil
}

// layoutAfter returns the layout of the newest commit. Until there is one, the options choose.
func (c *Checkpoint) layoutAfter(last *batchlog.Batch) (Layout, error) {
	if last == nil {
		return cmp.Or(c.opts.Layout, Packed), nil
	}
	stored := Spark
	if last.Commit.Pack != nil {
		stored = Packed
	}
	if c.opts.Layout != "" && c.opts.Layout != stored {
		return "", fmt.Errorf("the checkpoint's layout is %s, not %s: %w", stored, c.opts.Layout, ErrLayout)
	}
	return stored, nil
}
