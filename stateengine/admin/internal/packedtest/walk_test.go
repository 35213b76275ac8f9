package packedtest_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// A walk runs commands in a random order, so that each meets what the others leave.
type walk struct {
	ledger
	*rand.Rand
	fsys *vfs.FS
}

func TestCommandsInAnyOrder(t *testing.T) {
	needEngine(t, rocksdb.Engine())
	ledgers := []ledger{small, twoKinds, {name: "rocksdb", kinds: []kind{large, wavering}, engine: rocksdb.Engine()}, mixed}
	for seed := range testenv.ByTier(2, 4, 200) {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			l := ledgers[seed%len(ledgers)]
			w := &walk{l, rand.New(rand.NewPCG(uint64(seed), 0)), l.written(t, last).Mount(t)}
			steps := []func(*testing.T) string{w.run, w.run, w.run, w.repartition, w.convert, w.collect, w.restore, w.rewind, w.damage, w.damage}
			for range 20 {
				t.Log(steps[w.IntN(len(steps))](t))
				batch, input := w.newest(t)
				wantClean(t, w.fsys, batch, w.model(input))
			}
		})
	}
}

func (w *walk) newest(t *testing.T) (batch int64, input int) {
	committed, err := checkpoint.Latest(t.Context(), w.fsys)
	dt.Must(t, err)
	input, err = strconv.Atoi(committed.End[0])
	dt.Must(t, err)
	return committed.Number, input
}

func (w *walk) run(t *testing.T) string {
	_, input := w.newest(t)
	input += 1 + w.IntN(4)
	w.runTo(t, w.fsys, input)
	return fmt.Sprint("ran to input ", input)
}

func (w *walk) inPlace() admin.Target {
	inPlace := target(nil)
	inPlace.DropUncommitted = true // a rewind leaves one
	return inPlace
}

func (w *walk) repartition(t *testing.T) string {
	partitions := 1 + (inspect(t, w.fsys).Partitions+w.IntN(2))%3
	_, err := admin.Repartition(t.Context(), w.fsys, partitions, &admin.RepartitionOptions{Target: w.inPlace()})
	dt.Must(t, err)
	return fmt.Sprint("repartitioned into ", partitions)
}

func (w *walk) convert(t *testing.T) string {
	for _, to := range []checkpoint.Layout{checkpoint.Spark, checkpoint.Packed} {
		_, err := admin.Convert(t.Context(), w.fsys, &admin.ConvertOptions{Target: w.inPlace(), Layout: to})
		dt.Must(t, err)
		if to == checkpoint.Spark && w.IntN(2) == 0 {
			w.run(t)
		}
	}
	return "converted there and back"
}

func (w *walk) collect(t *testing.T) string {
	return fmt.Sprint("kept ", collect(t, w.fsys, 1+w.IntN(3), true).Kept)
}

func (w *walk) restore(t *testing.T) string {
	w.fsys = copyOf(t, w.fsys, admin.CopyOptions{Sink: admin.NoSink()})
	return "went on in a copy"
}

func (w *walk) rewind(t *testing.T) string {
	batches := retained(t, w.fsys)
	batch := batches[w.IntN(len(batches))]
	err := repairing(&batch)(t.Context(), w.fsys, nil)
	if errors.Is(err, admin.ErrRefused) { // as it is behind a repartition
		wantError(t, err, admin.ErrRefused, "cannot be recovered exactly")
		return fmt.Sprint("could not rewind to ", batch)
	}
	dt.Must(t, err)
	return fmt.Sprint("rewound to ", batch)
}

// damage flips a byte of a commit, and makes the repair that verify offers.
func (w *walk) damage(t *testing.T) string {
	files := dt.Read(t, w.fsys)
	commits := commitsOf(files)
	batch := commits[w.IntN(len(commits))]
	name, headSize := layout.CommitEntry(batch), indexOf(t, files, batch).HeadSize()
	at := w.Int64N(int64(len(files[name])))
	files[name] = flipped(files[name], at)
	damaged := files.Mount(t)
	report := dt.Verify(t, damaged)
	did := fmt.Sprintf("flipped byte %d of %s: %s", at, name, dt.Spell(report))
	switch remedy := report.Remedy; {
	case !dt.Has(report, "* * "+name) && batch < retained(t, w.fsys)[0] && at >= headSize:
		w.fsys = damaged // the part is of no store's history any longer, as the later steps must bear out
	case !dt.Has(report, "* * "+name):
		t.Fatal("unseen: ", did)
	case remedy == nil || remedy.Possible != (report.LoadableBatch != nil):
		t.Fatalf("verify offers %+v: %s", remedy, did)
	case remedy.Possible:
		if err := repairing(remedy.ToBatch)(t.Context(), damaged, nil); err != nil {
			t.Fatal(err, ": ", did)
		}
		w.fsys = damaged
	}
	return did
}
