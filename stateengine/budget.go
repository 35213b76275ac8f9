package stateengine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/vfs"
)

// A Budget bounds the memory of every store and view that shares it: their
// write buffers, their row caches and RocksDB's block cache. When it runs out,
// cached rows are dropped, and then the largest buffer moves to local disk, even
// in the middle of a transaction.
//
// It does not cover the memory engine's rows, the buffers of downloads, or the
// index and filter of each open SST, which take about 2% of the SST's size.
type Budget struct {
	bufferLimit int64
	native      sharedNative
	buffered    atomic.Int64
	allowed     atomic.Int64 // bufferLimit, less the overhead of the replicas

	relief sync.Mutex // writers wait here while memory is being freed

	mu       sync.Mutex
	replicas map[*replica]struct{}
}

const (
	smallestBuffer = 64 << 10
	// replicaOverhead stands for an open RocksDB and the encoder of a changelog.
	replicaOverhead = 384 << 10
)

// NewBudget returns a budget of total bytes, of which cache are for RocksDB's
// block cache. A quarter is a good share.
func NewBudget(total, cache int64) (*Budget, error) {
	if cache < 0 || total-cache < smallestBuffer {
		return nil, fmt.Errorf("%w: a budget of %d bytes with a cache of %d leaves under %d for buffers", vfs.ErrInvalid, total, cache, smallestBuffer)
	}
	// Buffers get less than is left, since sorting needs room, and the garbage
	// collector lets the heap grow to twice what is live.
	limit := min((total-cache)/3*2, total/8*3)
	return &Budget{bufferLimit: limit, native: sharedNative{cacheBytes: cache}, replicas: map[*replica]struct{}{}}, nil
}

func (b *Budget) join(r *replica) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.replicas[r] = struct{}{}
	b.reckon()
}

func (b *Budget) leave(r *replica) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.replicas, r)
	b.reckon()
}

// reckon leaves buffers a quarter of their share however many stores are open,
// since with less every write would spill.
func (b *Budget) reckon() {
	b.allowed.Store(max(b.bufferLimit/4, b.bufferLimit-replicaOverhead*int64(len(b.replicas)-1)))
}

func (b *Budget) exceeded() bool { return b.buffered.Load() > b.allowed.Load() }

// enforce frees memory if the budget is exceeded. The caller holds no lock.
func (b *Budget) enforce() {
	if b.exceeded() {
		b.relieve()
	}
}

type usage struct {
	*replica
	evictable, unflushed int64
}

func (b *Budget) relieve() {
	b.relief.Lock()
	defer b.relief.Unlock()
	if !b.exceeded() {
		return
	}
	b.mu.Lock()
	replicas := slices.Collect(maps.Keys(b.replicas))
	b.mu.Unlock()
	usages := make([]usage, len(replicas))
	for i, r := range replicas {
		usages[i].replica = r
		usages[i].evictable, usages[i].unflushed = r.table.Usage()
	}

	// Going well under the limit keeps the next write from coming straight back.
	excess := func() int64 { return b.buffered.Load() - b.allowed.Load()/16*15 }
	slices.SortFunc(usages, func(x, y usage) int { return cmp.Compare(y.evictable, x.evictable) })
	for _, u := range usages {
		if excess() <= 0 || u.evictable == 0 {
			break
		}
		u.table.Evict(excess())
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
		u.table.Evict(excess())
	}
}
