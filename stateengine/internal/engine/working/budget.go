package working

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/stateengine/internal/local/table"
)

// copyOverhead stands for an open RocksDB and the encoder of a changelog.
const copyOverhead = 384 << 10

// A Budget bounds the write buffers and row caches of its copies, and RocksDB's block cache.
type Budget struct {
	bufferLimit int64
	native      SharedNative
	meter       table.Meter // which allows bufferLimit, less the overhead of the copies

	freeing sync.Mutex // writers wait here while memory is being freed

	mu     sync.Mutex
	copies []*Copy // in the order of joining, so that of two equals the same one always spills
}

// NewBudget returns a budget of total bytes, of which cache are for the block cache.
func NewBudget(total, cache int64) *Budget {
	// Buffers get less than is left, since sorting needs room, and the garbage
	// collector lets the heap grow to twice what is live.
	limit := min((total-cache)/3*2, total/8*3)
	return &Budget{bufferLimit: limit, native: SharedNative{cacheBytes: cache}}
}

// BufferLimit returns the share of the budget that write buffers and row caches have.
func (b *Budget) BufferLimit() int64 { return b.bufferLimit }

// Buffered returns the bytes in write buffers and row caches.
func (b *Budget) Buffered() int64 { return b.meter.Used.Load() }

// Native returns the RocksDB library that has the budget's block cache.
func (b *Budget) Native() *SharedNative { return &b.native }

func (b *Budget) join(c *Copy) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.copies = append(b.copies, c)
	b.updateAllowed()
}

func (b *Budget) leave(c *Copy) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.copies = slices.DeleteFunc(b.copies, func(other *Copy) bool { return other == c })
	b.updateAllowed()
}

func (b *Budget) allCopies() []*Copy {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.copies)
}

// updateAllowed leaves buffers a quarter of their share however many stores are
// open, since with less every write would spill.
func (b *Budget) updateAllowed() {
	b.meter.Allowed.Store(max(b.bufferLimit/4, b.bufferLimit-copyOverhead*int64(len(b.copies)-1)))
}

func (b *Budget) exceeded() bool { return b.meter.Used.Load() > b.meter.Allowed.Load() }

// Enforce frees memory if the budget is exceeded. The caller holds no lock, and
// stops writing once ctx has ended.
func (b *Budget) Enforce(ctx context.Context) {
	if b.exceeded() {
		b.awaitDownloads(ctx)
		b.free()
	}
}

type usage struct {
	*Copy
	evictable, unflushed int64
}

// free drops cached rows, which costs nothing now, and only then spills buffers.
// Both go from the largest down.
func (b *Budget) free() {
	b.freeing.Lock()
	defer b.freeing.Unlock()
	if !b.exceeded() {
		return
	}
	copies := slices.DeleteFunc(b.allCopies(), (*Copy).readsRemotely)
	if b.meter.FiltersCrowd() {
		for _, c := range copies {
			c.Table.DropFilters()
		}
	}
	usages := make([]usage, len(copies))
	for i, c := range copies {
		usages[i].Copy = c
		usages[i].evictable, usages[i].unflushed = c.Table.Usage()
	}

	// Going well under the limit keeps the next write from coming straight back.
	excess := func() int64 { return b.meter.Used.Load() - b.meter.Allowed.Load()/16*15 }
	slices.SortFunc(usages, func(x, y usage) int { return cmp.Compare(y.evictable, x.evictable) })
	for _, u := range usages {
		if excess() <= 0 || u.evictable == 0 {
			break
		}
		u.Table.Evict(excess())
	}
	if !b.exceeded() {
		return
	}
	slices.SortFunc(usages, func(x, y usage) int { return cmp.Compare(y.unflushed, x.unflushed) })
	for _, u := range usages {
		if excess() <= 0 {
			break
		}
		u.spill()
		u.Table.Evict(excess())
	}
}
