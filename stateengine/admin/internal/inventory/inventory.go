// Package inventory finds out what a checkpoint holds, whether Spark 2.1 to 4.3 or
// package checkpoint wrote it.
//
// [Take] lists the checkpoint once and reads its small files: the logs, the
// operator metadata and the schemas. It reads no state. [Inventory.At] then says
// which stores a batch has, how to decode their rows, and which version of each
// to load.
//
// Damage does not stop an inventory. Each file that does not parse is recorded, and
// the caller decides what that means. A failure to read, or a file past a limit,
// is an error of Take, and never a fault.
//
// An inventory does not judge gaps or missing files, and beside a
// running query it is out of date at once: see [Inventory.Moved].
package inventory

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/format/schemafile"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// An Inventory is what a checkpoint held at one time. It is not changed after
// [Take], and is safe for concurrent use.
type Inventory struct {
	batchlog.Contents               // of the logs
	Rules             history.Rules // of the checkpoint's writer

	// Files has every file, sorted by name.
	Files []File
	// Faults has each small file that could not be used, sorted by name. It has
	// no log entry that does not count, and nothing that is merely absent, but for a
	// schema that a commit or an operator's metadata names.
	Faults []stored.Fault
	// Newer, if it is set, is the one of Faults that puts all the state beyond this program.
	Newer *stored.Fault
	// Nested has the folder of each other checkpoint that lies inside this one, sorted.
	// All that is in those is of layout.ClassUnknown.
	Nested []string

	fsys      *vfs.FS
	listed    []string // the log entries, with those that were gone when read
	stores    map[layout.StoreID][]File
	packed    []*batchlog.Commit     // by ascending batch
	operators map[int][]metadataFile // oldest first
	schemas   map[string]schemafile.File
	catalogs  map[string]catalog.Catalog
}

// Take makes an inventory of the checkpoint at the root of fsys, which is the bare
// storage. It starts again if a running query's retention overtakes it, and in the
// end gives up with vfs.ErrChanged.
func Take(ctx context.Context, fsys *vfs.FS) (*Inventory, error) {
	if ok, err := IsRoot(ctx, fsys); err != nil {
		return nil, err
	} else if !ok {
		return nil, ErrNotCheckpoint
	}
	const maxTries = 3
	for tries := 1; ; tries++ {
		inv, err := takeOnce(ctx, fsys)
		if !errors.Is(err, vfs.ErrChanged) || tries == maxTries {
			return inv, err
		}
	}
}

func takeOnce(ctx context.Context, fsys *vfs.FS) (*Inventory, error) {
	inv := &Inventory{
		fsys: fsys, stores: map[layout.StoreID][]File{}, operators: map[int][]metadataFile{},
		schemas: map[string]schemafile.File{}, catalogs: map[string]catalog.Catalog{},
	}
	// Names sort so that commits are listed before offsets, and both before
	// state. So a listed commit was complete when the rest was listed.
	for _, step := range []func(context.Context) error{inv.list, inv.readLogs, inv.readCatalogs, inv.readSchemas, inv.readOperators} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	inv.findPacked()
	inv.Rules = inv.findRules()
	inv.Newer = inv.unknownSetting()
	if inv.Newer != nil {
		inv.Faults = append(inv.Faults, *inv.Newer)
	} else if err := inv.undoProviderEdits(ctx); err != nil {
		return nil, err
	}
	slices.SortStableFunc(inv.Faults, func(a, b stored.Fault) int { return cmp.Compare(a.Name, b.Name) })
	inv.Faults = slices.CompactFunc(inv.Faults, func(a, b stored.Fault) bool { return a.Name == b.Name })
	return inv, nil
}

// findRules goes by the sound log entries. Without any, a catalog shows that the checkpoint is ours.
func (inv *Inventory) findRules() history.Rules {
	anySound := inv.Offsets.HasSoundAfter(-1) || inv.Commits.HasSoundAfter(-1)
	if len(inv.packed) > 0 && inv.newestSoundCommit().Pack != nil {
		return history.HoldfastPacked
	}
	if len(inv.Marks()) > 0 || (!anySound && len(inv.Under(layout.Schemas)) > 0) {
		return history.Holdfast
	}
	return history.Spark
}

// Fault returns the Err of a file's fault, or nil.
func (inv *Inventory) Fault(name string) error {
	for _, f := range inv.Faults {
		if f.Name == name {
			return f.Err
		}
	}
	return nil
}
