package packedtest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// A trial is one harm, with what verify made of it.
type trial struct {
	ledger
	harm
	sound  dt.Files
	report *admin.Report
}

func TestDamageToEachCommit(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		sound, harms := l.harms(t)
		for h := range dt.Spread(slices.Values(harms), 97, 19) {
			t.Run(h.String(), func(t *testing.T) {
				t.Parallel()
				tr := trial{l, h, sound, dt.Verify(t, h.files.Mount(t))}
				if tr.leavesNoTrace(t) {
					l.wantWhole(t, h.files.Mount(t), dt.Loadable(tr.report))
					return
				}
				for _, check := range []func(*testing.T){
					tr.checkFindings, tr.checkPartialRuns, tr.checkReading, tr.checkCopy, tr.checkRepair, tr.checkRepairFromACopy,
				} {
					check(t)
				}
				if t.Failed() {
					t.Logf("verify had said %s", dt.Spell(tr.report))
				}
			})
		}
	})
}

// The files of large stores and of workers lie between the parts in a store's history.
func TestDamageToEachFileOfAStore(t *testing.T) {
	l := ledger{name: "files", kinds: []kind{large, wavering, idle}}
	sound := l.written(t, last)
	names := slices.DeleteFunc(sound.Names("state/*/0/*"), integrity.IsSidecar)
	for name := range dt.Spread(slices.Values(names), 7, 2) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := maps.Clone(sound)
			files.Edit(name, dt.Flip)
			tr := trial{l, harm{what: "flipped", files: files}, sound, dt.Verify(t, files.Mount(t))}
			if blamed := errorsIn(tr.report); len(blamed) != 1 || !strings.HasPrefix(blamed[0], name) {
				t.Fatal(dt.Spell(tr.report))
			}
			for _, check := range []func(*testing.T){tr.checkReading, tr.checkCopy, tr.checkRepair} {
				check(t)
			}
		})
	}
}

// leavesNoTrace reports what a crash, retention or a late request could explain.
func (tr trial) leavesNoTrace(t *testing.T) bool {
	isExpired := tr.batch < retained(t, tr.sound.Mount(t))[0]
	switch {
	case tr.report.Status != admin.Sound:
		return false
	case tr.what == "deleted" && tr.batch == last:
		return true
	case tr.what == "deleted":
		return isExpired && (tr.batch == commitsOf(tr.sound)[0] || !tr.hasPartsToKeep(t))
	}
	return isExpired && !tr.hasPartsToKeep(t) && dt.Has(tr.report, "info other-attempt "+tr.commit())
}

// hasPartsToKeep reports whether some store has changes in the commit, after the snapshot that its oldest batch starts from.
func (tr trial) hasPartsToKeep(t *testing.T) bool {
	in := inspect(t, tr.sound.Mount(t))
	oldest := retained(t, tr.sound.Mount(t))[0] + 1
	for _, store := range in.Stores {
		for _, p := range store.Partitions {
			slot, exists := indexOf(t, tr.sound, tr.batch).Slot(layout.StoreID{Operator: store.Operator, Partition: p.Number})
			isPassed := slices.ContainsFunc(p.Snapshots, func(version int64) bool { return version > tr.batch && version <= oldest })
			if exists && slot.Place == pack.InCommit && !isPassed {
				return true
			}
		}
	}
	return false
}

var (
	fileNames = regexp.MustCompile(`(commits|offsets)/\d+|state/[\w/-]+\.\w+`)
	mayExpire = regexp.MustCompile(`commits/\d+|state/[23]/\d/[\w-]+\.changelog`)
)

// wantRealNames fails if a text has the name that the model gives a part.
func (tr trial) wantRealNames(t *testing.T, text string) {
	t.Helper()
	for _, name := range fileNames.FindAllString(text, -1) {
		if tr.sound[name] == nil {
			t.Errorf("%s never existed: %s", name, text)
		}
	}
}

// wantNoPartNamed allows for a commit or a worker's changelog that has expired, where a way round damage ends.
func (tr trial) wantNoPartNamed(t *testing.T, text string) {
	t.Helper()
	tr.wantRealNames(t, mayExpire.ReplaceAllString(text, ""))
}

func (tr trial) isHarmed(name string) bool {
	return slices.Contains(dt.Diff(tr.sound, tr.files), name)
}

// isUndecidable reports a commit that disagrees only with its offsets entry, so that either may be the stranger.
func (tr trial) isUndecidable() bool { return tr.batch == last && tr.what == "of a near fork" }

