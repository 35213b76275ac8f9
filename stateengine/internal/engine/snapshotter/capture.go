package snapshotter

import (
	"context"
	"fmt"
	"os"

	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/local/stack"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
)

// A capture is a local copy of one version, which outlives its working copy.
type capture interface {
	// publish may be called again after an error.
	publish(ctx context.Context, p *pending, to *snapshot.Publisher) error
	discard()
}

// AwaitSource waits for the download of a copy that Flush has yet to capture. Anyone may call it.
func (s *Snapshotter) AwaitSource(ctx context.Context) error {
	s.mu.Lock()
	p := s.taking
	s.mu.Unlock()
	if p == nil {
		return nil
	}
	err := p.source.AwaitLocal(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if unloaded := s.source != p.source; err == nil || unloaded {
		return nil
	}
	return s.failure(p, err)
}

// capture runs within a flush, when the base holds exactly one version.
func (s *Snapshotter) capture(c *working.Copy) (capture, error) {
	switch base := c.Base.(type) {
	case *stack.Memory:
		rows, err := base.Freeze()
		return memoryCapture{s, rows}, err
	case kv.NativeBase:
		folder, err := s.env.Slot.NewPath()
		if err == nil {
			err = base.Checkpoint(folder)
		}
		if err != nil {
			_ = os.RemoveAll(folder)
			return nil, err
		}
		return &zipCapture{Snapshotter: s, folder: folder}, nil
	default:
		return nil, fmt.Errorf("a %T gives no snapshots", base)
	}
}

// A memoryCapture becomes an .hfsnap.
type memoryCapture struct {
	*Snapshotter
	rows kv.Frozen
}

func (c memoryCapture) discard() { c.rows.Close() }

func (c memoryCapture) publish(ctx context.Context, p *pending, to *snapshot.Publisher) error {
	if err := p.epoch.Check(ctx, c.env.Files.Bare); err != nil {
		return err
	}
	rows := c.rows.Scan(nil, nil)
	defer rows.Close()
	size, err := to.PublishHfsnap(ctx, p.meta(), rows)
	if err == nil {
		p.size = size
		c.env.Counters.BytesWritten.Add(size)
	}
	return err
}
