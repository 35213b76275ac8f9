package checkpoint

import (
	"errors"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
)

// These stop [Open], and their text says what to do. The first four also match
// vfs.ErrCorrupt. Open can also fail with sparkrow.ErrIncompatible and
// stateengine.ErrNewerFormat.
var (
	// ErrNoMetadata means that there are logs, and no query id.
	ErrNoMetadata = batchlog.ErrNoMetadata
	// ErrGap means that a retained entry of offsets/ or commits/ is missing.
	ErrGap = batchlog.ErrGap
	// ErrStateLost means that there are commits of Spark's layout, and nothing under state/.
	ErrStateLost = errors.New("the checkpoint has commits and no state; restore state/, or start again in an empty folder")
	// ErrLogsLost means that there is state, and no log to say which version counts.
	ErrLogsLost = batchlog.ErrLogsLost
	// ErrPartitions means that Options.Partitions is not the checkpoint's count.
	ErrPartitions = errors.New(`another partition count needs "holdfast repartition"`)
	// ErrLayout means that Options.Layout is not the checkpoint's.
	ErrLayout = errors.New(`another layout needs "holdfast convert --layout"`)
	// ErrUnfinishedChange means that a command that changes the checkpoint was cut short.
	ErrUnfinishedChange = errors.New(`a change to the checkpoint is unfinished; run the same holdfast command again, or "holdfast undo"`)
	// ErrBackup means that the checkpoint is a backup, which can only be read or restored.
	ErrBackup = batchlog.ErrBackup
	// ErrWrittenBySpark means that the batch is not one of this package's.
	ErrWrittenBySpark = errors.New("this batch is Spark's, and only Spark can continue it; the holdfast command can read it")
)

var (
	// ErrNoInput is how a [Plan] says that there is no new input. It ends [Checkpoint.Run].
	ErrNoInput = errors.New("no new input")
	// ErrAdopted means that the changes of this [Batch.Commit] or [Batch.Abandon] are
	// discarded: an earlier attempt, whose outcome was unknown, has committed the batch
	// first, and its changes may differ. Drop what was computed, and call Begin.
	// [Checkpoint.Run] and [Checkpoint.Update] go on by themselves.
	ErrAdopted = errors.New("an earlier attempt committed the batch first, and its changes count in place of these")
	// ErrVoidEntry means that a writer which outlived a rewind has left a log
	// entry under the name that this batch needs. Nothing is lost.
	ErrVoidEntry = errors.New(`a writer from before a rewind left this entry; stop every writer, and run "holdfast repair --apply"`)
	// ErrIncomplete means that a store has not committed the batch's version.
	ErrIncomplete = errors.New("not every store has committed")
	// ErrBadTime means that the clock has leapt, or that a timestamp or a watermark
	// is far in the future. Nothing is committed with it, and the text names the cure.
	ErrBadTime = errors.New("a time cannot be right")
	// ErrForked means that a sink's newest [Receipt] is not where the batch starts.
	ErrForked = errors.New("the sink has the output of another history than the checkpoint's")
	// ErrNoBatch means that the batch is not committed, or no longer retained.
	ErrNoBatch = errors.New("no such batch")
)
