package main

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/tools/internal/exit"
)

func compactJSON(t *testing.T, out output) output {
	t.Helper()
	if !json.Valid([]byte(out.stdout)) {
		t.Fatalf("not JSON:\n%s", out.stdout)
	}
	out.stdout = strings.Join(strings.Fields(out.stdout), "")
	return out
}

func TestInspectJSONHasNullForWhatIsUnknown(t *testing.T) {
	sh := shellBeside(t, "corpus", "rocksdb-changelog", "ck")
	out := compactJSON(t, sh.run(exit.OK, "inspect", "ck", "--json")).shows(`"partitionCount":3`, `"fileCount":`, `"key":"struct<`, `"watermark":null`, `"unreadable":false`)
	if strings.Contains(out.stdout, `"rows":null`) {
		t.Errorf("a sound checkpoint's rows are unknown: %s", out.stdout)
	}
	must(t, os.Remove("ck/state/0/1/11.changelog"))
	must(t, os.Remove("ck/metadata"))
	compactJSON(t, sh.run(exit.Failed, "inspect", "ck", "--json")).shows(
		`"queryId":null`, `"kind":"orphan-sidecar"`, `"rows":null,"rowBytes":null,"skew":null`, `"rows":null,"rowBytes":null}`)
}
