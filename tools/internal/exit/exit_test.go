package exit_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func TestABuildWithoutRocksDBNamesTheOneToGet(t *testing.T) {
	// Damage that only RocksDB could mend is still no verdict.
	err := fmt.Errorf("%w: %w", &vfs.CorruptError{Name: "1.zip"}, rocksdb.ErrNotLinked)
	if status, advice := exit.Of(err), exit.Advice("holdfast", err); status != exit.CouldNotLook || !strings.Contains(advice, "holdfast-linux-amd64-rocksdb.tar.gz") {
		t.Errorf("status %d, with the advice %q", status, advice)
	}
	if advice := exit.Advice("holdfast", vfs.ErrCorrupt); advice != "" {
		t.Errorf("damage got the advice %q", advice)
	}
}

func TestOf(t *testing.T) {
	for err, want := range map[error]exit.Status{
		nil:                                  exit.OK,
		&vfs.CorruptError{Name: "f"}:         exit.Failed,
		fmt.Errorf("f: %w", vfs.ErrNotExist): exit.Failed,
		vfs.ErrInvalid:                       exit.Misuse,
		errors.New("no such bucket"):         exit.CouldNotLook,
		errors.Join(vfs.ErrNotExist, vfs.ErrUnavailable):  exit.CouldNotLook,
		exit.CouldNotLook.Errorf("key: %w", vfs.ErrExist): exit.CouldNotLook,
		exit.Failed: exit.Failed,
	} {
		if got := exit.Of(err); got != want {
			t.Errorf("Of(%v) = %d, want %d", err, got, want)
		}
	}
}
