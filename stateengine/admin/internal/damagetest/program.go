package damagetest

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/vfs"
)

type number struct{ N int64 }

// A Program writes a checkpoint of ours. Batch n reads the number n, and adds it
// to a few totals, so a lost or repeated batch shows.
type Program struct {
	*checkpoint.Checkpoint
	// NewKeys is how many keys a batch adds, 1 at the start.
	NewKeys int64
	codec   *sparkrow.Codec[number]
}

// Start opens the checkpoint, with 2 partitions, a snapshot every 3 versions and 6 batches kept.
func (s Setup) Start(t testing.TB, fsys *vfs.FS) *Program {
	t.Helper()
	codec, err := sparkrow.NewCodec[number]()
	Must(t, err)
	stores := []checkpoint.Store{{Schema: checkpoint.Schema{Key: codec.Schema(), Value: codec.Schema()}}}
	opts := &checkpoint.Options{
		Options: stateengine.Options{Engine: s.Engine, SnapshotEvery: 3, Parity: s.Parity},
		Layout:  s.Layout, Partitions: 2, KeepBatches: 6,
	}
	c, err := checkpoint.Open(t.Context(), fsys, stores, opts)
	Must(t, err)
	c.DB().PauseMaintenance()
	t.Cleanup(func() { Must(t, c.Close(t.Context())) })
	return &Program{c, 1, codec}
}

// Prepare begins a batch, and makes its changes.
func (p *Program) Prepare(ctx context.Context) (*checkpoint.Batch, error) {
	batch, err := p.Begin(ctx, func(_ context.Context, input checkpoint.PlanInput) ([]string, error) {
		if len(input.Start) == 0 {
			return []string{"0"}, nil
		}
		n, err := strconv.Atoi(input.Start[0])
		return []string{strconv.Itoa(n + 1)}, err
	})
	if err != nil {
		return nil, err
	}
	n, err := strconv.ParseInt(batch.End[0], 10, 64)
	const hotKeys = 4
	for key := int64(0); key < hotKeys+p.NewKeys && err == nil; key++ {
		if key < hotKeys {
			err = p.add(ctx, batch, key, n+1)
		} else {
			err = p.add(ctx, batch, key+n*p.NewKeys, n+1)
		}
	}
	return batch, err
}

func (p *Program) add(ctx context.Context, batch *checkpoint.Batch, key, amount int64) error {
	partition, err := p.codec.Partition(number{key}, batch.Partitions)
	if err != nil {
		return err
	}
	txn, err := batch.Txn(ctx, layout.StoreID{Partition: partition})
	if err != nil {
		return err
	}
	stored, _ := p.codec.AppendKey(nil, number{key}) // a number always encodes
	old, found, err := txn.Get(stored)
	var total number
	if found {
		total, err = p.codec.Decode(old)
	}
	if err != nil {
		return err
	}
	value, _ := p.codec.Append(nil, number{total.N + amount})
	return txn.Put(stored, value)
}

// Step runs one batch, with its maintenance.
func (p *Program) Step(ctx context.Context) error {
	batch, err := p.Prepare(ctx)
	if err == nil {
		err = batch.Commit(ctx)
	}
	if err == nil {
		err = p.DB().Maintain(ctx)
	}
	return err
}

// RunTo runs batches until one is committed.
func (p *Program) RunTo(t testing.TB, batch int64) *Program {
	t.Helper()
	for last, ok := p.Last(); !ok || last.Number < batch; last, ok = p.Last() {
		Must(t, p.Step(t.Context()))
	}
	return p
}

var written sync.Map // of Files, by setup and batch

// Own returns a checkpoint that the Program has brought to a batch.
func (s Setup) Own(t testing.TB, batch int64) Files {
	t.Helper()
	key := fmt.Sprint(s, " ", s.Parity, batch)
	files, ok := written.Load(key)
	if !ok {
		fsys := Files{}.Mount(t)
		Must(t, s.Start(t, fsys).RunTo(t, batch).Close(t.Context()))
		files = Read(t, fsys)
		written.Store(key, files)
	}
	return maps.Clone(files.(Files))
}

// State returns every row of a batch, as the engine's own reader finds it.
func State(t testing.TB, fsys *vfs.FS, batch int64) string {
	t.Helper()
	s, err := inventory.Take(t.Context(), fsys)
	Must(t, err)
	b := s.At(batch)
	Must(t, b.Err)
	var out bytes.Buffer
	for _, store := range b.Stores() {
		for _, ref := range store.Refs {
			view, err := stateengine.OpenView(t.Context(), fsys, ref, &stateengine.ViewOptions{ReadOptions: stateengine.ReadOptions{DisableRepair: true}})
			Must(t, err)
			for row, err := range snapwrite.RowsOf(view) {
				Must(t, err)
				fmt.Fprintf(&out, "%s %x %x\n", ref.Store, row.Key, row.Value)
			}
			Must(t, view.Close())
		}
	}
	return out.String()
}

// Location is where the tests say that their checkpoints lie.
const Location = "file:/checkpoints/query"

// Verify checks all of a checkpoint.
func Verify(t testing.TB, fsys *vfs.FS) *admin.Report {
	t.Helper()
	report, err := admin.Verify(t.Context(), fsys, &admin.VerifyOptions{SparkURL: Location})
	Must(t, err)
	return report
}

// Loadable returns a report's loadable batch, or NoBatch.
func Loadable(report *admin.Report) int64 {
	if report.LoadableBatch == nil {
		return NoBatch
	}
	return *report.LoadableBatch
}

// Spell returns a report, for the message of a failed test.
func Spell(report *admin.Report) string {
	text := fmt.Sprintf("%s, and batch %d loads", report.Status, Loadable(report))
	for _, f := range report.Findings[:min(len(report.Findings), 8)] {
		text += fmt.Sprintf("\n  %s %s %s: %s", f.Severity, f.Code, f.Path, f.Message)
	}
	return text
}

// WantSound fails the test unless a checkpoint is sound, and a batch is the newest that loads.
func WantSound(t testing.TB, fsys *vfs.FS, batch int64) *admin.Report {
	t.Helper()
	report := Verify(t, fsys)
	if report.Status != admin.Sound || Loadable(report) != batch {
		t.Fatalf("want sound at batch %d; got %s", batch, Spell(report))
	}
	return report
}

// Has reports whether a report has a finding, given as in Scenario. The code may be "*".
func Has(report *admin.Report, finding string) bool {
	return slices.ContainsFunc(report.Findings, func(f admin.Finding) bool {
		matches, _ := path.Match(finding, fmt.Sprintf("%s %s %s", f.Severity, f.Code, f.Path))
		return matches
	})
}
