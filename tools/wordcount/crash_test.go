//go:build unix

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/backends/all"
	"github.com/holdfast/holdfast/internal/faultproxy"
	"github.com/holdfast/holdfast/internal/oracle"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func (j *job) storage() *vfs.FS {
	j.t.Helper()
	fsys, err := vfs.OpenURL(j.t.Context(), j.url, all.Schemes()...)
	must(j.t, err)
	j.t.Cleanup(func() { must(j.t, fsys.Close()) })
	return fsys
}

func (j *job) batches(storage *vfs.FS) int64 {
	j.t.Helper()
	latest, err := checkpoint.Latest(j.t.Context(), storage)
	if errors.Is(err, checkpoint.ErrNoBatch) {
		return 0
	}
	must(j.t, err)
	return latest.Number + 1
}

// await returns when something has happened, or the process has ended.
func (p *process) await(happened func() bool) {
	for !happened() {
		select {
		case <-p.ended:
			return
		case <-time.After(3 * time.Millisecond):
		}
	}
}

// survive lets the input grow to text while run after run is killed: a third of
// them early, in starting or loading, and the rest some batches on. Only a kill
// that meets a live process counts.
func (j *job) survive(storage *vfs.FS, text []byte, kills, mostBatches int) {
	j.t.Helper()
	for round, killed := 1, 0; killed < kills; round++ {
		j.write(text[:min(len(text), (round+2)*len(text)/kills)])
		done := j.batches(storage)
		p := j.start()
		if round%3 > 0 && round < 2*kills {
			commit := fmt.Sprint("commits/", done+rand.Int64N(int64(mostBatches)))
			p.await(func() bool {
				_, err := storage.Stat(j.t.Context(), commit)
				return err == nil
			})
		}
		time.Sleep(rand.N(60 * time.Millisecond)) // the random moment
		_ = p.Process.Kill()
		if status := p.status(); status == -1 {
			killed++
		} else if status != 0 {
			j.t.Fatalf("exit status %d: %s", status, &p.stderr)
		}
	}
	before := j.batches(storage)
	j.write(text).wantCounts(independentCount(text))
	if j.t.Logf("the killed runs committed %d of %d batches", before, j.batches(storage)); before == 0 {
		j.t.Error("no killed run committed anything")
	}
}

func sparkCounts(t *testing.T, dir string) string {
	t.Helper()
	dump := filepath.Join(t.TempDir(), "rows.jsonl")
	oracle.Run(t, []string{"dump", dir, "--out", dump})
	data, err := os.ReadFile(dump)
	must(t, err)
	counts := map[string]int{}
	for line := range strings.Lines(string(data)) {
		var row struct {
			Key   struct{ Word string }
			Value struct{ Count int }
		}
		must(t, json.Unmarshal([]byte(line), &row))
		counts[row.Key.Word] += row.Value.Count
	}
	return table(counts)
}

func TestExactAfterKillsAndSparkAgrees(t *testing.T) {
	text := realText(t, testenv.ByTier(200<<10, 1<<20, 4<<20))
	for layout, kills := range map[checkpoint.Layout]int{checkpoint.Packed: testenv.ByTier(5, 50, 50), checkpoint.Spark: testenv.ByTier(3, 10, 50)} {
		t.Run(string(layout), func(t *testing.T) {
			onBothEngines(t, func(t *testing.T, j *job) {
				j.flags = append(j.flags, "--layout", string(layout), "--partitions", "3", "--batch-lines", "300")
				j.survive(j.storage(), text, kills, 16)
				if !slices.Contains(j.flags, "rocksdb") || testing.Short() {
					return
				}
				if layout == checkpoint.Packed {
					j.convertForSpark()
				}
				if sparkCounts(t, j.url) != independentCount(text) {
					t.Error("Spark reads other counts")
				}
			})
		})
	}
}

