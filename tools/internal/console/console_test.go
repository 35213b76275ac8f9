package console_test

import (
	"strings"
	"testing"

	"github.com/holdfast/holdfast/tools/internal/console"
)

func TestSpelling(t *testing.T) {
	for _, tt := range [][2]string{
		{console.Escape("naïve 数据 \"q\""), "naïve 数据 \"q\""},
		{console.Escape("\x1b]0;x\a\r\u009b\xff"), `\x1b]0;x\a\r\u009b\xff`},
		{console.Bytes(1023), "1023 B"},
		{console.Bytes(1<<20 - 1), "1.0 MiB"},
		{console.Bytes(1<<63 - 1), "8.0 EiB"},
		{console.Count(1, "file"), "1 file"},
		{console.Count(1234567, "file"), "1,234,567 files"},
		{console.Number(-123), "-123"},
	} {
		if tt[0] != tt[1] {
			t.Errorf("got %s, want %s", tt[0], tt[1])
		}
	}
}

func TestADumbTerminalGetsNoProgress(t *testing.T) {
	for term, want := range map[string]string{"dumb": "done\n", "xterm": "\r50%\r   \rdone\n"} {
		t.Setenv("TERM", term)
		var screen strings.Builder
		stream := console.NewTerminal(&screen)
		stream.Status("50%%")
		if stream.Line("done"); screen.String() != want {
			t.Errorf("TERM=%s shows %q, want %q", term, &screen, want)
		}
	}
}
