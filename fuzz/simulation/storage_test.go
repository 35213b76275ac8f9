package simulation

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/fuzz/internal/commitfile"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// These checks look at the bare storage between steps, while nothing runs.

const (
	anyFile   = "*"
	epochsDir = "_holdfast/epochs"
	floorsDir = "_holdfast/floors"
)

var versionedName = regexp.MustCompile(`^(state/\d+/\d+)/(\d+)_([-0-9a-f]+)\.(changelog|zip|hfsnap)$`)

func (w *world) files(dir string) (names []string) {
	for info, err := range w.disk.List(context.Background(), dir, &vfs.ListOptions{Recursive: true}) {
		w.must(err)
		names = append(names, info.Name)
	}
	return names
}

// observe brings the model up to date with a file that may have come or gone.
func (w *world) observe(changed string) {
	if changed == anyFile || strings.HasPrefix(changed, "commits/") || strings.HasPrefix(changed, floorsDir) {
		w.endIfAVoidEntryRevives()
	}
	committed := (changed == anyFile || strings.HasPrefix(changed, "commits/")) && w.observeCommit()
	if changed == anyFile || strings.HasPrefix(changed, floorsDir) {
		for _, name := range w.files(floorsDir) {
			floor, epoch := w.parseFloor(path.Base(name))
			if w.void(epoch, floor) {
				continue
			}
			if w.floor = max(w.floor, floor); floor > max(int64(w.reached-w.keepBatches), w.shed) {
				w.failf("%s keeps fewer than %d of %d batches", name, w.keepBatches, w.reached)
			}
		}
	}
	w.noteSnapshotFile(changed)
	if ext := path.Ext(changed); w.rocksDB && (committed || changed == anyFile || ext == ".zip" || ext == ".sst") {
		w.checkSnapshots()
	}
}

func (w *world) newestEpoch() int {
	return len(slices.DeleteFunc(w.files(epochsDir), func(name string) bool { return path.Ext(name) != "" }))
}

func (w *world) parseFloor(base string) (floor, epoch int64) {
	_, err := fmt.Sscanf(strings.Replace(base, "_", " ", 1), "%d %d", &floor, &epoch)
	w.must(err)
	return floor, epoch
}

// afterVersionLine decodes the JSON that follows Spark's line "v1" or "v2".
func afterVersionLine[T any](w *world, data []byte) (value T) {
	_, text, _ := bytes.Cut(data, []byte("\n"))
	w.must(json.Unmarshal(text, &value))
	return value
}

func (w *world) observeCommit() bool {
	number := int64(len(w.history))
	data, err := w.disk.Unchecked().ReadFile(context.Background(), commitName(number))
	// What has rotted was looked at when it landed, and did not count.
	if err != nil || slices.Contains(w.rottenCommits, string(data)) {
		return false
	}
	commit, err := commitfile.Parse(data)
	w.must(err)
	if w.void(commit.Epoch, number) {
		return false
	}
	i := slices.IndexFunc(w.attempts, func(a *attempt) bool {
		// An abandoned batch keeps its watermark, and all attempts to abandon one are alike.
		isAlike := a.abandons == commit.Abandoned && (a.abandons || a.id == commit.NextWatermarkMs)
		return a.published && !a.ruledOut && a.info.Number == number && isAlike
	})
	if i < 0 {
		w.failf("commits/%d is of no attempt, or of one that was told it had not committed: %q", number, data)
		return false
	}
	if commit.Packed != (w.layout == checkpoint.Packed) {
		w.failf("commits/%d is not of the layout %s", number, w.layout)
	}
	e := &entry{attempt: w.attempts[i], ids: commit.IDs, packed: commit.Packed, parts: commit.Parts}
	w.noteLayoutOf(e)
	w.history, w.lastProgress = append(w.history, e), w.now.Load()
	w.reached = max(w.reached, len(w.history))
	return true
}

// committedFile returns the folder and version of a file of the committed chain.
func (m *model) committedFile(name string) (dir string, version int64, ok bool) {
	parts := versionedName.FindStringSubmatch(name)
	if parts == nil {
		return "", 0, false
	}
	version, _ = strconv.ParseInt(parts[2], 10, 64)
	return parts[1], version, version <= int64(len(m.history)) && m.history[version-1].ids[parts[1]] == parts[3]
}

// removing judges a request to remove a file, whatever becomes of it.
func (w *world) removing(name string) {
	if batch, ok := batchOf(name); ok {
		w.removingCommit(batch)
	}
	if dir, version, ok := w.committedFile(name); ok {
		if w.expired[dir] = max(w.expired[dir], version); version > w.floor {
			w.failf("%s is being removed, and batch %d is retained", name, w.floor)
		}
	}
}

func (w *world) sstsOf(name string) []string {
	if ssts, ok := w.zips[name]; ok {
		return ssts
	}
	data, err := w.disk.Unchecked().ReadFile(context.Background(), name)
	w.must(err)
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err == nil {
		data, err = fs.ReadFile(archive, "metadata")
	}
	w.must(err)
	var ssts []string
	for _, sst := range afterVersionLine[struct {
		SSTFiles []struct{ DFSSSTFileName string }
	}](w, data).SSTFiles {
		ssts = append(ssts, path.Dir(name)+"/SSTs/"+sst.DFSSSTFileName)
	}
	w.zips[name] = ssts
	return ssts
}

