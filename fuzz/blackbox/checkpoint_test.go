package blackbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/pierrec/lz4/v4"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/vfs"
)

const (
	lastBatch  = 2
	partitions = 2
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type file struct {
	name  string
	data  []byte
	stamp vfs.Stamp
}

type word struct{ Word string }

type tally struct {
	Count int64
	Seen  []string
}

// A setup is how a checkpoint is written.
type setup struct {
	name   string
	engine stateengine.Engine
	layout checkpoint.Layout
	// inline says that snapshots are parts of the commits, so that the stores have no files.
	inline bool
}

var (
	sparkInMemory = setup{name: "spark-memory", layout: checkpoint.Spark}
	packedInline  = setup{name: "packed-inline", layout: checkpoint.Packed, inline: true}
)

func setups() []setup {
	if !rocksdb.Available() {
		return []setup{sparkInMemory, packedInline, {name: "packed-memory", layout: checkpoint.Packed}}
	}
	return []setup{
		sparkInMemory, {name: "spark-rocksdb", engine: rocksdb.Engine(), layout: checkpoint.Spark},
		packedInline, {name: "packed-rocksdb", engine: rocksdb.Engine(), layout: checkpoint.Packed},
	}
}

func (s setup) hasZips() bool { return strings.HasSuffix(s.name, "rocksdb") }

func (s setup) options(t testing.TB, snapshotEvery int) *checkpoint.Options {
	opts := &checkpoint.Options{Options: stateengine.Options{Engine: s.engine, SnapshotEvery: snapshotEvery}, Layout: s.layout}
	if s.layout == checkpoint.Packed && !s.inline {
		var err error
		opts.Budget, err = stateengine.NewBudget(64<<10, 0) // which lets no snapshot into a commit
		must(t, err)
	}
	return opts
}

// written returns a checkpoint in which operator 0 has schemas, and needs a
// snapshot and a changelog. Operator 1 has families and row checksums.
func written(t testing.TB, s setup) (files []file) {
	ctx, fsys := t.Context(), mem.New(nil)
	keys, err := sparkrow.NewCodec[word]()
	must(t, err)
	values, err := sparkrow.NewCodec[tally]()
	must(t, err)
	opts := s.options(t, 2)
	opts.Partitions, opts.Now = partitions, func() time.Time { return time.UnixMilli(1e12) }
	c, err := checkpoint.Open(ctx, fsys, []checkpoint.Store{
		{Schema: checkpoint.Schema{Key: keys.Schema(), Value: values.Schema()}},
		{Operator: 1, Families: map[string]checkpoint.Schema{"list": {}}, RowChecksums: true},
	}, opts)
	must(t, err)
	c.DB().PauseMaintenance()
	for n := range lastBatch + 1 {
		batch, err := c.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{strconv.Itoa(n)}, nil })
		must(t, err)
		txnOf := func(operator, partition int, err error) *stateengine.Txn {
			must(t, err)
			txn, err := batch.Txn(ctx, stateengine.StoreID{Operator: operator, Partition: partition})
			must(t, err)
			return txn
		}
		for _, w := range []word{{"a"}, {"b"}, {"c"}, {fmt.Sprint("new", n)}} {
			key, err := keys.AppendKey(nil, w)
			must(t, err)
			value, err := values.Append(nil, tally{int64(n), []string{w.Word}})
			must(t, err)
			partition, err := keys.Partition(w, partitions)
			if txn := txnOf(0, partition, err); w.Word == "c" && n == lastBatch {
				must(t, txn.Delete(key))
			} else {
				must(t, txn.Put(key, value))
			}

			partition, err = checkpoint.Schema{}.Partition([]byte(w.Word), partitions)
			list, err := txnOf(1, partition, err).OpenFamily("list")
			must(t, err)
			must(t, list.Merge([]byte(w.Word), []byte{byte(n)}))
		}
		must(t, batch.Commit(ctx))
		must(t, c.DB().Maintain(ctx))
	}
	must(t, c.Close(ctx))

	for info, err := range fsys.List(ctx, ".", &vfs.ListOptions{Recursive: true}) {
		must(t, err)
		r, err := fsys.Open(ctx, info.Name)
		must(t, err)
		data, err := io.ReadAll(r)
		must(t, err)
		files = append(files, file{info.Name, data, r.Info().Stamp})
		must(t, r.Close())
	}
	return files
}

// mount stores the files. Each keeps the stamp of its sound bytes, as after bit rot.
func mount(t testing.TB, files []file, stamps bool) *vfs.FS {
	fsys := mem.New(&mem.Options{NoStamps: !stamps})
	for _, f := range files {
		upload, err := fsys.Backend().Create(t.Context(), vfs.CreateRequest{Name: f.name, Stamp: &f.stamp, KeepStamp: true})
		must(t, err)
		_, err = upload.Write(f.data)
		must(t, err)
		must(t, upload.Commit(t.Context()))
		must(t, upload.Close())
	}
	return fsys
}

func withoutSidecars(files []file) (rest []file) {
	for _, f := range files {
		if !strings.HasSuffix(f.name, ".crc") {
			rest = append(rest, f)
		}
	}
	return rest
}

var ourField = regexp.MustCompile(`,"holdfast":\{.*\}\}`)

// likeSparks takes away the digest chain, and the checksums inside changelogs.
func likeSparks(t testing.TB, files []file) (rest []file) {
	for _, f := range withoutSidecars(files) {
		switch {
		case strings.HasPrefix(f.name, "_holdfast/"):
			continue
		case strings.HasSuffix(f.name, ".changelog"):
			f.data = asRawLZF(t, f.data)
		case !strings.HasPrefix(f.name, "state/"):
			f.data = ourField.ReplaceAll(f.data, []byte("}"))
		}
		rest = append(rest, f)
	}
	return rest
}

// asRawLZF recodes a changelog of one lz4 block as one uncompressed lzf chunk.
func asRawLZF(t testing.TB, data []byte) []byte {
	const headerSize, compressed = 21, 0x20
	plain := data[headerSize:][:binary.LittleEndian.Uint32(data[9:])]
	if data[8]&compressed != 0 {
		stored := plain
		plain = make([]byte, binary.LittleEndian.Uint32(data[13:]))
		_, err := lz4.UncompressBlock(stored, plain)
		must(t, err)
	}
	plain = bytes.ReplaceAll(plain, []byte(`"digest"`), []byte(`"unread"`))
	return append(binary.BigEndian.AppendUint16([]byte("ZV\x00"), uint16(len(plain))), plain...)
}
