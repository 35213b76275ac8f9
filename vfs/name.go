package vfs

import (
	"fmt"
	"io/fs"
	"strings"
)

// MaxElementLength is the most bytes that a new name may have between two
// slashes. Disks and HDFS allow no more, and any tree should copy to any backend.
const MaxElementLength = 255

// checkName accepts what [fs.ValidPath] does, less NUL. "." is the root.
func checkName(name string) error {
	if !fs.ValidPath(name) || strings.ContainsRune(name, 0) {
		return fmt.Errorf(`%w: a name is UTF-8 with no NUL, no slash at either end, and no empty, "." or ".." part`, ErrInvalid)
	}
	return nil
}

func checkDir(name string) error {
	if name == "" || name == "/" {
		return fmt.Errorf(`%w: %q names no folder; the root is "."`, ErrInvalid, name)
	}
	return checkName(name)
}

func checkFile(name string) error {
	if name == "." {
		return fmt.Errorf("%w: the root is not a file", ErrInvalid)
	}
	return checkName(name)
}

func checkNewFile(name string) error {
	for element := range strings.SplitSeq(name, "/") {
		if len(element) > MaxElementLength {
			return fmt.Errorf("%w: a part of the name has %d bytes, over %d", ErrInvalid, len(element), MaxElementLength)
		}
	}
	return checkFile(name)
}
