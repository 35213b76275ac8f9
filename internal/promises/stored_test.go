package promises

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/fencedlog"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

func TestEveryReleasedFormatOpensWhole(t *testing.T) {
	eachSample(t, "format-*.zip", func(t *testing.T, name string, sample []byte) {
		var format int
		_, err := fmt.Sscanf(name, "format-%d.zip", &format)
		must(t, err)
		checkSample(t, sample, format)
	})
}

// eachSample runs a subtest for each stored sample whose name matches.
func eachSample(t *testing.T, pattern string, check func(t *testing.T, name string, sample []byte)) {
	files, err := filepath.Glob(filepath.Join("testdata", pattern))
	if err != nil || len(files) == 0 {
		t.Fatalf("found no sample: %v", err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			sample, err := os.ReadFile(file)
			must(t, err)
			check(t, filepath.Base(file), sample)
		})
	}
}

// checkSample opens a sample as it was stored, and as a copy that lost the stamps has it.
func checkSample(t *testing.T, sample []byte, format int) {
	for name, stamps := range map[string]bool{"with stamps": true, "without stamps": false} {
		t.Run(name, func(t *testing.T) {
			fresh := func(dir string) *vfs.FS { return sub(t, unpack(t, sample, stamps), dir) }
			checkSealed(t, fresh(sealed), stamps)
			checkNumbered(t, fresh(numbered))
			checkWork(t, fresh("."), rewound)
			if format >= 2 {
				checkTree(t, fresh(tree))
				checkParity(t, fresh(withParity))
				checkBackup(t, fresh(backup))
				if value, err := fencedlog.NewPointer(fresh(pointer)).Get(t.Context()); err != nil || string(value.Data) != tree {
					t.Errorf("the pointer holds %q, %v", value.Data, err)
				}
			}
			for _, engine := range engines() {
				checkLedger(t, fresh(rewound), engine, 2)
				checkLedger(t, fresh(repartitioned), engine, 3)
			}
			if stamps { // what is converted is read as the checks above read it
				checkConversions(t, fresh(rewound), checkpoint.Spark)
				checkConversions(t, fresh(repartitioned), checkpoint.Spark)
			}
			for _, dir := range []string{repartitioned, unfinished} {
				fsys := fresh(dir)
				_, err := admin.Undo(t.Context(), fsys, &admin.UndoOptions{Apply: true, Change: 1})
				must(t, err)
				checkLedger(t, fsys, stateengine.Engine{}, 2)
			}
			fsys := fresh(unfinished)
			done, err := admin.Repartition(t.Context(), fsys, 3, &admin.RepartitionOptions{Target: admin.Target{Apply: true}})
			if must(t, err); !done.Resumed {
				t.Error("the unfinished repartition was begun anew")
			}
			checkLedger(t, fsys, stateengine.Engine{}, 3)
		})
	}
}

// checkLedger requires that every file verifies, every retained batch loads, and the program goes on.
func checkLedger(t *testing.T, fsys *vfs.FS, engine stateengine.Engine, partitions int) {
	t.Helper()
	checkSound(t, fsys)
	latest, err := checkpoint.Latest(t.Context(), fsys)
	if must(t, err); eventAt(t, latest.End) != lastStored || latest.Partitions != partitions {
		t.Fatalf("the checkpoint ends at %q in %d partitions, want %d in %d", latest.End, latest.Partitions, lastStored, partitions)
	}
	for number := latest.Number; number > latest.Number-4; number-- {
		batch, err := checkpoint.At(t.Context(), fsys, number)
		must(t, err)
		checkRaw(t, fsys, batch)
	}

	checkResumes(t, fsys, engine, lastStored)
}

// resumedEvents is enough for a snapshot and for retention.
const resumedEvents = 6

// checkResumes requires that the program goes on after an event, in the layout that it finds.
func checkResumes(t *testing.T, fsys *vfs.FS, engine stateengine.Engine, after int64) {
	t.Helper()
	layout := layoutOf(t, fsys)
	l := openLedger(t, fsys, engine).runTo(after + resumedEvents)
	last, _ := l.Last()
	if repairs := l.DB().Metrics().Repairs; repairs > 0 {
		t.Errorf("%d loads went round a snapshot", repairs)
	}
	must(t, l.Close(t.Context()))
	checkRaw(t, fsys, last)
	checkSound(t, fsys)
	wantLayout(t, fsys, layout)
}

func checkSound(t *testing.T, fsys *vfs.FS) {
	t.Helper()
	report, err := admin.Verify(t.Context(), fsys, nil)
	if must(t, err); report.Status != admin.Sound {
		t.Errorf("the status is %s", report.Status)
	}
	for _, f := range report.Findings {
		if f.Severity != admin.SeverityInfo {
			t.Errorf("%s %s %s: %s", f.Severity, f.Code, f.Path, f.Message)
		}
	}
}

