package typed_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/stateengine/typed"
)

type user struct {
	Site string
	ID   int32
}

type item struct {
	N    int64
	Text string
	Note *string
}

// variables has one of each kind, all with the same TTL.
type variables struct {
	suffix string
	ttlMs  int64
	value  *typed.Value[user, item]
	list   *typed.List[user, item]
	dict   *typed.Map[user, string, *int64]
}

type program struct {
	*typed.Operator[user]
	sets   []variables
	timers [2]*typed.Timers[user] // event time, processing time
}

func newProgram(ttlMs int64, opts *typed.OperatorOptions) program {
	p := program{Operator: typed.NewOperator[user](0, opts)}
	for _, v := range []variables{{suffix: "Kept"}, {suffix: "Brief", ttlMs: ttlMs}} {
		opts := &typed.VariableOptions{TTL: time.Duration(v.ttlMs) * time.Millisecond}
		v.value = typed.NewValue[item](p.Operator, "value"+v.suffix, opts)
		v.list = typed.NewList[item](p.Operator, "list"+v.suffix, opts)
		v.dict = typed.NewMap[string, *int64](p.Operator, "map"+v.suffix, opts)
		p.sets = append(p.sets, v)
	}
	p.timers = [2]*typed.Timers[user]{typed.NewEventTimers(p.Operator), typed.NewProcessingTimers(p.Operator)}
	return p
}

// A fact is one value, list element or map entry in the model.
type fact struct {
	place
	item      item
	number    *int64
	expiresMs int64 // zero for never
}

type place struct {
	variable string
	user     user
	entry    string
}

type timer struct {
	clock int
	ms    int64
	user  user
}

var userCodec = must(sparkrow.NewCodec[user]())

func (a timer) compare(b timer) int {
	x, y := must(userCodec.AppendKey(nil, a.user)), must(userCodec.AppendKey(nil, b.user))
	return cmp.Or(cmp.Compare(a.ms, b.ms), cmp.Compare(len(x), len(y)), bytes.Compare(x, y))
}

type model struct {
	facts  []fact
	timers map[timer]bool
}

func (m model) rowCounts() map[string]int {
	counts, seen := map[string]int{}, map[fact]bool{}
	once := func(family string, f fact) {
		if f.variable = family; !seen[f] {
			seen[f] = true
			counts[family]++
		}
	}
	for _, f := range m.facts {
		if once(f.variable, fact{place: f.place}); f.expiresMs != 0 {
			once("$ttl_"+f.variable, fact{place: f.place, expiresMs: f.expiresMs})
		}
	}
	for t := range m.timers {
		name := []string{"$eventTimers", "$procTimers"}[t.clock]
		counts[name+"_keyToTimestamp"]++
		counts[name+"_timestampToKey"]++
	}
	return counts
}

// An attempt is one try at a batch, applied to the state and the model alike.
type attempt struct {
	model
	t       *testing.T
	rng     *rand.Rand
	program program
	state   *typed.State[user]
	clocks  [2]int64
	fired   []string
}

func (a *attempt) anyKey() *typed.Key[user] {
	return must(a.state.Key(a.t.Context(), user{[]string{"", "a,b", "a longer site"}[a.rng.IntN(3)], a.rng.Int32N(3) - 1}))
}

func (a *attempt) anyItem() item {
	it := item{N: a.rng.Int64() - 1<<62, Text: ",,,,,,,,,,é"[:a.rng.IntN(11)]}
	if a.rng.IntN(2) == 0 {
		it.Note = new(fmt.Sprint(a.rng.IntN(100)))
	}
	return it
}

func (a *attempt) forget(variable string, u user, entries ...string) {
	a.facts = slices.DeleteFunc(a.facts, func(f fact) bool {
		return f.variable == variable && f.user == u && (entries == nil || slices.Contains(entries, f.entry))
	})
}

