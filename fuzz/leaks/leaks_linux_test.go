package leaks

import (
	"context"
	"maps"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func needNativeGauge(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	} else if nativeBytes() < 0 {
		testenv.Missing(t, "mallinfo2, of glibc 2.33")
	}
}

func TestLongRunStaysFlat(t *testing.T) {
	for name, engine := range map[string]stateengine.Engine{"memory": {}, "rocksdb": rocksdb.Engine()} {
		for _, layout := range []checkpoint.Layout{checkpoint.Packed, checkpoint.Spark} {
			t.Run(string(layout)+"-"+name, func(t *testing.T) {
				if name == "rocksdb" {
					needNativeGauge(t)
				}
				s := newService(t, newMachine(t), engine, layout)
				for gauge, series := range watch(t, s.machine, testenv.ByTier(4, 12, 60), s.round) {
					t.Errorf("%s grew: %s", gauge, series)
				}
			})
		}
	}
}

func TestEachGaugeNoticesALeak(t *testing.T) {
	for name, leak := range map[string]func(*testing.T, machine){
		"goroutines": func(t *testing.T, _ machine) {
			done := make(chan struct{})
			go func() { <-done }()
			t.Cleanup(func() { close(done) })
		},
		"descriptors": func(t *testing.T, _ machine) {
			file, err := os.Open(os.DevNull)
			must(t, err)
			t.Cleanup(func() { must(t, file.Close()) })
		},
		"temporary files": func(t *testing.T, _ machine) {
			file, err := os.CreateTemp("", "") //nolint:usetesting // it is to be where the product's would be
			must(t, err)
			must(t, file.Close())
		},
		"contexts": func(t *testing.T, m machine) {
			_, cancel := context.WithCancel(m.ctx)
			t.Cleanup(cancel)
		},
		"native bytes": func(t *testing.T, _ machine) {
			needNativeGauge(t)
			t.Cleanup(allocateNative(4 * nativeSlack))
		},
		"heap bytes": func(t *testing.T, _ machine) {
			block := make([]byte, 4*heapSlack)
			t.Cleanup(func() { runtime.KeepAlive(block) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			if grown := watch(t, m, 5, func() { leak(t, m) }); grown[name] == "" {
				t.Errorf("the gauges that grew are %q", slices.Sorted(maps.Keys(grown)))
			}
		})
	}
}
