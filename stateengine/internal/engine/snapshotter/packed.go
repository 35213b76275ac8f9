package snapshotter

import (
	"context"
	"errors"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/vfs"
)

// A Step is one store's move in a batch of the packed layout.
type Step struct {
	From, To layout.Ref
	// Recorded is the backlog that From's commit has. It is used if this process knows no better.
	Recorded    pack.Backlog
	LoggedBytes int64
	Loaded      bool
}

// Packed is [Snapshotter.Committed] for the packed layout. It returns how urgent a
// snapshot is, and the backlog that the decision went by.
func (s *Snapshotter) Packed(step Step, costs Costs) (Urgency, pack.Backlog) {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.backlog
	if b.at != lineage.AttemptOf(step.From) {
		b.restart(step.From, step.Recorded)
		s.last = b.snapshot
	}
	b.at, b.logged = lineage.AttemptOf(step.To), b.logged+step.LoggedBytes
	s.nameIsFree, s.overdue = false, false // no Begin takes a snapshot: the next commit decides

	backlog, hasTried := s.sinceLastTry()
	urgency := costs.Urgency(backlog, step.To.Version, step.Loaded)
	if hasTried {
		urgency = min(urgency, Due)
	}
	if s.forced && step.Loaded {
		urgency = max(urgency, Due)
	}
	return urgency, backlog
}

// sinceLastTry counts from a snapshot that is on its way, or that has failed, as if it were there. The caller holds mu.
func (s *Snapshotter) sinceLastTry() (backlog pack.Backlog, hasTried bool) {
	b := &s.backlog
	backlog, hasTried = b.now(), s.last > b.snapshot
	if hasTried {
		backlog.Snapshot, backlog.LoggedBytes = s.last, b.logged-b.atTake
	}
	return backlog, hasTried
}

// DueAtClose is [Costs.IsDueAtClose] for the loaded version.
func (s *Snapshotter) DueAtClose(ref layout.Ref, costs Costs) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	backlog, _ := s.sinceLastTry()
	return s.backlog.at == lineage.AttemptOf(ref) && costs.IsDueAtClose(backlog)
}

var errTooLarge = errors.New("the snapshot does not fit in a commit")

// cappedBuffer fails the write that would take it past its limit.
type cappedBuffer struct {
	data  []byte
	limit int64
}

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if int64(len(b.data)+len(p)) > b.limit {
		return 0, errTooLarge
	}
	b.data = append(b.data, p...)
	return len(p), nil
}

// Inline returns the rows of c as a snapshot of ref, for a part of that version's commit.
// It returns nil if they take more than limit bytes, and the store counts as large from then on.
func (s *Snapshotter) Inline(c *working.Copy, ref layout.Ref, limitBytes int64) ([]byte, error) {
	rows := c.Table.Scan(nil, nil)
	defer rows.Close()
	out := &cappedBuffer{limit: limitBytes}
	_, err := snapshot.WriteHfsnap(out, (&pending{ref: ref}).meta(), rows, limit.Of(s.env.Files.Bare))

	s.mu.Lock()
	defer s.mu.Unlock()
	b := &s.backlog
	if errors.Is(err, errTooLarge) || errors.Is(err, vfs.ErrLimit) {
		b.snapshotBytes = max(b.snapshotBytes, limitBytes+1)
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	s.last, s.forced = ref.Version, false
	b.snapshot, b.snapshotBytes, b.atSnapshot, b.newestInline = ref.Version, int64(len(out.data)), b.logged, ref.Version
	s.lineage.AddSnapshot(layout.FileOf(ref, layout.Hfsnap))
	return out.data, nil
}

// GiveUp reports a snapshot that could not be taken. The next is due a period later.
func (s *Snapshotter) GiveUp(ref layout.Ref, cause error) {
	s.mu.Lock()
	s.last, s.forced = ref.Version, false
	s.backlog.take()
	s.mu.Unlock()
	s.env.MaintenanceFailed(s.dir, s.failure(&pending{ref: ref}, cause))
}

// Settle has the next Flush move a copy's changes into its base, as a snapshot file would.
func (s *Snapshotter) Settle(c *working.Copy) {
	s.mu.Lock()
	s.source = c
	s.mu.Unlock()
	c.Table.Claim(c.Table.End())
}

// TakeFromStorage is Take for a store that is not loaded. Publish makes the snapshot
// from a copy of its own, so that no commit waits for a load.
func (s *Snapshotter) TakeFromStorage(ref layout.Ref, load func(context.Context, layout.Ref) (*working.Copy, error)) {
	s.mu.Lock()
	s.last, s.forced = ref.Version, false
	s.offer(&pending{ref: layout.CloneRef(ref), epoch: s.env.Epoch(), mark: s.backlog.take(), load: load})
	s.mu.Unlock()
	s.onReady()
}
