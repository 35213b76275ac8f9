package buffer

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
)

// The keys tie in their first words, differ only in trailing zeros, or agree
// for longer than the radix sort looks.
func TestSortGivesTheNewestChangeToEachKeyInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, prefix := range []string{"", "\x00\x00\x00\x00\x00\x00\x00\x00\x00", strings.Repeat("x", 2*deepestRadix)} {
		b, want := New(), map[string]string{}
		for i := range 20_000 {
			key := []byte(prefix)
			for range random.IntN(12) {
				key = append(key, []byte{0, 1, 0xff}[random.IntN(3)])
			}
			want[string(key)] = fmt.Sprint(i)
			b.Append(changelog.Record{Key: key, Value: []byte(want[string(key)])}, false)
		}
		cursor := b.Span(b.Start(), b.End()).Sort().Scan(nil, nil)
		for _, key := range slices.Sorted(maps.Keys(want)) {
			if !cursor.Next() || string(cursor.Record().Key) != key || string(cursor.Record().Value) != want[key] {
				t.Fatalf("got %q = %s, want %q = %s", cursor.Record().Key, cursor.Record().Value, key, want[key])
			}
		}
		if cursor.Next() {
			t.Fatalf("got the extra key %q", cursor.Record().Key)
		}
	}
}

// Most keys share a first byte, so that the workers' shares are far from even.
func TestSortGivesOneOrderOnAnyNumberOfCores(t *testing.T) {
	b, random := New(), rand.New(rand.NewPCG(3, 4))
	for range 8 * itemsPerWorker {
		key := binary.BigEndian.AppendUint64(nil, random.Uint64()>>(8*min(1, random.IntN(5))))
		b.Append(changelog.Record{Key: key[:3]}, false)
	}
	span := b.Span(b.Start(), b.End())
	want := sortNewest(span.log, span.changes(AllGroups), 1)
	for _, workers := range []int{2, 3, 7, 64} {
		if !slices.Equal(sortNewest(span.log, span.changes(AllGroups), workers), want) {
			t.Errorf("%d workers give another order than one", workers)
		}
	}
}

func TestBlindWritesAreChargedForTheIndexThatTheyWillNeed(t *testing.T) {
	b := filled(50_000)
	before := b.Bytes()
	if b.Find(nil); b.Bytes() > before+before/10 {
		t.Errorf("the first lookup took the buffer from %d bytes to %d", before, b.Bytes())
	}
}

func TestEvictionGivesMemoryBack(t *testing.T) {
	b := New()
	empty := b.Bytes()
	for i := range 100_000 {
		b.Append(changelog.Record{Key: fmt.Append(nil, i)}, false)
	}
	full := b.Bytes()
	if freed := b.Evict(b.End(), full/8); freed < full/8 || b.Find([]byte("0")) != 0 || b.Find([]byte("99999")) == 0 {
		t.Errorf("freed %d of %d bytes, want an eighth, from the oldest entries", freed, full)
	}
	if b.Evict(b.End(), full); b.Bytes() != empty {
		t.Errorf("%d bytes are left, want %d", b.Bytes(), empty)
	}
}

func BenchmarkAppend(b *testing.B) {
	buffer, key, value := New(), make([]byte, 0, 16), make([]byte, 100)
	for i := uint64(0); b.Loop(); i++ {
		if i%1_000_000 == 0 {
			buffer = New()
		}
		buffer.Append(changelog.Record{Key: binary.BigEndian.AppendUint64(key, i), Value: value}, false)
	}
}

func BenchmarkAppendAndIndex(b *testing.B) {
	for b.Loop() {
		filled(1_000_000).Find(nil)
	}
}

func BenchmarkSort(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, keyOf := range map[string]func(dst []byte) []byte{
		"distinct": func(dst []byte) []byte { return binary.BigEndian.AppendUint64(dst, random.Uint64()) },
		"repeated": func(dst []byte) []byte {
			return binary.BigEndian.AppendUint64(dst, random.Uint64N(1e6)*0x9E3779B97F4A7C15)
		},
		"text": func(dst []byte) []byte { return fmt.Appendf(dst, "customer-%09d", random.Uint64N(1e6)) },
	} {
		b.Run(name, func(b *testing.B) {
			buffer, key, value := New(), make([]byte, 0, 32), make([]byte, 100)
			for range 1_000_000 {
				buffer.Append(changelog.Record{Key: keyOf(key), Value: value}, false)
			}
			for b.Loop() {
				buffer.Span(buffer.Start(), buffer.End()).Sort()
			}
		})
	}
}

// filled returns a buffer of n rows, a third of which replace an earlier one.
func filled(n int) *Buffer {
	b, random, key, value := New(), rand.New(rand.NewPCG(1, 2)), make([]byte, 16), make([]byte, 100)
	for range n {
		binary.BigEndian.PutUint64(key, random.Uint64N(uint64(n))*0x9E3779B97F4A7C15)
		b.Append(changelog.Record{Key: key, Value: value}, false)
	}
	return b
}
