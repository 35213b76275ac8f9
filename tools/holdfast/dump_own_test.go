package main

import (
	"context"
	"encoding/csv"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/tools/internal/location"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

type (
	userKey    struct{ User string }
	scoreValue struct{ Score int64 }
	notedScore struct {
		Score int64
		Note  *string
	}
)

func schemaOf[T any](t *testing.T) sparkrow.Schema {
	codec, err := sparkrow.NewCodec[T]()
	must(t, err)
	return codec.Schema()
}

func storedRow[T any](t *testing.T, value T) []byte {
	codec, err := sparkrow.NewCodec[T]()
	must(t, err)
	row, err := codec.Append(nil, value)
	must(t, err)
	return row
}

// A scoreboard is a program that writes a checkpoint, all in its last partition.
type scoreboard struct {
	t  *testing.T
	cp *checkpoint.Checkpoint
}

func openScoreboard(t *testing.T, disk *vfs.FS, store checkpoint.Store, opts checkpoint.Options) scoreboard {
	cp, err := checkpoint.Open(t.Context(), disk, []checkpoint.Store{store}, &opts)
	must(t, err)
	t.Cleanup(func() { _ = cp.Close(context.WithoutCancel(t.Context())) })
	return scoreboard{t, cp}
}

func scoreRows(t *testing.T) checkpoint.Schema {
	return checkpoint.Schema{Key: schemaOf[userKey](t), Value: schemaOf[scoreValue](t), SelfPlaced: true}
}

func (s scoreboard) commit(offset string, change func(*stateengine.Txn)) {
	ctx := s.t.Context()
	batch, err := s.cp.Begin(ctx, func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{offset}, nil })
	must(s.t, err)
	txn, err := batch.Txn(ctx, stateengine.StoreID{Partition: batch.Partitions - 1})
	must(s.t, err)
	change(txn)
	must(s.t, batch.Commit(ctx))
	must(s.t, s.cp.DB().Maintain(ctx))
}

func (s scoreboard) score(score int64, users ...string) {
	s.commit("next", func(txn *stateengine.Txn) {
		for _, user := range users {
			must(s.t, txn.Put(storedRow(s.t, userKey{user}), storedRow(s.t, scoreValue{score})))
		}
	})
}

func TestReadingOurOwnCheckpoints(t *testing.T) {
	engines := map[string]stateengine.Engine{"memory": {}}
	if rocksdb.Available() {
		engines["rocksdb"] = rocksdb.Engine()
	}
	for name, engine := range engines {
		t.Run(name, func(t *testing.T) {
			sh, disk := newShell(t), mem.New(nil)
			sh.mount("mem", disk)
			opts := checkpoint.Options{Partitions: 2, Options: stateengine.Options{Engine: engine, SnapshotEvery: 2}}
			store := checkpoint.Store{Schema: scoreRows(t), RowChecksums: true, Families: map[string]checkpoint.Schema{"blobs": {SelfPlaced: true}}}
			first := openScoreboard(t, disk, store, opts)
			sh.run(exit.Failed, "dump", "mem://x").complains("no committed batch")
			sh.run(exit.OK, "inspect", "mem://x", "--html", "new.html").shows("Committed   none")
			first.score(1, "ann", "bob", "cid")
			first.commit("next", func(txn *stateengine.Txn) {
				blobs, err := txn.OpenFamily("blobs")
				must(t, err)
				must(t, blobs.Put([]byte("k"), []byte{0xff}))
			})

			// A later run adds a field and a family, and drops a family.
			store.Value, store.DropFamilies = schemaOf[notedScore](t), []string{"blobs"}
			store.Families = map[string]checkpoint.Schema{"recent": {Value: schemaOf[scoreValue](t), List: true, SelfPlaced: true}}
			openScoreboard(t, disk, store, opts).commit("last", func(txn *stateengine.Txn) {
				must(t, txn.Put(storedRow(t, userKey{"bob"}), storedRow(t, notedScore{2, new("up")})))
				must(t, txn.Delete(storedRow(t, userKey{"cid"})))
				recent, err := txn.OpenFamily("recent")
				must(t, err)
				for score := range int64(2) {
					must(t, recent.Merge([]byte("k"), append([]byte{17, 0, 0, 0}, storedRow(t, scoreValue{score})...)))
				}
			})

			sh.run(exit.Misuse, "dump", "mem://x").complains("--state-var default\n", "--state-var recent\n")
			sh.run(exit.OK, "dump", "mem://x", "--state-var", "default").quietly().prints(
				`{"partition":1,"key":{"user":"ann"},"value":{"score":1,"note":null}}` + "\n" +
					`{"partition":1,"key":{"user":"bob"},"value":{"score":2,"note":"up"}}` + "\n")
			sh.run(exit.OK, "dump", "mem://x", "--state-var", "recent").prints(`{"partition":1,"key":"aw==","value":[{"score":0},{"score":1}]}` + "\n")
			sh.run(exit.OK, "dump", "mem://x", "--state-var", "blobs", "--batch", "1").prints(`{"partition":1,"key":"aw==","value":"/w=="}` + "\n")
			sh.run(exit.OK, "dump", "mem://x", "--state-var", "default", "--raw").shows(`"value":"AAAAAAAAAAAAAQAAAAAAAAA="`)
			sh.run(exit.OK, "diff", "mem://x", "--state-var", "default", "--from", "0", "--to", "2", "--format", "table").prints(
				"change   partition  key.user  value.score  value.note\n" +
					"before           1  bob                 1  null\n" +
					"after            1  bob                 2  up\n" +
					"removed          1  cid                 1  null\n")
			sh.run(exit.OK, "diff", "mem://x", "--state-var", "blobs", "--from", "1", "--to", "2").prints(
				`{"change":"removed","partition":1,"key":"aw==","before":"/w==","after":null}` + "\n")
			sh.run(exit.OK, "diff", "mem://x", "--state-var", "recent", "--from", "1", "--to", "2").shows(`"change":"added"`)
			sh.run(exit.OK, "inspect", "mem://x").quietly().shows("v2 by holdfast", "Source 0    last", "recent (list), 1 row", "Skew      2.00", "Litter      none")
		})
	}
}

