package local

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const errNoAttribute = unix.ENOATTR

func renameNoReplace(from, to string) error { return unix.RenamexNp(from, to, unix.RENAME_EXCL) }

func (osFile) reserve(_, _ int64) {}
func (osFile) startWriteback()    {}

// folderID tells a folder from any earlier one at its path, or is "".
func folderID(path string) string {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return ""
	}
	return fmt.Sprint(stat.Dev, stat.Ino, stat.Btim)
}