func (tr trial) checkFindings(t *testing.T) {
	named := false
	for _, f := range tr.report.Findings {
		if tr.isUndecidable() && f.Code == "missing-file" { // the fork's workers wrote it
			continue
		}
		tr.wantRealNames(t, f.Path+" "+f.Message+" "+f.Cost)
		if f.Severity != admin.SeverityError {
			continue
		}
		isRival := tr.isUndecidable() && f.Path == layout.OffsetsEntry(last)
		named = named || f.Path == tr.commit() || isRival
		if !tr.isHarmed(f.Path) && !isRival {
			t.Errorf("%s is sound, and is blamed", f.Path)
		}
		if id := tr.store; id != nil {
			isPlaced := f.Operator != nil && *f.Operator == id.Operator && f.Partition != nil && *f.Partition == id.Partition
			if !isPlaced || !strings.Contains(f.Message, id.String()) {
				t.Errorf("%s is not named in %+v", id, f)
			}
		}
	}
	if !named || tr.report.Status != admin.Damaged {
		t.Fatalf("%s is not blamed: %s", tr.commit(), dt.Spell(tr.report))
	}
}

func errorsIn(reports ...*admin.Report) []string {
	found := map[string]bool{}
	for _, report := range reports {
		for _, f := range report.Findings {
			if f.Severity == admin.SeverityError {
				found[f.Path+" "+string(f.Code)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

func (tr trial) checkPartialRuns(t *testing.T) {
	run := func(opts admin.VerifyOptions) *admin.Report {
		report, err := admin.Verify(t.Context(), tr.files.Mount(t), &opts)
		dt.Must(t, err)
		return report
	}
	whole := errorsIn(tr.report)
	if shards := errorsIn(run(admin.VerifyOptions{Shards: 2}), run(admin.VerifyOptions{Shard: 1, Shards: 2})); !slices.Equal(shards, whole) {
		t.Errorf("the shards find %q, and the whole %q", shards, whole)
	}
	quick := run(admin.VerifyOptions{Quick: true})
	if readsNoPart := tr.store != nil; (quick.Status == admin.Sound) != readsNoPart {
		t.Errorf("a quick check gives %s", dt.Spell(quick))
	}
}

// checkReading holds the verdict to what dump, inspect and the program itself can read.
func (tr trial) checkReading(t *testing.T) {
	fsys, loadable := tr.files.Mount(t), dt.Loadable(tr.report)
	for _, batch := range retained(t, tr.sound.Mount(t)) {
		want, loads := tr.model(int(batch)), true
		for _, k := range want.kinds() {
			got, err := dump(t, fsys, batch, k)
			for at, value := range got {
				if want[at] != value {
					t.Fatalf("batch %d has a wrong row at %v", batch, at)
				}
			}
			switch {
			case err == nil && len(got) != len(want.of(k)):
				t.Fatalf("batch %d lacks rows of operator %d", batch, k)
			case err == nil:
				continue
			case !errors.Is(err, vfs.ErrCorrupt) && tr.what != "deleted":
				t.Errorf("dumping batch %d: %v, want damage", batch, err)
			case tr.store != nil && tr.store.Operator != int(k):
				t.Errorf("operator %d is sound, and its batch %d gives %v", k, batch, err)
			}
			loads = false
			if i := slices.IndexFunc(tr.report.Findings, callsACommitHarmless); i >= 0 {
				t.Errorf("batch %d does not load, and verify says %+v", batch, tr.report.Findings[i])
			}
			tr.wantNoPartNamed(t, err.Error())
		}
		if (batch == loadable && !loads) || (batch > loadable && loads) {
			t.Errorf("batch %d loads: %t", batch, loads)
		}
	}
	// As in Spark's layout, no program starts until a gap among the retained commits is repaired.
	starts := loadable == last && !dt.Has(tr.report, "error log-gap commits/*")
	if err := tr.preload(t.Context(), tr.files.Mount(t)); (err == nil) != starts {
		t.Errorf("the program's start gives %v", err)
	}
	for _, problem := range inspect(t, fsys).Problems {
		tr.wantNoPartNamed(t, problem)
	}
	_, err := admin.Collect(t.Context(), fsys, 1, &admin.CollectOptions{Apply: true})
	wantError(t, err, admin.ErrRefused, "damaged checkpoint")
	wantSame(t, "reading", tr.files, fsys)
}

func callsACommitHarmless(f admin.Finding) bool {
	return f.Operator == nil && strings.HasPrefix(f.Cost, "nothing is lost")
}

func (l ledger) preload(ctx context.Context, fsys *vfs.FS) error {
	r, err := l.open(ctx, fsys, last)
	if err != nil {
		return err
	}
	return errors.Join(r.Preload(ctx), r.close(ctx))
}

func (tr trial) checkCopy(t *testing.T) {
	dst, loadable := dt.Files{}.Mount(t), dt.Loadable(tr.report)
	opts := &admin.CopyOptions{Sink: admin.NoSink()}
	if loadable < *tr.report.LatestBatch {
		_, err := admin.Copy(t.Context(), dst, tr.files.Mount(t), opts)
		if !errors.Is(err, vfs.ErrCorrupt) {
			t.Fatalf("the copy of a batch that does not load gives %v", err)
		}
		tr.wantRealNames(t, err.Error())
		if tr.what != "deleted" && strings.Contains(err.Error(), "missing") {
			t.Errorf("nothing is missing, and the copy gives %v", err)
		}
		wantSame(t, "a copy that failed", nil, dst)
		opts.Batch = &loadable
	}
	if loadable == dt.NoBatch {
		return
	}
	if _, err := admin.Copy(t.Context(), dst, tr.files.Mount(t), opts); err != nil {
		t.Errorf("copy: %v", err)
		return
	}
	tr.wantWhole(t, dst, loadable)
}

func (tr trial) checkRepair(t *testing.T) {
	fsys, remedy, loadable := tr.files.Mount(t), tr.report.Remedy, dt.Loadable(tr.report)
	opts := admin.RepairOptions{Apply: true, Sink: admin.NoSink(), Stopped: true, Engine: tr.engine}
	if remedy == nil || remedy.Possible != (loadable != dt.NoBatch) {
		t.Fatalf("verify offers %+v: %s", remedy, dt.Spell(tr.report))
	}
	if !remedy.Possible || remedy.ToBatch != nil {
		_, err := admin.Repair(t.Context(), fsys, &opts)
		wantError(t, err, admin.ErrRefused, "")
		wantSame(t, "a refusal", tr.files, fsys)
	}
	if !remedy.Possible {
		return
	}
	if opts.ToBatch = remedy.ToBatch; (opts.ToBatch == nil) != (loadable == last) {
		t.Errorf("verify offers %+v", remedy)
	}
	elsewhere := opts
	elsewhere.Apply, elsewhere.To = false, dt.Files{}.Mount(t)
	for _, o := range []admin.RepairOptions{elsewhere, opts} {
		done, err := admin.Repair(t.Context(), fsys, &o)
		if err != nil || len(done.Unrepaired) > 0 {
			t.Fatalf("repair: %v, %+v; verify had said %s", err, done, dt.Spell(tr.report))
		}
		tr.wantRealNames(t, fmt.Sprint(done.Change.SetAside, done.Change.Notes, done.Change.Warnings))
		if !tr.isUndecidable() {
			tr.wantRealNames(t, fmt.Sprint(done.Findings))
		}
	}
	wantClean(t, elsewhere.To, loadable, tr.model(int(loadable)))
	tr.wantWhole(t, fsys, loadable)
	wantUndone(t, fsys, tr.files)
}

func (tr trial) checkRepairFromACopy(t *testing.T) {
	fsys := tr.files.Mount(t)
	done, err := admin.Repair(t.Context(), fsys, &admin.RepairOptions{Apply: true, From: []*vfs.FS{tr.sound.Mount(t)}})
	if tr.isUndecidable() {
		wantError(t, err, admin.ErrRefused, "can go on after batch 15")
		return
	}
	if err != nil || done.Change != nil {
		t.Fatalf("repair from a copy: %v, %+v; verify had said %s", err, done, dt.Spell(tr.report))
	}
	healed := dt.Read(t, fsys).Without(func(name string) bool { return layout.IsUnder(name, layout.Replaced) })
	wantSame(t, "a repair from a copy", tr.sound, healed.Mount(t))
}

// One store needs commits from before one that no store needs, since a worker had it in that batch:
//
//	commits     17       18       19 (damaged)   20
//	wavering    start    worker   worker         part
//	inline      spare    part     part           start
func TestACommitThatNoStoreNeedsCanGoFromBetweenOthers(t *testing.T) {
	withHole := 0
	for end := int64(last + 1); end <= last+8; end++ {
		fsys := twoKinds.written(t, last).Mount(t)
		sound := dt.Read(t, twoKinds.runTo(t, fsys, int(end)))
		wantClean(t, copyOf(t, fsys, admin.CopyOptions{}), end, twoKinds.model(int(end)))
		for batch := end - 3; batch < end; batch++ {
			files := maps.Clone(sound)
			files.Edit(layout.CommitEntry(batch), dt.Empty)
			fsys := files.Mount(t)
			if dt.Loadable(dt.Verify(t, fsys)) != end {
				continue
			}
			copied := copyOf(t, fsys, admin.CopyOptions{Sink: admin.NoSink()})
			dt.Must(t, repairing(nil)(t.Context(), fsys, nil))
			for _, result := range []*vfs.FS{fsys, copied} {
				wantClean(t, result, end, twoKinds.model(int(end)))
				if commitsOf(dt.Read(t, result))[0] < batch {
					twoKinds.wantWhole(t, result, end)
					withHole++
				}
			}
		}
	}
	if withHole == 0 {
		t.Error("no commit went from between others")
	}
}
