//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/internal/testkafka"
)

// asProgram has the test binary run as velocity. Its value is that of a deathTrap, or withDefaults.
const asProgram = "VELOCITY_TEST_AS_PROGRAM"

// withDefaults leaves a job's batches as large, and as far apart, as a user has them.
const withDefaults = "defaults"

func TestMain(m *testing.M) {
	if trap, set := os.LookupEnv(asProgram); set {
		clientOptions = append(testkafka.ClientOptions(), kgo.WithHooks(newDeathTrap(trap)))
		if trap != withDefaults {
			options.Interval, options.BatchRecords, options.IdleAfter, options.Takeover = 20*time.Millisecond, 40, -1, time.Second
		}
		main()
	}
	os.Exit(m.Run())
}

// A deathTrap kills the process once Kafka has answered so many requests of one kind.
type deathTrap struct {
	key  kmsg.Key
	left atomic.Int64
}

func trapAt(key kmsg.Key, answers int) string { return fmt.Sprint(int(key), answers) }

func newDeathTrap(text string) *deathTrap {
	trap, answers := &deathTrap{}, int64(0)
	_, _ = fmt.Sscan(text, &trap.key, &answers) // an empty one never springs
	trap.left.Store(answers)
	return trap
}

func (d *deathTrap) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, _ kgo.BrokerE2E) {
	if kmsg.Key(key) == d.key && d.left.Add(-1) == 0 {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const (
	partitions = 6
	firstTime  = 1_700_000_000_000
)

// A site is one job's topics and checkpoint, and its own account of the input.
type site struct {
	testing.TB
	cluster  *testkafka.Cluster
	dice     *rand.Rand
	from, to string
	dir      string
	flags    []string

	cards  [partitions][]int64
	clocks [partitions]int64
	sent   [partitions][]*kgo.Record
	sums   map[[2]int64]int64 // by card and end
	totals map[int64]int64
}

func newSite(t testing.TB, cluster *testkafka.Cluster) *site {
	seed := rand.Uint64()
	t.Log("seed", seed)
	s := &site{
		TB: t, cluster: cluster, dice: rand.New(rand.NewPCG(seed, 0)), from: cluster.NewTopic(partitions), to: cluster.NewTopic(2),
		dir: t.TempDir(), sums: map[[2]int64]int64{}, totals: map[int64]int64{},
	}
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(s.from)
	for card := range int64(60) {
		p := partitioner.Partition(&kgo.Record{Key: strconv.AppendInt(nil, card, 10)}, partitions)
		s.cards[p] = append(s.cards[p], card)
	}
	return s
}

func (s *site) record(partition int, id, card, amount, at int64) *kgo.Record {
	value := fmt.Appendf(nil, `{"id":%d,"card":%d,"amount":%d,"time":%d}`, id, card, amount, at)
	return &kgo.Record{Topic: s.from, Partition: int32(partition), Key: strconv.AppendInt(nil, card, 10), Value: value}
}

// pay adds payments. Each partition gets half as many as the one before, and has a clock of its own.
// Within one they are up to 30 seconds out of order, and one in ten is sent again.
func (s *site) pay(n int) {
	var records []*kgo.Record
	for range n {
		p := 0
		for p < partitions-1 && s.dice.IntN(2) == 0 {
			p++
		}
		s.clocks[p] += s.dice.Int64N(4000 << (p / 2))
		id, card := int64(len(s.sent[p])), s.cards[p][s.dice.IntN(len(s.cards[p]))]
		amount, at := s.dice.Int64N(1000), firstTime+s.clocks[p]-s.dice.Int64N(30_000)
		s.sums[[2]int64{card, at/60_000*60_000 + 60_000}] += amount
		s.totals[card] += amount
		s.sent[p] = append(s.sent[p], s.record(p, id, card, amount, at))
		records = append(records, s.sent[p][id])
		if s.dice.IntN(10) == 0 {
			again := *s.sent[p][max(id-s.dice.Int64N(5), 0)]
			records = append(records, &kgo.Record{Topic: s.from, Partition: int32(p), Key: again.Key, Value: again.Value})
		}
	}
	s.cluster.Produce(records...)
}

// finish closes every minute. It wants each sum in the output once, while some process runs.
func (s *site) finish() {
	s.Helper()
	for p := range partitions {
		s.cluster.Produce(s.record(p, -1, s.cards[p][0], 0, firstTime+slices.Max(s.clocks[:])+300_000))
	}
	var want []string
	for window, sum := range s.sums {
		want = append(want, fmt.Sprintf(`{"card":%d,"end":%d,"sum":%d}`, window[0], window[1], sum))
	}
	slices.Sort(want)
	testenv.Await(s, "every sum is out", func() bool { return len(s.output()) >= len(want) })
	for reader, got := range map[string][]string{"franz-go": s.output(), "kcat": s.cluster.Kcat(s.to)} {
		if diff := gocmp.Diff(want, slices.Sorted(slices.Values(got))); diff != "" {
			s.Errorf("%s reads (-want +got):\n%s", reader, diff)
		}
	}
}

func (s *site) output() (values []string) {
	for _, record := range s.cluster.Committed(s.to) {
		values = append(values, string(record.Value))
	}
	return values
}

// newest returns the sum, over the job's checkpoints, of the newest numbers in a folder such as commits.
func (s *site) newest(folder string) (sum int) {
	for _, pattern := range []string{"state", "state/shards/*"} {
		roots, err := filepath.Glob(filepath.Join(s.dir, pattern))
		must(s, err)
		for _, root := range roots {
			entries, _ := os.ReadDir(filepath.Join(root, folder))
			highest := 0
			for _, entry := range entries {
				if number, err := strconv.Atoi(entry.Name()); err == nil {
					highest = max(highest, number+1)
				}
			}
			sum += highest
		}
	}
	return sum
}

// awaitCommits returns once the job has committed so many more batches.
func (s *site) awaitCommits(more int) {
	s.Helper()
	want := s.newest("commits") + more
	testenv.Await(s, "more batches are committed", func() bool { return s.newest("commits") >= want })
}

// A process is a running velocity.
type process struct {
	*exec.Cmd
	site  *site
	log   string
	ended chan struct{}
}

func (s *site) start(trap string, flags ...string) *process {
	log, err := os.CreateTemp(s.dir, "log")
	must(s, err)
	defer log.Close()
	args := slices.Concat([]string{"--checkpoint", filepath.Join(s.dir, "state"), "--brokers", s.cluster.Brokers, "--from", s.from, "--to", s.to}, s.flags, flags)
	p := &process{Cmd: exec.CommandContext(s.Context(), os.Args[0], args...), site: s, log: log.Name(), ended: make(chan struct{})}
	p.Env, p.Stderr = append(os.Environ(), asProgram+"="+trap, "TMPDIR="+s.dir), log
	must(s, p.Start())
	go func() {
		defer close(p.ended)
		_ = p.Wait() // its status is judged later
	}()
	s.Cleanup(func() {
		<-p.ended
		if s.Failed() {
			s.Logf("%v, after:\n%s", p.ProcessState, p.said())
		}
	})
	return p
}

func (p *process) said() string {
	text, _ := os.ReadFile(p.log)
	return string(text)
}

// wait returns the exit status, which is -1 after a kill.
func (p *process) wait() int {
	p.site.Helper()
	select {
	case <-p.ended:
	case <-time.After(2 * time.Minute):
		p.site.Fatal("the process does not end")
	}
	return p.ProcessState.ExitCode()
}

func (p *process) end(sig syscall.Signal, status int) {
	p.site.Helper()
	if err := p.Process.Signal(sig); err != nil || p.wait() != status {
		p.site.Fatalf("after %v: %v, %v", sig, p.ProcessState, err)
	}
}

func (p *process) kill() { p.end(syscall.SIGKILL, -1) }
func (p *process) stop() { p.end(syscall.SIGTERM, 0) }
