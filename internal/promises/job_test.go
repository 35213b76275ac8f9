package promises

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/stateengine/stream/kafka"
	"github.com/holdfast/holdfast/stateengine/typed"
	"github.com/holdfast/holdfast/vfs"
)

var recordJobs = flag.String("record-jobs", "", "write a sample of what today's jobs store to this new `file`, such as testdata/jobs-2.zip")

// The folders of a sample of jobs.
const (
	linesJob      = "lines"         // from a file, with a watermark and a timer that is set
	linesOutput   = "lines-output"  // its sink
	groupJob      = "group"         // from Kafka to Kafka, in two shards
	groupReceipts = "receipts.json" // the records of its sink's receipt topic
)

// TestSampleOfTodaysJobs keeps the recorder working. With -record-jobs, it saves what it wrote.
func TestSampleOfTodaysJobs(t *testing.T) {
	root := mem.New(nil)
	drainLines(t, root, storedLines)
	writeGroupJob(t, root)
	sample := pack(t, root)
	checkJobs(t, sample)
	save(t, *recordJobs, sample)
}

func TestEveryReleasedJobGoesOn(t *testing.T) {
	eachSample(t, "jobs-*.zip", func(t *testing.T, _ string, sample []byte) { checkJobs(t, sample) })
}

func checkJobs(t *testing.T, sample []byte) {
	const stamps = true
	checkLinesJob(t, unpack(t, sample, stamps))
	checkGroupJob(t, unpack(t, sample, stamps))
}

type sighting struct {
	Word   string
	Minute int64
}

func (s sighting) time() time.Time { return time.Unix(1_700_000_000+60*s.Minute, 0) }

// counting emits "a1", "a2" and so on, and "a due" ten minutes after each sighting.
func counting(source stream.Source[sighting], sink stream.Sink[string]) stream.Job[sighting, string, string] {
	words := typed.NewOperator[string](0, nil)
	count, timers := typed.NewValue[int](words, "count", nil), typed.NewEventTimers(words)
	return stream.Job[sighting, string, string]{
		Source: source, Sink: sink, Operator: words, Key: func(s sighting) string { return s.Word }, Time: sighting.time,
		OnEvent: func(word *typed.Key[string], s sighting, emit func(string)) error {
			n, _, err := count.Get(word)
			emit(fmt.Sprint(s.Word, n+1))
			return errors.Join(err, count.Set(word, n+1), timers.Set(word, s.time().Add(10*time.Minute)))
		},
		OnEventTimer: func(word *typed.Key[string], _ time.Time, emit func(string)) error {
			emit(word.Value() + " due")
			return nil
		},
		OnLate: func(word *typed.Key[string], _ stream.Untimely[sighting], emit func(string)) error {
			emit(word.Value() + " late")
			return nil
		},
	}
}

// jobOptions has a clock of its own, since a job refuses a checkpoint from the future.
func jobOptions(t *testing.T) *stream.Options {
	began := time.Now()
	opts := &stream.Options{NoSignals: true, Interval: 20 * time.Millisecond}
	opts.Now = func() time.Time { return sighting{Minute: 1000}.time().Add(time.Since(began)) }
	opts.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	return opts
}

const storedLines = `{"Word":"a","Minute":1}
{"Word":"a","Minute":5}
`

func drainLines(t *testing.T, root *vfs.FS, text string) {
	input := filepath.Join(t.TempDir(), "input.jsonl")
	must(t, os.WriteFile(input, []byte(text), 0o600))
	opts := jobOptions(t)
	opts.Drain = true
	job := counting(&stream.Lines[sighting]{Path: input}, &stream.LinesSink[string]{Storage: sub(t, root, linesOutput)})
	must(t, stream.Run(t.Context(), sub(t, root, linesJob), job, opts))
}

