package local

import (
	"strconv"

	"golang.org/x/sys/unix"
)

const errNoAttribute = unix.ENODATA

func renameNoReplace(from, to string) error {
	return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
}

// reserve takes space in one step, which spares each write its bookkeeping. If
// the disk is full, a write will say so.
func (f osFile) reserve(offset, length int64) {
	_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, offset, length)
}

// startWriteback does not wait, and so leaves any error for the sync to report.
func (f osFile) startWriteback() {
	_ = unix.SyncFileRange(int(f.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE)
}

// folderID tells a folder from any earlier one at its path, or is "". An inode
// number would not: ext4 reuses it at once. A file handle adds its generation.
func folderID(path string) string {
	handle, mount, err := unix.NameToHandleAt(unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	if err != nil {
		return ""
	}
	return strconv.Itoa(mount) + ":" + string(handle.Bytes())
}
