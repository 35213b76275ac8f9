package enumeration

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// A life is one process of the workload, when nothing goes wrong.
type life struct {
	setup    setup
	stored   files // at its start
	from, to int64 // batches
	calls    []point
}

func lives(t *testing.T, e setup) (all []life) {
	stored := files{}
	for from := int64(0); from < batches; from += restartEvery {
		l := life{setup: e, stored: stored, from: from, to: min(from+restartEvery, batches)}
		r := l.newRun(t)
		err := r.runTo(t.Context(), l.to)
		r.end()
		must(t, err)
		l.calls, stored = inFixedOrder(r.calls), capture(t, r.disk)
		all = append(all, l)
	}
	return all
}

func inFixedOrder(points []point) []point {
	return slices.SortedFunc(slices.Values(points), func(a, b point) int {
		return cmp.Or(cmp.Compare(a.folder, b.folder), cmp.Compare(a.op, b.op), cmp.Compare(a.nth, b.nth))
	})
}

// A run is the program from the start of a life, under some strikes.
type run struct {
	*program
	*injector
	t        *testing.T
	scrap    func()
	failures int // that reached the program
}

func (l life) newRun(t *testing.T, strikes ...strike) *run {
	r := &run{t: t, injector: &injector{disk: l.stored.restore(t, nil), strikes: strikes}}
	r.program = &program{connect: r.injector.connect, done: l.from}
	r.options, r.scrap = l.setup.options(t)
	return r
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v, which struck %v: %v", r.strikes, r.struck, err)
	}
}

func (r *run) end() {
	defer r.scrap()
	r.must(r.stop())
}

// try runs a batch, and reports whether all went well. After a crash the next
// try has a new process. After any other error it has the same.
func (r *run) try() bool {
	err := r.step(r.t.Context())
	if err != nil {
		r.failures++
		excused := (isInjected(err) || errors.Is(err, checkpoint.ErrAdopted)) && r.failures <= 2*r.fired()
		if !excused || errors.Is(err, errWrong) || errors.Is(err, vfs.ErrCorrupt) || errors.Is(err, vfs.ErrNotExist) {
			r.must(err)
		}
	}
	if r.crashed() {
		r.must(r.stop())
		return false
	}
	return err == nil
}

// suffer runs until every strike has fired, or the given batch is done. It
// reports whether the last try went well.
func (r *run) suffer(until int64) (well bool) {
	for r.fired() < len(r.strikes) && r.done < until {
		well = r.try()
	}
	return well
}

func (r *run) recover() {
	for !r.try() {
	}
}

// RocksDB compacts when it likes, so a call on an SST may come some batches late.
const patience = 100

func (r *run) mustSuffer() (well bool) {
	if well = r.suffer(patience); r.fired() != len(r.strikes) {
		r.must(fmt.Errorf("%d faults fired", r.fired()))
	}
	return well
}

func (r *run) audit() { r.t.Helper(); r.must(r.workload.audit(r.t.Context(), r.disk, r.done)) }

// typicalCalls returns the starts of some that the workload must make, if it is to show anything.
func (e setup) typicalCalls() []string {
	calls := []string{"create metadata", "remove commits/0", "remove offsets/0"}
	if e.layout == checkpoint.Spark {
		calls = append(calls, "read state/0/1/4_ID.changelog", "remove state/0/1/1_ID.changelog")
	} else {
		calls = append(calls, "read commits/1", "read commits/2", "list state")
	}
	if e.inline {
		return calls
	}
	snapshot := "hfsnap"
	if e.native {
		snapshot = "zip"
		calls = append(calls, "create state/0/0/SSTs/", "read state/0/0/SSTs/")
	}
	if e.layout == checkpoint.Packed { // where a store's first version has no snapshot
		return append(calls, "create state/0/0/6_ID."+snapshot, "read state/0/0/4_ID."+snapshot, "remove state/0/0/2_ID."+snapshot)
	}
	return append(calls, "create state/0/0/7_ID."+snapshot, "read state/0/0/3_ID."+snapshot, "remove state/0/0/1_ID."+snapshot)
}

func TestWorkloadMakesEveryKindOfCall(t *testing.T) {
	inEverySetup(t, func(t *testing.T, e setup) {
		var seen []string
		for _, l := range lives(t, e) {
			for _, p := range l.calls {
				seen = append(seen, fmt.Sprint(p.op, " ", plain(p.name)))
			}
		}
		for _, call := range e.typicalCalls() {
			if !slices.ContainsFunc(seen, func(s string) bool { return strings.HasPrefix(s, call) }) {
				t.Errorf("the workload never does %q", call)
			}
		}
	})
}

// The checkpoint is audited as the fault leaves it, and again once the program
// has finished the workload.
func TestFaultAtEveryCall(t *testing.T) {
	inEverySetup(t, func(t *testing.T, e setup) {
		cases := e.sample(strides{1, 23}, strides{23, 211})
		for _, l := range lives(t, e) {
			for _, p := range l.calls {
				kinds := []*kind{crash, fail, loseReply}
				if p.writes() { // for a read, these two are no different
					kinds = append(kinds, crashAfter, landLate)
				}
				for _, k := range kinds {
					if cases.takes() {
						survive(l.newRun(t, strike{k, p}), l.to)
					}
				}
			}
		}
		cases.report(t, "single faults, and each fired")
	})
}

func survive(r *run, to int64) {
	defer r.end()
	r.mustSuffer()
	r.audit()
	for r.recover(); r.done < to; {
		r.recover()
	}
	for _, script := range r.scripts {
		r.must(script.Land(r.t.Context()))
	}
	r.audit()
}
