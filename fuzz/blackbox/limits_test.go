package blackbox

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/limit/limittest"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/fencedlog"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/vfs"
)

func limitedTo(t *testing.T, fsys *vfs.FS, name string, value int64) *vfs.FS {
	var limits vfs.Limits
	must(t, limits.Set(name, value))
	fsys, err := fsys.WithLimits(limits)
	must(t, err)
	return fsys
}

func wantLimit(t *testing.T, what string, err error, name string) {
	t.Helper()
	if !errors.Is(err, vfs.ErrLimit) || errors.Is(err, vfs.ErrCorrupt) || !strings.Contains(err.Error(), fmt.Sprintf("limit %q", name)) {
		t.Errorf("%s gave %v, want the limit %s", what, err, name)
	}
}

// wantUnjudged expects each command to name the limit, find no damage and change nothing.
func wantUnjudged(t *testing.T, fsys *vfs.FS, name string) {
	t.Helper()
	fsys = fsys.Observe(func(r vfs.Request) {
		if r.Op == vfs.OpCreate || r.Op == vfs.OpRemove {
			t.Errorf("%s of %s", r.Op, r.Name)
		}
	})
	report := verify(t, fsys)
	if report.Status != admin.Incomplete || !slices.ContainsFunc(report.Findings, func(f admin.Finding) bool {
		return f.Code == "over-limit" && f.Path != "." && strings.Contains(f.Message, fmt.Sprintf("limit %q", name))
	}) {
		t.Errorf("verify found %+v", report)
	}
	_, err := dump(t, fsys, true)
	wantLimit(t, "dump", err, name)
	_, err = admin.Repair(t.Context(), fsys, &admin.RepairOptions{Options: options, Apply: true, ToBatch: new(int64(0))})
	wantLimit(t, "repair", err, name)
	_, err = admin.Collect(t.Context(), fsys, 1, &admin.CollectOptions{Options: options, Apply: true, Stopped: true})
	wantLimit(t, "gc", err, name)
}

func TestSoundCheckpointPastALimitIsLeftAlone(t *testing.T) {
	for _, s := range setups() {
		files := written(t, s)
		names := []string{"log-entry", "metadata", "depth", "partitions", "key", "value", "block", "snapshot-index"}
		if !s.inline {
			names = append(names, "sidecar")
		}
		if s.hasZips() {
			names = append(names, "zip-entries", "zip-bytes")
		}
		for _, name := range names {
			t.Run(s.name+"/"+name, func(t *testing.T) { wantUnjudged(t, limitedTo(t, mount(t, files, true), name, 1), name) })
		}
	}
}

// zstdOf compresses a start, and then more zeros than a reader looks through.
func zstdOf(t *testing.T, start []byte) []byte {
	var out bytes.Buffer
	w, err := zstd.NewWriter(&out, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<17))
	must(t, err)
	_, err = w.Write(append(start, make([]byte, 65<<20)...))
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func zipClaiming(t *testing.T, size uint64) []byte {
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	w, err := archive.CreateRaw(&zip.FileHeader{Name: "MANIFEST-5", Method: zip.Deflate, CompressedSize64: 1, UncompressedSize64: size})
	must(t, err)
	_, err = w.Write([]byte{0})
	must(t, errors.Join(err, archive.Close()))
	return out.Bytes()
}

func TestHugeInputIsRefusedInLittleMemory(t *testing.T) {
	const huge = 1 << 30
	length := binary.BigEndian.AppendUint32(nil, huge)
	ours, packed := written(t, sparkInMemory), written(t, packedInline)
	sparks := likeSparks(t, ours)
	replace := func(data []byte) func(file) file { return func(f file) file { f.data = data; return f } }
	for _, tt := range []struct {
		limit, pattern string
		files          []file
		edit           func(file) file
		size           int64 // to which the file is extended, sparsely
	}{
		{limit: "log-entry", pattern: "commits/2", files: ours, size: huge},
		{limit: "log-entry", pattern: "commits/2", files: packed, size: 2 * huge, edit: func(f file) file {
			f.data = binary.LittleEndian.AppendUint32(bytes.Clone(f.data[:indexAt(f.data)]), huge)
			return f
		}},
		{limit: "metadata", pattern: "metadata", files: ours, size: huge},
		{limit: "metadata", pattern: "_holdfast/schemas/*", files: ours, size: huge},
		{limit: "sidecar", pattern: "state/0/0/3_*.crc", files: ours, size: huge},
		{limit: "key", pattern: "state/0/0/3_*", files: sparks, edit: replace(zstdOf(t, length))},
		{limit: "value", pattern: "state/0/0/3_*", files: sparks, edit: replace(zstdOf(t, append([]byte("\x00\x00\x00\x01k"), length...)))},
		{limit: "block", pattern: "state/0/0/3_*", files: sparks, size: huge, edit: replace(append([]byte("\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01"), length...))},
		{limit: "snapshot-index", pattern: "state/0/0/2_*.hfsnap", files: sparks, edit: func(f file) file {
			return file{name: strings.TrimSuffix(f.name, "hfsnap") + "zip", data: zipClaiming(t, huge)}
		}},
		{limit: "partitions", pattern: "offsets/2", files: sparks, edit: func(f file) file {
			f.data = bytes.Replace(f.data, []byte(`partitions":"2"`), []byte(`partitions":"2000000000"`), 1)
			return f
		}},
		{limit: "depth", pattern: "state/0/0/_metadata/schema", files: sparks, edit: replace(append([]byte("\x00\x02v1\xff\xff"), bytes.Repeat([]byte("["), 0xffff)...))},
	} {
		t.Run(tt.limit+"/"+path.Base(tt.pattern), func(t *testing.T) {
			dir := t.TempDir()
			for _, f := range tt.files {
				chosen, _ := path.Match(tt.pattern, f.name)
				if chosen && tt.edit != nil {
					f = tt.edit(f)
				}
				name := filepath.Join(dir, f.name)
				must(t, errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, f.data, 0o600)))
				if chosen && tt.size > 0 {
					must(t, os.Truncate(name, tt.size))
				}
			}
			fsys, err := local.New(dir, nil)
			must(t, err)
			limittest.AllocatesUnder(t, 256<<20, func() { wantUnjudged(t, fsys, tt.limit) })
		})
	}
}

