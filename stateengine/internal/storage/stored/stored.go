// Package stored is how the engine meets its storage: through checksums and
// the zip check, with errors that name the file at fault.
package stored

import (
	"fmt"
	"os"
	"strings"

	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/zipcheck"
)

// Files is a checkpoint's storage.
type Files struct {
	// Checked is for state files. It keeps sidecars, and checks zips.
	Checked *vfs.FS
	// Bare is for listings that must see sidecars, and for files that carry
	// their own checksum: Spark would never delete a sidecar of theirs.
	Bare *vfs.FS

	// Packs remembers the commits of the packed layout that were read.
	Packs *Packs

	workDir    string
	ahead      Allowance
	link       *link
	background bool
}

// Guard builds the layers over a checkpoint's storage, so that no caller can
// forget one. workDir is where they may spool.
func Guard(fsys *vfs.FS, workDir string) (Files, error) {
	if fsys.Capabilities().Sidecars {
		return Files{}, fmt.Errorf("%w: the engine adds checksums itself, so give it the storage without integrity.Wrap", vfs.ErrInvalid)
	}
	if workDir != "" {
		_ = os.MkdirAll(workDir, 0o700) // only a spool needs it, and that reports its absence
	}
	return Files{Bare: fsys, Checked: checked(fsys, workDir), Packs: NewPacks(workDir), workDir: workDir, ahead: newAllowance(), link: new(link)}, nil
}

func checked(fsys *vfs.FS, workDir string) *vfs.FS {
	return zipcheck.Wrap(verified(fsys, workDir), ZipRules(fsys, workDir))
}

// ZipRules says what a snapshot's zip must be. Only RocksDB's log may be empty.
func ZipRules(fsys *vfs.FS, workDir string) *zipcheck.Options {
	return &zipcheck.Options{
		AllowEmpty: func(name string) bool { return strings.HasSuffix(name, ".log") },
		Limits:     fsys.Limits(),
		InMemory:   true,
		WorkDir:    workDir,
	}
}

// StoresAtOnce is how many stores of a batch load or commit side by side. It lets
// Spark's usual 200 partitions do so in the round trips of one.
const StoresAtOnce = 256
