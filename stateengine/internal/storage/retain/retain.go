// Package retain is the engine's retention: a pass over one store, which fetches what
// package history needs to classify its files, and has package sweep delete the garbage.
//
// It decides from the storage, never from memory, and is safe beside snapshots
// and other passes in any process:
//
//   - A snapshot pins its SSTs before it uploads any, and checks that it can reuse
//     those of an earlier zip only after that.
//   - A pass lists SSTs, deletes expired zips, reads the pins, and lists the
//     snapshots again. An SST that it saw is named by a pin or a zip, or is dead.
//   - If a snapshot has come or gone meanwhile, or a zip or pin cannot be read,
//     no SST is deleted.
//
// Memory only ever spares a file: an SST goes once every zip has been read again.
//
// # Zips that land late
//
// No storage creates a file only if another still exists. So a zip can land after its SSTs
// have gone: its writer stalled after the last look at its pin, or a request that was
// retried lands a second time. That is harmless wherever it lands:
//
//   - At an expired version, no load starts from it, since a newer snapshot serves each
//     retained batch. A later snapshot sees those newer ones, and does not reuse its SSTs.
//   - At an attempt that lost, above a rewind, or in a dropped partition, no lineage leads to it.
//   - At a version that a rewind keeps, the rewind has left the SSTs that its pin names.
//
// Verify calls it damage only after real damage: a repair has quarantined one of its SSTs,
// or one of the two snapshots that let it expire. Loads pass over it, and another repair removes it.
package retain

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math"
	"path"
	"slices"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/stateengine/internal/storage/sweep"
	"github.com/holdfast/holdfast/vfs"
)

// zipsAtOnce covers the zips of a default retention window in one round trip.
const zipsAtOnce = 16

// A Pass is one round of deleting in one store.
type Pass struct {
	Files stored.Files
	Dir   string
	// Known is the committed head, after any of its ancestors that the caller knows.
	// The versions from Oldest to the head must load.
	Known      []history.Attempt
	Oldest     int64
	Epoch      fence.Epoch
	MaxDeletes int
	Seen       *Seen
	// ReadBack checks a stored SST against its digest, and may repair it. It
	// returns vfs.ErrCorrupt for one that stays damaged.
	ReadBack func(context.Context, snapshot.SST) error
	// Packed is set in the packed layout.
	Packed *Packed
}

// Seen is the SSTs that each zip named when an earlier pass read it. A pass that
// finds no other SST has none to delete, and need not read the zips again. The
// zero value is ready, and serves one pass at a time.
type Seen struct {
	ssts     map[layout.File][]snapshot.SST
	readBack layout.File // the last snapshot that was, since one pass may not delete all below it
}

// A Result says what a pass did.
type Result struct {
	Deleted int
	// Base is the oldest version kept, or 0 for all. The parts of older ones are garbage too.
	Base int64
	// Unreadable is the damage that kept the pass from deleting SSTs, if any.
	Unreadable error
	// Damaged is the damage for which the pass kept what could rebuild a snapshot, if any.
	Damaged error
	// BytesRead is the size of the snapshots that it read back, other than through ReadBack.
	BytesRead int64
	// SettledUntil is the Oldest at which the files that the pass saw leave more
	// to delete. It is 0 if the pass has left something for the next.
	SettledUntil int64
}

// A collector is a pass that is under way.
type collector struct {
	Pass
	Result
	sweeper sweep.Sweeper
	store   *history.Store
	window  history.Window

	sstSizes    map[string]int64
	ssts        map[layout.File][]snapshot.SST // of the snapshots read so far
	damagedSSTs map[string]error               // by stored name
}

// Run makes the pass.
func (p Pass) Run(ctx context.Context) (Result, error) {
	c := &collector{
		Pass: p, ssts: map[layout.File][]snapshot.SST{}, damagedSSTs: map[string]error{},
		sweeper: sweep.Sweeper{FS: p.Files.Bare, Epoch: p.Epoch, MaxDeletes: p.MaxDeletes, PerCheck: p.MaxDeletes},
	}
	err := c.run(ctx)
	if errors.Is(err, vfs.ErrChanged) {
		err = nil // another pass is at work, and the next one sees what it left
	}
	c.Deleted, c.Base = c.sweeper.Deleted(), c.window.Base
	return c.Result, err
}

