package promises

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/typed"
	"github.com/holdfast/holdfast/vfs"
)

// A ledger is the program that wrote the stored checkpoints, so what it writes
// must never change. A batch reads one event, and events count from 1.
type ledger struct {
	*checkpoint.Checkpoint
	t *testing.T
	// archiveIn is the checkpoint's storage, if the ledger has an archiveStore.
	archiveIn *vfs.FS

	op      *typed.Operator[string]
	total   *typed.Value[string, int64]
	recent  *typed.List[string, int64]
	byDigit *typed.Map[string, int32, string]
	due     *typed.Timers[string]
}

const (
	accounts     = 5
	recentEvents = 7 // how many events a list's element outlives
	keptRaw      = 3
)

// rawStore holds the newest few events, as opaque bytes.
var rawStore = checkpoint.Store{Operator: 1, Name: "raw"}

func accountOf(event int64) string { return fmt.Sprint("account-", event%accounts) }
func timeOf(event int64) time.Time { return time.Unix(1_800_000_000+60*event, 0).UTC() }
func rawKey(event int64) string    { return fmt.Sprint("event-", event) }

// eventAt returns the last event that was read, up to some offsets.
func eventAt(t *testing.T, offsets []string) int64 {
	if len(offsets) == 0 {
		return 0
	}
	event, err := strconv.ParseInt(offsets[0], 10, 64)
	must(t, err)
	return event
}

func declareLedger(t *testing.T) *ledger {
	l := &ledger{t: t, op: typed.NewOperator[string](0, &typed.OperatorOptions{RowChecksums: true})}
	l.total = typed.NewValue[int64](l.op, "total", nil)
	l.recent = typed.NewList[int64](l.op, "recent", &typed.VariableOptions{TTL: recentEvents * time.Minute})
	l.byDigit = typed.NewMap[int32, string](l.op, "byDigit", nil)
	l.due = typed.NewEventTimers(l.op)
	return l
}

// openLedger starts a ledger in Spark's layout, or resumes one with the stores and the layout that it has.
func openLedger(t *testing.T, fsys *vfs.FS, engine stateengine.Engine) *ledger {
	opts := &checkpoint.Options{Options: stateengine.Options{Engine: engine}}
	latest, err := checkpoint.Latest(t.Context(), fsys)
	if err != nil {
		opts.Partitions, opts.Layout = 2, checkpoint.Spark
	}
	return openLedgerWith(t, fsys, opts, hasArchive(latest))
}

func openLedgerWith(t *testing.T, fsys *vfs.FS, opts *checkpoint.Options, archives bool) *ledger {
	l := declareLedger(t)
	store, err := l.op.Store()
	must(t, err)
	stores := []checkpoint.Store{store, rawStore}
	if archives {
		l.archiveIn, stores = fsys, append(stores, archiveStore)
	}
	opts.SnapshotEvery, opts.KeepBatches = 3, 5
	opts.Now = func() time.Time { return timeOf(l.lastEvent() + 1) }
	l.Checkpoint, err = checkpoint.Open(t.Context(), fsys, stores, opts)
	must(t, err)
	t.Cleanup(func() { must(t, l.Close(context.Background())) })
	return l
}

func (l *ledger) lastEvent() int64 {
	last, _ := l.Last()
	return readBy(l.t, last)
}

func readBy(t *testing.T, batch checkpoint.Committed) int64 {
	if batch.Abandoned {
		return eventAt(t, batch.Start)
	}
	return eventAt(t, batch.End)
}

func (l *ledger) begin() *checkpoint.Batch {
	batch, err := l.Begin(l.t.Context(), func(_ context.Context, in checkpoint.PlanInput) ([]string, error) {
		return []string{fmt.Sprint(eventAt(l.t, in.Start) + 1)}, nil
	})
	must(l.t, err)
	return batch
}

// runTo commits events up to last, each with its maintenance.
func (l *ledger) runTo(last int64) *ledger {
	for l.lastEvent() < last {
		l.step()
		must(l.t, l.DB().Maintain(l.t.Context()))
	}
	return l
}

