package typed_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/stateengine/typed"
	"github.com/holdfast/holdfast/vfs"
)

// A decimal is like those of the libraries: its text lacks its scale.
type decimal struct{ units, scale int64 }

func (d decimal) MarshalBinary() ([]byte, error) { return fmt.Append(nil, d.units, d.scale), nil }
func (d decimal) MarshalText() ([]byte, error) {
	return fmt.Append(nil, float64(d.units)/math.Pow10(int(d.scale))), nil
}

func (d *decimal) UnmarshalBinary(data []byte) error {
	_, err := fmt.Sscan(string(data), &d.units, &d.scale)
	return err
}

func (d *decimal) UnmarshalText(text []byte) error {
	whole, fraction, _ := strings.Cut(string(text), ".")
	d.scale = int64(len(fraction))
	_, err := fmt.Sscan(whole+fraction, &d.units)
	return err
}

type (
	cell struct {
		X    uint64
		Name string
	}
	unexportedBase struct{ Level int8 }

	everyType struct {
		unexportedBase
		U8       uint8
		U16      uint16
		U32      uint32
		U64      uint64
		Maybe    *uint64
		Data     []byte
		Blobs    [][]byte
		After    *uint64
		Floats   [3]float32
		Counts   []uint64
		Grid     [2][2]*int16
		None     [0]string
		At       time.Time
		Times    []time.Time
		Price    decimal
		Big      big.Int
		Bigs     []*big.Int
		Ratio    *big.Float
		Addr     netip.Addr
		ID       uuid.UUID
		Nested   []map[string][]bool
		Optional *[]string
		ByCell   map[cell]decimal
		ByAddr   map[netip.Addr]struct{}
		ByTime   map[time.Time]uint8
		ByID     map[uuid.UUID]*cell
		ByPair   map[[2]uint16]float64
		ByNumber map[uint64][]byte
	}

	everyKey struct {
		N    uint64
		At   time.Time
		Addr netip.Addr
		ID   uuid.UUID
		Pair [2]uint32
	}
)

// anyBits favours the ends of each width.
func anyBits(rng *rand.Rand) uint64 {
	if rng.IntN(2) == 0 {
		return rng.Uint64()
	}
	return (1 << rng.IntN(65)) - rng.Uint64N(3)
}

// randomize fills a zero value. Slices and maps are often nil, and often empty. A stored
// sample has its values, so what it draws for everyType and everyKey must not change.
func randomize(rng *rand.Rand, v reflect.Value) {
	if v.CanInterface() && randomizeOpaque(rng, v.Addr().Interface()) {
		return
	}
	n := rng.IntN(5) - 1
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(n > 1)
	case reflect.String:
		v.SetString(strings.Repeat("é\xff,", n+1))
	case reflect.Float32, reflect.Float64:
		v.SetFloat(rng.NormFloat64())
	case reflect.Struct:
		for _, field := range v.Fields() {
			randomize(rng, field)
		}
	case reflect.Pointer:
		if n > 0 {
			v.Set(reflect.New(v.Type().Elem()))
			randomize(rng, v.Elem())
		}
	case reflect.Slice, reflect.Array:
		if v.Kind() == reflect.Slice && n >= 0 {
			v.Set(reflect.MakeSlice(v.Type(), n, n))
		}
		for i := range v.Len() {
			randomize(rng, v.Index(i))
		}
	case reflect.Map:
		if n >= 0 {
			v.Set(reflect.MakeMap(v.Type()))
		}
		for range n {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			randomize(rng, key)
			randomize(rng, value)
			v.SetMapIndex(key, value)
		}
	default:
		v.Set(reflect.ValueOf(anyBits(rng)).Convert(v.Type()))
	}
}

func randomizeOpaque(rng *rand.Rand, pointer any) bool {
	switch v := pointer.(type) {
	case *time.Time:
		*v = time.Unix(rng.Int64N(1<<40)-1<<39, rng.Int64N(1e9)/[]int64{1, 1e6}[rng.IntN(2)]*[]int64{1, 1000}[rng.IntN(2)]).UTC()
	case *decimal:
		*v = decimal{rng.Int64N(100) * 10, rng.Int64N(4)}
	case *big.Int:
		v.Lsh(big.NewInt(int64(anyBits(rng))), rng.UintN(100))
	case *big.Float:
		v.SetPrec(200).Quo(big.NewFloat(rng.Float64()), big.NewFloat(3))
	case *netip.Addr:
		*v = []netip.Addr{{}, netip.AddrFrom4([4]byte{10, 3: byte(rng.Int())}), netip.MustParseAddr("fe80::1%eth0")}[rng.IntN(3)]
	default:
		return false
	}
	return true
}

