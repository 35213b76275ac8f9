// Package repair turns the verdict on a checkpoint into a plan that repairs it.
//
// It first heals what parity and copies bring back, which loses nothing. On the
// verdict that is left, it chooses in this order:
//
//  1. The last batch: the newest, unless the caller allows a rewind. If the query
//     cannot go on after it, repair refuses, and names the newest after which it can
//     (timeline.go).
//  2. The first batch: the oldest from which everything can be made sound. The history
//     before it goes, as retention would have taken it (timeline.go).
//  3. What is quarantined: whatever lies outside those batches, and each damaged file
//     that they do not need (logs.go, stores.go, descriptions.go, sources.go, files.go).
//     A packed commit is written again without its damaged parts (packed.go).
//  4. What is written: a snapshot only where Spark cannot do without it, and otherwise
//     only what other files prove (the same files).
//  5. Whether that is of use: a plan that would leave the query broken is refused (outcome.go).
//  6. What the caller must say first: which sink, and that Spark is stopped. A sink's log
//     is brought into line, and mended where its output proves what it listed (sink.go).
//
// A refusal, and verify's advice, name only a repair that has been tried through
// the same steps (advise.go).
//
// It writes no offset and no changelog, no checksum for data that failed one, and
// only a commit that other files prove.
package repair

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin/internal/heal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/admin/internal/sourcelog"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// A Job is a request to repair. admin.RepairOptions explains the fields.
type Job struct {
	journal.Job
	From     []*vfs.FS
	ToBatch  *int64
	QueryID  string
	Engine   stateengine.Engine
	Progress func(task.Progress)
}

// Repaired is admin.Repaired, which explains the fields.
type Repaired struct {
	Findings   []verify.Published
	Healed     []heal.Healed
	Change     *journal.Change
	Unrepaired []string
}

// steps are a repair's [journal.Steps], and what they have found.
type steps struct {
	Job
	Repaired
	details   details
	rehearsal *heal.Rehearsal // nil for an earlier run's plan
}

// details is what a second run needs of the first.
type details struct {
	Format        snapwrite.Format   `json:"format"`
	Rebuild       []layout.Ref       `json:"rebuild,omitempty"` // each store's by ascending version
	SourceEntries []sourcelog.Recipe `json:"sourceEntries,omitempty"`
	Unrepaired    []string           `json:"unrepaired,omitempty"`
	Sink          string             `json:"sink,omitempty"` // as it was given, whether or not the plan changes it
}

// Run finishes the job's unfinished plan, or else heals, plans and repairs.
func (j Job) Run(ctx context.Context) (*Repaired, error) {
	if err := j.start(ctx); err != nil {
		return nil, err
	}
	r := &steps{Job: j}
	defer func() { r.rehearsal.Close() }()
	change, err := r.Execute(ctx, r)
	if err != nil {
		return nil, err
	}
	r.Change, r.Unrepaired = change, r.details.Unrepaired
	return &r.Repaired, nil
}

// start checks the job, and names it. A stored plan is resumed by that name, so it must not change.
func (j *Job) start(ctx context.Context) error {
	switch {
	case j.ToBatch != nil && *j.ToBatch < 0:
		return fmt.Errorf("%w: batches count from 0", vfs.ErrInvalid)
	case slices.ContainsFunc(j.From, func(from *vfs.FS) bool { return from.Capabilities().Sidecars }):
		return fmt.Errorf("%w: give the copies without integrity.Wrap", vfs.ErrInvalid)
	}
	j.Command = "repair"
	if j.ToBatch != nil {
		j.Command += fmt.Sprintf(" --to-batch %d", *j.ToBatch)
	}
	if j.QueryID != "" {
		id, err := uuid.Parse(j.QueryID)
		if err != nil {
			return fmt.Errorf("%w: a query id is a UUID, and %q is not", vfs.ErrInvalid, j.QueryID)
		}
		j.QueryID = id.String()
		j.Command += " --query-id " + j.QueryID
	}
	if j.To != nil {
		j.Command += " --to"
	}
	return j.Start(ctx)
}

// Resume takes up an earlier run's plan.
func (r *steps) Resume(_ context.Context, plan *journal.Plan) (err error) {
	r.details, err = journal.DetailsOf[details](plan)
	return cmp.Or(err, r.checkEngine())
}

// Plan plans for the checkpoint as it would be once healed. With Apply it
// then heals it, so a repair that is refused has changed nothing.
func (r *steps) Plan(ctx context.Context) (*journal.Plan, error) {
	opts := verify.Options{Options: r.Options, Location: r.SparkURL, Sink: r.Sink, Step: "Checking", Progress: r.Progress}
	verdict, err := verify.Run(ctx, r.FS, opts)
	if err != nil {
		return nil, err
	}
	if r.rehearsal, err = heal.Rehearse(ctx, r.Bare, r.From, opts, verdict); err != nil {
		return nil, err
	}
	r.Healed = r.rehearsal.Healed()
	if !r.rehearsal.Heals() {
		return r.planFor(ctx, r.rehearsal.Verdict)
	}
	storage := r.FS
	r.FS = r.rehearsal.FS
	plan, err := r.planFor(ctx, r.rehearsal.Verdict)
	if err != nil || !r.Apply {
		return plan, err
	}
	if err := r.rehearsal.Apply(ctx); err != nil || len(plan.Stages) == 0 {
		return plan, err
	}
	// That plan was the rehearsal's. The one to apply comes from the storage itself.
	r.FS = storage
	if verdict, err = verify.Run(ctx, r.FS, opts); err != nil {
		return nil, err
	}
	return r.planFor(ctx, verdict)
}

// planFor writes nothing.
func (r *steps) planFor(ctx context.Context, verdict *verify.Result) (*journal.Plan, error) {
	if err := verdict.FirstUnchecked(); err != nil {
		return nil, fmt.Errorf("no repair is planned: %w", err)
	}
	plan, err := r.NewPlan(ctx, verdict.Inventory)
	if err != nil {
		return nil, err
	}
	p := newPlanner(r.Job, verdict, plan)
	if err := p.run(ctx); err != nil {
		return nil, r.checkAdvice(ctx, verdict, err)
	}
	r.details, r.Findings = p.details, p.findings
	plan.Details, err = json.Marshal(p.details)
	return plan, cmp.Or(err, r.checkEngine())
}
