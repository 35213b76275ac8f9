// Package checkpoint runs batches over partitioned state, exactly once.
//
// Batch N writes offsets/N, which says what input it will read, and then commits/N,
// with the next version of every store. Creating that file is the only commit
// point. After a crash, the batch that has offsets and no commit is repeated,
// with the same input, timestamp and watermark.
//
// Opening a checkpoint fences every earlier writer, which can then be
// acknowledged for nothing and deletes nothing that is needed. Spark knows
// nothing of that, so it must not write to these checkpoints. It can read one that
// has its [Layout].
//
// The usual program is one process: [Open], and then [Checkpoint.Run] with a [Plan]
// that chooses each batch's input and an [Apply] that changes the stores.
// [Batch.Delegate] lets other processes hold stores. [Latest] and [At] read
// without fencing anyone.
package checkpoint
