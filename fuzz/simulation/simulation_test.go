package simulation

import (
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
)

// The seeds that run unless HOLDFAST_SEEDS names others.
const defaultSeeds, shortSeeds = 100, 12

func chosenSeeds(t *testing.T, byDefault uint64) (first, last uint64) {
	t.Helper()
	text := os.Getenv("HOLDFAST_SEEDS")
	if text == "" {
		return 1, byDefault
	}
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	first, firstErr := strconv.ParseUint(from, 10, 63)
	last, lastErr := strconv.ParseUint(to, 10, 63)
	if firstErr != nil || lastErr != nil || first > last {
		t.Fatalf("HOLDFAST_SEEDS is %q; want a seed or a range, such as 7 or 1-5000", text)
	}
	return first, last
}

// simulate runs one scenario to its end, or to the first broken promise.
func simulate(t *testing.T, s scenario) (w *world) {
	// On one thread, goroutines that wake in the same step run in a steady order.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	system := rand.Reader
	defer func() {
		rand.Reader = system
		uuid.SetRand(nil)
	}()
	synctest.Test(t, func(t *testing.T) {
		w = newWorld(t, s)
		rand.Reader = stepRandom{w}
		uuid.SetRand(rand.Reader)
		w.run()
	})
	return w
}

func TestSimulation(t *testing.T) {
	count := uint64(defaultSeeds)
	if testing.Short() {
		count = shortSeeds
	}
	first, last := chosenSeeds(t, count)
	totals := tally{}
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // a seed's heap is tiny, and would be collected all the time
	for seed := first; seed <= last; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := simulate(t, newScenario(seed))
			if w.failure == beyondThePromises {
				t.Logf("ended at step %d: %s", w.now.Load(), w.failure)
				totals["seeds ended early"]++
				return
			}
			// Of a run in CI, only the output is kept.
			if os.Getenv("HOLDFAST_TRACE") != "" || w.failure != "" && os.Getenv("CI") == "true" {
				fmt.Fprint(t.Output(), w.story())
			}
			if w.failure != "" {
				t.Fatalf("%s\ntrace: %s\nreplay: %s", w.failure, w.saveStory(), w.replayCommand())
			}
			totals.add(w.counts)
			totals["seeds passed"]++
		})
	}
	t.Logf("seeds %d-%d:\n%s", first, last, totals)
	if last-first+1 < defaultSeeds || t.Failed() || totals["seeds passed"] <= int(last-first) {
		return
	}
	// A simulation in which nothing happens would pass too.
	events := []string{
		"batch acknowledged", "batch committed unacknowledged", "error: fenced", "error: adopted", "error: names the damage",
		"work reported", "view read", "crash", "rot", "landing", "no litter",
		"power cut", "damage repaired", "rewind done", "repartition done", "collect done", string(loseReply), string(landLate),
		"work folder cleaned", sparkBatch, packedBatch, packedWork, inlineSnapshot, inlineAfterFile, fileAfterInline,
		keptBelowFloor, packedRemoved, partRots, conversionTo(checkpoint.Packed) + " done",
	}
	if rocksdb.Available() && last-first+1 >= 10*defaultSeeds { // one seed in ten uses it
		events = append(events, "shared SST rots", "SST uploaded again", "error: work folder", servedRemotely)
		events = append(events, conversionEvents(everyOutcome)...)
	}
	for _, event := range events {
		if totals[event] == 0 {
			t.Errorf("%q never happened", event)
		}
	}
}

// simulateUntil runs the first few RocksDB seeds that suit. Such a seed differs between
// runs, so it goes on, within reason, until each of some events has happened.
func simulateUntil(t *testing.T, atLeast int, suits func(scenario) bool, events ...string) {
	const mostExtra = 40
	totals := tally{}
	missing := func() []string {
		return slices.DeleteFunc(slices.Clone(events), func(event string) bool { return totals[event] > 0 })
	}
	for seed, ran := uint64(10), 0; ran < atLeast || len(missing()) > 0; seed += 10 {
		if ran == atLeast+mostExtra {
			t.Fatalf("%q never happened:\n%s", missing(), totals)
		}
		s := newScenario(seed)
		if !suits(s) {
			continue
		}
		ran++
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w := simulate(t, s)
			if w.failure != "" && w.failure != beyondThePromises {
				t.Fatalf("%s\ntrace: %s\nreplay: %s", w.failure, w.saveStory(), w.replayCommand())
			}
			totals.add(w.counts)
		})
	}
}

// Only RocksDB seeds convert to Spark's layout, and the default run has too few of them to be sure of it.
func TestConversionsGoBothWaysInTheSimulation(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB: run the tests through tools/scripts/with-rocksdb")
	}
	suits := func(s scenario) bool {
		isQuiet := s.faults < 0.01 && s.rots == 0 && s.sstRots == 0
		return s.operators && isQuiet && !s.largeStore
	}
	outcomes := testenv.ByTier([]string{"done"}, everyOutcome, everyOutcome)
	simulateUntil(t, testenv.ByTier(1, 4, 100), suits, conversionEvents(outcomes)...)
}

var everyOutcome = []string{"done", "killed", "undone"}

func conversionEvents(outcomes []string) (events []string) {
	for _, outcome := range outcomes {
		events = append(events, conversionTo(checkpoint.Packed)+" "+outcome, conversionTo(checkpoint.Spark)+" "+outcome)
	}
	return events
}

func TestAFailureIsSavedWithEveryStep(t *testing.T) {
	t.Setenv("HOLDFAST_TRACE_DIR", t.TempDir())
	s := newScenario(1)
	s.steps = 200
	w := simulate(t, s)
	w.failf("a broken promise")
	saved, err := os.ReadFile(w.saveStory())
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"seed:1 ", w.trace.String(), "\n_holdfast/epochs/1\n", "a broken promise"} {
		if !strings.Contains(string(saved), want) {
			t.Errorf("the saved trace lacks %.80q", want)
		}
	}
}

func TestOneSeedGivesOneSchedule(t *testing.T) {
	if testing.Short() {
		t.Skip("short runs are made under the race detector, which shuffles goroutines on purpose")
	}
	first, last := chosenSeeds(t, 5)
	var previous trace
	for seed := first; seed <= last; seed++ {
		s := newScenario(seed)
		if s.rocksDB {
			continue // its threads decide which SSTs there are
		}
		one, other := simulate(t, s).trace, simulate(t, s).trace
		same := 0
		for same < min(len(one), len(other)) && one[same].event == other[same].event {
			same++
		}
		if same < max(len(one), len(other)) {
			around := func(tr trace) trace { return tr[max(same-4, 0):min(same+3, len(tr))] }
			t.Errorf("seed %d ran in two ways:\n%s\nand\n%s", seed, around(one), around(other))
		}
		if slices.Equal(one, previous) {
			t.Errorf("seed %d has the schedule of the seed before it", seed)
		}
		previous = one
	}
}
