package journal

import (
	"context"
	"encoding/json"
	"path"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// writeElsewhere fills To with what the checkpoint would hold once the plan was
// applied, and leaves the checkpoint alone. Until that is whole, no query starts on it,
// and only the same job may go on with it.
func (j *Job) writeElsewhere(ctx context.Context, p *Plan, steps Steps) error {
	inv := p.inventory
	var entries, others []string
	for _, f := range inv.Files {
		switch {
		case p.quarantined[f.Name] || !belongsInCopy(inv, f):
		case f.Class == layout.ClassLogEntry:
			entries = append(entries, f.Name)
		default:
			others = append(others, f.Name)
		}
	}
	fill, err := j.planFill(ctx, p, entries, others)
	if err != nil {
		return err
	}
	return j.Runner(fill).Apply(ctx, func(ctx context.Context) error {
		first, last := others, entries
		if inv.Rules.Packs { // whose commits hold the state that a build reads
			first, last = slices.Concat(others, entries), nil
		}
		if err := Each(ctx, j.Parallel, first, j.CopyFile); err != nil {
			return err
		}
		build := func(ctx context.Context) error { return steps.Build(ctx, j.To, fill) }
		for _, stage := range p.Stages {
			if err := stage.create(ctx, j.To, build, func(f File) File { return f.Replacing(j.FS, f.Name) }); err != nil {
				return err
			}
		}
		if err := CheckStill(ctx, inv); err != nil {
			return err
		}
		return Each(ctx, j.Parallel, last, j.CopyFile)
	})
}

// CopyFile is [CopyExactly] for a file that a listing of FS has shown, to the same name in To.
func (j *Job) CopyFile(ctx context.Context, name string) error {
	return stored.Listed(name, CopyExactly(ctx, j.To, name, j.FS, name))
}

func belongsInCopy(inv *inventory.Inventory, f inventory.File) bool {
	switch f.Class {
	case layout.ClassTemp, layout.ClassSpare:
		return false
	case layout.ClassParity:
		covered, ok := inv.File(f.Of)
		return ok && belongsInCopy(inv, covered)
	case layout.ClassStray:
		marksFolder := len(inv.Under(f.Name)) > 0
		return !marksFolder && !layout.IsUnder(f.Name, layout.Private)
	case layout.ClassPrivate: // and not the records of changes, which were made to the source
		return slices.Contains([]string{layout.Epochs, layout.Floors, layout.Schemas}, path.Dir(f.Name))
	}
	return true
}

// planFill returns the plan that fills To: this job's unfinished one, or a new one.
func (j *Job) planFill(ctx context.Context, p *Plan, entries, others []string) (*Plan, error) {
	queryID := p.inventory.QueryID
	listing := strings.Join(slices.Concat([]string{queryID}, entries, others), "\n")
	origin, err := json.Marshal(stored.Digest([]byte(listing)))
	if err != nil {
		return nil, err
	}
	fill, err := j.OpenDestination(ctx, queryID, origin)
	if err != nil || fill.Published() {
		return fill, err
	}
	// The plan must know every log entry, to put its guard above them and to tell them from a query's.
	created, _ := p.Files()
	newEntries := slices.DeleteFunc(created, func(name string) bool { return !isEntry(name) })
	fill.Add(Stage{Build: slices.Concat(entries, []string{layout.Metadata}, newEntries)})
	return fill, nil
}
