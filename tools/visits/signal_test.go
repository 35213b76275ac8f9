//go:build unix

package main

import (
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/tools/internal/clitest"
)

func TestInterruptWhileFollowing(t *testing.T) {
	s := newSite(t, viewLine("a", 0, "/")+viewLine("b", 99, "/"))
	p := clitest.NewProcess(t, asProgram+"=1", s.args("--follow")...)
	// Its stdout ends only if it does.
	stdout, err := p.StdoutPipe()
	check(t, err)
	check(t, p.Start())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = stdout.Read(make([]byte, 1))
	}()
	for len(s.files("out/*/[0-9]*.jsonl")) == 0 {
		select {
		case <-ended:
			t.Fatal("the program ended by itself")
		case <-time.After(time.Millisecond):
		}
	}
	p.Interrupt(syscall.SIGINT, "visits: interrupted; no committed batch is lost.")
}

func TestAClosedPipeEndsSilently(t *testing.T) {
	s := newSite(t, viewLine("a", 99, "/")+viewLine("late", 0, "/"))
	p := clitest.NewProcess(t, asProgram+"=1", s.args("--batch-lines=1")...)
	p.Stderr = p.ClosedPipe() // which the warning of the late view meets
	p.WantSIGPIPE()

	p = clitest.NewProcess(t, asProgram+"=1", "--help")
	p.Stdout = p.ClosedPipe()
	p.WantSIGPIPE()
}