func (a *attempt) change(key *typed.Key[user]) {
	v, u, entry := a.program.sets[a.rng.IntN(2)], key.Value(), "xxxxxxxxxx"[:a.rng.IntN(4)*3]
	learn := func(kind, entry string, it item, number *int64) {
		f := fact{place: place{kind + v.suffix, u, entry}, item: it, number: number}
		if v.ttlMs > 0 {
			f.expiresMs = a.clocks[1] + v.ttlMs
		}
		a.facts = append(a.facts, f)
	}
	items := []item{a.anyItem(), a.anyItem(), a.anyItem()}[:a.rng.IntN(4)]
	switch n := a.rng.IntN(20); {
	case n < 3:
		it := a.anyItem()
		a.forget("value"+v.suffix, u)
		learn("value", "", it, nil)
		check(a.t, v.value.Set(key, it))
	case n == 3:
		a.forget("value"+v.suffix, u)
		check(a.t, v.value.Clear(key))
	case n == 4:
		a.forget("list"+v.suffix, u)
		check(a.t, v.list.Clear(key))
	case n < 12:
		if n == 5 {
			a.forget("list"+v.suffix, u)
			check(a.t, v.list.Set(key, items))
		} else {
			check(a.t, v.list.Append(key, items...))
		}
		for _, it := range items {
			learn("list", "", it, nil)
		}
	case n == 12:
		a.forget("map"+v.suffix, u)
		check(a.t, v.dict.Clear(key))
	case n == 13:
		a.forget("map"+v.suffix, u, entry)
		check(a.t, v.dict.Delete(key, entry))
	default:
		number := []*int64{nil, new(a.rng.Int64())}[a.rng.IntN(2)]
		a.forget("map"+v.suffix, u, entry)
		learn("map", entry, item{}, number)
		check(a.t, v.dict.Set(key, entry, number))
	}
}

func (a *attempt) changeTimer(key *typed.Key[user]) {
	clock := a.rng.IntN(2)
	at := timer{clock, a.clocks[clock]/5*5 + 5*a.rng.Int64N(9) - 20, key.Value()}
	if a.rng.IntN(3) > 0 {
		a.timers[at] = true
		check(a.t, a.program.timers[clock].Set(key, time.UnixMilli(at.ms)))
	} else {
		delete(a.timers, at)
		check(a.t, a.program.timers[clock].Delete(key, time.UnixMilli(at.ms)))
	}
}

// contents is all that a key shows through one set of variables.
type contents struct {
	Value, List []item
	Map         map[string]*int64
}

func (a *attempt) compare(key *typed.Key[user]) {
	for _, v := range a.program.sets {
		got, want := contents{List: must(v.list.Get(key)), Map: map[string]*int64{}}, contents{Map: map[string]*int64{}}
		for _, f := range a.facts {
			switch {
			case f.user != key.Value():
			case f.variable == "value"+v.suffix:
				want.Value = append(want.Value, f.item)
			case f.variable == "list"+v.suffix:
				want.List = append(want.List, f.item)
			case f.variable == "map"+v.suffix:
				want.Map[f.entry] = f.number
			}
		}
		value, found, err := v.value.Get(key)
		if check(a.t, err); found {
			got.Value = []item{value}
		}
		for e, err := range v.dict.All(key) {
			check(a.t, err)
			got.Map[e.Key] = e.Value
		}
		if diff := gocmp.Diff(want, got); diff != "" {
			a.t.Fatalf("%s variables of %v (-want +got):\n%s", v.suffix, key.Value(), diff)
		}
		number, found, err := v.dict.Get(key, "xxx")
		if wanted, there := want.Map["xxx"]; err != nil || found != there || !gocmp.Equal(number, wanted) {
			a.t.Fatalf("Map.Get = %v, %t, %v; want %v, %t", number, found, err, wanted, there)
		}
	}
	for clock, timers := range a.program.timers {
		var want []time.Time
		for _, t := range slices.SortedFunc(maps.Keys(a.timers), timer.compare) {
			if t.clock == clock && t.user == key.Value() {
				want = append(want, time.UnixMilli(t.ms))
			}
		}
		if got := must(timers.Get(key)); !gocmp.Equal(got, want) {
			a.t.Fatalf("timers of %v = %v, want %v", key.Value(), got, want)
		}
	}
}