func random[T any](rng *rand.Rand) (v T) {
	randomize(rng, reflect.ValueOf(&v).Elem())
	return v
}

// exactly tells nil from empty, and 1.50 from 1.5.
var exactly = cmp.Options{
	cmp.AllowUnexported(everyType{}, decimal{}),
	cmp.Comparer(func(a, b netip.Addr) bool { return a == b }),
	cmp.Comparer(func(a, b big.Int) bool { return a.Cmp(&b) == 0 }),
	cmp.Comparer(func(a, b big.Float) bool { return a.Cmp(&b) == 0 && a.Prec() == b.Prec() }),
}

func (r *rig) repartition(partitions int) {
	r.t.Helper()
	r.close()
	opts := &admin.RepartitionOptions{}
	opts.Apply, opts.Engine = true, r.opts.Engine
	must(admin.Repartition(r.t.Context(), r.fsys, partitions, opts))
	r.opts.Partitions = partitions
}

// verify has the command's checks go over every row.
func (r *rig) verify() {
	r.t.Helper()
	r.close()
	if report := must(admin.Verify(r.t.Context(), r.fsys, nil)); len(report.Findings) > 0 {
		r.t.Errorf("verify finds %+v", report.Findings)
	}
}

// dumped returns the keys and values of a variable of operator 0, as the command prints them.
func (r *rig) dumped(variable string) (rows []string) {
	r.t.Helper()
	var out bytes.Buffer
	opts := &admin.DumpOptions{}
	opts.Operator, opts.Variable = new(0), variable
	check(r.t, admin.Dump(r.t.Context(), r.fsys, &out, opts))
	for line := range strings.Lines(out.String()) {
		var row struct{ Key, Value json.RawMessage }
		check(r.t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, string(row.Key)+" "+string(row.Value))
	}
	slices.Sort(rows)
	return rows
}

func TestRandomValuesComeBack(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		op, ttl := typed.NewOperator[everyKey](0, nil), &typed.VariableOptions{TTL: time.Hour}
		value, list := typed.NewValue[everyType](op, "v", nil), typed.NewList[everyType](op, "l", ttl)
		dict, timers := typed.NewMap[everyKey, everyType](op, "m", ttl), typed.NewProcessingTimers(op)
		rng, want := rand.New(rand.NewPCG(1, 2)), map[everyKey]everyType{}
		for range testenv.ByTier(50, 200, 5000) {
			want[random[everyKey](rng)] = random[everyType](rng)
		}

		check(t, r.open(op))
		batch := r.begin()
		state := must(op.Begin(t.Context(), batch))
		for k, v := range want {
			key := must(state.Key(t.Context(), k))
			check(t, errors.Join(value.Set(key, v), list.Append(key, v), dict.Set(key, k, v), timers.Set(key, time.Unix(0, 1))))
		}
		check(t, batch.Commit(t.Context()))
		r.repartition(5)
		if rows := r.dumped("m"); len(rows) != len(want) {
			t.Errorf("%d rows are dumped, of %d", len(rows), len(want))
		}

		check(t, r.open(op))
		batch = r.begin()
		check(t, timers.Fire(t.Context(), must(op.Begin(t.Context(), batch)), func(key *typed.Key[everyKey], _ time.Time) error {
			v, _, err := value.Get(key)
			got := append(must(list.Get(key)), v)
			for entry, err := range dict.All(key) {
				check(t, err)
				if entry.Key == key.Value() {
					got = append(got, entry.Value)
				}
			}
			if diff := cmp.Diff(slices.Repeat([]everyType{want[key.Value()]}, 3), got, exactly); diff != "" {
				t.Fatalf("%+v (-want +got):\n%s", key.Value(), diff)
			}
			delete(want, key.Value())
			return err
		}))
		if len(want) > 0 {
			t.Errorf("%d keys did not come back", len(want))
		}
		check(t, batch.Commit(t.Context()))
		r.verify()
	})
}

