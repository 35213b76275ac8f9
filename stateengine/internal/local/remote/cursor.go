package remote

import (
	"bytes"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
)

// Scan implements kv.Base.
func (b *Base) Scan(lower, upper []byte) kv.Cursor {
	b.mu.Lock()
	defer b.mu.Unlock()
	if db := b.local.Load(); db != nil {
		return (*db).Scan(lower, upper)
	}
	c := &cursor{base: b, rows: b.stored.Scan(lower, upper), resume: bytes.Clone(lower), upper: bytes.Clone(upper)}
	b.cursors[c] = struct{}{}
	return c
}

// A cursor is one that was opened before the switch.
type cursor struct {
	base          *Base
	rows          kv.Cursor
	resume, upper []byte // the range that is left
	err           error

	frozen kv.Frozen // RocksDB as of the switch, which sets this under the base's mutex
	moved  bool      // rows is on frozen
}

// freezeFor gives each cursor the rows of db as they are now or, after a failure, none of them.
func freezeFor(cursors map[*cursor]struct{}, db kv.Base) error {
	for c := range cursors {
		frozen, err := db.Freeze()
		if err != nil {
			for c := range cursors {
				c.releaseFrozen()
			}
			return err
		}
		c.frozen = frozen
	}
	return nil
}

func (c *cursor) releaseFrozen() {
	if c.frozen != nil {
		c.frozen.Close()
		c.frozen = nil
	}
}

func (c *cursor) Next() (more bool) {
	if c.err != nil {
		return false
	} else if c.moved {
		return c.rows.Next()
	}
	c.moved, c.err = c.base.readStored(func() error {
		more = c.rows.Next()
		return c.rows.Err()
	})
	if c.moved {
		c.rows.Close()
		c.rows = c.frozen.Scan(c.resume, c.upper)
		return c.rows.Next()
	}
	if more {
		c.resume = append(append(c.resume[:0], c.rows.Record().Key...), 0) // the lowest key above it
	}
	return more
}

func (c *cursor) Record() changelog.Record { return c.rows.Record() }

func (c *cursor) Err() error {
	if c.moved {
		return c.rows.Err()
	}
	return c.err
}

func (c *cursor) Close() {
	c.rows.Close()
	c.base.mu.Lock()
	defer c.base.mu.Unlock()
	delete(c.base.cursors, c)
	c.releaseFrozen()
}
