package load

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// Follow replays onto c the changelogs of consecutive versions, which commits name. It
// lists nothing, and passes over snapshots.
//
// It stops without an error at a version that only a load can reach: its changelog is
// gone, is damaged, or follows another attempt than the copy's. c is always left at a
// whole version, or else unusable.
func (l *Loader) Follow(ctx context.Context, c *working.Copy, versions []layout.Ref) error {
	if len(versions) == 0 || versions[0].Version != c.Ref.Version+1 {
		return nil
	}
	steps := make([]history.Step, len(versions))
	for i, ref := range versions {
		steps[i] = history.Step{File: layout.FileOf(ref, layout.Changelog), Digest: ref.Digest}
	}
	for log, err := range storedir.OpenAhead(ctx, l.env.Files, c.Ref.Store.String(), steps) {
		if err == nil {
			err = l.step(ctx, c, versions[0], log)
		}
		if errors.Is(err, ErrCannotCatchUp) || errors.Is(err, vfs.ErrChanged) || errors.Is(err, vfs.ErrCorrupt) {
			return nil
		} else if err != nil {
			return l.failure(versions[0], err)
		}
		versions = versions[1:]
	}
	return nil
}

func (l *Loader) step(ctx context.Context, c *working.Copy, to layout.Ref, log *storedir.Log) error {
	ancestors := log.Header().Lineage
	follows := len(ancestors) > 0 && ancestors[len(ancestors)-1] == lineage.AttemptOf(c.Ref)
	if !follows || to.Digest == "" || to.RowChecksums != c.Ref.RowChecksums {
		return ErrCannotCatchUp
	}
	j := l.newJob(Request{Ref: to})
	j.Copy = c
	before := c.Table.End()
	if !log.IsUntouched() {
		if err := j.apply(ctx, log); err != nil {
			c.Table.Rollback(before, c.Rows)
			return err
		}
	}
	rows, err := j.count()
	if err == nil {
		c.Ref, c.Rows = j.Ref, rows
	}
	return err
}
