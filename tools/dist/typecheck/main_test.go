package main

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestFindsWhatOnlyOneBuildLacks(t *testing.T) {
	for _, tt := range []struct{ desc, constraint, platform, want string }{
		{"the right system", "unix", "darwin-arm64", ""},
		{"another system", "unix", "windows-amd64", "undefined: dep.F"},
		{"another processor", "amd64", "linux-arm64", "undefined: dep.F"},
		{"cgo", "cgo", "linux-amd64", "undefined: dep.F"},
	} {
		t.Run(tt.desc, func(t *testing.T) {
			dir := t.TempDir()
			err := os.CopyFS(dir, fstest.MapFS{
				"go.mod":     {Data: []byte("module m\ngo 1.26\n")},
				"m.go":       {Data: []byte("package m\nimport \"m/dep\"\nfunc _() { dep.F() }\n")},
				"dep/doc.go": {Data: []byte("package dep\n")},
				"dep/f.go":   {Data: []byte("//go:build " + tt.constraint + "\n\npackage dep\nfunc F() {}\n")},
			})
			if err != nil {
				t.Fatal(err)
			}
			err = checkModule(dir, tt.platform)
			if (err == nil) != (tt.want == "") || err != nil && !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %v, want %q", err, tt.want)
			}
		})
	}
}
