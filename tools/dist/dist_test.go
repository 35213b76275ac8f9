package main

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// tree makes files that hold their own names.
func tree(t *testing.T, names ...string) string {
	root := t.TempDir()
	for _, name := range names {
		file := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(file), 0o777))
		must(t, os.WriteFile(file, []byte(name), 0o666))
	}
	return root
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestLicensesAreThoseAboveLinkedPackages(t *testing.T) {
	root := tree(t, "LICENSE.md", "NOTICE", "README", "a/COPYING", "a/b/license.go", "a/c/c.go", "unlinked/LICENSE")
	goroot, ours := tree(t, "LICENSE", "PATENTS", "src/fmt/print.go"), tree(t, "LICENSE")
	module := &goModule{Path: "example.com/m", Version: "v1.2.3", Dir: root}
	files, err := goLicenses(goroot, []goPackage{
		{Dir: filepath.Join(root, "a/b"), Module: module},
		{Dir: filepath.Join(root, "a/c"), Module: module},
		{Dir: filepath.Join(goroot, "src/fmt")},
		{Dir: ours, Module: &goModule{Main: true}},
	})
	must(t, err)
	var got []string
	for _, f := range files {
		got = append(got, f.name)
	}
	slices.Sort(got)
	const m = "licenses/example.com/m@v1.2.3/"
	if want := []string{m + "LICENSE.md", m + "NOTICE", m + "a/COPYING", "licenses/go/LICENSE", "licenses/go/PATENTS"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestModuleWithoutLicenseIsRefused(t *testing.T) {
	root := tree(t, "NOTICE", "license.go", "a/LICENSE")
	_, err := goLicenses("", []goPackage{{Dir: filepath.Join(root, "a"), Module: &goModule{Path: "example.com/m", Version: "v1.2.3", Dir: root}}})
	if err == nil || !strings.Contains(err.Error(), "example.com/m@v1.2.3 is linked in, and has no licence") {
		t.Errorf("got %v, want a refusal that names the module", err)
	}
}

func TestPackageOutsideItsRootIsRefused(t *testing.T) {
	if files, err := goLicenses(tree(t, "LICENSE"), []goPackage{{Dir: tree(t, "LICENSE")}}); err == nil {
		t.Errorf("got %v, whose names leave the archive", files)
	}
}

func TestArchiveIgnoresOrderTimesAndModes(t *testing.T) {
	root := tree(t, "a", "b")
	a, b := member{name: "a", source: filepath.Join(root, "a")}, member{name: "b", source: filepath.Join(root, "b")}
	pack := func(members ...member) []byte {
		file := filepath.Join(t.TempDir(), "holdfast-x.tar.gz")
		must(t, writeArchive(file, members))
		data, err := os.ReadFile(file)
		must(t, err)
		return data
	}
	first := pack(a, b)
	must(t, os.Chtimes(a.source, time.Time{}, time.Unix(1e9, 0)))
	must(t, os.Chmod(b.source, 0o400))
	if !bytes.Equal(first, pack(b, a)) {
		t.Error("the same members gave other bytes")
	}
	if bytes.Equal(first, pack(a)) {
		t.Error("other members gave the same bytes")
	}
}

func TestUnknownPlatformListsTheKnown(t *testing.T) {
	_, err := choosePlatforms([]string{"linux-amd64", "linux/arm64"})
	if err == nil || !strings.Contains(err.Error(), "linux-arm64") {
		t.Errorf("got %v, want the list of platforms", err)
	}
}