func (c *collector) run(ctx context.Context) (err error) {
	if c.Packed != nil && !c.Packed.HasFolder {
		err := c.findWindow(ctx, history.NewListing(c.Dir, nil))
		if err == nil {
			c.settle()
		}
		return err
	}
	var listedSSTs []string
	if c.sstSizes, listedSSTs, err = storedir.ListSSTs(ctx, c.Files, c.Dir); err != nil {
		return err
	}
	listing, err := storedir.List(ctx, c.Files, c.Dir)
	if err != nil {
		return err
	}
	if err := c.findWindow(ctx, listing); err != nil {
		return err
	}
	// A zip that MaxDeletes leaves behind must keep its SSTs.
	if err := c.deleteVersions(ctx); err != nil || c.sweeper.Spent() {
		return err
	}
	dead, err := c.findDeadSSTs(ctx, listedSSTs)
	if errors.Is(err, vfs.ErrCorrupt) {
		c.Unreadable = err
		return nil
	} else if err != nil {
		return err
	}
	if err := c.deleteSSTs(ctx, dead); err != nil || c.sweeper.Spent() {
		return err
	}
	c.settle()
	return nil
}

func (c *collector) findWindow(ctx context.Context, listing *history.Listing) (err error) {
	if c.Packed == nil {
		c.store = storedir.History(ctx, c.Files, listing, c.Known...)
	} else if err := c.findParts(ctx, listing); err != nil {
		return err
	}
	c.window, err = c.store.Window(history.Retention{
		KeepFrom: c.Oldest,
		Sound: func(file layout.File, of history.Attempt, asBase bool) (bool, error) {
			if listing.IsPart(file) {
				return c.isSoundPart(ctx, of, asBase)
			}
			return c.isSound(ctx, file, of, asBase)
		},
	})
	return err
}

// settle ends a pass that has left nothing for the next.
func (c *collector) settle() {
	c.SettledUntil = math.MaxInt64
	versions := c.store.SnapshotVersions()
	if c.Packed != nil {
		// The newest frees nothing until it has a successor, and that brings a pass of its own.
		versions = versions[:max(0, len(versions)-1)]
	}
	if next, _ := slices.BinarySearch(versions, c.Oldest+1); next < len(versions) {
		c.SettledUntil = versions[next]
	}
}

// isSound checks what a snapshot says of itself, and the sizes of its SSTs. It reads back the rows of a base.
func (c *collector) isSound(ctx context.Context, file layout.File, of history.Attempt, asBase bool) (bool, error) {
	ssts, err := c.read(ctx, file, of)
	if errors.Is(err, vfs.ErrCorrupt) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if slices.ContainsFunc(ssts, func(s snapshot.SST) bool { return c.sstSizes[s.Stored] != s.Size }) {
		return false, nil
	}
	if !asBase {
		return true, nil
	}
	return c.readsBack(ctx, file, of)
}

// read checks a snapshot's description of itself, and returns its SSTs.
func (c *collector) read(ctx context.Context, file layout.File, of history.Attempt) ([]snapshot.SST, error) {
	if ssts, ok := c.ssts[file]; ok || file.Kind == layout.Snapshot {
		return ssts, nil
	}
	ssts, err := c.fetch(ctx, file.Kind, of)
	if err == nil {
		c.ssts[file] = ssts
	}
	return ssts, err
}

func (c *collector) fetch(ctx context.Context, kind layout.Kind, of history.Attempt) ([]snapshot.SST, error) {
	rows, err := snapshot.Open(ctx, c.Files, c.Dir, kind, of)
	if err != nil {
		return nil, err
	}
	rows.Close()
	return rows.SSTs, nil
}

// deleteVersions deletes the changelogs and snapshots that are garbage, and the sidecars that such files have left.
func (c *collector) deleteVersions(ctx context.Context) error {
	var garbage []history.Item
	for _, file := range slices.Concat(c.store.InFolder(), c.store.Vanished) {
		if role := c.store.RoleOf(file, c.window); role.IsGarbage() {
			garbage = append(garbage, history.Item{Name: file.In(c.Dir), File: file, Role: role})
		}
	}
	slices.SortStableFunc(garbage, func(a, b history.Item) int {
		return cmp.Or(cmp.Compare(sweep.StageOf(a), sweep.StageOf(b)), cmp.Compare(a.Version, b.Version))
	})
	names := make([]string, len(garbage))
	for i, item := range garbage {
		names[i] = item.Name
	}
	return c.sweeper.Delete(ctx, c.Files.Checked, names)
}

