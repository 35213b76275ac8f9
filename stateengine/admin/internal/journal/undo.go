package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/vfs"
)

// Undo reverses the newest change to the job's FS, or without Apply only checks that it
// could. admin.UndoOptions explains the other arguments.
func Undo(ctx context.Context, job Job, number int64, url string, openSink func(context.Context, string) (*vfs.FS, error)) (*Change, error) {
	p, err := Newest(ctx, job.FS)
	if err != nil {
		return nil, err
	}
	if p == nil {
		if isCheckpoint, err := inventory.IsRoot(ctx, job.FS); err != nil || !isCheckpoint {
			return nil, cmp.Or(err, inventory.ErrNotCheckpoint)
		}
		return nil, Refusef("there is no change to undo")
	}
	if err := p.checkMeant(number, url, job.Apply); err != nil {
		return nil, err
	}
	if err := job.Start(ctx); err != nil {
		return nil, err
	}
	run := job.Runner(p)
	if p.Sink != "" && openSink != nil {
		if run.SinkFS, err = openSink(ctx, p.Sink); err != nil {
			return nil, err
		}
	}
	if job.Apply {
		err = run.Undo(ctx)
	} else {
		err = run.checkUndo(ctx)
	}
	if err != nil {
		return nil, err
	}
	change := &Change{Number: p.Number, Command: p.Command, Applied: job.Apply}
	change.Created, change.SetAside = p.Files()
	return change, nil
}

// checkMeant refuses to undo the newest plan unless it is the one that the caller
// means, in the place where it was made.
func (p *Plan) checkMeant(number int64, url string, apply bool) error {
	elsewhere := url != "" && p.Checkpoint != "" && !sameFolder(url, p.Checkpoint)
	switch {
	case number > p.Number:
		return Refusef("change %d is undone already, or was never made", number)
	case number != 0 && number != p.Number:
		return Refusef("change %d is not the newest; that is %d, %q", number, p.Number, p.Command)
	case p.Fresh:
		return nil // checkUndo has the better reason to refuse
	case number == 0 && apply:
		return fmt.Errorf("%w: say which change to undo, so that a second run cannot undo another; the newest is --change %d, %q", vfs.ErrInvalid, p.Number, p.Command)
	case elsewhere && p.ChangesSink():
		return Refusef("%q was made at %s, together with its sink, and a copy cannot take it back from that sink; undo it there, and if it was moved, move it back first", p.Command, p.Checkpoint)
	}
	return nil
}

// Undo reverses a plan from [Newest], finished or not, and removes every trace of
// it but epochs. It can be killed and run again.
func (r *Run) Undo(ctx context.Context) error {
	if err := r.checkUndo(ctx); err != nil {
		return err
	} else if r.state != restored && r.isHarmlessAt(r.Undone) {
		return r.abandon(ctx, r.Undone)
	}
	if r.state < undoing {
		if err := r.enter(ctx, undoing); err != nil {
			return err
		}
	}
	if r.state == undoing {
		if err := r.restore(ctx); err != nil {
			return err
		}
	}
	return r.removeRecords(ctx)
}

// abandon drops a plan that is harmless at a point, whatever the logs have done.
func (r *Run) abandon(ctx context.Context, at progress) error {
	if at == cleared(0) {
		if err := r.removeCreated(ctx, r.Stages[0]); err != nil {
			return err
		}
	}
	if err := r.cancelRewinds(ctx); err != nil {
		return err
	}
	if err := r.enter(ctx, restored); err != nil {
		return err
	}
	return r.removeRecords(ctx)
}

func (r *Run) restore(ctx context.Context) error {
	if err := r.stopWriters(ctx); errors.Is(err, ErrMoved) {
		// The query came first, so the change stands.
		return errors.Join(err, r.lowerGuard(ctx), r.FS.Remove(ctx, r.name(undoing)))
	} else if err != nil {
		return err
	}
	if err := r.cancelRewinds(ctx); err != nil {
		return err
	}
	for i, stage := range slices.Backward(r.Stages) {
		// Until a stage is cleared, the names that it creates hold the old files.
		if r.Undone >= cleared(i) {
			if err := r.removeCreated(ctx, stage); err != nil {
				return err
			}
		}
		if r.Undone >= copied(i) {
			if err := r.copyFromQuarantine(ctx, stage); err != nil {
				return err
			}
		}
	}
	return r.enter(ctx, restored)
}

// stopWriters fences and guards. A guard that stands already has kept queries
// away, and the logs may then be at any point of the plan.
func (r *Run) stopWriters(ctx context.Context) error {
	if r.Epoch > 0 {
		if _, err := fence.Acquire(ctx, r.FS); err != nil {
			return err
		}
	}
	if guarded, err := r.hasGuard(ctx); err != nil || guarded {
		return err
	}
	if err := r.raiseGuard(ctx); err != nil {
		return err
	}
	return r.checkLogsForUndo(ctx, r.Undone)
}

func (r *Run) removeCreated(ctx context.Context, stage Stage) error {
	fsys := r.fsOf(stage)
	for _, file := range stage.Put {
		// Other bytes are a query's, or the original that an earlier run put back.
		ours, err := file.Replacing(r.FS, r.inQuarantine(stage, file.Name)).isStored(ctx, fsys)
		if ours {
			err = fsys.Remove(ctx, file.Name)
		}
		if err != nil {
			return err
		}
	}
	err := Each(ctx, r.Parallel, stage.Build, func(ctx context.Context, name string) error {
		return snapwrite.Discard(ctx, fsys, r.ID, name)
	})
	if err != nil {
		return err
	}
	return prunePartitions(ctx, fsys, stage.created())
}

func (r *Run) copyFromQuarantine(ctx context.Context, stage Stage) error {
	fsys, err := r.writable(ctx, stage)
	if err != nil {
		return err
	}
	return Each(ctx, r.Parallel, stage.Quarantine, func(ctx context.Context, name string) error {
		// In the quarantine, a sink's entry has been as private as the checkpoint.
		keepPrivate := !stage.InSink
		return r.judgeCopyError(ctx, stage, name, copyExactly(ctx, fsys, name, r.FS, r.inQuarantine(stage, name), keepPrivate))
	})
}

// removeRecords removes the plan's own files, the one that says so last.
func (r *Run) removeRecords(ctx context.Context) error {
	if err := r.lowerGuard(ctx); err != nil {
		return err
	}
	for _, dir := range []string{layout.Numbered(layout.Quarantine, r.Number), r.WorkDir()} {
		if err := r.FS.RemoveAll(ctx, dir); err != nil {
			return err
		}
	}
	if err := r.FS.Remove(ctx, r.name(applying), r.name(finished), r.name(undoing)); err != nil {
		return err
	}
	if err := r.FS.Remove(ctx, r.name(restored)); err != nil {
		return err
	}
	return prune(ctx, r.FS, layout.Private)
}
