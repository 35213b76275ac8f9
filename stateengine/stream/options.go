package stream

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// Options configures [Run]. A nil *Options means the defaults.
type Options struct {
	// Options configures the checkpoint, or that of each shard. Here the default Logger is
	// slog's, shards share one Budget, and a new checkpoint has a partition for each core,
	// from 4 to 16. A new shard has one.
	checkpoint.Options

	// Drain ends the job once it has read all the input that is there, and fired the timers that
	// are due. It does not wait as a standby, unless its source is a [Coordinator].
	Drain bool
	// Interval is the least time from one batch to the next, unless there is a backlog. The
	// default is a second. A shorter one gives earlier output, for more requests.
	Interval time.Duration
	// BatchRecords fixes the most records of a batch. By default that follows the handlers'
	// speed, so that they take about a second, up to 100,000.
	BatchRecords int

	// IdleAfter is how long an input that is read to its end must stay silent, before the
	// watermark goes on without it. The default is 30 seconds. If it is negative, it never does.
	IdleAfter time.Duration
	// MaxLead is how far ahead of the clock an event's time may be, an hour by default.
	MaxLead time.Duration

	// Takeover is how long a standby lets the checkpoint stand still before it takes over, 10
	// seconds by default. It doubles each time that this process is fenced. If it is negative,
	// Run takes over at once, and returns stateengine.ErrFenced in its turn.
	Takeover time.Duration
	// Grace is how long a stop may take to finish its batch and its maintenance, 20 seconds
	// by default. Nothing is lost if that is too short.
	Grace time.Duration
	// Patience is how long a passing fault is tried again, before Run returns it. By default
	// there is no end. The time counts from the first failure, which follows a storage's own retries.
	Patience time.Duration
	// NoSignals leaves SIGTERM and Ctrl-C to the program, which then ends Run's context.
	NoSignals bool

	// Recut says that the job's state and output depend neither on where its batches are cut, nor
	// on which events are late. After a restore or a rewind, it then catches up with its sink in
	// large batches, by the newest receipt alone. Without it, each batch runs again as it ran,
	// which takes a [ReceiptKeeper].
	Recut bool
	// IgnoreReceipt names a receipt, as a [*ForkError] spells it. The job then goes on from its
	// checkpoint, though the sink gets output twice or never.
	IgnoreReceipt string

	// Monitor, if set, collects the job's metrics.
	Monitor *Monitor
}

func (o *Options) withDefaults() (opts Options, err error) {
	if o != nil {
		opts = *o
	}
	if min(opts.Interval, opts.MaxLead, opts.Grace, opts.Patience) < 0 || opts.BatchRecords < 0 {
		return opts, fmt.Errorf("%w: Interval, BatchRecords, MaxLead, Grace and Patience cannot be negative", vfs.ErrInvalid)
	}
	if opts.DB != nil {
		return opts, fmt.Errorf("%w: a job opens its own DB", vfs.ErrInvalid)
	}
	opts.Interval = cmp.Or(opts.Interval, time.Second)
	opts.IdleAfter = cmp.Or(opts.IdleAfter, 30*time.Second)
	opts.MaxLead = cmp.Or(opts.MaxLead, time.Hour)
	opts.Takeover = cmp.Or(opts.Takeover, 10*time.Second)
	opts.Grace = cmp.Or(opts.Grace, 20*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.Default())
	opts.Monitor = cmp.Or(opts.Monitor, &Monitor{})
	opts.MaxWatermarkLead = cmp.Or(opts.MaxWatermarkLead, max(opts.MaxLead, 24*time.Hour))
	if opts.Budget == nil {
		opts.Budget, err = stateengine.NewBudget(512<<20, 128<<20)
	}
	return opts, err
}

func (o *Options) now() time.Time {
	if o.Now != nil {
		return o.Now()
	}
	return time.Now()
}

// forCheckpoint returns the options with which a whole job, or a shard, opens its checkpoint.
func (o *Options) forCheckpoint(sharded bool) *checkpoint.Options {
	opts, partitions := o.Options, min(max(runtime.GOMAXPROCS(0), 4), 16)
	if sharded {
		partitions = 1
	}
	opts.NewPartitions = cmp.Or(opts.NewPartitions, partitions)
	return &opts
}
