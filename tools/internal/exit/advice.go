package exit

import (
	"errors"

	"github.com/holdfast/holdfast/stateengine/rocksdb"
)

// Advice returns the line that follows an error whose cure is the same in every
// program, or "".
func Advice(err error) string {
	if errors.Is(err, rocksdb.ErrNotLinked) {
		return "Get the build with RocksDB: holdfast-linux-amd64-rocksdb.tar.gz, from 'make dist', or run 'make build'. See docs/install.md."
	}
	return ""
}
