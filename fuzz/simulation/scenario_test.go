package simulation

import (
	"fmt"
	"math/rand/v2"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
)

// A scenario is the settings that a seed stands for. Each kind of trouble is
// off in some seeds, since one that is always on hides what the others would find.
type scenario struct {
	seed  uint64
	steps int64

	layout    checkpoint.Layout // until a conversion
	snapshots placement

	// With snapshotEvery at 0, the packed layout takes a snapshot by its cost.
	partitions, keepBatches, snapshotEvery, maxDeletes int
	secondStore                                        bool // with families and row checksums
	rocksDB, mixedEngines, tightMemory                 bool
	operators                                          bool
	// lateFiles holds back many of the requests that publish or delete a store's
	// files, until retention is deleting SSTs.
	lateFiles        bool
	workers, readers int
	// largeStore has a store that is worth serving before its download, and many starts on an empty disk.
	largeStore bool

	// The chance of each, per call.
	faults, stalls, outages float64
	// The chance of each, per step.
	takeovers, crashes, powerCuts, cancels, landings, rots, sstRots, cleanings float64

	// watch, if it is set, is called between steps, while nothing runs.
	watch func(*world)
}

func newScenario(seed uint64) scenario {
	r := rand.New(rand.NewPCG(seed, 0))
	s := scenario{
		seed: seed, steps: oneOf[int64](r, 1000, 2000, 4000),
		partitions: oneOf(r, 1, 1, 2, 3), keepBatches: oneOf(r, 1, 1, 2, 4), snapshotEvery: oneOf(r, 1, 2, 3), maxDeletes: oneOf(r, 0, 0, 3),
		secondStore: r.IntN(4) == 0, mixedEngines: r.IntN(4) == 0, tightMemory: r.IntN(8) == 0,
		rocksDB: seed%10 == 0 && rocksdb.Available(),
		workers: oneOf(r, 0, 0, 2, 3), readers: oneOf(r, 0, 1, 2),
		faults: oneOf(r, 0, 0.005, 0.02, 0.08), stalls: oneOf(r, 0.002, 0.005, 0.015), outages: oneOf(r, 0, 0.002),
		takeovers: oneOf(r, 0, 0.001, 0.004), crashes: oneOf(r, 0, 0.001, 0.004), cancels: oneOf(r, 0, 0.003),
		landings: oneOf(r, 0.002, 0.01, 0.1), rots: oneOf(r, 0, 0, 0, 0.002),
	}
	s.operators = r.IntN(3) == 0 || s.rots > 0 && r.IntN(2) == 0
	s.powerCuts = oneOf(r, 0, 0.001)
	if s.lateFiles = s.rocksDB && r.IntN(2) == 0; s.lateFiles {
		// Amid other trouble, retention seldom gets as far as deleting an SST.
		s.partitions, s.secondStore, s.snapshotEvery, s.maxDeletes = 1, false, 1, 0
		s.faults, s.outages, s.crashes, s.powerCuts, s.cancels, s.rots = 0, 0, 0, 0, 0, 0
		s.stalls, s.takeovers, s.landings = 0.002, 0.001, 0.0005
	}
	s.cleanings = oneOf(r, 0, 0.001, 0.005)
	if s.rocksDB {
		s.sstRots = oneOf(r, 0, 0, 0.003)
		s.largeStore = r.IntN(2) == 0
	}
	if s.largeStore {
		// Only a new process has to download, and it must get as far as the large store.
		s.partitions, s.mixedEngines, s.takeovers = min(s.partitions, 2), false, max(s.takeovers, 0.002)
	}
	s.layout = oneOf(r, checkpoint.Packed, checkpoint.Packed, checkpoint.Spark)
	s.snapshots = oneOf(r, inCommits, inFiles, inEither, inEither)
	switch {
	case s.largeStore: // whose snapshots are files, and which a small budget would keep from serving
		s.snapshots = inCommits
	case s.lateFiles:
		s.snapshots = oneOf(r, inFiles, inEither)
	case s.layout == checkpoint.Packed && !s.tightMemory && !s.rocksDB && r.IntN(8) == 0:
		// A file would not be due for a hundred batches.
		s.snapshotEvery, s.snapshots, s.workers = 0, inCommits, 0
	}
	return s
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

const extraFamily = "extra"

func (s scenario) declarations() []checkpoint.Store {
	stores := []checkpoint.Store{{}}
	if s.secondStore {
		stores = append(stores, checkpoint.Store{Operator: 1, Families: map[string]checkpoint.Schema{extraFamily: {}}, RowChecksums: true})
	}
	return stores
}

func (s scenario) storeIDs(partitions int) (ids []stateengine.StoreID) {
	for _, store := range s.declarations() {
		for partition := range partitions {
			ids = append(ids, stateengine.StoreID{Operator: store.Operator, Partition: partition})
		}
	}
	return ids
}

func (s scenario) replayCommand() string {
	command := "go test ./fuzz/simulation -run TestSimulation -v"
	if s.rocksDB {
		command = "tools/scripts/with-rocksdb " + command
	}
	return fmt.Sprintf("HOLDFAST_SEEDS=%d HOLDFAST_TRACE=1 %s", s.seed, command)
}
