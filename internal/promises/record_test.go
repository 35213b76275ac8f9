package promises

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"io/fs"
	"math"
	"os"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/fencedlog"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

var record = flag.String("record", "", "write a sample of today's stored format to this new `file`, such as testdata/format-2.zip")

// The folders of a sample, and where each ledger stopped.
const (
	rewound       = "rewound"       // on RocksDB; rewound once, with an abandoned batch, a failed snapshot and an uncommitted batch
	repartitioned = "repartitioned" // on the memory engine; from 2 partitions to 3
	unfinished    = "unfinished"    // the same, killed on the way
	sealed        = "sealed"        // files with sidecars
	numbered      = "numbered"      // a fenced log
	tree          = "tree"          // from format 2 on: a published tree
	withParity    = "parity"        // likewise: files with parity
	backup        = "backup"        // likewise: of the repartitioned ledger
	pointer       = "pointer"       // likewise: a name that was swapped once
	pendingWork   = "work.json"     // of the rewound ledger's uncommitted batch

	lastStored = 14
)

// sealedFiles has an empty file, a small one, and one of several blocks.
func sealedFiles() map[string][]byte {
	return map[string][]byte{"empty": {}, "small": []byte("hello"), "in/a/folder": bytes.Repeat([]byte("seventeen letters"), 9000)}
}

// TestSampleOfTodaysFormat keeps the recorder working. With -record, it saves what it wrote.
func TestSampleOfTodaysFormat(t *testing.T) {
	if *record != "" && !rocksdb.Available() {
		t.Fatal("a sample needs RocksDB; use tools/scripts/with-rocksdb")
	}
	sample := pack(t, writeSample(t))
	checkSample(t, sample, math.MaxInt)
	save(t, *record, sample)
}

// save writes a sample that has passed its checks, if a flag has named a file for it.
func save(t *testing.T, name string, sample []byte) {
	if name == "" || t.Failed() {
		return
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) // a release's sample is never replaced
	must(t, err)
	_, err = file.Write(sample)
	must(t, err)
	must(t, file.Close())
}

func writeSample(t *testing.T) *vfs.FS {
	ctx, root := t.Context(), mem.New(nil)
	must(t, root.WriteFile(ctx, pendingWork, writeRewound(t, sub(t, root, rewound))))

	apply := &admin.RepartitionOptions{Target: admin.Target{Apply: true}}
	for _, name := range []string{repartitioned, unfinished} {
		fsys := sub(t, root, name)
		must(t, openLedger(t, fsys, stateengine.Engine{}).runTo(lastStored).Close(ctx))
		dying, script := faultfs.Wrap(fsys)
		if name == unfinished {
			script.Add(faultfs.Crash(faultfs.Create, "commits/*"))
		}
		if _, err := admin.Repartition(ctx, dying, 3, apply); (err != nil) != (name == unfinished) || script.Crashed() != (name == unfinished) {
			t.Fatalf("%s: %v", name, err)
		}
	}

	for name, data := range sealedFiles() {
		must(t, integrity.Wrap(sub(t, root, sealed), nil).WriteFile(ctx, name, data))
	}

	log, err := fencedlog.Open(ctx, sub(t, root, numbered))
	must(t, err)
	for n := range int64(4) {
		must(t, log.Append(ctx, fencedlog.Entry{Number: n, Data: []byte(rawKey(n))}))
	}
	must(t, log.Trim(ctx, 2))

	writeTree(t, sub(t, root, tree))
	writeWithParity(t, sub(t, root, withParity))
	_, err = admin.Copy(ctx, sub(t, root, backup), sub(t, root, repartitioned), nil)
	must(t, err)
	_, err = fencedlog.NewPointer(sub(t, root, pointer)).Swap(ctx, fencedlog.Value{}, []byte(tree))
	must(t, err)
	return root
}

func writeRewound(t *testing.T, fsys *vfs.FS) (work []byte) {
	ctx, engine := t.Context(), engines()[len(engines())-1]
	l := openLedger(t, fsys, engine).runTo(lastStored - 1)
	last, _ := l.Last()
	must(t, l.Close(ctx))
	_, err := admin.Repair(ctx, fsys, &admin.RepairOptions{Apply: true, ToBatch: new(last.Number - 2), Sink: admin.NoSink()})
	must(t, err)

	flaky, script := faultfs.Wrap(fsys)
	l = openLedger(t, flaky, engine).runTo(lastStored - 1)
	must(t, l.begin().Abandon(ctx))
	script.Add(faultfs.Fail(faultfs.Create, "state/1/0/raw/*.zip"), faultfs.Fail(faultfs.Create, "state/1/0/raw/*.hfsnap")) // which leaves a pin
	l.step()
	delegated, err := l.begin().Delegate(stateengine.StoreID{})
	must(t, err)
	if err := l.Close(ctx); !errors.Is(err, faultfs.ErrInjected) {
		t.Fatalf("Close = %v, want the failure of the last snapshot", err)
	}
	work, err = json.Marshal(delegated)
	must(t, err)
	return work
}

// pack zips every file, with its stamp as the entry's comment.
func pack(t *testing.T, fsys *vfs.FS) []byte {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(t, fs.WalkDir(fsys.IOFS(t.Context()), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		r, err := fsys.Open(t.Context(), name)
		must(t, err)
		defer r.Close()
		w, err := archive.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Deflate, Comment: r.Info().Stamp.Encode(name)})
		must(t, err)
		_, err = r.WriteTo(w)
		return err
	}))
	must(t, archive.Close())
	return packed.Bytes()
}
