// Package transaction reads and changes a working copy: column families, row
// checksums, scans, rollback, and the changelog that the changes make.
//
// It never reaches the storage, and knows nothing of stores. Whoever began a
// transaction seals it, publishes its [Changelog] and moves the copy on.
//
// The copy's mutex guards all that is here. Each call holds it, and frees memory
// afterwards if the budget is exceeded.
package transaction

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/table"
	"github.com/holdfast/holdfast/vfs"
)

// Package stateengine documents these.
var (
	ErrDone     = errors.New("the transaction has ended")
	ErrNoFamily = errors.New("no such column family")
)

// A Txn is a transaction, or a view, which is a transaction that only reads.
type Txn struct {
	env  *env.Env
	copy *working.Copy
	ref  layout.Ref // with the transaction's changes to the families

	ended   error // why every call fails now, or nil
	scans   map[*scan]struct{}
	reads   int    // of rows with checksums
	keyRoom []byte // scratch space for a key with its family's prefix

	cancel context.CancelFunc // ends a view's reads of the storage

	// A view uses none of these.
	limits          *limit.Set
	changes         int64
	firstChange     table.Mark // zero until there is one
	unlogged        table.Mark // the first change that is not in the changelog, or zero
	changelog       Changelog
	inspector       Inspector // or nil
	familiesChanged bool
	valueRoom       []byte // scratch space for a value with its checksum
}

// An Inspector sees a transaction's changes, one at a time, as the program made
// them. It must not keep their bytes, or call the transaction.
type Inspector interface {
	Inspect(family string, change changelog.Record)
}

// Begin starts a transaction on a copy that has none open. header is its changelog's.
func Begin(e *env.Env, c *working.Copy, header changelog.Header) *Txn {
	t := &Txn{env: e, copy: c, ref: layout.CloneRef(c.Ref), limits: limit.Of(e.Files.Bare)}
	t.changelog.header, t.changelog.rowSums = header, t.ref.RowChecksums
	c.Lock()
	defer c.Unlock()
	c.Writer = t
	return t
}

// BeginView starts a view. CloseView will call cancel, and close the copy.
func BeginView(e *env.Env, c *working.Copy, cancel context.CancelFunc) *Txn {
	return &Txn{env: e, copy: c, ref: c.Ref, cancel: cancel}
}

// CloseView frees a view. A second call does nothing.
func (t *Txn) CloseView() {
	t.cancel()
	t.copy.Lock()
	t.end(fmt.Errorf("the view is closed: %w", vfs.ErrClosed))
	t.copy.Unlock()
	t.copy.Close()
}

// ViewRef returns a view's version.
func (t *Txn) ViewRef() layout.Ref { return layout.CloneRef(t.ref) }

// Table returns the table under the transaction, for tests.
func (t *Txn) Table() *table.Table { return t.copy.Table }

// Watch shows every later change to an inspector.
func (t *Txn) Watch(inspector Inspector) {
	t.copy.Lock()
	defer t.copy.Unlock()
	t.inspector = inspector
}

// enter locks the copy for a call on a family, which is nil for a call on the
// transaction itself. If it succeeds, call leave.
func (t *Txn) enter(f *Family) error {
	t.copy.Lock()
	err := t.ended
	if err == nil && f != nil && f.wasDropped() {
		err = t.noFamily(f.name)
	}
	if err != nil {
		t.copy.Unlock()
	}
	return err
}

func (t *Txn) leave() {
	t.copy.Unlock()
	t.copy.Budget.Enforce(t.env.Life)
}

// end makes every handle stale, and frees the cursors of unfinished scans.
func (t *Txn) end(reason error) {
	for sc := range t.scans {
		sc.cursor.Close()
	}
	t.ended, t.scans, t.copy.Writer = reason, nil, nil
}

// Count returns the number of rows in all the families.
func (t *Txn) Count() (int64, error) {
	if err := t.enter(nil); err != nil {
		return 0, err
	}
	defer t.leave()
	if !t.env.TrackRows {
		return 0, fmt.Errorf("%w: counting rows needs Options.TrackRows", vfs.ErrUnsupported)
	}
	return t.copy.Table.Rows()
}

// Spool implements working.Spooler. A failure is the table's, and so the commit's.
func (t *Txn) Spool() {
	if t.unlogged == 0 {
		return
	}
	changes, err := t.copy.Table.Changes(t.unlogged)
	t.unlogged = 0
	if err == nil {
		err = t.changelog.spool(changes, t.env.WorkDir)
	}
	if err != nil {
		_ = t.copy.Table.Fail(fmt.Errorf("%s: spill the transaction to the work folder: %w", t.ref.Store, err))
	}
}

// Discard ends the transaction and undoes its changes, unless it has ended
// already. Later calls fail with reason.
func (t *Txn) Discard(reason error) (wasOpen bool) {
	t.copy.Lock()
	defer t.copy.Unlock()
	if t.ended != nil {
		return false
	}
	t.end(reason)
	t.rollBack()
	return true
}

// Sealed is what a transaction leaves to be committed.
type Sealed struct {
	From            layout.Ref // the version that it began on, with the new families
	Rows            int64      // after the changes, or table.Uncounted
	RowsChanged     bool
	FamiliesChanged bool
	Changelog       *Changelog
}

// Seal ends the transaction, and leaves its changes in the copy. If it was open,
// the caller must now publish the changelog or, after any error, call RollBack.
func (t *Txn) Seal() (_ Sealed, wasOpen bool, err error) {
	if err := t.enter(nil); err != nil {
		return Sealed{}, false, err
	}
	defer t.copy.Unlock()
	t.end(ErrDone)
	sealed := Sealed{From: t.ref, RowsChanged: t.firstChange != 0, FamiliesChanged: t.familiesChanged, Changelog: &t.changelog}
	sealed.Rows, err = t.copy.Table.Rows()
	if err == nil && t.unlogged != 0 {
		// The changelog holds on to these, so a spill may take the table from here on.
		t.changelog.tail, err = t.copy.Table.Changes(t.unlogged)
	}
	return sealed, true, err
}

// RollBack undoes the changes of a sealed transaction.
func (t *Txn) RollBack() {
	t.copy.Lock()
	defer t.copy.Unlock()
	t.rollBack()
}

func (t *Txn) rollBack() {
	t.changelog.discard()
	if t.firstChange != 0 {
		t.copy.Table.Rollback(t.firstChange, t.copy.Rows)
	}
}
