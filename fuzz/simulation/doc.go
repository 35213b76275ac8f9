// Package simulation runs the engine, the checkpoint log and package admin under seeded faults.
//
// Several processes share one storage in memory. Each of their calls waits for a
// scheduler, which picks the next call and its fate from the seed. A plain model judges
// every acknowledgement, row and error. The package has only tests, which use the
// exported API alone.
//
// HOLDFAST_SEEDS chooses the seeds, and HOLDFAST_TRACE=1 prints every step. A failure
// prints the command that replays it, and saves its steps in $HOLDFAST_TRACE_DIR or the
// temporary folder. Seeds that end in 0 use RocksDB, if the build has it, and
// -run 'TestSimulation$/0$' selects them. In half of those, the trouble is mostly files
// that land late while retention deletes SSTs. In half of them, too, a store is large enough
// to serve before its download, which often stalls.
//
// Two seeds in three start in the packed layout, and the others in Spark's. In the packed
// layout a process's budget decides whether a snapshot is a part of its commit or a file. In
// half of the seeds each process has another budget, so that stores move between the two.
//
// # Actors
//
//   - A writer commits, aborts and abandons batches, with snapshots and retention in the
//     background. It carries on after errors, even once it is fenced. Some start as standbys.
//   - A worker holds delegated stores. Slow work is sent out again, and the first worker carries on.
//   - A reader opens views, and runs Verify, Copy and Collect beside the query.
//   - An operator repairs, rewinds, repartitions, converts to the other layout, undoes and
//     collects while the writers are frozen. It is killed, and runs the command again. The
//     writers then wake as zombies: fenced, and not yet aware of it.
//
// # Trouble
//
//   - A call fails, loses its reply, is cut short, stalls for several batches, or lands
//     long after its error.
//   - A process crashes, or its context ends. In a power cut all of them die, and the work
//     folder's files are lost, cut or zeroed.
//   - A cleaner empties the shared work folder, or takes its locks or its SSTs.
//   - A stored file rots: it is flipped, cut, emptied or lengthened. So does one part of a commit.
//
// # What must hold
//
//   - An acknowledged batch is the one that the log holds, and is acknowledged once. An attempt
//     that was told it had not committed never does. A repeated batch has the same plan.
//   - Every row that a transaction, view or copy reads is the model's. Every retained batch loads.
//   - No file of a retained version is removed. No retained snapshot names a missing SST,
//     unless one of its SSTs has rotted.
//   - A packed commit is removed only once every store has a later snapshot to load from.
//   - Without bit rot, nothing claims damage. With it, a claim names a file that rotted, or an
//     SST that its repair set aside.
//   - Every other error is one that the trouble explains, and none is "not found".
//   - A repair that succeeds leaves a sound checkpoint. It asks for a rewind only if the newest
//     batch does not load.
//   - When the trouble ends, a new writer commits every batch and, unless a file rotted,
//     retention and gc remove all that the trouble left.
//   - On a RocksDB seed, a shared SST then rots under one more writer. Its newest batch loads
//     once it has closed.
//
// # How exact a replay is
//
// The scheduler does one thing, and waits with testing/synctest until every goroutine is
// blocked. Time is fake, and random ids follow from the seed and the step. But:
//
//   - A seed belongs to one revision. Any change to the product's requests gives it another schedule.
//   - RocksDB compacts on its own threads and writes its own ids, so such a seed can differ
//     between runs. Read its saved trace, or replay it with -count 20.
//   - Between two storage calls, Go and not the seed orders a process's goroutines.
//
// # What it does not cover
//
//   - Any real backend, Spark's own checkpoints, package fencedlog, and changes to the declared stores.
//   - Any change but a repair, once a file has rotted.
//   - What docs/guarantees.md leaves out: an operator's requests that land late, and a zombie's
//     writes once the record of the rewind that voids them has rotted.
//   - Any fault but a kill in an operator's commands on RocksDB seeds, which alone convert to
//     Spark's layout. There only a quick Verify runs beside the query, because a full one waits
//     on a mutex, which synctest cannot see.
package simulation
