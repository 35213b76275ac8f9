package main

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

func TestCompletion(t *testing.T) {
	const paths, words, prefixes = cobra.ShellCompDirectiveDefault, cobra.ShellCompDirectiveNoFileComp, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	sh := newShell(t)
	sh.schemes = []vfs.Scheme{{Names: []string{"s3", "file"}, Open: func(_ context.Context, u *url.URL) (*vfs.FS, error) {
		t.Errorf("completing opened %s", u)
		return nil, vfs.ErrUnavailable
	}}}
	for _, tt := range []struct {
		line, offers string
		kind         cobra.ShellCompDirective
	}{
		{"ver", "verify version", words},
		{"fs c", "cat check cp", words},
		{"help fs p", "put", words},
		{"completion ", "bash fish powershell zsh", words},
		{"dump x --sta", "--state-var", words},
		{"dump x --format ", "jsonl table csv", words},
		{"diff x --format=c", "csv", words},
		{"dump s3://b/x --store left-keyT", "left-keyToNumValues", words},
		{"dump s3://b/x --state-var ", "", words},
		{"dump s3://b/x --batch ", "", words},
		{"repartition x --step s", "split:", prefixes},
		{"repartition x --step c", "commit", words},
		{"fs cat x --limit zip", "zip-entries= zip-bytes=", prefixes},
		{"verify --work-dir ", "", cobra.ShellCompDirectiveFilterDirs},
		{"verify --work-dir new ", "", paths},
		{"repair x --sink ", "", paths},
		{"inspect x --html ", "", paths},
		{"verify s3://b/", "", words},
		{"verify x ", "", words},
		{"copy s3://b/x ", "", paths},
		{"gc x ", "", words},
	} {
		out := sh.run(exit.OK, strings.Split(cobra.ShellCompNoDescRequestCmd+" "+tt.line, " ")...)
		if got, want := strings.Join(strings.Fields(out.stdout), " "), strings.TrimSpace(fmt.Sprintf("%s :%d", tt.offers, tt.kind)); got != want {
			t.Errorf("%q completes to %q, want %q", tt.line, got, want)
		}
	}
	for _, setting := range flagChoices("limit") {
		sh.run(exit.OK, "version", "--limit", setting+"1")
	}
}

func TestCompletionScripts(t *testing.T) {
	sh := newShell(t)
	sh.run(exit.OK, "--help").shows("completion")
	for shell, hook := range map[string]string{"bash": "complete -o", "zsh": "#compdef holdfast", "fish": "complete -c holdfast", "powershell": "Register-ArgumentCompleter"} {
		sh.run(exit.OK, "completion", shell).shows(hook, cobra.ShellCompRequestCmd).quietly()
	}
	sh.run(exit.Misuse, "completion", "bsah").prints("").complains("did you mean bash?")
}
