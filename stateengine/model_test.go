package stateengine_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// TestModel runs random operations, aborts, failed commits, reloads, branches,
// retention and engine swaps against plain maps. One seed replays with
// -run 'TestModel/seed=N$'.
func TestModel(t *testing.T) {
	seeds := uint64(48)
	if testing.Short() {
		seeds = 8
	}
	engines := []stateengine.Engine{{}}
	if rocksdb.Available() {
		engines = append(engines, rocksdb.Engine())
	}
	t.Run("on RocksDB too", func(t *testing.T) { needRocksDB(t) })
	for seed := range seeds {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			t.Parallel()
			m := &model{fixture: newFixture(t, engines[0], ""), rand: rand.New(rand.NewPCG(seed, 0)), engines: engines}
			m.run(&stateengine.Format{Families: seed%2 == 0, RowChecksums: seed%3 == 0})
		})
	}
}

// families is a store's expected rows, by family.
type families map[string]contents

func (fs families) clone() families {
	out := families{}
	for name, rows := range fs {
		out[name] = maps.Clone(rows)
	}
	return out
}

type version struct {
	ref  stateengine.Ref
	want families
}

type model struct {
	*fixture
	rand    *rand.Rand
	engines []stateengine.Engine
	process *process
	history []version // the committed chain, from the oldest that must load
	settled int       // how many of those retention has been told of, so that no branch may leave them
}

func (m *model) chance(oneIn int) bool { return m.rand.IntN(oneIn) == 0 }

func (m *model) restart() {
	if m.process != nil {
		must(m.t, m.process.Close())
	}
	m.opts.Engine = m.engines[m.rand.IntN(len(m.engines))]
	m.opts.TrackRows, m.opts.SnapshotEvery, m.opts.DisableRepair = m.chance(2), 1+m.rand.IntN(5), true
	m.opts.Budget = budget(m.t, []int64{64 << 10, 256 << 10, 64 << 20}[m.rand.IntN(3)])
	if m.opts.WorkDir == "" || m.chance(2) {
		m.opts.WorkDir = m.t.TempDir()
	}
	if m.process = m.start(); m.chance(2) {
		m.process.ResumeMaintenance()
	}
}

func (m *model) run(format *stateengine.Format) {
	ctx := m.t.Context()
	m.history, m.settled = []version{{stateengine.Empty(stateengine.StoreID{}, format), families{"default": {}}}}, 1
	m.restart()
	for range 80 {
		head := m.history[len(m.history)-1]
		switch m.rand.IntN(16) {
		case 0:
			m.restart()
		case 1:
			m.process.maintain()
		case 2:
			must(m.t, m.process.Unload(ctx, stateengine.StoreID{}))
		case 3:
			m.history = m.history[:max(m.settled, len(m.history)-2)]
		case 4:
			m.checkView(m.history[m.rand.IntN(len(m.history))])
		case 5:
			m.retain()
		case 6:
			ref, err := m.process.CommitUnchanged(ctx, head.ref)
			must(m.t, err)
			m.history = append(m.history, version{ref, head.want})
		case 7:
			must(m.t, m.process.Preload(ctx, m.history[m.rand.IntN(len(m.history))].ref))
		default:
			m.transact(head, format.Families)
		}
	}
	m.restart()
	for _, v := range m.history {
		txn := m.process.begin(v.ref)
		m.checkTxn(txn, v.want)
		txn.Abort()
	}
}

func (m *model) retain() {
	if len(m.history) < 2 {
		return
	}
	m.history = m.history[max(0, len(m.history)-1-m.rand.IntN(6)):]
	m.settled = len(m.history)
	must(m.t, m.process.Retain(stateengine.Retention{Head: m.history[m.settled-1].ref, Oldest: m.history[0].ref.Version}))
	m.process.maintain()
}

func (m *model) key() string {
	switch n := m.rand.IntN(300); {
	case n == 0:
		return ""
	case n < 10:
		return strings.Repeat("\xff", n)
	case n < 20:
		return "a" + strings.Repeat("\x00", n-10)
	case n < 100:
		return fmt.Sprintf("a long and common prefix %d", n)
	default:
		return fmt.Sprint(n)
	}
}

func (m *model) value() string {
	size := []int{0, 1, 10, 100, 3000}[m.rand.IntN(5)]
	return strings.Repeat(string(rune('+'+m.rand.IntN(3))), size) // the second is Merge's comma
}