// A limit must not stand between a flipped bit and its repair.
func TestLengthBeyondTheEndOfTheFileIsDamage(t *testing.T) {
	files := likeSparks(t, written(t, sparkInMemory))
	i := slices.IndexFunc(files, func(f file) bool { return strings.HasPrefix(f.name, "state/0/0/3_") })
	for _, data := range []string{"ZV\x00\x00\x05\x40\x00\x00\x01k", "\x82SNAPPY\x00\x00\x00\x00\x01\x00\x00\x00\x01\x40\x00\x00\x01k"} {
		files[i].data = []byte(data)
		if report := verify(t, mount(t, files, false)); report.Status != admin.Damaged || report.Findings[0].Path != files[i].name {
			t.Errorf("%q gave %+v", data, report)
		}
	}
}

func plan(offset string) checkpoint.Plan {
	return func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{offset}, nil }
}

func TestWriterStoresNothingThatItsLimitsWouldRefuse(t *testing.T) {
	for _, s := range setups() {
		t.Run(s.name, func(t *testing.T) {
			ctx := t.Context()
			fsys, err := mem.New(nil).WithLimits(vfs.Limits{LogEntry: 2000, Key: 20, Value: 10_000, Block: 30_000, Depth: 10, Partitions: 2})
			must(t, err)
			opts := s.options(t, 1)
			opts.Partitions, opts.Budget = 3, nil // a list that spills is in many blocks, and each is within the limit
			stores := []checkpoint.Store{{Families: map[string]checkpoint.Schema{}, RowChecksums: true}}
			_, err = checkpoint.Open(ctx, fsys, stores, opts)
			wantLimit(t, "a count of 3", err, "partitions")

			opts.Partitions = 1
			deep, err := sparkrow.NewCodec[[][][][][][]int]()
			must(t, err)
			_, err = checkpoint.Open(ctx, fsys, []checkpoint.Store{{Schema: checkpoint.Schema{Value: deep.Schema()}}}, opts)
			wantLimit(t, "a deep schema", err, "depth")

			c, err := checkpoint.Open(ctx, fsys, stores, opts)
			must(t, err)
			defer c.Close(ctx)
			c.DB().PauseMaintenance()
			_, err = c.Begin(ctx, plan(strings.Repeat("x", 2000)))
			wantLimit(t, "a long offset", err, "log-entry")

			// A stored key gains a family's id and, in a delete, a checksum. A value gains 8 bytes.
			key, value := make([]byte, 20-2-4), make([]byte, 10_000-8)
			for _, offset := range []string{"0", "1"} {
				batch, err := c.Begin(ctx, plan(offset))
				must(t, err)
				txn, err := batch.Txn(ctx, stateengine.StoreID{})
				must(t, err)
				wantLimit(t, "a long key", txn.Put(append(key, 0), nil), "key")
				wantLimit(t, "a long value", txn.Merge(key, append(value, 0)), "value")
				must(t, errors.Join(txn.Put(key, value), txn.Delete(key)))
				for range 4 * int(batch.Number) { // each within its limit, and the list past a block's
					must(t, txn.Merge(key, value))
				}
				must(t, batch.Commit(ctx))
			}
			wantLimit(t, "the snapshot", c.DB().Maintain(ctx), "block")
			if report := verify(t, fsys); report.Status != admin.Sound || *report.LoadableBatch != 1 {
				t.Errorf("verify found %+v", report)
			}
		})
	}
}

func TestFencedLogKeepsToTheLimitOfAnEntry(t *testing.T) {
	ctx, disk := t.Context(), mem.New(nil)
	small, entry := limitedTo(t, disk, "log-entry", 100), fencedlog.Entry{Data: make([]byte, 100)}
	w, err := fencedlog.Open(ctx, small)
	must(t, err)
	wantLimit(t, "Append", w.Append(ctx, entry), "log-entry")
	w, err = fencedlog.Open(ctx, disk)
	must(t, err)
	must(t, w.Append(ctx, entry))
	_, err = fencedlog.NewReader(small).Read(ctx, 0)
	wantLimit(t, "Read", err, "log-entry")
}
