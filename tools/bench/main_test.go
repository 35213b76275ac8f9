package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func runBench(t *testing.T, args ...string) ([]byte, error) {
	var out bytes.Buffer
	cmd := rootCommand()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SilenceErrors = true
	err := cmd.ExecuteContext(t.Context())
	return out.Bytes(), err
}

func onBestEngine(command string) []string {
	if !rocksdb.Available() {
		command += " --engine=memory"
	}
	return strings.Fields(command)
}

func resultOf[T any](t *testing.T, args ...string) (result T) {
	t.Helper()
	out, err := runBench(t, args...)
	if err == nil {
		err = json.Unmarshal(out, &result)
	}
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// The digests in these tests are what SparkStateBench prints for the same flags.

func TestState(t *testing.T) {
	for flags, rows := range map[string]int64{"": 10000, "--track-rows=false --prefetch --row-checksums": -1} {
		r := resultOf[stateResult](t, onBestEngine("state --keys=10000 "+flags)...)
		if r.Digest != "10000:5cdda04f" || r.Version != 250 || r.Rows != rows || r.UploadBytes == 0 {
			t.Errorf("with flags %q: %+v", flags, r)
		}
	}
}

func TestSparse(t *testing.T) {
	const batches = 12
	r := resultOf[streamResult](t, onBestEngine("sparse --partitions=20 --batches=12 --keys=2000")...)
	if r.Digest != "2000:e704c6d5" || r.WrittenFiles != 2*batches { // the offsets and the commit
		t.Errorf("%+v", r)
	}
}

func TestSustained(t *testing.T) {
	r := resultOf[streamResult](t, onBestEngine("sustained --keys=2000 --ops=50")...)
	if r.Digest != "2000:4f19ff21" || r.Snapshots == 0 || r.DeletedFiles == 0 || r.WrittenBytes == 0 {
		t.Errorf("%+v", r)
	}
}

// The digest is what FlinkVelocityBench prints for the same counts.
func TestVelocity(t *testing.T) {
	// The small budget makes it spill, and so read through the filters of keys.
	for _, flags := range []string{"--lookups", "--stream", "--one-loop --budget-mb=24 --cache-mb=4"} {
		r := resultOf[velocityResult](t, onBestEngine("velocity --events=62000 --cards=6200 "+flags)...)
		if r.Digest != "7830:0e7eef71fd1a2b2a" || r.EventsPerS == 0 || (r.LookupP99 > 0) != (flags == "--lookups") {
			t.Errorf("with flags %q: %+v", flags, r)
		}
	}
}

// The command itself compares the rows that it reads back.
func TestStores(t *testing.T) {
	if r := resultOf[storesResult](t, onBestEngine("stores --stores=3 --total-mb=1")...); r.Rows != 9020 {
		t.Errorf("%+v", r)
	}
}

// The command itself compares the rows that it looks up.
func TestColdStart(t *testing.T) {
	r := resultOf[coldStartResult](t, onBestEngine("cold-start --keys=30000 --lookups=5 --latency=0 --link-mb=1000")...)
	if r.StateBytes < 2e6 || r.Download == 0 || r.FirstCommit == 0 || r.FirstCommitSerial == 0 || r.Local < r.FirstCommit {
		t.Errorf("%+v", r)
	}
}

func TestRequests(t *testing.T) {
	const flags = "requests --keys=500 --rows=40 --partitions=3 --warm-up=140 --batches=64 --layout="
	packed, sparks := resultOf[requestsResult](t, onBestEngine(flags+"packed")...), resultOf[requestsResult](t, onBestEngine(flags+"spark")...)
	for _, r := range []requestsResult{packed, sparks} {
		sawMaintenance := r.Snapshots > 0 && r.FilesDeleted > 0 && r.ScrubbedBytes > 0 && r.List > 0 && r.Delete > 0
		restoredTheWorst := r.RestoreReplayed == r.MostReplayed && int64(r.RestoreObjects) > r.MostReplayed
		if !sawMaintenance || !restoredTheWorst {
			t.Errorf("%+v", r)
		}
	}
	// Its offsets and its commit, and a floor for every 32. Spark's layout adds a changelog and a sidecar for each store.
	if packed.Put != 2+1.0/32 || sparks.Put < 2+2*3 {
		t.Errorf("a batch takes %g puts, and %g in Spark's layout", packed.Put, sparks.Put)
	}
}

func TestTallyCountsThePartsOfAnUpload(t *testing.T) {
	for size, want := range map[int64]int64{s3PartSize: 0, s3PartSize + 1: 3, 3 * s3PartSize: 4} {
		var counted tally
		counted.observe(vfs.Request{Op: vfs.OpCreate, Bytes: size})
		if got := counted.partPuts.Load(); got != want {
			t.Errorf("%d bytes take %d more requests, want %d", size, got, want)
		}
	}
}

func TestPlainFile(t *testing.T) {
	if r := resultOf[map[string]float64](t, "plain-file", "--files=3"); len(r) != 1 || r["create_p50_ms"] == 0 {
		t.Errorf("%v", r)
	}
}

// The report must find its fields in what the commands really print.
func TestReportOnRealRuns(t *testing.T) {
	var runs bytes.Buffer
	result, err := runBench(t, onBestEngine("sparse --partitions=2 --batches=1 --keys=10 --ops=1")...)
	if err != nil {
		t.Fatal(err)
	}
	for _, part := range []string{"sparse", "sustained"} {
		for _, side := range []string{"spark", "holdfast"} {
			runs.WriteString(`{"part":"` + part + `","side":"` + side + `","result":` + strings.TrimSpace(string(result)) + "}\n")
		}
	}
	path := filepath.Join(t.TempDir(), "bench.jsonl")
	if err := os.WriteFile(path, runs.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	if out, err := runBench(t, "report", path); err != nil || bytes.Count(out, []byte("Both sides gave the digest `10:")) != 2 {
		t.Errorf("%v, after:\n%s", err, out)
	}
	if _, err := runBench(t, "report", path, "--svg", path+".svg"); exit.Of(err) != exit.Failed {
		t.Errorf("a chart without the part \"state\": %v", err)
	}
}

func TestMisuse(t *testing.T) {
	for _, command := range []string{"state --keys=15", "sparse --keys=199", "sustained --batches=0", "stores --stores=0", "cold-start --link-mb=0", "requests --layout=", "requests --keys=0", "velocity --cards=0", "plain-file --files=0", "state --engine=other"} {
		if out, err := runBench(t, strings.Fields(command)...); exit.Of(err) != exit.Misuse || len(out) > 0 {
			t.Errorf("%s: printed %q, and gave %v", command, out, err)
		}
	}
}
