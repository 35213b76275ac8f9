package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

func TestConvert(t *testing.T) {
	sh := shellWithSink(t, 0)
	for _, line := range []string{"convert ck", "convert ck --provider hdfs", "convert ck --provider rocksdb --to new --apply"} {
		sh.changesNothing(exit.Misuse, words(line)...)
	}
	sh.changesNothing(exit.OK, words("convert ck --provider RocksDB")...).shows("state/0/2/9.zip", "Nothing was changed", "changelogCheckpointing.enabled=true")
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
	before, rows := sh.contents(), sh.run(exit.OK, "dump", "ck").stdout
	sh.changesNothing(exit.Misuse, words("convert ck --provider rocksdb --apply")...).complains("--sink")
	sh.run(exit.OK, words("convert ck --provider rocksdb --sink out --apply")...).shows("Committed batch 8", "RocksDBStateStoreProvider", "undo --change 1")
	sh.run(exit.OK, words("convert ck --provider rocksdb --sink out --apply --json")...).shows(`"status":"done"`, `"alreadyDone":true`)
	sh.run(exit.OK, words("verify ck --sink out")...).omits("warning")
	sh.run(exit.OK, words("inspect ck --json")...).shows(`"rocksdb"`)
	sh.run(exit.OK, "dump", "ck").prints(rows)
	sh.run(exit.OK, words("copy ck backup")...)
	must(t, os.RemoveAll("backup"))
	sh.changesNothing(exit.Failed, words("convert ck --provider rocksdb --json")...).shows(`"status":"failed"`, "RocksDB already")
	sh.run(exit.OK, words("undo ck --change 1 --apply")...)
	sh.wantContents(before)

	sh.uncommit("ck", "7")
	sh.changesNothing(exit.Failed, words("convert ck --provider rocksdb --sink out --apply")...).complains("--drop-uncommitted")
	sh.changesNothing(exit.Misuse, words("convert ck --provider rocksdb --drop-uncommitted --sink out --apply")...).complains("--stopped")
	sh.run(exit.OK, words("convert ck --provider rocksdb --drop-uncommitted --sink none --to new")...).shows("Wrote batch 6 to new")
	sh.run(exit.OK, words("convert ck --provider rocksdb --drop-uncommitted --stopped --sink out --apply")...).shows("Committed batch 7")
	if entry := sh.read("out/_spark_metadata/7"); entry != "v1" {
		t.Errorf("the sink still has the dropped batch: %q", entry)
	}
	sh.run(exit.OK, "dump", "ck").prints(sh.run(exit.OK, "dump", "new").stdout)
}

// shellWithScores has a checkpoint of batches 0 to 2 in ck, which is closed.
func shellWithScores(t *testing.T, layout checkpoint.Layout) *shell {
	sh := newShell(t)
	resumeScores(t, "ck", checkpoint.Options{Layout: layout, Partitions: 2}, "ann", "bob", "cid")
	return sh
}

// resumeScores commits a batch for each user.
func resumeScores(t *testing.T, dir string, opts checkpoint.Options, users ...string) {
	disk, err := local.New(dir, nil)
	must(t, err)
	defer disk.Close()
	board := openScoreboard(t, disk, checkpoint.Store{Schema: scoreRows(t)}, opts)
	for _, user := range users {
		board.score(1, user)
	}
	must(t, board.cp.Close(t.Context()))
}

