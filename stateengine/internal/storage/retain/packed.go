package retain

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// Packed is what a pass needs in the packed layout. It deletes no part: its [Result.Base]
// says which commits the store still needs, and the checkpoint deletes those that none does.
type Packed struct {
	// HasFolder is false for a store that has no file of its own. Its pass lists nothing, and deletes nothing.
	HasFolder bool
	// From is the Base of the store's last pass, or else the version of the oldest commit.
	From int64
	// Snapshots is shared by the passes of all the stores.
	Snapshots *ReadBacks
}

// ReadBacks reads each commit's snapshots back once, for all the stores. The zero value is ready.
type ReadBacks struct {
	// Bytes is how many were read.
	Bytes atomic.Int64

	mu      sync.Mutex
	commits map[history.Attempt]*readBack
}

type readBack struct {
	done   chan struct{}
	damage map[string]error // by the store's folder
	err    error
}

func (r *ReadBacks) damageTo(ctx context.Context, files stored.Files, dir string, of history.Attempt) error {
	r.mu.Lock()
	if r.commits == nil {
		r.commits = map[history.Attempt]*readBack{}
	}
	read, begun := r.commits[of]
	if !begun {
		read = &readBack{done: make(chan struct{})}
		r.commits[of] = read
	}
	r.mu.Unlock()
	if !begun {
		var size int64
		read.damage, size, read.err = files.ReadSnapshotsBack(ctx, of)
		r.Bytes.Add(size)
		close(read.done)
	}
	<-read.done // all the passes have one ctx
	return cmp.Or(read.err, read.damage[dir])
}

// findParts walks back through the commits, since only they show their snapshots.
func (c *collector) findParts(ctx context.Context, listing *history.Listing) error {
	c.store = storedir.HistorySince(ctx, c.Files, listing, c.Packed.From, c.Known...)
	oldest, err := c.store.Committed(c.Packed.From)
	if err == nil {
		_, err = c.store.Changelog(oldest) // which says whether its own commit was read
	}
	return history.FailureToRead(err)
}

// isSoundPart reads a part back only as a base. Until then, older commits can rebuild it.
func (c *collector) isSoundPart(ctx context.Context, of history.Attempt, asBase bool) (bool, error) {
	file := layout.File{Version: of.Version, ID: of.ID, Kind: layout.Hfsnap}
	if !asBase || file == c.Seen.readBack {
		return true, nil
	}
	err := c.Packed.Snapshots.damageTo(ctx, c.Files, c.Dir, of)
	if errors.Is(err, vfs.ErrCorrupt) {
		c.Damaged = err
		return false, nil
	} else if err != nil {
		return false, err
	}
	c.Seen.readBack = file
	return true, nil
}
