// Package working has the working copy of a store, which is its rows on this
// machine at one version, and the memory budget that working copies share.
//
// Package load builds a Copy, package transaction reads and changes it, and package
// snapshotter captures it. It makes no request, though its base may.
package working

import (
	"sync"
	"sync/atomic"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/local/remote"
	"github.com/holdfast/holdfast/stateengine/internal/local/table"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
)

// A Copy is a store's rows on this machine.
type Copy struct {
	// These never change. Base is what lies under the table's write buffer, and is
	// only for capturing a snapshot and for saying that a load has ended.
	Table  *table.Table
	Base   kv.Base
	Budget *Budget

	// Ref and Rows are the committed version. They belong to whoever owns the store.
	Ref  layout.Ref
	Rows int64 // or table.Uncounted

	// LastZip belongs to the load, and then to whoever is publishing a snapshot.
	LastZip Zip

	// Mutex is held during each call on the open transaction or view, and guards Writer.
	sync.Mutex
	Writer Spooler // the open transaction, or nil

	retired atomic.Bool
	remote  *remote.Base // Base, if that began in the storage
}

// A Zip is the snapshot that an open RocksDB was restored from or last published,
// whose SSTs the next may reuse.
//
// RocksDB repeats file numbers after a reload, and never while it is open. So this
// lives and dies with its Copy, and within that life a local name identifies an upload.
type Zip struct {
	File layout.File
	SSTs []snapshot.SST
}

// A Spooler is a transaction, whose changelog is encoded from the write buffer.
type Spooler interface {
	// Spool saves the changes so far, before they leave the buffer. The Copy is locked.
	Spool()
}

// NewCopy returns a copy over base, which it will close. base has so many rows, or table.Uncounted.
func NewCopy(base kv.Base, rows int64, hasFamilies bool, budget *Budget) *Copy {
	c := &Copy{Table: table.New(base, rows, hasFamilies, &budget.meter), Base: base, Budget: budget}
	c.remote, _ = base.(*remote.Base)
	budget.join(c)
	return c
}

// Usable reports whether the next transaction may begin on c.
func (c *Copy) Usable() bool {
	neverLocal := c.remote != nil && c.remote.Failed()
	return c.Table.Err() == nil && !c.retired.Load() && !neverLocal
}

// Retire has the store loaded again after its open transaction. It is for a copy
// whose rows are right, but which can give no snapshot.
func (c *Copy) Retire() { c.retired.Store(true) }

// spill moves every buffered change into the base. A failure is the table's,
// and is reported by its next use.
func (c *Copy) spill() {
	c.Lock()
	if c.Writer != nil {
		c.Writer.Spool()
	}
	c.Table.Claim(c.Table.End())
	c.Unlock()
	_ = c.Table.Flush()
}

// Close frees the rows. A second Close does nothing.
func (c *Copy) Close() {
	c.Budget.leave(c)
	c.Table.Close()
}
