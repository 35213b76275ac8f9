package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// A progress counts what is done: three steps for each stage. It is stored, as the
// name of an empty file for each step. A plan of two stages has:
//
//	1       2        3         4       5        6         7
//	begun   copied   cleared   ended   copied   cleared   ended
//	        stage 0 ...                stage 1 ...
type progress int64

// begun says that the guard stands over logs that had not moved. Until then, no
// file of the checkpoint is touched.
const begun progress = 1

const stepsPerStage = 3

// Copying is a step of its own, so that a second run cannot take a file that has
// appeared since the removal for the original.
func copied(stage int) progress  { return begun + progress(stepsPerStage*stage+1) } // the quarantine has its files
func cleared(stage int) progress { return copied(stage) + 1 }                       // ... and nothing else has
func ended(stage int) progress   { return copied(stage) + 2 }

func (p *Plan) complete() progress { return ended(len(p.Stages) - 1) }

// A Run is a plan, with the storage that it changes.
type Run struct {
	*Plan
	FS *vfs.FS // the bare storage of the checkpoint
	// SinkFS is the folder that Plan.Sink names.
	SinkFS   *vfs.FS
	Parallel int // how many files move at once; at least 1
}

// A Builder creates the files of a stage's Build. It may have been killed before,
// and must then finish the job. No other file has their names.
type Builder func(ctx context.Context) error

// Apply does all that is left of the plan. build may be nil if nothing is built.
func (r *Run) Apply(ctx context.Context, build Builder) error {
	if err := r.advance(ctx, r.complete(), build); err != nil {
		return err
	}
	if err := r.lowerGuard(ctx); err != nil {
		return err
	}
	if !r.Fresh {
		if err := IgnoreExist(r.enter(ctx, finished)); err != nil {
			return err
		}
	}
	if err := r.removeWork(ctx); err != nil {
		return err
	}
	if err := r.FS.Remove(ctx, r.name(applying)); err != nil {
		return err
	}
	return prune(ctx, r.FS, layout.Private)
}

// ApplyUntilBuild does all that comes before the first build, so that other
// processes can then share it.
func (r *Run) ApplyUntilBuild(ctx context.Context) error {
	return r.advance(ctx, cleared(r.firstBuild()), nil)
}

// firstBuild returns the first stage that builds, or -1.
func (p *Plan) firstBuild() int {
	return slices.IndexFunc(p.Stages, func(s Stage) bool { return len(s.Build) > 0 })
}

// Building reports whether the plan stands at its first build, and not after it.
// It refuses a plan that has not come so far, or whose logs have moved, and writes nothing.
func (r *Run) Building(ctx context.Context) (bool, error) {
	at, err := r.progress(ctx)
	first := r.firstBuild()
	if err != nil || first < 0 || at > cleared(first) {
		return false, err
	} else if at < cleared(first) {
		return false, Refusef("%q was cut short before it could build; run its first step again", r.Command)
	}
	return true, r.checkLogs(ctx, at, at+1)
}

func (r *Run) progressDir() string { return r.WorkDir() + "/progress" }

func (r *Run) progress(ctx context.Context) (progress, error) {
	if !r.Fresh {
		if _, err := r.FS.Stat(ctx, r.name(finished)); !errors.Is(err, vfs.ErrNotExist) {
			return r.complete(), err
		}
	}
	numbers, err := fence.Numbers(ctx, r.FS, r.progressDir())
	if len(numbers) == 0 {
		return 0, err
	}
	return min(progress(numbers[len(numbers)-1]), r.complete()), nil
}

// removeWork removes the newest note of progress last, so that it never goes back.
func (r *Run) removeWork(ctx context.Context) error {
	var names []string
	last := layout.Numbered(r.progressDir(), int64(r.complete()))
	for info, err := range r.FS.List(ctx, r.WorkDir(), &vfs.ListOptions{Recursive: true}) {
		if err != nil {
			return err
		} else if info.Name != last {
			names = append(names, info.Name)
		}
	}
	if err := r.FS.Remove(ctx, names...); err != nil {
		return err
	}
	return r.FS.Remove(ctx, last)
}

func (r *Run) advance(ctx context.Context, until progress, build Builder) error {
	if err := r.requireSink(); err != nil {
		return err
	}
	if err := r.publish(ctx); err != nil {
		return err
	}
	at, err := r.progress(ctx)
	for ; err == nil && at < until; at++ {
		if err = r.step(ctx, at+1, build); err == nil {
			err = r.FS.WriteFile(ctx, layout.Numbered(r.progressDir(), int64(at+1)), nil)
		}
		switch {
		case errors.Is(err, ErrRefused) && r.isHarmlessAt(at):
			// A query that was running has won, and nothing of the plan's is in its way.
			return errors.Join(fmt.Errorf("%w; nothing was changed", err), r.abandon(ctx, at))
		case errors.Is(err, ErrMoved) && !r.Fresh:
			return fmt.Errorf(`%w; stop it, and run "holdfast undo"`, err)
		case errors.Is(err, ErrMoved):
			return fmt.Errorf("%w; stop the query, remove the destination, and run the command again", err)
		}
	}
	return err
}

