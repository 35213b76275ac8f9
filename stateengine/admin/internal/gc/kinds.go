package gc

import (
	"context"
	"path"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/sweep"
)

// A Kind says why a file can go.
type Kind string

// The kinds of garbage. Package admin publishes them, so they never change.
const (
	OldLogEntry      Kind = "old-log-entry"
	OldVersion       Kind = "old-version"
	DroppedPartition Kind = "dropped-partition"
	OtherAttempt     Kind = "other-attempt"
	OrphanSST        Kind = "orphan-sst"
	OrphanSidecar    Kind = "orphan-sidecar"
	TempFile         Kind = "temp-file"
	StalePin         Kind = "stale-pin"
	Quarantine       Kind = "quarantine"
)

// markers find the garbage, in this order. Each may ask what those before it have marked.
// It marks a file for one of the collector's steps, and deleteSteps has the order of those.
var markers = []func(*collector, context.Context) error{
	(*collector).findWindows,
	(*collector).markLogs,
	(*collector).markQuarantine,
	(*collector).markDropped,
	(*collector).markStores,
	(*collector).markTemps,
	(*collector).markSidecars, // last, since they go with any file
}

// markLogs keeps the offsets before the oldest batch, which Spark reads at a start.
func (c *collector) markLogs(context.Context) error {
	if len(c.kept) == 0 {
		return nil
	}
	oldestCommit := c.kept[0]
	if c.Inventory.Rules.Packs { // where each store loads from the commits since its base
		for _, window := range c.windows {
			oldestCommit = min(oldestCommit, window.Base-1)
		}
	}
	for _, e := range c.Inventory.Commits {
		if e.Batch < oldestCommit {
			c.mark(&c.entries, e.Name, OldLogEntry)
		}
	}
	previous := c.Inventory.Previous(c.kept[0])
	for _, e := range c.Inventory.Offsets {
		if e.Batch < previous {
			c.mark(&c.entries, e.Name, OldLogEntry)
		}
	}
	return nil
}

// findWindows says how far back each store of a kept batch stays.
func (c *collector) findWindows(context.Context) (err error) {
	c.windows = map[layout.StoreID]history.Window{}
	keepFrom := map[layout.StoreID]int64{}
	for _, number := range slices.Backward(c.kept) {
		b := c.Inventory.At(number)
		for _, store := range b.Stores() {
			for _, ref := range store.Refs {
				keepFrom[ref.Store] = b.OldestVersion()
			}
		}
	}
	for _, s := range c.Stores {
		version, kept := keepFrom[s.ID]
		if !kept {
			continue
		}
		c.windows[s.ID], err = s.History.Window(history.Retention{
			KeepFrom: version, NothingLost: true,
			Sound: func(snapshot layout.File, _ history.Attempt, _ bool) (bool, error) { return !s.File(snapshot).Bad, nil },
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// markStores leaves whole any store that no kept batch has: nothing says what it is.
func (c *collector) markStores(context.Context) error {
	for _, s := range c.Stores {
		if window, kept := c.windows[s.ID]; kept {
			c.markStore(s, window)
		}
	}
	return nil
}

// kindOf is the kind of what goes in each stage of a store's sweep.
var kindOf = map[sweep.Stage]Kind{
	sweep.LostAttempts: OtherAttempt, sweep.Snapshots: OldVersion, sweep.Changelogs: OldVersion, sweep.Pins: StalePin, sweep.SSTs: OrphanSST,
}

func (c *collector) markStore(s *verify.Store, window history.Window) {
	roots := s.Roots(nil)
	roots.Quarantined = c.quarantinedSSTs[s.Dir]
	items, unread := s.History.Classify(window, roots)
	if unread != "" {
		c.note("Every SST of %s stays, because %s cannot be read and may name any.", s.Dir, path.Base(unread))
	}
	for _, item := range items {
		// Without pins, only its age tells an upload from an orphan.
		mayBeUpload := item.Role == history.Orphan && !c.Inventory.Rules.PinsSSTs
		if !item.Role.IsGarbage() || (mayBeUpload && c.mayBeInProgress(item.Name)) {
			continue
		}
		stage := sweep.StageOf(item)
		if item.IsSST() {
			c.mark(&c.stages[sweep.Spares], layout.Spare(item.Name), OrphanSST)
		}
		c.mark(&c.stages[stage], item.Name, kindOf[stage])
	}
}

// sweptFolders are where a backend's own temporary files are removed. sources/ is not.
var sweptFolders = []string{layout.Commits, layout.Offsets, layout.State, layout.Private}

func (c *collector) markTemps(context.Context) error {
	for _, f := range c.Inventory.Files {
		understood := f.Class == layout.ClassTemp && isSparksTemp(f.Name)
		if f.Unopenable {
			understood = slices.ContainsFunc(sweptFolders, func(dir string) bool { return layout.IsUnder(f.Name, dir) })
		}
		if understood && !c.mayBeInProgress(f.Name) {
			c.mark(&c.rest, f.Name, TempFile)
		}
	}
	return nil
}

// isSparksTemp also wants the file in a folder that Spark writes to.
func isSparksTemp(name string) bool {
	return layout.IsSparkTemp(name) && slices.ContainsFunc([]string{"metadata", "0", "0.zip", "0.sst", "schema", "0_id"}, func(base string) bool {
		return isUnderstood(layout.Classify(path.Join(path.Dir(name), base)).Class)
	})
}

func isUnderstood(class layout.Class) bool {
	return slices.Contains([]layout.Class{
		layout.ClassMetadata, layout.ClassLogEntry, layout.ClassOperatorMetadata, layout.ClassSchema, layout.ClassVersioned, layout.ClassSST,
	}, class)
}

// markSidecars takes the checksum files and parity whose file goes, or has gone. A checksum
// that would cover a file that we do not know may be anything, and stays.
func (c *collector) markSidecars(context.Context) error {
	// In this order, because Hadoop keeps a sum of Spark's sidecar too.
	for _, class := range []layout.Class{layout.ClassSidecar, layout.ClassHadoopSidecar, layout.ClassParity} {
		for _, f := range c.Inventory.Files {
			if f.Class != class {
				continue
			}
			covered := inventory.CoveredBy(f.Name)
			understood := class == layout.ClassParity || isUnderstood(covered.Class) || isSparksTemp(covered.Name)
			if with, goes := c.garbage[f.Of]; goes {
				c.mark(&c.rest, f.Name, with.Kind)
			} else if _, listed := c.Inventory.File(f.Of); !listed && understood {
				c.mark(&c.rest, f.Name, OrphanSidecar)
			}
		}
	}
	return nil
}
