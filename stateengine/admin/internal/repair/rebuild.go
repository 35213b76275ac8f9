package repair

import (
	"context"
	"log/slog"

	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

func (r *steps) checkEngine() error {
	if len(r.details.Rebuild) == 0 {
		return nil
	}
	return r.details.Format.Check(r.Engine)
}

// Build writes snapshots, and entries of the sources' logs, from the older files, once the bad ones are out of the way.
func (r *steps) Build(ctx context.Context, fsys *vfs.FS, plan *journal.Plan) error {
	for _, entry := range r.details.SourceEntries {
		if err := entry.Build(ctx, fsys); err != nil {
			return err
		}
	}
	writer, err := snapwrite.New(fsys, r.details.Format, snapwrite.Options{Engine: r.Engine, WorkDir: r.WorkDir, Owner: plan.ID})
	if err != nil {
		return err
	}
	defer writer.Close()
	quiet := r.Options
	quiet.Logger = slog.New(slog.DiscardHandler) // the verdict has told of the damage
	views, err := task.NewViews(quiet)
	if err != nil {
		return err
	}
	defer views.Close()
	views.DisableRepair = true
	// One store's snapshots are built in turn, as each is read from the one before.
	var stores [][]layout.Ref
	for i, ref := range r.details.Rebuild {
		if i == 0 || ref.Store != r.details.Rebuild[i-1].Store {
			stores = append(stores, nil)
		}
		stores[len(stores)-1] = append(stores[len(stores)-1], ref)
	}
	return journal.Each(ctx, r.Parallel, stores, func(ctx context.Context, refs []layout.Ref) error {
		for _, ref := range refs {
			if err := rebuildOne(ctx, fsys, writer, ref, views); err != nil {
				return err
			}
		}
		return nil
	})
}

func rebuildOne(ctx context.Context, fsys *vfs.FS, writer *snapwrite.Writer, ref layout.Ref, views task.Views) error {
	view, err := views.Open(ctx, fsys, ref)
	if err != nil {
		return err
	}
	defer view.Close()
	_, err = writer.Copy(ctx, view)
	return err
}
