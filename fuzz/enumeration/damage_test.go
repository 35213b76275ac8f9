package enumeration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// The damaged checkpoint ends with a changelog after the newest snapshot, and
// still has the snapshot before that.
const damagedBatches = batches - 1

func TestDamageToEveryFile(t *testing.T) {
	inEverySetup(t, func(t *testing.T, e setup) {
		r := life{setup: e}.newRun(t)
		err := r.runTo(t.Context(), damagedBatches)
		r.end()
		must(t, err)
		sound := capture(t, r.disk)

		cases, outcomes := e.sample(strides{1, 23}, strides{19, 191}), map[outcome]int{}
		for _, h := range harms(sound) {
			if !cases.takes() {
				continue
			}
			harmed := maps.Clone(sound)
			h.apply(harmed)
			opts, scrap := e.options(t)
			result, err := h.judge(t.Context(), harmed.restore(t, &mem.Options{NoStamps: h.noStamps}), opts)
			if scrap(); err != nil {
				t.Errorf("%s %v: %v", h.what, h.damaged, err)
			}
			outcomes[result]++
		}
		cases.report(t, fmt.Sprintf("harms to %d files: %v", len(sound), outcomes))
	})
}

type outcome string

const (
	harmless outcome = "exact and sound"
	survived outcome = "exact and reported"
	refused  outcome = "refused"
)

// judge has Verify, readers and a restarted writer look at a damaged checkpoint.
func (h harm) judge(ctx context.Context, disk *vfs.FS, opts checkpoint.Options) (outcome, error) {
	latest := int64(damagedBatches - 1)
	if h.what == "delete" && h.damaged[0] == fmt.Sprint("commits/", latest) {
		latest-- // nothing can tell this from a crash before the commit, and the batch is repeated
	}
	report, err := admin.Verify(ctx, disk, nil)
	if err != nil {
		return "", err
	}
	blames := func(f admin.Finding) bool {
		// No file names a floor. Without it, what retention has deleted is a gap.
		lostFloor := h.what == "delete" && strings.HasPrefix(h.damaged[0], "_holdfast/floors/") && f.Code == "log-gap"
		return f.Severity == admin.SeverityError && (lostFloor || h.isNamedIn(f.Path+" "+f.Message))
	}
	if report.Status != admin.Sound && !slices.ContainsFunc(report.Findings, blames) {
		return "", fmt.Errorf("no damaged file is named: %s", describe(report))
	}

	p := &program{options: opts, connect: func() *vfs.FS { return disk }, done: latest + 1}
	for number := latest + 1 - keepBatches; number <= latest; number++ {
		if err := h.agree(p.view(ctx, disk, number, stateengine.ReadOptions{}), number, report); err != nil {
			return "", fmt.Errorf("a view of batch %d: %w", number, err)
		}
	}
	// Both stores take part in the batch after the newest commit.
	loadErr := errors.Join(p.runTo(ctx, damagedBatches+1), p.stop())
	if err := h.agree(loadErr, latest, report); err != nil {
		return "", fmt.Errorf("a restart: %w", err)
	} else if loadErr != nil {
		return refused, h.rescue(ctx, disk, p, report)
	} else if orNone(report.LoadableBatch) != latest {
		return "", fmt.Errorf("batch %d loads, and %s", latest, describe(report))
	} else if err := p.view(ctx, disk, damagedBatches, stateengine.ReadOptions{}); err != nil {
		return "", fmt.Errorf("after a restart: %w", err)
	} else if report.Status == admin.Sound {
		return harmless, nil
	}
	return survived, nil
}

// agree checks the error from loading a batch, if there was one, against Verify's report.
func (h harm) agree(loadErr error, number int64, report *admin.Report) error {
	if loadErr == nil {
		return nil
	}
	// A damaged log stops a load even of a batch whose own files are whole. See rescue.
	corrupt, _ := errors.AsType[*vfs.CorruptError](loadErr)
	switch {
	case corrupt == nil || errors.Is(loadErr, vfs.ErrNotExist) || !h.isNamedIn(loadErr.Error()):
		return fmt.Errorf("the error is not damage to a damaged file: %w", loadErr)
	case report.Status != admin.Damaged || strings.HasPrefix(corrupt.Name, "state/") && orNone(report.LoadableBatch) == number:
		return fmt.Errorf("%w; and yet %s", loadErr, describe(report))
	}
	return nil
}

// rescue holds Verify to its word: after a repair, the program goes on exactly
// from the batch that it called loadable.
func (h harm) rescue(ctx context.Context, disk *vfs.FS, p *program, report *admin.Report) error {
	if report.LoadableBatch == nil {
		return nil
	}
	opts := &admin.RepairOptions{Apply: true, Sink: admin.NoSink(), Engine: p.options.Engine}
	if p.done = *report.LoadableBatch + 1; *report.LoadableBatch != orNone(report.LatestBatch) {
		opts.ToBatch = report.LoadableBatch
	}
	if _, err := admin.Repair(ctx, disk, opts); errors.Is(err, stateengine.ErrNewerFormat) && h.isNamedIn(err.Error()) {
		return nil // a commit starts with "v2", which an offsets entry may one day
	} else if err != nil {
		return fmt.Errorf("repair: %w; and yet %s", err, describe(report))
	} else if err := errors.Join(p.runTo(ctx, damagedBatches+1), p.stop()); err != nil {
		return fmt.Errorf("after a repair: %w", err)
	}
	return p.view(ctx, disk, damagedBatches, noRepair)
}
