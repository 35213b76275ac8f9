package enumeration

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/vfs"
)

// A tenancy says what is on the disk that fills up.
type tenancy struct {
	name                string
	checkpoint, workDir bool
}

var tenancies = []tenancy{{"work folder", false, true}, {"checkpoint", true, false}, {"both", true, true}}

// Before each batch in turn, the disk is left with no room, then with a little
// more each time, until the batch has enough. So each allocation gets to fail.
func TestFullDisk(t *testing.T) {
	disk := inChildWithDisk(t)
	if disk == nil {
		return
	}
	inEverySetup(t, func(t *testing.T, e setup) {
		moments, step := e.sample(strides{1, 11}, strides{5, 17}), e.sample(strides{7, 11}, strides{7, 11}).stride
		full := map[string]int{}
		for _, l := range tenancies {
			for _, resource := range disk.resources() {
				for batch := range int64(batches) {
					if !moments.takes() {
						continue
					}
					f := filling{setup: e, tenancy: l, disk: disk, resource: resource, batch: batch, room: (moments.taken - 1) % step}
					for ; !f.run(t); f.room += step {
						full[l.name]++
					}
				}
			}
		}
		if moments.report(t, fmt.Sprintf("moments, where the program met a full disk this often: %v", full)); len(full) == 0 {
			t.Error("the disk was never full")
		}
	})
}

// A filling is one run of the workload, in which the disk fills up once.
type filling struct {
	setup    setup
	tenancy  tenancy
	disk     smallDisk
	resource resource
	batch    int64
	room     int
}

// workload has transactions, loads and views that all spill from a tight budget.
func (f filling) workload() workload {
	if !f.tenancy.checkpoint && !f.setup.native {
		return workload{bulk: 24 << 10} // a spilled changelog reaches the disk 64 KiB at a time
	}
	return workload{bulk: 3 << 10}
}

func (f filling) run(t *testing.T) (enough bool) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%s, with %d %s left before batch %d: %v", f.tenancy.name, f.room, f.resource, f.batch, err)
		}
	}
	ctx, folder := t.Context(), filepath.Join(f.disk.path(), "run")
	defer func() { must(os.RemoveAll(folder)) }()
	opts, scrap := f.setup.options(t)
	defer scrap()
	if !f.setup.inline {
		opts.Budget = smallestBudget(t)
	}
	if f.tenancy.workDir {
		opts.WorkDir = filepath.Join(folder, "work")
	}
	storage := mem.New(nil)
	if f.tenancy.checkpoint {
		var err error
		storage, err = local.New(filepath.Join(folder, "checkpoint"), nil)
		must(err)
	}
	p := &program{workload: f.workload(), options: opts, connect: func() *vfs.FS { return storage }}
	must(p.runTo(ctx, f.batch))

	must(f.disk.leave(f.resource, f.room))
	first := p.stepAndView(ctx, storage)
	must(f.unlessFull(first))
	if first != nil { // the program tries again, and so does a new process
		must(f.unlessFull(p.step(ctx)))
		if f.room%2 == 0 {
			must(p.stop())
			must(f.unlessFull(p.step(ctx)))
			must(p.stop())
		}
	}
	must(f.disk.grow())

	must(p.audit(ctx, storage, p.done))
	goal := p.done + snapshotEvery
	for late := 0; p.process != nil && late < 2*partitions && p.done < goal; late++ {
		// In a process that lives on, each store may yet report a compaction and a snapshot that failed.
		must(f.unlessFull(p.runTo(ctx, goal)))
	}
	must(errors.Join(p.runTo(ctx, goal), p.stop()))
	must(p.audit(ctx, storage, p.done))
	must(noLitter(folder))
	return first == nil
}

func (p *program) stepAndView(ctx context.Context, storage *vfs.FS) error {
	if err := p.step(ctx); err != nil {
		return err
	} else if lag := p.process.DB().Metrics().SnapshotLag; lag >= snapshotEvery {
		return fmt.Errorf("no call failed, and the newest snapshot is %d versions old", lag)
	}
	return p.view(ctx, storage, p.done-1, p.options.ReadOptions)
}

// unlessFull returns err, unless it says clearly that the disk is full.
func (f filling) unlessFull(err error) error {
	cause := f.disk.errno()
	switch {
	case err == nil:
	case !errors.Is(err, cause) || !strings.Contains(strings.ToLower(err.Error()), cause.Error()):
		return fmt.Errorf("the error does not match %q: %w", cause.Error(), err)
	case errors.Is(err, vfs.ErrCorrupt) || errors.Is(err, vfs.ErrNotExist) || strings.Contains(strings.ToLower(err.Error()), "corrupt"):
		return fmt.Errorf("a full disk passes for damage: %w", err)
	}
	return nil
}

// noLitter looks for a half-written file, or a working copy that outlived its process.
func noLitter(folder string) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if errors.Is(err, syscall.ENOENT) && path == folder {
			return nil
		} else if err == nil && !entry.IsDir() && (strings.Contains(entry.Name(), "holdfast-") || strings.Contains(path, "/scratch/")) {
			return fmt.Errorf("%s was left behind", path)
		}
		return err
	})
}
