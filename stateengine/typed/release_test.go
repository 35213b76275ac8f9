package typed_test

import (
	"archive/zip"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/typed"
)

// The first release wrote testdata/first-release.zip, with these types, in one batch at
// the time 1000. Operator 0 has, for each of six slots, releasedOrder(i) in the value
// "last" and in the list "recent", whose TTL is an hour; -i at the slot's start in the
// map "byTime"; a bool in "gone"; and an event-time timer. Operator 1 has 7 in "count".
type (
	shopSlot struct {
		Shop  string
		Start time.Time
	}
	orderStatus int32
	firstLine   struct {
		SKU   string
		Count int16
	}
	firstOrder struct {
		ID     uuid.UUID
		Status orderStatus
		Placed time.Time
		Lines  []firstLine
		Seen   []time.Time
		Tags   map[string]int32
		Note   *string
	}
)

// The first release stored such a type by its parts, and not as its text.
func (orderStatus) MarshalText() ([]byte, error) { return nil, errors.ErrUnsupported }
func (*orderStatus) UnmarshalText([]byte) error  { return errors.ErrUnsupported }

func slotNumber(i int) shopSlot { return shopSlot{"shop", time.Unix(int64(i), 5000).UTC()} }

func releasedOrder(i int) firstOrder {
	at := slotNumber(i).Start
	return firstOrder{uuid.UUID{15: byte(i)}, orderStatus(i), at, []firstLine{{"a", int16(-i)}}, []time.Time{at}, map[string]int32{}, nil}
}

const firstRelease = "testdata/first-release.zip"

func (r *rig) unpack(sample string) {
	archive := must(zip.OpenReader(sample))
	defer archive.Close()
	for _, f := range archive.File {
		check(r.t, r.fsys.WriteFile(r.t.Context(), f.Name, must(fs.ReadFile(archive, f.Name))))
	}
	r.opts.Partitions = 2
}

// eachSlot restarts with the operators, and commits a batch in which visit has each key.
func (r *rig) eachSlot(op *typed.Operator[shopSlot], other declarer, visit func(i int, s *typed.State[shopSlot], k *typed.Key[shopSlot])) {
	r.t.Helper()
	stores := []checkpoint.Store{must(op.Store())}
	if other != nil {
		stores = append(stores, must(other.Store()))
	}
	r.close()
	r.cp = must(checkpoint.Open(r.t.Context(), r.fsys, stores, &r.opts))
	batch := r.begin()
	state := must(op.Begin(r.t.Context(), batch))
	for i := range 6 {
		visit(i, state, must(state.Key(r.t.Context(), slotNumber(i))))
	}
	check(r.t, batch.Commit(r.t.Context()))
}

func found[V any](v V, found bool, err error) V {
	if !must(found, err) {
		panic("a value is missing")
	}
	return v
}

func wantEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, exactly); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// firstProgram is the program that wrote the sample.
type firstProgram struct {
	op     *typed.Operator[shopSlot]
	other  *operator
	last   *typed.Value[shopSlot, firstOrder]
	recent *typed.List[shopSlot, firstOrder]
	byTime *typed.Map[shopSlot, time.Time, int32]
	timers *typed.Timers[shopSlot]
}

func newFirstProgram() firstProgram {
	op, other := typed.NewOperator[shopSlot](0, nil), typed.NewOperator[string](1, nil)
	typed.NewValue[bool](op, "gone", nil)
	typed.NewValue[int64](other, "count", nil)
	return firstProgram{
		op, other, typed.NewValue[firstOrder](op, "last", nil), typed.NewList[firstOrder](op, "recent", &typed.VariableOptions{TTL: time.Hour}),
		typed.NewMap[time.Time, int32](op, "byTime", nil), typed.NewEventTimers(op),
	}
}

