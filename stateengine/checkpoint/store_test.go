package checkpoint_test

import (
	"slices"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/format/schemafile"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/vfs"
)

func schemaOf[T any](t *testing.T) sparkrow.Schema {
	codec, err := sparkrow.NewCodec[T]()
	must(t, err)
	return codec.Schema()
}

func rowsOf[K, V any](t *testing.T) checkpoint.Schema {
	return checkpoint.Schema{Key: schemaOf[K](t), Value: schemaOf[V](t)}
}

// idle commits a batch with no change, as the tests' program has no schema.
func (w *writer) idle() {
	w.t.Helper()
	must(w.t, w.begun().Commit(w.t.Context()))
}

func (w *writer) begun() *checkpoint.Batch {
	w.t.Helper()
	batch, err := w.Begin(w.t.Context(), nextNumber)
	must(w.t, err)
	return batch
}

type (
	user  struct{ Region, Name string }
	total struct{ Count int64 }
	grown struct {
		Count int64
		Note  *string
	}
)

func declared(t *testing.T, disk *vfs.FS, stores ...checkpoint.Store) *writer {
	t.Helper()
	w, err := tryOpen(t, disk, stores, small())
	must(t, err)
	return w
}

func TestIncompatibleDeclarationIsRefused(t *testing.T) {
	disk, first := mem.New(nil), rowsOf[user, total](t)
	declared(t, disk, checkpoint.Store{Schema: first}).idle()
	byRegion := first
	byRegion.PartitionBy = []int{0}
	for mention, store := range map[string]checkpoint.Store{
		"count":         {Schema: rowsOf[user, struct{ Count int32 }](t)},
		"extra":         {Schema: rowsOf[user, struct{ Count, Extra int64 }](t)},
		"name":          {Schema: rowsOf[struct{ Region string }, total](t)},
		"opaque":        {},
		"PartitionBy":   {Schema: byRegion},
		"families":      {Schema: first, Families: map[string]checkpoint.Schema{}},
		"row checksums": {Schema: first, RowChecksums: true},
		"not declared":  {Schema: first, Name: "renamed"},
	} {
		_, err := tryOpen(t, disk, []checkpoint.Store{store}, small())
		wantError(t, err, sparkrow.ErrIncompatible, mention, `store "default" of operator 0`)
	}
}

func TestSenselessDeclarationIsRefused(t *testing.T) {
	for _, stores := range [][]checkpoint.Store{
		{{}, {Name: "default"}},
		{{Operator: -1}},
		{{Name: "a/b"}},
		{{Schema: checkpoint.Schema{PartitionBy: []int{0}}}},
		{{Schema: checkpoint.Schema{Key: schemaOf[user](t), PrefixFields: 3}}},
		{{Families: map[string]checkpoint.Schema{"default": {}}}},
		{{Families: map[string]checkpoint.Schema{"a": {}}, DropFamilies: []string{"a"}}},
	} {
		_, err := tryOpen(t, mem.New(nil), stores, nil)
		wantError(t, err, vfs.ErrInvalid)
	}
}

func TestGrownValueLeavesSparkTheFirstSchema(t *testing.T) {
	disk := mem.New(nil)
	declared := func(store checkpoint.Store) *writer {
		w, err := tryOpen(t, disk, []checkpoint.Store{store}, smallInSparks())
		must(t, err)
		return w
	}
	declared(checkpoint.Store{Schema: rowsOf[user, grown](t)}).prepared() // which never commits
	declared(checkpoint.Store{Schema: rowsOf[user, total](t)}).idle()
	declared(checkpoint.Store{Schema: rowsOf[user, grown](t)}).idle()

	data, err := disk.ReadFile(t.Context(), "state/0/0/_metadata/schema")
	must(t, err)
	if file, err := schemafile.ParseWithin(data, limit.Defaults()); err != nil || !file.Families[0].Value.Equal(schemaOf[total](t)) {
		t.Errorf("Spark's schema file = %+v, %v", file, err)
	}
	_, err = tryOpen(t, disk, []checkpoint.Store{{Schema: rowsOf[user, total](t)}}, small())
	wantError(t, err, sparkrow.ErrIncompatible, "note")
}

func TestStoresAndFamiliesComeAndFamiliesGo(t *testing.T) {
	disk, added := mem.New(nil), stateengine.StoreID{Operator: 1, Partition: 1, Name: "added"}
	store := func(drop []string, names ...string) checkpoint.Store {
		s := checkpoint.Store{Operator: added.Operator, Name: added.Name, Families: map[string]checkpoint.Schema{}, DropFamilies: drop}
		for _, name := range names {
			s.Families[name] = checkpoint.Schema{}
		}
		return s
	}
	wantFamilies := func(w *writer, want ...string) {
		t.Helper()
		view, err := w.View(t.Context(), added)
		must(t, err)
		defer view.Close()
		if got := view.Families(); !slices.Equal(got, want) {
			t.Fatalf("families = %q, want %q", got, want)
		}
	}
	open(t, disk, small()).run(4)
	wantFamilies(declared(t, disk, store(nil, "a"), oneStore[0]).run(1), "a", "default")
	wantFamilies(declared(t, disk, oneStore[0], store(nil, "a", "b")).run(9), "a", "b", "default")

	_, err := tryOpen(t, disk, []checkpoint.Store{oneStore[0], store(nil, "b")}, small())
	wantError(t, err, sparkrow.ErrIncompatible, `"a"`, "DropFamilies")
	wantFamilies(declared(t, disk, oneStore[0], store([]string{"a"}, "b")).run(2), "b", "default")
	wantFamilies(declared(t, disk, oneStore[0], store(nil, "b")).run(1), "b", "default")
	checkLatest(t, disk, 17)
}

func TestOperatorIsLeftAloneAndThenDropped(t *testing.T) {
	disk, added := mem.New(nil), checkpoint.Store{Operator: 1, Schema: checkpoint.Schema{SelfPlaced: true}}
	id := stateengine.StoreID{Operator: added.Operator}
	wantRow := func(w *writer, want bool) {
		t.Helper()
		view, err := w.View(t.Context(), id)
		must(t, err)
		defer view.Close()
		if _, found, err := view.Get([]byte("k")); err != nil || found != want {
			t.Fatalf("found = %t, %v; want %t", found, err, want)
		}
	}
	open(t, disk, small()).run(1)
	batch := declared(t, disk, oneStore[0], added).prepared()
	txn, err := batch.Txn(t.Context(), id)
	must(t, err)
	must(t, txn.Put([]byte("k"), []byte("v")))
	must(t, batch.Commit(t.Context()))

	rolledBack := open(t, disk, small()).run(2)
	wantRow(rolledBack, true)
	_, err = rolledBack.begun().Txn(t.Context(), id)
	wantError(t, err, vfs.ErrInvalid, "operator 1 is not among")

	opts := small()
	opts.DropOperators = []int{added.Operator}
	_, err = tryOpen(t, disk, []checkpoint.Store{oneStore[0], added}, opts)
	wantError(t, err, vfs.ErrInvalid, "DropOperators")
	wantRow(open(t, disk, opts).run(2), false)
	wantRow(declared(t, disk, oneStore[0], added).run(1), false)
	checkLatest(t, disk, 7)
}
