package stateengine_test

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestLoadsShareABoundOnLargeDownloads(t *testing.T) {
	const bound, stores = 64, 66
	if testing.Short() {
		t.Skip("opens 66 databases twice")
	}
	needRocksDB(t)
	synctest.Test(t, func(t *testing.T) {
		f := onRocksDB(t)
		f.opts.SnapshotEvery = 1
		incompressible := make([]byte, 1<<20)
		_, _ = rand.Read(incompressible)
		p, rows := f.start(), contents{"key": string(incompressible)}
		refs := make([]stateengine.Ref, stores)
		for i := range refs {
			refs[i] = p.commit(stateengine.Empty(stateengine.StoreID{Partition: i}, nil), rows)
		}
		p.maintain()
		must(t, p.Close())

		p = f.start()
		var begun atomic.Int64
		goOn := make(chan struct{})
		p.faults.Add(faultfs.Hook(faultfs.Open, "*.sst", func(context.Context, faultfs.Call) error {
			begun.Add(1)
			<-goOn
			return nil
		}))
		var loads sync.WaitGroup
		for _, ref := range refs {
			loads.Go(func() {
				if err := p.Preload(t.Context(), ref); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		atOnce := begun.Load()
		close(goOn)
		loads.Wait()
		if all := p.Metrics().SSTsDownloaded; atOnce != bound || all != stores {
			t.Errorf("%d of %d downloads ran at once, want %d of %d", atOnce, all, bound, stores)
		}
	})
}
