package simulation

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A world is one run. In each step the scheduler does one thing, and then waits
// until every goroutine is blocked again. So it needs no lock itself.
type world struct {
	scenario
	disk    *vfs.FS
	tempDir string
	workDir string     // in tempDir, and another after each power cut
	chance  *rand.Rand // the scheduler's alone
	now     atomic.Int64
	running sync.WaitGroup
	calm    bool // the trouble is over

	cleaned     bool // the work folder has been emptied
	needsRepair bool // a file has rotted, or a writer has met a void entry

	processes                []*process
	newestWriter             *process
	operator                 *process // who alone runs, if set
	lastProgress             int64
	workerSlots, readerSlots []*process

	mu      sync.Mutex
	waiting []*call
	jobs    []*job
	model
	trace   trace
	counts  tally
	failure string
}

func newWorld(t *testing.T, s scenario) *world {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "work"), 0o700); err != nil {
		t.Fatal(err)
	}
	return &world{
		scenario: s, disk: mem.New(nil), tempDir: dir, workDir: filepath.Join(dir, "work"), chance: rand.New(rand.NewPCG(s.seed, 1)),
		workerSlots: make([]*process, s.workers), readerSlots: make([]*process, s.readers),
		model: newModel(), trace: make(trace, 0, s.steps), counts: tally{},
	}
}

func (w *world) note(who, what, detail string) { w.record(line{event{who: who, what: what}, detail}) }

func (w *world) record(l line) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l.step = w.now.Load()
	w.trace = append(w.trace, l)
	w.counts[l.what]++
}

// failf records a broken promise. The first one ends the run.
func (w *world) failf(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure == "" {
		w.failure = fmt.Sprintf("step %d: ", w.now.Load()) + fmt.Sprintf(format, args...)
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.failf("unexpected: %v", err)
	}
}

func (w *world) run() {
	defer w.running.Wait()
	defer w.crashAll()
	for w.now.Load() < w.steps && w.failure == "" {
		if w.watch != nil {
			w.watch(w)
		}
		switch {
		case w.operators && w.needsRepair && w.happens(0.01):
			w.intervene(w.repair)
		case w.operators && w.lastProgress == w.now.Load()-1 && len(w.history) > 1 && len(w.rotten) == 0 && w.happens(0.1):
			w.intervene(w.reshape)
		case !w.restart() && !w.disturb():
			w.releaseOne()
		}
	}
	if w.failure == "" {
		w.recover()
	}
}

// settle ends a step. Its millisecond outlasts the pauses between retries.
func (w *world) settle(changed string) {
	time.Sleep(time.Millisecond)
	synctest.Wait()
	for _, p := range w.processes {
		if p.fate == crashAfter && p.alive() {
			p.kill()
			synctest.Wait()
		}
	}
	if changed != "" && w.operator == nil {
		w.observe(changed)
	}
	w.now.Add(1)
}

func (w *world) crashAll() {
	for _, p := range w.processes {
		if p.alive() {
			p.crash()
			w.settle("")
		}
	}
}

func (w *world) happens(chance float64) bool { return w.chance.Float64() < chance }

func (w *world) startWriter() {
	w.newestWriter, w.lastProgress = w.spawn("writer", (*process).write), w.now.Load()
	w.settle("")
}

// restart replaces one process that has ended, and reports whether it did.
func (w *world) restart() bool {
	const patience = 400 // steps without a commit
	if w.newestWriter == nil || !w.newestWriter.alive() || w.happens(w.takeovers) || w.now.Load() > w.lastProgress+patience {
		w.startWriter()
		return true
	}
	refill := func(slots []*process, kind string, main func(*process)) bool {
		i := slices.IndexFunc(slots, func(p *process) bool { return p == nil || !p.alive() })
		if i >= 0 {
			slots[i] = w.spawn(kind, main)
			w.settle("")
		}
		return i >= 0
	}
	return refill(w.workerSlots, "worker", (*process).work) || refill(w.readerSlots, "reader", (*process).read)
}

func (w *world) pick(suits func(*process) bool) *process {
	suitable := slices.DeleteFunc(slices.Clone(w.processes), func(p *process) bool { return !suits(p) })
	if len(suitable) == 0 {
		return nil
	}
	return oneOf(w.chance, suitable...)
}

