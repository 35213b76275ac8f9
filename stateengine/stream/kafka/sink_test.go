package kafka_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/stateengine/stream/kafka"
	"github.com/holdfast/holdfast/stateengine/stream/streamtest"
	"github.com/holdfast/holdfast/vfs"
)

func TestTheSinkConforms(t *testing.T) {
	t.Parallel()
	streamtest.TestSink(t, func(t *testing.T) (stream.Sink[string], func() []string) {
		cluster := testkafka.Start(t)
		sink := kafka.NewSink[string](reach(cluster), cluster.NewTopic(2))
		return sink, func() (values []string) {
			for _, record := range cluster.Committed(sink.Topic) {
				values = append(values, strings.Trim(string(record.Value), `"`))
			}
			return values
		}
	})
}

func TestOnlyACommittedReceiptCounts(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	r.add(0, "a")
	r.drains("a1")
	last, err := checkpoint.Latest(t.Context(), r.storage)
	must(t, err)
	// The job's own transaction is open, as after a kill. So is another job's, before it.
	for _, query := range []string{"another", last.QueryID} {
		dead := r.cluster.Client(kgo.TransactionalID("holdfast-" + query))
		must(t, dead.BeginTransaction())
		receipt := &kgo.Record{Topic: r.sink.Topic + "-receipts", Key: []byte(query + "/1"), Value: []byte("never committed")}
		must(t, dead.ProduceSync(t.Context(), receipt).FirstErr())
	}
	r.add(0, "a")
	r.drains("a1 a2")
}

func TestALostCheckpointDoublesNoOutput(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	r.add(0, "a")
	r.drains("a1")
	original := r.storage
	r.storage = mem.New(nil)
	r.add(0, "a")
	for range 2 {
		wantError(t, r.drain(), stream.ErrTwin, r.in+"/0", r.sink.Topic+"-receipts", "ReceiptTopic")
	}
	lost := r.storage
	r.storage = original
	r.drains("a1 a2")

	r.storage, r.sink.ReceiptTopic = lost, r.sink.Topic+"-anew"
	r.drains("a1 a1 a2 a2")
}

func TestOfTwoCheckpointsThatStartTogetherOneSends(t *testing.T) {
	t.Parallel()
	slow := newRig(t, testkafka.Start(t))
	quick := *slow
	quick.storage, quick.job.Sink = mem.New(nil), kafka.NewSink[string](reach(slow.cluster), slow.sink.Topic)
	// By now the slow one has looked at the receipts, and found none.
	slow.sink.Encode = func(word string, record *kgo.Record) error {
		record.Value = []byte(word)
		return quick.drain()
	}
	slow.add(0, "a")
	wantError(t, slow.drain(), stream.ErrTwin, slow.in+"/0")
	slow.add(0, "a")
	quick.drains("a1 a2")
}

// afterReceipt is called once the broker has stored a client's receipt, before that is committed.
type afterReceipt func()

func (f afterReceipt) OnProduceRecordUnbuffered(record *kgo.Record, _ error) {
	if strings.HasSuffix(record.Topic, "-receipts") {
		f()
	}
}

func TestATwinsLaterReceiptDoesNotStopTheFirst(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	sendReceipt := func(query, input string) {
		receipt, err := json.Marshal(receiptFor(query, input))
		must(t, err)
		r.cluster.Produce(&kgo.Record{Topic: r.sink.Topic + "-receipts", Key: []byte(query + "/0"), Value: receipt})
	}
	// The first look finds nothing. The topic then gets a stranger's receipt, the job's, and a twin's.
	r.sink.Encode = func(word string, record *kgo.Record) error {
		record.Value = []byte(word)
		sendReceipt("stranger", "other/0")
		return nil
	}
	var twins atomic.Int64
	r.sink.Cluster = reach(r.cluster, kgo.WithHooks(afterReceipt(func() {
		sendReceipt("twin", r.in+"/0")
		twins.Add(1)
	})))
	r.add(0, "a")
	r.drains("a1")
	if twins.Load() == 0 {
		t.Error("the twin sent no receipt")
	}
}

func receiptFor(query, input string) checkpoint.Receipt {
	return checkpoint.Receipt{Info: checkpoint.Info{QueryID: query, End: []string{`{"input":"` + input + `","at":"offset=1"}`}}, History: "its own"}
}