func (a *attempt) fire(clock int) {
	last := timer{ms: -1 << 62}
	next := func() (timer, bool) {
		for _, t := range slices.SortedFunc(maps.Keys(a.timers), timer.compare) {
			if t.clock == clock && t.ms <= a.clocks[clock] && t.compare(last) > 0 {
				return t, true
			}
		}
		return timer{}, false
	}
	check(a.t, a.program.timers[clock].Fire(a.t.Context(), a.state, func(key *typed.Key[user], at time.Time) error {
		got := timer{clock, at.UnixMilli(), key.Value()}
		if want, ok := next(); !ok || got != want {
			a.t.Fatalf("fired %v, want %v (%t)", got, want, ok)
		}
		delete(a.timers, got)
		last, a.fired = got, append(a.fired, fmt.Sprint(got))
		a.change(key)
		a.changeTimer(key)
		a.changeTimer(a.anyKey())
		return nil
	}))
	if missed, ok := next(); ok {
		a.t.Fatalf("%v is due at %d, and did not fire", missed, a.clocks[clock])
	}
}

func (a *attempt) run() {
	a.facts = slices.DeleteFunc(a.facts, func(f fact) bool { return f.expiresMs != 0 && f.expiresMs <= a.clocks[1] })
	for range a.rng.IntN(30) {
		a.change(a.anyKey())
		a.changeTimer(a.anyKey())
		if a.rng.IntN(3) == 0 {
			a.compare(a.anyKey())
		}
	}
	a.fire(0)
	a.fire(1)
}

func TestAgainstModel(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			onEachEngine(t, func(t *testing.T, r *rig) { runModel(t, r, seed) })
		})
	}
}

func runModel(t *testing.T, r *rig, seed uint64) {
	rng, opts := rand.New(rand.NewPCG(seed, 0)), &typed.OperatorOptions{RowChecksums: seed == 1}
	p, committed := newProgram(30, opts), model{timers: map[timer]bool{}}
	check(t, r.open(p))
	var aborted *attempt
	repeats, fired := 0, 0
	for range 50 {
		r.nowMs += rng.Int64N(15)
		batch := r.begin()
		a := &attempt{
			model: model{slices.Clone(committed.facts), maps.Clone(committed.timers)},
			t:     t, rng: rand.New(rand.NewPCG(seed, uint64(batch.Number)+1)), program: p,
			state: must(p.Begin(t.Context(), batch)), clocks: [2]int64{batch.Watermark.UnixMilli(), batch.Timestamp.UnixMilli()},
		}
		a.run()
		if fired += len(a.fired); aborted != nil {
			if repeats++; !batch.Repeat || !slices.Equal(a.fired, aborted.fired) {
				t.Fatalf("batch %d fired %v, and on its repeat %v", batch.Number, aborted.fired, a.fired)
			}
		}
		batch.AdvanceWatermark(batch.Watermark.Add(time.Duration(rng.IntN(8)) * time.Millisecond))
		if aborted = nil; rng.IntN(4) == 0 {
			batch.Abort()
			aborted = a
		} else {
			check(t, batch.Commit(t.Context()))
			committed = a.model
			if diff := gocmp.Diff(committed.rowCounts(), r.decodeAll(p)); diff != "" {
				t.Fatalf("rows stored after batch %d (-want +got):\n%s", batch.Number, diff)
			}
		}
		if rng.IntN(6) == 0 {
			p = newProgram(5+rng.Int64N(50), opts)
			check(t, r.open(p))
		}
	}
	if repeats == 0 || fired == 0 {
		t.Errorf("the run had %d repeats and %d timers", repeats, fired)
	}
}
