package table

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/local/stack"
)

// A spill may come between two operands of a list, and in the middle of a range that is being deleted.
func TestReplayOfRangeDeletesAndMergesWithoutCommas(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	table, model := New(stack.Spilling(t.TempDir()), Uncounted, true, new(Meter)), map[string]string{}
	defer table.Close()
	spillSometimes := func() {
		if rng.IntN(40) == 0 {
			table.Claim(table.End())
			_ = table.Flush() // the next call would report a failure
			table.Evict(math.MaxInt64)
		}
	}
	someKey := func() string { return fmt.Sprintf("%c\x00%02d", 2+rng.IntN(2), rng.IntN(30)) }
	for n := range 1000 {
		op, key, value := changelog.Concat, someKey(), fmt.Sprint(n)
		switch rng.IntN(20) {
		case 0:
			op, value = changelog.DeleteRange, someKey()
			maps.DeleteFunc(model, func(k, _ string) bool { return key <= k && k < value })
		case 1, 2:
			op, model[key] = changelog.Put, value
		default:
			model[key] += value
		}
		if err := table.Replay(changelog.Record{Op: op, Key: []byte(key), Value: []byte(value)}, spillSometimes); err != nil {
			t.Fatal(err)
		}
		if got, _, err := table.Get([]byte(key)); err != nil || string(got) != model[key] {
			t.Fatalf("after record %d, a %s: %q is %q, %v; want %q", n, op, key, got, err, model[key])
		}
		if n%25 != 0 {
			continue
		}
		got, rows := map[string]string{}, table.Scan(nil, nil)
		for rows.Next() {
			got[string(rows.Record().Key)] = string(rows.Record().Value)
		}
		if rows.Err() != nil || !maps.Equal(got, model) {
			t.Fatalf("after record %d: %q, %v; want %q", n, got, rows.Err(), model)
		}
		rows.Close()
	}
}

func TestReplayBatchKeepsRangeDeletesInOrder(t *testing.T) {
	record := func(op changelog.Op, key, value string) changelog.Record {
		return changelog.Record{Op: op, Key: []byte(key), Value: []byte(value)}
	}
	table := New(stack.Spilling(t.TempDir()), Uncounted, false, new(Meter))
	defer table.Close()
	spills := 0
	err := table.ReplayBatch([]changelog.Record{
		record(changelog.DeleteRange, "a", "z"),
		record(changelog.Put, "a", "1"), record(changelog.Put, "b", "2"), record(changelog.Put, "c", "3"), record(changelog.Put, "d", "4"),
		record(changelog.DeleteRange, "a", "b"), record(changelog.DeleteRange, "b", "c"),
		record(changelog.Merge, "b", "5"), record(changelog.Merge, "c", "6"),
		record(changelog.DeleteRange, "d", "e"),
	}, func() {
		spills++
		table.Claim(table.End())
		_ = table.Flush() // the next call would report a failure
	})
	if err != nil || spills == 0 {
		t.Fatalf("ReplayBatch = %v, after making room %d times", err, spills)
	}
	got, rows := map[string]string{}, table.Scan(nil, nil)
	defer rows.Close()
	for rows.Next() {
		got[string(rows.Record().Key)] = string(rows.Record().Value)
	}
	if want := map[string]string{"b": "5", "c": "3,6"}; rows.Err() != nil || !maps.Equal(got, want) {
		t.Errorf("the rows are %q, %v; want %q", got, rows.Err(), want)
	}
}
