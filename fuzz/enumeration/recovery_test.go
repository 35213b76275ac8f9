package enumeration

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/vfs"
)

// recovery returns the calls from a strike to the end of the next batch that
// goes well, and how many batches are done by then.
func (l life) recovery(t *testing.T, first strike) (calls []point, done int64) {
	r := l.newRun(t, first)
	defer r.end()
	if r.mustSuffer() {
		// The program never knew. What recovered was a retry, or a look at the file.
		return slices.DeleteFunc(inFixedOrder(r.recorded()), func(p point) bool { return p.name != r.struck[0].Name }), r.done
	}
	r.recover()
	return inFixedOrder(r.recorded()), r.done
}

// pairable leaves out the calls that would only repeat other pairs: with
// RocksDB, all but those on one store's files of a kind that the memory engine lacks.
func (e setup) pairable(p point) bool {
	return !e.native || strings.Contains(p.name, "/0/1") && !strings.HasSuffix(p.name, sidecar) &&
		(strings.Contains(p.name, ".zip") || strings.Contains(p.name, "/SSTs") || strings.Contains(p.name, "/pins/"))
}

// A crash at a read leaves the storage as does one at the next write, so only
// writes get one. The lost reply of a read is only retried, so it is never the
// second fault. Partition 0 makes the same calls as partition 1, so it never
// has the first.
func TestFaultAtEveryCallOfTheRecovery(t *testing.T) {
	inEverySetup(t, func(t *testing.T, e setup) {
		firsts := e.sample(strides{2, 19}, strides{3, 29})
		pairs := pairs{sample: e.sample(strides{7, 17}, strides{7, 7}), audited: map[string]bool{}}
		for _, l := range lives(t, e) {
			for _, p := range l.calls {
				if !e.pairable(p) || strings.Contains(p.folder, "/0/0") {
					continue
				}
				for _, k := range []*kind{crash, fail, loseReply} {
					if (k != crash || p.writes()) && firsts.takes() {
						pairs.after(t, l, strike{k, p})
					}
				}
			}
		}
		firsts.report(t, "first faults")
		pairs.report(t, "second faults after those, and both fired")
		t.Logf("%d second faults were moved, and the runs left %d different sets of files", pairs.moved, len(pairs.audited))
	})
}

type pairs struct {
	*sample
	moved   int
	audited map[string]bool
}

func (ps *pairs) after(t *testing.T, l life, first strike) {
	calls, done := l.recovery(t, first)
	for i, p := range calls {
		for _, k := range []*kind{crash, fail, loseReply} {
			if !l.setup.pairable(p) || k != fail && !p.writes() || !ps.takes() {
				continue
			}
			// A fault in one store stops the other wherever it happens to be, so this
			// run's recovery may lack the call. Then the fault goes to one that it has.
			if !ps.survive(l.newRun(t, first, strike{k, p}), done+1) {
				ps.moved++
				r := l.newRun(t, first, strike{k, point{lane: anyLane, nth: i + 1}})
				if !ps.survive(r, patience) {
					t.Fatalf("%v: %d faults fired", r.strikes, r.fired())
				}
			}
		}
	}
}

// survive reports whether both faults fired before the given batch was done.
func (ps *pairs) survive(r *run, until int64) (fired bool) {
	defer r.end()
	if !r.suffer(until) {
		r.recover()
	}
	// Verify costs as much as the run, so it sees each set of files once.
	var names strings.Builder
	for info, err := range r.disk.List(r.t.Context(), ".", &vfs.ListOptions{Recursive: true}) {
		r.must(err)
		names.WriteString(plain(info.Name) + "\n")
	}
	if !ps.audited[names.String()] {
		ps.audited[names.String()] = true
		r.audit()
	} else {
		r.must(r.view(r.t.Context(), r.disk, r.done-1, noRepair))
	}
	return r.fired() == len(r.strikes)
}