func TestDumpShowsGoTypes(t *testing.T) {
	type shown struct {
		Max   uint64
		At    time.Time
		Whole time.Time
		Price decimal
		Big   *big.Int
		Addr  netip.Addr
		IPs   []net.IP
		ByID  map[uuid.UUID][2]uint8
		ByDay map[time.Time]bool
	}
	r, op := newRig(t), typed.NewOperator[string](0, nil)
	v := typed.NewValue[shown](op, "v", nil)
	check(t, r.open(op))
	r.inBatch(op, func(_ *state, k *key) {
		check(t, v.Set(k, shown{
			math.MaxUint64, time.Unix(-1, 7), time.Unix(0, 0), decimal{150, 2}, new(big.Int).Lsh(big.NewInt(-1), 70), netip.MustParseAddr("::1"),
			[]net.IP{net.IPv4(10, 0, 0, 1), net.ParseIP("fe80::1")}, map[uuid.UUID][2]uint8{{15: 1}: {}}, map[time.Time]bool{time.Unix(1, 1): true},
		}))
	})
	want := `{"value":"k"} {"max":18446744073709551615,"at":"1969-12-31T23:59:59.000000007Z","whole":"1970-01-01T00:00:00.000000Z",` +
		`"price":"1.5","big":"-1180591620717411303424","addr":"::1","ips":["10.0.0.1","fe80:0:0:0:0:0:0:1"],` +
		`"byID":{"00000000-0000-0000-0000-000000000001":"AAA="},"byDay":{"1970-01-01T00:00:01.000000001Z":true}}`
	if diff := cmp.Diff([]string{want}, r.dumped("v")); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTimesCloseTogetherAreOtherKeys(t *testing.T) {
	r, op := newRig(t), typed.NewOperator[string](0, nil)
	m := typed.NewMap[time.Time, time.Time](op, "m", nil)
	check(t, r.open(op))
	r.inBatch(op, func(_ *state, k *key) {
		for i := range 5 {
			at := time.Unix(5, int64(100*i))
			check(t, m.Set(k, at, at))
			if got, _, err := m.Get(k, at.In(time.FixedZone("", 3600))); err != nil || !got.Equal(at) {
				t.Errorf("%v came back as %v, %v", at, got, err)
			}
		}
	})
	if got := r.rowCounts()["m"]; got != 5 {
		t.Errorf("five keys became %d", got)
	}
}

func TestProgramsBringCodecs(t *testing.T) {
	type tree struct{ Children []tree }
	type holder struct {
		Timeout *durationpb.Duration
		Bags    []*structpb.Struct
		Tree    tree
		Link    *url.URL
	}
	protobuf := sparkrow.CustomBinary("protobuf", proto.MarshalOptions{Deterministic: true}.Marshal, proto.Unmarshal)
	trees := sparkrow.CustomText("tree", func(v *tree) ([]byte, error) { return json.Marshal(v) }, func(b []byte, v *tree) error { return json.Unmarshal(b, v) })
	declare := func(codecs ...sparkrow.Custom) (*operator, *typed.Map[string, *durationpb.Duration, holder]) {
		op := typed.NewOperator[string](0, &typed.OperatorOptions{Codecs: []sparkrow.Custom{protobuf}})
		return op, typed.NewMap[*durationpb.Duration, holder](op, "m", &typed.VariableOptions{Codecs: codecs})
	}
	want := holder{nil, []*structpb.Struct{must(structpb.NewStruct(map[string]any{"a": 1, "b": "c"})), {}}, tree{[]tree{{}}}, must(url.Parse("s3://me@logs/x"))}
	r := newRig(t)
	op, m := declare(trees)
	check(t, r.open(op))
	r.inBatch(op, func(_ *state, k *key) {
		check(t, m.Set(k, durationpb.New(time.Second), want))
		got, _, err := m.Get(k, durationpb.New(time.Second))
		sameURL := cmp.Comparer(func(a, b *url.URL) bool { return a.String() == b.String() })
		if diff := cmp.Diff(want, got, cmp.Comparer(proto.Equal), sameURL); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	})
	if got := r.dumped("m")[0]; !strings.Contains(got, `"tree":"{\"Children\":[{\"Children\":null}]}"`) {
		t.Errorf("the dump has %s", got)
	}

	errBroken := errors.New("broken")
	broken := func(name string) sparkrow.Custom {
		return sparkrow.CustomText(name, func(*tree) ([]byte, error) { return nil, errBroken }, func([]byte, *tree) error { return errBroken })
	}
	op, _ = declare(broken("other"))
	wantText(t, r.open(op), sparkrow.ErrIncompatible, `field "tree"`, `CustomText("tree"`)
	op, m = declare(broken("tree"))
	check(t, r.open(op))
	r.inBatch(op, func(_ *state, k *key) {
		_, _, err := m.Get(k, durationpb.New(time.Second))
		wantText(t, err, errBroken, `entry "seconds:1" of variable "m", key "k"`, `field "tree"`)
		wantText(t, m.Set(k, nil, want), errBroken, `variable "m", key "k"`, `field "tree"`)
	})
}

func wantText(t *testing.T, err, want error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("the error is %v, want %v with %q", err, want, mentions)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error lacks %s:\n%v", text, err)
		}
	}
}

