package kafka_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/internal/testkafka"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestASecondProcessStandsBy(t *testing.T) {
	t.Parallel()
	r, first, second := newRig(t, testkafka.Start(t)), &stream.Monitor{}, &stream.Monitor{}
	r.source.StandbyGroup = r.in
	r.add(0, "a")
	_, stopFirst := r.start(first)
	r.awaitOutput("a1")
	_, stopSecond := r.start(second)
	testenv.Await(t, "both are in the group", func() bool {
		groups, err := r.cluster.Admin.DescribeGroups(t.Context(), r.in)
		return err == nil && len(groups[r.in].Members) == 2 && groups[r.in].State == "Stable"
	})
	r.add(1, "a")
	r.awaitOutput("a1 a2")
	if m := first.Metrics()[0]; len(second.Metrics()) > 0 || !m.Leading || m.Fencings > 0 {
		t.Errorf("the first has %+v, and the second %+v", m, second.Metrics())
	}
	must(t, stopFirst())
	r.add(0, "a")
	r.awaitOutput("a1 a2 a3")
	must(t, stopSecond())
}

// Of two partitions, murmur2 gives "a" the first and "d" the second.
func inGroup(t *testing.T) *rig {
	r := newRig(t, testkafka.Start(t))
	r.source.Group = r.in
	r.add(0, "a")
	r.add(1, "d")
	return r
}

func TestShardsMoveBetweenMembers(t *testing.T) {
	t.Parallel()
	r, first, second := inGroup(t), &stream.Monitor{}, &stream.Monitor{}
	_, stopFirst := r.start(first)
	r.awaitOutput("a1 d1")
	_, stopSecond := r.start(second)
	testenv.Await(t, "each has a shard", func() bool { return leading(first) == 1 && leading(second) == 1 })
	r.add(0, "a")
	r.add(1, "d")
	r.awaitOutput("a1 a2 d1 d2")
	must(t, stopFirst())
	r.add(0, "a")
	r.add(1, "d")
	r.awaitOutput("a1 a2 a3 d1 d2 d3")
	testenv.Await(t, "the group shows no lag", func() bool {
		lags, err := r.cluster.Admin.Lag(t.Context(), r.in)
		return err == nil && len(lags[r.in].Lag[r.in]) == 2 && lags[r.in].Lag.Total() == 0
	})
	must(t, stopSecond())
}

func TestAKeyInTheWrongPartitionStopsAGroup(t *testing.T) {
	t.Parallel()
	r := inGroup(t)
	r.job.OnBad = func(*stream.RecordError, func(string)) error { return nil }
	r.add(1, "a")
	ended, _ := r.start(nil)
	wantError(t, ended(), stream.ErrSharding, "partition 1 offset 1", `the key "a" belongs in partition 0 of 2`)
}

func TestAGroupsCheckpointFitsOnlyItsShards(t *testing.T) {
	t.Parallel()
	r := inGroup(t)
	refused := func(kind error, says string) {
		t.Helper()
		ended, _ := r.start(nil)
		wantError(t, ended(), kind, says)
	}
	_, stop := r.start(nil)
	r.awaitOutput("a1 d1")
	must(t, stop())

	r.source.Group = ""
	refused(stream.ErrSharding, "run the job in its group")
	r.source.Group = r.in
	must(t, r.storage.RemoveAll(t.Context(), "shards/1"))
	refused(vfs.ErrCorrupt, "shard 1")

	whole := newRig(t, r.cluster)
	whole.drains("")
	r.storage = whole.storage
	refused(stream.ErrSharding, "without shards")
}

func TestAGroupWaitsForTheStorageAtItsFirstStart(t *testing.T) {
	t.Parallel()
	const outage = 12 // calls, which is more than the file layer tries
	for name, op := range map[string]vfs.Op{"metadata": faultfs.Any, "shards.json": vfs.OpCreate} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := inGroup(t)
			var calls atomic.Int64
			r.storage, _ = faultfs.Wrap(r.storage, faultfs.Hook(op, "*", func(_ context.Context, call faultfs.Call) error {
				if call.Name == name && calls.Add(1) <= outage {
					return vfs.ErrUnavailable
				}
				return nil
			}))
			_, stop := r.start(nil)
			r.awaitOutput("a1 d1")
			must(t, stop())
			if calls.Load() <= outage {
				t.Errorf("only %d calls were made", calls.Load())
			}
		})
	}
}

func TestATopicThatGrowsStopsAGroup(t *testing.T) {
	t.Parallel()
	r := inGroup(t)
	ended, _ := r.start(nil)
	r.awaitOutput("a1 d1")
	_, err := r.cluster.Admin.CreatePartitions(t.Context(), 1, r.in)
	must(t, err)
	wantError(t, ended(), stream.ErrSharding, "has 3 partitions, and the job has 2 shards")
	ended, _ = r.start(nil)
	wantError(t, ended(), stream.ErrSharding, "its keys have moved")
}
