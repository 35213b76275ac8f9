package stream_test

import (
	"bytes"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"log/slog"
	"path"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestAJobOutlivesABadBlockThatItReadsBeforeItsDownload(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB: run the tests through tools/scripts/with-rocksdb")
	}
	j, _ := counting()
	r := newRig(t, j)
	r.opts.Engine, r.opts.Partitions, r.opts.SnapshotEvery = rocksdb.Engine(), 1, 1
	// Keys that do not compress make the store large enough to serve from the storage.
	events := make([]event, 15_000)
	for i := range events {
		sum := sha512.Sum512(fmt.Append(nil, i))
		events[i].Key = hex.EncodeToString(sum[:])
	}
	r.source.Add("events", events...)
	must(t, r.drain())

	var largest vfs.Info
	for info, err := range r.storage.List(t.Context(), "state", &vfs.ListOptions{Recursive: true}) {
		must(t, err)
		if path.Ext(info.Name) == ".sst" && info.Size > largest.Size {
			largest = info
		}
	}
	must(t, faultfs.Damage(t.Context(), r.storage, largest.Name, faultfs.Flip(largest.Size-1))) // every lookup needs the footer
	var log bytes.Buffer
	r.opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r.source.Add("events", events[0])
	must(t, r.drain())
	want(t, r.sink.Output()[len(events):], tally{Key: events[0].Key, N: 2})
	for _, line := range []string{"waiting out a fault", "repaired a damaged snapshot"} {
		if !strings.Contains(log.String(), line) {
			t.Errorf("the log lacks %q:\n%s", line, &log)
		}
	}
}