// convertForSpark requires that Spark fails on the packed checkpoint, and does not just find no rows.
func (j *job) convertForSpark() {
	j.t.Helper()
	read := oracle.Try(j.t, []string{"dump", j.url, "--out", filepath.Join(j.t.TempDir(), "rows.jsonl")})[0]
	if read.OK {
		j.t.Error("Spark read a packed checkpoint")
	}
	j.t.Logf("Spark says of the packed checkpoint: %v %s", read.ErrorClasses, read.Cause)
	opts := &admin.ConvertOptions{Layout: checkpoint.Spark, Target: admin.Target{Apply: true, Engine: rocksdb.Engine()}}
	_, err := admin.Convert(j.t.Context(), j.storage(), opts)
	must(j.t, err)
}

func (j *job) glob(pattern string) []string {
	j.t.Helper()
	names, err := filepath.Glob(filepath.Join(j.url, pattern))
	must(j.t, err)
	for i, name := range names {
		names[i] = strings.TrimPrefix(name, j.url+"/")
	}
	return names
}

func TestSparkReadsAfterRetentionAndAChangeOfEngine(t *testing.T) {
	if needRocksDB(t); testing.Short() {
		t.Skip("Spark is left out by -short")
	}
	t.Parallel()
	text := realText(t, 400<<10)
	j := newJob(t, "--layout", "spark", "--partitions", "2", "--batch-lines", "50")
	// Only a run's last snapshot is sure to be published. Retention needs one below its floor.
	for _, run := range []struct {
		engine  string
		percent int
	}{{"rocksdb", 12}, {"rocksdb", 30}, {"memory", 70}, {"rocksdb", 80}, {"memory", 100}} {
		part := text[:len(text)*run.percent/100]
		j.write(part).wantCounts(independentCount(part), "--engine", run.engine)
	}
	if len(j.glob("state/0/0/1_*"))+len(j.glob("commits/0")) > 0 || len(j.glob("state/0/0/*.hfsnap")) == 0 || len(j.glob("state/0/0/*.zip")) == 0 {
		t.Fatalf("files = %q, want retention to have run, and both kinds of snapshot", j.glob("state/0/0/*"))
	}
	if sparkCounts(t, j.url) != independentCount(text) {
		t.Error("Spark reads other counts")
	}
}

func TestDamageIsMendedOrNamed(t *testing.T) {
	needRocksDB(t)
	t.Parallel()
	text := realText(t, 100<<10)
	lines := slices.Collect(bytes.Lines(text))
	upTo := func(batches int) []byte { return bytes.Join(lines[:10*batches], nil) }
	for _, pattern := range []string{"state/0/?/*.zip", "state/0/?/SSTs/*.sst"} {
		j := newJob(t, "--layout", "spark", "--partitions", "3", "--batch-lines", "10")
		j.write(upTo(13)).wantCounts(independentCount(upTo(13)))
		older, storage := j.glob(pattern), j.storage()
		j.write(upTo(23)).wantCounts(independentCount(upTo(23)))
		newest := slices.DeleteFunc(j.glob(pattern), func(name string) bool { return slices.Contains(older, name) })
		if len(newest) != 3 {
			t.Fatalf("the newest files are %q, want one in each partition", newest)
		}
		for _, name := range newest {
			must(t, faultfs.Damage(t.Context(), storage, name, faultfs.Flip(100)))
		}
		for _, batches := range []int{23, 25} { // with nothing to count, and then with more
			said := j.write(upTo(batches)).wantCounts(independentCount(upTo(batches)))
			for _, name := range append(newest, "repaired") {
				if !strings.Contains(said, name) {
					t.Errorf("said %q, want a mention of %s", said, name)
				}
			}
		}
		if said := j.wantCounts(independentCount(upTo(25))); said != "" {
			t.Errorf("said %q, after a new snapshot should have ended the matter", said)
		}
		needed := j.glob("state/0/1/25_*.changelog")[0]
		must(t, faultfs.Damage(t.Context(), storage, needed, faultfs.Cut(-1)))
		j.wantFailure(j.start(), 1, needed)
	}
}

