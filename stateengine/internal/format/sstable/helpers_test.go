package sstable

import (
	"bytes"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/limit"
)

// A snapshot is a database held in memory.
type snapshot struct {
	manifest []byte
	files    []FileMeta
	tables   map[string][]byte
}

type row struct{ Key, Value string }

func readFile(t testing.TB, dir fs.FS, name string) []byte {
	t.Helper()
	data, err := fs.ReadFile(dir, name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// loadManifest follows CURRENT, and leaves the tables to the caller.
func loadManifest(t testing.TB, dir fs.FS) *snapshot {
	t.Helper()
	s := &snapshot{manifest: readFile(t, dir, strings.TrimSpace(string(readFile(t, dir, "CURRENT")))), tables: map[string][]byte{}}
	m, err := ParseManifest(s.manifest)
	if err != nil {
		t.Fatal(err)
	}
	s.files = m.Files
	return s
}

func load(t testing.TB, dir fs.FS) *snapshot {
	t.Helper()
	s := loadManifest(t, dir)
	for _, f := range s.files {
		s.tables[f.Name()] = readFile(t, dir, f.Name())
	}
	return s
}

func (s *snapshot) reader(f FileMeta) (io.ReaderAt, error) {
	return bytes.NewReader(s.tables[f.Name()]), nil
}

func (s *snapshot) openWith(t testing.TB, open func(FileMeta) (io.ReaderAt, error)) *DB {
	t.Helper()
	db, err := Open(&Manifest{Files: s.files}, open, limit.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	return db
}

func (s *snapshot) open(t testing.TB) *DB { return s.openWith(t, s.reader) }

func verify(data []byte, meta *FileMeta) error {
	table, err := OpenTable(bytes.NewReader(data), int64(len(data)), limit.Defaults())
	if err != nil {
		return err
	}
	return table.Verify(meta)
}

type scannable interface {
	NewIterator(lower, upper []byte) *Iterator
}

func scan(db scannable, lower, upper []byte) (rows []row, err error) {
	it := db.NewIterator(lower, upper)
	defer it.Close()
	for it.Next() {
		rows = append(rows, row{string(it.Key()), string(it.Value())})
	}
	return rows, it.Err()
}

func sortedRows(state map[string]string) (rows []row) {
	for _, key := range slices.Sorted(maps.Keys(state)) {
		rows = append(rows, row{key, state[key]})
	}
	return rows
}

// check verifies every table, and reads want by a scan, by ranges and by key.
// The probes are further keys to try, present or not.
func (s *snapshot) check(t *testing.T, want []row, probes ...string) {
	t.Helper()
	for _, f := range s.files {
		for _, meta := range []*FileMeta{&f, nil} {
			if err := verify(s.tables[f.Name()], meta); err != nil {
				t.Fatalf("%s: %v", f.Name(), err)
			}
		}
		probes = append(probes, string(f.Smallest), string(f.Largest))
	}
	db := s.open(t)
	if got, err := scan(db, nil, nil); err != nil || !slices.Equal(got, want) {
		t.Fatalf("scan gave %d rows, %v; want %d others", len(got), err, len(want))
	}
	find := func(key string) (int, bool) {
		return slices.BinarySearchFunc(want, key, func(r row, key string) int { return strings.Compare(r.Key, key) })
	}
	probes = append(probes, "", "\xff\xff\xff")
	for i := 0; i < len(want); i += 1 + len(want)/100 {
		probes = append(probes, want[i].Key, want[i].Key+"\x00")
	}
	distant := Distant{s.open(t)}
	gets := map[string]func([]byte) ([]byte, bool, error){"Get": db.Get, "Distant.Get": distant.Get, "GetOneOfMany": Distant{s.open(t)}.GetOneOfMany}
	for _, key := range probes {
		for name, get := range gets {
			value, ok, err := get([]byte(key))
			if i, present := find(key); err != nil || ok != present || ok != (value != nil) || ok && string(value) != want[i].Value {
				t.Fatalf("%s(%q) = %.40q, %t, %v; present: %t", name, key, value, ok, err, present)
			}
		}
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for range 10 {
		lower, upper := probes[rng.IntN(len(probes))], probes[rng.IntN(len(probes))]
		from, _ := find(lower)
		to, _ := find(upper)
		if got, err := scan(db, []byte(lower), []byte(upper)); err != nil || !slices.Equal(got, want[from:max(from, to)]) {
			t.Fatalf("scan of [%q, %q) gave %d rows, %v; want rows %d to %d", lower, upper, len(got), err, from, to)
		}
		if got, err := scan(distant, []byte(lower), []byte(upper)); err != nil || !slices.Equal(got, want[from:max(from, to)]) {
			t.Fatalf("distant scan of [%q, %q) gave %d rows, %v; want rows %d to %d", lower, upper, len(got), err, from, to)
		}
	}
}
