//go:build rocksdb && !linux

package rocksdb

import (
	"io"
	"os"
)

// bringIntoCache reads a file into the page cache.
func bringIntoCache(file *os.File) error {
	_, err := io.Copy(io.Discard, file)
	return err
}