func TestFirstReleaseResumes(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		r.unpack(firstRelease)
		p := newFirstProgram()
		r.eachSlot(p.op, p.other, func(i int, s *typed.State[shopSlot], k *typed.Key[shopSlot]) {
			order := releasedOrder(i)
			wantEqual(t, []firstOrder{order, order}, append(must(p.recent.Get(k)), found(p.last.Get(k))))
			wantEqual(t, int32(-i), found(p.byTime.Get(k, order.Placed)))
			wantEqual(t, []time.Time{time.Unix(9, 0)}, must(p.timers.Get(k)))

			// A value can have nanoseconds from now on, and a key cannot.
			order.Placed = order.Placed.Add(1)
			order.Seen = append(order.Seen, order.Placed)
			check(t, p.last.Set(k, order))
			wantEqual(t, order, found(p.last.Get(k)))
			wantText(t, p.byTime.Set(k, order.Placed, 1), errors.ErrUnsupported, `"byTime"`, "Truncate")
			_, err := s.Key(t.Context(), shopSlot{"shop", order.Placed})
			wantText(t, err, errors.ErrUnsupported, `field "start"`, "Truncate")
		})
		r.verify()
	})
}

func TestFirstReleaseTakesEachChange(t *testing.T) {
	type line struct {
		Price decimal
		Count int64
		Item  string
	}
	type order struct {
		Serial uint64
		Lines  []line
		Placed time.Time
		Status orderStatus
		ID     uuid.UUID
	}
	changes := typed.VariableOptions{RenamedFields: map[string]string{"lines.sku": "item"}, RemovedFields: []string{"seen", "tags", "note"}}
	renamedWithTTL := changes
	renamedWithTTL.Was, renamedWithTTL.TTL = []string{"last"}, time.Second

	onEachEngine(t, func(t *testing.T, r *rig) {
		r.unpack(firstRelease)
		op := typed.NewOperator[shopSlot](5, &typed.OperatorOptions{Was: []int{0}, Drop: []string{"gone", "$eventTimers"}})
		latest, recent := typed.NewValue[order](op, "latest", &renamedWithTTL), typed.NewList[order](op, "recent", &changes)
		byTime := typed.NewMap[time.Time, float64](op, "byTime", &typed.VariableOptions{TTL: time.Second})
		added := typed.NewMap[time.Time, bool](op, "added", &typed.VariableOptions{TTL: time.Second})
		r.opts.DropOperators = []int{1}
		want := func(i int) order {
			was := releasedOrder(i)
			return order{0, []line{{decimal{}, int64(-i), "a"}}, was.Placed, was.Status, was.ID}
		}
		r.eachSlot(op, nil, func(i int, _ *typed.State[shopSlot], k *typed.Key[shopSlot]) {
			wantEqual(t, []order{want(i), want(i)}, append(must(recent.Get(k)), found(latest.Get(k))))
			wantEqual(t, float64(-i), found(byTime.Get(k, want(i).Placed)))
			check(t, errors.Join(added.Set(k, time.Unix(0, 1), true), added.Set(k, time.Unix(0, 2), true)))
		})
		wantEqual(t, map[string]int{"latest": 6, "$ttl_latest": 6, "recent": 6, "byTime": 6, "$ttl_byTime": 6, "added": 12, "$ttl_added": 12}, r.rowCounts())
		wantEqual(t, `{"shop":"shop","start":"1970-01-01T00:00:01.000005Z"} {"id":"00000000-0000-0000-0000-000000000001","status":1,`+
			`"placed":"1970-01-01T00:00:01.000005Z","lines":[{"item":"a","count":-1,"price":null}],"$expiresAtMs":2000,"serial":null}`, r.dumped("latest")[1])

		r.repartition(3)
		r.nowMs += 2 * time.Hour.Milliseconds()
		r.opts.DropOperators = nil
		r.eachSlot(op, nil, func(i int, _ *typed.State[shopSlot], k *typed.Key[shopSlot]) {
			wantEqual(t, []order{want(i)}, must(recent.Get(k)))
		})
		wantEqual(t, map[string]int{"recent": 6}, r.rowCounts())
		r.verify()
	})
}

