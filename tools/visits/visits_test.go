package main

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

const asProgram = "VISITS_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A site is the folders and the input of one job.
type site struct {
	t   *testing.T
	dir string
	now time.Time
	log bytes.Buffer
}

func newSite(t *testing.T, text string) *site {
	s := &site{t: t, dir: t.TempDir(), now: time.Now()}
	s.write(text)
	return s
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }
func (s *site) write(text string)       { check(s.t, os.WriteFile(s.path("views"), []byte(text), 0o600)) }

func (s *site) add(text string) {
	file, err := os.OpenFile(s.path("views"), os.O_APPEND|os.O_WRONLY, 0)
	check(s.t, err)
	_, err = file.WriteString(text)
	check(s.t, cmp.Or(err, file.Close()))
}

func (s *site) args(flags ...string) []string {
	return append([]string{"--checkpoint", s.path("state"), "--output", s.path("out"), "--partitions=2", s.path("views")}, flags...)
}

func (s *site) run(flags ...string) error {
	cfg := newConfig()
	defer cfg.Storage.Close()
	if err := cfg.Parse(s.args(flags...)); err != nil {
		return err
	}
	cfg.Options.Logger, cfg.Options.Now = slog.New(slog.NewTextHandler(&s.log, nil)), func() time.Time { return s.now }
	return run(s.t.Context(), cfg)
}

func (s *site) files(pattern string) []string {
	names, err := filepath.Glob(s.path(pattern))
	check(s.t, err)
	return names
}

func (s *site) expect(want ...string) {
	s.t.Helper()
	var got []string
	for _, name := range s.files("out/*/[0-9]*.jsonl") {
		data, err := os.ReadFile(name)
		check(s.t, err)
		got = slices.AppendSeq(got, strings.Lines(string(data)))
	}
	slices.Sort(got)
	if diff := gocmp.Diff(slices.Sorted(slices.Values(want)), got); diff != "" {
		s.t.Errorf("visits (-want +got):\n%s", diff)
	}
}

func (s *site) expectRefusal(err error, status exit.Status, text string) {
	s.t.Helper()
	if exit.Of(err) != status || !strings.Contains(fmt.Sprint(err), text) {
		s.t.Errorf("got %v (status %d), want status %d and %q", err, exit.Of(err), status, text)
	}
}

func minute(n int) string { return time.Date(2020, 5, 1, 0, n, 0, 0, time.UTC).Format(time.RFC3339) }

func viewLine(visitor string, at int, page string) string {
	return fmt.Sprintf(`{"visitor":%q,"time":%q,"page":%q}`+"\n", visitor, minute(at), page)
}

func visitLine(visitor string, number, start, end int, landing string, views int) string {
	return fmt.Sprintf(`{"visitor":%q,"number":%d,"start":%q,"end":%q,"landing":%q,"views":%d}`+"\n",
		visitor, number, minute(start), minute(end), landing, views)
}

// traffic returns views that are up to an hour out of order, and the visits that
// sorting them all gives.
func traffic(rng *rand.Rand, n int) (text string, visits []string) {
	type seen struct{ at, page int }
	byVisitor, newest := map[string][]seen{}, 0
	for i := range n {
		visitor, at := fmt.Sprint("v", rng.IntN(20)), i+rng.IntN(60)
		text += viewLine(visitor, at, fmt.Sprint("/", i))
		byVisitor[visitor], newest = append(byVisitor[visitor], seen{at, i}), max(newest, at)
	}
	for visitor, views := range byVisitor {
		slices.SortStableFunc(views, func(a, b seen) int { return a.at - b.at })
		for number := 1; len(views) > 0; number++ {
			n := 1
			for n < len(views) && views[n].at-views[n-1].at < 30 {
				n++
			}
			if end := views[n-1].at; end+30 <= newest-60 {
				visits = append(visits, visitLine(visitor, number, views[0].at, end, fmt.Sprint("/", views[0].page), n))
			}
			views = views[n:]
		}
	}
	return text, visits
}

