package stateengine_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const storeDir = "state/0/0"

type contents = map[string]string

func needRocksDB(t *testing.T) stateengine.Engine {
	t.Helper()
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB: run the tests through tools/scripts/with-rocksdb")
	}
	return rocksdb.Engine()
}

// onBothEngines runs one test on the memory engine and on RocksDB.
func onBothEngines(t *testing.T, test func(t *testing.T, f *fixture)) {
	t.Run("memory", func(t *testing.T) { test(t, newFixture(t, stateengine.Engine{}, "hfsnap")) })
	t.Run("rocksdb", func(t *testing.T) { test(t, onRocksDB(t)) })
}

func onRocksDB(t *testing.T) *fixture { return newFixture(t, needRocksDB(t), "zip") }

// A fixture is one storage, and the means to start processes on it.
type fixture struct {
	t        *testing.T
	disk     *vfs.FS
	opts     stateengine.Options
	snapshot string // the extension of this engine's snapshots
	log      logBuffer
}

func newFixture(t *testing.T, engine stateengine.Engine, snapshot string) *fixture {
	f := &fixture{t: t, disk: mem.New(nil), snapshot: snapshot}
	f.opts.Engine, f.opts.SnapshotEvery = engine, 2
	f.opts.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	return f
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) contains(text string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.text.String(), text)
}

// A process is a DB whose maintenance runs only when the test says.
type process struct {
	*stateengine.DB
	t      *testing.T
	faults *faultfs.Script
}

// start starts a process. Unless the options name a work folder, it has an empty one.
func (f *fixture) start() *process {
	f.t.Helper()
	opts := f.opts
	if opts.WorkDir == "" {
		opts.WorkDir = f.t.TempDir()
	}
	fsys, faults := faultfs.Wrap(f.disk)
	db, err := stateengine.Open(fsys, &opts)
	must(f.t, err)
	f.t.Cleanup(func() { must(f.t, errors.Join(db.Close(), fsys.Close())) })
	db.PauseMaintenance()
	return &process{db, f.t, faults}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error, mentions ...string) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("error = %v, want %v", err, want)
	}
	for _, text := range mentions {
		if !strings.Contains(err.Error(), text) {
			t.Fatalf("error = %v, want it to mention %q", err, text)
		}
	}
}

func (p *process) begin(from stateengine.Ref) *stateengine.Txn {
	p.t.Helper()
	txn, err := p.Begin(p.t.Context(), from)
	must(p.t, err)
	return txn
}

func (p *process) finish(txn *stateengine.Txn) stateengine.Ref {
	p.t.Helper()
	ref, err := txn.Commit(p.t.Context())
	must(p.t, err)
	return ref
}

// commit puts rows on top of a version, and waits for the local snapshot if one is due.
func (p *process) commit(from stateengine.Ref, rows contents) stateengine.Ref {
	p.t.Helper()
	txn := p.begin(from)
	for key, value := range rows {
		must(p.t, txn.Put([]byte(key), []byte(value)))
	}
	ref := p.finish(txn)
	_ = p.AwaitMaintenance(p.t.Context()) // it would repeat an earlier failure that the test has caused
	return ref
}

func (p *process) maintain() {
	p.t.Helper()
	must(p.t, p.Maintain(p.t.Context()))
}

// grow commits n versions after those in refs, publishing each snapshot.
// Version v adds the row of upTo(v).
func (p *process) grow(refs []stateengine.Ref, n int) []stateengine.Ref {
	p.t.Helper()
	if len(refs) == 0 {
		refs = []stateengine.Ref{{}}
	}
	for range n {
		version := len(refs)
		refs = append(refs, p.commit(refs[version-1], contents{fmt.Sprintf("key%03d", version): "value", "last": fmt.Sprint(version)}))
		p.maintain()
	}
	return refs
}

func upTo(version int) contents {
	rows := contents{"last": fmt.Sprint(version)}
	for v := 1; v <= version; v++ {
		rows[fmt.Sprintf("key%03d", v)] = "value"
	}
	return rows
}

func scanAll(t testing.TB, rows *stateengine.Rows) contents {
	t.Helper()
	got, err := tryScan(rows)
	must(t, err)
	return got
}

func tryScan(rows *stateengine.Rows) (contents, error) {
	got := contents{}
	for row, err := range rows.Scan() {
		if err != nil {
			return nil, err
		}
		got[string(row.Key)] = string(row.Value)
	}
	return got, nil
}

func wantRows(t testing.TB, rows *stateengine.Rows, want contents) {
	t.Helper()
	if got := scanAll(t, rows); !maps.Equal(got, want) {
		t.Fatalf("rows (-want +got):\n%s", cmp.Diff(want, got))
	}
}

// check opens a version on an empty disk, and in a view, and compares every
// row. It allows no repair, which would hide a bad snapshot.
func (f *fixture) check(ref stateengine.Ref, want contents) {
	f.t.Helper()
	strict := f.clone()
	strict.opts.DisableRepair, strict.opts.WorkDir = true, ""
	p := strict.start()
	wantRows(f.t, &p.begin(ref).Rows, want)
	must(f.t, p.Close())

	view, err := stateengine.OpenView(f.t.Context(), f.disk, ref, &stateengine.ViewOptions{ReadOptions: strict.opts.ReadOptions})
	must(f.t, err)
	defer view.Close()
	wantRows(f.t, &view.Rows, want)
}

func (f *fixture) clone() *fixture {
	return &fixture{t: f.t, disk: f.disk, opts: f.opts, snapshot: f.snapshot}
}

// files returns the stored names that end in suffix.
func (f *fixture) files(suffix string) []string {
	f.t.Helper()
	var names []string
	for info, err := range f.disk.List(f.t.Context(), ".", &vfs.ListOptions{Recursive: true}) {
		must(f.t, err)
		if strings.HasSuffix(info.Name, suffix) {
			names = append(names, info.Name)
		}
	}
	return names
}

func fileOf(ref stateengine.Ref, extension string) string {
	return path.Join(ref.Store.String(), fmt.Sprintf("%d_%s.%s", ref.Version, ref.ID, extension))
}

func (f *fixture) exists(name string) bool { return slices.Contains(f.files(name), name) }

func (f *fixture) damage(name string, rot faultfs.Rot) {
	f.t.Helper()
	must(f.t, faultfs.Damage(f.t.Context(), f.disk, name, rot))
}

func (f *fixture) read(name string) []byte {
	f.t.Helper()
	data, err := f.disk.Unchecked().ReadFile(f.t.Context(), name)
	must(f.t, err)
	return data
}

func with(base contents, more contents) contents {
	rows := maps.Clone(base)
	maps.Copy(rows, more)
	return rows
}

func budget(t *testing.T, bytes int64) *stateengine.Budget {
	t.Helper()
	b, err := stateengine.NewBudget(bytes, 0)
	must(t, err)
	return b
}

// bulk returns n rows of about 100 bytes.
func bulk(prefix string, n int) contents {
	rows := contents{}
	for i := range n {
		rows[fmt.Sprintf("%s%06d", prefix, i*7919%1000003)] = strings.Repeat(fmt.Sprint(i%10), 90)
	}
	return rows
}
