package changelog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/stateengine/internal/format/codec"
)

// attempts returns a lineage of the versions from first to last, whose ids start with branch.
func attempts(branch string, first, last int64) (lineage []Ancestor) {
	for v := first; v <= last; v++ {
		mixed := uint64(v) * 0x9e3779b97f4a7c15
		lineage = append(lineage, Ancestor{v, fmt.Sprintf("%s-%016x%016x", branch, mixed, mixed*mixed), fmt.Sprintf("%016x", ^mixed*31)})
	}
	return lineage
}

func TestAMemoChangesNothingButTheBlocks(t *testing.T) {
	var kept Memo
	for i, c := range []struct {
		lineage   []Ancestor
		stretches int
	}{
		{nil, 0},
		{attempts("a", 20, 83), 0},
		{attempts("a", 20, 84), 1},
		{attempts("a", 20, 128), 1}, // the last entry never ends a stretch
		{attempts("a", 20, 129), 2},
		{attempts("a", 64, 200), 3},
		{attempts("a", 80, 201), 2},
		{slices.Concat(attempts("a", 80, 139), attempts("b", 140, 201)), 2}, // after a rewind
		{attempts("a", 1, 512), 7},
		{attempts("a", 500, 513), 0},
	} {
		h := Header{Typed: i%2 == 0, HasLineage: true, Lineage: c.lineage}
		whole := write(t, codec.LZ4, h, put("key", "value"))
		h.Memo = new(Memo)
		fresh := write(t, codec.LZ4, h, put("key", "value"))
		h.Memo = &kept
		cut := write(t, codec.LZ4, h, put("key", "value"))

		if unframe(t, cut) != unframe(t, whole) {
			t.Errorf("case %d: the plain bytes differ from those without a Memo", i)
		}
		if !bytes.Equal(cut, fresh) {
			t.Errorf("case %d: the file depends on earlier ones", i)
		}
		if len(kept.stretches) != c.stretches {
			t.Errorf("case %d: %d stretches are kept, want %d", i, len(kept.stretches), c.stretches)
		}
		got, records, err := read(NewReader, bytes.NewReader(cut))
		if err != nil || len(records) != 1 || !slices.Equal(got.Lineage, c.lineage) {
			t.Errorf("case %d: read %d ancestors and %d records: %v", i, len(got.Lineage), len(records), err)
		}
	}
}

func TestAMemoCompressesAStretchOnce(t *testing.T) {
	var m Memo
	write(t, codec.LZ4, Header{HasLineage: true, Lineage: attempts("a", 1, 140), Memo: &m})
	second := m.stretches[1].stored
	write(t, codec.LZ4, Header{HasLineage: true, Lineage: attempts("a", 65, 141), Memo: &m})
	if &m.stretches[0].stored[0] != &second[0] {
		t.Error("versions 65 to 128 were compressed again")
	}
}

func TestAMemoHidesNoBadLineage(t *testing.T) {
	_, err := NewWriter(io.Discard, codec.LZ4, Header{HasLineage: true, Lineage: attempts("a", 1, 1000), Memo: new(Memo)})
	if !errors.Is(err, errLineageTooLong) {
		t.Errorf("1,000 versions gave %v", err)
	}
	quoted := attempts("a", 1, 70)
	quoted[5].ID = `"`
	if _, err := NewWriter(io.Discard, codec.LZ4, Header{HasLineage: true, Lineage: quoted, Memo: new(Memo)}); err == nil {
		t.Error("an id with a quote was written")
	}
}

func BenchmarkLongLineage(b *testing.B) {
	lineage := attempts("a", 1, 250)
	for name, memo := range map[string]*Memo{"whole": nil, "memo": new(Memo)} {
		b.Run(name, func(b *testing.B) {
			var size, files int
			for ; b.Loop(); files++ {
				size += len(write(b, codec.LZ4, Header{HasLineage: true, Lineage: lineage[:50+files%200], Memo: memo}))
			}
			b.ReportMetric(float64(size)/float64(files), "B/file")
		})
	}
}
