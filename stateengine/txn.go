package stateengine

import (
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/engine"
)

// A Txn changes one store, from one version to the next. It has the methods of
// the store's default [Family], and reads see its own writes.
//
// Only Begin and Commit take a context. The other calls reach the storage only
// while a store is not downloaded yet; see [DB.Begin]. A Txn is safe for
// concurrent use, one call at a time taking effect.
// Once it has ended, it and its families give [ErrDone] and change nothing.
type Txn struct {
	Family
	txn engine.Txn
}

// Commit publishes the changes as the next version, and ends the transaction.
//
// After a nil return the version survives a crash, and the Ref loads it. After
// an error there is no Ref, so the attempt never counts, whatever reached the
// storage: begin again from the same version. Retention removes what it left.
func (t *Txn) Commit(ctx context.Context) (Ref, error) { return t.txn.Commit(ctx) }

// Abort discards the changes and frees the store. It does nothing once Commit
// has been called, so it is safe to defer.
func (t *Txn) Abort() { t.txn.Abort() }

// Count returns the number of rows in all the store's families, with the
// transaction's changes. It needs [Options].TrackRows.
func (t *Txn) Count() (int64, error) { return t.txn.Count() }

// OpenFamily returns a column family, or [ErrNoFamily].
func (t *Txn) OpenFamily(name string) (*Family, error) { return newFamily(t.txn.OpenFamily(name)) }

// CreateFamily adds a column family, or fails with vfs.ErrExist. The store must
// have been created with [Format].Families. In a checkpoint, declare the family
// in its Store instead: a batch refuses any other.
//
// Spark finds families only in snapshots, so a commit that creates or drops one
// publishes a snapshot before it returns.
func (t *Txn) CreateFamily(name string) (*Family, error) { return newFamily(t.txn.CreateFamily(name)) }

// DropFamily deletes a column family and its rows. Its id is never used again.
func (t *Txn) DropFamily(name string) error { return t.txn.DropFamily(name) }

// Families returns the names of the store's column families, sorted. The default
// one is named "default".
func (t *Txn) Families() []string { return t.txn.FamilyNames() }