// findDeadSSTs returns the listed SSTs that are garbage, after deleting the pins that are.
func (c *collector) findDeadSSTs(ctx context.Context, listed []string) ([]string, error) {
	roots, err := c.sweepPins(ctx)
	if err != nil || c.sweeper.Spent() {
		return nil, err
	}
	roots.SSTs = listed
	zips := slices.DeleteFunc(slices.Clone(c.store.Files), func(f layout.File) bool {
		return f.Kind != layout.Zip || c.sweeper.HasDeleted(f.In(c.Dir))
	})
	// By memory first. A zip that was never read counts as naming nothing, so this errs towards reading.
	if len(c.deadByMemory(roots, zips)) == 0 {
		return nil, nil
	}
	if err := c.sweeper.Confirm(ctx, c.store.Listing); err != nil {
		return nil, err
	}
	if err := c.readAll(ctx, zips); err != nil {
		return nil, err
	}
	return c.deadByMemory(roots, zips), nil // which is now all of this pass
}

// deadByMemory brings Seen up to date with the zips that stay, and returns the listed SSTs that are garbage by it.
func (c *collector) deadByMemory(roots history.Roots, zips []layout.File) (dead []string) {
	seen := make(map[layout.File][]snapshot.SST, len(zips))
	roots.Named = maps.Clone(roots.Named)
	for _, zip := range zips {
		ssts, read := c.ssts[zip]
		if !read {
			ssts = c.Seen.ssts[zip]
		}
		seen[zip], roots.Named[zip] = ssts, snapshot.StoredNames(ssts)
	}
	c.Seen.ssts = seen
	items, _ := c.store.Classify(c.window, roots)
	for _, item := range items {
		if item.IsSST() && item.Role.IsGarbage() {
			dead = append(dead, item.Name)
		}
	}
	return dead
}

// readAll reads, side by side, the zips that this pass has not read yet.
func (c *collector) readAll(ctx context.Context, zips []layout.File) error {
	left := slices.DeleteFunc(slices.Clone(zips), func(f layout.File) bool {
		_, read := c.ssts[f]
		return read
	})
	for ssts, err := range ordered.Map(ctx, left, zipsAtOnce, func(ctx context.Context, f layout.File) ([]snapshot.SST, error) {
		return c.fetch(ctx, f.Kind, history.Attempt{Version: f.Version, ID: f.ID})
	}) {
		if err != nil {
			return err
		}
		c.ssts[left[0]], left = ssts, left[1:]
	}
	return nil
}

// sweepPins reads the pins that stay, and deletes the others.
func (c *collector) sweepPins(ctx context.Context) (history.Roots, error) {
	roots := history.Roots{Named: map[layout.File][]string{}}
	pins, err := storedir.List(ctx, c.Files, layout.Pins(c.Dir))
	if err != nil {
		return roots, err
	}
	roots.Pins = pins.Files
	var expired []string
	for _, pin := range pins.Files {
		name := pin.In(pins.Dir)
		if c.store.RoleOf(pin, c.window).IsGarbage() {
			expired = append(expired, name)
			continue
		}
		if roots.Named[pin], err = storedir.ReadPin(ctx, c.Files.Bare, name); err != nil {
			return roots, err
		}
	}
	return roots, c.sweeper.Delete(ctx, c.Files.Bare, expired)
}

func (c *collector) deleteSSTs(ctx context.Context, dead []string) error {
	var spares []string
	for _, name := range dead {
		if _, listed := c.sstSizes[layout.Spare(path.Base(name))]; listed {
			spares = append(spares, layout.Spare(name))
		}
	}
	if err := c.sweeper.Delete(ctx, c.Files.Bare, spares); err != nil {
		return err
	}
	return c.sweeper.Delete(ctx, c.Files.Checked, dead)
}
