package main

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

const licenseFolder = "licenses"

var (
	licenseName = regexp.MustCompile(`(?i)^((un)?licen[cs]e|copying)([-._].*)?$`)
	noticeName  = regexp.MustCompile(`(?i)^(notice|patents|copyright)([-._].*)?$`)
)

// goLicenses returns the licences and notices of Go and of other people's
// modules. A module may hold code under further terms, so it takes those in
// every folder from a linked package up to its module's root.
func goLicenses(goroot string, packages []goPackage) ([]member, error) {
	var files []member
	seen := map[string]bool{}
	for _, p := range packages {
		owner, root := "go", goroot
		if p.Module != nil {
			if p.Module.Main {
				continue
			}
			owner, root = p.Module.Path+"@"+p.Module.Version, p.Module.Dir
		}
		within, err := filepath.Rel(root, p.Dir)
		if err != nil || !filepath.IsLocal(within) {
			return nil, fmt.Errorf("%s is not within %s, at %q", p.Dir, owner, root)
		}
		for ; !seen[filepath.Join(root, within)]; within = filepath.Dir(within) {
			dir := filepath.Join(root, within)
			seen[dir] = true
			found, licensed, err := legalFiles(dir, path.Join(licenseFolder, owner, filepath.ToSlash(within)))
			if err != nil {
				return nil, err
			}
			if within == "." && !licensed {
				return nil, fmt.Errorf("%s is linked in, and has no licence file in %s", owner, dir)
			}
			files = append(files, found...)
		}
	}
	return files, nil
}

// legalFiles returns a folder's licences and notices, named under prefix, and
// whether there is a licence among them.
func legalFiles(dir, prefix string) (files []member, licensed bool, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		if entry.IsDir() || strings.HasSuffix(name, ".go") {
			continue
		}
		if isLicense := licenseName.MatchString(name); isLicense || noticeName.MatchString(name) {
			licensed = licensed || isLicense
			files = append(files, member{name: path.Join(prefix, name), source: filepath.Join(dir, name)})
		}
	}
	return files, licensed, err
}

// nativeLicenses returns those of the C and C++ libraries in a static build.
// The checkout keeps the ones that conda-forge does not install in the prefix.
func nativeLicenses(prefix string) []member {
	const kept = "tools/dist/native/"
	glibc := prefix + "/x86_64-conda-linux-gnu/sysroot/usr/share/licenses/glibc/"
	var files []member
	for name, source := range map[string]string{
		"rocksdb/NOTICE":                      kept + "rocksdb.txt",
		"rocksdb/LICENSE.Apache":              "LICENSE",
		"lz4/LICENSE":                         kept + "lz4.txt",
		"zlib/LICENSE":                        kept + "zlib.txt",
		"zstd/LICENSE":                        kept + "zstd.txt",
		"snappy/COPYING":                      prefix + "/share/doc/snappy/COPYING",
		"libgcc/COPYING3":                     kept + "gpl-3.txt",
		"libgcc/RUNTIME.LIBRARY.EXCEPTION":    prefix + "/share/licenses/gcc/RUNTIME.LIBRARY.EXCEPTION",
		"libstdc++/COPYING3":                  kept + "gpl-3.txt",
		"libstdc++/RUNTIME.LIBRARY.EXCEPTION": prefix + "/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION",
		"glibc/NOTICE":                        kept + "glibc.txt",
		"glibc/COPYING.LIB":                   glibc + "COPYING.LIB",
		"glibc/LICENSES":                      glibc + "LICENSES",
	} {
		files = append(files, member{name: path.Join(licenseFolder, name), source: source})
	}
	return files
}
