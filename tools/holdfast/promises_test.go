package main

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/tools/internal/clitest"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestPromisedCommands(t *testing.T) {
	var facts []string
	for cmd := range allCommands(new(app).rootCommand()) {
		name := cmd.CommandPath()
		promise := func(format string, args ...any) { facts = append(facts, name+": "+fmt.Sprintf(format, args...)) }
		promise("command")
		for _, alias := range cmd.Aliases {
			promise("alias %s", alias)
		}
		for i, operand := range operandNames(cmd) {
			for form := range strings.SplitSeq(operand, "|") {
				promise("operand %d may be %s", i+1, form)
			}
		}
		for n := range 4 {
			if !cmd.HasSubCommands() && cmd.ValidateArgs(make([]string, n)) == nil {
				promise("operand count %d", n)
			}
		}
		facts = append(facts, clitest.FlagFacts(name, cmd.LocalFlags())...)
		for _, flag := range []string{"format", "step", "limit"} {
			for _, choice := range flagChoices(flag) {
				if cmd.LocalFlags().Lookup(flag) != nil {
					promise("flag --%s, takes %s", flag, choice)
				}
			}
		}
		facts = append(facts, clitest.FlagFacts(name+" and every command under it", cmd.PersistentFlags())...)
	}
	clitest.Golden(t, "testdata/commands.txt", facts)
}

func TestEveryCommandIsInTheReference(t *testing.T) {
	for cmd := range allCommands(new(app).rootCommand()) {
		clitest.Documented(t, cmd.CommandPath(), cmd.LocalFlags())
	}
}

// filesJSON is what a fileList prints, an entry at a time.
type filesJSON[Entry any] struct {
	Status string  `json:"status"`
	Files  []Entry `json:"files"`
}

type (
	checkJSON = filesJSON[fileJSON]
	listJSON  = filesJSON[listedJSON]
	sealJSON  = filesJSON[sealedFileJSON]
	healJSON  = filesJSON[healFileJSON]
)

func TestPromisedJSON(t *testing.T) {
	golden, err := filepath.Abs("testdata/json.txt")
	must(t, err)
	sh, disk := newShell(t), mem.New(nil)
	sh.mount("mem", disk)
	printed := map[string][]string{}
	run := func(status exit.Status, command string, args ...string) {
		printed[command] = append(printed[command], sh.run(status, append(strings.Fields(command), args...)...).stdout)
	}
	describe := func(status exit.Status) {
		for _, command := range []string{"verify --json", "inspect --json", "fs check --json"} {
			run(status, command, "mem:///")
		}
	}
	lists := map[string]checkpoint.Schema{"list": {Value: schemaOf[scoreValue](t), List: true}}
	board := openScoreboard(t, disk, checkpoint.Store{Schema: scoreRows(t), Families: lists}, checkpoint.Options{Layout: checkpoint.Spark, Partitions: 1})
	describe(exit.OK) // with no batch, which shows whether an empty list is null
	board.score(1, "changed", "removed")
	board.commit("next", func(txn *stateengine.Txn) {
		must(t, txn.Delete(storedRow(t, userKey{"removed"})))
		list, err := txn.OpenFamily("list")
		must(t, err)
		must(t, list.Merge([]byte("k"), append([]byte{17, 0, 0, 0}, storedRow(t, scoreValue{1})...)))
		for _, user := range []string{"changed", "added"} {
			must(t, txn.Put(storedRow(t, userKey{user}), storedRow(t, scoreValue{2})))
		}
	})
	describe(exit.OK)
	run(exit.OK, "version --json")
	run(exit.OK, "edit --json", "mem:///", "--drop-uncommitted")
	run(exit.OK, "edit --json", "mem:///", "--add-source", "--offset", "1=first", "--watermark", "2020-01-01T00:00:00Z")
	for _, rows := range []string{"--state-var default", "--state-var default --raw", "--state-var list"} {
		run(exit.OK, "dump --json", strings.Fields("mem:/// "+rows)...)
		run(exit.OK, "diff --json", strings.Fields("mem:/// --from 0 --to 1 "+rows)...)
		run(exit.OK, "diff --json", strings.Fields("mem:/// --from 1 --to 0 "+rows)...)
	}
	for info, err := range disk.List(t.Context(), "state/0/0", nil) {
		if must(t, err); strings.HasSuffix(info.Name, ".changelog") && strings.Contains(info.Name, "/2_") {
			must(t, disk.Remove(t.Context(), info.Name))
			must(t, disk.WriteFile(t.Context(), info.Name, []byte("damage")))
		}
	}
	describe(exit.Failed)

	disk = mem.New(nil)
	sh.mount("mem", disk)
	board = openScoreboard(t, disk, checkpoint.Store{Schema: scoreRows(t)}, checkpoint.Options{Layout: checkpoint.Packed, Partitions: 1})
	board.score(1, "ann")
	describe(exit.OK)
	must(t, faultfs.Damage(t.Context(), disk, "commits/0", faultfs.Flip(-1)))
	describe(exit.Failed)

	samples := map[string][]string{
		"verify --json":   clitest.Samples[admin.Report](t),
		"inspect --json":  clitest.Samples[admin.Inspection](t),
		"fs check --json": clitest.Samples[checkJSON](t),
		"edit --json":     clitest.Samples[editJSON](t),
		"version --json":  clitest.Samples[versionJSON](t),
	}
	for _, command := range []string{"fs put --json", "fs get --json", "fs cp --json"} {
		samples[command] = clitest.Samples[transferJSON](t)
	}
	samples["fs ls --json"], samples["fs rm --json"] = clitest.Samples[listJSON](t), clitest.Samples[removalJSON](t)
	samples["fs seal --json"], samples["fs heal --json"] = clitest.Samples[sealJSON](t), clitest.Samples[healJSON](t)
	samples["fs sweep --json"], samples["probe --json"] = clitest.Samples[sweepJSON](t), clitest.Samples[probeJSON](t)
	samples["gc --json"], samples["copy --json"] = clitest.Samples[collectionJSON](t), clitest.Samples[copiedJSON](t)
	samples["verify -r --json"] = clitest.Samples[foundJSON](t)
	samples["repair --json"], samples["convert --json"] = clitest.Samples[repairJSON](t), clitest.Samples[convertedJSON](t)
	samples["repartition --json"] = clitest.Samples[repartitionedJSON](t)
	samples["undo --json"] = clitest.Samples[changeJSON](t)
	var facts []string
	for _, command := range slices.AppendSeq(slices.Collect(maps.Keys(printed)), maps.Keys(samples)) {
		facts = append(facts, clitest.JSONFacts(t, command, printed[command], samples[command])...)
	}
	// The fields of a row are the query's.
	clitest.Golden(t, golden, slices.DeleteFunc(facts, func(fact string) bool {
		return strings.Contains(fact, ".key.user ") || strings.Contains(fact, ".score ")
	}))
}
