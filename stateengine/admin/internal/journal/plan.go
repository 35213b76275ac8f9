// Package journal changes a checkpoint in place, so that the change can be killed
// after any write and run again, or undone byte for byte.
//
// A command embeds a [Job], and supplies its [Steps]. Those work out a
// [Plan] from an inventory: stages, each of which quarantines files, puts small
// files, and has the command build large ones. [Run.Apply] publishes the plan, fences
// our engine, and stops Spark with a guard: an empty offsets entry above all others.
// It then does the stages in order, noting each as it ends, and removes the guard
// last. A command that finds its own plan applies that one, and plans nothing anew.
//
//	_holdfast/plans/N           plan N, while it is unfinished
//	_holdfast/plans/N.undo      ... while it is being undone, then N.undone
//	_holdfast/changes/N         ... once it is finished
//	_holdfast/work/N/           its progress, and the command's own scratch files
//	_holdfast/quarantine/N/     what it removed, under checkpoint/ or sink/
//
// Nothing stops a Spark query that is running already. A plan sees that its logs
// have moved, and stops. Run one process at a time on a plan, but for its builds.
package journal

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/quarantine"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// ErrRefused reports a change that would not be safe.
var ErrRefused = errors.New("refused")

// Refusef returns an error that matches ErrRefused.
func Refusef(reason string, args ...any) error {
	return fmt.Errorf("%w: %w", ErrRefused, fmt.Errorf(reason, args...))
}

// A Plan is one change to a checkpoint. Make it with [Job.NewPlan] and [Plan.Add].
type Plan struct {
	quarantine.Record // its format, its number, and the log entries before it

	ID string `json:"id"` // a uuid, for snapwrite.Options.Owner and [Plan.UUID]
	// Command is what was typed, less the URLs and --apply, such as
	// "repartition --partitions 5". Only the same text resumes the plan.
	Command string `json:"command"`
	// Details is the command's own JSON object: whatever its builds need on a second run.
	// A command that may leave alone the file sink that it is given puts its URL in "sink".
	Details json.RawMessage `json:"details,omitempty"`
	// Notes are for people: what the change does, and what to beware of.
	Notes    []string `json:"notes,omitempty"`
	Warnings []string `json:"warnings,omitempty"`

	// Epoch is 0 in Spark's checkpoint. In ours it is the lowest that the plan can
	// take, and so the one to put in the log entries that it writes.
	Epoch fence.Epoch `json:"epoch,omitempty"`
	// Rewind, in a checkpoint of ours, is recorded with the epoch. A plan that then
	// finds the floor above its batch is refused.
	Rewind *fence.Rewind `json:"rewind,omitempty"`
	// Sink is the URL of the file sink, if a stage changes one.
	Sink string `json:"sink,omitempty"`
	// Checkpoint is then the URL of the checkpoint itself, if that is known.
	Checkpoint string `json:"checkpoint,omitempty"`
	// Fresh marks a plan that fills an empty folder. It cannot be undone, and
	// leaves no record. What it takes from a sink goes to quarantine 0.
	Fresh bool `json:"fresh,omitempty"`

	Stages []Stage `json:"stages"`

	// Undone is how far the plan had come when it began to be undone.
	Undone progress `json:"undone,omitempty"`
	// NeverStarted says that the guard still stood then. No query has started from
	// the change, so whatever is new in the logs follows from the files before it.
	NeverStarted bool `json:"neverStarted,omitempty"`

	inventory   *inventory.Inventory // until the plan is published
	quarantined map[string]bool
	state       state
}

// A Stage does three things, in the order of its fields.
type Stage struct {
	// InSink says that the names are the file sink's. Such a stage builds nothing.
	InSink bool `json:"inSink,omitempty"`
	// Holes says that the sink's log has holes where such a stage changes it. Stays then has
	// each entry that the stage leaves alone, from the oldest that it relies on.
	Holes bool     `json:"holes,omitempty"`
	Stays []string `json:"stays,omitempty"`
	// Quarantine is moved out of the way, and kept for an undo.
	Quarantine []string `json:"aside,omitempty"`
	// Put is created, with no sidecars.
	Put []File `json:"put,omitempty"`
	// Build is what the command's [Builder] creates. Undo removes each with its
	// sidecar, and a zip with the SSTs that package snapwrite gave it.
	Build []string `json:"build,omitempty"`
}

