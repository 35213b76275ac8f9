package repair

import (
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
)

// checkOutcome records what the plan does to the findings, and refuses one that is of no use.
func (p *planner) checkOutcome() error {
	var ended, left []verify.Finding
	for _, f := range p.verdict.Findings {
		switch {
		case f.Severity != verify.Info && p.ends(f.Path):
			ended = append(ended, f)
		case f.Severity == verify.Error:
			left = append(left, f)
			p.details.Unrepaired = append(p.details.Unrepaired, f.File())
		case f.Code != verify.AssumedStateless:
			continue
		}
		p.findings = append(p.findings, f.Publish())
	}
	p.endsFindings = len(ended) > 0
	if reason := objection(ended, left, p.ToBatch != nil, p.To != nil); reason != "" {
		return p.refuse("%s", reason)
	}
	return nil
}

// objection says why a plan that ends some findings, and leaves some errors, is of no
// use. It returns "" if the plan may go ahead.
//
// Errors may stay beside a repair in place that ends something else and gives nothing
// up. A rewind gives up batches, so it must end damage and leave none. The program's own
// mistakes may stay even then, since they do not stop its query. A new checkpoint must be sound.
func objection(ended, left []verify.Finding, rewinds, elsewhere bool) string {
	isDamage := func(f verify.Finding) bool { return f.Severity == verify.Error && !f.AsWritten }
	damage := slices.IndexFunc(left, isDamage)
	useful := len(ended) > 0
	if rewinds {
		useful = damage < 0 && slices.ContainsFunc(ended, isDamage)
	}
	switch {
	case len(left) == 0, useful && !elsewhere:
		return ""
	case damage >= 0:
		return left[damage].File() + " cannot be rebuilt; restore it from a copy"
	}
	return left[0].File() + " is as the program wrote it; correct the program, or its declaration of the store"
}
