package snapshotter

import (
	"testing"

	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
)

const kb, mb, gb = 1_000, 1_000_000, 1_000_000_000

// period runs steady batches until a snapshot is as urgent as asked.
func period(c Costs, storeBytes int64, loaded bool, urgency Urgency) int64 {
	b := pack.Backlog{SnapshotBytes: storeBytes}
	for version := int64(1); ; version++ {
		if loaded {
			b.LoggedBytes += c.CommitBytes / c.Stores
		}
		if c.Urgency(b, version, loaded) >= urgency {
			return version
		}
	}
}

func TestASnapshotIsDueWhenAReplayCostsMore(t *testing.T) {
	for _, tt := range []struct {
		stores, storeBytes, batchBytes int64
		idle, wholeFiles               bool
		want                           int64
	}{
		{stores: 4, storeBytes: 50 * kb, batchBytes: 50 * kb, want: 10},
		{stores: 200, storeBytes: 50 * kb, batchBytes: 50 * kb, want: 92},
		{stores: 4, storeBytes: gb, batchBytes: 50 * kb, want: 93},
		{stores: 200, storeBytes: gb, batchBytes: 50 * kb, want: 4000},
		{stores: 4, storeBytes: gb, batchBytes: 10 * mb, want: 10},
		{stores: 4, storeBytes: gb, batchBytes: 100 * mb, want: 3},
		{stores: 4, storeBytes: 10 * mb, batchBytes: 50 * kb, wholeFiles: true, want: 314},
		{stores: 200, storeBytes: 50 * kb, batchBytes: 50 * kb, idle: true, want: 778},
		// What an idle store holds back counts against it.
		{stores: 4, storeBytes: gb, batchBytes: 50 * kb, idle: true, want: 4000},
		{stores: 4, storeBytes: gb, batchBytes: 100 * mb, idle: true, want: 81},
	} {
		c := Costs{Stores: tt.stores, CommitBytes: tt.batchBytes, InlineLimit: pack.LargestSnapshot, Period: 10, ByCost: true, WholeFiles: tt.wholeFiles}
		if got := period(c, tt.storeBytes, !tt.idle, Due); got != tt.want {
			t.Errorf("%+v: due after %d batches", tt, got)
		}
		if overdue := period(c, tt.storeBytes, !tt.idle, Overdue); overdue <= tt.want || overdue > MostReplayed {
			t.Errorf("%+v: overdue after %d batches", tt, overdue)
		}
	}
}

func TestAPeriodThatIsSetHolds(t *testing.T) {
	c := Costs{Stores: 200, CommitBytes: kb, InlineLimit: pack.LargestSnapshot, Period: 3}
	if busy, idle := period(c, gb, true, Due), period(c, kb, false, Due); busy != 3 || idle != 30 {
		t.Errorf("due after %d batches, and in an idle store after %d", busy, idle)
	}
}