func TestExactThroughKills(t *testing.T) {
	for _, engine := range []string{"memory", "rocksdb"} {
		t.Run(engine, func(t *testing.T) {
			if engine == "rocksdb" && !rocksdb.Available() {
				testenv.Missing(t, "RocksDB")
			}
			seed := rand.Uint64()
			t.Log("seed", seed)
			rng := rand.New(rand.NewPCG(seed, 0))
			pieces := testenv.ByTier(4, 15, 15)
			text, want := traffic(rng, 80*pieces)
			s, flags := newSite(t, ""), []string{"--engine", engine, "--lateness=1h", "--batch-lines=10"}
			for piece := range slices.Chunk([]byte(text), len(text)/pieces+1) { // cut anywhere in a line
				s.add(string(piece))
				s.runAndKill(rng, append(flags, "--follow"))
			}
			check(t, s.run(flags...))
			s.expect(want...)
			check(t, s.run(flags...))
			s.expect(want...)
		})
	}
}

// runAndKill kills the program at a random moment after it has got somewhere.
func (s *site) runAndKill(rng *rand.Rand, flags []string) {
	// Some runs die as they start, and some just after a file of output.
	pattern := []string{"state/_holdfast/epochs/[0-9]*", "state/commits/[0-9]*", "out/*/[0-9]*.jsonl"}[rng.IntN(3)]
	if len(s.files("out/*/[0-9]*.jsonl")) == 0 {
		pattern = "state/commits/[0-9]*"
	}
	before := s.files(pattern)
	var stderr bytes.Buffer
	cmd := exec.CommandContext(s.t.Context(), os.Args[0], s.args(flags...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), asProgram+"=1", "TMPDIR="+s.t.TempDir()), &stderr
	check(s.t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	poll, giveUp := time.NewTicker(time.Millisecond), time.After(5*time.Second)
	defer poll.Stop()
	var kill <-chan time.Time
	for {
		select {
		case err := <-ended:
			s.t.Fatalf("the program ended by itself: %v\n%s", err, &stderr)
		case <-poll.C:
			if kill == nil && !slices.Equal(s.files(pattern), before) {
				kill = time.After(time.Duration(rng.Int64N(1 << rng.IntN(28))))
			}
			continue
		case <-kill:
		case <-giveUp: // as good a moment as any
		}
		check(s.t, cmd.Process.Kill())
		<-ended
		return
	}
}

// A crash between the output and the commit, which a kill only sometimes hits.
func TestRepeatFindsItsOutput(t *testing.T) {
	crashed := func(before ...string) *site {
		s := newSite(t, viewLine("a", 0, "/")+viewLine("b", 99, "/"))
		check(t, s.run())
		check(t, os.Remove(s.path("state/commits/1")))
		s.remove(before...)
		return s
	}
	const receipt = "out/*/.*.receipt"
	for _, s := range []*site{crashed(), crashed(receipt)} {
		check(t, s.run())
		s.expect(visitLine("a", 1, 0, 0, "/", 1))
	}
	s := crashed(receipt)
	check(t, os.WriteFile(s.files("out/*/*1.jsonl")[0], []byte("{}\n"), 0o600))
	s.expectRefusal(s.run(), exit.Failed, "has other lines")
}

func TestVisitorsAreForgotten(t *testing.T) {
	s := newSite(t, viewLine("a", 0, "/"))
	var want []string
	for i, step := range []struct {
		wait   time.Duration
		number int
	}{{0, 1}, {time.Hour - time.Millisecond, 2}, {time.Hour, 1}} {
		s.now = s.now.Add(step.wait)
		s.add(viewLine("a", 100*(i+1), "/"))
		check(t, s.run("--remember=1h"))
		want = append(want, visitLine("a", step.number, 100*i, 100*i, "/", 1))
		s.expect(want...)
	}
}

func TestLateAndUnfinishedLinesAreReported(t *testing.T) {
	s := newSite(t, strings.TrimSpace(viewLine("a", 50, "/")))
	check(t, s.run())
	s.add("\n" + viewLine("a", 48, "/late") + viewLine("a", 49, "/first") + viewLine("b", 99, "/") + `{"visi`)
	check(t, s.run())
	s.expect(visitLine("a", 1, 49, 50, "/first", 2))
	for _, want := range []string{`late view" line=2`, `next run" line=5`} {
		if !strings.Contains(s.log.String(), want) {
			t.Errorf("the log lacks %q:\n%s", want, &s.log)
		}
	}
}

func TestFormsOfInput(t *testing.T) {
	s := newSite(t, "\ufeff"+`{"page":"/é&", "extra":[1], "time":"2020-05-01T02:00:00.0004+02:00", "visitor":"a"}`+"\r\n \r\n\n"+
		`{"visitor":"a","time":"2020-04-30 23:05:00-0100","page":"/"}`+"\n"+strings.TrimSpace(viewLine("b", 99, "/")))
	check(t, s.run())
	s.expect(visitLine("a", 1, 0, 5, "/é&", 2))
}

func TestBadLineIsNamedAndCanBeMended(t *testing.T) {
	good := viewLine("a", 0, "/")
	s := newSite(t, "")
	for line, want := range map[string]string{
		"a,2020-05-01,/":                         "each line must be one JSON object",
		`{"visitor":"a"` + "\n":                  "each line must be one JSON object",
		"[" + good[:len(good)-1] + "]":           "it is a JSON array",
		`{"visitor":7}`:                          `"visitor" is a JSON number`,
		`{"visitor":"a","page":"/"}`:             "a view needs",
		"{\"visitor\":\"\xe9\"}":                 "it is not UTF-8",
		strings.Replace(good, "2020", "9020", 1): "its time is over a day from now",
		strings.Replace(good, "Z", "", 1):        `the time "2020-05-01T00:00:00" is not`,
		strings.Replace(good, "2020", "1969", 1): `the time "1969`,
		strings.Repeat("x", 1<<20) + "\n":        "it is over",
	} {
		s.write(good + "\n" + line)
		s.expectRefusal(s.run("--batch-lines=2"), exit.Failed, "views: line 3: "+want)
	}
	s.write(good + "\n" + viewLine("b", 99, "/"))
	check(t, s.run())
	s.expect(visitLine("a", 1, 0, 0, "/", 1))
}

func TestAStorageThatStaysAwayEndsIt(t *testing.T) {
	s := newSite(t, viewLine("a", 0, "/"))
	cfg := newConfig()
	defer cfg.Storage.Close()
	check(t, cfg.Parse(s.args()))
	away, _ := faultfs.Wrap(mem.New(nil), faultfs.Fail(faultfs.Any, "*").With(vfs.ErrUnavailable))
	s.expectRefusal(runOn(t.Context(), cfg, mem.New(nil), away), exit.CouldNotLook, "open the sink")
}

func TestRefusals(t *testing.T) {
	s := newSite(t, viewLine("a", 0, "/"))
	check(t, s.run())
	s.expectRefusal(s.run("--partitions=3"), exit.Failed, "holdfast repartition")
	for flag, want := range map[string]string{
		"--gap=0": "--gap", "--gap=1500us": "--gap", "--lateness=-1s": "--lateness", "--remember=0": "--remember", "--batch-lines=0": "--batch-lines",
		"--engine=x": "--engine", "--output=": "--output", "more": "one FILE", "--remember=30d": "did you mean 720h?", "--folow": "did you mean --follow?",
		"--output=s3//b/x": "did you mean s3://?", "--checkpoint=s3:b/x": "did you mean s3://?",
	} {
		s.expectRefusal(s.run(flag), exit.Misuse, want)
	}
	for _, replaced := range []string{"", viewLine("b", 0, "/") + viewLine("c", 1, "/")} {
		s.write(replaced)
		s.expectRefusal(s.run(), exit.Failed, "cut or changed")
	}
}
