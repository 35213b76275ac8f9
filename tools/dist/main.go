// Dist builds the release archives, and their SHA256SUMS. It runs in the root
// of the checkout, as "make dist" does.
//
//	dist FOLDER [PLATFORM...]
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New("usage: dist FOLDER [PLATFORM...]")
	}
	folder := args[0]
	chosen, err := choosePlatforms(args[1:])
	if err != nil {
		return err
	}
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	for _, p := range chosen {
		archive := filepath.Join(folder, "holdfast-"+p.String()+archiveSuffix)
		fmt.Println(archive)
		if err := release(ctx, p, archive); err != nil {
			return fmt.Errorf("%s: %w", p, err)
		}
		// After each, so that a later failure leaves sums that are true.
		if err := writeSums(folder); err != nil {
			return err
		}
	}
	return nil
}

func release(ctx context.Context, p platform, archive string) error {
	tool, err := newToolchain(ctx, p)
	if err != nil {
		return err
	}
	packages, err := tool.linkedPackages(ctx)
	if err != nil {
		return err
	}
	goroot, err := goRoot(ctx)
	if err != nil {
		return err
	}
	files, err := goLicenses(goroot, packages)
	if err != nil {
		return err
	}
	if p.rocksdb {
		files = append(files, nativeLicenses(tool.staticPrefix)...)
	}
	bin, err := os.MkdirTemp("", "holdfast-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	built, err := tool.build(ctx, bin)
	if err != nil {
		return err
	}
	files = append(files, built...)
	files = append(files, member{name: "LICENSE", source: "LICENSE"}, member{name: "README.md", source: "README.md"})
	return writeArchive(archive, files)
}
