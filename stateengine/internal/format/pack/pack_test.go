package pack

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

var entry = []byte(`{"holdfast":{}}`)

func sample() []Slot {
	before := changelog.Ancestor{Version: 7, ID: "before", Digest: layout.Packed}
	part := func(size int64) Part { return Part{Size: size, Digest: fmt.Sprintf("%016x", size)} }
	return []Slot{
		{Parent: before, Changelog: part(SmallPart + 1), Snapshot: part(20), Backlog: Backlog{8, 20, 0}},
		{Store: layout.StoreID{Partition: 1}, Parent: before, Backlog: Backlog{2, 300, 4000}},
		{Store: layout.StoreID{Partition: 2}, Parent: changelog.Ancestor{Version: 7, ID: "worker", Digest: "0123456789abcdef"}, Changelog: part(10)},
		{Store: layout.StoreID{Operator: 3, Name: "left"}, Snapshot: part(SmallPart + 2), Backlog: Backlog{Snapshot: 8}},
		SlotInFolder(layout.Ref{Store: layout.StoreID{Operator: 3, Partition: 1, Name: "left"}, Version: 8}),
	}
}

func mustParse(t testing.TB, head []byte) *Index {
	t.Helper()
	x, err := Parse(head)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

func TestSmallPartsComeFirstAndSnapshotsTogether(t *testing.T) {
	head := Encode(entry, 8, "id", sample())
	x, start, want := mustParse(t, head), int64(len(head)), sample()
	want[2].Changelog.Offset = start
	want[0].Snapshot.Offset = start + 10
	want[3].Snapshot.Offset = start + 30
	want[0].Changelog.Offset = start + 30 + SmallPart + 2
	if got := x.Slots(); !slices.Equal(got, want) {
		t.Errorf("the slots are\n%+v, want\n%+v", got, want)
	}
	shared, snapshots := Part{Offset: start, Size: 30}, Part{Offset: start + 10, Size: 20 + SmallPart + 2}
	if x.Shared != shared || x.Snapshots != snapshots || x.Size != want[0].Changelog.End() {
		t.Errorf("the ranges are %+v and %+v, of %d", x.Shared, x.Snapshots, x.Size)
	}
	if _, ok := x.Slot(layout.StoreID{Operator: 3}); ok {
		t.Error("it has a store that it was not given")
	}
}

func TestEveryFlipAndCutOfAHeadIsDamage(t *testing.T) {
	head := Encode(entry, 8, "id", sample())
	for i := range head {
		flipped := append(slices.Clone(head), make([]byte, 100)...)
		flipped[i] ^= 1
		for _, damaged := range [][]byte{flipped, head[:i]} {
			read, err := ReadHead(bufio.NewReader(bytes.NewReader(damaged)), int64(len(damaged)), limit.Defaults().LogEntry)
			if err == nil {
				_, err = Parse(read)
			}
			if !errors.Is(err, format.ErrMalformed) {
				t.Fatalf("damage at byte %d gave %v", i, err)
			}
		}
		if !Is(flipped) {
			t.Fatalf("with byte %d flipped, it passes for another kind of file", i)
		}
	}
}

// With one flipped bit, "v1000" is "v1010", which would be refused as a newer version.
func TestACommitWithSeveralFlawsIsStillKnown(t *testing.T) {
	head := Encode(entry, 8, "id", sample())
	for inVersion := range len(versionLine) {
		flawed := slices.Clone(head)
		flawed[inVersion] ^= 1
		for at := len(versionLine); at < PreambleSize; at++ {
			twice := slices.Clone(flawed)
			twice[at] ^= 1
			if !Is(twice) || !Is(flawed[:at]) {
				t.Fatalf("with byte %d flipped, and another flip or a cut at %d, it passes for another kind of file", inVersion, at)
			}
		}
	}
}

func TestNoOtherEntryPassesForAPackedCommit(t *testing.T) {
	for _, version := range []string{"v1", "v2", "v3", "v4", "v11", "v99999"} {
		for _, rest := range []string{"", "\n", "\r\n", "\n{}", "\n\n0", "\n" + `{"nextBatchWatermarkMs":0}`} {
			if Is([]byte(version + rest)) {
				t.Errorf("%q passes for one", version+rest)
			}
		}
	}
}

func TestAHeadPastTheLimitIsRefusedUnread(t *testing.T) {
	head := Encode(entry, 8, "id", sample())
	bound := limit.From(vfs.Limits{LogEntry: int64(len(head)) - 1}).LogEntry
	endless := io.MultiReader(strings.NewReader(preamble), zeros{})
	for _, file := range []io.Reader{bytes.NewReader(head), endless} {
		if _, err := ReadHead(bufio.NewReader(file), 1<<40, bound); !errors.Is(err, vfs.ErrLimit) {
			t.Errorf("got %v, want the limit's error", err)
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestWithoutKeepsTheOtherPartsInOrder(t *testing.T) {
	head := Encode(entry, 8, "id", sample())
	start := int64(len(head))
	newHead, kept, err := Without(head, func(s Slot, _ layout.Kind) bool { return s.Store == layout.StoreID{} })
	if err != nil {
		t.Fatal(err)
	}
	if want := []Part{{Offset: start, Size: 10}, {Offset: start + 30, Size: SmallPart + 2}}; !slices.Equal(kept, want) {
		t.Errorf("it keeps %+v, want %+v", kept, want)
	}
	slots := mustParse(t, newHead).Slots()
	if slots[0].Place != SetAside || slots[0].Snapshot.Size > 0 || slots[1].Place != InCommit {
		t.Errorf("the slots are %+v", slots)
	}
}

// The index gets a right checksum, or no input would reach its parser.
func FuzzIndex(f *testing.F) {
	_, index, _, _ := Split(Encode(entry, 8, "id", sample()))
	f.Add(index)
	f.Fuzz(func(t *testing.T, index []byte) {
		_, _ = Parse(index)
		x, err := Parse(joinHead(entry, index))
		if err != nil {
			if !errors.Is(err, format.ErrMalformed) {
				t.Fatal(err)
			}
			return
		}
		slots := x.Slots()
		again := mustParse(t, Encode(entry, x.Version, x.ID, slots))
		if len(slots) > len(index) || x.Size-x.HeadSize() != again.Size-again.HeadSize() || len(again.Slots()) != len(slots) {
			t.Fatalf("%+v became %+v", slots, again.Slots())
		}
	})
}
