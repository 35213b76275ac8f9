package admin

import (
	"github.com/holdfast/holdfast/stateengine/internal/plan"
	"github.com/holdfast/holdfast/vfs"
)

// A Change is what a command does to a checkpoint, or would do.
type Change struct {
	// Number counts the checkpoint's changes in place, from 1.
	Number int64
	// Command names the change as it is typed, such as "repartition --partitions 5".
	Command string
	// Notes say what the change does, and Warnings what to beware of. Do not parse them.
	Notes, Warnings []string
	// Created names the new files, less their sidecars and SSTs. SetAside names
	// those that move to _holdfast/quarantine/. One of a sink's starts with its URL.
	Created, SetAside []string
	// Resumed says that an earlier run began the change.
	Resumed bool
	// Applied is false in a preview.
	Applied bool
}

// A Sink is the output folder of a query that writes to Spark's file sink.
type Sink struct {
	_ [0]func() // not comparable, so that it can gain any field

	FS *vfs.FS // the bare storage at the folder that holds _spark_metadata/
	// URL is recorded with the change, so that [Undo] can find the sink again. It
	// should be absolute, and hold no secret.
	URL string
}

// changeOf describes a plan. Call it before the plan is applied.
func changeOf(p *plan.Plan) *Change {
	c := &Change{Number: p.Number, Command: p.Command, Notes: p.Notes, Warnings: p.Warnings, Resumed: p.Published()}
	c.Created, c.SetAside = p.Files()
	return c
}
