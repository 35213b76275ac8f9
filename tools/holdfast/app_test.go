package main

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/tools/internal/location"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// asProgram makes the test binary run main, for the tests that need a process.
const asProgram = "HOLDFAST_TEST_AS_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A shell runs the program in this process.
type shell struct {
	t        *testing.T
	stdin    io.Reader
	terminal bool
	schemes  []vfs.Scheme // in front of the program's own
}

// newShell works in a new, empty folder.
func newShell(t *testing.T) *shell {
	t.Chdir(t.TempDir())
	t.Setenv("TERM", "xterm")
	return &shell{t: t}
}

// mount serves a URL scheme from a storage with faults.
func (s *shell) mount(scheme string, disk *vfs.FS, faults ...faultfs.Fault) {
	s.schemes = slices.Insert(s.schemes, 0, vfs.Scheme{Names: []string{scheme}, Open: func(_ context.Context, u *url.URL) (*vfs.FS, error) {
		faulty, _ := faultfs.Wrap(disk, faults...)
		return faulty.Sub(strings.TrimPrefix(strings.TrimSuffix("./"+strings.Trim(u.Path, "/"), "/"), "./"))
	}})
}

type output struct {
	t              *testing.T
	stdout, stderr string
}

// run fails the test unless the command ends with the given status.
func (s *shell) run(want exit.Status, args ...string) output {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	stream := console.New
	if s.terminal {
		stream = console.NewTerminal
	}
	a := &app{stdin: s.stdin, stdout: stream(&stdout), stderr: stream(&stderr), storage: location.Opener{Schemes: slices.Concat(s.schemes, schemes())}}
	if got := a.run(s.t.Context(), args); got != want {
		s.t.Fatalf("holdfast %q: status %d, want %d\nstdout: %.2000s\nstderr: %s", args, got, want, &stdout, &stderr)
	}
	return output{s.t, stdout.String(), stderr.String()}
}

func (o output) prints(want string) output {
	o.t.Helper()
	if o.stdout != want {
		o.t.Errorf("stdout = %.300q, want %.300q", o.stdout, want)
	}
	return o
}

func (o output) shows(parts ...string) output {
	o.t.Helper()
	wantParts(o.t, "stdout", o.stdout, parts)
	return o
}

func (o output) complains(parts ...string) output {
	o.t.Helper()
	wantParts(o.t, "stderr", o.stderr, parts)
	return o
}

func (o output) quietly() output {
	o.t.Helper()
	if o.stderr != "" {
		o.t.Errorf("stderr = %q, want nothing", o.stderr)
	}
	return o
}

func wantParts(t *testing.T, what, text string, parts []string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

// put stores a file through the program.
func (s *shell) put(url, content string) {
	s.t.Helper()
	source := filepath.Join(s.t.TempDir(), "source")
	s.write(source, content)
	s.run(exit.OK, "fs", "put", source, url).prints("").quietly()
}

// write changes a local file in place, so that it keeps any stamp.
func (s *shell) write(path, content string) {
	s.t.Helper()
	must(s.t, os.MkdirAll(filepath.Dir(path), 0o777))
	must(s.t, os.WriteFile(path, []byte(content), 0o666))
}

func (s *shell) read(path string) string {
	s.t.Helper()
	content, err := os.ReadFile(path)
	must(s.t, err)
	return string(content)
}

func (s *shell) files(dir string) (names []string) {
	s.t.Helper()
	must(s.t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	}))
	return names
}

// wantFiles compares all that a local folder holds, hidden files included.
func (s *shell) wantFiles(dir string, want ...string) {
	s.t.Helper()
	if got := s.files(dir); !slices.Equal(got, want) {
		s.t.Errorf("%s holds %q, want %q", dir, got, want)
	}
}
