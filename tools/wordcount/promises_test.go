package main

import (
	"testing"

	"github.com/holdfast/holdfast/tools/internal/clitest"
)

func TestPromisedFlags(t *testing.T) {
	flags := newCommand().Flags
	clitest.Golden(t, "testdata/flags.txt", clitest.FlagFacts("wordcount", flags))
	clitest.Documented(t, "wordcount", flags)
}