func TestEveryRefusedFieldIsReported(t *testing.T) {
	type stamped struct { // whose MarshalText would keep only the time
		time.Time
		Amount int64
		cache  int
	}
	type card struct {
		Number string `json:"-"`
		CVV    string `json:"-" spark:"-"`
		Token  string `json:"-" spark:"token"`
		Inner  struct{ Done chan int }
		ByRef  map[*int]bool
		Event  *durationpb.Duration
		Last   stamped
	}
	_ = stamped{}.cache
	op := typed.NewOperator[string](0, nil)
	typed.NewValue[card](op, "card", nil)
	typed.NewList[func()](op, "calls", nil)
	_, err := op.Store()
	wantText(t, err, vfs.ErrInvalid, `"Number": it is tagged`, `spark:"number"`, `"Inner": field "Done"`, `"ByRef"`, `"Event"`, "proto.Unmarshal", `["cache"]`, `"calls"`)
	if text := err.Error(); strings.Contains(text, "CVV") || strings.Contains(text, "Token") {
		t.Errorf("a field that says what it means is refused:\n%v", err)
	}
}

// The commit that a repartition writes lists the operators in another order than the program did.
func TestOperatorsKeepTheirOwnStateAcrossARepartition(t *testing.T) {
	r, ops := newRig(t), []*operator{typed.NewOperator[string](7, nil), typed.NewOperator[string](1, nil)}
	values := []*typed.Value[string, int]{typed.NewValue[int](ops[0], "v", nil), typed.NewValue[int](ops[1], "v", nil)}
	for run := range 2 {
		r.cp = must(checkpoint.Open(t.Context(), r.fsys, []checkpoint.Store{must(ops[0].Store()), must(ops[1].Store())}, &r.opts))
		for i, op := range ops {
			r.inBatch(op, func(_ *state, k *key) {
				if got, _, err := values[i].Get(k); err != nil || got != run*(i+1) {
					t.Errorf("run %d: operator %d has %d, %v", run, i, got, err)
				}
				check(t, values[i].Set(k, i+1))
			})
		}
		r.repartition(4 + run)
	}
}

func TestEmbeddedMethodsDoNotStandForTheStruct(t *testing.T) {
	type retry struct {
		*durationpb.Duration
		Tries int
	}
	type wrapped struct{ retry }
	type bare struct{ *durationpb.Duration }
	protobuf := sparkrow.CustomBinary("protobuf", proto.MarshalOptions{Deterministic: true}.Marshal, proto.Unmarshal)
	r, op := newRig(t), typed.NewOperator[string](0, &typed.OperatorOptions{Codecs: []sparkrow.Custom{protobuf}})
	retries, timeout := typed.NewValue[wrapped](op, "retries", nil), typed.NewValue[bare](op, "timeout", nil)
	check(t, r.open(op))
	r.inBatch(op, func(_ *state, k *key) {
		check(t, retries.Set(k, wrapped{retry{durationpb.New(time.Second), 3}}))
		check(t, timeout.Set(k, bare{durationpb.New(time.Minute)}))
		got := found(retries.Get(k))
		wantEqual(t, []int64{1, 3, 60}, []int64{got.Seconds, int64(got.Tries), found(timeout.Get(k)).Seconds})
	})

	type money struct {
		big.Int
		currency string //nolint:unused // it is there to be refused
	}
	type price struct{ money }
	typed.NewValue[price](op, "price", nil)
	_, err := op.Store()
	wantText(t, err, errors.ErrUnsupported, `unexported fields ["currency"]`)
}

func TestDumpOffersNoIndexOfTimers(t *testing.T) {
	onEachEngine(t, func(t *testing.T, r *rig) {
		op := typed.NewOperator[string](0, nil)
		timers := typed.NewEventTimers(op)
		check(t, r.open(op))
		r.inBatch(op, func(_ *state, k *key) { check(t, timers.Set(k, time.Unix(1, 1))) })
		err := admin.Dump(t.Context(), r.fsys, io.Discard, nil)
		if !errors.Is(err, admin.ErrAmbiguous) || !strings.Contains(err.Error(), "_keyToInstant") || strings.Contains(err.Error(), "ToKey") {
			t.Errorf("Dump = %v", err)
		}
	})
}
