package example

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

// start opens a checkpoint as an example would.
func start(t *testing.T, url string, flags ...string) error {
	c := NewCommand("example", "")
	defer c.Storage.Close()
	if err := c.Parse(append([]string{"--checkpoint", url, "--engine=memory", "input"}, flags...)); err != nil {
		return err
	}
	fsys, err := c.OpenCheckpoint(t.Context())
	if err != nil {
		return err
	}
	cp, err := checkpoint.Open(t.Context(), fsys, []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}}, &c.Options)
	if err != nil {
		return err
	}
	return cp.Close(t.Context())
}

func wantError(t *testing.T, err error, status exit.Status, text string) {
	t.Helper()
	if exit.Of(err) != status || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v (status %d), want status %d and %q", err, exit.Of(err), status, text)
	}
}

func TestNoNewCheckpointInsideOrAboveAnother(t *testing.T) {
	t.Chdir(t.TempDir())
	// The last two make their folder look like a checkpoint that has lost all but its state.
	for _, url := range []string{"jobs/a", "jobs/a", "jobs/b", "shards/state/0", "shards/state/1"} {
		wantError(t, start(t, url), exit.OK, "")
	}
	for _, url := range []string{"jobs", "jobs/a/state", "jobs/a/state/0/new"} {
		wantError(t, start(t, url), exit.Failed, "did you mean "+filepath.FromSlash("jobs/a")+"?")
	}
}

func TestMisuseCreatesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	for flag, want := range map[string]string{
		"--engin=memory":       "did you mean --engine?",
		"-checkpoint":          "unknown flag -checkpoint; did you mean --checkpoint?",
		"--engine=memroy":      "did you mean memory?",
		"--engine=":            "rocksdb or memory",
		"--layout=pakced":      "did you mean packed?",
		"--layout=":            "packed or spark",
		"--partitions=four":    "--partitions takes a whole number",
		"--limit=vlaue=1":      "did you mean value?",
		"--checkpoint=s3//b/x": "did you mean s3://?",
		"--checkpoint=s3:b/x":  "did you mean s3://?",
		"--checkpoint=s4://b":  "did you mean s3://?",
		"--work-dir=s3://b":    "--work-dir is a local path",
	} {
		wantError(t, start(t, "ck", flag), exit.Misuse, want)
	}
	if entries, err := os.ReadDir("."); err != nil || len(entries) > 0 {
		t.Errorf("the folder holds %v, %v", entries, err)
	}
}

func TestLimitsReachTheCheckpoint(t *testing.T) {
	err := start(t, t.TempDir(), "--limit=partitions=2", "--partitions=3")
	if !errors.Is(err, vfs.ErrLimit) || !strings.Contains(advise("example", err), "--limit partitions=3") {
		t.Errorf("got %v, with the advice %q", err, advise("example", err))
	}
}

func TestAnotherQuerysCheckpointIsCalledThat(t *testing.T) {
	if advice := advise("visits", fmt.Errorf("store 0: %w", sparkrow.ErrIncompatible)); !strings.Contains(advice, "another query's checkpoint") {
		t.Errorf("the advice is %q", advice)
	}
}
