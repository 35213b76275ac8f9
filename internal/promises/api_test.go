package promises

import (
	"archive/zip"
	"bytes"
	"flag"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"

	"github.com/holdfast/holdfast/internal/testenv"
)

const (
	module      = "github.com/holdfast/holdfast"
	apiBaseline = "testdata/api.zip"
)

var update = flag.Bool("update", false, "add new exported names to the API baseline")

func TestAPIKeepsItsBaseline(t *testing.T) {
	current := currentAPI(t)
	breaks, additions := compareAPI(readBaseline(t), current)
	switch {
	case len(breaks) > 0:
		t.Errorf("these changes break programs that were written against a release:\n%s", strings.Join(breaks, "\n"))
	case len(additions) > 0 && *update:
		writeBaseline(t, current)
	case len(additions) > 0:
		t.Errorf("these would be promised for good; if that is meant, run this test with -update:\n%s", strings.Join(additions, "\n"))
	}
}

func TestAPICheckSeesABreak(t *testing.T) {
	promised := readBaseline(t)
	changed := readBaseline(t)
	i := slices.IndexFunc(changed, func(p *types.Package) bool { return p.Path() == module+"/zipcheck" })
	changed[i] = types.NewPackage(changed[i].Path(), changed[i].Name())
	changed[i].Scope().Insert(types.NewVar(token.NoPos, changed[i], "Novel", types.Typ[types.Int]))

	breaks, additions := compareAPI(promised, changed)
	if !strings.Contains(strings.Join(breaks, "\n"), "Wrap: removed") || len(additions) != 1 {
		t.Errorf("breaks = %q, additions = %q; want zipcheck.Wrap removed and one name added", breaks, additions)
	}
}

func compareAPI(promised, current []*types.Package) (breaks, additions []string) {
	report := apidiff.ModuleChanges(&apidiff.Module{Path: module, Packages: promised}, &apidiff.Module{Path: module, Packages: current})
	for _, change := range report.Changes {
		if change.Compatible {
			additions = append(additions, change.Message)
		} else {
			breaks = append(breaks, change.Message)
		}
	}
	return breaks, additions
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
