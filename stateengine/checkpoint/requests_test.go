package checkpoint_test

import (
	"sync"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/distant"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// sweepPages is how many listings a sweep takes on S3.
const sweepPages = 2

// A tally counts at the storage what [vfs.FS.Observe] can tell apart.
type tally struct {
	mu                    sync.Mutex
	puts, lists, up, down int64
}

func (c *tally) observe(r vfs.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch r.Op {
	case vfs.OpCreate:
		c.puts++
		c.up += r.Bytes
	case vfs.OpRead:
		c.down += r.Bytes
	case vfs.OpList:
		c.lists++
	case vfs.OpSweep:
		c.lists += sweepPages
	default:
	}
}

// Package s3 holds each kind to the requests on the wire. This test is that nothing
// goes round the count.
func TestMetricsCountEveryRequest(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		for _, db := range []string{"its own", "given, on the same FS", "given, on another FS"} {
			t.Run(db, func(t *testing.T) {
				var seen tally
				link := distant.Link{SweepPages: sweepPages}
				disk, opts := link.To(mem.New(nil).Observe(seen.observe)), small()
				opts.Parity = 5
				if rocksdb.Available() {
					opts.Engine, opts.WorkDir = rocksdb.Engine(), t.TempDir()
				}
				if db != "its own" {
					given, err := stateengine.Open(disk, &opts.Options)
					must(t, err)
					opts.DB, opts.Options = given, stateengine.Options{}
				}
				if db == "given, on another FS" {
					disk = disk.Observe(func(vfs.Request) {})
				}
				c, err := checkpoint.Open(t.Context(), disk, oneStore, opts)
				must(t, err)
				(&writer{Checkpoint: c, t: t}).run(12)
				view, err := c.View(t.Context(), stateengine.StoreID{})
				must(t, err)
				must(t, view.Close())
				must(t, c.Close(t.Context()))
				must(t, c.DB().Close())

				m := c.DB().Metrics()
				if m.FilesDeleted == 0 || (rocksdb.Available() && m.BytesScrubbed == 0) {
					t.Fatalf("retention or the scrub did not run: %+v", m)
				}
				got := m.Requests
				if total := got.Put + got.Get + got.Head + got.List + got.Delete; total != link.Requests.Load() {
					t.Errorf("%+v are %d requests; the storage had %d", got, total, link.Requests.Load())
				}
				want := got
				want.Put, want.List, want.BytesUp, want.BytesDown = seen.puts, seen.lists, seen.up, seen.down
				if got != want {
					t.Errorf("counted %+v; the storage had %+v", got, want)
				}
			})
		}
	})
}
