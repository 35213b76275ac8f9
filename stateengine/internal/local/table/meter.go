package table

import "sync/atomic"

// A Meter adds up the memory of every table under one budget.
type Meter struct {
	// Used is what the tables hold, and Allowed what they may.
	Used, Allowed atomic.Int64

	filters atomic.Int64 // a part of Used, which neither a flush nor an eviction frees
}

func (m *Meter) hasRoomForFilter() bool { return m.filters.Load()+filterBytes <= m.Allowed.Load()/4 }

// FiltersCrowd reports whether filters have too large a share, now that less is allowed.
func (m *Meter) FiltersCrowd() bool { return m.filters.Load() > m.Allowed.Load()/2 }

// meterSlack is the share by which a table may overstate its memory. Without it
// each write would change the meter, and cores would fight over its cache line.
const meterSlack = 256

// Bytes returns the table's part of the meter. It waits for no lock.
func (t *Table) Bytes() int64 { return t.metered.Load() }

// unlock releases mu, with the meter up to date.
func (t *Table) unlock() {
	if t.buffer != nil {
		now := t.buffer.Bytes() + t.known.bytes + t.filter.bytes
		if slack, metered := now/meterSlack, t.metered.Load(); now > metered || now+2*slack < metered {
			t.meter.Used.Add(now + slack - metered)
			t.metered.Store(now + slack)
		}
	}
	t.mu.Unlock()
}
