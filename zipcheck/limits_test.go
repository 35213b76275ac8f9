package zipcheck_test

import (
	"archive/zip"
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/limit/limittest"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/zipcheck"
)

func wantLimit(t *testing.T, err error, name string) {
	t.Helper()
	if over, ok := errors.AsType[*vfs.LimitError](err); !ok || over.Limit != name || errors.Is(err, vfs.ErrCorrupt) {
		t.Errorf("got %v, want the limit %s", err, name)
	}
}

func TestArchivePastALimitIsNeitherWrittenNorCorrupt(t *testing.T) {
	archive := deflated(t, "a=12", "b=34")
	for name, limits := range map[string]vfs.Limits{"zip-entries": {ZipEntries: 1}, "zip-bytes": {ZipBytes: 3}} {
		disk, err := mem.New(nil).WithLimits(limits)
		must(t, err)
		err = zipcheck.Wrap(disk, nil).WriteFile(t.Context(), "a.zip", archive)
		if wantLimit(t, err, name); !errors.Is(err, zipcheck.ErrRefused) {
			t.Errorf("got %v, want ErrRefused", err)
		}
		must(t, disk.WriteFile(t.Context(), "a.zip", archive))
		_, err = zipcheck.Wrap(disk, nil).ReadFile(t.Context(), "a.zip")
		wantLimit(t, err, name)
	}
}

func TestOwnLimitsComeBeforeThoseOfTheFS(t *testing.T) {
	archive := deflated(t, "a=12", "b=34")
	disk, err := mem.New(nil).WithLimits(vfs.Limits{ZipEntries: 1})
	must(t, err)
	write := func(limits vfs.Limits) error {
		return zipcheck.Wrap(disk, &zipcheck.Options{Limits: limits}).WriteFile(t.Context(), "a.zip", archive)
	}
	wantLimit(t, write(vfs.Limits{ZipBytes: 4}), "zip-entries")
	wantLimit(t, write(vfs.Limits{ZipEntries: 2, ZipBytes: 3}), "zip-bytes")
	must(t, write(vfs.Limits{ZipEntries: 2}))
}

func TestInMemoryBoundsBothSizes(t *testing.T) {
	disk, err := mem.New(nil).WithLimits(vfs.Limits{SnapshotIndex: 100})
	must(t, err)
	tiny, inflating := deflated(t, "a=1"), deflated(t, "a="+strings.Repeat("0", 5000))
	must(t, zipcheck.Wrap(disk, nil).WriteFile(t.Context(), "a.zip", tiny))
	_, err = zipcheck.Wrap(disk, &zipcheck.Options{InMemory: true}).ReadFile(t.Context(), "a.zip")
	wantLimit(t, err, "snapshot-index")
	wantLimit(t, check(inflating, &zipcheck.Options{InMemory: true, Limits: vfs.Limits{SnapshotIndex: 4999}}), "snapshot-index")
	must(t, check(inflating, &zipcheck.Options{InMemory: true, Limits: vfs.Limits{SnapshotIndex: 5000}}))
}

func TestLongDirectoryIsNotHeldInMemory(t *testing.T) {
	archive := build(t, func(w *zip.Writer) {
		for i := range 60_000 { // which would take about 15 MB
			_, err := w.CreateRaw(&zip.FileHeader{Name: strconv.Itoa(i)})
			must(t, err)
		}
	})
	for name, limits := range map[string]vfs.Limits{"zip-entries": {ZipEntries: 100}, "metadata": {Metadata: 5000}} {
		limittest.AllocatesUnder(t, 4<<20, func() { wantLimit(t, check(archive, &zipcheck.Options{Limits: limits}), name) })
	}
}
