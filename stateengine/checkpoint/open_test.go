package checkpoint_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func keepingAll() *checkpoint.Options { return &checkpoint.Options{Partitions: 2, KeepBatches: -1} }

var refusals = []error{
	checkpoint.ErrNoMetadata, checkpoint.ErrGap, checkpoint.ErrStateLost, checkpoint.ErrLogsLost, checkpoint.ErrPartitions, checkpoint.ErrLayout,
	checkpoint.ErrUnfinishedChange, checkpoint.ErrWrittenBySpark, stateengine.ErrNewerFormat,
}

func TestEachRefusalHasItsOwnError(t *testing.T) {
	for _, tt := range []struct {
		desc          string
		remove        []string
		write         map[string]string
		partitions    int
		stored, asked checkpoint.Layout
		want          error
		mention       string
	}{
		{desc: "no metadata", remove: []string{"metadata"}, want: checkpoint.ErrNoMetadata, mention: "metadata: corrupt"},
		{desc: "no state", stored: checkpoint.Spark, remove: []string{"state"}, want: checkpoint.ErrStateLost, mention: "restore state/"},
		{desc: "no logs", remove: []string{"offsets", "commits"}, want: checkpoint.ErrLogsLost, mention: "restore offsets/"},
		{desc: "only state", stored: checkpoint.Spark, remove: []string{"offsets", "commits", "metadata", "_holdfast"}, want: checkpoint.ErrLogsLost, mention: "state/0/0/1_"},
		{desc: "no commits", remove: []string{"commits"}, want: checkpoint.ErrGap, mention: "commits/0"},
		{desc: "no offsets", remove: []string{"offsets"}, want: checkpoint.ErrGap, mention: "offsets/4"},
		{desc: "a commit in the middle", remove: []string{"commits/2"}, want: checkpoint.ErrGap, mention: "commits/2"},
		{desc: "offsets in the middle", remove: []string{"offsets/1"}, want: checkpoint.ErrGap, mention: "offsets/1"},
		{desc: "the two newest commits", remove: []string{"commits/3", "commits/4"}, want: checkpoint.ErrGap, mention: "commits/3"},
		{desc: "offsets ahead", write: map[string]string{"offsets/6": "v1\n{}\n7"}, want: checkpoint.ErrGap, mention: "offsets/5"},
		{desc: "partitions", partitions: 3, want: checkpoint.ErrPartitions, mention: "holdfast repartition"},
		{desc: "Spark's layout", asked: checkpoint.Spark, want: checkpoint.ErrLayout, mention: "holdfast convert --layout"},
		{desc: "the packed layout", stored: checkpoint.Spark, asked: checkpoint.Packed, want: checkpoint.ErrLayout, mention: "is spark, not packed"},
		{desc: "no layout", asked: "zip", want: vfs.ErrInvalid, mention: `"zip"`},
		{desc: "plan", write: map[string]string{"_holdfast/plans/1": "{}"}, want: checkpoint.ErrUnfinishedChange, mention: "holdfast undo"},
		{desc: "newer", write: map[string]string{"offsets/5": "v9\n{}"}, want: stateengine.ErrNewerFormat, mention: "offsets/5"},
		{desc: "Spark's", write: map[string]string{"offsets/5": "v1\n{}\n6"}, want: checkpoint.ErrWrittenBySpark, mention: "offsets/5"},
	} {
		t.Run(tt.desc, func(t *testing.T) {
			disk, opts := mem.New(nil), keepingAll()
			opts.Layout = tt.stored
			open(t, disk, opts).run(5)
			for _, name := range tt.remove {
				must(t, disk.RemoveAll(t.Context(), name))
			}
			for name, data := range tt.write {
				must(t, disk.WriteFile(t.Context(), name, []byte(data)))
			}
			before := files(t, disk, ".")
			opts.Partitions, opts.Layout = tt.partitions, tt.asked
			_, err := tryOpen(t, disk, oneStore, opts)
			wantError(t, err, tt.want, tt.mention)
			for _, other := range append(refusals, vfs.ErrNotExist) {
				if errors.Is(err, other) && !errors.Is(tt.want, other) {
					t.Errorf("%v also matches %v", err, other)
				}
			}
			if after := files(t, disk, "."); !slices.Equal(before, after) {
				t.Errorf("the refused start changed the files from %q to %q", before, after)
			}
		})
	}
}

