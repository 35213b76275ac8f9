package backup

import (
	"context"
	"fmt"
	"sync"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// copyState gives the destination's stores these files, and no others.
func (c *copier) copyState(ctx context.Context, files []stateFile) error {
	if err := c.removeOtherState(ctx, files); err != nil {
		return err
	}
	var mu sync.Mutex
	done := task.Progress{Step: "Copying"}
	return journal.Each(ctx, c.Parallel, files, func(ctx context.Context, f stateFile) error {
		if err := c.copyStateFile(ctx, f); err != nil || c.progress == nil {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		done.Files++
		done.Bytes += f.size
		c.progress(done)
		return nil
	})
}

// removeOtherState removes what an earlier run copied along another route.
func (c *copier) removeOtherState(ctx context.Context, files []stateFile) error {
	needed := map[string]bool{}
	for _, f := range files {
		needed[f.name], needed[f.sum], needed[f.parity] = true, true, true
	}
	var others []string
	for info, err := range c.To.List(ctx, layout.State, &vfs.ListOptions{Recursive: true}) {
		if err != nil {
			return err
		}
		if isStateFile(info.Name) && !needed[info.Name] {
			others = append(others, info.Name)
		}
	}
	return c.To.Remove(ctx, others...)
}

func (c *copier) copyStateFile(ctx context.Context, f stateFile) error {
	if f.commit != nil {
		return c.repack(ctx, f)
	}
	if f.stampOnly {
		if err := c.checkStamp(ctx, f.name); err != nil {
			return stored.Listed(f.name, err)
		}
	}
	if f.lineage != nil {
		if done, err := c.extendLineage(ctx, f); done || err != nil {
			return err
		}
	}
	for _, name := range []string{f.name, f.sum, f.parity} {
		if name == "" {
			continue
		}
		if err := c.CopyFile(ctx, name); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) checkStamp(ctx context.Context, name string) error {
	if info, err := c.FS.Stat(ctx, name); err != nil || info.Stamp.WriteID == "" {
		return err
	}
	return checkFile(ctx, c.FS, name)
}

// extendLineage copies a changelog under a longer header, if its own stops short
// of where the copy starts. Spark looks for a snapshot in that header alone:
//
//	source   10.zip  11 ... 19  20.zip (damaged)  21 22    22 has the lineage 20 21
//	copy     10.zip  11 ... 19  20                21 22    22 gets the lineage 10 ... 21
func (c *copier) extendLineage(ctx context.Context, f stateFile) (done bool, err error) {
	file := inventory.CoveredBy(f.name)
	files := stored.Files{Bare: c.FS, Checked: c.FS}
	if f.sum != "" { // and otherwise it has no checksum, or one that verify has disowned
		if files, err = stored.Guard(c.FS, c.WorkDir); err != nil {
			return false, err
		}
	}
	log, err := storedir.OpenLog(ctx, files, file.Store.String(), history.Step{File: file.File})
	if err != nil {
		return false, err
	}
	defer log.Close()
	header := log.Header()
	if len(header.Lineage) >= len(f.lineage) {
		return false, nil
	}
	if err := c.To.Remove(ctx, layout.WithSidecars(f.name)...); err != nil {
		return false, err
	}
	header.Lineage = f.lineage
	return true, c.writeChangelog(ctx, f, header, log)
}

func (c *copier) writeChangelog(ctx context.Context, f stateFile, header changelog.Header, log *storedir.Log) error {
	dst := c.To
	if f.sum == layout.Sidecar(f.name) {
		dst = integrity.Wrap(dst, &integrity.Options{Checkpoint: true})
	}
	file, err := dst.Create(ctx, f.name, nil)
	if err != nil {
		return err
	}
	defer file.Close()
	out, err := changelog.NewWriter(file, log.Codec(), header)
	if err != nil {
		return fmt.Errorf("%w: %s cannot name a snapshot as far back as version %d (%w); repair the source first", journal.ErrRefused, f.name, f.lineage[0].Version, err)
	}
	err = log.Each(func(r changelog.Record) error { return out.Append(r.Op, r.Key, r.Value) })
	if err == nil {
		err = out.Close()
	}
	if err != nil {
		return err
	}
	return file.Commit(ctx)
}
