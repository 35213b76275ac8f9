package packedtest_test

import (
	"context"
	"maps"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// The other tests mean little unless the ledger's stores lie as their kinds say.
func TestTheLedgerHasEveryKindOfStore(t *testing.T) {
	files := mixed.written(t, last)
	for pattern, exists := range map[string]bool{
		"state/0/*/*": false, "state/1/*/*.hfsnap": true, "state/1/*/*.changelog": false, "state/2/*/*.changelog": true,
		"state/3/*/*.changelog": true, "state/4/*/*": false, "state/5/*/*": false,
	} {
		if found := files.Names(pattern); (len(found) > 0) != exists {
			t.Errorf("%s matches %q", pattern, found)
		}
	}
	files = small.written(t, last)
	if oldest := commitsOf(files)[0]; oldest == 0 || oldest >= retained(t, files.Mount(t))[0] {
		t.Errorf("the oldest commit is %d, want one that is below the floor and not the first", oldest)
	}
}

func TestEachBatchIsCleanAndExact(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		fsys := dt.Files{}.Mount(t)
		for input := 0; input < 30; input += 1 + input%3 {
			wantClean(t, l.runTo(t, fsys, input), int64(input), l.model(input))
		}
	})
}

func TestInspectCountsRowsAndParts(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		files, want := l.written(t, last), l.model(last)
		in := inspect(t, files.Mount(t))
		if in.Layout != checkpoint.Packed || in.Files != len(files) || len(in.Problems)+len(in.Litter) > 0 || len(in.Stores) != len(l.kinds) {
			t.Fatalf("got %+v", in)
		}
		for _, store := range in.Stores {
			if rows := len(want.of(kind(store.Operator))); store.Rows != int64(rows) || store.StoredBytes == 0 {
				t.Errorf("operator %d has %d rows in %d bytes, want %d rows", store.Operator, store.Rows, store.StoredBytes, rows)
			}
		}
		newest := in.Batches[len(in.Batches)-1]
		var logged int64
		for _, slot := range indexOf(t, files, last).Slots() {
			logged += slot.Changelog.Size
		}
		for _, name := range files.Names("state/*/*/17_*.changelog") {
			logged += int64(len(files[name]))
		}
		if newest.ChangelogBytes != logged {
			t.Errorf("the newest batch logged %d bytes, want %d", newest.ChangelogBytes, logged)
		}
	})
}

func TestDiffLeadsFromOneBatchToTheOther(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		fsys := l.written(t, last).Mount(t)
		for _, pair := range [][2]int{{last - 3, last}, {last, last - 1}} {
			got := l.model(pair[0])
			for _, k := range l.kinds {
				for _, family := range k.families() {
					for c, err := range admin.DiffRows(t.Context(), fsys, int64(pair[0]), int64(pair[1]), new(selecting(k, family))) {
						dt.Must(t, err)
						if c.After == nil {
							delete(got, place{k, family, string(c.Before.Key)})
						} else {
							got[place{k, family, string(c.After.Key)}] = string(c.After.Value)
						}
					}
				}
			}
			if !maps.Equal(got, l.model(pair[1])) {
				t.Errorf("the changes from batch %d do not give batch %d", pair[0], pair[1])
			}
		}
	})
}

func TestABatchBelowTheFloorIsGoneThoughItsCommitStays(t *testing.T) {
	files := small.written(t, last)
	fsys, expired := files.Mount(t), retained(t, files.Mount(t))[0]-1
	_, err := dump(t, fsys, expired, inline)
	wantError(t, err, checkpoint.ErrNoBatch, "")
	_, err = admin.Copy(t.Context(), dt.Files{}.Mount(t), fsys, &admin.CopyOptions{Batch: &expired})
	wantError(t, err, checkpoint.ErrNoBatch, "")
	_, err = admin.Repair(t.Context(), fsys, &admin.RepairOptions{Apply: true, ToBatch: &expired, Sink: admin.NoSink()})
	wantError(t, err, admin.ErrRefused, "retains batches")
	wantSame(t, "the refusals", files, fsys)
}

// overtake calls read with a checkpoint on which the program runs on, with its retention, before one of the requests.
func (l ledger) overtake(t *testing.T, read func(*vfs.FS)) {
	for n := 1; ; n += testenv.ByTier(31+2*n, 9+n/4, 1) {
		disk := l.written(t, last).Mount(t)
		r, err := l.open(t.Context(), disk, last)
		dt.Must(t, err)
		fsys, script := faultfs.Wrap(disk, faultfs.Hook(faultfs.Any, "*", func(ctx context.Context, _ faultfs.Call) (err error) {
			for i := 0; i < 4+n%2*9 && err == nil; i++ {
				err = r.step(context.WithoutCancel(ctx))
			}
			return err
		}).Nth(n))
		read(fsys)
		dt.Must(t, r.close(t.Context()))
		if t.Failed() {
			t.Fatalf("that was with the program running before request %d", n)
		}
		if script.Fired() == 0 {
			return
		}
	}
}

func TestBesideARunningQuery(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		t.Parallel()
		l.overtake(t, func(fsys *vfs.FS) {
			if report := dt.Verify(t, fsys); report.Status != admin.Sound || dt.Loadable(report) != *report.LatestBatch {
				t.Errorf("verify: %s", dt.Spell(report))
			}
		})
		l.overtake(t, func(fsys *vfs.FS) {
			if in, err := admin.Inspect(t.Context(), fsys, nil); err != nil || len(in.Problems) > 0 {
				t.Errorf("inspect: %v, %+v", err, in)
			}
		})
		l.overtake(t, func(fsys *vfs.FS) {
			dst := dt.Files{}.Mount(t)
			copied, err := admin.Copy(t.Context(), dst, fsys, &admin.CopyOptions{Sink: admin.NoSink()})
			if err != nil {
				t.Errorf("copy: %v", err)
				return
			}
			wantClean(t, dst, copied.Batch, l.model(int(copied.Batch)))
		})
	})
}
