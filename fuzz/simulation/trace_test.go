package simulation

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/vfs/faultfs"
)

// An event is what two runs of a seed must agree on.
type event struct {
	step      int64
	who, what string
	call      faultfs.Call
}

type line struct {
	event
	detail string // for people
}

type trace []line

func (t trace) String() string {
	var text strings.Builder
	for _, l := range t {
		fmt.Fprintf(&text, "%5d %-9s %s", l.step, l.who, l.what)
		if l.call.Op != "" {
			fmt.Fprintf(&text, " %s %s", l.call.Op, l.call.Name)
		}
		if l.detail != "" {
			fmt.Fprintf(&text, " (%s)", l.detail)
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// story tells all of a run that has ended.
func (w *world) story() string {
	return fmt.Sprintf("%+v\n%s\nstored at the end:\n%s\n\n%s\n", w.scenario, w.trace, strings.Join(w.files("."), "\n"), w.failure)
}

// saveStory keeps a run that no replay may repeat. It returns the file's name, or what went wrong.
func (w *world) saveStory() string {
	file, err := os.CreateTemp(os.Getenv("HOLDFAST_TRACE_DIR"), fmt.Sprintf("holdfast-seed-%d-*.txt", w.seed))
	if err == nil {
		_, err = file.WriteString(w.story())
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return fmt.Sprintf("not saved (%v), so here it is:\n%s", err, w.story())
	}
	return file.Name()
}

// A tally counts events by kind.
type tally map[string]int

func (t tally) add(other tally) {
	for kind, n := range other {
		t[kind] += n
	}
}

func (t tally) String() string {
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(t)) {
		fmt.Fprintf(&text, "%10d %s\n", t[kind], kind)
	}
	return text.String()
}

// stepRandom stands in for crypto/rand, and gives every draw in a step the same
// bytes. One stream, as from testing/cryptotest, would deal its ids in the order
// in which goroutines happen to ask. The ids drawn in one step are for different
// stores or files, so they need not differ.
type stepRandom struct{ w *world }

func (r stepRandom) Read(p []byte) (int, error) {
	var key [32]byte
	binary.LittleEndian.PutUint64(key[:], r.w.seed)
	binary.LittleEndian.PutUint64(key[8:], uint64(r.w.now.Load()))
	return rand.NewChaCha8(key).Read(p)
}
