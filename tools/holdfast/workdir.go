package main

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// claimWorkDir makes the folder if need be, and returns a function that removes
// what it made, if that is empty again. Runs may share the folder, so each holds
// a file in it, which keeps the others from removing it.
func claimWorkDir(dir string) (release func(), err error) {
	var made []string
	for path := filepath.Clean(dir); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			made = append(made, path)
		}
	}
	var claim *os.File
	for range 3 { // another run may remove it between the two steps
		if err = os.MkdirAll(dir, 0o700); err == nil {
			claim, err = os.CreateTemp(dir, ".holdfast-in-use-*.tmp") // a name that listings hide
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return func() {
		_ = claim.Close()
		for _, path := range append([]string{claim.Name()}, made...) {
			_ = os.Remove(path) // fails on a folder that is in use
		}
	}, nil
}
