//go:build unix

package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/vfs"
)

func TestExactThroughKills(t *testing.T) {
	t.Parallel()
	s, kills, betweenCommits := newSite(t, testkafka.Start(t)), testenv.ByTier(6, 50, 50), 0
	s.pay(200 * kills)
	for i := range kills {
		switch i % 3 {
		case 0: // after the sink's commit, and before ours
			before := s.newest("commits")
			if s.start(trapAt(kmsg.EndTxn, 1+s.dice.IntN(3))).wait() == -1 && s.newest("offsets") > max(s.newest("commits"), before) {
				betweenCommits++
			}
		case 1: // with a transaction open
			if status := s.start(trapAt(kmsg.Produce, 1+s.dice.IntN(4))).wait(); status != -1 {
				t.Fatalf("exit status %d", status)
			}
		default:
			p := s.start("")
			s.awaitCommits(1)
			time.Sleep(time.Duration(s.dice.Int64N(int64(20 * time.Millisecond))))
			p.kill()
		}
		s.pay(200)
	}
	if betweenCommits < kills/3 {
		t.Errorf("only %d kills came between the two commits", betweenCommits)
	}
	p := s.start("")
	s.finish()
	p.stop()
}

// The first is frozen until the second has replaced it, and then goes on with what it had in hand.
func TestExactWithTwoInstances(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkafka.Start(t))
	s.pay(1500)
	running := s.start("")
	s.awaitCommits(1)
	other := s.start("")
	for range testenv.ByTier(1, 4, 20) {
		s.pay(1500)
		s.awaitCommits(2)
		must(t, running.Process.Signal(syscall.SIGSTOP))
		s.pay(500)
		s.awaitCommits(3)
		must(t, running.Process.Signal(syscall.SIGCONT))
		running, other = other, running
	}
	s.finish()
	running.stop()
	other.stop()
}

func (s *site) folder(name string) *vfs.FS {
	must(s, os.MkdirAll(filepath.Join(s.dir, name), 0o700))
	fsys, err := local.New(filepath.Join(s.dir, name), nil)
	must(s, err)
	return fsys
}

func TestExactAfterARestore(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkafka.Start(t))
	s.pay(3000)
	s.start(trapAt(kmsg.EndTxn, 10)).wait()
	_, err := admin.Copy(t.Context(), s.folder("backup"), s.folder("state"), nil)
	must(t, err)
	sent := len(s.output())
	s.start(trapAt(kmsg.EndTxn, 40)).wait()
	if len(s.output()) == sent {
		t.Fatal("the sink is not ahead of the backup")
	}

	must(t, os.RemoveAll(filepath.Join(s.dir, "state")))
	_, err = admin.Copy(t.Context(), s.folder("state"), s.folder("backup"), &admin.CopyOptions{Sink: admin.NoSink()})
	must(t, err)
	p := s.start("")
	s.awaitCommits(3)
	if p.kill(); !strings.Contains(p.said(), "rebuilding the state") {
		t.Error("it did not rebuild")
	}
	p = s.start("")
	s.finish()
	p.stop()
}

// workingMembers returns those of the job's group that have shards, once all shards are given out.
func (s *site) workingMembers() (ids []string) {
	groups, err := s.cluster.Admin.DescribeGroups(s.Context(), s.from)
	if err != nil || len(groups.AssignedPartitions()[s.from]) != partitions {
		return nil
	}
	for _, member := range groups[s.from].Members {
		if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
			ids = append(ids, member.MemberID)
		}
	}
	slices.Sort(ids)
	return ids
}

func TestExactWithMembersKilledInTurn(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkafka.Start(t))
	s.flags = []string{"--group", s.from}
	s.pay(1000)
	members := []*process{s.start(""), s.start(""), s.start("")}
	var lastRound []string
	for i := range testenv.ByTier(3, 6, 30) {
		testenv.Await(t, "three members share the work, of which one is new", func() bool {
			working := s.workingMembers()
			isReplaced := len(working) == 3 && !slices.Equal(working, lastRound)
			if isReplaced {
				lastRound = working
			}
			return isReplaced
		})
		s.pay(1000)
		s.awaitCommits(3)
		members[i%3].kill()
		members[i%3] = s.start("")
	}
	members[0].kill()
	s.finish()
	members[1].stop()
	members[2].stop()
}