func checkLinesJob(t *testing.T, root *vfs.FS) {
	drainLines(t, root, storedLines+`{"Word":"b","Minute":4}
{"Word":"a","Minute":12}
`)
	var output []string
	for info, err := range root.List(t.Context(), linesOutput, &vfs.ListOptions{Recursive: true}) {
		if must(t, err); strings.HasSuffix(info.Name, ".jsonl") {
			data, err := root.ReadFile(t.Context(), info.Name)
			must(t, err)
			output = append(output, strings.Split(strings.TrimSpace(string(data)), "\n")...)
		}
	}
	slices.Sort(output)
	if want := []string{`"a due"`, `"a1"`, `"a2"`, `"a3"`, `"b late"`}; !slices.Equal(output, want) {
		t.Errorf("the job on a file has written %s, want %s", output, want)
	}
}

// A receiptRecord is what a sample keeps of a record.
type receiptRecord struct{ Key, Value string }

const inputTopic, outputTopic, receiptTopic = "sightings", "counts", "counts-receipts"

// produceSightings puts one of each word in the partition that Kafka's partitioner gives it.
func produceSightings(t *testing.T, cluster *testkafka.Cluster, minute int64) {
	for partition, word := range []string{"a", "d"} {
		value, err := json.Marshal(sighting{word, minute})
		must(t, err)
		cluster.Produce(&kgo.Record{Topic: inputTopic, Partition: int32(partition), Key: []byte(word), Value: value})
	}
}

// runGroup runs the job until it has written two records, which must be those wanted.
func runGroup(t *testing.T, root *vfs.FS, cluster *testkafka.Cluster, want ...string) {
	brokers := kafka.NewCluster(cluster.Brokers, testkafka.ClientOptions()...)
	source := kafka.NewSource[sighting](brokers, inputTopic)
	source.Group = groupJob
	job, storage, opts := counting(source, kafka.NewSink[string](brokers, outputTopic)), sub(t, root, groupJob), jobOptions(t)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- stream.Run(ctx, storage, job, opts) }()
	testenv.Await(t, "the job has written, or failed", func() bool { return len(ended) > 0 || len(cluster.Committed(outputTopic)) >= len(want) })
	stop()
	must(t, <-ended)

	var output []string
	for _, record := range cluster.Committed(outputTopic) {
		output = append(output, string(record.Value))
	}
	if slices.Sort(output); !slices.Equal(output, want) {
		t.Errorf("the job on Kafka has written %s, want %s", output, want)
	}
}

func writeGroupJob(t *testing.T, root *vfs.FS) {
	cluster := testkafka.StartFake(t, kfake.SeedTopics(2, inputTopic, outputTopic))
	produceSightings(t, cluster, 1)
	runGroup(t, root, cluster, `"a1"`, `"d1"`)
	var receipts []receiptRecord
	for _, record := range cluster.Committed(receiptTopic) {
		receipts = append(receipts, receiptRecord{string(record.Key), string(record.Value)})
	}
	data, err := json.Marshal(receipts)
	must(t, err)
	must(t, root.WriteFile(t.Context(), groupReceipts, data))
}

// checkGroupJob goes on in a cluster whose topics have no ids, since any other would count as made anew.
func checkGroupJob(t *testing.T, root *vfs.FS) {
	cluster := testkafka.StartFake(t, kfake.MaxVersions(kversion.V2_7_0()), kfake.SeedTopics(2, inputTopic, outputTopic))
	_, err := cluster.Admin.CreateTopic(t.Context(), 1, -1, map[string]*string{"cleanup.policy": new("compact")}, receiptTopic)
	must(t, err)
	data, err := root.ReadFile(t.Context(), groupReceipts)
	must(t, err)
	var receipts []receiptRecord
	must(t, json.Unmarshal(data, &receipts))
	for _, receipt := range receipts {
		cluster.Produce(&kgo.Record{Topic: receiptTopic, Key: []byte(receipt.Key), Value: []byte(receipt.Value)})
	}
	// As after a crash between the sink's commit and the job's. Only its receipt keeps "d1" from being sent again.
	must(t, root.Remove(t.Context(), groupJob+"/shards/1/commits/0"))
	produceSightings(t, cluster, 1)
	produceSightings(t, cluster, 2)
	runGroup(t, root, cluster, `"a2"`, `"d2"`)
}