func TestConvertLayout(t *testing.T) {
	if !rocksdb.Available() {
		testenv.Missing(t, "RocksDB")
	}
	for from, to := range map[checkpoint.Layout]checkpoint.Layout{checkpoint.Packed: checkpoint.Spark, checkpoint.Spark: checkpoint.Packed} {
		t.Run(fmt.Sprint(from, " to ", to), func(t *testing.T) {
			sh := shellWithScores(t, from)
			convert := func(flags string) []string { return words(fmt.Sprint("convert ck --layout ", to, flags)) }
			inspected := func(layout checkpoint.Layout) string { return fmt.Sprintf(`"layout": %q`, layout) }
			reported := fmt.Sprintf(`"layout":%q`, to)
			rows := sh.run(exit.OK, "dump", "ck").shows("ann", "cid").stdout
			wantIn := func(dir string, layout checkpoint.Layout) {
				t.Helper()
				sh.run(exit.OK, "inspect", dir, "--json").shows(inspected(layout))
				sh.run(exit.OK, "dump", dir).prints(rows)
				sh.run(exit.OK, "verify", dir).omits("warning")
			}

			sh.changesNothing(exit.Failed, "convert", "ck", "--layout", string(from), "--apply").complains("has the layout " + string(from) + " already")
			sh.changesNothing(exit.OK, convert("")...).shows("commits/3", "Nothing was changed").omits("Spark 3.2")
			sh.changesNothing(exit.OK, convert(" --json")...).shows(`"status":"planned"`, reported, `"settings":[]`)

			before := sh.contents()
			sh.run(exit.OK, convert(" --to new")...).shows("Wrote batch 2 to new: 3 rows in the layout " + string(to))
			wantIn("new", to)
			resumeScores(t, "new", checkpoint.Options{Layout: to}, "dan")
			sh.run(exit.OK, "dump", "new").shows("ann", "dan")
			must(t, os.RemoveAll("new"))
			sh.wantContents(before)

			sh.run(exit.OK, convert(" --apply")...).shows("Committed batch 3: 3 rows in the layout "+string(to), "undo --change 1")
			wantIn("ck", to)
			sh.changesNothing(exit.OK, convert(" --apply --json")...).shows(`"status":"done"`, `"alreadyDone":true`)
			sh.run(exit.OK, words("undo ck --change 1 --apply")...)
			wantIn("ck", from)
			for name, content := range before {
				if sh.read(name) != content {
					t.Errorf("undo did not bring %s back", name)
				}
			}

			sh.run(exit.OK, convert(" --apply --json")...).shows(`"status":"done"`, reported, `"batch":3`, `"rows":3`)
			resumeScores(t, "ck", checkpoint.Options{}, "dan")
			sh.run(exit.OK, "inspect", "ck", "--json").shows(inspected(to))
			sh.run(exit.OK, "dump", "ck").shows("ann", "dan")
			sh.changesNothing(exit.Failed, words("undo ck")...)
		})
	}
}

func TestConvertLayoutMisuse(t *testing.T) {
	sh := shellWithScores(t, checkpoint.Packed)
	for flags, want := range map[string]string{
		"":                                    "or --layout spark or packed",
		"--layout=":                           "or --layout spark or packed",
		"--layout delta":                      `--layout takes spark or packed; got "delta"`,
		"--layout spark --provider rocksdb":   "choose one",
		"--layout spark --to new --apply":     "choose one",
		"--layout spark --spark-url s3a://b/": "needs --to",
	} {
		sh.changesNothing(exit.Misuse, strings.Fields("convert ck "+flags)...).complains(want)
	}
	sh.changesNothing(exit.Failed, words("convert ck --provider rocksdb")...).complains("is Holdfast's")
}

func TestSparksOwnCheckpointIsNotPacked(t *testing.T) {
	shellWithSink(t, 0).changesNothing(exit.Failed, words("convert ck --layout packed --sink out --apply")...).complains("Spark reads no other layout")
}

func TestRepairAsJSON(t *testing.T) {
	sh := shellWithSink(t, 0)
	sh.run(exit.OK, words("repair ck --json")...).shows(`"status":"sound"`, `"findings":[]`, `"nextCommand":null`)
	must(t, os.Truncate("ck/state/0/1/8.delta", 10))
	sh.changesNothing(exit.Failed, words("repair ck --json")...).shows(`"status":"failed"`, `8.delta`, `"nextCommand":"holdfast repair --to-batch 6 --sink SINK ck"`)
	rewind := "repair ck --to-batch 6 --sink out --stopped --json"
	sh.changesNothing(exit.OK, words(rewind)...).shows(`"status":"planned"`, `"commits/7"`)
	sh.run(exit.OK, words(rewind+" --apply")...).shows(`"status":"done"`, `"number":1`).omits("undo")
}

func TestRepartitionAsJSON(t *testing.T) {
	sh := shellBeside(t, "corpus", "map-groups", "ck")
	sh.changesNothing(exit.OK, words("repartition ck --partitions 3 --json")...).shows(`"status":"planned"`, `"oldPartitions":2,"partitions":3`)
	sh.run(exit.OK, words("repartition ck --partitions 3 --sink none --apply --json")...).shows(`"status":"done"`, `"batch":5`).omits("undo")
}
