package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const archiveSuffix = ".tar.gz"

// memberTime is fixed, and late enough that no tar finds it implausible.
var memberTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// A member is a file of an archive.
type member struct {
	name       string // in the archive, below its one folder
	source     string // on disk
	executable bool
}

// writeArchive writes an archive that unpacks into a folder of its own name.
// Its bytes depend only on the names and contents of the members.
func writeArchive(file string, members []member) error {
	folder := strings.TrimSuffix(filepath.Base(file), archiveSuffix)
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	archive := tar.NewWriter(zipper)
	byName := func(a, b member) int { return strings.Compare(a.name, b.name) }
	for _, m := range slices.SortedFunc(slices.Values(members), byName) {
		data, err := os.ReadFile(m.source)
		if err != nil {
			return err
		}
		header := &tar.Header{Name: path.Join(folder, m.name), Size: int64(len(data)), Mode: 0o644, ModTime: memberTime}
		if m.executable {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(data); err != nil {
			return err
		}
	}
	if err := errors.Join(archive.Close(), zipper.Close()); err != nil {
		return err
	}
	return replaceFile(file, packed.Bytes())
}

// writeSums lists every archive of the folder, as sha256sum would.
func writeSums(folder string) error {
	names, err := fs.Glob(os.DirFS(folder), "holdfast-*"+archiveSuffix)
	if err != nil {
		return err
	}
	var sums []byte
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), name)
	}
	return replaceFile(filepath.Join(folder, "SHA256SUMS"), sums)
}

// replaceFile never leaves half an archive for a later run to vouch for.
func replaceFile(file string, data []byte) error {
	partial := file + ".partial"
	defer os.Remove(partial)
	if err := os.WriteFile(partial, data, 0o666); err != nil {
		return err
	}
	return os.Rename(partial, file)
}