func TestARefusedCheckpointTakesTheStartOfItsNextRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	r.add(0, "a")
	r.drains("a1")
	r.storage = mem.New(nil)
	wantError(t, r.drain(), checkpoint.ErrForked)

	r.source.Start, r.sink.ReceiptTopic = kafka.Latest(), r.sink.Topic+"-anew"
	r.drains("a1")
	r.add(0, "b")
	r.drains("a1 b1")
	report, err := admin.Verify(t.Context(), r.storage, nil)
	must(t, err)
	if slices.ContainsFunc(report.Findings, func(f admin.Finding) bool { return f.Severity != admin.SeverityInfo }) {
		t.Errorf("verify finds %+v", report.Findings)
	}
}

func TestAnotherQuerysReceiptCountsUntilItIsAborted(t *testing.T) {
	t.Parallel()
	const query = "-another" // which sorts before any real id, so that an error names it
	r := newRig(t, testkafka.Start(t))
	r.sink.ReceiptTopic = r.sink.Topic + "-shared"
	opened, _, err := r.sink.Open(t.Context(), stream.Session{QueryID: "maker of the receipt topic"})
	must(t, err)
	must(t, opened.Close())
	receipt, err := json.Marshal(receiptFor(query, r.in+"/0"))
	must(t, err)
	other := r.cluster.Client(kgo.TransactionalID("holdfast-" + r.in))
	send := func() {
		must(t, other.BeginTransaction())
		must(t, other.ProduceSync(t.Context(), &kgo.Record{Topic: r.sink.ReceiptTopic, Key: []byte(query + "/0"), Value: receipt}).FirstErr())
	}
	abort := func() {
		must(t, other.AbortBufferedRecords(t.Context())) // as the sink does, before it ends a transaction
		must(t, other.EndTransaction(t.Context(), kgo.TryAbort))
		testenv.Await(t, "the broker has written the marker", func() bool {
			stable, stableErr := r.cluster.Admin.ListCommittedOffsets(t.Context(), r.sink.ReceiptTopic)
			ends, err := r.cluster.Admin.ListEndOffsets(t.Context(), r.sink.ReceiptTopic)
			must(t, errors.Join(stableErr, err))
			return stable[r.sink.ReceiptTopic][0].Offset == ends[r.sink.ReceiptTopic][0].Offset
		})
	}
	r.add(0, "a")
	send()
	wantError(t, r.drain(), stream.ErrTwin, query)
	abort()
	r.drains("a1")

	// A later abort hides no receipt that was committed.
	send()
	must(t, other.EndTransaction(t.Context(), kgo.TryCommit))
	send()
	abort()
	r.storage = mem.New(nil)
	wantError(t, r.drain(), stream.ErrTwin, query)
}

func TestJobsOnFilesShareASinkOnceTheyNameTheirInputs(t *testing.T) {
	t.Parallel()
	cluster := testkafka.Start(t)
	first, second := newRig(t, cluster), newRig(t, cluster)
	second.sink.Topic = first.sink.Topic
	fileOf := func(word string) *stream.Lines[string] {
		path := filepath.Join(t.TempDir(), word)
		must(t, os.WriteFile(path, []byte(strconv.Quote(word)+"\n"), 0o600))
		return &stream.Lines[string]{Path: path}
	}
	file := fileOf("b")
	first.job.Source, second.job.Source = fileOf("a"), file
	first.drains("a1")
	wantError(t, second.drain(), stream.ErrTwin, "Lines.Name")
	file.Name = "b"
	second.drains("a1 b1")
}

func TestJobsOfOtherInputsShareASink(t *testing.T) {
	t.Parallel()
	cluster := testkafka.Start(t)
	first, second := newRig(t, cluster), newRig(t, cluster)
	second.sink.Topic = first.sink.Topic
	first.add(0, "a")
	second.add(0, "b")
	first.drains("a1")
	second.drains("a1 b1")
}

func TestAReceiptOutlivesCompaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.StartFake(t))
	r.opts.BatchRecords = 1
	r.add(0, "a", "a", "a")
	r.drains("a1 a2 a3")
	last, err := checkpoint.Latest(t.Context(), r.storage)
	must(t, err)
	must(t, r.storage.Remove(t.Context(), fmt.Sprint("commits/", last.Number)))
	r.cluster.Fake.Compact()
	r.drains("a1 a2 a3")
}

