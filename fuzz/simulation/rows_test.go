package simulation

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

const keys = 12

func familiesOf(id stateengine.StoreID) []string { return []string{"", extraFamily}[:1+id.Operator] }

// compare reads a family by scan and by lookup. A wrong row fails the run, even
// if an error follows it.
func (w *world) compare(where, family string, got *stateengine.Rows, want rows) error {
	var seen []string
	for row, err := range got.Scan() {
		if err != nil {
			return err
		}
		name := family + "/" + string(row.Key)
		if value, ok := want[name]; !ok || value != string(row.Value) {
			w.failf("wrong row: %s has %s = %.60q, want %.60q (present: %t)", where, name, row.Value, value, ok)
		}
		seen = append(seen, name)
	}
	wanted := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(name string) bool { return !strings.HasPrefix(name, family+"/") })
	if !slices.Equal(seen, wanted) {
		w.failf("wrong rows: %s has %q, want %q", where, seen, wanted)
	}
	for i := 0; i < keys; i += 3 {
		value, found, err := got.Get([]byte(key(i)))
		if err != nil {
			return err
		}
		if wanted, ok := want[family+"/"+key(i)]; found != ok || string(value) != wanted {
			w.failf("wrong row: %s gives %s/%s = %.60q (%t), want %.60q (%t)", where, family, key(i), value, found, wanted, ok)
		}
	}
	return nil
}

func key(i int) string { return fmt.Sprintf("k%02d", i) }

func (w *world) partitionOf(key string, partitions int) int {
	partition, err := checkpoint.Schema{}.Partition([]byte(key), partitions)
	w.must(err)
	return partition
}

func (w *world) compareView(ctx context.Context, fsys *vfs.FS, ref stateengine.Ref, opts *stateengine.ViewOptions, want rows) error {
	view, err := stateengine.OpenView(ctx, fsys, ref, opts)
	if err != nil {
		return err
	}
	defer view.Close()
	for _, name := range familiesOf(ref.Store) {
		family := &view.Rows
		if name != "" {
			if family, err = view.OpenFamily(name); err != nil {
				return err
			}
		}
		if err := w.compare(fmt.Sprintf("a view of version %d of %s", ref.Version, ref.Store), name, family, want); err != nil {
			return err
		}
	}
	return nil
}

// change checks that a transaction starts from the right rows, and makes random
// changes. No two calls write the same value, so a losing attempt's would show.
func (w *world) change(txn *stateengine.Txn, id stateengine.StoreID, partitions int, from rows, dice *rand.Rand) (_ rows, err error) {
	var own []int
	for i := range keys {
		if w.partitionOf(key(i), partitions) == id.Partition {
			own = append(own, i)
		}
	}
	next := rows{}
	maps.Copy(next, from)
	if err := w.prefetchSome(txn, dice); err != nil {
		return nil, err
	}
	for _, name := range familiesOf(id) {
		family := &txn.Family
		if name != "" {
			if family, err = txn.OpenFamily(name); err != nil {
				return nil, err
			}
		}
		if err := w.compare("a transaction on "+id.String(), name, &family.Rows, next); err != nil {
			return nil, err
		}
		for range min(len(own), 1+dice.IntN(4)) {
			if err := w.changeRow(family, name+"/", oneOf(dice, own...), next, dice); err != nil {
				return nil, err
			}
		}
	}
	return next, w.addBallast(txn, id, partitions, next)
}

func (w *world) changeRow(family *stateengine.Family, prefix string, i int, model rows, dice *rand.Rand) error {
	value := fmt.Sprintf("%08x", dice.Uint32())
	name := prefix + key(i)
	switch old, present := model[name]; dice.IntN(8) {
	case 0:
		delete(model, name)
		return family.Delete([]byte(key(i)))
	case 1:
		delete(model, name)
		delete(model, prefix+key(i+1))
		return family.DeleteRange([]byte(key(i)), []byte(key(i+2)))
	case 2, 3, 4: // a merge shows a changelog that was applied twice
		if model[name] = value; present {
			model[name] = old + "," + value
		}
		return family.Merge([]byte(key(i)), []byte(value))
	}
	if w.tightMemory {
		value = strings.Repeat(value, dice.IntN(2000))
	}
	model[name] = value
	return family.Put([]byte(key(i)), []byte(value))
}