func TestRollbackToTheFirstReleasesProgram(t *testing.T) {
	r := newRig(t)
	r.unpack(firstRelease)
	later := newFirstProgram()
	added := typed.NewValue[int](later.op, "added", nil)
	r.eachSlot(later.op, later.other, func(i int, _ *typed.State[shopSlot], k *typed.Key[shopSlot]) { check(t, added.Set(k, i)) })
	first := newFirstProgram()
	r.eachSlot(first.op, first.other, func(i int, _ *typed.State[shopSlot], k *typed.Key[shopSlot]) {
		wantEqual(t, releasedOrder(i), found(first.last.Get(k)))
	})
	r.eachSlot(later.op, later.other, func(i int, _ *typed.State[shopSlot], k *typed.Key[shopSlot]) { wantEqual(t, i, found(added.Get(k))) })
}

// The first release refuses a commit of format 2, and reads all else.
func TestOnlyWhatIsNewRaisesTheFormat(t *testing.T) {
	type plain struct {
		ID    uuid.UUID
		Names []string
	}
	r := newRig(t)
	wantFormat := func(format string, declare func(op *operator)) {
		t.Helper()
		op := typed.NewOperator[string](0, nil)
		declare(op)
		check(t, r.open(op))
		r.inBatch(op, func(*state, *key) {})
		r.repartition(5 - r.opts.Partitions) // which writes a commit too
		name := fmt.Sprint("commits/", must(checkpoint.Latest(t.Context(), r.fsys)).Number)
		if commit := string(must(r.fsys.ReadFile(t.Context(), name))); !strings.Contains(commit, `"format":`+format) {
			t.Errorf("want format %s in %s", format, commit)
		}
	}
	wantFormat("1", func(op *operator) { typed.NewValue[plain](op, "v", nil) })
	wantFormat("1", func(op *operator) {
		typed.NewValue[struct {
			Names []string
			Note  *string
			ID    uuid.UUID
		}](op, "v", nil)
		typed.NewList[plain](op, "l", &typed.VariableOptions{TTL: 1})
	})
	wantFormat("2", func(op *operator) {
		typed.NewValue[plain](op, "v", &typed.VariableOptions{RemovedFields: []string{"note"}})
		typed.NewList[plain](op, "l", &typed.VariableOptions{TTL: 1})
	})
}

// testdata/named-columns.zip is the first release's sample after one batch of this
// program, which set "every" to a random value in each slot. It is of format 2.
func TestNamedColumnsStayReadable(t *testing.T) {
	type order struct {
		Placed time.Time
		State  int64
		Serial uint64
	}
	r := newRig(t)
	r.opts.DropOperators = []int{1}
	op := typed.NewOperator[shopSlot](5, &typed.OperatorOptions{Was: []int{0}, Drop: []string{"gone", "byTime", "$eventTimers"}})
	changes := typed.VariableOptions{RenamedFields: map[string]string{"status": "state"}, RemovedFields: []string{"id", "lines", "seen", "tags", "note"}}
	recent, every := typed.NewList[order](op, "recent", &changes), typed.NewMap[everyKey, everyType](op, "every", nil)
	changes.Was, changes.TTL = []string{"last"}, time.Hour
	latest := typed.NewValue[order](op, "latest", &changes)

	r.unpack("testdata/named-columns.zip")
	rng := rand.New(rand.NewPCG(2, 2))
	r.eachSlot(op, nil, func(i int, _ *typed.State[shopSlot], k *typed.Key[shopSlot]) {
		old, young := order{slotNumber(i).Start, int64(i), 0}, order{time.Unix(0, 1), 1 << 40, 1 << 63}
		wantEqual(t, []order{old, young, old}, append(must(recent.Get(k)), found(latest.Get(k))))
		got := found(every.Get(k, random[everyKey](rng)))
		wantEqual(t, random[everyType](rng), got)
	})
	r.verify()
}
