package simulation

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A fate is what becomes of one call.
type fate string

const (
	succeed     fate = "ok"
	refuse      fate = "refused"
	unavailable fate = "unavailable"
	loseReply   fate = "reply lost"
	landLate    fate = "held back"
	cutShort    fate = "cut short"
	crashAfter  fate = "last call"
)

// think is the Op of a pause between calls, which is scheduled like one.
const think vfs.Op = "think"

// A process is one program, with its own view of the storage.
type process struct {
	*world
	name   string
	fsys   *vfs.FS
	script *faultfs.Script
	ctx    context.Context // ends with a crash
	kill   context.CancelFunc
	dice   *rand.Rand
	// calm says that it started after the trouble. The world is calm for an
	// operator's last try too, while a frozen writer's timeout may still fire.
	calm  bool
	idles bool // its batches change no store

	// The world's mutex guards these while goroutines run.
	fate        fate // of the call that was let go last
	outage      fate // of its next outageCalls calls
	outageCalls int
	frozen      hold
	holdsBack   bool               // some request may yet land
	cancel      context.CancelFunc // of the operation under way
	holdsLog    bool
	outdated    bool // an operator has changed the history since it took the log
	ended       bool
}

// A call is a goroutine that waits for the scheduler.
type call struct {
	faultfs.Call
	by      *process
	arrived int64
	held    hold
	ready   func() bool // if set, it is asked while nothing runs
	release chan struct{}
}

// spawn starts a process.
func (w *world) spawn(kind string, main func(*process)) *process {
	number := len(w.processes)
	p := &process{world: w, name: fmt.Sprint(kind, number), calm: w.calm, dice: rand.New(rand.NewPCG(w.seed, uint64(number)+2))}
	p.ctx, p.kill = context.WithCancel(context.Background())
	meets := func(f fate) func(faultfs.Call) bool {
		return func(faultfs.Call) bool {
			// The race detector does not order a goroutine that blocks in a WaitGroup before synctest.Wait.
			p.mu.Lock()
			defer p.mu.Unlock()
			return p.fate == f
		}
	}
	p.fsys, p.script = faultfs.Wrap(w.disk,
		faultfs.Hook(faultfs.Any, "*", func(ctx context.Context, c faultfs.Call) error { return p.wait(ctx, c, nil) }),
		faultfs.Fail(faultfs.Any, "*").With(fmt.Errorf("%w: %w", faultfs.ErrInjected, vfs.ErrPermission)).When(meets(refuse)),
		faultfs.Fail(faultfs.Any, "*").With(fmt.Errorf("%w: %w", faultfs.ErrInjected, vfs.ErrUnavailable)).When(meets(unavailable)),
		faultfs.LoseReply(faultfs.Any, "*").When(meets(loseReply)),
		faultfs.LandLate(faultfs.Any, "*").When(meets(landLate)),
		faultfs.CrashAfter(faultfs.Any, "*").When(meets(crashAfter)),
		faultfs.CutList("*", 1+number%7).When(meets(cutShort)),
		faultfs.CutStream("*", int64(1+number*37%200)).When(meets(cutShort)),
	)
	w.processes = append(w.processes, p)
	w.running.Go(func() {
		defer p.end()
		if p.pause("start", nil) {
			main(p)
		}
	})
	return p
}

// end makes a panic this seed's failure, which would otherwise end the run and name no seed.
func (p *process) end() {
	if cause := recover(); cause != nil {
		p.failf("%s panicked: %v\n%s", p.name, cause, debug.Stack())
	}
	p.kill()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ended = true
}

func (p *process) wait(ctx context.Context, request faultfs.Call, ready func() bool) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := &call{Call: request, by: p, arrived: p.now.Load(), ready: ready, release: make(chan struct{})}
	p.mu.Lock()
	p.waiting = append(p.waiting, c)
	p.mu.Unlock()
	select {
	case <-c.release:
		return nil
	case <-ctx.Done():
		p.mu.Lock()
		defer p.mu.Unlock()
		p.waiting = slices.DeleteFunc(p.waiting, func(other *call) bool { return other == c })
		return ctx.Err()
	}
}

// pause lets others run, at least until ready, and reports whether the process still lives.
func (p *process) pause(why string, ready func() bool) bool {
	return p.wait(p.ctx, faultfs.Call{Op: think, Name: why}, ready) == nil
}

func (p *process) crash() {
	p.script.Crash()
	p.kill()
}

func (p *process) alive() bool { return !p.ended && p.ctx.Err() == nil }

// operation returns a context that the scheduler may cancel, as a timeout would.
func (p *process) operation() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(p.ctx)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cancel = cancel
	return ctx, cancel
}

func (p *process) readOptions() stateengine.ReadOptions {
	return stateengine.ReadOptions{WorkDir: p.workDir, Logger: slog.New(logJudge{slog.DiscardHandler, p})}
}

func (p *process) engineOptions() stateengine.Options {
	opts := stateengine.Options{
		ReadOptions: p.readOptions(), SnapshotEvery: p.snapshotEvery, TrackRows: p.dice.IntN(2) == 0,
		IdleTimeout: oneOf(p.dice, -1, -1, 100*time.Millisecond+time.Microsecond),
	}
	if !p.calm {
		opts.MaxDeletes = p.maxDeletes
	}
	if other := p.dice.IntN(2) == 0; p.rocksDB && (!p.mixedEngines || !other) {
		opts.Engine = rocksdb.Engine()
	}
	if p.largeStore && p.dice.IntN(3) > 0 {
		opts.WorkDir = filepath.Join(p.tempDir, p.name)
	}
	opts.Budget = p.budget()
	return opts
}

// checkpointOptions may leave the layout of a checkpoint that has batches for Open to find.
func (p *process) checkpointOptions() *checkpoint.Options {
	opts := &checkpoint.Options{Options: p.engineOptions(), Partitions: p.partitions, KeepBatches: p.keepBatches}
	if len(p.history) == 0 || p.dice.IntN(2) == 0 {
		opts.Layout = p.layout
	}
	return opts
}

// A logJudge holds what is only logged to the same standard as an error.
type logJudge struct {
	slog.Handler
	p *process
}

func (logJudge) Enabled(context.Context, slog.Level) bool { return true }

func (j logJudge) Handle(_ context.Context, record slog.Record) error {
	for attr := range record.Attrs {
		err, _ := attr.Value.Any().(error)
		if attr.Key == "damage" || errors.Is(err, vfs.ErrCorrupt) {
			j.p.judgeDamage(j.p.name, "logged "+strings.SplitN(record.Message, ":", 2)[0], attr.Value.String())
		}
	}
	return nil
}