// step checks all the typed state, and commits the next event.
func (l *ledger) step() {
	t, batch := l.t, l.begin()
	event := eventAt(t, batch.End)
	state, err := l.op.Begin(t.Context(), batch)
	must(t, err)
	for n := range int64(accounts) {
		if diff := cmp.Diff(accountBefore(accountOf(n), event), l.read(state, accountOf(n))); diff != "" {
			t.Fatalf("%s before event %d (-want +got):\n%s", accountOf(n), event, diff)
		}
	}
	l.write(state, event)
	l.writeRaw(batch, event)
	if l.archiveIn != nil {
		l.writeArchive(batch, event)
	}
	must(t, batch.Commit(t.Context()))
}

func (l *ledger) write(state *typed.State[string], event int64) {
	key, err := state.Key(l.t.Context(), accountOf(event))
	must(l.t, err)
	total, _, err := l.total.Get(key)
	must(l.t, err)
	must(l.t, l.total.Set(key, total+event))
	must(l.t, l.recent.Append(key, event))
	must(l.t, l.byDigit.Set(key, int32(event%10), rawKey(event)))
	must(l.t, l.due.Set(key, timeOf(event)))
}

func (l *ledger) writeRaw(batch *checkpoint.Batch, event int64) {
	added, dropped := []byte(rawKey(event)), []byte(rawKey(event-keptRaw))
	txn, err := batch.TxnFor(l.t.Context(), rawStore, added)
	must(l.t, err)
	must(l.t, txn.Put(added, []byte(accountOf(event))))
	txn, err = batch.TxnFor(l.t.Context(), rawStore, dropped)
	must(l.t, err)
	must(l.t, txn.Delete(dropped))
}

// An account is all the typed state of one key.
type account struct {
	Total   int64
	Recent  []int64
	ByDigit map[int32]string
	Due     []time.Time
}

func (l *ledger) read(state *typed.State[string], name string) account {
	key, err := state.Key(l.t.Context(), name)
	must(l.t, err)
	a := account{ByDigit: map[int32]string{}}
	a.Total, _, err = l.total.Get(key)
	must(l.t, err)
	a.Recent, err = l.recent.Get(key)
	must(l.t, err)
	a.Due, err = l.due.Get(key)
	must(l.t, err)
	for entry, err := range l.byDigit.All(key) {
		must(l.t, err)
		a.ByDigit[entry.Key] = entry.Value
	}
	return a
}

// accountBefore works out, with no store, what the batch of an event starts from.
func accountBefore(name string, next int64) account {
	a := account{ByDigit: map[int32]string{}}
	for event := int64(1); event < next; event++ {
		if accountOf(event) != name {
			continue
		}
		a.Total, a.Due, a.ByDigit[int32(event%10)] = a.Total+event, append(a.Due, timeOf(event)), rawKey(event)
		if next-event < recentEvents {
			a.Recent = append(a.Recent, event)
		}
	}
	return a
}

// checkRaw compares the raw store of a committed batch, and any archive, with what its events give.
func checkRaw(t *testing.T, fsys *vfs.FS, batch checkpoint.Committed) {
	t.Helper()
	checkArchive(t, fsys, batch)
	got, want := map[string]string{}, map[string]string{}
	for _, ref := range batch.Stores {
		if ref.Store.Operator == rawStore.Operator {
			maps.Copy(got, rowsOf(t, fsys, ref))
		}
	}
	last := readBy(t, batch)
	for event := max(1, last-keptRaw+1); event <= last; event++ {
		want[rawKey(event)] = accountOf(event)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the raw store after batch %d (-want +got):\n%s", batch.Number, diff)
	}
}

func rowsOf(t *testing.T, fsys *vfs.FS, ref stateengine.Ref) map[string]string {
	// A load that went round an unreadable snapshot would hide it.
	view, err := stateengine.OpenView(t.Context(), fsys, ref, &stateengine.ViewOptions{ReadOptions: stateengine.ReadOptions{DisableRepair: true}})
	must(t, err)
	defer view.Close()
	rows := map[string]string{}
	for row, err := range view.Scan() {
		must(t, err)
		rows[string(row.Key)] = string(row.Value)
	}
	return rows
}
