package engine

import (
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// load returns the working copy at ref, whose SSTs may still be on their way. It changes
// nothing in the storage.
func (s *store) load(ctx context.Context, ref layout.Ref) (*working.Copy, error) {
	const remote = true
	return s.loadAs(ctx, ref, remote)
}

// loadLocal is load, but that it returns once every row is on this machine.
func (s *store) loadLocal(ctx context.Context, ref layout.Ref) error {
	const remote = false
	c, err := s.loadAs(ctx, ref, remote)
	if err != nil {
		return err
	}
	// The copy may be from an earlier load. If its download fails, a new load repairs it or says why.
	if err := c.AwaitLocal(ctx); err == nil || ctx.Err() != nil {
		return err
	}
	_, err = s.loadAs(ctx, ref, remote)
	return err
}

// downloaded starts the scrub of a store whose first commit came before its SSTs did. Anyone may call it.
func (s *store) downloaded() {
	if s.scrubber.Active() {
		s.worker.Wake()
	}
}
