// Package gc deletes what the newest batches of a checkpoint do not need.
//
// It works only on a checkpoint that verify has found sound. It first marks the garbage,
// which writes nothing, and then sweeps it in an order after each step of which the
// checkpoint is sound. Package history says which of a store's files are garbage, and
// package sweep deletes them, as for the engine's retention.
//
// It fences no writer, and stops if it sees one at work. It keeps every file that it
// does not understand.
//
// A new kind of garbage is a [Kind] and a marker, both in kinds.go.
package gc

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/sweep"
	"github.com/holdfast/holdfast/vfs"
)

// A write that has been idle for abandonedAfter is taken to be a dead process's.
const abandonedAfter = time.Hour

// A Job is one collection. Its fields are those of admin.CollectOptions.
type Job struct {
	FS                         *vfs.FS
	Keep                       int
	Apply, Stopped, Quarantine bool
}

// Garbage is admin.Garbage.
type Garbage struct {
	Name string `json:"path"`
	Size int64  `json:"size"`
	Kind Kind   `json:"kind"`
}

// A Collection is admin.Collection.
type Collection struct {
	Kept    []int64   `json:"kept"`
	Garbage []Garbage `json:"garbage"`
	Notes   []string  `json:"notes"`
	Applied bool      `json:"applied"`
}

// A collector is a job that is under way.
type collector struct {
	Job
	*verify.Result

	kept    []int64
	windows map[layout.StoreID]history.Window
	notes   []string
	// young has the files that were written after cutoff, and spared counts those of
	// them that stay for that reason alone.
	cutoff time.Time
	young  map[string]bool
	spared int
	// quarantinedSSTs has, by store folder, the SSTs that the zips which stay in the quarantine name.
	quarantinedSSTs map[string][]string
	surplus         surplus

	garbage map[string]Garbage
	// The garbage again, in the steps in which it is deleted.
	dropped, records, entries step
	stages                    [sweep.SSTs + 1]step
	rest                      step
}

// A step is the names of files that are deleted together.
type step []string

// Run collects a checkpoint on which verify has found no error, and left nothing unchecked.
func (j Job) Run(ctx context.Context, verdict *verify.Result) (*Collection, error) {
	finished := verdict.Inventory.Finished()
	c := &collector{
		Job: j, Result: verdict, kept: finished[max(0, len(finished)-j.Keep):], cutoff: time.Now(),
		young: map[string]bool{}, quarantinedSSTs: map[string][]string{}, garbage: map[string]Garbage{},
	}
	if err := c.findYoung(ctx); err != nil {
		return nil, err
	}
	for _, mark := range markers {
		if err := mark(c, ctx); err != nil {
			return nil, err
		}
	}
	if c.spared > 0 {
		c.note("Files that may be writes in progress stay until they are an hour old (%d now). If no query is running, --stopped takes them too.", c.spared)
	}
	if j.Apply {
		if err := c.sweep(ctx); err != nil {
			return nil, err
		}
	}
	garbage := slices.SortedFunc(maps.Values(c.garbage), func(a, b Garbage) int { return cmp.Compare(a.Name, b.Name) })
	return &Collection{Kept: c.kept, Garbage: garbage, Notes: c.notes, Applied: j.Apply}, nil
}

func (c *collector) findYoung(ctx context.Context) error {
	if c.Stopped {
		return nil
	}
	c.cutoff = c.cutoff.Add(-abandonedAfter)
	for info, err := range c.FS.List(ctx, ".", &vfs.ListOptions{Recursive: true, Temporary: true}) {
		if err != nil {
			return err
		} else if !info.ModTime.Before(c.cutoff) {
			c.young[info.Name] = true
		}
	}
	return nil
}

// mark makes garbage of a file, if the inventory listed it, and adds it to a step.
func (c *collector) mark(in *step, name string, kind Kind) {
	f, listed := c.Inventory.File(name)
	if _, marked := c.garbage[name]; marked || !listed {
		return
	}
	// Without its file, what a heal has left would pass for the only copy.
	c.mark(in, layout.Spare(name), kind)
	c.garbage[name] = Garbage{Name: name, Size: f.Size, Kind: kind}
	if !f.Unopenable { // which only the backend can remove
		*in = append(*in, name)
	}
}

// mayBeInProgress reports whether a file is too young to be taken for a dead process's, and counts it if so.
func (c *collector) mayBeInProgress(name string) bool {
	if c.young[name] {
		c.spared++
	}
	return c.young[name]
}

func (c *collector) note(text string, args ...any) {
	c.notes = append(c.notes, fmt.Sprintf(text, args...))
}
