package simulation

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A store serves before its download only if that is long. So in some scenarios the first
// store has a few large rows, which do not compress.
const (
	ballastRows = 20
	ballastSize = 1100 << 10 // of them all

	servedRemotely = "served before the download"
)

var ballast = func() string {
	value := make([]byte, ballastSize)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	return string(value)
}()

// addBallast gives the first store those of its large rows that it lacks.
func (w *world) addBallast(txn *stateengine.Txn, id stateengine.StoreID, partitions int, model rows) error {
	if !w.largeStore || id.Operator > 0 || id.Partition > 0 {
		return nil
	}
	for i, left := 0, ballast; left != ""; i++ {
		key := fmt.Sprint("z-ballast-", i)
		if w.partitionOf(key, partitions) != id.Partition {
			continue
		}
		value := left[:ballastSize/ballastRows]
		left = left[len(value):]
		if _, present := model["/"+key]; present {
			continue
		}
		model["/"+key] = value
		if err := txn.Put([]byte(key), []byte(value)); err != nil {
			return err
		}
	}
	return nil
}

// prefetchSome asks for a few keys, which a remote store looks up side by side, or for
// more, for which it waits for its download.
func (w *world) prefetchSome(txn *stateengine.Txn, dice *rand.Rand) error {
	if !w.largeStore {
		return nil
	}
	var some [][]byte
	for range oneOf(dice, 0, 0, 3, 3, keys) {
		some = append(some, []byte(key(dice.IntN(keys))))
	}
	return txn.Prefetch(some)
}

// noteIfRemote follows a transaction's work. It notes if that loaded the large store, and did
// without its download.
func (p *process) noteIfRemote(db *stateengine.DB, before stateengine.Metrics) {
	if now := db.Metrics(); now.RemoteLoads > before.RemoteLoads && now.BytesRead-before.BytesRead < ballastSize {
		p.note(p.name, servedRemotely, "")
	}
}

// slowDownload mostly holds the download of a large SST, so that batches, takeovers and
// retention go on beside it.
func (w *world) slowDownload(calls []*call) bool {
	c := calls[0]
	if c.held.step > 0 || w.mustBePrompt(c) || !w.isLongDownload(c) || w.happens(0.2) {
		return false
	}
	h := hold{w.now.Load() + oneOf[int64](w.chance, 20, 60, 150, 300), math.MaxInt}
	for _, c := range calls {
		c.held = h
	}
	w.record(line{event{who: c.by.name, what: "slow download", call: c.Call}, fmt.Sprintf("until step %d", h.step)})
	return true
}

// isLongDownload reports whether a call fetches all of a large SST. A scan reads it in parts.
func (w *world) isLongDownload(c *call) bool {
	if c.Op != faultfs.Read || path.Ext(c.Name) != ".sst" || c.Range.Length < ballastSize {
		return false
	}
	info, err := w.disk.Stat(c.by.ctx, c.Name)
	return err == nil && info.Size == c.Range.Length
}

func TestStoresServeBeforeTheirDownloadInTheSimulation(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB: run the tests through tools/scripts/with-rocksdb")
	}
	for _, layout := range []checkpoint.Layout{checkpoint.Packed, checkpoint.Spark} {
		t.Run(string(layout), func(t *testing.T) {
			suits := func(s scenario) bool { return s.largeStore && s.layout == layout && !s.operators }
			simulateUntil(t, testenv.ByTier(2, 3, 50), suits, servedRemotely)
		})
	}
}
