package simulation

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/vfs"
)

// Retention, gc, verify and inspect must give every file of a store the same role. These
// tests watch what each does or reports, and read the names and the zips for themselves.

func TestRolesAgreeInTheSimulation(t *testing.T) {
	met := tally{}
	first, last := chosenSeeds(t, testenv.ByTier[uint64](4, 12, 300))
	for n := first; n <= last; n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			s := newScenario(n)
			if n%2 == 0 {
				s = newScenario(10 * n) // on RocksDB, if it is there
			}
			s.steps, s.rots, s.sstRots = 1500, 0, 0 // gc refuses damage
			var moments []tree
			s.watch = func(w *world) {
				now := w.now.Load()
				uploading := now%29 == 0 && len(w.files("_holdfast/pins")) > 0
				if len(w.history) > 0 && (now%250 == 0 || uploading) {
					files, err := readTree(w.disk.Unchecked().IOFS(context.Background()))
					w.must(err)
					moments = append(moments, files)
				}
			}
			if w := simulate(t, s); w.failure != "" && w.failure != beyondThePromises {
				t.Fatal(w.failure)
			}
			for i, files := range moments {
				if files.isPacked() {
					files.comparePackedRoles(t, s.declarations(), 1+i%2, met)
				} else {
					files.compareRoles(t, 1+i%2, met)
				}
			}
		})
	}
	t.Logf("files compared:\n%s", met)
	kinds := []string{"kept", "old-version", "other-attempt", "kept commit", "expired commit"}
	if rocksdb.Available() {
		kinds = append(kinds, "orphan-sst", "pinned")
	}
	for _, kind := range kinds {
		if met[kind] == 0 && os.Getenv("HOLDFAST_SEEDS") == "" {
			t.Errorf("no file was %s", kind)
		}
	}
}

func TestRolesAgreeInSparksCheckpoints(t *testing.T) {
	cases := testenv.ByTier([]string{"rocksdb-changelog-v2", "hdfs-agg"}, testenv.CorpusCases(t), testenv.CorpusCases(t))
	met := tally{}
	for _, name := range cases {
		t.Run(name, func(t *testing.T) {
			files, err := readTree(os.DirFS(filepath.Join(testenv.Corpus(t, name), "checkpoint")))
			if err != nil {
				t.Fatal(err)
			}
			files.compareRoles(t, 2, met)
			files.addGarbage()
			files.compareRoles(t, 1, met)
		})
	}
	t.Logf("files compared:\n%s", met)
	for _, kind := range []string{"kept", "old-version", "other-attempt", "orphan-sst"} {
		if met[kind] == 0 {
			t.Errorf("no file was %s", kind)
		}
	}
}

// A tree is a checkpoint's files at one moment.
type tree map[string][]byte

func readTree(root fs.FS) (tree, error) {
	files := tree{}
	return files, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name], err = fs.ReadFile(root, name)
		}
		return err
	})
}

func (files tree) mount(t *testing.T) *vfs.FS {
	fsys := mem.New(nil)
	for name, data := range files {
		if err := fsys.WriteFile(t.Context(), name, data); err != nil {
			t.Fatal(err)
		}
	}
	return fsys
}

var (
	storeFileName = regexp.MustCompile(`^state/(\d+)/(\d+)(?:/([a-zA-Z-]+))?/(\d+)(?:_([-0-9a-f]+))?\.(changelog|delta|zip|hfsnap|snapshot)$`)
	sstName       = regexp.MustCompile(`^(state/.*)/SSTs/[^.]*\.sst$`)
	pinName       = regexp.MustCompile(`^_holdfast/pins(/.*)/[^.]*\.pin$`)
)

// storeOf returns the folder of the store that a changelog, a snapshot, an SST or a pin belongs to.
func storeOf(name string) string {
	if parts := sstName.FindStringSubmatch(name); parts != nil {
		return parts[1]
	} else if parts := pinName.FindStringSubmatch(name); parts != nil {
		return "state" + parts[1]
	} else if storeFileName.MatchString(name) {
		return path.Dir(name)
	}
	return ""
}

