package engine

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/internal/spool"
	"github.com/holdfast/holdfast/stateengine/internal/engine/snapshotter"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Packing gathers one attempt at a batch of the packed layout. Its stores move to their
// next versions at once, and side by side, with no request. Those count only when the
// caller has created the commit that holds their parts. Close it.
type Packing struct {
	db    *DB
	id    string
	costs snapshotter.Costs
	// inlineLeft keeps a round of snapshots from making one commit slow. The rest wait for the next.
	inlineLeft atomic.Int64

	mu    sync.Mutex
	bytes *spool.Spool // of all the parts, as they came
	parts map[partOf][]extent
}

type partOf struct {
	store layout.StoreID
	kind  layout.Kind
}

type extent struct{ offset, size int64 }

// NewPacking starts an attempt for so many stores. commitBytes is how much their commits have changed of late.
func (db *DB) NewPacking(stores int, commitBytes int64) *Packing {
	p := &Packing{
		db: db, id: uuid.NewString(), costs: db.costs(stores, commitBytes),
		parts: map[partOf][]extent{}, bytes: spool.New(db.env.WorkDir, commitBytes+commitBytes/4),
	}
	p.inlineLeft.Store(max(inlinePerCommit*p.costs.InlineLimit, 2*commitBytes))
	return p
}

// inlinePerCommit is how many of the largest snapshots a commit with few changes takes.
const inlinePerCommit = 4

func (db *DB) costs(stores int, commitBytes int64) snapshotter.Costs {
	const shareOfBuffers = 192 // a snapshot is in memory until it is stored, so a small budget has smaller ones
	return snapshotter.Costs{
		Stores: int64(max(stores, 1)), CommitBytes: commitBytes, Period: db.env.SnapshotEvery, ByCost: db.env.SnapshotByCost,
		InlineLimit: min(pack.LargestSnapshot, db.env.Budget.BufferLimit()/shareOfBuffers), WholeFiles: db.loader.Kind() == layout.Hfsnap,
	}
}

// SnapshotBeforeClose asks for a snapshot of each of these committed versions that is
// loaded, and that would leave the next process much to replay.
func (db *DB) SnapshotBeforeClose(ctx context.Context, heads []layout.Ref) {
	costs := db.costs(len(heads), 0)
	for _, head := range heads {
		s, err := db.acquire(ctx, head)
		if err != nil {
			return
		}
		c := s.copy.Load()
		isAtHead := c != nil && c.Usable() && c.IsLocal() && isSameVersion(c.Ref, head)
		if isAtHead && head.Digest == layout.Packed && s.snapshots.DueAtClose(head, costs) {
			s.worker.Snapshot(c)
		}
		s.release()
	}
}

// ID returns the attempt's id, which every version that it makes has.
func (p *Packing) ID() string { return p.id }

// Close frees the parts.
func (p *Packing) Close() { _ = p.bytes.Close() } // they are only scratch

// A partWriter takes one part, beside others.
type partWriter struct {
	packing *Packing
	part    partOf
}

func (w partWriter) Write(data []byte) (int, error) {
	p := w.packing
	p.mu.Lock()
	defer p.mu.Unlock()
	extents, offset := p.parts[w.part], p.bytes.Size()
	if last := len(extents) - 1; last >= 0 && extents[last].offset+extents[last].size == offset {
		extents[last].size += int64(len(data))
	} else {
		p.parts[w.part] = append(extents, extent{offset, int64(len(data))})
	}
	return p.bytes.Write(data)
}

// WriteParts writes what follows the head of a commit that has these slots.
func (p *Packing) WriteParts(w io.Writer, slots []pack.Slot) error {
	buffer := make([]byte, min(max(p.bytes.Size(), 1), 256<<10))
	for i, kind := range pack.InOrder(slots) {
		var digester stored.Digester
		for _, e := range p.parts[partOf{slots[i].Store, kind}] {
			if _, err := io.CopyBuffer(io.MultiWriter(&digester, w), io.NewSectionReader(p.bytes, e.offset, e.size), buffer); err != nil {
				return err
			}
		}
		if digester.Digest() != slots[i].Part(kind).Digest {
			return errors.New("the changes that were spilled to the work folder came back damaged")
		}
	}
	return nil
}

// mayInline takes a snapshot's share of the commit, if any is left.
func (p *Packing) mayInline(backlog pack.Backlog) bool {
	const mostInOneCommit = 256
	share := max(p.costs.Estimate(backlog), p.costs.InlineLimit*inlinePerCommit/mostInOneCommit)
	return p.inlineLeft.Add(-share)+share > 0
}
