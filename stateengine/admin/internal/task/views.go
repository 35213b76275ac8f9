package task

import (
	"context"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/engine"
	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Views opens all the views of one call. They share a budget, and what they read of packed commits.
type Views struct {
	// These are as in stateengine.ViewOptions.
	Lazy, DisableRepair bool

	settings env.Settings
}

// NewViews takes options that have their defaults. Close the result.
func NewViews(o Options) (Views, error) {
	if _, err := stateengine.NewBudget(o.Memory, 0); err != nil {
		return Views{}, err
	}
	return Views{settings: env.Settings{
		WorkDir: o.WorkDir, Budget: working.NewBudget(o.Memory, 0), Logger: o.Logger,
		MaxRepairReplay: env.DefaultRepairReplay, VerifyOneIn: 1, Packs: stored.NewPacks(o.WorkDir),
	}}, nil
}

// Open is stateengine.OpenView.
func (v Views) Open(ctx context.Context, fsys *vfs.FS, ref stateengine.Ref) (*stateengine.View, error) {
	if v.DisableRepair {
		v.settings.MaxRepairReplay = -1
	}
	rows, err := engine.OpenView(ctx, fsys, ref, v.settings, v.Lazy)
	if err != nil {
		return nil, err
	}
	return &stateengine.View{Rows: stateengine.Rows(rows)}, nil
}

// Close frees the work folder. Views that are open stay usable.
func (v Views) Close() { v.settings.Packs.Release() }
