package blackbox

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// A defence is what stands between the damage and the parsers.
type defence uint8

const (
	stampsAndSidecars defence = iota
	sidecarsOnly
	digestsOnly
	forgedEntries // each log entry is given the checksum of its damaged bytes
	noChecksums
	defences
)

// The kinds of edit.
const (
	flip = iota
	overwrite
	insert
	drop
	truncate
	remove
	misplace
	editKinds
)

const editSize, mostEdits = 5, 4

// damage applies a script. Each edit is a file, a kind, an offset and a count,
// and for some kinds that many bytes.
func damage(files []file, script []byte) []file {
	files = slices.Clone(files)
	for edits := 0; edits < mostEdits && len(script) >= editSize; edits++ {
		i, kind, count := int(script[0])%len(files), script[1]%editKinds, int(script[4])
		offset, data := int(binary.BigEndian.Uint16(script[2:])), files[i].data
		script = script[editSize:]
		at := offset % (len(data) + 1)
		head, tail := data[:at:at], data[at:]
		switch kind {
		case flip:
			if len(tail) > 0 {
				files[i].data = slices.Concat(head, []byte{tail[0] ^ 1<<(count%8)}, tail[1:])
			}
		case overwrite, insert:
			count = min(count, len(script))
			if kind == overwrite {
				tail = tail[min(count, len(tail)):]
			}
			files[i].data, script = slices.Concat(head, script[:count], tail), script[count:]
		case drop:
			files[i].data = slices.Concat(head, tail[min(count, len(tail)):])
		case truncate:
			files[i].data = head
		case remove:
			files = slices.Delete(files, i, i+1)
		case misplace:
			other := files[offset%len(files)]
			files[i].data, files[i].stamp = other.data, other.stamp
		}
	}
	return files
}

var checksumField = regexp.MustCompile(`"checksum":"([0-9a-f]{16})"`)

func forge(files []file) {
	for i, f := range files {
		if bytes.HasPrefix(f.data, []byte("v1000\n")) {
			files[i].data = forgeHead(f.data)
		} else {
			files[i].data = forgeEntry(f.data)
		}
	}
}

func forgeEntry(data []byte) []byte {
	at := checksumField.FindSubmatchIndex(data)
	if at == nil {
		return data
	}
	data = bytes.Clone(data)
	copy(data[at[2]:], "0000000000000000")
	copy(data[at[2]:], fmt.Sprintf("%016x", xxh3.Hash(data)))
	return data
}

// indexAt returns where a packed commit has the length of its index, after three lines. It is 0 if it has none.
func indexAt(commit []byte) int {
	lines := bytes.SplitN(commit, []byte("\n"), 4)
	if len(lines) < 4 || len(lines[3]) < 4 {
		return 0
	}
	return len(commit) - len(lines[3])
}

// forgeHead lets damage to a packed commit's entry or index reach their parsers.
func forgeHead(commit []byte) []byte {
	at := indexAt(commit)
	if at == 0 {
		return commit
	}
	sumAt := int64(at) + 4 + int64(binary.LittleEndian.Uint32(commit[at:]))
	if sumAt+8 > int64(len(commit)) {
		return commit
	}
	commit = bytes.Clone(commit)
	entry := commit[bytes.LastIndexByte(commit[:at-1], '\n')+1 : at-1]
	copy(entry, forgeEntry(entry))
	binary.LittleEndian.PutUint64(commit[sumAt:], xxh3.Hash(commit[:sumAt]))
	return commit
}

// chained reports whether the last commit still says that it is ours. One that
// was cut down to what Spark would write vouches for nothing.
func chained(files []file) bool {
	return slices.ContainsFunc(files, func(f file) bool {
		return f.name == fmt.Sprint("commits/", lastBatch) && bytes.Contains(f.data, []byte(`"holdfast":`))
	})
}

var options = admin.Options{Parallel: 1}

// dump prints every row. A raw dump reads the same with a schema and without.
func dump(t testing.TB, fsys *vfs.FS, raw bool) (string, error) {
	var rows strings.Builder
	var errs []error
	for _, selector := range []admin.Selector{{Operator: new(0)}, {Operator: new(1), Variable: "list"}} {
		opts := &admin.DumpOptions{Batch: new(int64(lastBatch)), RowOptions: admin.RowOptions{Options: options, Selector: selector, Raw: raw}}
		errs = append(errs, admin.Dump(t.Context(), fsys, &rows, opts))
	}
	return rows.String(), errors.Join(errs...)
}

func verify(t testing.TB, fsys *vfs.FS) *admin.Report {
	report, err := admin.Verify(t.Context(), fsys, &admin.VerifyOptions{Options: options})
	must(t, err)
	return report
}

func loads(report *admin.Report) bool {
	return report.LoadableBatch != nil && *report.LoadableBatch == lastBatch
}

// FuzzCheckpoint damages a checkpoint. Nothing may panic or hang. Unless
// checksums are forged or gone, a dump is exact or fails, and verify tells which.
func FuzzCheckpoint(f *testing.F) {
	var checkpoints [][defences][]file
	var want string
	for e, s := range setups() {
		files := written(f, s)
		bare := withoutSidecars(files)
		unchecked := bare // Spark has no packed layout, so there the checksums are forged
		if s.layout == checkpoint.Spark {
			unchecked = likeSparks(f, files)
		}
		checkpoints = append(checkpoints, [defences][]file{files, files, bare, bare, unchecked})
		var err error
		want, err = dump(f, mount(f, files, true), true)
		must(f, err)
		for d, files := range checkpoints[e] {
			// Otherwise every input would stop at the same fault.
			if report := verify(f, mount(f, files, false)); !loads(report) || report.Status != admin.Sound {
				f.Fatalf("with defence %d and no damage: %+v", d, report)
			}
			for i := d; i < len(files); i += int(defences) {
				f.Add(uint8(e), uint8(d), []byte{byte(i), byte(i % editKinds), 0, 40, 1, '9'})
			}
		}
	}
	f.Fuzz(func(t *testing.T, which, level uint8, script []byte) {
		d := defence(level) % defences
		files := damage(checkpoints[int(which)%len(checkpoints)][d], script)
		if d >= forgedEntries {
			forge(files)
		}
		fsys := mount(t, files, d == stampsAndSidecars).ReadOnly()
		report := verify(t, fsys)
		got, err := dump(t, fsys, d < forgedEntries)
		switch {
		case d >= forgedEntries || !chained(files):
		case err == nil && got != want:
			t.Errorf("the dump is\n%swant\n%s", got, want)
		case err != nil && report.Status == admin.Sound:
			t.Errorf("verify finds it sound, and the dump fails: %v", err)
		}
	})
}
