package verify

import (
	"context"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/rowsum"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/stack"
	local "github.com/holdfast/holdfast/stateengine/internal/local/table"
	"github.com/holdfast/holdfast/stateengine/internal/row/unsaferow"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
)

// A rowDigest sums up a set of rows, in any order.
type rowDigest struct {
	rows   int64
	hi, lo uint64
}

func (d *rowDigest) add(key, value []byte) {
	sum := xxh3.Hash128Seed(value, xxh3.Hash(key))
	d.rows, d.hi, d.lo = d.rows+1, d.hi+sum.Hi, d.lo+sum.Lo
}

// A replay is rows that changelogs are applied to, in bounded memory.
type replay struct {
	rows   *local.Table
	memory local.Meter
	limit  int64 // at which the changes spill
}

// makeRoom leaves a failure with the table, whose next use reports it.
func (r *replay) makeRoom() {
	if r.memory.Used.Load() < r.limit {
		return
	}
	if _, unflushed := r.rows.Usage(); unflushed >= r.limit/2 {
		r.rows.Claim(r.rows.End())
		_ = r.rows.Flush()
	}
	r.rows.Evict(math.MaxInt64)
}

func (r *replay) digest() (d rowDigest, err error) {
	rows := r.rows.Scan(nil, nil)
	defer rows.Close()
	for rows.Next() {
		row := rows.Record()
		d.add(row.Key, row.Value)
	}
	return d, rows.Err()
}

func (s *Store) delimiter() format.Delimiter { return format.DelimiterOf(s.NoCommas) }

// asLoaded returns a record as a store holds it once it is loaded. It verifies the
// row checksums that it takes off, and leaves those of values to a [rowCheck].
func (s *Store) asLoaded(kind layout.Kind, r changelog.Record) (changelog.Record, error) {
	switch {
	case s.RowChecksums && (r.Op == changelog.Delete || r.Op == changelog.DeleteRange):
		err := rowsum.Check(&r)
		return r, err
	case kind == layout.Changelog:
	case s.RowChecksums:
		r.Value = rowsum.WithLength(r.Value)
	default:
		// Before 2.3, Spark wrote four bytes too many, which it drops on loading.
		r.Value = r.Value[:len(r.Value)/unsaferow.Word*unsaferow.Word]
	}
	return r.Delimited(s.delimiter()), nil
}

// replayed returns the digest of a snapshot, or of no rows if that is nil, with changelogs applied to it.
func (s *Store) replayed(ctx context.Context, from *File, logs []*File) (rowDigest, error) {
	var bottom []stack.Layer
	var steps []history.Step
	switch {
	case from == nil:
	case from.Kind == layout.Snapshot: // the default provider's is records, in no order
		steps = append(steps, history.Step{File: from.File})
	default:
		rows, err := s.openRows(ctx, from, from.content)
		if err != nil {
			return rowDigest{}, err
		}
		bottom = append(bottom, rows)
	}
	for _, log := range logs {
		if !s.isUntouched(log) {
			steps = append(steps, log.step())
		}
	}

	const leastLimit = 1 << 20
	share := s.run.Memory / int64(s.run.Parallel) // whose last third is for sorting
	r := &replay{limit: max(share/3*2, leastLimit)}
	r.rows = local.New(stack.Spilling(s.run.WorkDir, bottom...), local.Uncounted, false, &r.memory)
	defer r.rows.Close()
	for log, err := range storedir.OpenAhead(ctx, s.run.raw, s.Dir, steps) {
		if err == nil {
			kind := layout.KindOf(log.Name)
			err = log.Each(func(record changelog.Record) error {
				record, err := s.asLoaded(kind, record)
				if err != nil {
					return err
				}
				return r.rows.Replay(record, r.makeRoom)
			})
		}
		if err != nil {
			return rowDigest{}, err
		}
	}
	return r.digest()
}

// holdsChanges reports whether a snapshot shows every put and delete that the
// changelog of its own version ends with.
func (s *Store) holdsChanges(ctx context.Context, snap, log *File) (bool, error) {
	if log.merges { // which cannot be applied twice
		return true, nil
	}
	again, err := s.replayed(ctx, snap, []*File{log})
	return again == snap.rows, err
}