// disturb may do something that is no call's fate, and reports whether it did.
func (w *world) disturb() bool {
	const audits, clockJumps = 0.001, 0.002
	switch {
	case w.happens(w.crashes):
		p := w.pick((*process).alive)
		w.note(p.name, "crash", "")
		p.crash()
	case w.happens(w.powerCuts):
		w.cutPower()
	case w.happens(w.cancels):
		if p := w.pick((*process).alive); p.cancel != nil {
			w.note(p.name, "cancel", "")
			p.cancel()
		}
	case w.happens(w.landings):
		p := w.pick(func(p *process) bool { return p.holdsBack })
		if p != nil {
			w.land(p)
		}
		return p != nil
	case w.happens(w.rots):
		w.rot()
	case w.happens(w.sstRots):
		w.rotASharedSST(w.chance)
	case w.happens(w.cleanings):
		w.cleanWorkFolder()
	case w.happens(audits):
		w.audit()
	case w.happens(clockJumps):
		time.Sleep(3 * time.Second)
	default:
		return false
	}
	w.settle("")
	return true
}

func (w *world) land(p *process) {
	w.note(p.name, "landing", "")
	p.holdsBack = false
	w.must(p.script.Land(context.Background()))
	w.settle(anyFile)
}

func (w *world) landAll() {
	for _, p := range w.processes {
		if p.holdsBack {
			w.land(p)
		}
	}
}

// compareCalls is an order that owes nothing to which goroutine came first.
func compareCalls(a, b *call) int {
	return cmp.Or(
		cmp.Compare(a.arrived, b.arrived), strings.Compare(a.by.name, b.by.name), cmp.Compare(a.Op, b.Op), strings.Compare(a.Name, b.Name),
		cmp.Compare(a.Range.Offset, b.Range.Offset), cmp.Compare(a.Range.Length, b.Range.Length),
	)
}

// next returns the calls to let go: one, and any that cannot be told from it.
func (w *world) next() []*call {
	// Every process is blocked, but one that a timer wakes next has no other way to be ordered after this.
	w.mu.Lock()
	slices.SortFunc(w.waiting, compareCalls)
	waiting := slices.Clone(w.waiting)
	w.mu.Unlock()
	ready := slices.DeleteFunc(waiting, func(c *call) bool {
		return w.operator != nil && c.by != w.operator || w.holds(c.held) || w.holds(c.by.frozen) || c.ready != nil && !c.ready()
	})
	if len(ready) == 0 {
		return nil
	}
	chosen := oneOf(w.chance, ready...)
	return slices.DeleteFunc(ready, func(c *call) bool { return compareCalls(c, chosen) != 0 })
}

func (w *world) releaseOne() {
	calls := w.next()
	if len(calls) == 0 {
		w.settle("")
		return
	} else if w.slowDownload(calls) || w.stall(calls) {
		return
	}
	c, changed := calls[0], ""
	if c.Op == faultfs.Create || c.Op == faultfs.Remove {
		changed = c.Name
	}
	if c.Op == faultfs.Remove && w.operator == nil {
		w.removing(c.Name)
	}
	p, fate := c.by, w.fateOf(c)
	if fate == landLate && w.mustBePrompt(c) {
		fate = unavailable
	}
	w.mu.Lock()
	p.fate = fate
	w.waiting = slices.DeleteFunc(w.waiting, func(c *call) bool { return slices.Contains(calls, c) })
	w.mu.Unlock()
	p.holdsBack = p.holdsBack || p.fate == landLate && changed != ""
	w.record(line{event: event{who: p.name, what: string(p.fate), call: c.Call}})
	for _, c := range calls {
		close(c.release)
	}
	w.settle(changed)
	if w.lateFiles && !w.calm && w.operator == nil && c.Op == faultfs.Remove && path.Ext(c.Name) == ".sst" && w.happens(0.2) {
		w.landAll()
		w.audit() // before retention takes away what has landed
	}
}

// weight makes trouble likelier for the calls that decide something.
func weight(c *call) float64 {
	switch {
	case strings.HasSuffix(c.Name, ".crc") || c.Op == think:
		return 0.3
	case c.Op == faultfs.Create:
		return 5
	case c.Op == faultfs.Remove || c.Op == faultfs.List:
		return 2
	}
	return 1
}

