package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

var programs = []string{"./tools/holdfast", "./tools/wordcount"}

// A toolchain runs the go command for one platform.
type toolchain struct {
	env, tags    []string
	ldflags      string
	staticPrefix string // of the C compiler and libraries, if there is cgo
}

func newToolchain(ctx context.Context, p platform) (*toolchain, error) {
	t := &toolchain{
		// The builder's own settings must not reach a release. An empty
		// GOFLAGS would fall back to those of "go env -w".
		env: []string{
			"GOOS=" + p.os, "GOARCH=" + p.arch, "GOAMD64=v1", "GOARM64=v8.0",
			"GOFLAGS=-mod=readonly", "GOWORK=off", "CGO_ENABLED=0",
		},
		// The build ID would depend on where the C libraries are kept.
		ldflags: "-s -w -buildid=",
		// The GCS backend does not use Google's gRPC transport.
		tags: []string{"disable_grpc_modules"},
	}
	if p.os == "linux" {
		// A static glibc cannot look up hosts or users. Without cgo the tags
		// change no behaviour, and let both builds share compiled packages.
		t.tags = append(t.tags, "netgo", "osusergo")
	}
	if p.rocksdb {
		return t, t.linkRocksDB(ctx)
	}
	return t, nil
}

// linkRocksDB follows the static recipe of docs/install.md.
func (t *toolchain) linkRocksDB(ctx context.Context) error {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return errors.New("only Linux on amd64 can build this; choose others with PLATFORMS")
	}
	rocksdb, err := fetch(ctx, "rocksdb")
	if err != nil {
		return err
	}
	if t.staticPrefix, err = fetch(ctx, "static"); err != nil {
		return err
	}
	t.env = append(t.env,
		"CGO_ENABLED=1",
		"CC="+t.staticPrefix+"/bin/x86_64-conda-linux-gnu-gcc",
		"CGO_CPPFLAGS=",
		"CGO_CFLAGS=-O2 -I"+rocksdb+"/include",
		"CGO_LDFLAGS=-L"+t.staticPrefix+"/lib -L"+rocksdb+"/lib -lrocksdb -lzstd -llz4 -lsnappy -lz -lstdc++ -lm",
	)
	t.tags = append(t.tags, "rocksdb", "grocksdb_no_link")
	t.ldflags += " -linkmode=external -extldflags=-static"
	return nil
}

// build puts the programs in an empty folder, and returns them.
func (t *toolchain) build(ctx context.Context, folder string) ([]member, error) {
	const noDebugInfo = "-gcflags=all=-dwarf=false" // the linker would drop it, and it is slow to make
	// The version comes from the VCS stamp, where there is a repository.
	if _, err := t.run(ctx, "build", "-trimpath", noDebugInfo, "-buildvcs=auto", "-ldflags="+t.ldflags, "-o", folder); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(folder)
	var built []member
	for _, entry := range entries {
		built = append(built, member{name: entry.Name(), source: filepath.Join(folder, entry.Name()), executable: true})
	}
	return built, err
}

// A goPackage is a record of "go list -json".
type goPackage struct {
	Dir    string
	Module *goModule // nil in the standard library
}

type goModule struct {
	Path, Version, Dir string
	Main               bool
}

func (t *toolchain) linkedPackages(ctx context.Context) ([]goPackage, error) {
	out, err := t.run(ctx, "list", "-deps", "-json=Dir,Module")
	if err != nil {
		return nil, err
	}
	var packages []goPackage
	for records := json.NewDecoder(bytes.NewReader(out)); records.More(); {
		var p goPackage
		if err := records.Decode(&p); err != nil {
			return nil, err
		}
		packages = append(packages, p)
	}
	return packages, nil
}

func goRoot(ctx context.Context) (string, error) {
	out, err := output(exec.CommandContext(ctx, "go", "env", "GOROOT"))
	return strings.TrimSpace(string(out)), err
}

// run runs a go command on the programs.
func (t *toolchain) run(ctx context.Context, verb string, flags ...string) ([]byte, error) {
	args := slices.Concat([]string{verb, "-tags=" + strings.Join(t.tags, ",")}, flags, programs)
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Env = append(os.Environ(), t.env...)
	return output(cmd)
}

func fetch(ctx context.Context, name string) (prefix string, err error) {
	out, err := output(exec.CommandContext(ctx, "tools/scripts/fetch", name))
	return strings.TrimSpace(string(out)), err
}

func output(cmd *exec.Cmd) ([]byte, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", cmd.Args[0], cmd.Args[1], err)
	}
	return out, nil
}