func checkSealed(t *testing.T, fsys *vfs.FS, stamps bool) {
	for name, want := range sealedFiles() {
		report, err := integrity.Check(t.Context(), fsys, name)
		if err != nil || report.State != integrity.OK || report.Sidecar != integrity.SidecarSound {
			t.Errorf("Check(%s) = %+v, %v", name, report, err)
		}
		if stamps { // which must vouch for the file alone
			must(t, fsys.Remove(t.Context(), name+".crc", path.Join(path.Dir(name), "."+path.Base(name)+".hfsum")))
		}
		if got, err := integrity.Wrap(fsys, nil).ReadFile(t.Context(), name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("ReadFile(%s) gives %d bytes, %v; want the %d that were written", name, len(got), err, len(want))
		}
	}
}

// checkBackup requires that a backup is sound, starts no program, and can be restored.
func checkBackup(t *testing.T, fsys *vfs.FS) {
	checkSound(t, fsys)
	if _, err := checkpoint.Open(t.Context(), fsys, nil, nil); !errors.Is(err, checkpoint.ErrBackup) {
		t.Errorf("Open = %v, want ErrBackup", err)
	}
	restored := mem.New(nil)
	_, err := admin.Copy(t.Context(), restored, fsys, &admin.CopyOptions{Sink: admin.NoSink()})
	must(t, err)
	l := openLedger(t, restored, stateengine.Engine{}).runTo(lastStored + 2)
	last, _ := l.Last()
	checkRaw(t, restored, last)
}

func checkNumbered(t *testing.T, fsys *vfs.FS) {
	log, err := fencedlog.Open(t.Context(), fsys)
	must(t, err)
	must(t, log.Append(t.Context(), fencedlog.Entry{Number: 4, Data: []byte(rawKey(4))}))
	for n := range int64(5) {
		entry, err := log.Read(t.Context(), n)
		if trimmed := n < 2; trimmed && !errors.Is(err, fencedlog.ErrNoEntry) || !trimmed && (err != nil || string(entry.Data) != rawKey(n)) {
			t.Errorf("entry %d = %q, %v", n, entry.Data, err)
		}
	}
}

// checkWork has today's worker take work, and so a Ref, from the sample's release.
func checkWork(t *testing.T, root *vfs.FS, dir string) {
	data, err := root.ReadFile(t.Context(), pendingWork)
	must(t, err)
	var work checkpoint.Work
	must(t, json.Unmarshal(data, &work))
	db, err := stateengine.Open(sub(t, root, dir), nil)
	must(t, err)
	defer db.Close()
	l := declareLedger(t)
	state, txn, err := l.op.BeginWork(t.Context(), work, db)
	must(t, err)
	defer txn.Abort()
	held := 0
	for n := range int64(accounts) {
		partition, err := l.op.Partition(accountOf(n), work.Batch.Partitions)
		if must(t, err); partition == work.From.Store.Partition {
			held++
			if got, want := l.read(state, accountOf(n)).Total, accountBefore(accountOf(n), lastStored+1).Total; got != want {
				t.Errorf("the worker finds %d in %s, want %d", got, accountOf(n), want)
			}
		}
	}
	if held == 0 {
		t.Error("no account is in the work's partition")
	}
}

// engines returns the memory engine, and then RocksDB if this build has it.
func engines() []stateengine.Engine {
	if rocksdb.Available() {
		return []stateengine.Engine{{}, rocksdb.Engine()}
	}
	return []stateengine.Engine{{}}
}

func unpack(t *testing.T, sample []byte, stamps bool) *vfs.FS {
	archive, err := zip.NewReader(bytes.NewReader(sample), int64(len(sample)))
	must(t, err)
	fsys := mem.New(&mem.Options{NoStamps: !stamps})
	for _, entry := range archive.File {
		stamp := vfs.DecodeStamp(entry.Name, entry.Comment)
		if stamp.WriteID == "" {
			t.Fatalf("%s: cannot decode the stamp %q", entry.Name, entry.Comment)
		}
		upload, err := fsys.Backend().Create(t.Context(), vfs.CreateRequest{Name: entry.Name, Stamp: &stamp, KeepStamp: true})
		must(t, err)
		r, err := entry.Open()
		must(t, err)
		_, err = io.Copy(upload, r)
		must(t, errors.Join(err, r.Close(), upload.Commit(t.Context()), upload.Close()))
	}
	return fsys
}

func sub(t *testing.T, fsys *vfs.FS, dir string) *vfs.FS {
	fsys, err := fsys.Sub(dir)
	must(t, err)
	return fsys
}
