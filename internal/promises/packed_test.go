package promises

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

var recordPacked = flag.String("record-packed", "", "write a sample of today's packed layout to this new `file`, such as testdata/packed-2.zip")

// packedLedger is the folder of a packed sample, beside its pendingWork: a ledger with
// an archive, on RocksDB and with parity, whose last batch is uncommitted.
const packedLedger = "packed"

// TestSampleOfTodaysPackedLayout keeps the recorder working. With -record-packed, it saves what it wrote.
func TestSampleOfTodaysPackedLayout(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB, for the zips of a sample; use tools/scripts/with-rocksdb")
	}
	sample := pack(t, writePackedSample(t))
	checkPackedSample(t, sample)
	save(t, *recordPacked, sample)
}

func TestEveryReleasedPackedLayoutOpensWhole(t *testing.T) {
	eachSample(t, "packed-*.zip", func(t *testing.T, _ string, sample []byte) { checkPackedSample(t, sample) })
}

func writePackedSample(t *testing.T) *vfs.FS {
	ctx, root := t.Context(), mem.New(nil)
	// Under this budget a commit takes snapshots of up to 8 KiB, so a large store makes a small sample.
	budget, err := stateengine.NewBudget(4<<20, 1<<20)
	must(t, err)
	opts := &checkpoint.Options{Layout: checkpoint.Packed, Partitions: 2}
	opts.Engine, opts.Budget, opts.Parity = rocksdb.Engine(), budget, 5
	const archives = true
	l := openLedgerWith(t, sub(t, root, packedLedger), opts, archives).runTo(lastStored)
	delegated, err := l.begin().Delegate(stateengine.StoreID{})
	must(t, err)
	must(t, l.Close(ctx))
	work, err := json.Marshal(delegated)
	must(t, err)
	must(t, root.WriteFile(ctx, pendingWork, work))
	return root
}

func checkPackedSample(t *testing.T, sample []byte) {
	for name, stamps := range map[string]bool{"with stamps": true, "without stamps": false} {
		t.Run(name, func(t *testing.T) {
			fresh := func(dir string) *vfs.FS { return sub(t, unpack(t, sample, stamps), dir) }
			checkHasEveryKind(t, fresh(packedLedger))
			checkWork(t, fresh("."), packedLedger)
			for _, engine := range engines() {
				checkLedger(t, fresh(packedLedger), engine, 2)
			}
			checkCommitParity(t, fresh(packedLedger))
			checkConversions(t, fresh(packedLedger), checkpoint.Packed)
		})
	}
}

// checkHasEveryKind keeps a sample from passing for want of what it is there to hold.
func checkHasEveryKind(t *testing.T, fsys *vfs.FS) {
	count := func(pattern string) int {
		names, err := fs.Glob(fsys.IOFS(t.Context()), pattern)
		must(t, err)
		return len(names)
	}
	found, err := admin.Inspect(t.Context(), fsys, nil)
	must(t, err)
	typed := found.Stores[0]
	belowTheFloor := 0
	for batch := range int64(lastStored) {
		_, err := checkpoint.At(t.Context(), fsys, batch)
		if errors.Is(err, checkpoint.ErrNoBatch) {
			belowTheFloor += count(fmt.Sprint("commits/", batch))
		}
	}
	for kind, has := range map[string]bool{
		"snapshot in a commit":   len(typed.Partitions[0].Snapshots) > 0 && count("state/0/*/*") == 0,
		"store with families":    len(typed.Families) > 1,
		"zip of a large store":   count("state/2/0/*.zip") > 0 && count("state/2/0/SSTs/*.sst") > 0,
		"version of a worker":    count("state/2/1/*.changelog") > 0,
		"commit below the floor": belowTheFloor > 0,
	} {
		if !has {
			t.Errorf("the sample has no %s", kind)
		}
	}
}

// checkCommitParity damages the last part of the newest commit, which a load needs.
func checkCommitParity(t *testing.T, fsys *vfs.FS) {
	latest, err := checkpoint.Latest(t.Context(), fsys)
	must(t, err)
	must(t, faultfs.Damage(t.Context(), fsys, fmt.Sprint("commits/", latest.Number), faultfs.Flip(-1)))
	checkRaw(t, fsys, latest)
	openLedger(t, fsys, stateengine.Engine{}).step()
}
