package promises

import (
	"archive/zip"
	"bytes"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"github.com/holdfast/holdfast/internal/testenv"
)

const (
	module = "github.com/holdfast/holdfast"
	// The last release's exported names, and the identifiers that its docs show.
	apiBaseline   = "testdata/api.zip"
	shownBaseline = "testdata/documented.txt"
)

var release = flag.Bool("release", false, "record today's API and docs as those of a release")

func TestAPIKeepsWhatTheReleaseDocumented(t *testing.T) {
	current := currentAPI(t)
	if *release {
		writeBaseline(t, current)
		must(t, os.WriteFile(shownBaseline, []byte(strings.Join(documentedWords(t, current), "\n")+"\n"), 0o644))
	}
	shown, err := os.ReadFile(shownBaseline)
	must(t, err)
	for _, change := range brokenPromises(readBaseline(t), current, strings.Fields(string(shown)), AnnouncedBreaks(t)) {
		t.Errorf("%s\n\tThe release's docs show this name. Keep it, or give its upgrade step in CHANGELOG.md.", change)
	}
}

func TestAPICheckAllowsOnlyUndocumentedAndAnnouncedBreaks(t *testing.T) {
	const before = `package p
		func Shown() {}
		func Hidden() {}
		type T struct{ Field, Spare int }
		func (*T) Method() {}
		type I interface{ Method() }`
	const changelog = "# Changelog\n## Unreleased\n### Upgrading\n- `%s`\n### New\n- `p.Shown`\n## 1\n### Upgrading\n- `p.Shown`\n"
	for _, tt := range []struct {
		old, new, announced string
		broken              bool
	}{
		{"func Hidden() {}", "", "", false},
		{"Field, Spare", "Field", "", false},
		{"Field, Spare int", "Field, Spare int; New []int", "", false},
		{"func Shown() {}", "", "", true},
		{"func Shown() {}", "", "p.Shown", false},
		{"func Shown() {}", "", "q.Shown", true},
		{"func Shown() {}", "func Shown(int) {}", "", true},
		{"Field, Spare", "Spare", "p.T", true},
		{"Field, Spare", "Spare", "p.T.Field", false},
		{"func (*T) Method() {}", "", "", true},
		{"func (*T) Method() {}", "", "p.T.Method()", false},
		{"{ Method() }", "{ Method(); New() }", "", true},
	} {
		after := compile(t, strings.Replace(before, tt.old, tt.new, 1))
		announced := parseBreaks(fmt.Sprintf(changelog, tt.announced))
		broken := brokenPromises(compile(t, before), after, []string{"Shown", "T", "I", "Field", "Method"}, announced)
		if (len(broken) > 0) != tt.broken {
			t.Errorf("%+v: broken promises are %q", tt, broken)
		}
	}
	if len(brokenPromises(compile(t, before), nil, nil, nil)) == 0 {
		t.Error("a package can be removed unannounced")
	}
}

func compile(t *testing.T, source string) []*types.Package {
	return []*types.Package{compileAs(t, "p", source, nil)}
}

// soleImport answers every import with one package.
type soleImport struct{ *types.Package }

func (i soleImport) Import(string) (*types.Package, error) { return i.Package, nil }

func compileAs(t *testing.T, dir, source string, imported *types.Package) *types.Package {
	fset := token.NewFileSet()
	file, err := parser.ParseFile(fset, "p.go", source, 0)
	must(t, err)
	p, err := (&types.Config{Importer: soleImport{imported}}).Check(module+"/"+dir, fset, []*ast.File{file}, nil)
	must(t, err)
	return p
}

var (
	identifier     = regexp.MustCompile(`\w+`)
	typeParameters = regexp.MustCompile(`\[.*\]`)
)

