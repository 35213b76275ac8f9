package stateengine

import "time"

// Metrics describes a DB at one moment.
type Metrics struct {
	// These say how things stand.

	LoadedStores int64
	Rows         int64 // in the loaded stores; zero without Options.TrackRows
	BufferBytes  int64 // write buffers and row caches, of all that share the Budget
	CacheBytes   int64 // RocksDB's block cache, likewise
	SnapshotLag  int64 // the most changelogs that the load of one store would replay

	// These only grow.

	Commits    int64
	CommitTime time.Duration
	Loads      int64
	LoadTime   time.Duration
	Snapshots  int64 // that were published
	UploadTime time.Duration

	RemoteLoads int64 // loads that left the SSTs to be downloaded in the background

	BytesWritten   int64 // to the storage: changelogs, snapshots and SSTs
	BytesRead      int64 // from the storage, by loads
	SSTsUploaded   int64
	SSTsReused     int64 // named by a snapshot without being uploaded again
	SSTsDownloaded int64
	FilesDeleted   int64

	BytesScrubbed int64 // read back from the storage, by the scrub, by retention and at Close
	SSTsDamaged   int64 // stored SSTs that did not read back
	SSTsRepaired  int64 // of those, uploaded again from the local copy

	Repairs             int64 // loads that fell back past a damaged snapshot
	ChecksumFailures    int64 // damaged files and rows that were met, repaired or not
	MaintenanceFailures int64 // tries at a snapshot, a scrub or retention that failed

	Requests Requests
}

// Requests counts all that a DB has asked of its storage, by the kinds that object
// stores bill: for state, sidecars and parity, for maintenance and the scrub, and
// for the logs and views of a checkpoint that uses the DB.
//
// On every storage they are counted as S3 would see them, whether or not they
// succeed. A request that is retried counts once, as does an upload in parts.
type Requests struct {
	Put    int64 // files that were written
	Get    int64 // files, or ranges of them, that were read
	Head   int64 // files that were looked up without being read
	List   int64 // pages of up to 1,000 names
	Delete int64 // batches of up to 1,000 names

	BytesUp   int64 // the contents of the puts
	BytesDown int64 // what was read of the gets
}

// Metrics returns the present figures. It makes no request, and waits for no transaction.
func (db *DB) Metrics() Metrics {
	e := db.inner().Env()
	c := &e.Counters
	m := Metrics{
		BufferBytes:         e.Budget.Buffered(),
		CacheBytes:          e.Budget.Native().CacheBytes(),
		BytesWritten:        c.BytesWritten.Load(),
		BytesRead:           c.BytesRead.Load(),
		SSTsUploaded:        c.SSTsUploaded.Load(),
		SSTsReused:          c.SSTsReused.Load(),
		SSTsDownloaded:      c.SSTsDownloaded.Load(),
		FilesDeleted:        c.FilesDeleted.Load(),
		BytesScrubbed:       c.BytesScrubbed.Load(),
		SSTsDamaged:         c.SSTsDamaged.Load(),
		SSTsRepaired:        c.SSTsRepaired.Load(),
		Repairs:             c.Repairs.Load(),
		ChecksumFailures:    c.ChecksumFailures.Load(),
		MaintenanceFailures: c.MaintenanceFailures.Load(),
		Requests: Requests{
			Put:       c.Requests.Puts.Load(),
			Get:       c.Requests.Gets.Load(),
			Head:      c.Requests.Heads.Load(),
			List:      c.Requests.Lists.Load(),
			Delete:    c.Requests.Deletes.Load(),
			BytesUp:   c.Requests.BytesUp.Load(),
			BytesDown: c.Requests.BytesDown.Load(),
		},
	}
	m.Commits, m.CommitTime = c.Commits.Load()
	m.Loads, m.LoadTime = c.Loads.Load()
	m.RemoteLoads = c.RemoteLoads.Load()
	m.Snapshots, m.UploadTime = c.Snapshots.Load()
	m.LoadedStores, m.Rows, m.SnapshotLag = db.inner().Gauges()
	return m
}
