package exit

import (
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/stateengine/rocksdb"
)

// Advice returns the line that follows an error of a command, where the cure is
// the same in every program, or "".
func Advice(command string, err error) string {
	switch {
	case errors.Is(err, rocksdb.ErrNotLinked):
		return "Get the build with RocksDB: holdfast-linux-amd64-rocksdb.tar.gz, from 'make dist', or run 'make build'. See docs/install.md."
	case Of(err) == Misuse:
		return fmt.Sprintf("Run '%s --help' for usage.", command)
	}
	return ""
}
