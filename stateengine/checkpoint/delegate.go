package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/rowsum"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/row/staterow"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// storeWork is all that Work.Begin needs. It shares memory with the batch.
func (b *Batch) storeWork(i int) Work {
	w := Work{From: b.state.refs[i], orders: orders{Epoch: int64(b.checkpoint.epoch), Packed: b.state.layout == Packed}}
	store := b.state.storeAt(i)
	w.orders.planFamilies(w.From.Families, store.Families)
	// An operator is dropped with a change of catalog, and after any other it is empty already.
	w.orders.clear = store.Removed && b.changesCatalog()
	return w
}

// Delegate leaves a store to another process for this batch. The batch cannot
// commit until that store's new version is reported.
func (b *Batch) Delegate(id stateengine.StoreID) (w Work, err error) {
	err = b.withSlot(id, func(i int, s *slot) error {
		if s.txn != nil {
			return fmt.Errorf("%w: %s has a transaction in this process", vfs.ErrInvalid, id)
		}
		d := b.checkpoint.declarationFor(b.state.storeAt(i))
		s.delegated = true
		w = b.storeWork(i)
		w.Batch = infoOf(b.offsets)
		w.From.Families = maps.Clone(w.From.Families)
		w.orders.Declaration = d.digest
		w.orders.Rows, w.orders.Numbers = b.storedRows(i), b.state.storeAt(i).Was
		w.orders.HasSchema = d.hasSchema()
		if b.state.layout == Spark { // in the other, this process trims every store
			w.orders.RetainFrom = b.checkpoint.retention.due(w.From, b.state.log.Floor)
		}
		w.checked = new(atomic.Bool)
		return nil
	})
	return w, err
}

// Report records the version that a worker has committed, after checking that
// it is in the storage, has its digest and follows the Work's, and checking its
// families and rows as [Batch.Commit] does. Of several reports for a store, the
// last that passes counts.
func (b *Batch) Report(ctx context.Context, ref stateengine.Ref) error {
	ctx, cancel := b.checkpoint.bind(ctx)
	defer cancel()
	return b.withSlot(ref.Store, func(i int, s *slot) error {
		from := b.state.refs[i]
		if !s.delegated || !canFollow(ref, from) {
			return fmt.Errorf("%w: %s was not delegated, or %d (id %q) is not a version that follows %d", vfs.ErrInvalid, ref.Store, ref.Version, ref.ID, from.Version)
		}
		check := b.newRowCheck(i)
		if err := b.checkpoint.checkChangelog(ctx, ref, from, check); err != nil {
			return b.orLost(ctx, b.checkpoint.orFenced(ctx, err))
		}
		if err := b.checkpoint.admit(ctx, check, ref); err != nil {
			return b.checkpoint.orFenced(ctx, err)
		}
		ref.Store, ref.Families = from.Store, maps.Clone(ref.Families)
		s.reported = &ref
		return nil
	})
}

// orLost keeps Report from blaming the worker, where an earlier writer's commit
// has landed late and gc has deleted the attempt that lost to it.
func (b *Batch) orLost(ctx context.Context, err error) error {
	if !errors.Is(err, ErrIncomplete) {
		return err
	}
	switch _, statErr := b.checkpoint.fsys.Stat(ctx, layout.CommitEntry(b.Number)); {
	case statErr == nil:
		return fmt.Errorf("batch %d: %w: another attempt has committed it; abort, and begin again", b.Number, vfs.ErrChanged)
	case !errors.Is(statErr, vfs.ErrNotExist):
		return fmt.Errorf("%w, while confirming this: %s", statErr, err.Error())
	}
	return err
}

// canFollow reports whether next has the shape of a version that was committed after from.
func canFollow(next, from stateengine.Ref) bool {
	isCommitted := !next.Empty && layout.ValidID(next.ID) && next.Digest != "" && next.Digest != layout.Packed
	sameFormat := next.RowChecksums == from.RowChecksums && (len(next.Families) > 0) == (len(from.Families) > 0)
	return isCommitted && sameFormat && next.Version == from.Version+1
}

// checkChangelog reads the file that a worker has reported, and shows its changes to check.
func (c *Checkpoint) checkChangelog(ctx context.Context, ref, parent stateengine.Ref, check *rowCheck) error {
	files, err := stored.Guard(c.fsys, c.engine().Env().WorkDir)
	if err != nil {
		return err
	}
	file := layout.File{Version: ref.Version, ID: ref.ID, Kind: layout.Changelog}
	log, err := storedir.OpenLog(ctx, files, ref.Store.String(), history.Step{File: file, Digest: ref.Digest})
	if errors.Is(err, vfs.ErrChanged) {
		return fmt.Errorf("%w: %s is not in this checkpoint", ErrIncomplete, file.In(ref.Store.String()))
	} else if err != nil {
		return err
	}
	defer log.Close()
	var last changelog.Ancestor
	if lineage := log.Header().Lineage; len(lineage) > 0 {
		last = lineage[len(lineage)-1]
	}
	if last.ID != parent.ID || last.Digest != parent.Digest {
		return fmt.Errorf("%w: %s follows another attempt than the committed one", ErrIncomplete, log.Name)
	}
	names := map[uint16]string{}
	for name, id := range ref.Families {
		names[uint16(id)] = name
	}
	for {
		change, err := log.Next()
		if format.IsEnd(err) {
			return log.SkipToEnd()
		}
		if err == nil && ref.RowChecksums {
			change, err = rowsum.Strip(change)
		}
		name := layout.DefaultFamily
		if err == nil && len(names) > 0 {
			var id uint16
			id, change.Key, err = staterow.CutFamily(change.Key)
			name = names[id] // empty for a family that was dropped
		}
		if err != nil {
			return stored.Blame(log.Name, err)
		}
		check.Inspect(name, change)
	}
}
