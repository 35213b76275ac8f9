package env

import (
	"sync/atomic"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// Counters are the figures of stateengine.Metrics that only grow.
type Counters struct {
	Commits, Loads, Snapshots Timer
	Requests                  stored.Requests

	BytesWritten, BytesRead, FilesDeleted          atomic.Int64
	SSTsUploaded, SSTsReused, SSTsDownloaded       atomic.Int64
	BytesScrubbed, SSTsDamaged, SSTsRepaired       atomic.Int64
	Repairs, ChecksumFailures, MaintenanceFailures atomic.Int64

	RemoteLoads atomic.Int64
}

// A Timer counts operations, and the time that they took together.
type Timer struct{ count, total atomic.Int64 }

// Add counts an operation that has just ended.
func (t *Timer) Add(began time.Time) {
	t.total.Add(int64(time.Since(began)))
	t.count.Add(1)
}

// Load returns the count and the time.
func (t *Timer) Load() (int64, time.Duration) { return t.count.Load(), time.Duration(t.total.Load()) }
