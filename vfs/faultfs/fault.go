package faultfs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/vfs"
)

// The calls that a fault can meet.
const (
	Create = vfs.OpCreate // the request that publishes a file, made at Commit
	Open   = vfs.OpOpen
	Read   = vfs.OpRead // the start of one range
	Stat   = vfs.OpStat
	List   = vfs.OpList   // its name is the folder's
	Remove = vfs.OpRemove // one for each name
	Sweep  = vfs.OpSweep

	// Any is each of the above.
	Any vfs.Op = "any"
	// Write is one write to a file before its commit. It is no request, so
	// neither Any nor [Script.Calls] includes it.
	Write vfs.Op = "write"
)

var (
	// ErrInjected matches the errors that this package makes. By itself it is not retried.
	ErrInjected = errors.New("injected fault")
	// ErrCrashed is the error of every call from a crash on.
	ErrCrashed = fmt.Errorf("%w: crashed", ErrInjected)

	errNoReply = fmt.Errorf("%w: no reply: %w", ErrInjected, vfs.ErrUnavailable)
)

// A Call is one request to the storage. Each retry is another.
type Call struct {
	Op    vfs.Op
	Name  string    // a folder that is removed ends in a slash
	Range vfs.Range // the bytes of a Read, Write or Create
}

// A Fault is something that goes wrong, and the calls that it happens to: at
// first every call of one kind whose name matches a pattern. In a pattern, *
// is any text, slashes included, and ? is one character.
//
// Each method returns a narrower Fault, which judges only the calls that the
// earlier conditions let through. A Fault has no state, so Scripts can share one.
type Fault struct {
	effect     effect
	conditions []func() predicate // each Script starts its own
}

type predicate = func(Call) bool

// An effect is what a fault does. The zero effect lets the call through.
type effect struct {
	before, after func(context.Context, Call) error
	kind          kind
	err           error
	at            int64 // where a cut or a flip is
}

type kind int

const (
	pass kind = iota
	fail
	loseReply
	landLate
	crash
	crashAfter
	cut
	flip
)

func newFault(op vfs.Op, pattern string, e effect) Fault {
	glob := strings.NewReplacer(`\*`, `.*`, `\?`, `.`).Replace(regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?")))
	names := regexp.MustCompile(`(?s)^` + glob + `$`)
	return Fault{effect: e}.When(func(c Call) bool {
		return (c.Op == op || op == Any && c.Op != Write) && (pattern == "*" || names.MatchString(c.Name))
	})
}

// Fail refuses the call with [ErrInjected], before it has any effect.
func Fail(op vfs.Op, pattern string) Fault {
	return newFault(op, pattern, effect{kind: fail, err: ErrInjected})
}

// LoseReply lets the call take effect, and reports [vfs.ErrUnavailable] in
// place of its result. The FS then settles or retries it, as it would a real one.
func LoseReply(op vfs.Op, pattern string) Fault {
	return newFault(op, pattern, effect{kind: loseReply, err: errNoReply})
}

// LandLate reports [vfs.ErrUnavailable] and holds a Create or a Remove back
// until [Script.Land]. Any other call just gets the error.
func LandLate(op vfs.Op, pattern string) Fault {
	return newFault(op, pattern, effect{kind: landLate, err: errNoReply})
}

// Crash fails the call, and every later one, with [ErrCrashed]. What was
// committed stays in the wrapped FS, and unfinished files are lost.
func Crash(op vfs.Op, pattern string) Fault {
	return newFault(op, pattern, effect{kind: crash, err: ErrCrashed})
}

// CrashAfter is [Crash], except that the call takes effect first.
func CrashAfter(op vfs.Op, pattern string) Fault {
	return newFault(op, pattern, effect{kind: crashAfter, err: ErrCrashed})
}

// CutStream ends a read at an offset of the file, as if the file ended there.
// The FS resumes the read, so it fails only if the retries are cut too.
func CutStream(pattern string, offset int64) Fault {
	return newFault(Read, pattern, effect{kind: cut, at: offset}).
		When(func(c Call) bool { return offset < c.Range.Offset+c.Range.Length })
}

// CutList ends a folder's listing with [vfs.ErrUnavailable] after some entries.
func CutList(pattern string, entries int) Fault {
	return newFault(List, pattern, effect{kind: cut, at: int64(entries), err: errNoReply})
}

// FlipBit inverts the lowest bit of the byte at an offset of the file: for
// [Read] as it is returned, and for [Create] as it is stored, under the stamp
// of the right bytes. It fires only on calls that carry that byte.
func FlipBit(op vfs.Op, pattern string, offset int64) Fault {
	return newFault(op, pattern, effect{kind: flip, at: offset}).When(func(c Call) bool {
		return c.Op != Write && c.Range.Offset <= offset && offset < c.Range.Offset+c.Range.Length
	})
}

// Hook runs a function before the call. It may block, or act as a rival. An
// error fails the call; after nil, the call goes on to the Script's later faults.
func Hook(op vfs.Op, pattern string, hook func(context.Context, Call) error) Fault {
	return newFault(op, pattern, effect{before: hook})
}

// With makes the fault report err. One that wraps [vfs.ErrUnavailable] is retried.
func (f Fault) With(err error) Fault {
	if err != nil {
		f.effect.err = err
	}
	return f
}

func (f Fault) narrow(condition func() predicate) Fault {
	f.conditions = append(slices.Clip(f.conditions), condition)
	return f
}

// When keeps the calls that match accepts. It runs under the Script's lock, so
// it may keep state, and must not use the Script or its FS.
func (f Fault) When(match func(Call) bool) Fault {
	return f.narrow(func() predicate { return match })
}

func (f Fault) counting(keep func(nth int) bool) Fault {
	return f.narrow(func() predicate {
		seen := 0
		return func(Call) bool { seen++; return keep(seen) }
	})
}

// Nth keeps only the nth call, counting from 1.
func (f Fault) Nth(n int) Fault { return f.counting(func(nth int) bool { return nth == n }) }

// Times keeps the first n calls.
func (f Fault) Times(n int) Fault { return f.counting(func(nth int) bool { return nth <= n }) }

// After keeps all but the first n calls.
func (f Fault) After(n int) Fault { return f.counting(func(nth int) bool { return nth > n }) }

// Chance keeps each call with probability p. One seed gives one sequence of choices.
func (f Fault) Chance(p float64, seed uint64) Fault {
	return f.narrow(func() predicate {
		random := rand.New(rand.NewPCG(seed, 0))
		return func(Call) bool { return random.Float64() < p }
	})
}