// Each file that the start reads is damaged, and swapped for the same file of
// another batch and of another query.
func TestDamagedLogNamesTheFile(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		keepingAll := func() *checkpoint.Options {
			opts := keepingAll()
			opts.Layout = small().Layout
			return opts
		}
		build := func() *vfs.FS {
			disk := mem.New(nil)
			open(t, disk, keepingAll()).run(3).prepared()
			return disk
		}
		ctx, other := t.Context(), build()
		for _, name := range append(files(t, other, "_holdfast/schemas"), "metadata", "offsets/2", "commits/2", "offsets/3") {
			for i := range 5 {
				disk := build()
				rot := []faultfs.Rot{faultfs.Flip(20), faultfs.Cut(-1), faultfs.Empty(), nil, nil}[i]
				if rot == nil && strings.Count(name, "/") != 1 {
					continue
				} else if rot == nil {
					from, fromName := other, name
					if i == 4 {
						from, fromName = disk, name[:len(name)-1]+"1"
					}
					data, err := from.ReadFile(ctx, fromName)
					must(t, err)
					rot = faultfs.Replace(data)
				}
				must(t, faultfs.Damage(ctx, disk, name, rot))
				w, err := tryOpen(t, disk, oneStore, keepingAll())
				if cutsAPart := name == "commits/2" && i == 1 && small().Layout == ""; cutsAPart {
					must(t, err) // the other stores still read
					err = w.Preload(ctx)
				}
				wantError(t, err, vfs.ErrCorrupt, name)
			}
		}
	})
}

func TestRefusedRequestIsNeverDamageOrAFirstRun(t *testing.T) {
	disk := mem.New(nil)
	open(t, disk, small()).run(7)
	for n := range open(t, disk, small()).faults.Calls() {
		_, err := tryOpen(t, disk, oneStore, small(), faultfs.Fail(faultfs.Any, "*").After(n).With(vfs.ErrPermission))
		if !errors.Is(err, vfs.ErrPermission) || errors.Is(err, vfs.ErrCorrupt) || errors.Is(err, vfs.ErrNotExist) {
			t.Errorf("refused from call %d on: %v", n, err)
		}
	}
	checkLatest(t, disk, 7)
}

func TestStrayFilesAndAChangeOfFolderAreHarmless(t *testing.T) {
	root := t.TempDir()
	t.Chdir(root)
	disk, err := local.New("checkpoint", &local.Options{NoSync: true})
	must(t, err)
	opts := small()
	opts.WorkDir = "work"
	w := open(t, disk, opts).run(2)
	for _, dir := range []string{".", "offsets", "commits", "state", "state/0/0", "_holdfast/epochs", "_holdfast/plans"} {
		must(t, disk.WriteFile(t.Context(), filepath.ToSlash(filepath.Join(dir, ".DS_Store")), []byte("x")))
	}
	elsewhere := t.TempDir()
	t.Chdir(elsewhere)
	w.run(2)
	open(t, disk, small()).run(8)
	checkLatest(t, disk, 12)
	if made, _ := os.ReadDir(elsewhere); len(made) > 0 {
		t.Errorf("made %v in the new working directory", made)
	}
}

func TestStandbyTakesOverWithoutALoad(t *testing.T) {
	eachLayout(t, func(t *testing.T, small func() *checkpoint.Options) {
		disk, opts := mem.New(nil), small()
		open(t, disk, opts).run(3)
		db, err := stateengine.Open(disk, nil)
		must(t, err)
		defer db.Close()
		latest, err := checkpoint.Latest(t.Context(), disk)
		must(t, err)
		for _, ref := range latest.Stores {
			must(t, db.Preload(t.Context(), ref))
		}
		opts.DB, opts.Options = db, stateengine.Options{}
		if loads := open(t, disk, opts).run(2).DB().Metrics().Loads; loads != 2 {
			t.Errorf("%d loads, want only the two from before", loads)
		}
		checkLatest(t, disk, 5)
	})
}

func TestNewPartitionsCountsOnlyForANewCheckpoint(t *testing.T) {
	disk := mem.New(nil)
	first := open(t, disk, &checkpoint.Options{NewPartitions: 3}).run(1)
	second := open(t, disk, &checkpoint.Options{NewPartitions: 5})
	if first.Partitions() != 3 || second.Partitions() != 3 {
		t.Errorf("it had %d partitions, and has %d; want 3", first.Partitions(), second.Partitions())
	}
	if first.QueryID() == "" || second.QueryID() != first.QueryID() {
		t.Errorf("the query id was %q, and is %q", first.QueryID(), second.QueryID())
	}
}
