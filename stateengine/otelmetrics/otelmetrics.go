// Package otelmetrics reports a DB's stateengine.Metrics, and a job's stream.Metrics, through OpenTelemetry.
//
// Each field is an observable instrument named holdfast.state.* or holdfast.stream.*, and one
// collection reads them all at one moment, with no request to the storage.
// Times are running totals in seconds, not histograms: divide by the matching
// count for a mean. The fields of Metrics.Requests are the series of two counters:
// requests, by the attribute "kind", and transferred, by "direction".
//
// It is a package of its own so that the engine does not depend on OpenTelemetry.
package otelmetrics

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
)

const scope = "github.com/holdfast/holdfast/stateengine/otelmetrics"

// Options configures [Register]. A nil *Options means the defaults.
type Options struct {
	// Attributes go with every measurement. DBs that share a provider need
	// different ones, or their figures are mixed.
	Attributes []attribute.KeyValue
}

// Register reports db's metrics to provider until the result is unregistered,
// which the caller does when it closes db.
func Register(provider metric.MeterProvider, db *stateengine.DB, opts *Options) (metric.Registration, error) {
	if provider == nil || db == nil {
		return nil, fmt.Errorf("%w: metrics need a provider and a DB", vfs.ErrInvalid)
	}
	if opts == nil {
		opts = &Options{}
	}
	return register(provider.Meter(scope), db.Metrics, metric.WithAttributes(opts.Attributes...))
}

func register(meter metric.Meter, read func() stateengine.Metrics, attributes metric.ObserveOption) (metric.Registration, error) {
	s := describeState(meter)
	if s.err != nil {
		return nil, s.err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		m := read()
		s.observe(o, &m, attributes)
		return nil
	}, s.all...)
}

type metrics = stateengine.Metrics

func describeState(meter metric.Meter) *instruments[metrics] {
	s := &instruments[metrics]{meter: meter, prefix: "holdfast.state."}
	s.gauge("stores.loaded", "{store}", "Stores that are loaded.", func(m *metrics) int64 { return m.LoadedStores })
	s.gauge("rows", "{row}", "Rows in the loaded stores, if they are tracked.", func(m *metrics) int64 { return m.Rows })
	s.gauge("buffer.usage", "By", "Write buffers and row caches of all that share the budget.", func(m *metrics) int64 { return m.BufferBytes })
	s.gauge("cache.usage", "By", "RocksDB's block cache, for all that share the budget.", func(m *metrics) int64 { return m.CacheBytes })
	s.gauge("snapshot.lag", "{changelog}", "The most changelogs that the load of one store would replay.", func(m *metrics) int64 { return m.SnapshotLag })

	s.counter("commits", "{commit}", "Versions of stores that were committed.", func(m *metrics) int64 { return m.Commits })
	s.timer("commit.time", "Time spent in commits.", func(m *metrics) time.Duration { return m.CommitTime })
	s.counter("loads", "{load}", "Loads of stores.", func(m *metrics) int64 { return m.Loads })
	s.counter("loads.remote", "{load}", "Loads that left the SSTs to be downloaded in the background.", func(m *metrics) int64 { return m.RemoteLoads })
	s.timer("load.time", "Time spent in loads.", func(m *metrics) time.Duration { return m.LoadTime })
	s.counter("snapshots", "{snapshot}", "Snapshots that were published.", func(m *metrics) int64 { return m.Snapshots })
	s.timer("upload.time", "Time spent in publishing snapshots.", func(m *metrics) time.Duration { return m.UploadTime })

	s.counter("storage.written", "By", "Changelogs, snapshots and SSTs written to the storage.", func(m *metrics) int64 { return m.BytesWritten })
	s.counter("storage.read", "By", "Bytes that loads read from the storage.", func(m *metrics) int64 { return m.BytesRead })
	s.counter("ssts.uploaded", "{file}", "SSTs that were uploaded.", func(m *metrics) int64 { return m.SSTsUploaded })
	s.counter("ssts.reused", "{file}", "SSTs that a snapshot named without uploading them again.", func(m *metrics) int64 { return m.SSTsReused })
	s.counter("ssts.downloaded", "{file}", "SSTs that were downloaded.", func(m *metrics) int64 { return m.SSTsDownloaded })
	s.counter("files.deleted", "{file}", "Files that retention deleted.", func(m *metrics) int64 { return m.FilesDeleted })

	s.counter("scrub.read", "By", "Bytes that were read back from the storage in order to check them.", func(m *metrics) int64 { return m.BytesScrubbed })
	s.counter("ssts.damaged", "{file}", "Stored SSTs that did not read back.", func(m *metrics) int64 { return m.SSTsDamaged })
	s.counter("ssts.repaired", "{file}", "Damaged SSTs that were uploaded again from the local copy.", func(m *metrics) int64 { return m.SSTsRepaired })

	s.counter("repairs", "{repair}", "Loads that fell back past a damaged snapshot.", func(m *metrics) int64 { return m.Repairs })
	s.counter("checksum.failures", "{failure}", "Damaged files and rows that were met, repaired or not.", func(m *metrics) int64 { return m.ChecksumFailures })
	s.counter("maintenance.failures", "{failure}", "Tries at a snapshot, a scrub or retention that failed.", func(m *metrics) int64 { return m.MaintenanceFailures })

	s.counterBy("kind", "requests", "{request}", "Requests to the storage, by the kinds that object stores bill.", map[string]func(*metrics) int64{
		"put":    func(m *metrics) int64 { return m.Requests.Put },
		"get":    func(m *metrics) int64 { return m.Requests.Get },
		"head":   func(m *metrics) int64 { return m.Requests.Head },
		"list":   func(m *metrics) int64 { return m.Requests.List },
		"delete": func(m *metrics) int64 { return m.Requests.Delete },
	})
	s.counterBy("direction", "transferred", "By", "Bytes of files that those requests carried.", map[string]func(*metrics) int64{
		"up":   func(m *metrics) int64 { return m.Requests.BytesUp },
		"down": func(m *metrics) int64 { return m.Requests.BytesDown },
	})
	return s
}
