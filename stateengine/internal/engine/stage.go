package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/load"
	"github.com/holdfast/holdfast/stateengine/internal/engine/snapshotter"
	"github.com/holdfast/holdfast/stateengine/internal/engine/transaction"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Staged is a store's next version, and what the batch's commit is to say of it.
type Staged struct {
	Ref  layout.Ref
	Slot pack.Slot
}

// Stage is [Txn.Commit] for a transaction of this DB on a store. recorded is the
// backlog that the last commit has for that.
func (p *Packing) Stage(ctx context.Context, id layout.StoreID, txn *transaction.Txn, recorded pack.Backlog) (Staged, error) {
	began := time.Now()
	s, err := p.db.store(id)
	if err != nil {
		return Staged{}, err
	}
	sealed, wasOpen, err := txn.Seal()
	if !wasOpen {
		return Staged{}, err
	}
	defer s.release()

	next := p.after(sealed.From)
	if err == nil && sealed.RowsChanged {
		sealed.Changelog.DropLineage()
		next.Slot.Changelog.Digest, err = sealed.Changelog.Encode(partWriter{p, partOf{id, layout.Changelog}})
		next.Slot.Changelog.Size = sealed.Changelog.Size()
	}
	if err != nil {
		txn.RollBack()
		return Staged{}, fmt.Errorf("commit version %d of %s: %w", next.Ref.Version, s.dir, err)
	}
	c := s.copy.Load()
	c.Rows = sealed.Rows
	s.rows.Store(sealed.Rows)
	err = p.advance(ctx, s, c, sealed.From, &next, recorded, began)
	return next, err
}

// StageUnchanged is Stage for a store that the batch has left alone. As a rule that takes no request.
func (p *Packing) StageUnchanged(ctx context.Context, from layout.Ref, recorded pack.Backlog) (Staged, error) {
	began := time.Now()
	s, err := p.db.acquire(ctx, from)
	if err != nil {
		return Staged{}, err
	}
	defer s.release()
	c := s.copy.Load()
	if isAtFrom := c != nil && c.Usable() && isSameVersion(c.Ref, from); !isAtFrom {
		c = nil
	}
	if c == nil && layout.IsEmpty(from) {
		s.unload()
		s.lineage.Reset(history.Empty(s.dir), 0)
	}
	next := p.after(from)
	err = p.advance(ctx, s, c, from, &next, recorded, began)
	return next, err
}

func (p *Packing) after(from layout.Ref) Staged {
	next := Staged{layout.CloneRef(from), pack.Slot{Store: from.Store}}
	next.Ref.Version, next.Ref.ID, next.Ref.Digest, next.Ref.Empty = from.Version+1, p.id, layout.Packed, false
	if !layout.IsEmpty(from) {
		next.Slot.Parent = lineage.AttemptOf(from)
	}
	return next
}

// advance moves a store on, and takes its snapshot if one is due. c is nil unless it is loaded.
func (p *Packing) advance(ctx context.Context, s *store, c *working.Copy, from layout.Ref, next *Staged, recorded pack.Backlog, began time.Time) error {
	ctx, cancel := p.db.env.Bind(ctx)
	defer cancel()
	logged := next.Slot.Changelog.Size
	if c != nil {
		c.Ref = layout.CloneRef(next.Ref)
	}
	// The lineage of a copy that is at another version stays that copy's.
	follows := layout.IsEmpty(from) || (s.copy.Load() == nil && s.lineage.Now().EndsAt(from))
	if c != nil || follows {
		s.extend(next.Ref, logged > 0 || (c != nil && s.used))
	}

	step := snapshotter.Step{From: from, To: next.Ref, Recorded: recorded, LoggedBytes: logged, Loaded: c != nil}
	if urgency, backlog := s.snapshots.Packed(step, p.costs); urgency != snapshotter.NotDue {
		if err := p.snapshot(ctx, s, c, from, next, urgency, backlog); err != nil {
			return fmt.Errorf("commit version %d of %s: %w", next.Ref.Version, s.dir, err)
		}
	}
	next.Slot.Backlog = s.snapshots.Backlog()
	p.db.env.Counters.Commits.Add(began)
	p.db.env.Counters.BytesWritten.Add(logged + next.Slot.Snapshot.Size)
	return nil
}

// snapshot puts that of a small store into the commit, and has that of a large one published.
func (p *Packing) snapshot(ctx context.Context, s *store, c *working.Copy, from layout.Ref, next *Staged, urgency snapshotter.Urgency, backlog pack.Backlog) error {
	if p.costs.IsSmall(backlog) {
		if hasRoom := p.mayInline(backlog); !hasRoom && urgency < snapshotter.Last {
			return nil
		}
		began := time.Now()
		data, err := p.inline(ctx, s, c, from, next.Ref)
		if err != nil { // which is no reason to fail the batch
			s.snapshots.GiveUp(next.Ref, err)
			return nil
		}
		if data != nil {
			next.Slot.Snapshot = pack.Part{Size: int64(len(data)), Digest: stored.Digest(data)}
			p.db.env.Counters.Snapshots.Add(began)
			_, err = partWriter{p, partOf{from.Store, layout.Hfsnap}}.Write(data)
			return err
		}
	}
	s.scrubber.Committed()
	if c != nil {
		s.worker.Snapshot(c)
	} else if !layout.IsEmpty(from) { // and not of next, which no load can reach yet
		s.snapshots.TakeFromStorage(from, func(ctx context.Context, ref layout.Ref) (*working.Copy, error) {
			return s.loadForSnapshot(ctx, ref, ref.Version)
		})
	}
	if urgency >= snapshotter.Overdue {
		s.awaitSnapshot(ctx, c)
	}
	return nil
}

// inline returns nil for a store that does not fit. One that is not loaded is read as a view would be.
func (p *Packing) inline(ctx context.Context, s *store, c *working.Copy, from, next layout.Ref) (data []byte, err error) {
	if c == nil {
		err = p.db.turns.DoWithin(ctx, func(ctx context.Context) error {
			view, err := s.loadAsView(ctx, from)
			if err != nil {
				return err
			}
			defer view.Close()
			data, err = s.snapshots.Inline(view, next, p.costs.InlineLimit)
			return err
		})
		return data, err
	}
	data, err = s.snapshots.Inline(c, next, p.costs.InlineLimit)
	if data == nil {
		return nil, err
	}
	s.scrubber.Drop() // any zip now expires as a spare
	const worthFlushing = 256 << 10
	if _, unflushed := c.Table.Usage(); unflushed >= worthFlushing {
		s.worker.Settle(c)
	}
	return data, nil
}

func (s *store) loadAsView(ctx context.Context, ref layout.Ref) (_ *working.Copy, err error) {
	const lazy = false
	loader, stored := load.ForView(s.db.env, lazy), history.Empty(s.dir)
	if now := s.lineage.Now(); now.LastChange > 0 || !now.Has(ref) { // otherwise this process knows it to have no rows
		if stored, err = loader.List(ctx, ref); err != nil {
			return nil, err
		}
	}
	result, err := loader.Load(ctx, load.Request{Ref: ref, History: stored})
	return result.Copy, err
}
