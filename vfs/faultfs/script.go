// Package faultfs makes storage fail on cue, for tests.
//
// [Wrap] puts a [Script] of faults between a program and any [vfs.FS]. A fault
// can refuse a call, apply it and lose the reply, let it land late, cut a
// stream, flip a bit, hold a call at a [Gate], or crash. Faults strike below
// the file layer's retries, so the real code settles them. [Damage] alters a
// stored file as bit rot would.
//
// A file is held in memory until its commit. Wrap the bare storage, and put
// layers such as integrity on top.
package faultfs

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/holdfast/holdfast/vfs"
)

// A Script is the faults of one wrapped FS. It is safe for concurrent use.
//
// A call meets the faults in the order that they were added, until one fires
// that is not a [Hook] or a [Pause].
type Script struct {
	life context.Context // ends with a crash or a Close, which is its cause
	end  context.CancelCauseFunc

	mu     sync.Mutex
	rules  []*rule
	lastID int
	fired  int
	calls  map[vfs.Op]int
	late   []func(context.Context) error
}

// A rule is a Fault with its running state.
type rule struct {
	id         int
	effect     effect
	predicates []predicate
}

// Wrap returns a view of fsys that suffers the faults, and retries without waiting.
//
// The view stands for one process. Closing or crashing it leaves fsys open, to
// be inspected, or wrapped again for a restart.
func Wrap(fsys *vfs.FS, faults ...Fault) (*vfs.FS, *Script) {
	script := &Script{calls: map[vfs.Op]int{}}
	script.life, script.end = context.WithCancelCause(context.Background())
	script.Add(faults...)
	return vfs.New(&backend{fsys.Backend(), script}, &vfs.Options{Retry: vfs.Retry{Backoff: time.Nanosecond}}), script
}

// Add appends faults. They count calls from now on.
func (s *Script) Add(faults ...Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, fault := range faults {
		if len(fault.conditions) == 0 {
			continue // the zero Fault is no fault
		}
		s.lastID++
		r := &rule{id: s.lastID, effect: fault.effect}
		for _, start := range fault.conditions {
			r.predicates = append(r.predicates, start())
		}
		s.rules = append(s.rules, r)
	}
}

// Clear removes every fault. It undoes no crash, and releases no held call.
func (s *Script) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rules = nil
}

// Fired returns how often a fault has struck. A crash counts once.
func (s *Script) Fired() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fired
}

// Calls returns how many calls of the given kinds, or of any, were made before
// a crash. To crash a workload at every step, count its calls, then run it with
// Crash(Any, "*").Nth(n) for each n.
func (s *Script) Calls(ops ...vfs.Op) (total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for op, count := range s.calls {
		if op != Write && (len(ops) == 0 || slices.Contains(ops, op) || slices.Contains(ops, Any)) {
			total += count
		}
	}
	return total
}

// Crash fails every call from now on, as the fault [Crash] does.
func (s *Script) Crash() { s.end(ErrCrashed) }

// Crashed reports whether there was a crash.
func (s *Script) Crashed() bool { return errors.Is(s.dead(), ErrCrashed) }

// dead returns the error that all calls get after a crash or a Close.
func (s *Script) dead() error { return context.Cause(s.life) }

// Land delivers the requests that [LandLate] has held back, oldest first, even
// after a crash. A file whose name is taken by now is dropped, which is no error.
func (s *Script) Land(ctx context.Context) error {
	s.mu.Lock()
	late := s.late
	s.late = nil
	s.mu.Unlock()
	var failures []error
	for _, request := range late {
		if err := request(ctx); !errors.Is(err, vfs.ErrExist) {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// next returns the first rule after the given one that fires on a call, or nil.
func (s *Script) next(c Call, afterID int) (*rule, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.dead(); err != nil {
		return nil, err
	}
	if afterID == 0 {
		s.calls[c.Op]++
	}
	for _, r := range s.rules {
		if r.id > afterID && !slices.ContainsFunc(r.predicates, func(keeps predicate) bool { return !keeps(c) }) {
			if s.fired++; r.effect.kind == crash || r.effect.kind == crashAfter {
				s.Crash() // under the lock, so that no later call gets through
			}
			return r, nil
		}
	}
	return nil, nil
}

// decide runs a call's hooks, and returns what is to become of it.
func (s *Script) decide(ctx context.Context, c Call) (effect, error) {
	for afterID := 0; ; {
		r, err := s.next(c, afterID)
		if r == nil {
			return effect{}, err
		} else if r.effect.before == nil {
			return r.effect, nil
		} else if err := s.runHook(ctx, c, r.effect.before); err != nil {
			return effect{}, err
		}
		afterID = r.id
	}
}

func (s *Script) runHook(ctx context.Context, c Call, hook func(context.Context, Call) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	err := hook(ctx, c)
	if dead := s.dead(); dead != nil {
		return dead
	}
	return err
}

// run makes a call under the script. apply is the real request, and carries
// out a cut or a flip itself.
func (s *Script) run(ctx context.Context, c Call, apply func(context.Context, effect) error) error {
	e, err := s.decide(ctx, c)
	if err != nil {
		return err
	}
	switch e.kind {
	case fail, crash:
		return e.err
	case loseReply, crashAfter:
		_ = apply(ctx, e)
		return e.err
	case landLate:
		if c.Op == Create || c.Op == Remove {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.late = append(s.late, func(ctx context.Context) error { return apply(ctx, e) })
		}
		return e.err
	}
	if err = apply(ctx, e); e.after != nil {
		if err := s.runHook(ctx, c, e.after); err != nil {
			return err
		}
	}
	return err
}
