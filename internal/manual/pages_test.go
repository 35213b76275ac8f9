package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
)

const readme = "README.md"

// A page is one Markdown file, named from the root of the repository.
type page struct{ name, text string }

// A block is fenced code.
type block struct {
	language, code string
	line           int // of its first line of code
}

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func readPage(t *testing.T, name string) page {
	text, err := os.ReadFile(filepath.Join(testenv.Root(), name))
	must(t, err)
	return page{name, string(text)}
}

func readManual(t *testing.T) []page {
	docs, err := filepath.Glob(filepath.Join(testenv.Root(), "docs", "*.md"))
	must(t, err)
	pages := []page{readPage(t, readme)}
	for _, path := range docs {
		pages = append(pages, readPage(t, "docs/"+filepath.Base(path)))
	}
	return pages
}

func (p page) blocks() (blocks []block) {
	for _, at := range fenced.FindAllStringSubmatchIndex(p.text, -1) {
		blocks = append(blocks, block{p.text[at[2]:at[3]], p.text[at[4]:at[5]], 1 + strings.Count(p.text[:at[4]], "\n")})
	}
	return blocks
}

func (p page) prose() string { return fenced.ReplaceAllString(p.text, "") }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
