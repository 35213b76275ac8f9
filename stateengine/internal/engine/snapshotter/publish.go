package snapshotter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/workdir"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/vfs"
)

// errExpired means that retention has overtaken a slow snapshot.
var errExpired = errors.New("its version is no longer retained")

// Pending reports whether a snapshot waits, or may wait again once the try under way has failed.
func (s *Snapshotter) Pending() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiting != nil || s.publishing
}

// Err returns the failure of the last try, at a capture or at publishing it.
func (s *Snapshotter) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// TakeCaptureErr returns, once, the local fault that kept a snapshot from being taken.
func (s *Snapshotter) TakeCaptureErr() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.captureErr
	s.captureErr = nil
	return err
}

// Publish publishes the snapshot that waits, if any. After an error it waits
// again, if another try could help.
func (s *Snapshotter) Publish(ctx context.Context) error {
	s.mu.Lock()
	p := s.waiting
	s.waiting, s.publishing = nil, p != nil
	s.mu.Unlock()
	if p == nil {
		return nil
	}
	began := time.Now()
	switch err := s.try(ctx, p); {
	case err == nil:
		s.env.Counters.Snapshots.Add(began)
	case errors.Is(err, vfs.ErrExist):
		// The version has its snapshot, whoever wrote it. Its SSTs may not be
		// these, so the next one reuses none of them.
	default:
		return s.failed(p, err)
	}
	s.published(p)
	return nil
}

func (s *Snapshotter) try(ctx context.Context, p *pending) error {
	if p.capture == nil {
		if err := s.loadAndCapture(ctx, p); err != nil {
			return err
		}
	}
	err := p.capture.publish(ctx, p, s.publisher(p.ref))
	if errors.Is(err, vfs.ErrLimit) { // no retry would make it smaller
		return &snapshot.LocalError{Cause: err}
	}
	return err
}

func (s *Snapshotter) loadAndCapture(ctx context.Context, p *pending) error {
	c, err := p.load(ctx, p.ref)
	err = s.env.OrFenced(ctx, p.epoch, err)
	if errors.Is(err, vfs.ErrChanged) {
		return fmt.Errorf("%w: %s", errExpired, err.Error())
	} else if err != nil {
		return err
	}
	defer c.Close()
	p.source, p.rows = c, c.Rows
	var captureErr error
	c.Table.Cut(func() { p.capture, captureErr = s.capture(c) })
	flushErr := c.Table.Flush()
	if err := cmp.Or(flushErr, captureErr); err != nil {
		return &snapshot.LocalError{Cause: err}
	}
	return nil
}

func (s *Snapshotter) publisher(ref layout.Ref) *snapshot.Publisher {
	return &snapshot.Publisher{
		FS: s.env.Files.Checked, SSTFS: s.env.Files.Checked, Dir: s.dir, File: layout.FileOf(ref, s.kind),
		Transfers: snapshot.Transfers,
		Uploaded: func(sst snapshot.SST) {
			s.env.Counters.SSTsUploaded.Add(1)
			s.env.Counters.BytesWritten.Add(sst.Size)
		},
	}
}

func (p *pending) meta() snapshot.Meta {
	ref := p.ref
	return snapshot.Meta{
		Identity: &snapshot.Identity{Store: ref.Store.String(), Version: ref.Version, ID: ref.ID, Digest: ref.Digest, RowChecksums: ref.RowChecksums},
		Rows:     p.rows, Families: ref.Families, MaxFamilyID: ref.MaxFamilyID,
	}
}

func (s *Snapshotter) published(p *pending) {
	p.discard()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lineage.AddSnapshot(layout.FileOf(p.ref, s.kind))
	s.backlog.published(p, s.lineage.Now().Has(p.ref))
	s.err, s.publishing = nil, false
	if p.ref.Version >= s.last {
		s.captureErr = nil
	}
}

func (s *Snapshotter) failed(p *pending, cause error) error {
	fault, isLocal := errors.AsType[*snapshot.LocalError](cause)
	if isLocal {
		if fault.DamagedSST { // the working copy reads the same file
			_ = p.source.Table.Fail(workdir.Opaque(fault.Cause))
		}
		retireUnlessShort(p.source, fault)
	}
	err := s.failure(p, cause)
	s.env.MaintenanceFailed(s.dir, err)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.err, s.publishing = err, false
	s.forced = s.forced || isLocal
	hopeless := isLocal || errors.Is(cause, errExpired) || errors.Is(cause, fence.ErrFenced)
	if hopeless || s.waiting != nil {
		p.discard()
	} else {
		s.waiting = p
		s.dropAbandoned()
	}
	return err
}

func (s *Snapshotter) failure(p *pending, cause error) error {
	return fmt.Errorf("snapshot of version %d of %s: %w", p.ref.Version, s.dir, cause)
}
