//go:build unix

package main

import (
	"bytes"
	"encoding/binary"
	"os"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// U+010A and U+0A05 hold a newline's byte in UTF-16, and U+1D400 takes two units.
const (
	sample       = "Żółć, żółć! İ ĊaĊ ਅ\n\nit's 東京 a1b\n\U0001D400z END"
	sampleCounts = "a\t1\nb\t1\nend\t1\ni\t1\nit\t1\ns\t1\nċaċ\t1\nżółć\t2\nਅ\t1\n東京\t1\n\U0001D400z\t1\n"
)

func inUTF16(text string, order binary.AppendByteOrder) (data []byte) {
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return data
}

var sampleForms = map[string][]byte{
	"no last newline": []byte(sample),
	"last newline":    []byte(sample + "\n"),
	"CRLF":            []byte(strings.ReplaceAll(sample+"\n", "\n", "\r\n")),
	"CR":              []byte(strings.ReplaceAll(sample, "\n", "\r")),
	"BOM":             []byte("\ufeff" + sample),
	"UTF-16LE":        inUTF16(strings.ReplaceAll(sample, "\n", "\r\n"), binary.LittleEndian),
	"UTF-16BE":        inUTF16(sample, binary.BigEndian),
}

func (j *job) countInProcess(storage *vfs.FS) string {
	j.t.Helper()
	in, err := openInput(j.file)
	must(j.t, err)
	defer in.Close()
	in.warned = true // of each half a character
	var out bytes.Buffer
	must(j.t, countAndPrint(j.t.Context(), storage, nil, in, 1, &out))
	return out.String()
}

func TestEveryFormOfATextCountsTheSame(t *testing.T) {
	for name, data := range sampleForms {
		if said := newJob(t, "--batch-lines", "2").write(data).wantCounts(sampleCounts); said != "" {
			t.Errorf("%s: said %q", name, said)
		}
	}
	newJob(t).write(nil).wantCounts("")
}

// The file grows by one byte at a time: inside words, characters and the byte order mark.
func TestFileMayGrowAnywhere(t *testing.T) {
	for name, data := range sampleForms {
		if testing.Short() && name != "UTF-16LE" {
			continue
		}
		j, storage := newJob(t), mem.New(nil)
		for size := range len(data) + 1 {
			if got, want := j.write(data[:size]).countInProcess(storage), j.countInProcess(mem.New(nil)); got != want {
				t.Fatalf("%s, grown to %d bytes: %q, and counted afresh %q", name, size, got, want)
			}
		}
		if got := j.countInProcess(storage); got != sampleCounts {
			t.Errorf("%s: %q, want %q", name, got, sampleCounts)
		}
	}
}

func TestVeryLongLinesAndWords(t *testing.T) {
	onBothEngines(t, func(_ *testing.T, j *job) {
		long := strings.Repeat("x", 1<<20)
		text := []byte(strings.Repeat("many words ", 200_000) + long + strings.Repeat("\nshort", 12))
		j.write(text).wantCounts(table(map[string]int{"many": 200_000, "words": 200_000, long: 1, "short": 12}), "--batch-lines", "1")
	})
}

func TestChangedInputIsRefused(t *testing.T) {
	const text = "one two\nthree four\nfive"
	j := newJob(t, "--batch-lines", "1").write([]byte(text))
	j.wantCounts(independentCount([]byte(text)))
	for _, changed := range []string{"onE two\nthree four\nfive", "one two\nthree four\nfiv", "", "one 2wo\nthree four\nfive and more\n"} {
		j.wantFailure(j.write([]byte(changed)).start(), 1, "has changed")
	}
	j.write([]byte(text + "r")).wantCounts("fiver\t1\nfour\t1\none\t1\nthree\t1\ntwo\t1\n")
}

func TestOtherEncodingsAreNotMisreadSilently(t *testing.T) {
	j := newJob(t)
	j.wantFailure(j.write([]byte("\xff\xfe\x00\x00a\x00\x00\x00")).start(), 1, "UTF-32")
	for text, want := range map[string]string{"caf\xe9 au": "au\t1\ncaf\t1\n", "a\x00b\x00": "a\t1\nb\t1\n"} {
		if said := newJob(t).write([]byte(text)).wantCounts(want); !strings.Contains(said, "save it as UTF-8") {
			t.Errorf("%q: said %q, want a warning", text, said)
		}
	}
}

func TestFlags(t *testing.T) {
	j := newJob(t).write([]byte("a b"))
	for _, flags := range [][]string{{"--partitions", "0"}, {"--batch-lines", "-1"}, {"--engine", "pebble"}, {"--unknown"}, {"second.txt"}, {"--checkpoint", "ftp://x/y"}} {
		j.wantFailure(j.start(flags...), 2, "wordcount: ")
	}
	if !rocksdb.Available() {
		j.wantFailure(j.start("--engine", "rocksdb"), 3, "holdfast-linux-amd64-rocksdb.tar.gz")
	}
	j.wantCounts("a\t1\nb\t1\n", "--partitions", "3")
	j.wantFailure(j.start("--partitions", "4"), 1, "holdfast repartition")
	j.write([]byte("a b a")).wantCounts("a\t2\nb\t1\n")
	must(t, os.Remove(j.file))
	j.wantFailure(j.start(), 1, j.file)
}