// A File is a file whose bytes the plan fixes.
type File struct {
	Name string `json:"name"`
	Data []byte `json:"data"`
	// Tails follow Data. They are for a file too large to lie in the plan.
	Tails []Tail `json:"tails,omitempty"`
	// Keeps follow Data too. They are ranges of the file that this one replaces.
	Keeps []Range `json:"keeps,omitempty"`

	// Where that file is by the time that this one is written.
	oldFS   *vfs.FS
	oldName string
}

// A Range is some bytes of a file.
type Range struct {
	Offset int64 `json:"offset"`
	Size   int64 `json:"size"`
}

// Replacing says where the file's Keeps are read from.
func (f File) Replacing(fsys *vfs.FS, name string) File {
	f.oldFS, f.oldName = fsys, name
	return f
}

// A Tail is a file that the plan leaves alone, from an offset to its end.
type Tail struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
}

// Draft starts a plan for the checkpoint that inv describes, or for an empty folder if
// inv is nil. It makes no request, so a plan in place may have the wrong number.
func Draft(inv *inventory.Inventory, command string) *Plan {
	p := &Plan{ID: uuid.NewString(), Command: command, Fresh: inv == nil, inventory: inv, quarantined: map[string]bool{}}
	p.Format, p.Number = quarantine.ChangeFormat, 1
	if inv == nil {
		return p
	}
	for _, f := range inv.Files {
		if f.Class == layout.ClassLogEntry {
			p.Logs = append(p.Logs, f.Name)
		} else if n, suffix, ok := layout.ParseEpoch(f.Name); ok && suffix == "" {
			p.Epoch = max(p.Epoch, fence.Epoch(n)+1)
		}
	}
	return p
}

// Add appends a stage, unless it is empty. It also quarantines each file that
// holds a name to be put or built, and the sidecars of both kinds of all of them.
// A name to be quarantined need not exist. A stage in the sink is taken as it is.
func (p *Plan) Add(stage Stage) {
	if !stage.InSink {
		names := slices.Concat(stage.Quarantine, stage.created())
		stage.Quarantine = nil
		for _, name := range names {
			for _, member := range layout.WithSidecars(name) {
				if p.exists(member) && !p.quarantined[member] {
					p.quarantined[member] = true
					stage.Quarantine = append(stage.Quarantine, member)
				}
			}
		}
	}
	if len(stage.Quarantine)+len(stage.Put)+len(stage.Build) > 0 {
		p.Stages = append(p.Stages, stage)
	}
}

func (p *Plan) exists(name string) bool {
	if p.inventory == nil {
		return false
	}
	f, ok := p.inventory.File(name)
	return ok && !f.Unopenable
}

func (s Stage) created() []string {
	var names []string
	for _, f := range s.Put {
		names = append(names, f.Name)
	}
	return append(names, s.Build...)
}

// Files returns what the plan creates and quarantines, for people. A name in the
// sink starts with the sink's URL.
func (p *Plan) Files() (created, quarantined []string) {
	for _, stage := range p.Stages {
		prefix := ""
		if stage.InSink {
			prefix = folderPrefix(p.Sink)
		}
		for _, name := range stage.created() {
			created = append(created, prefix+name)
		}
		for _, name := range stage.Quarantine {
			quarantined = append(quarantined, prefix+name)
		}
	}
	return created, quarantined
}

// UUID returns an id that depends only on the plan and a name, so that every
// run of the plan gives a version the same one.
func (p *Plan) UUID(name string) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, []byte(p.ID+"/"+name)).String()
}

// Attempt returns that of a commit which the plan writes. It is empty unless the commit is packed.
func (p *Plan) Attempt(packed bool) string {
	if !packed {
		return ""
	}
	return p.UUID(layout.Commits)
}

// DetailsOf decodes a plan's Details.
func DetailsOf[D any](p *Plan) (details D, err error) {
	if err := json.Unmarshal(p.Details, &details); err != nil {
		return details, stored.Corruptf(p.WorkDir(), "the plan's details are malformed: %v", err)
	}
	return details, nil
}

// Finished reports whether the change is made, and no undo has begun.
func (p *Plan) Finished() bool { return p.state == finished }

// Published reports whether the plan came from the storage, or has been put there.
func (p *Plan) Published() bool { return p.state != unpublished }

// WorkDir returns a folder for the command's scratch files. It is removed when
// the plan ends, either way.
func (p *Plan) WorkDir() string { return layout.Numbered(layout.Work, p.Number) }
