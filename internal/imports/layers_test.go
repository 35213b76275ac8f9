package imports

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/internal/testenv"
)

const (
	lower = "stateengine/internal"
	admin = "stateengine/admin/internal"
)

// layers orders every exported package, and all of those under stateengine. Read it
// as text: a package may import only what comes before it. "." is the folder's own.
var layers = []struct{ job, folder, packages string }{
	{"the file contract", "vfs", ". faultfs"},
	{"one storage each", "backends", "local mem s3 gcs azure hdfs all"},
	{"verified files", ".", "integrity zipcheck"},

	{"names", lower, "layout"},
	{"bytes", lower + "/format", ". xxh32 codec changelog pack rowsum rowfile sstable parquet offset"},
	{"Spark's rows", "stateengine", "internal/row/unsaferow internal/row/logical sparkrow internal/format/schemafile"},
	{"decoded rows", lower + "/row", "rowtext schemachange staterow sparktest"},
	{"the model", lower, "history"}, // from the names down to here, nothing makes a request
	{"the working copy", lower + "/local", "descriptors workdir kv buffer stack remote table"},
	{"requests", lower + "/storage", "stored fence storedir snapshot sweep retain"},
	{"the logs", lower + "/batchlog", ". catalog quarantine"},
	{"the engine's parts", lower + "/engine", "working env lineage transaction scrub load snapshotter maintenance ."},

	{"state for programs", "stateengine", ". rocksdb fencedlog checkpoint typed"},
	{"whole jobs", "stateengine", "stream/internal/parallel stream stream/kafka otelmetrics"},

	{"what the commands share", admin, "task inventory disksort snapwrite journal compactlog sourcelog deltalog sinklog uncommitted reader"},
	{"commands that read", admin, "report verify"},
	{"commands that change", admin, "gc heal backup repair edit rewrite"},
	{"the commands' API", "stateengine/admin", "."},

	{"for tests", admin, "damagetest hostile packedtest"},
	{"for tests of a backend, and of a job", ".", "conformance stateengine/stream/streamtest"},
}

// order has the packages of layers, lowest first.
var order = func() (names []string) {
	for _, layer := range layers {
		for name := range strings.FieldsSeq(layer.packages) {
			names = append(names, path.Join(layer.folder, name))
		}
	}
	return names
}()

// A source is a file under stateengine that is no test, whatever its build tags.
type source struct {
	name, pkg string
	imports   []string // ours without the module's path
	syntax    *ast.File
}

func sources(t *testing.T) (all []source) {
	root := os.DirFS(testenv.Root())
	err := fs.WalkDir(root, "stateengine", func(name string, _ fs.DirEntry, err error) error {
		isSource := path.Ext(name) == ".go" && !strings.HasSuffix(name, "_test.go") && !strings.Contains(name, "/testdata/")
		if err != nil || !isSource {
			return err
		}
		text, err := fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		s := source{name: name, pkg: path.Dir(name)}
		s.syntax, err = parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for _, spec := range s.syntax.Imports {
			s.imports = append(s.imports, strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
		}
		all = append(all, s)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestImportsRunOneWay(t *testing.T) {
	found := map[string]bool{}
	for _, s := range sources(t) {
		found[s.pkg] = true
		place := slices.Index(order, s.pkg)
		if place < 0 {
			t.Errorf("%s: give its package a place in the table of layers", s.name)
			continue
		}
		for _, imported := range s.imports {
			if slices.Index(order, imported) > place {
				t.Errorf("%s imports %s, which comes later in the table of layers", s.name, imported)
			}
		}
	}
	for place, name := range order {
		if strings.HasPrefix(name, "stateengine") && !found[name] {
			t.Errorf("%s is in the table of layers, and does not exist", name)
		}
		if strings.HasPrefix(name, lower) && place > slices.Index(order, "stateengine") {
			t.Errorf("%s must come before stateengine; only what lies below the engine belongs in %s", name, lower)
		}
	}
}

// The model and the formats are given facts and bytes. They use vfs only for its errors.
func TestTheModelMakesNoRequest(t *testing.T) {
	offline := order[slices.Index(order, lower+"/layout") : slices.Index(order, lower+"/history")+1]
	storage := []string{"os", "net", "syscall", "backends", "integrity", "zipcheck", lower + "/storage", lower + "/local"}
	for _, s := range sources(t) {
		if !slices.Contains(offline, s.pkg) {
			continue
		}
		for _, imported := range s.imports {
			if slices.ContainsFunc(storage, func(top string) bool { return strings.HasPrefix(imported+"/", top+"/") }) {
				t.Errorf("%s imports %s, and must make no request", s.name, imported)
			}
		}
		for node := range ast.Preorder(s.syntax) {
			use, ok := node.(*ast.SelectorExpr)
			if !ok {
				continue
			}
			from, _ := use.X.(*ast.Ident)
			if from.String() == "vfs" && !strings.Contains(use.Sel.Name, "Err") {
				t.Errorf("%s uses vfs.%s, and must make no request", s.name, use.Sel.Name)
			}
		}
	}
}