// addGarbage gives each store of Spark's an orphan SST, and lost attempts at versions 2
// and 3. It purges batches 0 and 1, so that only a lineage shows the first to be lost.
func (files tree) addGarbage() {
	const id = "0a1b2c3d-0000-4000-8000-00000000cafe"
	for _, name := range slices.Collect(maps.Keys(files)) {
		parts := storeFileName.FindStringSubmatch(name)
		switch {
		case parts == nil:
		case parts[6] == "zip":
			files[path.Dir(name)+"/SSTs/000099-"+id+".sst"] = []byte("an upload that was given up")
		case parts[5] != "" && (parts[4] == "2" || parts[4] == "3"):
			files[strings.Replace(name, parts[5], id, 1)] = files[name]
		}
	}
	if files["commits/3"] != nil {
		for _, name := range []string{"commits/0", "commits/.0.crc", "commits/1", "commits/.1.crc", "offsets/0", "offsets/.0.crc"} {
			delete(files, name)
		}
	}
}

// namers returns the text of each store's zips and of its pins, in which an SST's name can be looked for.
func (files tree) namers(t *testing.T) (zips, pins map[string]string) {
	zips, pins = map[string]string{}, map[string]string{}
	for name, data := range files {
		if pinName.MatchString(name) {
			pins[storeOf(name)] += string(data)
		} else if storeFileName.MatchString(name) && path.Ext(name) == ".zip" {
			archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
			if err == nil {
				data, err = fs.ReadFile(archive, "metadata")
			}
			if err != nil {
				t.Fatal(err)
			}
			zips[storeOf(name)] += string(data)
		}
	}
	return zips, pins
}

// heads returns each store's version of a batch, by folder. Its ID is empty in format v1.
func (files tree) heads(t *testing.T, fsys *vfs.FS, batch int64) map[string]stateengine.Ref {
	heads, commit := map[string]stateengine.Ref{}, files[fmt.Sprint("commits/", batch)]
	if bytes.Contains(commit, []byte(`"holdfast"`)) {
		committed, err := checkpoint.At(t.Context(), fsys, batch)
		if err != nil {
			t.Fatal(err)
		}
		for _, ref := range committed.Stores {
			heads[ref.Store.String()] = ref
		}
		return heads
	}
	for name := range files {
		parts := storeFileName.FindStringSubmatch(name)
		if parts != nil && parts[4] == fmt.Sprint(batch+1) && bytes.Contains(commit, []byte(parts[5])) {
			operator, _ := strconv.Atoi(parts[1])
			partition, _ := strconv.Atoi(parts[2])
			store := stateengine.StoreID{Operator: operator, Partition: partition, Name: parts[3]}
			heads[path.Dir(name)] = stateengine.Ref{Store: store, Version: batch + 1, ID: parts[5]}
		}
	}
	return heads
}

// afterRetention has the engine make its pass over a copy, and returns what is left.
func (files tree) afterRetention(t *testing.T, heads map[string]stateengine.Ref, oldest int64) tree {
	unfenced := maps.Clone(files)
	maps.DeleteFunc(unfenced, func(name string, _ []byte) bool { return strings.HasPrefix(name, epochsDir) })
	fsys := unfenced.mount(t)
	db, err := stateengine.Open(fsys, &stateengine.Options{ReadOptions: stateengine.ReadOptions{WorkDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}})
	if err != nil {
		t.Fatal(err)
	}
	for _, head := range heads {
		if head.ID != "" {
			err = errors.Join(err, db.Retain(stateengine.Retention{Head: head, Oldest: oldest}))
		}
	}
	if err := errors.Join(err, db.Maintain(t.Context()), db.Close()); err != nil {
		t.Fatal(err)
	}
	left, err := readTree(fsys.Unchecked().IOFS(t.Context()))
	if err != nil {
		t.Fatal(err)
	}
	return left
}

