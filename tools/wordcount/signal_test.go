//go:build unix

package main

import (
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/tools/internal/clitest"
)

func TestEndingWhilePrinting(t *testing.T) {
	onBothEngines(t, func(t *testing.T, j *job) {
		word := strings.Repeat("x", 2<<20) // more than a pipe holds
		j.write([]byte(word))
		program := func() *clitest.Process {
			return clitest.NewProcess(t, "HOLDFAST_TEST_ROLE=wordcount", append([]string{"--checkpoint", j.url, j.file}, j.flags...)...)
		}
		p := program()
		if p.StartBlocked(); j.flags[1] == "rocksdb" && len(p.TempFiles()) == 0 {
			t.Error("there is no temporary file to leave")
		}
		p.Interrupt(syscall.SIGINT, "wordcount: interrupted; no committed batch is lost.")

		p = program()
		p.Stdout = p.ClosedPipe()
		p.WantSIGPIPE()
		j.wantCounts(word + "\t1\n")
	})
}
