package integrity

import (
	"bytes"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"
)

// Every later build must read this. Its xxh3 is the published one of "a".
const firstVersion = `{"algorithm":"CRC32C","value":-1043315920,"mainFileSize":1,"timestampMs":1798177614415,"creator":{"executorId":"holdfast","taskInfo":""},"holdfast":{"version":1,"writeId":"ID","blockSize":65536,"xxh3":"5sYyth6WTh8=","sidecarXxh3":"61468f40336f2f8e"}}`

func sidecarOf(data []byte) *sidecar {
	h := newHasher()
	_, _ = h.Write(data)
	return h.finish()
}

func TestSidecarFormat(t *testing.T) {
	record := sidecarOf([]byte("a"))
	record.writeID = "ID"
	if got := record.encode(time.UnixMilli(1798177614415)); string(got) != firstVersion {
		t.Errorf("encoded as %s", got)
	}
	want := &sidecar{size: 1, crc: 0xc1d04330, writeID: "ID", blocks: &blockSums{leafSize, []uint64{0xe6c632b61e964e1f}}}
	if got, err := parseSidecar([]byte(firstVersion)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("parsed as %+v, %v", got, err)
	}
}

// wantOneReading holds the quick parser to the general one.
func wantOneReading(t *testing.T, text []byte) (quick bool) {
	t.Helper()
	own := parseOwn(text)
	if own == nil {
		return false
	}
	if want, err := parseJSON(text); err != nil || !reflect.DeepEqual(own, want) {
		t.Errorf("%s is %+v, and as JSON %+v, %v", text, own, want, err)
	}
	return true
}

func TestQuickParserAgreesOnEveryAlteredByte(t *testing.T) {
	if !wantOneReading(t, []byte(firstVersion)) {
		t.Error("our own sidecar is not parsed the quick way")
	}
	for i := range len(firstVersion) - trailerSize {
		for _, c := range []byte("09-+ ,\"\\<\x00\xff") {
			body := []byte(firstVersion[:len(firstVersion)-trailerSize])
			body[i] = c
			wantOneReading(t, append(body, trailer(body)...))
		}
	}
}

func TestALaterVersionFallsBackOnSparksFields(t *testing.T) {
	body := []byte(`{"algorithm":"CRC32C","value":7,"mainFileSize":1,"timestampMs":1,"holdfast":{"version":2,"writeId":"ID","blockSize":[1],"xxh3":{}`)
	got, err := parseSidecar(append(body, trailer(body)...))
	if err != nil || *got != (sidecar{size: 1, crc: 7, writeID: "ID"}) {
		t.Errorf("parsed as %+v, %v", got, err)
	}
}

func TestBlocksGrowSoThatTheirNumberIsBounded(t *testing.T) {
	const limit = 4
	data := make([]byte, 33*leafSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for size := 0; size < len(data); size += leafSize {
		for _, data := range [][]byte{data[:size], data[:size+1]} {
			h := newBlockHasher(limit)
			for part := range slices.Chunk(data, 100_000) {
				_, _ = h.Write(part)
			}
			sums := h.finish()
			if size := int64(len(data)); sums.size != blockSizeFor(size, limit) || int64(len(sums.sums)) != blockCount(size, sums.size) {
				t.Fatalf("%d bytes gave %d blocks of %d", size, len(sums.sums), sums.size)
			}
			for i, block := range slices.Collect(slices.Chunk(data, int(sums.size))) {
				if !sums.matches(int64(i), block) || sums.matches(int64(i), block[1:]) {
					t.Fatalf("%d bytes: the sum of block %d does not tell it from another", len(data), i)
				}
			}
		}
	}
}

func FuzzParseSidecar(f *testing.F) {
	f.Add([]byte(firstVersion[:len(firstVersion)-trailerSize]), true)
	f.Add([]byte(`{"algorithm":"CRC32C","value":-1,"mainFileSize":4011,"timestampMs":1}`), false)
	f.Fuzz(func(t *testing.T, text []byte, withTrailer bool) {
		if withTrailer {
			text = slices.Concat(text, trailer(text))
		}
		wantOneReading(t, text)
		parsed, err := parseSidecar(text)
		if err != nil || parsed.blocks == nil {
			return
		}
		if again, err := parseSidecar(parsed.encode(time.Time{})); err != nil || !reflect.DeepEqual(again, parsed) {
			t.Errorf("%+v came back as %+v, %v", parsed, again, err)
		}
	})
}

func FuzzParseHadoop(f *testing.F) {
	f.Add([]byte("crc\x00\x00\x00\x02\x00\xcb\xf4\x39\x26"), []byte("123456789"))
	f.Fuzz(func(t *testing.T, text, data []byte) {
		sums, err := parseHadoop(text)
		if err != nil || sums.sizeFault(int64(len(data))) != "" {
			return
		}
		whole := hadoopCheck{chunk: sums.chunk, sums: sums.sums}
		_, _ = bytes.NewReader(data).WriteTo(&whole)
		byBlock := true
		for i, block := range slices.Collect(slices.Chunk(data, int(sums.blockSize()))) {
			byBlock = sums.matches(int64(i), block) && byBlock
		}
		if fault := whole.finish(); byBlock != (fault == "") {
			t.Errorf("by block %t, but as a stream %q", byBlock, fault)
		}
	})
}