func TestExactThroughTheBrokersFaults(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkafka.StartFake(t))
	p := s.start("")
	for _, fault := range []kfake.Fault{
		// Kafka does the work of these, and answers with an error.
		{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.RequestTimedOut},
		{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.RequestTimedOut, Count: 3},
		{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.to, Err: kerr.RequestTimedOut, Count: 3},
		{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.to, Err: kerr.NotEnoughReplicasAfterAppend, Count: 3},

		{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.UnknownServerError},
		{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.InvalidProducerEpoch},
		{Keys: []kmsg.Key{kmsg.EndTxn}, Err: kerr.NotCoordinator, Count: 3},
		{Keys: []kmsg.Key{kmsg.Produce}, Topic: s.to, Err: kerr.TransactionAbortable},
		{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.NotLeaderForPartition, Count: 3},
		{Keys: []kmsg.Key{kmsg.Fetch}, Err: kerr.OffsetOutOfRange}, // from a leader that is behind
		{Keys: []kmsg.Key{kmsg.OffsetCommit}, Err: kerr.CoordinatorLoadInProgress, Count: 3},
		{Keys: []kmsg.Key{kmsg.Heartbeat}, Err: kerr.UnknownMemberID},
	} {
		injected := s.cluster.Fake.Fault(fault)
		testenv.Await(t, fmt.Sprint(fault.Keys[0].Name(), " has met ", fault.Err.Message), func() bool {
			s.pay(10)
			return injected.Hits() >= max(fault.Count, 1)
		})
		s.pay(200)
		s.awaitCommits(1)
		s.cluster.Fake.ShufflePartitionLeaders()
	}
	s.finish()
	p.stop()
}

func TestItServesTotalsAndMetrics(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkafka.Start(t))
	s.pay(300)
	p := s.start("", "--listen", "127.0.0.1:0")
	s.finish()
	address, client := regexp.MustCompile(`address=(\S+)`).FindStringSubmatch(p.said())[1], http.Client{Transport: testservers.Transport(t)}
	get := func(path string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
		must(t, err)
		response, err := client.Do(request)
		must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		must(t, err)
		return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
	}
	for path, want := range map[string]string{
		"/cards/7": fmt.Sprintf(`200 {"total":%d}`, s.totals[7]), "/cards/999": `200 {"total":0}`, "/cards/x": "400 a card is a whole number",
	} {
		if got := get(path); got != want {
			t.Errorf("%s gives %s, want %s", path, got, want)
		}
	}
	for _, name := range []string{"stream_batches_total", "stream_lag", "stream_watermark_seconds", "stream_events_late_total", "stream_timers_total", "stream_fencings_total", "state_commits_total"} {
		if !strings.Contains(get("/metrics"), "\nholdfast_"+name+"{") {
			t.Errorf("/metrics lacks %s", name)
		}
	}
	p.stop()
}

func TestBadInputStopsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkafka.Start(t))
	s.cluster.Produce(&kgo.Record{Topic: s.from, Partition: 4, Value: []byte(`{"id":1,"card":7,"amount":250}`)})
	for _, tt := range []struct {
		flag   string
		status int
		says   string
	}{
		{"--engine=memory", 1, "topic " + s.from + " partition 4 offset 0: a payment needs"},
		{"--from=absent", 1, "the topic absent does not exist"},
		{"--to=", 2, "give --brokers"},
		{"extra", 2, "nothing but flags"},
	} {
		if p := s.start("", tt.flag); p.wait() != tt.status || !strings.Contains(p.said(), tt.says) {
			t.Errorf("with %s, want status %d and %q", tt.flag, tt.status, tt.says)
		}
	}
}

func TestANewCheckpointSendsAgainOnlyWhenAskedTo(t *testing.T) {
	t.Parallel()
	s := newSite(t, testkafka.Start(t))
	s.pay(100)
	p := s.start("")
	testenv.Await(t, "a batch is committed", func() bool { return s.newest("commits") > 0 })
	p.stop()

	s.dir = t.TempDir()
	if p = s.start(""); p.wait() != 1 || !strings.Contains(p.said(), "--receipt-topic") {
		t.Fatalf("%v, after:\n%s", p.ProcessState, p.said())
	}
	p = s.start("", "--receipt-topic", s.to+"-anew")
	testenv.Await(t, "a batch follows the refused one", func() bool { return s.newest("commits") > 1 })
	p.stop()
}
