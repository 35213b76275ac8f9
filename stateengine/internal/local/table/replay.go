package table

import (
	"bytes"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
)

// Replay is Apply for a record of a changelog, which may delete a range. That becomes
// a delete of each row that is there. makeRoom is called after every change, and may flush.
func (t *Table) Replay(r changelog.Record, makeRoom func()) error {
	if r.Op != changelog.DeleteRange {
		_, err := t.Apply(r)
		makeRoom()
		return err
	}
	if bytes.Compare(r.Key, r.Value) >= 0 {
		return nil
	}
	rows := t.Scan(r.Key, r.Value)
	defer rows.Close()
	for rows.Next() {
		if err := t.Replay(changelog.Record{Op: changelog.Delete, Key: rows.Record().Key}, makeRoom); err != nil {
			return err
		}
	}
	return rows.Err()
}

// ReplayBatch is Replay for each of some records, at far less cost. makeRoom waits
// for the last of a run of changes, so they must be few enough to overstep the budget by.
func (t *Table) ReplayBatch(records []changelog.Record, makeRoom func()) error {
	for {
		n, err := t.applyUpToRange(records)
		makeRoom()
		if err != nil || n == len(records) {
			return err
		}
		if err := t.Replay(records[n], makeRoom); err != nil {
			return err
		}
		records = records[n+1:]
	}
}

// applyUpToRange applies the records before the first range delete, and returns how many.
func (t *Table) applyUpToRange(records []changelog.Record) (n int, err error) {
	t.mu.Lock()
	defer t.unlock()
	if t.err != nil {
		return 0, t.err
	}
	for ; n < len(records) && records[n].Op != changelog.DeleteRange; n++ {
		t.buffer.Append(records[n], false)
	}
	return n, nil
}
