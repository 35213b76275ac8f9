package verify

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// reportFiles turns the verdicts on files into findings, and says what each costs.
func (s *Store) reportFiles() {
	start := int64(math.MaxInt64)
	if len(s.required) > 0 {
		start = s.History.CompleteFrom(s.required[0].Version)
	}
	// Newest first, so that an SST is judged by the snapshot that matters most.
	seen := map[string]bool{}
	for _, f := range slices.Backward(s.Files) {
		for _, finding := range f.allFindings() {
			if f.Committed && finding.Path != f.Name && seen[finding.Path] {
				continue
			}
			seen[finding.Path] = f.Committed
			s.add(s.weigh(f, finding, start))
		}
	}
	for i, f := range s.Findings {
		damagesVersion := f.Severity == Error && f.Version > 0 && f.Fix == NoFix
		if damagesVersion && f.Cost == "" {
			s.Findings[i].Cost = s.cost(f.Version)
		}
	}
	s.noteUnguarded()
	s.checkGlobal()
	s.noteGarbage()
	if len(s.retained) > 0 && len(s.required) == 0 {
		s.excuseDropped()
	}
}

// excuseDropped is for a partition that a repartition has dropped. Its damaged parts
// are still told of, since they lie in commits that the other stores need.
func (s *Store) excuseDropped() {
	var kept []Finding
	for _, f := range s.Findings {
		switch {
		case f.Unchecked():
		case f.InCommit && f.Code == Checksum:
			f.Severity, f.Cost = Warning, "no batch since the repartition needs it"
		default:
			continue
		}
		kept = append(kept, f)
	}
	s.Findings = kept
	s.add(newFinding(Info, Leftover, s.Dir, "a repartition has dropped this partition, and no batch since needs it"))
}

func (f *File) allFindings() []Finding {
	findings := slices.Concat(f.findings, f.sums.flaws)
	if !f.Bad {
		findings = append(findings, f.flaws...)
	}
	for _, t := range f.tables {
		findings = append(findings, t.flaws...)
		if t.fault != nil && !t.misdescribed {
			findings = append(findings, *t.fault)
		}
	}
	return findings
}

// weigh lowers an error to a warning where no retained batch depends on the file.
func (s *Store) weigh(f *File, finding Finding, start int64) Finding {
	finding.Version = f.Version
	lostSST := f.Committed && finding.Code == Missing
	switch {
	case finding.Severity != Error:
	case lostSST && f.Version < start && !s.rules.KeepsSpare:
		finding.Severity, finding.Code = Info, Leftover
		finding.Message = "an expired snapshot names it, and Spark's clean-up has deleted it; harmless"
	case lostSST && s.mayHaveExpired(f.Version):
		finding.Severity, finding.Code = Info, Leftover
		finding.Message = "only a snapshot that landed after its version had expired names it; harmless"
	case f.Committed:
	case f.ID == "" && f.Kind.IsSnapshot():
		finding.Cost = "its batch is not committed, but Spark would load this snapshot once it is"
	default:
		finding.Severity, finding.Cost = Warning, "no committed batch needs it"
	}
	return finding
}

const costsNothing = "nothing is lost: other files give the same state"

// cost names the retained versions, from one on, that do not load.
func (s *Store) cost(from int64) string {
	var first, last int64
	for _, r := range s.retained {
		// Where not even the attempt is known, the commit is at fault, and has its own finding.
		if r.Version < from || (!r.known && s.Versions[r.Version] == nil) {
			continue
		} else if s.loads(r.Version) {
			break
		}
		first, last = cmp.Or(first, r.Version), r.Version
	}
	if first == 0 {
		return costsNothing
	}
	where := fmt.Sprintf("operator %d, partition %d", s.ID.Operator, s.ID.Partition)
	if s.ID.Name != "" {
		where += ", store " + s.ID.Name
	}
	return where + " cannot load " + span("version", "versions", first, last) + " (" + span("batch", "batches", first-1, last-1) + ")"
}

func (s *Store) noteUnguarded() {
	unguarded := slices.ContainsFunc(s.Files, func(f *File) bool {
		wasRead := !f.Bad && f.digest != ""
		return f.Committed && wasRead && !f.guarded()
	})
	if unguarded {
		s.add(newFinding(Warning, NoChecksum, s.Dir, "some files have no sidecar, and their codec has no checksum; a changed bit in them may not show"))
	}
}

// checkGlobal finds the lost partitions of a store that was taken to have only one.
func (s *Store) checkGlobal() {
	if s.latest().AssumedGlobal && slices.ContainsFunc(s.Files, func(f *File) bool { return f.keyed && !f.Bad }) {
		s.add(newFinding(Error, Missing, layout.StoreDir(s.ID.Operator, 1, s.ID.Name), "the store has files in partition 0 alone, and its keys are not those of a global operator"))
		for _, v := range s.Versions {
			v.Loads = false
		}
	}
}

// noteGarbage reports what is garbage whichever batches are kept.
func (s *Store) noteGarbage() {
	items, _ := s.History.Classify(history.Window{}, s.Roots(nil))
	for _, item := range items {
		ofOtherFormat := item.Role == history.Undecided && !item.IsSST() && s.Versions[item.Version] != nil
		switch {
		case s.listing.IsPart(item.File): // which goes with its commit
		case item.Role == history.LostAttempt:
			s.add(newFinding(Info, OtherAttempt, item.Name, "an attempt that was not committed; harmless"))
		case item.Role == history.Orphan:
			s.add(newFinding(Info, OrphanSST, item.Name, "no snapshot names it; harmless"))
		case ofOtherFormat:
			s.add(newFinding(Info, Leftover, item.Name, "its name is of the other checkpoint format, and no batch needs it"))
		}
	}
}
