package enumeration

import (
	"fmt"
	"path"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

type kind struct {
	name  string
	fault faultfs.Fault
}

var (
	crash      = &kind{"crash", faultfs.Crash(faultfs.Any, "*")}
	crashAfter = &kind{"crash after", faultfs.CrashAfter(faultfs.Any, "*")}
	fail       = &kind{"fail", faultfs.Fail(faultfs.Any, "*")}
	loseReply  = &kind{"lose the reply to", faultfs.LoseReply(faultfs.Any, "*")}
	landLate   = &kind{"land late", faultfs.LandLate(faultfs.Any, "*")}
)

// A lane is the calls of one kind in one folder. Stores work side by side, so
// the order of all calls differs from run to run, where that in a lane hardly does.
type lane struct {
	op     vfs.Op
	folder string
}

// anyLane has every call.
var anyLane = lane{faultfs.Any, "any folder"}

func laneOf(c faultfs.Call) lane {
	if c.Op == faultfs.List {
		return lane{c.Op, c.Name}
	}
	return lane{c.Op, path.Dir(c.Name)}
}

// A point is one call of a run.
type point struct {
	lane
	nth  int
	name string // of the file, in the run that found the point
}

func (p point) writes() bool { return p.op == faultfs.Create || p.op == faultfs.Remove }

// A strike is a fault at a point.
type strike struct {
	*kind
	point
}

func (s strike) String() string {
	return fmt.Sprintf("%s %s %d in %s (%s)", s.kind.name, s.op, s.nth, s.folder, plain(s.point.name))
}

// An injector deals strikes in order, over all the processes of a run. Each
// counts its calls from the strike before.
type injector struct {
	disk    *vfs.FS
	strikes []strike
	scripts []*faultfs.Script

	mu     sync.Mutex
	struck []faultfs.Call
	counts map[lane]int
	calls  []point // since the last strike
}

// connect returns the storage as a new process sees it.
func (in *injector) connect() *vfs.FS {
	fsys, script := faultfs.Wrap(in.disk)
	for i, s := range in.strikes {
		script.Add(s.fault.When(func(c faultfs.Call) bool { return in.strikesNow(i, c) }))
	}
	script.Add(fail.fault.When(func(c faultfs.Call) bool { in.record(c); return false }))
	in.scripts = append(in.scripts, script)
	return fsys
}

func (in *injector) strikesNow(i int, c faultfs.Call) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	s := in.strikes[i]
	if len(in.struck) != i || s.lane != anyLane && s.lane != laneOf(c) || in.counts[s.lane]+1 != s.nth {
		return false
	}
	in.struck, in.counts, in.calls = append(in.struck, c), nil, nil
	return true
}

func (in *injector) record(c faultfs.Call) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.counts == nil {
		in.counts = map[lane]int{}
	}
	in.counts[anyLane]++
	in.counts[laneOf(c)]++
	in.calls = append(in.calls, point{laneOf(c), in.counts[laneOf(c)], c.Name})
}

// recorded returns the calls so far, to which a sweep in the background may yet add.
func (in *injector) recorded() []point {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.calls
}

// fired asks faultfs, and not the injector's own record.
func (in *injector) fired() (count int) {
	for _, script := range in.scripts {
		count += script.Fired()
	}
	return count
}

func (in *injector) crashed() bool { return in.scripts[len(in.scripts)-1].Crashed() }

// isInjected goes by the text, since some errors hide their cause on purpose.
func isInjected(err error) bool { return strings.Contains(err.Error(), faultfs.ErrInjected.Error()) }
