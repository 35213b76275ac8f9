package snapshotter

import (
	"cmp"

	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
)

// In the packed layout a snapshot is due when a load would spend more on replay than the
// snapshot costs. Both are reckoned in bytes, and a request counts as requestCost. A replay
// reads the store's own changes, and bears its share of each commit, touched or not:
//
//	stores   of        a batch changes   a snapshot is due every   and is
//	4        50 KB     50 KB             10 batches                a part of the commit
//	200      50 KB     50 KB             about 90                  a part of the commit
//	4        1 GB      50 KB             about 90                  a file
//	200      1 GB      50 KB             4,000                     a file
//	4        1 GB      10 MB             10                        a file
const (
	requestCost = 256 << 10
	// inlineCost is for the scan, and for what even a snapshot of no rows has.
	inlineCost = 64 << 10
	// loadCost is added for a small store that is not loaded.
	loadCost = 4 * requestCost
	// fileCost is for the requests that publish a snapshot, and later delete it.
	fileCost = 32 * requestCost
	// bulkLoad is so many changes that they wait for no period.
	bulkLoad = 8 * fileCost

	// longestPeriod is the age at which a snapshot is due at any cost, and MostReplayed that
	// at which it no longer waits its turn. So a load reads no more commits than that.
	longestPeriod = 4000
	MostReplayed  = 4096
)

// Costs is what the rule needs beside a store's backlog.
type Costs struct {
	Stores      int64 // that share each commit
	CommitBytes int64 // the changes in a commit, on average
	InlineLimit int64
	// Period is the fewest versions between two snapshots. Unless ByCost is set it is also the most.
	Period int64
	ByCost bool
	// WholeFiles says that a snapshot file shares nothing with the one before.
	WholeFiles bool
}

// An Urgency says whether a snapshot is due.
type Urgency int

// The urgencies.
const (
	NotDue Urgency = iota
	Due
	// Overdue is worth a wait, in a process that has not tried yet.
	Overdue
	// Last waits for no room in a commit. A load would read [MostReplayed] commits, or a period that is set has passed twice.
	Last
)

// IsSmall reports whether a store is likely to fit in a commit.
func (c Costs) IsSmall(b pack.Backlog) bool {
	const mostChurn = 8 // beyond which sorting its changes would hold up the commit
	return b.SnapshotBytes <= c.InlineLimit && b.LoggedBytes <= mostChurn*c.InlineLimit
}

// Estimate returns the likely size of a small store's snapshot.
func (c Costs) Estimate(b pack.Backlog) int64 {
	return cmp.Or(b.SnapshotBytes, min(b.LoggedBytes, c.InlineLimit))
}

// Urgency decides for a store at a version.
func (c Costs) Urgency(b pack.Backlog, version int64, loaded bool) Urgency {
	age := version - b.Snapshot
	isDue := func(times int64) bool {
		if !c.ByCost {
			period := c.Period
			if b.LoggedBytes == 0 || !loaded {
				period = idleLag(c.Period)
			}
			return age >= period+(times-1)*c.Period
		}
		replay := b.LoggedBytes + min(age, MostReplayed)*(requestCost+c.CommitBytes)/c.Stores
		hasWaited := age >= times*c.Period || (age >= times && b.LoggedBytes >= times*bulkLoad)
		return hasWaited && replay >= times*c.ofSnapshot(b, loaded)
	}
	switch {
	case c.ByCost && age >= MostReplayed, !c.ByCost && isDue(OverduePeriods):
		return Last
	case isDue(OverduePeriods):
		return Overdue
	case isDue(1), c.ByCost && age >= longestPeriod:
		return Due
	}
	return NotDue
}

// IsDueAtClose decides for a loaded store whose writer is stopping. A load is then certain,
// and must wait for every changelog, but not for a snapshot's SSTs.
func (c Costs) IsDueAtClose(b pack.Backlog) bool {
	if c.WholeFiles {
		return c.ByCost && b.LoggedBytes >= fileCost+2*b.SnapshotBytes
	}
	return c.ByCost && b.LoggedBytes >= fileCost/4
}

// ofSnapshot counts a snapshot's bytes twice: they are written, and read back.
func (c Costs) ofSnapshot(b pack.Backlog, loaded bool) int64 {
	switch small := c.IsSmall(b); {
	case small && loaded:
		return inlineCost + 2*c.Estimate(b)
	case small:
		return inlineCost + 2*c.Estimate(b) + loadCost
	case c.WholeFiles || !loaded: // which must be downloaded first
		return fileCost + 2*b.SnapshotBytes
	}
	return fileCost
}
