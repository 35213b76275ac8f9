package edit_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

var memory = stateengine.Engine{}

// nextBatch begins a batch, and leaves it uncommitted.
func nextBatch(t *testing.T, fsys *vfs.FS) *checkpoint.Batch {
	t.Helper()
	batch, err := dt.Setup{}.Start(t, fsys).Prepare(t.Context())
	dt.Must(t, err)
	return batch
}

func TestOurProgramGoesOnFromTheEdit(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		everything := admin.EditOptions{AddSource: true, Offsets: map[string]string{"0": "20", "1": "first"}, Watermark: minute(3)}
		for _, tt := range []struct {
			desc    string
			prepare func(*testing.T, *vfs.FS)
			opts    admin.EditOptions
			start   []string
		}{
			{"forward", nil, moving("0", "20"), []string{"20"}},
			{"back", nil, moving("0", "1"), []string{"1"}},
			{"everything", nil, everything, []string{"20", "first"}},
			{"past a poison batch", func(t *testing.T, fsys *vfs.FS) { nextBatch(t, fsys).Abort() }, dropping(moving("0", "5")), []string{"5"}},
			{"after an abandoned batch", func(t *testing.T, fsys *vfs.FS) { dt.Must(t, nextBatch(t, fsys).Abandon(t.Context())) }, everything, []string{"20", "first"}},
			{"after a rewind that kept the batch's offsets", func(t *testing.T, fsys *vfs.FS) {
				_, err := admin.Repair(t.Context(), fsys, &admin.RepairOptions{Apply: true, ToBatch: new(int64(3)), Sink: admin.NoSink()})
				dt.Must(t, err)
				setup.Start(t, fsys).RunTo(t, 4)
			}, moving("0", "20"), []string{"20"}},
		} {
			t.Run(tt.desc, func(t *testing.T) {
				fsys, dst := setup.Own(t, 4).Mount(t), dt.Files{}.Mount(t)
				if tt.prepare != nil {
					tt.prepare(t, fsys)
				}
				last := *dt.Verify(t, fsys).LatestBatch
				state, elsewhere := dt.State(t, fsys, last), inPlace(tt.opts)
				elsewhere.Apply, elsewhere.To = false, dst
				_, err := admin.Edit(t.Context(), fsys, elsewhere)
				dt.Must(t, err)
				apply(t, fsys, tt.opts)
				for _, edited := range []*vfs.FS{fsys, dst} {
					if wantClean(t, edited, last); dt.State(t, edited, last) != state {
						t.Error("the state has changed")
					}
					batch := nextBatch(t, edited)
					if batch.Number != last+1 || batch.Repeat || !slices.Equal(batch.Start, tt.start) {
						t.Errorf("the next batch is %+v, want a new one from %q", batch.Info, tt.start)
					}
					if want := tt.opts.Watermark; want != nil && !batch.Watermark.Equal(*want) {
						t.Errorf("the watermark is %v, want %v", batch.Watermark, want)
					}
					dt.Must(t, batch.Commit(t.Context()))
					setup.Start(t, edited).RunTo(t, last+8)
					wantClean(t, edited, last+8)
				}
			})
		}
	})
}

func TestOurOffsetsKeepTheirShape(t *testing.T) {
	before := dt.Own(t, memory, 4)
	fsys := before.Mount(t)
	for says, opts := range map[string]admin.EditOptions{
		"not of the shape of a plain number": moving("0", "seven"),
		"only to Spark":                      moving("0", "-"),
		"add --offset 1=OFFSET":              adding(admin.EditOptions{}),
	} {
		_, err := admin.Edit(t.Context(), fsys, inPlace(opts))
		wantRefusal(t, err, says)
	}
	wantFiles(t, fsys, before)
}

func TestASinksReceiptStillFitsUnlessItsBatchIsDropped(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		fsys := setup.Own(t, 4).Mount(t)
		delivered := nextBatch(t, fsys)
		receipt := delivered.Receipt()
		dt.Must(t, delivered.Commit(t.Context()))
		apply(t, fsys, moving("0", "20"))
		delivered = nextBatch(t, fsys)
		if repeat, err := delivered.CheckReceipt(t.Context(), receipt); repeat || err != nil {
			t.Errorf("after an edit, the sink's check gave %t, %v", repeat, err)
		}
		receipt = delivered.Receipt()
		apply(t, fsys, dropping(moving("0", "30")))
		if _, err := nextBatch(t, fsys).CheckReceipt(t.Context(), receipt); !errors.Is(err, checkpoint.ErrForked) {
			t.Errorf("a sink that has the dropped batch gave %v, want ErrForked", err)
		}
	})
}

// Either entry of a stalled writer follows the commit as it was before the edit.
func TestAStalledWritersEntryIsVoid(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		for _, entry := range []string{"offsets/5", "commits/5"} {
			disk := setup.Own(t, 4).Mount(t)
			stall, gate := faultfs.Pause(vfs.OpCreate, entry)
			fsys, _ := faultfs.Wrap(disk, stall)
			old, ended := setup.Start(t, fsys), make(chan error)
			go func() { ended <- old.Step(context.WithoutCancel(t.Context())) }()
			dt.Must(t, gate.Wait(t.Context()))
			apply(t, disk, dropping(moving("0", "20")))
			gate.Release()
			if err := <-ended; !errors.Is(err, stateengine.ErrFenced) {
				t.Errorf("the old writer ended with %v, want ErrFenced", err)
			}
			if report := dt.WantSound(t, disk, 4); !dt.Has(report, "warning void-entry "+entry) {
				t.Errorf("no warning of the void entry: %s", dt.Spell(report))
			}
		}
	})
}

func TestDroppingOurFirstBatch(t *testing.T) {
	fsys := dt.Files{}.Mount(t)
	nextBatch(t, fsys).Abort()
	_, err := admin.Edit(t.Context(), fsys, inPlace(dropping(moving("0", "5"))))
	wantRefusal(t, err, "no batch is committed")
	apply(t, fsys, dropping(admin.EditOptions{}))
	if batch := nextBatch(t, fsys); batch.Number != 0 || batch.Repeat {
		t.Errorf("the next batch is %+v", batch.Info)
	}
}

func TestEditedEntriesKeepTheirParity(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		fsys := dt.Files{}.Mount(t)
		dt.Must(t, setup.WithParity(10).Start(t, fsys).RunTo(t, 2).Close(t.Context()))
		apply(t, fsys, moving("0", "20"))
		wantClean(t, fsys, 2)
		files := dt.Read(t, fsys)
		files.Edit("offsets/2", dt.Flip)
		fsys = files.Mount(t)
		_, err := admin.Repair(t.Context(), fsys, &admin.RepairOptions{Apply: true})
		dt.Must(t, err)
		if start := nextBatch(t, fsys).Start; !slices.Equal(start, []string{"20"}) {
			t.Errorf("healed from its parity, the entry leads on from %q", start)
		}
	})
}
