package stateengine_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// A hotStore is an open transaction on the best engine of this build.
type hotStore struct {
	*stateengine.Txn
	tb         testing.TB
	db         *stateengine.DB
	ref        stateengine.Ref
	key, value []byte
}

func openHotStore(tb testing.TB, fsys *vfs.FS, from stateengine.Ref) *hotStore {
	opts := stateengine.Options{SnapshotEvery: 1 << 30}
	if opts.WorkDir = tb.TempDir(); rocksdb.Available() {
		opts.Engine = rocksdb.Engine()
	}
	db, err := stateengine.Open(fsys, &opts)
	must(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	s := &hotStore{tb: tb, db: db, ref: from, key: make([]byte, 16), value: make([]byte, 100)}
	s.Txn, err = db.Begin(tb.Context(), from)
	must(tb, err)
	return s
}

func newHotStore(tb testing.TB, fsys *vfs.FS, rowChecksums bool, rows int) *hotStore {
	s := openHotStore(tb, fsys, stateengine.Empty(stateengine.StoreID{}, &stateengine.Format{RowChecksums: rowChecksums}))
	s.put(0, rows)
	s.commit()
	return s
}

func (s *hotStore) keyOf(i int) []byte {
	binary.BigEndian.PutUint64(s.key, uint64(i)*0x9E3779B97F4A7C15)
	return s.key
}

func (s *hotStore) put(from, n int) {
	for i := from; i < from+n; i++ {
		copy(s.value, s.keyOf(i))
		if err := s.Put(s.key, s.value); err != nil {
			s.tb.Fatal(err)
		}
	}
}

func (s *hotStore) get(from, n int) {
	for i := from; i < from+n; i++ {
		if _, found, err := s.Get(s.keyOf(i)); !found {
			s.tb.Fatalf("row %d is not found: %v", i, err)
		}
	}
}

func (s *hotStore) scan() {
	for _, err := range s.Scan() {
		if err != nil {
			s.tb.Fatal(err)
		}
	}
}

func (s *hotStore) commit() {
	var err error
	s.ref, err = s.Commit(s.tb.Context())
	must(s.tb, err)
	s.Txn, err = s.db.Begin(s.tb.Context(), s.ref)
	must(s.tb, err)
}

func TestAllocationsOfHotPaths(t *testing.T) {
	testenv.NeedSteadyPools(t)
	const rows = 5000
	for _, rowChecksums := range []bool{false, true} {
		s := newHotStore(t, mem.New(nil), rowChecksums, rows)
		for _, path := range []struct {
			what string
			call func()
			most float64
		}{
			{"5000 gets, each of which returns a copy", func() { s.get(0, rows) }, rows},
			{"a scan of 5000 rows", s.scan, 20},
			{"5000 puts", func() { s.put(0, rows) }, 5},
			{"a commit of 100 rows", func() { s.put(0, 100); s.commit() }, 90},
			{"a commit of 5000 rows", func() { s.put(0, rows); s.commit() }, 100},
		} {
			if got := testing.AllocsPerRun(5, path.call); got > path.most {
				t.Errorf("%s, row checksums %t: %v allocations, want at most %v", path.what, rowChecksums, got, path.most)
			}
		}
	}
}

func TestRequestsOfACommit(t *testing.T) {
	var mu sync.Mutex
	var got []string
	fsys := mem.New(nil).Observe(func(r vfs.Request) {
		mu.Lock()
		defer mu.Unlock()
		got = append(got, string(r.Op))
	})
	s := newHotStore(t, fsys, false, 100)
	got = nil
	s.get(0, 100)
	s.put(0, 100)
	s.commit()
	slices.Sort(got)
	// The changelog, its sidecar, and the look for a checksum that Hadoop left.
	if want := []string{"create", "create", "open"}; !slices.Equal(got, want) {
		t.Errorf("requests = %q, want %q", got, want)
	}
}

// The counts lie either side of those at which a lookup is shared between cores.
func TestMultiGetOfManyKeysBeneathTheBuffer(t *testing.T) {
	onBothEngines(t, func(t *testing.T, f *fixture) {
		rows := contents{}
		for i := 0; i < 6000; i += 2 {
			rows[fmt.Sprint("key", i)] = fmt.Sprint(i)
		}
		p := f.start()
		ref := p.commit(p.commit(stateengine.Ref{}, rows), nil)
		p.maintain()
		txn, from := f.start().begin(ref), 0
		for _, n := range []int{1, 255, 256, 257, 513, 4100} {
			keys := make([][]byte, n)
			for i := range keys {
				keys[i] = fmt.Append(nil, "key", from+i)
			}
			got, err := txn.MultiGet(keys)
			must(t, err)
			for i, key := range keys {
				if want, found := rows[string(key)]; got[i].Found != found || !bytes.Equal(got[i].Value, []byte(want)) {
					t.Fatalf("%s, among %d keys: got %+v, want %q", key, n, got[i], want)
				}
			}
			from += n
		}
	})
}

// RocksDB is opened for a load with its compactions off.
func TestALoadedStoreIsCompacted(t *testing.T) {
	f := onRocksDB(t)
	refs := f.start().grow(nil, 3)
	f.opts.WorkDir = t.TempDir()
	f.start().begin(refs[3])
	var newest []byte
	must(t, filepath.WalkDir(f.opts.WorkDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasPrefix(entry.Name(), "OPTIONS-") {
			newest, err = os.ReadFile(path)
		}
		return err
	}))
	if want := "disable_auto_compactions=false"; !bytes.Contains(newest, []byte(want)) {
		t.Errorf("RocksDB's newest options lack %s", want)
	}
}

func BenchmarkStore(b *testing.B) {
	const rows = 100_000
	for _, rowChecksums := range []bool{false, true} {
		fsys := mem.New(nil)
		s := newHotStore(b, fsys, rowChecksums, rows)
		first := s.ref
		for _, path := range []struct {
			name string
			rows int
			call func(b *testing.B)
		}{
			{"get", rows, func(*testing.B) { s.get(0, rows) }},
			{"scan", rows, func(*testing.B) { s.scan() }},
			{"restore", rows, func(b *testing.B) { must(b, openHotStore(b, fsys, first).db.Close()) }},
			{"put and commit", rows, func(b *testing.B) { must(b, newHotStore(b, mem.New(nil), rowChecksums, rows).db.Close()) }},
			{"small commit", 100, func(*testing.B) { s.put(0, 100); s.commit() }},
		} {
			b.Run(fmt.Sprintf("%s/checksums=%t", path.name, rowChecksums), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					path.call(b)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*path.rows), "ns/row")
			})
		}
	}
}