// isHarmlessAt reports whether a plan has changed nothing at a point, but perhaps for
// the one new file with which it races a running query.
func (p *Plan) isHarmlessAt(at progress) bool {
	if at <= begun {
		return true
	}
	if at > cleared(0) || len(p.Stages) == 0 || p.Rewind != nil {
		return false
	}
	first := p.Stages[0]
	onlyPutsOneFile := len(first.Quarantine)+len(first.Build) == 0 && len(first.Put) == 1
	return onlyPutsOneFile && !first.InSink
}

func (r *Run) publish(ctx context.Context) error {
	if r.Published() {
		return nil
	}
	err := r.enter(ctx, applying)
	if errors.Is(err, vfs.ErrExist) {
		return Refusef("another command has begun to change the checkpoint")
	} else if err != nil {
		return err
	}
	// The name is also free once a rival has finished.
	if _, err = r.FS.Stat(ctx, r.name(finished)); err == nil {
		return errors.Join(Refusef("another command has changed the checkpoint"), r.FS.Remove(ctx, r.name(applying)))
	} else if errors.Is(err, vfs.ErrNotExist) {
		return nil
	}
	return err
}

// step does what leads to a point of progress.
func (r *Run) step(ctx context.Context, to progress, build Builder) error {
	if to == begun {
		return r.begin(ctx)
	}
	i := int(to-begun-1) / stepsPerStage
	stage := r.Stages[i]
	if to != ended(i) && len(stage.Quarantine) == 0 {
		return nil // there is nothing to copy or to clear
	}
	if err := r.checkLogs(ctx, to-1, to); err != nil {
		return err
	}
	if err := r.checkSinkLog(ctx, stage); err != nil {
		return err
	}
	// People take the guard for damage, and delete it.
	if guarded, err := r.hasGuard(ctx); err != nil {
		return err
	} else if !guarded {
		if err := r.raiseGuard(ctx); err != nil {
			return err
		}
	}
	switch to {
	case copied(i):
		return r.copyToQuarantine(ctx, stage)
	case cleared(i):
		return r.removeOriginals(ctx, stage)
	}
	fsys, err := r.writable(ctx, stage)
	if err != nil {
		return err
	}
	return stage.create(ctx, fsys, build, func(f File) File { return f.Replacing(r.FS, r.inQuarantine(stage, f.Name)) })
}

// create has locate say where the file is that each new one replaces.
func (s Stage) create(ctx context.Context, fsys *vfs.FS, build Builder, locate func(File) File) error {
	for _, file := range s.Put {
		if err := locate(file).Put(ctx, fsys); err != nil {
			return err
		}
	}
	if len(s.Build) == 0 {
		return nil
	}
	return build(ctx)
}

func (r *Run) begin(ctx context.Context) error {
	for _, stage := range r.Stages {
		if err := r.checkSinkLog(ctx, stage); err != nil {
			return err
		}
	}
	if err := r.takeEpoch(ctx); err != nil {
		return err
	}
	if err := r.raiseGuard(ctx); err != nil {
		return err
	}
	if r.Fresh {
		// Only a kill in the plan's last moments leaves it complete with no progress.
		return r.checkLogs(ctx, 0, r.complete())
	}
	// An entry of an older epoch may have been acknowledged by now, so none is let pass.
	return r.compareLogs(ctx, 0, 0, nil)
}

func (r *Run) fsOf(stage Stage) *vfs.FS {
	if stage.InSink {
		return r.SinkFS
	}
	return r.FS
}

func (r *Run) inQuarantine(stage Stage, name string) string {
	number := r.Number
	if r.Fresh {
		number = 0 // its own will be that of the first change in place
	}
	return layout.Quarantined(number, stage.InSink, name)
}

func (r *Run) copyToQuarantine(ctx context.Context, stage Stage) error {
	return Each(ctx, r.Parallel, stage.Quarantine, func(ctx context.Context, name string) error {
		err := CopyExactly(ctx, r.FS, r.inQuarantine(stage, name), r.fsOf(stage), name)
		if !errors.Is(err, vfs.ErrNotExist) {
			return err
		}
		if stage.InSink { // nothing trims the end of a sink's log, so only an earlier run can have taken it
			_, err := r.FS.Stat(ctx, r.inQuarantine(stage, name))
			return stored.Listed(name, err)
		}
		// Undo must tell this from a file that the quarantine has lost.
		return IgnoreExist(r.FS.WriteFile(ctx, r.goneNote(stage, name), nil))
	})
}

// goneNote names the note that a file was deleted, as by retention, before it could be quarantined.
func (r *Run) goneNote(stage Stage, name string) string {
	return layout.GoneNote(r.inQuarantine(stage, name))
}

func (r *Run) removeOriginals(ctx context.Context, stage Stage) error {
	if err := r.fsOf(stage).Remove(ctx, stage.Quarantine...); err != nil {
		return err
	}
	if startsAfresh := !stage.InSink && len(r.logsAt(r.complete())) == 0; startsAfresh {
		return prune(ctx, r.FS, layout.State) // where Spark would refuse even an empty folder
	}
	return prunePartitions(ctx, r.fsOf(stage), stage.Quarantine)
}