func TestDamageToAPackedCommitIsNamed(t *testing.T) {
	text := realText(t, 20<<10)
	onBothEngines(t, func(t *testing.T, j *job) {
		j.flags = append(j.flags, "--partitions", "1", "--batch-lines", "200")
		j.write(text).wantCounts(independentCount(text))
		storage := j.storage()
		needed := fmt.Sprint("commits/", j.batches(storage)-1)
		must(t, faultfs.Damage(t.Context(), storage, needed, faultfs.Flip(-1)))
		j.wantFailure(j.start(), 1, needed)
	})
}

func TestStoppedWriterIsFenced(t *testing.T) {
	// Each successor commits enough batches to delete the zombie's next commit. The packed layout
	// trims less often, and keeps the commits back to the snapshot before the one that it needs.
	t.Run("packed", func(t *testing.T) { fenceStoppedWriter(t, "packed", 220) })
	t.Run("spark", func(t *testing.T) { fenceStoppedWriter(t, "spark", 135) })
}

func fenceStoppedWriter(t *testing.T, layout string, successorBatches int64) {
	// The zombie has far more to read than it could get through before it is stopped.
	endless := realText(t, 4<<20)
	onBothEngines(t, func(t *testing.T, j *job) {
		const batchLines = 2
		j.flags = append(j.flags, "--layout", layout, "--partitions", "2", "--batch-lines", fmt.Sprint(batchLines))
		storage, zombie := j.storage(), j.write(endless).start()
		zombie.await(func() bool { return len(j.glob("commits/[0-9]*")) > 15 })
		must(t, zombie.Process.Signal(syscall.SIGSTOP))
		stoppedAt := j.batches(storage)

		text := bytes.Join(slices.Collect(bytes.Lines(endless))[:(stoppedAt+successorBatches)*batchLines], nil)
		j.file += ".start"
		j.write(text).wantCounts(independentCount(text))
		if len(j.glob(fmt.Sprint("commits/", stoppedAt+20))) > 0 {
			t.Fatalf("the successor is not well past the retention window of batch %d", stoppedAt)
		}
		must(t, zombie.Process.Signal(syscall.SIGCONT))
		j.wantFailure(zombie, 1, "fenced")
		if said := j.wantCounts(independentCount(text)); said != "" {
			t.Errorf("afterwards, said %q", said)
		}
	})
}

func onServer(t *testing.T, server testservers.Server) *job {
	j := newJob(t, "--partitions", "2", "--batch-lines", "60")
	j.url, j.env = server.FreshURL(), server.Env()
	return j
}

func TestExactOnEachServerAfterKills(t *testing.T) {
	text := realText(t, testenv.ByTier(20<<10, 100<<10, 100<<10))
	for _, kind := range testservers.Kinds() {
		for layout, kills := range map[string]int{"packed": testenv.ByTier(3, 8, 50), "spark": testenv.ByTier(2, 4, 50)} {
			t.Run(string(kind)+"/"+layout, func(t *testing.T) {
				server := testservers.Get(t, kind)
				server.Setenv(t)
				j := onServer(t, server)
				j.flags = append(j.flags, "--layout", layout)
				j.write(realText(t, 1000)).wantCounts(independentCount(realText(t, 1000)))
				j.survive(j.storage(), text, kills, 6)
			})
		}
	}
}

func TestExactThroughAFaultyProxy(t *testing.T) {
	for _, kind := range []testservers.Kind{testservers.S3, testservers.GCS, testservers.Azure} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			proxy := faultproxy.Start(t, testservers.Get(t, kind))
			proxy.FailRandomly(1, 10)
			text, j := realText(t, testenv.ByTier(20<<10, 70<<10, 70<<10)), onServer(t, proxy.Server())
			for _, part := range [][]byte{text[:len(text)/2], text} { // the second run loads
				j.write(part).wantCounts(independentCount(part))
			}
			if t.Logf("%d of %d requests failed", proxy.Fired(), len(proxy.Requests())); proxy.Fired() < len(proxy.Requests())/15 {
				t.Error("too few faults")
			}
		})
	}
}
