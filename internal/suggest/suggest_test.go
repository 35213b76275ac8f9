package suggest_test

import (
	"testing"

	"github.com/holdfast/holdfast/internal/suggest"
)

func TestNearest(t *testing.T) {
	names := []string{"format", "from", "partition", "to", "keyToNumValues"}
	for typed, want := range map[string]string{
		"form": "from", "forma": "format", "part": "partition", "partitoins": "partition", "ot": "to",
		"keytonumvalue": "keyToNumValues", "FROM": "from", "x": "", "": "", "strict": "",
	} {
		if got := suggest.Nearest(typed, names); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", typed, got, want)
		}
	}
}
