package load

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/rowsum"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

func (j *job) replayAll(ctx context.Context) error {
	left, unchanged := j.Route.Changelogs, j.Copy.Table.End()
	for log, err := range storedir.OpenAhead(ctx, j.env.Files, j.dir, j.Route.Changelogs) {
		if err == nil {
			err = j.apply(ctx, log)
		}
		if errors.Is(err, vfs.ErrCorrupt) { // the damaged snapshots are why this file was needed
			return errors.Join(append(j.Route.Damage, err)...)
		} else if err != nil {
			return err
		}
		if j.FirstChange == 0 && j.Copy.Table.End() != unchanged {
			j.FirstChange = left[0].Version
		}
		left = left[1:]
	}
	return nil
}

func (j *job) replayOne(ctx context.Context, step history.Step) error {
	log, err := storedir.OpenLog(ctx, j.env.Files, j.dir, step)
	if err != nil {
		return err
	}
	defer log.Close()
	return j.apply(ctx, log)
}

func (j *job) apply(ctx context.Context, log *storedir.Log) error {
	makeRoom := func() { j.Copy.Budget.Enforce(ctx) }
	err := log.EachBatch(func(records []changelog.Record) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := j.prepare(log, records); err != nil {
			return err
		}
		return j.Copy.Table.ReplayBatch(records, makeRoom)
	})
	switch typed := log.Header().Typed; {
	case err != nil:
		return err
	case typed && len(j.Ref.Families) == 0:
		return stored.Corruptf(log.Name, "it has column families, and no snapshot is left that names them")
	case !typed && len(j.Ref.Families) > 0:
		return stored.Corruptf(log.Name, "it has no column families, and its store has")
	case !log.Verified:
		j.unverified = append(j.unverified, log.Name)
	}
	j.env.Counters.BytesRead.Add(log.Size)
	return nil
}

// prepare checks the records of a log, and turns them into what the table holds.
func (j *job) prepare(log *storedir.Log, records []changelog.Record) error {
	if j.Ref.RowChecksums {
		ofDefaultProvider := layout.KindOf(log.Name) != layout.Changelog
		for i := range records {
			r := &records[i]
			if ofDefaultProvider {
				r.Value = rowsum.WithLength(r.Value)
			}
			if err := rowsum.Check(r); err != nil {
				return err
			}
		}
	}
	if delimiter := format.DelimiterOf(j.Ref.NoCommas); delimiter != format.Comma {
		for i, r := range records {
			records[i] = r.Delimited(delimiter)
		}
	}
	return nil
}