// lateness is the chance that a call is held back, where a scenario has late files.
func lateness(c *call) float64 {
	switch ext := path.Ext(c.Name); {
	case c.Op == faultfs.Create && ext == ".zip":
		return 0.5
	case c.Op == faultfs.Remove && ext == ".sst", c.Op == faultfs.Create && (ext == ".changelog" || ext == ".hfsnap" || ext == ".pin"):
		return 0.1
	}
	return 0
}

// mustBePrompt spares an operator's calls. They touch names that will be used
// again, and no storage removes conditionally, so the product assumes that none is late.
func (w *world) mustBePrompt(c *call) bool { return c.by == w.operator }

// A hold lasts until a step, or until a number of batches are committed.
type hold struct {
	step    int64
	batches int
}

func (w *world) holds(h hold) bool { return w.now.Load() < h.step && len(w.history) < h.batches }

// stall may hold a call, or its whole process, while the world moves on. That
// is how a writer becomes a zombie, and how retention overtakes a reader.
func (w *world) stall(calls []*call) bool {
	c := calls[0]
	chance := w.stalls * weight(c)
	if slices.Contains(w.readerSlots, c.by) {
		chance = 0.03 // nobody waits for a reader
	}
	if w.calm || w.mustBePrompt(c) || c.held.step > 0 || !w.happens(chance) {
		return false
	}
	h := hold{w.now.Load() + oneOf[int64](w.chance, 30, 30, 300, 1500), len(w.history) + 1 + w.chance.IntN(w.calmBatches())}
	for _, c := range calls {
		c.held = h
	}
	if w.happens(0.3) {
		c.by.frozen = h
	}
	w.record(line{event{who: c.by.name, what: "stalled", call: c.Call}, fmt.Sprintf("until step %d or batch %d", h.step, h.batches)})
	if c.by == w.newestWriter && h.step-w.now.Load() > 100 && w.happens(0.9) {
		w.startWriter()
	}
	return true
}

func (w *world) fateOf(c *call) fate {
	p := c.by
	switch {
	case w.calm || c.Op == think:
		return succeed
	case p.outageCalls > 0:
		p.outageCalls--
		return p.outage
	case w.happens(w.outages * weight(c)): // often for longer than the retries last
		p.outage, p.outageCalls = oneOf(w.chance, refuse, unavailable, loseReply, landLate), 4+w.chance.IntN(20)
		return oneOf(w.chance, p.outage, loseReply, landLate)
	case w.lateFiles && w.happens(lateness(c)):
		return landLate
	case w.happens(w.crashes * weight(c) / 4):
		return crashAfter
	case !w.happens(w.faults * weight(c)):
		return succeed
	case c.Op == faultfs.List || c.Op == faultfs.Read:
		return oneOf(w.chance, refuse, unavailable, cutShort, cutShort, cutShort, cutShort)
	}
	return oneOf(w.chance, refuse, unavailable, loseReply, loseReply, landLate, landLate)
}

// recover ends the trouble, and has one last writer carry on and tidy up.
func (w *world) recover() {
	w.crashAll()
	w.landAll()
	w.calm = true
	if w.operators && len(w.history) > 0 {
		w.repair()
	}
	w.audit()
	old, batches := w.files("."), len(w.history)
	// After a rewind, a zombie's floor is litter only once the batches have passed it again.
	wanted := w.reached - batches + w.calmBatches()
	w.runAlone("last", func(p *process) { p.writeCalmly(wanted) })
	if len(w.rotten) > 0 || w.failure != "" {
		return
	}
	if len(w.history) != batches+wanted {
		w.failf("the last writer committed %d batches of %d", len(w.history)-batches, wanted)
	}
	if w.reshaped > 0 {
		w.collectStopped(w.collectAll) // retention does not visit the partitions that a repartition dropped
	}
	w.checkLitter(old)
	if w.rocksDB && w.failure == "" {
		w.runAlone("scrubber", (*process).outliveRot)
		if err := w.loads(int64(len(w.history)) - 1); err != nil {
			w.failf("a writer has closed, and left its newest batch to rot: %v", err)
		}
	}
}

// runAlone runs a writer to its end, and audits what it leaves.
func (w *world) runAlone(kind string, main func(*process)) {
	p := w.spawn(kind, main)
	w.settle("")
	const patience = 50_000
	for deadline := w.now.Load() + patience; !p.ended && w.failure == ""; w.releaseOne() {
		if w.now.Load() > deadline {
			w.failf("%s is stuck", p.name)
		}
	}
	w.audit()
}
