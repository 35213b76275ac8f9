package engine

import (
	"cmp"
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/load"
	"github.com/holdfast/holdfast/stateengine/internal/engine/transaction"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// OpenView opens a view, and returns its default family. It belongs to no DB, and
// without a budget makes its own.
func OpenView(ctx context.Context, fsys *vfs.FS, ref layout.Ref, settings env.Settings, lazy bool) (transaction.Family, error) {
	if err := checkRef(ref); err != nil {
		return transaction.Family{}, err
	}
	settings.Budget = cmp.Or(settings.Budget, working.NewBudget(128<<20, 0))
	e, err := env.New(fsys.ReadOnly(), settings)
	if err != nil {
		return transaction.Family{}, err
	}
	loader := load.ForView(e, lazy)
	stored, err := loader.List(ctx, ref)
	if err != nil {
		return transaction.Family{}, err
	}
	if settings.Packs == nil {
		defer e.Files.Packs.Release() // only the load reads commits
	}
	ctx, cancel := context.WithCancel(ctx)
	result, err := loader.Load(ctx, load.Request{Ref: ref, History: stored})
	if err != nil {
		cancel()
		return transaction.Family{}, err
	}
	return transaction.BeginView(e, result.Copy, cancel).DefaultFamily(), nil
}

// ViewSettings returns the settings for a view that is opened beside the DB.
func (db *DB) ViewSettings() env.Settings {
	settings := db.env.Settings
	settings.Budget, settings.TrackRows, settings.Parity = db.givenBudget, false, 0
	settings.Packs = db.env.Files.Packs
	return settings
}

// RepairSSTs is for a writer whose view of a committed version has met damage. It
// scrubs that store now, and reports whether another try is worth while.
func (db *DB) RepairSSTs(ctx context.Context, ref layout.Ref) bool {
	s, err := db.store(ref.Store)
	if err != nil || db.env.Slot == nil {
		return false
	}
	// Only a load finds the copies that an earlier process has left in the work folder.
	c := s.copy.Load()
	if c != nil && c.AwaitLocal(ctx) != nil {
		return false
	}
	unknown := c == nil && !s.scrubber.HasZip()
	if unknown && db.Preload(ctx, ref) != nil {
		return false
	}
	ctx, cancel := db.env.Bind(ctx)
	defer cancel()
	return s.worker.ScrubNow(ctx) == nil
}
