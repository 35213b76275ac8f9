package main

import (
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

func TestLimitIsNamedWithHowToRaiseIt(t *testing.T) {
	sh, disk := newShell(t), mem.New(nil)
	sh.mount("mem", disk)
	openScoreboard(t, disk, checkpoint.Store{Schema: scoreRows(t)}, checkpoint.Options{Partitions: 1}).score(1, "ann")
	for _, command := range [][]string{{"dump"}, {"inspect"}, {"repair", "--apply"}, {"gc", "--keep", "1", "--apply"}} {
		sh.run(exit.CouldNotLook, append(command, "mem:///", "--limit", "value=1")...).complains(`over the limit "value"`, "--limit value=")
	}
	sh.run(exit.CouldNotLook, "verify", "mem:///", "--limit", "value=1").shows(`over the limit "value"`).complains("--limit NAME=VALUE")
	sh.run(exit.OK, "verify", "mem:///", "--limit", "value=1KiB", "--limit", "key=1MiB")

	sh.put("tree/f", "data")
	for _, command := range [][]string{{"cat", "tree/f"}, {"check", "tree"}, {"check", "tree", "--json"}, {"seal", "tree"}, {"cp", "tree", "copy"}} {
		sh.run(exit.CouldNotLook, append([]string{"fs", "--limit", "sidecar=1"}, command...)...).complains("--limit sidecar=")
	}
}

func TestLimitMisuse(t *testing.T) {
	for setting, complaint := range map[string]string{
		"value": "NAME=VALUE", "value=0": "NAME=VALUE", "block=9999999TiB": "NAME=VALUE", "values=1": "log-entry, metadata",
		"depth=1001": "--limit: the limit depth can be at most 1000", "vlaue=1MiB": "did you mean value?", "value=1MB": "KiB, MiB", "10": "| head -n 10",
	} {
		newShell(t).run(exit.Misuse, "verify", "absent", "--limit", setting).complains(complaint)
	}
}