func TestStoredTextStaysText(t *testing.T) {
	const markup = `</code><script>alert(1)</script>`
	hostile := []string{"=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "'quoted", "＝1", `a";=1`, "two\nlines", "\x1b[2J", "\u009b2J", "\u202eevil", "\x7f", "", markup}
	sh, disk := newShell(t), mem.New(nil)
	sh.mount("mem", disk)
	store := checkpoint.Store{Schema: scoreRows(t), Families: map[string]checkpoint.Schema{}}
	store.Key.Fields[0].Name = "\x1b" + markup
	board := openScoreboard(t, disk, store, checkpoint.Options{Partitions: 1})
	board.score(-5, hostile...)
	board.commit("\x1b\u009b"+markup, func(*stateengine.Txn) {})
	must(t, disk.WriteFile(t.Context(), "<script>.txt", nil))

	records, err := csv.NewReader(strings.NewReader(sh.run(exit.OK, "dump", "mem://x", "--format", "csv").stdout)).ReadAll()
	must(t, err)
	var recovered []string
	for _, record := range records[1:] {
		if strings.IndexAny(strings.TrimSpace(record[1]), "=+-@＝") == 0 || record[2] != "-5" {
			t.Errorf("a spreadsheet would misread %q", record)
		}
		recovered = append(recovered, strings.TrimPrefix(record[1], "'"))
	}
	if !slices.Equal(slices.Sorted(slices.Values(recovered)), slices.Sorted(slices.Values(hostile))) {
		t.Errorf("the CSV has the keys %q", recovered)
	}

	sh.terminal = true
	if out := sh.run(exit.OK, "dump", "mem://x").shows("partition  ", `two\nlines`); strings.Count(out.stdout, "\n") != len(hostile)+1 {
		t.Errorf("the table has forged lines:\n%s", out.stdout)
	}
	for _, command := range []string{"dump", "dump --format jsonl", "dump --format csv", "inspect --html page.html", "inspect --json"} {
		out := sh.run(exit.OK, append(strings.Fields(command), "mem://x")...)
		if strings.ContainsFunc(out.stdout, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("%s commands the terminal: %q", command, out.stdout)
		}
	}
	html := sh.read("page.html")
	if strings.Contains(html, "<script") || strings.Contains(html, "\x1b") || strings.Contains(html, "ZgotmplZ") || !strings.Contains(html, "&lt;script&gt;") {
		t.Errorf("the page runs or loses stored text:\n%s", html)
	}
}

// A query that keeps two batches runs many more at each step of a reading.
func TestReadingBesideRetention(t *testing.T) {
	for _, trigger := range []struct {
		layout  checkpoint.Layout
		op      vfs.Op
		pattern string
	}{
		{checkpoint.Spark, faultfs.Open, "metadata"}, {checkpoint.Spark, faultfs.Open, "offsets/*"}, {checkpoint.Spark, faultfs.List, "state/0/0"},
		{checkpoint.Spark, faultfs.Open, "state/0/0/*.hfsnap"}, {checkpoint.Spark, faultfs.Open, "state/0/0/*.changelog"},
		{checkpoint.Packed, faultfs.Open, "metadata"}, {checkpoint.Packed, faultfs.Open, "offsets/*"}, {checkpoint.Packed, faultfs.List, "state/0/0"},
		{checkpoint.Packed, faultfs.Open, "commits/3"}, {checkpoint.Packed, faultfs.Open, "commits/4"},
	} {
		for _, tt := range []struct {
			command string
			status  exit.Status
			says    string
		}{
			{"dump", exit.OK, `"score":24}`},
			{"inspect", exit.OK, "batch 24;"},
			{"dump --batch 4", exit.Failed, "no such batch"},
			{"diff --from 3 --to 4", exit.Failed, "no such batch"},
		} {
			t.Run(fmt.Sprint(tt.command, trigger), func(t *testing.T) {
				sh, disk := newShell(t), mem.New(nil)
				board := openScoreboard(t, disk, checkpoint.Store{Schema: scoreRows(t)},
					checkpoint.Options{Layout: trigger.layout, Partitions: 1, KeepBatches: 2, Options: stateengine.Options{SnapshotEvery: 2}})
				run := func(from, to int64) {
					for score := from; score < to; score++ {
						board.score(score, "ann")
					}
				}
				run(0, 5)
				race := sync.OnceFunc(func() { run(5, 25) })
				sh.mount("mem", disk, faultfs.Hook(trigger.op, trigger.pattern, func(context.Context, faultfs.Call) error {
					race()
					return nil
				}))
				out := sh.run(tt.status, append(strings.Fields(tt.command), "mem://x")...)
				if all := out.stdout + out.stderr; !strings.Contains(all, tt.says) || strings.Contains(all, "corrupt") || strings.Contains(all, "amaged") {
					t.Errorf("want %q and no alarm, got:\n%s", tt.says, all)
				}
			})
		}
	}
}

func TestDumpThatRetentionCutsShortFails(t *testing.T) {
	for _, layout := range []checkpoint.Layout{checkpoint.Packed, checkpoint.Spark} {
		t.Run(string(layout), func(t *testing.T) { cutDumpShort(t, layout) })
	}
}

func cutDumpShort(t *testing.T, layout checkpoint.Layout) {
	sh, disk := newShell(t), mem.New(nil)
	board := openScoreboard(t, disk, checkpoint.Store{Schema: scoreRows(t)},
		checkpoint.Options{Layout: layout, Partitions: 1, KeepBatches: 2, Options: stateengine.Options{SnapshotEvery: 1}})
	users, random := make([]string, 3000), rand.NewChaCha8([32]byte{})
	for i := range users {
		// A snapshot that compressed well would be a part of the commit, and be read at once.
		name := make([]byte, 500)
		_, _ = random.Read(name)
		users[i] = hex.EncodeToString(name)
	}
	board.score(0, users...)
	var stdout, stderr strings.Builder
	race := sync.OnceFunc(func() {
		for range 20 {
			board.score(1, "ann")
		}
	})
	sh.mount("mem", disk, faultfs.Hook(faultfs.Read, "state/0/0/*.hfsnap", func(context.Context, faultfs.Call) error {
		if stdout.Len() == 0 {
			return nil
		}
		race()
		return vfs.ErrChanged // as an object store answers for a file that has gone
	}))
	a := &app{stdout: console.New(&stdout), stderr: console.New(&stderr), storage: location.Opener{Schemes: sh.schemes}}
	status := a.run(t.Context(), []string{"dump", "mem://x"})
	if rows := strings.Count(stdout.String(), "\n"); status != exit.CouldNotLook || rows == 0 || rows >= len(users) || !strings.Contains(stderr.String(), "retention has deleted batch 0") {
		t.Errorf("status %d after %d rows: %s", status, rows, &stderr)
	}
}
