package stored

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/holdfast/holdfast/internal/spool"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/local/descriptors"
)

const (
	// mostIndexes covers the commits that two periods between snapshots leave.
	mostIndexes = 10_000
	// sharedKeptFor is how long the small parts of commits are kept, from the first of them.
	sharedKeptFor = 2 * time.Minute
	// readOnTo is the size up to which a commit's parts are fetched with its head.
	readOnTo = 256 << 10
)

// Packs remembers the commits of the packed layout, so that 200 stores which load from
// the same commits fetch each once. It keeps their indexes in memory, and for a
// while their small parts in the work folder. It is safe for concurrent use.
//
// Nothing here is taken on trust. An index is asked for by the id of its attempt, a
// part is checked against its digest each time, and what fails is read again.
type Packs struct {
	workDir  string
	fetching *semaphore.Weighted // the bytes that are on their way

	mu      sync.Mutex
	commits map[int64]*packedCommit // by version
	shared  *spool.Spool            // nil if no parts are kept
	expiry  *time.Timer             // of shared
	uses    int64
}

// A packedCommit is what is known of one name in commits/.
type packedCommit struct {
	turn chan struct{} // full while it is being fetched

	// The mutex of Packs guards these.
	index                *pack.Index // nil until it is read
	lastUse              int64
	keptIn               *spool.Spool
	sharedAt, sharedSize int64
}

// NewPacks returns an empty cache.
func NewPacks(workDir string) *Packs {
	return &Packs{workDir: workDir, fetching: semaphore.NewWeighted(aheadBytes), commits: map[int64]*packedCommit{}}
}

// Add remembers a commit that the caller has written or read.
func (p *Packs) Add(index *pack.Index) { p.remember(p.commit(index.Version), index, nil) }

// Known returns the index of the commit that made a version, or nil. It makes no request.
func (p *Packs) Known(version int64) *pack.Index { return p.known(p.commit(version)) }

// ForgetBelow drops the commits that made older versions.
func (p *Packs) ForgetBelow(version int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.commits, func(v int64, _ *packedCommit) bool { return v < version })
}

// Release frees the work folder. The cache can still be used.
func (p *Packs) Release() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release()
}

func (p *Packs) release() {
	if p.shared == nil {
		return
	}
	p.expiry.Stop()
	_ = p.shared.Close() // it is only scratch
	p.shared = nil
	for _, c := range p.commits {
		c.keptIn = nil
	}
}

func (p *Packs) commit(version int64) *packedCommit {
	p.mu.Lock()
	defer p.mu.Unlock()
	c := p.commits[version]
	if c == nil {
		p.makeRoom()
		c = &packedCommit{turn: make(chan struct{}, 1)}
		p.commits[version] = c
	}
	p.uses++
	c.lastUse = p.uses
	return c
}

// makeRoom drops the commits that have gone unused for longest, many at a time.
func (p *Packs) makeRoom() {
	if len(p.commits) < mostIndexes+mostIndexes/8 {
		return
	}
	uses := make([]int64, 0, len(p.commits))
	for _, c := range p.commits {
		uses = append(uses, c.lastUse)
	}
	slices.Sort(uses)
	oldestKept := uses[len(uses)-mostIndexes]
	maps.DeleteFunc(p.commits, func(_ int64, c *packedCommit) bool { return c.lastUse < oldestKept })
}

// remember replaces what is known of a commit. body is what follows its head, or nil.
func (p *Packs) remember(c *packedCommit, index *pack.Index, body []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.index, c.keptIn = index, nil
	if len(body) == 0 || index.Shared.Size == 0 {
		return
	}
	if p.shared == nil {
		p.shared, p.expiry = spool.New(p.workDir, 0), time.AfterFunc(sharedKeptFor, p.Release)
	}
	shared := body[:min(int64(len(body)), index.Shared.Size)] // a cut file has fewer
	c.keptIn, c.sharedAt, c.sharedSize = p.shared, p.shared.Size(), int64(len(shared))
	if _, err := p.shared.Write(shared); err != nil {
		p.release() // each part is then read by itself
	}
}

// known returns a commit's index, or nil.
func (p *Packs) known(c *packedCommit) *pack.Index {
	p.mu.Lock()
	defer p.mu.Unlock()
	return c.index
}

// kept returns a small part of a commit that has an index, or nil. It is not checked.
func (p *Packs) kept(c *packedCommit, index *pack.Index, part pack.Part) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	isKept := c.keptIn != nil && c.keptIn == p.shared && c.index == index
	if !isKept || part.End()-index.Shared.Offset > c.sharedSize {
		return nil
	}
	data := make([]byte, part.Size)
	if _, err := c.keptIn.ReadAt(data, c.sharedAt+part.Offset-index.Shared.Offset); err != nil {
		return nil
	}
	return data
}

// alone runs one fetch of a commit at a time, so that the others can use what it brings.
func (c *packedCommit) alone(ctx context.Context, fetch func() error) error {
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
		return fetch()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// reserve waits for room for some bytes.
func (p *Packs) reserve(ctx context.Context, size int64) (giveBack func(), err error) {
	size = max(size, aheadBytes/int64(descriptors.AtOnce(maxAhead, 8)))
	if err := p.fetching.Acquire(ctx, size); err != nil {
		return nil, err
	}
	return func() { p.fetching.Release(size) }, nil
}
