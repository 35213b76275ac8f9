package changelog

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/codec"
)

var headers = []Header{
	{},
	{Typed: true},
	{HasLineage: true},
	{Typed: true, HasLineage: true, Lineage: []Ancestor{{Version: 1, ID: "a"}, {Version: 2, ID: "b", Digest: "c"}}},
}

func put(key, value string) Record { return Record{Put, []byte(key), []byte(value)} }

func write(t testing.TB, c codec.Codec, h Header, records ...Record) []byte {
	t.Helper()
	var file bytes.Buffer
	w, err := NewWriter(&file, c, h)
	if err != nil {
		t.Fatal(err)
	}
	for _, rec := range records {
		if err := w.Append(rec.Op, rec.Key, rec.Value); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(open func(io.Reader, *limit.Set) (*Reader, error), file io.Reader) (h Header, records []Record, err error) {
	r, err := open(file, limit.Defaults())
	if err != nil {
		return h, nil, err
	}
	defer r.Close()
	for {
		rec, err := r.Next()
		if format.IsEnd(err) {
			return r.Header(), records, nil
		} else if err != nil {
			return h, nil, err
		}
		records = append(records, Record{rec.Op, bytes.Clone(rec.Key), bytes.Clone(rec.Value)})
	}
}

// readInBatches is read through NextBatch.
func readInBatches(file io.Reader, limits *limit.Set, size int) (records []Record, err error) {
	r, err := NewReader(file, limits)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	batch := make([]Record, size)
	for {
		n, err := r.NextBatch(batch)
		if err != nil {
			return records, err
		}
		for _, rec := range batch[:n] {
			records = append(records, Record{rec.Op, bytes.Clone(rec.Key), bytes.Clone(rec.Value)})
		}
	}
}

// A batch of one is Next. A larger one must stop at the same record, with the same error.
func TestBatchesEndWhereSingleRecordsDo(t *testing.T) {
	var records []Record
	for i := range 5000 {
		records = append(records, put(strconv.Itoa(i), strings.Repeat("v", i%90)), Record{Delete, []byte("gone"), nil})
	}
	records[7001] = put("long", strings.Repeat("v", 200))
	whole := unframe(t, write(t, codec.LZ4, Header{Typed: true}, records...))
	tight := *limit.Defaults()
	tight.Value.Max = 100
	for name, c := range map[string]struct {
		plain   string
		limits  *limit.Set
		records int
	}{
		"whole":           {whole, limit.Defaults(), 10_000},
		"cut":             {whole[:len(whole)-3], limit.Defaults(), 9_999},
		"an unknown type": {whole[:len(whole)-1] + "\x7f", limit.Defaults(), 10_000},
		"past a limit":    {whole, &tight, 7001},
	} {
		_, wantErr := readInBatches(frame(t, c.plain), c.limits, 1)
		got, err := readInBatches(frame(t, c.plain), c.limits, 128)
		if !reflect.DeepEqual(got, records[:c.records]) || err.Error() != wantErr.Error() {
			t.Errorf("%s: %d records, %v; want %d, %v", name, len(got), err, c.records, wantErr)
		}
	}
}

func roundTrip(t *testing.T, c codec.Codec, h Header, records ...Record) {
	t.Helper()
	gotHeader, got, err := read(NewReader, bytes.NewReader(write(t, c, h, records...)))
	if err != nil || !reflect.DeepEqual(gotHeader, h) || !reflect.DeepEqual(got, records) {
		t.Errorf("%s: read %+v and %d records, %v; wrote %+v and %d", c, gotHeader, len(got), err, h, len(records))
	}
}

// frame compresses hand-made contents.
func frame(t testing.TB, plain string) io.Reader {
	t.Helper()
	var file bytes.Buffer
	w := codec.NewWriter(&file, codec.LZ4)
	if _, err := io.WriteString(w, plain); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	return &file
}

func unframe(t testing.TB, file []byte) string {
	t.Helper()
	r, err := codec.NewReader(bytes.NewReader(file), limit.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	plain, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(plain)
}

func TestRoundTrip(t *testing.T) {
	for _, h := range headers {
		records := []Record{put("", ""), {Op: Delete, Key: []byte("k")}, put("big", strings.Repeat("\x00", 2*lookAhead))}
		if h.Typed {
			records = append(records, Record{Merge, []byte("k"), []byte("v")})
		}
		for i := range 9000 {
			records = append(records, put(fmt.Sprint(i), strings.Repeat("v", i%50)))
		}
		for _, c := range []codec.Codec{codec.LZ4, codec.Zstd, codec.Snappy, codec.LZF} {
			roundTrip(t, c, h, records...)
		}
	}
}

// Version 1 has no header, so an empty file is its end mark alone.
func TestE3_NoRecords(t *testing.T) {
	if h, records, err := read(NewReader, frame(t, "\xff\xff\xff\xff")); err != nil || h.Typed || h.HasLineage || records != nil {
		t.Errorf("read %+v, %v, %v", h, records, err)
	}
	for _, h := range headers {
		roundTrip(t, codec.LZ4, h)
	}
}

// The length of the first key of a version 1 file can read as a broken Java
// string, as "v)", or as "v0" to "v9".
func TestE3_FirstKeyLengthLooksLikeAHeader(t *testing.T) {
	lengths := []int{98304, 161321}
	for digit := range 10 {
		lengths = append(lengths, 161328+digit)
	}
	// A row, a prefix-scan key, a family id and text.
	for _, start := range []string{"\x00", "\x11\x00\x00\x00", "\x01\x00", "word"} {
		for _, n := range lengths {
			first := put(start+strings.Repeat("\x00", n-len(start)), "value")
			roundTrip(t, codec.LZ4, Header{}, first, put("k", "v"))
			if n >= 161330 && n <= 161333 {
				roundTrip(t, codec.LZ4, Header{}, first, put("k", strings.Repeat("v", lookAhead)))
			}
		}
	}
}

// A first key that spells out a valid header can only be read by a caller who
// knows that there is none.
func TestE3_PlainReaderNeverSeesAHeader(t *testing.T) {
	want := []Record{put("\x00\x02[]"+strings.Repeat("k", 161331-4), "v")}
	_, got, err := read(NewPlainReader, bytes.NewReader(write(t, codec.LZ4, Header{}, want...)))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %d records, %v", len(got), err)
	}
}

// A later version is not damage, even when its start also reads as version 1.
func TestE3_LaterVersionIsNewer(t *testing.T) {
	for _, body := range []string{"", "\x00", strings.Repeat("x", 2*lookAhead)} {
		if _, _, err := read(NewReader, frame(t, "\x00\x02v5"+body)); !errors.Is(err, format.ErrNewer) || errors.Is(err, format.ErrMalformed) {
			t.Errorf("%d bytes after the header: %v, want ErrNewer", len(body), err)
		}
	}
}

func TestAnUnknownRecordIsNewerUnlessDamageCouldHaveMadeIt(t *testing.T) {
	for _, tt := range []struct {
		codec  codec.Codec
		record string
		want   error
	}{
		{codec.LZ4, "\x07", format.ErrNewer},
		{codec.Snappy, "\x07", format.ErrMalformed},
		{codec.Snappy, "\x21", format.ErrMalformed},
	} {
		var stored bytes.Buffer
		w := codec.NewWriter(&stored, tt.codec)
		if _, err := io.WriteString(w, "\x00\x02v2"+tt.record); errors.Join(err, w.Close()) != nil {
			t.Fatal(err)
		}
		if _, _, err := read(NewReader, &stored); !errors.Is(err, tt.want) {
			t.Errorf("%q in %s: %v, want %v", tt.record, tt.codec, err, tt.want)
		}
	}
}

func TestMalformed(t *testing.T) {
	const end, noBytes = "\xff\xff\xff\xff", "\x00\x00\x00\x00"
	for plain, reason := range map[string]string{
		end + "x":                            "data follows the end mark",
		"\xff\xff\xff\xfe":                   "key length -2",
		"\x7f\xff\xff\xffkey":                "cut short in record 1",
		noBytes + noBytes:                    "no end mark after 1 records",
		noBytes + "\x80\x00\x00\x00":         "value length -2147483648",
		"\x00\x02v2\x01" + noBytes + end:     "put with value length -1",
		"\x00\x02v2\x10" + noBytes + noBytes: "delete with value length 0",
		"\x00\x02v3\x00\x02[{" + end:         "lineage is not",
		"\x00\x02v3\x00\x04null" + end:       "lineage is null",
		"\x00\x02v3\x00\x04[{}]" + end:       "lineage entry 0",
	} {
		if _, _, err := read(NewReader, frame(t, plain)); !errors.Is(err, format.ErrMalformed) || !strings.Contains(err.Error(), reason) {
			t.Errorf("%q: %v, want %q", plain, err, reason)
		}
	}
}

func TestCutOrFailedAtEveryByte(t *testing.T) {
	for _, h := range headers {
		file := write(t, codec.LZ4, h, put("key", "value"), Record{Op: Delete, Key: []byte("key")})
		plain := unframe(t, file)
		for n := range len(plain) {
			if _, _, err := read(NewReader, frame(t, plain[:n])); !errors.Is(err, format.ErrMalformed) || !strings.Contains(err.Error(), "cut short") {
				t.Errorf("%+v cut to %d bytes: %v", h, n, err)
			}
		}
		// The last case is a reader that checks a checksum in place of io.EOF.
		for n := range len(file) + 1 {
			_, _, err := read(NewReader, io.MultiReader(bytes.NewReader(file[:n]), iotest.ErrReader(io.ErrUnexpectedEOF)))
			if !errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, format.ErrMalformed) {
				t.Errorf("%+v failing after %d bytes: %v", h, n, err)
			}
		}
	}
}

func lineageOf(n int) []Ancestor {
	var lineage []Ancestor
	for v := range n {
		lineage = append(lineage, Ancestor{Version: int64(v + 1), ID: fmt.Sprintf("%036d", v), Digest: fmt.Sprintf("%016x", v)})
	}
	return lineage
}

func TestWriterRefuses(t *testing.T) {
	roundTrip(t, codec.LZ4, Header{HasLineage: true, Lineage: lineageOf(600)})
	if _, err := NewWriter(io.Discard, codec.LZ4, Header{HasLineage: true, Lineage: lineageOf(700)}); !errors.Is(err, errLineageTooLong) {
		t.Errorf("700 ancestors: %v", err)
	}
	for _, h := range []Header{{Lineage: lineageOf(1)}, {HasLineage: true, Lineage: []Ancestor{{Version: 1, ID: `"`}}}} {
		if _, err := NewWriter(io.Discard, codec.LZ4, h); err == nil {
			t.Errorf("NewWriter took %+v", h)
		}
	}
	var file bytes.Buffer
	w, err := NewWriter(&file, codec.LZ4, Header{})
	if err != nil {
		t.Fatal(err)
	}
	if w.Append(Merge, nil, nil) == nil || w.Append(9, nil, nil) == nil {
		t.Error("a plain log took a merge or an unknown operation")
	}
	if w.Close() != nil || w.Append(Put, nil, nil) == nil || unframe(t, file.Bytes()) != "\xff\xff\xff\xff" {
		t.Errorf("refused records left %q", file.Bytes())
	}
}

func TestWriteErrorReachesClose(t *testing.T) {
	r, closed := io.Pipe()
	_ = r.Close()
	w, err := NewWriter(closed, codec.LZ4, Header{})
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; err == nil; i++ {
		err = w.Append(Put, fmt.Append(nil, i), nil)
	}
	if closeErr := w.Close(); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(closeErr, io.ErrClosedPipe) {
		t.Errorf("Append = %v, Close = %v", err, closeErr)
	}
}

// rangeDelete is a changelog as Spark 4.2's StateStoreChangelogWriterV2 lays it out.
const rangeDelete = "\x00\x02v2" + "\x20" + "\x00\x00\x00\x01a" + "\x00\x00\x00\x02bc" + "\x00"

func TestRangeDelete(t *testing.T) {
	_, records, err := read(NewReader, frame(t, rangeDelete))
	if err != nil || len(records) != 1 || records[0].Op != DeleteRange || string(records[0].Key) != "a" || string(records[0].Value) != "bc" {
		t.Errorf("%q, %v", records, err)
	}
	noEnd := rangeDelete[:10] + "\xff\xff\xff\xff\x00"
	if _, _, err := read(NewReader, frame(t, noEnd)); !errors.Is(err, format.ErrMalformed) {
		t.Errorf("a range with no end: %v", err)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(rangeDelete)
	for _, h := range headers {
		f.Add(unframe(f, write(f, codec.LZ4, h, put("key", "value"))))
	}
	f.Fuzz(func(t *testing.T, plain string) {
		h, records, err := read(NewReader, frame(t, plain))
		if err != nil && !errors.Is(err, format.ErrMalformed) && !errors.Is(err, format.ErrNewer) {
			t.Fatalf("error of no known kind: %v", err)
		}
		if err == nil && !h.HasLineage && unframe(t, write(t, codec.LZ4, h, records...)) != plain {
			t.Error("the records do not give the file back")
		}
	})
}

func FuzzLineage(f *testing.F) {
	f.Add(`[{"version":3,"checkpointUniqueId":"a"},{"version":4,"checkpointUniqueId":"b","digest":"c"}]`)
	f.Add(`[ {"checkpointUniqueId":"\u0061","version":3,"later":[]} ]`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := parseLineage(text)
		var want []Ancestor
		if err == nil && (json.Unmarshal([]byte(text), &want) != nil || !slices.Equal(got, want)) {
			t.Errorf("parsed %+v, and package json %+v", got, want)
		}
	})
}

func BenchmarkFile(b *testing.B) {
	for _, size := range []struct{ records, ancestors int }{{200, 20}, {200, 600}, {500_000, 20}} {
		h := Header{HasLineage: true, Lineage: lineageOf(size.ancestors)}
		records := make([]Record, size.records)
		for i := range records {
			n := uint64(i) * 2654435761
			records[i] = Record{Put, fmt.Appendf(make([]byte, 17), "key-%012d", n%1e9), binary.LittleEndian.AppendUint64(make([]byte, 17), n%1000)}
		}
		file := write(b, codec.LZ4, h, records...)
		b.Run(fmt.Sprintf("write/%d/%d", size.records, size.ancestors), func(b *testing.B) {
			for b.Loop() {
				write(b, codec.LZ4, h, records...)
			}
		})
		b.Run(fmt.Sprintf("read/%d/%d", size.records, size.ancestors), func(b *testing.B) {
			for b.Loop() {
				r, err := NewReader(bytes.NewReader(file), limit.Defaults())
				for err == nil {
					_, err = r.Next()
				}
				if !format.IsEnd(err) || r.Close() != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
