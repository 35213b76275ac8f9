package integrity

import (
	"path"
	"strconv"
	"strings"
)

// sparkFolders is the folders in which Spark manages the files.
type sparkFolders map[string]bool

// findSparkFolders finds the checkpoints and the logs of file sinks, by their
// numbered entries.
func findSparkFolders(entries []Report) sparkFolders {
	folders := sparkFolders{}
	for _, entry := range entries {
		if _, err := strconv.ParseUint(strings.TrimSuffix(path.Base(entry.Name), ".compact"), 10, 63); err != nil {
			continue
		}
		switch log := path.Dir(entry.Name); path.Base(log) {
		case "offsets":
			folders[path.Dir(log)] = true
		case "_spark_metadata":
			folders[log] = true
		}
	}
	return folders
}

// neglectSidecar reports whether Spark would let a new sidecar of this file go stale.
func (folders sparkFolders) neglectSidecar(name string) bool {
	if path.Ext(name) == ".sst" {
		return false // never rewritten, and Spark deletes its sidecar along with it
	}
	for name != "." {
		if name = path.Dir(name); folders[name] {
			return true
		}
	}
	return false
}
