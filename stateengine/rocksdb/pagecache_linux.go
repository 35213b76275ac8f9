//go:build rocksdb

package rocksdb

import (
	"os"

	"golang.org/x/sys/unix"
)

// adviceStep is the least that Linux reads for one piece of advice, by default. It
// ignores what is asked for beyond the device's limit.
const adviceStep = 128 << 10

// bringIntoCache has the kernel read a file into the page cache. Nothing is copied,
// and the caller does not wait for the last of it.
func bringIntoCache(file *os.File) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	for offset := int64(0); offset < info.Size(); offset += adviceStep {
		_ = unix.Fadvise(int(file.Fd()), offset, adviceStep, unix.FADV_WILLNEED) // a hint, which costs only speed if refused
	}
	return nil
}
