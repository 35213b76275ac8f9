//go:build unix

package clitest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// A Process is a program with a temporary folder of its own. Its stderr is a
// file, on which nothing waits.
type Process struct {
	*exec.Cmd
	t            *testing.T
	temp, stderr string
}

// NewProcess prepares the test binary to run as a program, which its TestMain
// does when it sees env.
func NewProcess(t *testing.T, env string, args ...string) *Process {
	t.Helper()
	p := &Process{t: t, temp: t.TempDir(), stderr: filepath.Join(t.TempDir(), "stderr")}
	self, err := os.Executable()
	p.must(err)
	stderr, err := os.Create(p.stderr)
	p.must(err)
	t.Cleanup(func() { p.must(stderr.Close()) })
	p.Cmd = exec.CommandContext(t.Context(), self, args...)
	p.Env, p.Stderr = append(os.Environ(), env, "TMPDIR="+p.temp), stderr
	return p
}

func (p *Process) must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// StartBlocked returns once the program has begun to print, and reads no more.
// Output larger than a pipe then blocks it for good.
func (p *Process) StartBlocked() {
	p.t.Helper()
	stdout, err := p.StdoutPipe()
	p.must(err)
	p.must(p.Start())
	_, err = stdout.Read(make([]byte, 1))
	p.must(err)
}

// ClosedPipe returns a pipe whose reader is gone.
func (p *Process) ClosedPipe() *os.File {
	p.t.Helper()
	r, w, err := os.Pipe()
	p.must(err)
	p.must(r.Close())
	p.t.Cleanup(func() { p.must(w.Close()) })
	return w
}

// TempFiles names what is in the program's temporary folder.
func (p *Process) TempFiles() []string {
	names, err := filepath.Glob(filepath.Join(p.temp, "*"))
	p.must(err)
	return names
}

// Interrupt sends a signal, and wants its status, one line that starts with
// said, and no temporary file.
func (p *Process) Interrupt(sig syscall.Signal, said string) {
	p.t.Helper()
	p.must(p.Process.Signal(sig))
	stderr := p.finish()
	if p.ProcessState.ExitCode() != 128+int(sig) || !strings.HasPrefix(stderr, said) || strings.Count(stderr, "\n") != 1 {
		p.t.Errorf("%v, with stderr %q; want status %d and one line, %q", p.ProcessState, stderr, 128+int(sig), said)
	}
}

// WantSIGPIPE runs the program, and wants that death, silence and no temporary file.
func (p *Process) WantSIGPIPE() {
	p.t.Helper()
	p.must(p.Start())
	stderr := p.finish()
	if status, _ := p.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGPIPE || stderr != "" {
		p.t.Errorf("%q: %v, with stderr %q; want SIGPIPE and nothing", p.Args[1:], p.ProcessState, stderr)
	}
}

func (p *Process) finish() (stderr string) {
	p.t.Helper()
	_ = p.Wait() // the caller judges the status
	if left := p.TempFiles(); len(left) > 0 {
		p.t.Errorf("the program left %q", left)
	}
	text, err := os.ReadFile(p.stderr)
	p.must(err)
	return string(text)
}
