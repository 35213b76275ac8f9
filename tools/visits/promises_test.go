package main

import (
	"testing"

	"github.com/holdfast/holdfast/tools/internal/clitest"
)

func TestPromisedFlags(t *testing.T) {
	flags := newConfig().Flags
	clitest.Golden(t, "testdata/flags.txt", clitest.FlagFacts("visits", flags))
	clitest.Documented(t, "visits", flags)
}
