package manual

import (
	"strings"
	"testing"
)

func TestEveryErrorIsInTheManual(t *testing.T) {
	codes, found := readPage(t, "docs/codes.md").text, 0
	for _, p := range newChecker(t).importer {
		if !strings.HasPrefix(p.Path(), module) || p.Name() == "faultfs" {
			continue
		}
		for _, name := range p.Scope().Names() {
			if strings.HasPrefix(name, "Err") {
				if found++; !strings.Contains(codes, "`"+p.Name()+"."+name+"`") {
					t.Errorf("docs/codes.md lacks %s.%s", p.Name(), name)
				}
			}
		}
	}
	if found == 0 {
		t.Error("found no error")
	}
}