// rewrittenStores returns the stores with a snapshot that stays, and that has no changelog.
func (files tree) rewrittenStores(garbage map[string]string, heads map[string]stateengine.Ref) map[string]bool {
	rewritten := map[string]bool{}
	for name := range files {
		stem := strings.TrimSuffix(name, path.Ext(name))
		if storeFileName.MatchString(name) && garbage[name] == "" && files[stem+".changelog"] == nil && !files.isLoggedInACommit(name) {
			rewritten[storeOf(name)] = heads[storeOf(name)].Digest != ""
		}
	}
	return rewritten
}

// A retention returns what the engine's pass leaves of some files.
type retention func(t *testing.T, heads map[string]stateengine.Ref, oldest int64) tree

func (files tree) compareRoles(t *testing.T, keep int, met tally) {
	t.Helper()
	files.compareRolesWith(t, files.afterRetention, keep, met)
}

// compareRolesWith returns what gc says of each file that is garbage.
func (files tree) compareRolesWith(t *testing.T, retain retention, keep int, met tally) (byGC map[string]string) {
	t.Helper()
	ctx, fsys := t.Context(), files.mount(t)
	opts := admin.Options{WorkDir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)}
	report, err := admin.Verify(ctx, fsys, &admin.VerifyOptions{Options: opts})
	if err != nil || report.Status != admin.Sound {
		t.Fatalf("verify: %+v, %v", report, err)
	}
	// Only gc knows of the quarantine, and of uploads that no pin announces.
	collection, err := admin.Collect(ctx, fsys, keep, &admin.CollectOptions{Options: opts, Stopped: true, Quarantine: true})
	if err != nil {
		t.Fatal(err)
	}
	inspection, err := admin.Inspect(ctx, fsys, &admin.InspectOptions{Options: opts})
	if err != nil {
		t.Fatal(err)
	}
	heads := files.heads(t, fsys, *report.LatestBatch)
	left := retain(t, heads, collection.Kept[0]+1)

	byGC, byVerify := map[string]string{}, map[string]string{}
	for _, g := range collection.Garbage {
		byGC[g.Name] = string(g.Kind)
	}
	for _, f := range report.Findings {
		if f.Code == "other-attempt" || f.Code == "orphan-sst" {
			byVerify[f.Path] = string(f.Code)
		}
	}
	zips, pins := files.namers(t)
	rewritten := files.rewrittenStores(byGC, heads)
	counts, sizes := map[string]int{}, map[string]int64{}
	for name, data := range files {
		store := storeOf(name)
		head, inUse := heads[store]
		if !inUse {
			continue
		}
		role := byGC[name]
		// Retention needs ids. And it cannot tell a rewritten version from one whose
		// changelog is lost, so it keeps what is behind one until the next snapshot.
		_, kept := left[name]
		mayKeep := head.ID == "" || rewritten[store]
		if kept != (role == "") && (!kept || !mayKeep) {
			t.Errorf("%s: gc says %q, and retention keeps it: %t", name, role, kept)
		}

		// The readers know of no window, so they report only what is garbage in any.
		inZip, inPin := strings.Contains(zips[store], path.Base(name)), strings.Contains(pins[store], path.Base(name))
		reported := ""
		if role == "other-attempt" || (role == "orphan-sst" && !inZip && !inPin) {
			reported = role
			counts[role]++
			sizes[role] += int64(len(data))
		}
		if byVerify[name] != reported {
			t.Errorf("%s: gc says %q, and verify %q", name, role, byVerify[name])
		}
		switch {
		case role != "":
			met[role]++
		case inPin && !inZip:
			met["pinned"]++
		default:
			met["kept"]++
		}
	}
	for _, kind := range []string{"other-attempt", "orphan-sst"} {
		var found admin.LitterInfo
		if i := slices.IndexFunc(inspection.Litter, func(l admin.LitterInfo) bool { return l.Kind == kind }); i >= 0 {
			found = inspection.Litter[i]
		}
		if found.Files != counts[kind] || found.Bytes != sizes[kind] {
			t.Errorf("gc has %d files of %d bytes as %s, and inspect %+v", counts[kind], sizes[kind], kind, found)
		}
	}
	return byGC
}