// brokenPromises returns the incompatible changes to documented names that were not announced.
func brokenPromises(released, current []*types.Package, documented []string, announced Breaks) (broken []string) {
	report := apidiff.ModuleChanges(&apidiff.Module{Path: module, Packages: released}, &apidiff.Module{Path: module, Packages: current})
	messages := changedTypes(released, current)
	for _, change := range report.Changes {
		if !change.Compatible && !strings.Contains(change.Message, ": changed from ") {
			messages = append(messages, change.Message)
		}
	}
	for _, message := range messages {
		// A message is like "./stateengine/admin.(*Report).Status: removed", or "package PATH: removed".
		subject, what, _ := strings.Cut(message, ": ")
		subject, _, _ = strings.Cut(typeParameters.ReplaceAllString(subject, ""), ",")
		name := identifier.FindAllString(path.Base(subject), -1)
		shown := len(name) == 1 || slices.Contains(documented, name[len(name)-1])
		switch {
		case strings.Contains(what, "comparable"): // structs gain fields, and no doc compares one that could
		case announced.Names(name...):
		case shown || what == "added": // to an interface, whose implementations then fail
			broken = append(broken, message)
		}
	}
	return broken
}

// documentedWords returns the exported identifiers that the manual quotes, or that an example uses.
// It knows a name by its last word alone, which errs on the side of a promise.
func documentedWords(t *testing.T, api []*types.Package) []string {
	patterns := []string{"README.md", "docs/*.md", "tools/wordcount/*.go", "tools/visits/*.go", "tools/velocity/*.go"}
	for _, p := range api {
		patterns = append(patterns, strings.TrimPrefix(p.Path(), module+"/")+"/*example*_test.go")
	}
	root, words := os.DirFS(testenv.Root()), map[string]bool{}
	quoted := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	selected := regexp.MustCompile(`\.\w+|\w+:`)
	for _, pattern := range patterns {
		names, err := fs.Glob(root, pattern)
		must(t, err)
		for _, name := range names {
			if strings.HasPrefix(name, "tools/") && strings.HasSuffix(name, "_test.go") {
				continue
			}
			text, err := fs.ReadFile(root, name)
			must(t, err)
			code := selected
			if path.Ext(name) == ".md" {
				code = quoted
			}
			for _, word := range identifier.FindAll(bytes.Join(code.FindAll(text, -1), []byte(" ")), -1) {
				words[string(word)] = true
			}
		}
	}
	maps.DeleteFunc(words, func(word string, _ bool) bool { return !token.IsExported(word) })
	return slices.Sorted(maps.Keys(words))
}

// currentAPI returns the packages that another module can import a name from.
func currentAPI(t *testing.T) (api []*types.Package) {
	config := &packages.Config{Context: t.Context(), Dir: testenv.Root(), Mode: packages.NeedName}
	all, err := packages.Load(config, "./...")
	must(t, err)
	var importable []string
	for _, p := range all {
		if p.Name != "main" && !slices.Contains(strings.Split(p.PkgPath, "/"), "internal") {
			importable = append(importable, p.PkgPath)
		}
	}
	config.Mode |= packages.NeedTypes
	loaded, err := packages.Load(config, importable...)
	must(t, err)
	for _, p := range loaded {
		if len(p.Errors) > 0 {
			t.Fatal(p.Errors)
		} else if slices.ContainsFunc(p.Types.Scope().Names(), token.IsExported) {
			api = append(api, p.Types)
		}
	}
	return api
}

// readBaseline reads a zip of export data, laid out as by "apidiff -m -w".
func readBaseline(t *testing.T) (api []*types.Package) {
	archive, err := zip.OpenReader(apiBaseline)
	must(t, err)
	defer archive.Close()
	for _, entry := range archive.File {
		if path, ok := strings.CutSuffix(entry.Name, ".x"); ok {
			r, err := entry.Open()
			must(t, err)
			p, err := gcexportdata.Read(r, token.NewFileSet(), map[string]*types.Package{}, path)
			must(t, err)
			must(t, r.Close())
			api = append(api, p)
		}
	}
	return api
}

func writeBaseline(t *testing.T, api []*types.Package) {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	w, err := archive.Create("module")
	must(t, err)
	_, err = io.WriteString(w, module)
	must(t, err)
	for _, p := range api {
		w, err := archive.Create(p.Path() + ".x")
		must(t, err)
		// An empty file set keeps the checkout's paths out of the baseline.
		must(t, gcexportdata.Write(w, token.NewFileSet(), p))
	}
	must(t, archive.Close())
	must(t, os.WriteFile(apiBaseline, packed.Bytes(), 0o644))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
