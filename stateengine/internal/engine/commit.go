package engine

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/transaction"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// A Txn is a transaction, with the store that it owns until Commit or Abort.
type Txn struct {
	*transaction.Txn
	store *store
}

// Begin starts a transaction.
func (db *DB) Begin(ctx context.Context, from layout.Ref) (Txn, error) {
	s, err := db.acquire(ctx, from)
	if err != nil {
		return Txn{}, err
	}
	s.used = true
	return s.begin(ctx, from)
}

// begin hands the ownership of the store to a new transaction, or releases it.
func (s *store) begin(ctx context.Context, from layout.Ref) (Txn, error) {
	e := s.db.env
	c, err := s.load(ctx, from)
	if err != nil {
		if epoch := e.Epoch(); epoch > 0 {
			err = e.OrFenced(ctx, epoch, err)
		}
		s.release()
		return Txn{}, err
	}
	s.maintainAtBegin(ctx, c)
	t := Txn{transaction.Begin(e, c, s.lineage.Now().Header(c.Ref)), s}
	s.open.Store(t.Txn)
	if e.Life.Err() != nil { // Close may have looked for transactions already
		t.abort(env.ErrClosed)
		return Txn{}, env.ErrClosed
	}
	return t, nil
}

// maintainAtBegin replaces a snapshot that the load found damaged, or that only the
// other engine can use, and waits for maintenance that is overdue.
func (s *store) maintainAtBegin(ctx context.Context, c *working.Copy) {
	due, overdue := s.snapshots.DueAtBegin()
	if s.db.env.Files.Bare.Capabilities().ReadOnly {
		return
	}
	if overdue { // CatchUp's minute is for the upload, and may not do for a download too
		_ = c.AwaitLocal(ctx)
	}
	if due {
		s.worker.Snapshot(c)
	}
	if s.worker.RetentionIsOverdue() || overdue {
		s.worker.CatchUp(ctx)
	}
}

// Abort discards the changes and frees the store, unless the transaction has ended.
func (t Txn) Abort() { t.abort(transaction.ErrDone) }

func (t Txn) abort(reason error) {
	if wasOpen := t.Discard(reason); wasOpen {
		t.store.release()
	}
}

// Commit seals the transaction, publishes its changelog, and moves the store on.
func (t Txn) Commit(ctx context.Context) (layout.Ref, error) {
	began, s := time.Now(), t.store
	sealed, wasOpen, err := t.Seal()
	if !wasOpen {
		return layout.Ref{}, err
	}
	defer s.release()
	ctx, cancel := s.db.env.Bind(ctx)
	defer cancel()

	next := nextAttempt(sealed.From)
	if isFormatV1(sealed.From) {
		err = fmt.Errorf("%w: a checkpoint in Spark's format v1 can be read, and not extended", vfs.ErrUnsupported)
	}
	if err == nil {
		next.Digest, err = s.publish(ctx, next, sealed.Changelog)
	}
	if err != nil {
		t.RollBack()
		return layout.Ref{}, fmt.Errorf("commit version %d of %s: %w", next.Version, s.dir, err)
	}

	// Spark finds families only in snapshots, and could not load this version without one.
	needsSnapshot := sealed.FamiliesChanged || needsFirstSnapshot(sealed.From)
	if err := s.advance(ctx, next, sealed.Rows, needsSnapshot); err != nil {
		return layout.Ref{}, fmt.Errorf("commit version %d of %s: publish the snapshot that it needs: %w", next.Version, s.dir, err)
	}
	s.countCommit(began, sealed.Changelog)
	return layout.CloneRef(next), nil
}

// publish stores the changelog of a version, once there are descriptors for that.
func (s *store) publish(ctx context.Context, ref layout.Ref, log *transaction.Changelog) (digest string, err error) {
	err = s.db.turns.DoWithin(ctx, func(ctx context.Context) error {
		w, err := s.db.env.Files.Checked.Create(ctx, layout.FileOf(ref, layout.Changelog).In(s.dir), nil)
		if err != nil {
			return err
		}
		defer w.Close()
		if digest, err = log.Encode(w); err != nil {
			return err
		}
		return stored.Published(w.Commit(ctx))
	})
	return digest, err
}

// advance moves the working copy to a version whose changelog is stored, and takes
// its snapshot if one is due. With needsSnapshot it returns once that is published.
func (s *store) advance(ctx context.Context, ref layout.Ref, rows int64, needsSnapshot bool) error {
	c := s.copy.Load()
	c.Ref, c.Rows = ref, rows
	s.rows.Store(rows)
	s.extend(ref, s.used || needsSnapshot)
	switch due, overdue := s.snapshots.Committed(ref.Version); {
	case needsSnapshot:
		return s.worker.SnapshotNow(ctx, c)
	case overdue:
		s.worker.Snapshot(c)
		s.awaitSnapshot(ctx, c)
	case due:
		s.worker.Snapshot(c)
	}
	return nil
}

// awaitSnapshot waits for one that is overdue. c is nil unless the store is loaded.
func (s *store) awaitSnapshot(ctx context.Context, c *working.Copy) {
	if c != nil { // CatchUp's minute is for the upload, and may not do for a download too
		_ = c.AwaitLocal(ctx)
	}
	s.worker.CatchUp(ctx)
}

// extend notes a commit, loaded or not. The first one starts the scrub.
func (s *store) extend(ref layout.Ref, changed bool) {
	s.lineage.Extend(ref, changed)
	if first := s.scrubber.Committed(); first && s.scrubber.HasZip() {
		s.worker.Wake()
	}
}

func (s *store) countCommit(began time.Time, log *transaction.Changelog) {
	s.db.env.Counters.Commits.Add(began)
	s.db.env.Counters.BytesWritten.Add(log.Size())
}

// nextAttempt names a new attempt at the next version.
func nextAttempt(r layout.Ref) layout.Ref {
	r.Version, r.ID, r.Digest, r.Empty = r.Version+1, uuid.NewString(), "", false
	return layout.CloneRef(r)
}

func isFormatV1(r layout.Ref) bool { return !layout.IsEmpty(r) && r.ID == "" }

// needsFirstSnapshot reports whether the successor is a first version that Spark
// can load only from a snapshot.
func needsFirstSnapshot(r layout.Ref) bool {
	return layout.IsEmpty(r) && (r.Version > 0 || len(r.Families) > 0)
}