// checkSnapshots requires the SSTs of every committed snapshot that retention has not reached.
func (w *world) checkSnapshots() {
	present := w.files("state")
	for _, name := range present {
		if path.Ext(name) != ".zip" {
			continue
		}
		dir, version, committed := w.committedFile(name)
		ssts := w.sstsOf(name)
		// Retention has passed a version that it found no file of, and cannot stop one from landing there.
		if _, wasThere := slices.BinarySearch(w.stateFiles, name); !wasThere && committed && w.isSuperseded(dir, version) {
			w.expired[dir] = max(w.expired[dir], version)
		}
		// The writer removes a rotten SST to replace it. A repair sets its zip aside, which may land again.
		if slices.ContainsFunc(w.rotten, func(rotten string) bool { return slices.Contains(ssts, strings.TrimSuffix(rotten, ".crc")) }) {
			continue
		}
		for _, sst := range ssts {
			if _, found := slices.BinarySearch(present, sst); !found && committed && version > max(w.expired[dir], w.reshaped) {
				w.failf("the snapshot %s names the missing file %s", name, sst)
			}
		}
	}
	w.stateFiles = present
}

func (w *world) rot() {
	if w.layout == checkpoint.Packed && w.happens(0.4) && w.rotAPart() {
		return
	}
	if names := w.files("."); len(names) > 0 {
		w.rotFile(oneOf(w.chance, names...), w.chance)
	}
}

func (w *world) rotFile(name string, dice *rand.Rand) {
	info, err := w.disk.Stat(context.Background(), name)
	if w.must(err); info.Size == 0 {
		return
	}
	at := dice.Int64N(info.Size)
	w.damage(name, oneOf(dice, faultfs.Flip(at), faultfs.Flip(at), faultfs.Cut(at), faultfs.Empty(), faultfs.Lengthen(3)))
}

func (w *world) damage(name string, rot faultfs.Rot) {
	w.must(faultfs.Damage(context.Background(), w.disk, name, rot))
	if path.Dir(name) == "commits" {
		data, err := w.disk.Unchecked().ReadFile(context.Background(), name)
		w.must(err)
		w.rottenCommits = append(w.rottenCommits, string(data))
	}
	w.rotten, w.needsRepair = append(w.rotten, name), true
	w.note("storage", "rot", name)
	if epoch, err := strconv.ParseInt(strings.TrimPrefix(name, epochsDir+"/"), 10, 64); err == nil {
		w.lostUpTo = max(w.lostUpTo, epoch)
		w.endIfAVoidEntryRevives()
	}
}

// audit reads every retained batch, as a new process would after all others had died.
func (w *world) audit() {
	if len(w.history) == 0 {
		return
	}
	ctx, newest := context.Background(), int64(len(w.history))-1
	sound := func(err error) bool {
		if errors.Is(err, vfs.ErrCorrupt) {
			w.judgeDamage("audit", "read", err.Error())
		} else if err != nil {
			w.failf("audit: with batches %d to %d retained: %v", w.floor, newest, err)
		}
		return err == nil
	}
	if batch, err := checkpoint.Latest(ctx, w.disk); sound(err) && batch.Number != newest {
		w.failf("lost batch: the latest is %d, and %d was committed", batch.Number, newest)
	}
	opts := &stateengine.ViewOptions{ReadOptions: stateengine.ReadOptions{WorkDir: w.workDir, DisableRepair: len(w.rotten) == 0}}
	for number := max(w.floor, w.reshaped); number <= newest; number++ {
		if batch, err := checkpoint.At(ctx, w.disk, number); sound(err) {
			want := w.judgeBatch("audit", batch)
			for _, ref := range batch.Stores {
				sound(w.compareView(ctx, w.disk, ref, opts, want[ref.Store]))
			}
		}
	}
	report, err := admin.Verify(ctx, w.disk, &admin.VerifyOptions{Options: admin.Options{WorkDir: w.workDir}})
	if !sound(err) {
		return
	}
	w.judgeReport("audit", report)
	if len(w.rotten) == 0 && (report.Status != admin.Sound || report.LoadableBatch == nil || *report.LoadableBatch != newest) {
		w.failf("audit: verify does not find batch %d sound: %+v", newest, report)
	}
	w.note("audit", "audit", "")
}

// judgeReport requires rot behind any verdict of damage. One rotten file may
// cause findings about others, which depend on it.
func (w *world) judgeReport(who string, report *admin.Report) {
	var claims []admin.Finding
	for _, f := range report.Findings {
		if f.Severity == admin.SeverityError {
			claims = append(claims, f)
		}
	}
	if len(claims) > 0 {
		w.judgeDamage(who, "verify", fmt.Sprint(claims))
	}
}

// checkLitter requires that, of the files from before the calm, only the
// permanent ones and the SSTs that are still in use are left.
func (w *world) checkLitter(old []string) {
	present := w.files(".")
	var used []string
	for _, name := range present {
		if path.Ext(name) == ".zip" {
			used = append(used, w.sstsOf(name)...)
		}
	}
	for _, name := range present {
		permanent := name == "metadata" || strings.HasPrefix(name, "_holdfast/epochs/") || strings.HasPrefix(name, "_holdfast/schemas/") ||
			strings.Contains(name, "/_metadata/") || strings.Contains(name, "/_stateSchema/") ||
			strings.HasPrefix(name, "_holdfast/changes/") || strings.HasPrefix(name, "_holdfast/quarantine/")
		isSpare := slices.ContainsFunc(used, func(sst string) bool { return name == path.Dir(sst)+"/."+path.Base(sst)+".hfnew" })
		if !permanent && !isSpare && slices.Contains(old, name) && !slices.Contains(used, strings.TrimSuffix(name, ".crc")) {
			w.failf("litter: %s is still there after %d calm batches", name, w.calmBatches())
		}
	}
	w.noteKeptCommits()
	w.note("audit", "no litter", "")
}
