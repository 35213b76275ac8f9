package repair

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
)

// A planner works out one repair.
type planner struct {
	Job
	verdict  *verify.Result
	inv      *inventory.Inventory
	timeline timeline
	// trial says that only the outcome matters: the planner reads only a sink, and its plan is not whole.
	trial bool

	// first and last are the oldest and the newest batch that stay. last may be noBatch.
	first, last int64
	// dropLater says that what follows the last batch goes.
	dropLater bool

	plan       *journal.Plan
	details    details
	findings   []verify.Published // as in Repaired
	quarantine map[string]bool
	put        []journal.File
	build      []string
	resolved   map[string]bool // paths that are not quarantined, and whose errors the plan ends

	commitsInUse map[int64]bool // see loadsFrom
	// endsFindings says that the plan ends some error or warning.
	endsFindings bool
}

func newPlanner(j Job, verdict *verify.Result, plan *journal.Plan) *planner {
	return &planner{
		Job: j, verdict: verdict, inv: verdict.Inventory, timeline: newTimeline(verdict),
		plan: plan, details: details{Sink: j.SinkURL()}, quarantine: map[string]bool{}, resolved: map[string]bool{},
	}
}

// run follows the steps of the package's doc.
func (p *planner) run(ctx context.Context) error {
	if err := p.chooseBatches(); err != nil {
		return err
	}
	if err := p.restoreQueryID(); err != nil {
		return err
	}
	if err := p.repairLogs(); err != nil {
		return err
	}
	for _, store := range p.verdict.Stores {
		p.repairStore(store)
		p.dropSSTs(store)
	}
	if err := p.repackCommits(ctx); err != nil {
		return err
	}
	if err := p.repairDescriptions(); err != nil {
		return err
	}
	if err := p.repairSources(ctx); err != nil {
		return err
	}
	if err := p.repairFiles(ctx); err != nil {
		return err
	}
	p.plan.Add(journal.Stage{Quarantine: slices.Sorted(maps.Keys(p.quarantine)), Put: p.put, Build: p.build})
	if err := p.checkOutcome(); err != nil || (p.trial && p.FileSink() == nil) {
		return err
	}
	if err := p.planSink(ctx); err != nil || p.ToBatch == nil || p.trial {
		return err
	}
	return p.RequireStopped(ctx, p.plan)
}

func (p *planner) chooseBatches() error {
	last, obstacle := p.timeline.chooseLast(p.ToBatch)
	if obstacle != nil {
		return p.refuseFor(obstacle)
	}
	p.last, p.dropLater = last, p.timeline.cutsLater(last, p.ToBatch != nil)
	if last != noBatch {
		p.first = p.timeline.chooseFirst(last, p.firstWithSoundState())
	}
	return nil
}

// replace has the plan put a file, in place of any that has its name.
func (p *planner) replace(name string, data []byte) {
	p.put = append(p.put, journal.File{Name: name, Data: data})
	p.resolved[name] = true
}

// ends reports whether the plan, so far, ends the findings about a path.
func (p *planner) ends(path string) bool { return p.quarantine[path] || p.resolved[path] }

func (p *planner) note(text string, args ...any) {
	p.plan.Notes = appendOnce(p.plan.Notes, fmt.Sprintf(text, args...))
}

func (p *planner) warn(text string, args ...any) {
	p.plan.Warnings = appendOnce(p.plan.Warnings, fmt.Sprintf(text, args...))
}

func appendOnce(lines []string, line string) []string {
	if slices.Contains(lines, line) {
		return lines
	}
	return append(lines, line)
}
