package checkpoint_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// The bubble ends only once every goroutine has.
func TestStalledSweepHoldsUpNoBatchAndEndsWithClose(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		synctest.Test(t, func(t *testing.T) {
			pause, gate := faultfs.Pause(faultfs.Sweep, "*")
			w, err := tryOpen(t, mem.New(nil), oneStore, small(), pause)
			must(t, err)
			w.run(7)
			<-gate.Reached()
			time.Sleep(2 * time.Hour)
			if w.run(7); w.faults.Fired() != 1 {
				t.Errorf("%d sweeps are under way, want 1", w.faults.Fired())
			}
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			if must(t, w.Close(ctx)); ctx.Err() == nil {
				t.Error("Close did not wait for the sweep")
			}
		})
	})
}

func TestFailedTrimmingIsLoggedAndCostsNoBatch(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		for _, fault := range []faultfs.Fault{
			faultfs.Fail(faultfs.Sweep, "*"), faultfs.Fail(faultfs.Remove, "commits/*"), faultfs.Fail(faultfs.Create, "_holdfast/floors/*"),
		} {
			var log strings.Builder
			disk, opts := mem.New(nil), small()
			opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
			w, err := tryOpen(t, disk, oneStore, opts, fault)
			must(t, err)
			must(t, w.run(7).Close(t.Context()))
			if checkLatest(t, disk, 7); !strings.Contains(log.String(), faultfs.ErrInjected.Error()) {
				t.Errorf("the log is %q, want the fault", log.String())
			}
		}
	})
}

func TestFencedWriterTrimsNothing(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk := mem.New(nil)
		wake := open(t, disk, small()).run(6).stall(faultfs.Pause(faultfs.Create, "_holdfast/floors/*"))
		open(t, disk, small())
		if err := wake(); err == nil || files(t, disk, "commits")[0] != "commits/0" {
			t.Errorf("the old writer got %v, and left the commits %q", err, files(t, disk, "commits"))
		}
	})
}
