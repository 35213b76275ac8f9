package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Work is one store's share of a batch. It is plain data, to be sent as JSON to
// the process that holds the store.
//
// That process calls [Work.Begin], changes the store, commits it, and sends the
// Ref back for [Batch.Report]. If it dies, send the same Work anywhere again.
type Work struct {
	Batch Info            `json:"batch"`
	From  stateengine.Ref `json:"from"`

	// Begin acts on the rest.

	Epoch          int64    `json:"epoch"`
	RetainFrom     int64    `json:"retainFrom,omitempty"` // a version, if retention is due
	CreateFamilies []string `json:"createFamilies,omitempty"`
	DropFamilies   []string `json:"dropFamilies,omitempty"`
}

// Begin starts the work's transaction in a DB on the same checkpoint. The DB's
// maintenance then runs under the epoch of the process that holds the log.
func (w Work) Begin(ctx context.Context, db *stateengine.DB) (*stateengine.Txn, error) {
	err := db.SetEpoch(w.Epoch)
	if err == nil && w.RetainFrom > 0 {
		err = db.Retain(stateengine.Retention{Head: w.From, Oldest: w.RetainFrom, Epoch: w.Epoch})
	}
	if err != nil {
		return nil, err
	}
	txn, err := db.Begin(ctx, w.From)
	if errors.Is(err, vfs.ErrCorrupt) { // the DB may have moved to a later epoch meanwhile
		err = cmp.Or(db.SetEpoch(w.Epoch), err)
	}
	for i := 0; err == nil && i < len(w.DropFamilies); i++ {
		err = txn.DropFamily(w.DropFamilies[i])
	}
	for i := 0; err == nil && i < len(w.CreateFamilies); i++ {
		_, err = txn.OpenFamily(w.CreateFamilies[i])
	}
	if err != nil && txn != nil {
		txn.Abort()
		return nil, err
	}
	return txn, err
}

// storeWork is all that Work.Begin needs. It shares memory with the batch.
func (b *Batch) storeWork(i int) Work {
	w := Work{From: b.state.refs[i], Epoch: int64(b.checkpoint.epoch)}
	store := b.state.catalog.Stores[i/b.state.partitions]
	for _, family := range store.Families[1:] {
		if _, exists := w.From.Families[family.Name]; !exists {
			w.CreateFamilies = append(w.CreateFamilies, family.Name)
		}
	}
	for _, name := range b.checkpoint.dropped(store) {
		if _, exists := w.From.Families[name]; exists && !slices.Contains(w.DropFamilies, name) {
			w.DropFamilies = append(w.DropFamilies, name)
		}
	}
	return w
}

// Delegate leaves a store to another process for this batch. The batch cannot
// commit until that store's new version is reported.
func (b *Batch) Delegate(id stateengine.StoreID) (w Work, err error) {
	err = b.withSlot(id, func(i int, s *slot) error {
		if s.txn != nil {
			return fmt.Errorf("%w: %s has a transaction in this process", vfs.ErrInvalid, id)
		}
		s.delegated, w = true, b.storeWork(i)
		w.Batch, w.From.Families = infoOf(b.state.head.Pending), maps.Clone(w.From.Families)
		w.RetainFrom = b.checkpoint.upkeep.due(w.From, b.state.log.Floor)
		return nil
	})
	return w, err
}

// Report records the version that a worker has committed, after checking that
// it is in the storage, has its digest and follows the Work's. Of several
// reports for a store, the last counts.
func (b *Batch) Report(ctx context.Context, ref stateengine.Ref) error {
	return b.withSlot(ref.Store, func(i int, s *slot) error {
		from := b.state.refs[i]
		if !s.delegated || ref.Version != from.Version+1 || !layout.ValidID(ref.ID) || ref.Digest == "" || !sameFormat(ref, from) {
			return fmt.Errorf("%w: %s was not delegated, or %d (id %q) is not a version that follows %d", vfs.ErrInvalid, ref.Store, ref.Version, ref.ID, from.Version)
		}
		if err := b.checkpoint.checkParent(ctx, ref, from); err != nil {
			return b.orLost(ctx, b.checkpoint.orFenced(ctx, err))
		}
		ref.Store, ref.Families = from.Store, maps.Clone(ref.Families)
		s.next = &ref
		return nil
	})
}

// orLost keeps Report from blaming the worker, where an earlier writer's commit
// has landed late and a collector has deleted the attempt that lost to it.
func (b *Batch) orLost(ctx context.Context, err error) error {
	if !errors.Is(err, ErrIncomplete) {
		return err
	}
	switch _, statErr := b.checkpoint.fsys.Stat(ctx, layout.Numbered(layout.Commits, b.Number)); {
	case statErr == nil:
		return fmt.Errorf("batch %d: %w: another attempt has committed it; abort, and begin again", b.Number, vfs.ErrChanged)
	case !errors.Is(statErr, vfs.ErrNotExist):
		return fmt.Errorf("%w, while confirming this: %s", statErr, err.Error())
	}
	return err
}

func sameFormat(next, from stateengine.Ref) bool {
	return !next.Empty && next.RowChecksums == from.RowChecksums && (len(next.Families) > 0) == (len(from.Families) > 0)
}

func (c *Checkpoint) checkParent(ctx context.Context, ref, parent stateengine.Ref) error {
	files, err := stored.Guard(c.fsys, c.opts.WorkDir)
	if err != nil {
		return err
	}
	file := layout.File{Version: ref.Version, ID: ref.ID, Kind: layout.Changelog}
	log, err := history.OpenLog(ctx, files, ref.Store.String(), history.Step{File: file, Digest: ref.Digest})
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
	return log.SkipToEnd()
}
