package storedir

import (
	"errors"
	"testing"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// The digest of a long file is taken on the goroutine that reads ahead.
func TestEachBatchHoldsAFileToItsDigest(t *testing.T) {
	for _, valueSize := range []int{10, 2 * stored.MostShare} {
		files, step, _ := oneLog(t, valueSize)
		for digest, want := range map[string]error{step.Digest: nil, stored.Digest(nil): vfs.ErrCorrupt} {
			step.Digest = digest
			log, err := OpenLog(t.Context(), files, "store", step)
			if err != nil {
				t.Fatal(err)
			}
			read := 0
			err = log.EachBatch(func(records []changelog.Record) error {
				read += len(records[0].Value)
				return nil
			})
			if !errors.Is(err, want) || read != valueSize {
				t.Errorf("read %d bytes, %v; want %d, %v", read, err, valueSize, want)
			}
			if err := log.Close(); err != nil {
				t.Error(err)
			}
		}
	}
}