func TestARestoreIsReplayedAfterCompaction(t *testing.T) {
	t.Parallel()
	r, backup := newRig(t, testkafka.StartFake(t)), mem.New(nil)
	r.opts.BatchRecords = 1
	r.add(0, "a")
	r.drains("a1")
	_, err := admin.Copy(t.Context(), backup, r.storage, nil)
	must(t, err)
	r.add(0, "a", "a")
	r.drains("a1 a2 a3")
	r.add(0, "a")
	r.drains("a1 a2 a3 a4")
	r.cluster.Fake.Compact()
	r.storage = mem.New(nil)
	_, err = admin.Copy(t.Context(), r.storage, backup, &admin.CopyOptions{Sink: admin.NoSink()})
	must(t, err)
	r.add(0, "a")
	r.drains("a1 a2 a3 a4 a5")
}

func TestReceiptsGoRoundTheirKeys(t *testing.T) {
	t.Parallel()
	cluster := testkafka.Start(t)
	sink, session := kafka.NewSink[string](reach(cluster), cluster.NewTopic(1)), stream.Session{QueryID: cluster.NewTopic(1)}
	write := func() {
		writer, _, err := sink.Open(t.Context(), session)
		must(t, err)
		must(t, errors.Join(writer.Write(t.Context(), nil, checkpoint.Receipt{History: "h"}), writer.Close()))
	}
	write()
	last := &kgo.Record{Topic: sink.Topic + "-receipts", Key: []byte(session.QueryID + "/149998"), Value: []byte(`{"history":"h"}`)}
	must(t, cluster.Client().ProduceSync(t.Context(), last).FirstErr())
	write()
	write()
	var keys []string
	for _, record := range cluster.Committed(last.Topic) {
		keys = append(keys, strings.TrimPrefix(string(record.Key), session.QueryID))
	}
	if got := strings.Join(keys, " "); got != "/0 /149998 /149999 /0" {
		t.Errorf("the keys are %s", got)
	}
}

// It takes a busy machine for the client to end a transaction before it has listed its topic.
func TestAWritersFirstTransactionCommits(t *testing.T) {
	t.Parallel()
	cluster := testkafka.Start(t)
	sink, session := kafka.NewSink[string](reach(cluster), cluster.NewTopic(1)), stream.Session{QueryID: cluster.NewTopic(1)}
	const writers = 60
	for i := range writers {
		writer, receipt, err := sink.Open(t.Context(), session)
		must(t, err)
		if receipt.Number != int64(i) {
			t.Fatalf("writer %d finds the receipt of %d", i+1, receipt.Number)
		}
		receipt.Number, receipt.History = int64(i+1), "h"
		must(t, errors.Join(writer.Write(t.Context(), nil, receipt), writer.Close()))
	}
}

func TestACommitThatTheClientMakesAnAbortIsSentAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.StartFake(t))
	var aborted atomic.Bool
	r.cluster.Fake.ControlKey(int16(kmsg.EndTxn), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if end, ok := request.(*kmsg.EndTxnRequest); ok && !aborted.Swap(true) {
			end.Commit = false
		}
		return nil, nil, false
	})
	r.add(0, "a")
	r.drains("a1")
	if !aborted.Load() {
		t.Error("nothing was aborted")
	}
}

func TestATopicThatWouldLoseReceiptsIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	r.sink.ReceiptTopic = r.cluster.NewTopic(1)
	wantError(t, r.drain(), vfs.ErrInvalid, "cleanup.policy=delete")
	r.sink.ReceiptTopic = r.cluster.NewTopic(2)
	wantError(t, r.drain(), vfs.ErrInvalid, "2 partitions")
}

func TestATopicThatEncodeMisspellsIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.StartFake(t))
	r.add(0, "a")
	r.sink.Cluster = append(r.sink.Cluster, kgo.UnknownTopicRetries(0))
	r.sink.Encode = func(_ string, record *kgo.Record) error {
		record.Topic = "misspelt"
		return nil
	}
	wantError(t, r.drain(), vfs.ErrNotExist, "the topic misspelt")
}

func TestOutputThatKafkaRefusesCommitsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testkafka.Start(t))
	r.add(0, "a", "large")
	r.sink.Encode = func(value string, record *kgo.Record) error {
		if record.Value = []byte(value); value == "large1" {
			record.Value = make([]byte, 2<<20)
		}
		return nil
	}
	wantError(t, r.drain(), kerr.MessageTooLarge, r.sink.Topic)
	r.sink.Encode = nil
	r.drains("a1 large1")
}
