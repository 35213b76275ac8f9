// Package snapshotter decides when one store needs a snapshot, takes it, and sees
// it published. No commit waits for any of that, unless it asks to.
//
//	Take      asks the working copy to stop its next flush at this version
//	Flush     captures the base there: a RocksDB checkpoint, or frozen rows
//	Publish   stores the newest capture; an older one that still waits is dropped
//
// A Snapshotter starts no goroutine: package maintenance calls Flush and Publish,
// and keeps two calls of Publish from overlapping. All else is for whoever owns the
// store, unless it says otherwise. The mutex guards what is due and what waits, and
// is never held over a flush or a request.
package snapshotter

import (
	"context"
	"errors"
	"sync"
	"syscall"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/lineage"
	"github.com/holdfast/holdfast/stateengine/internal/engine/scrub"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/vfs"
)

// A Snapshotter takes the snapshots of one store.
type Snapshotter struct {
	env      *env.Env
	dir      string
	kind     layout.Kind
	lineage  *lineage.Lineage
	scrubber *scrub.Scrubber
	onReady  func()

	mu         sync.Mutex
	last       int64 // the version of the last one taken, published or not
	forced     bool  // one is due, whatever last says
	nameIsFree bool  // no snapshot of the loaded version exists or is coming
	overdue    bool  // the load found one long overdue

	source     *working.Copy // of the last Take, while it is loaded
	taking     *pending      // is captured in the source's next flush
	waiting    *pending      // is published next
	publishing bool

	err        error // of the last try
	captureErr error // until it is reported, or a later snapshot is published

	backlog backlog
}

// New returns the snapshotter of the store in dir, whose snapshots are of one kind.
// onReady hears that there is something to publish.
func New(e *env.Env, dir string, kind layout.Kind, l *lineage.Lineage, s *scrub.Scrubber, onReady func()) *Snapshotter {
	return &Snapshotter{env: e, dir: dir, kind: kind, lineage: l, scrubber: s, onReady: onReady}
}

// A pending snapshot is one that has been asked for, and is not published.
type pending struct {
	ref   layout.Ref
	rows  int64
	epoch fence.Epoch // in which the version was made
	mark  backlogMark
	size  int64 // of its rows as they are stored, once it is published

	source  *working.Copy // which may be closed by now
	capture capture       // nil until it is made
	// load makes the source, for a store that is not loaded.
	load func(context.Context, layout.Ref) (*working.Copy, error)
}

func (p *pending) discard() {
	if p != nil && p.capture != nil {
		p.capture.discard()
	}
}

// Take has the copy's present version captured in its next flush, whoever makes that.
func (s *Snapshotter) Take(c *working.Copy) {
	p := &pending{ref: c.Ref, rows: c.Rows, epoch: s.env.Epoch(), source: c}
	s.mu.Lock()
	s.last, s.forced, s.nameIsFree = p.ref.Version, false, false
	s.source, s.taking, p.mark = c, p, s.backlog.take()
	s.mu.Unlock()
	c.Table.Cut(func() { s.captureAtCut(p) })
}

func (s *Snapshotter) captureAtCut(p *pending) {
	var err error
	if p.capture, err = s.capture(p.source); err != nil {
		retireUnlessShort(p.source, err)
		s.captureFailed(p, err)
		return
	}
	s.mu.Lock()
	if s.taking == p {
		s.taking = nil
	}
	s.offer(p)
	s.mu.Unlock()
	s.onReady()
}

// Flush makes the capture that Take has asked for, if any. Anyone may call it. A
// copy that fails here is loaded again by its next transaction. It does nothing
// for one that is not downloaded yet.
func (s *Snapshotter) Flush() {
	s.mu.Lock()
	source := s.source
	s.mu.Unlock()
	if source == nil || !source.IsLocal() {
		return
	}
	err := source.Table.Flush()
	s.mu.Lock()
	p := s.taking
	lost := err != nil && p != nil && p.source == source
	if lost {
		s.taking = nil // so that only one caller reports it
	}
	s.mu.Unlock()
	if lost {
		s.captureFailed(p, err)
	}
}

// captureFailed records that a local fault has cost a snapshot.
func (s *Snapshotter) captureFailed(p *pending, cause error) {
	err := s.failure(p, &snapshot.LocalError{Cause: cause})
	s.mu.Lock()
	s.err, s.captureErr, s.forced = err, err, true
	if s.taking == p {
		s.taking = nil
	}
	s.mu.Unlock()
	s.env.MaintenanceFailed(s.dir, err)
}

// retireUnlessShort has the store loaded again after a local fault, unless a new
// copy would fare no better. RocksDB never reads its MANIFEST back, so it would go
// on for ever with a damaged one.
func retireUnlessShort(c *working.Copy, fault error) {
	for _, shortage := range []error{vfs.ErrLimit, syscall.ENOSPC, syscall.EDQUOT, syscall.EMFILE, syscall.ENFILE} {
		if errors.Is(fault, shortage) {
			return
		}
	}
	c.Retire()
}

// offer makes p the snapshot to publish next, in place of any other. The caller holds mu.
func (s *Snapshotter) offer(p *pending) {
	s.waiting.discard()
	s.waiting = p
}

// dropAbandoned discards a snapshot from a history that the store has left. The caller holds mu.
func (s *Snapshotter) dropAbandoned() {
	if s.waiting == nil {
		return
	}
	// A packed store that was never loaded has no lineage, and only its backlog follows it.
	ofUnloaded := s.waiting.load != nil && history.IsPacked(s.backlog.at) && s.waiting.mark.generation == s.backlog.generation
	if !ofUnloaded && !s.lineage.Now().Has(s.waiting.ref) {
		s.offer(nil)
	}
}

// Unloaded forgets the working copy. What has been captured of it still waits.
func (s *Snapshotter) Unloaded() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.source, s.taking, s.nameIsFree = nil, nil, false
}

// Close discards the snapshot that waits.
func (s *Snapshotter) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.offer(nil)
}