func (m *model) transact(from version, hasFamilies bool) {
	txn, want := m.process.begin(from.ref), from.want.clone()
	defer txn.Abort()
	for range m.rand.IntN([]int{3, 40, 400}[m.rand.IntN(3)]) {
		name := "default"
		if hasFamilies && m.chance(2) {
			name = fmt.Sprint("family", m.rand.IntN(3))
		}
		family, err := openOrCreate(txn, name)
		must(m.t, err)
		if want[name] == nil {
			want[name] = contents{}
		}
		if name != "default" && m.chance(200) {
			must(m.t, txn.DropFamily(name))
			delete(want, name)
		} else {
			m.operate(family, want[name])
		}
	}
	if m.chance(3) {
		m.checkTxn(txn, want)
	}
	switch m.rand.IntN(8) {
	case 0:
	case 1:
		m.process.faults.Add(faultfs.Fail(faultfs.Create, "*.changelog").Times(1))
		_, err := txn.Commit(m.t.Context())
		wantError(m.t, err, faultfs.ErrInjected)
	default:
		m.history = append(m.history, version{m.process.finish(txn), want})
	}
}

func (m *model) operate(family *stateengine.Family, want contents) {
	key, value := m.key(), m.value()
	switch m.rand.IntN(20) {
	case 0, 1:
		must(m.t, family.Delete([]byte(key)))
		delete(want, key)
	case 2, 3, 4:
		must(m.t, family.Merge([]byte(key), []byte(value)))
		if old, ok := want[key]; ok {
			value = old + "," + value
		}
		want[key] = value
	case 5:
		end := key + "5"
		must(m.t, family.DeleteRange([]byte(key), []byte(end)))
		maps.DeleteFunc(want, func(k, _ string) bool { return k >= key && k < end })
	case 6:
		m.scanWhileWriting(family, want)
	case 7, 8, 9, 10:
		m.checkReads(&family.Rows, want)
	default:
		must(m.t, family.Put([]byte(key), []byte(value)))
		want[key] = value
	}
}

// scanWhileWriting checks that a scan sees the rows as they were when it began.
func (m *model) scanWhileWriting(family *stateengine.Family, want contents) {
	start, end := m.key(), m.key()
	scan, inRange := family.ScanRange([]byte(start), []byte(end)), func(k string) bool { return k >= start && k < end }
	if m.chance(2) {
		start = start[:min(len(start), 1+m.rand.IntN(2))]
		scan, inRange = family.ScanPrefix([]byte(start)), func(k string) bool { return strings.HasPrefix(k, start) }
	}
	before := maps.Clone(want)
	left := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(k string) bool { return !inRange(k) })
	for row, err := range scan {
		must(m.t, err)
		if len(left) == 0 || string(row.Key) != left[0] || string(row.Value) != before[left[0]] {
			m.t.Fatalf("the scan from %q gave %q = %.40q, want the first of %q", start, row.Key, row.Value, left)
		}
		if left = left[1:]; m.chance(50) {
			return
		} else if m.chance(4) {
			key, value := m.key(), m.value()
			must(m.t, family.Put([]byte(key), []byte(value)))
			want[key] = value
		}
	}
	if len(left) > 0 {
		m.t.Fatalf("the scan from %q missed %q", start, left)
	}
}

func (m *model) checkReads(rows *stateengine.Rows, want contents) {
	keys := [][]byte{[]byte(m.key()), []byte(m.key()), []byte(m.key())}
	lookups, err := rows.MultiGet(append(keys[1:], keys[1]))
	must(m.t, err)
	var first stateengine.Lookup
	first.Value, first.Found, err = rows.Get(keys[0])
	must(m.t, err)
	for i, got := range append([]stateengine.Lookup{first}, lookups[:2]...) {
		if value, ok := want[string(keys[i])]; got.Found != ok || string(got.Value) != value {
			m.t.Fatalf("%q = %.40q, %t; want %.40q, %t", keys[i], got.Value, got.Found, value, ok)
		}
		clear(got.Value) // it is ours, so this must change nothing
	}
}

func (m *model) checkTxn(txn *stateengine.Txn, want families) {
	total := m.checkFamilies(txn.Families(), want, func(name string) (*stateengine.Rows, error) {
		family, err := txn.OpenFamily(name)
		must(m.t, err)
		return &family.Rows, nil
	})
	if !m.opts.TrackRows {
		return
	}
	if count, err := txn.Count(); err != nil || count != total {
		m.t.Fatalf("Count = %d, %v; want %d", count, err, total)
	}
}

func (m *model) checkView(v version) {
	view, err := stateengine.OpenView(m.t.Context(), m.disk, v.ref, &stateengine.ViewOptions{ReadOptions: m.opts.ReadOptions, Lazy: m.chance(2)})
	must(m.t, err)
	defer view.Close()
	m.checkFamilies(view.Families(), v.want, view.OpenFamily)
}

func (m *model) checkFamilies(names []string, want families, open func(string) (*stateengine.Rows, error)) (total int64) {
	if wantNames := slices.Sorted(maps.Keys(want)); !slices.Equal(names, wantNames) {
		m.t.Fatalf("families = %q, want %q", names, wantNames)
	}
	for _, name := range names {
		rows, err := open(name)
		must(m.t, err)
		wantRows(m.t, rows, want[name])
		m.checkReads(rows, want[name])
		total += int64(len(want[name]))
	}
	return total
}
