package hdfs

import (
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/holdfast/holdfast/internal/tempname"
	"github.com/holdfast/holdfast/vfs"
)

// The NameNode's limits on a whole path.
const maxPathLength, maxPathDepth = 8000, 1000

// tempBeside stays in the file's folder, as a rename cannot leave an encryption zone.
func tempBeside(file string) string {
	return path.Join(path.Dir(file), tempname.New())
}

// cleanRoot allows .snapshot, which names refuse, so that a snapshot can be read.
func cleanRoot(root string) (string, error) {
	if !path.IsAbs(root) {
		return "", fmt.Errorf("%w: the HDFS path %q does not start with a slash", vfs.ErrInvalid, root)
	}
	return path.Clean(root), checkCharacters(root)
}

func checkCharacters(name string) error {
	if strings.Contains(name, ":") {
		return fmt.Errorf("%w: HDFS allows no colon in a name, as in %q", vfs.ErrInvalid, name)
	} else if !utf8.ValidString(name) {
		return fmt.Errorf("%w: HDFS would alter %q, which is not UTF-8", vfs.ErrInvalid, name)
	}
	return nil
}

// path returns where a name is in HDFS.
func (b *backend) path(name string) (string, error) {
	for element := range strings.SplitSeq(name, "/") {
		if strings.EqualFold(element, ".snapshot") || strings.EqualFold(element, ".reserved") {
			return "", fmt.Errorf("%w: HDFS keeps the name %s for itself", vfs.ErrInvalid, element)
		}
	}
	return path.Join(b.root, name), checkCharacters(name)
}

func (b *backend) paths(names []string) (paths []string, err error) {
	paths = make([]string, len(names))
	for i, name := range names {
		if paths[i], err = b.path(name); err != nil {
			return nil, err
		}
	}
	return paths, nil
}

// newPath is path for a file that is about to be written.
func (b *backend) newPath(name string) (string, error) {
	if tempname.Matches(name) {
		return "", fmt.Errorf("%w: names like %s are kept for temporary files", vfs.ErrInvalid, tempname.Pattern)
	}
	file, err := b.path(name)
	if err == nil && (max(len(file), len(tempBeside(file))) > maxPathLength || strings.Count(file, "/") >= maxPathDepth) {
		err = fmt.Errorf("%w: an HDFS path has at most %d bytes and fewer than %d parts", vfs.ErrInvalid, maxPathLength, maxPathDepth)
	}
	return file, err
}
