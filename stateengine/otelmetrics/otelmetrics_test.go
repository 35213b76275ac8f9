package otelmetrics

import (
	"errors"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type point struct {
	name, unit, labels string
	counter            bool
	value              float64
}

func collectNonZero(t *testing.T, reader sdk.Reader) (points []point) {
	var data metricdata.ResourceMetrics
	check(t, reader.Collect(t.Context(), &data))
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			switch data := m.Data.(type) {
			case metricdata.Gauge[int64]:
				points = appendPoints(points, m, false, data.DataPoints)
			case metricdata.Sum[int64]:
				points = appendPoints(points, m, data.IsMonotonic, data.DataPoints)
			case metricdata.Sum[float64]:
				points = appendPoints(points, m, data.IsMonotonic, data.DataPoints)
			}
		}
	}
	return points
}

func appendPoints[N int64 | float64](points []point, m metricdata.Metrics, counter bool, data []metricdata.DataPoint[N]) []point {
	for _, p := range data {
		if p.Value != 0 {
			points = append(points, point{m.Name, m.Unit, p.Attributes.Encoded(attribute.DefaultEncoder()), counter, float64(p.Value)})
		}
	}
	return points
}

// A field that is added to Metrics fails here until it has an instrument.
func TestEveryFieldHasItsOwnInstrument(t *testing.T) {
	var m stateengine.Metrics
	reader := sdk.NewManualReader()
	_, err := register(sdk.NewMeterProvider(sdk.WithReader(reader)).Meter(scope), func() stateengine.Metrics { return m }, metric.WithAttributes())
	check(t, err)
	gauges := map[string]bool{"LoadedStores": true, "Rows": true, "BufferBytes": true, "CacheBytes": true, "SnapshotLag": true}
	taken := map[string]bool{}
	for field, value := range reflect.ValueOf(&m).Elem().Fields() {
		if field.Name == "_" || field.Name == "Requests" { // see TestRequestsAreSeriesOfTwoCounters
			continue
		}
		m = stateengine.Metrics{}
		value.SetInt(1500e6)
		want, unit := 1500e6, "{"
		if field.Type == reflect.TypeFor[time.Duration]() {
			want, unit = 1.5, "s"
		} else if strings.Contains(field.Name, "Bytes") {
			unit = "By"
		}
		got := collectNonZero(t, reader)
		if len(got) != 1 || taken[got[0].name] || got[0].value != want || !strings.HasPrefix(got[0].unit, unit) || got[0].counter == gauges[field.Name] {
			t.Fatalf("Metrics.%s is reported as %+v; want one instrument of its own, with %v in a unit like %q", field.Name, got, want, unit)
		}
		taken[got[0].name] = true
	}
}

// A field that is added to Requests fails here until it has a series.
func TestRequestsAreSeriesOfTwoCounters(t *testing.T) {
	var m stateengine.Metrics
	reader := sdk.NewManualReader()
	meter := sdk.NewMeterProvider(sdk.WithReader(reader)).Meter(scope)
	_, err := register(meter, func() stateengine.Metrics { return m }, metric.WithAttributes(attribute.Int("db", 1)))
	check(t, err)
	for field, value := range reflect.ValueOf(&m.Requests).Elem().Fields() {
		m = stateengine.Metrics{}
		value.SetInt(7)
		want := point{"holdfast.state.requests", "{request}", "db=1,kind=" + strings.ToLower(field.Name), true, 7}
		if direction, ok := strings.CutPrefix(field.Name, "Bytes"); ok {
			want = point{"holdfast.state.transferred", "By", "db=1,direction=" + strings.ToLower(direction), true, 7}
		}
		if got := collectNonZero(t, reader); len(got) != 1 || got[0] != want {
			t.Errorf("Requests.%s is reported as %+v, want %+v", field.Name, got, want)
		}
	}
}

func TestTwoDBsAndUnregister(t *testing.T) {
	reader := sdk.NewManualReader()
	provider := sdk.NewMeterProvider(sdk.WithReader(reader))
	var registrations []metric.Registration
	for commits := 1; commits <= 2; commits++ {
		db, err := stateengine.Open(mem.New(nil), nil)
		check(t, err)
		t.Cleanup(func() { check(t, db.Close()) })
		registration, err := Register(provider, db, &Options{Attributes: []attribute.KeyValue{attribute.Int("db", commits)}})
		check(t, err)
		registrations = append(registrations, registration)
		for partition := range commits {
			txn, err := db.Begin(t.Context(), stateengine.Empty(stateengine.StoreID{Partition: partition}, nil))
			check(t, err)
			_, err = txn.Commit(t.Context())
			check(t, err)
		}
	}
	for i, want := range []map[string]float64{{"db=1": 1, "db=2": 2}, {"db=2": 2}} {
		got := map[string]float64{}
		for _, p := range collectNonZero(t, reader) {
			if p.name == "holdfast.state.commits" {
				got[p.labels] = p.value
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("commits = %v, want %v", got, want)
		}
		check(t, registrations[i].Unregister())
	}
	if _, err := Register(provider, nil, nil); !errors.Is(err, vfs.ErrInvalid) {
		t.Errorf("Register of no DB = %v", err)
	}
}

func TestNoOtherLibraryImportsOpenTelemetry(t *testing.T) {
	check(t, filepath.WalkDir(testenv.Root(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != testenv.Root() && (entry.Name() == "otelmetrics" || entry.Name() == "velocity" || entry.Name() == "testdata" || entry.Name()[0] == '.') {
			return fs.SkipDir
		} else if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		for i := 0; err == nil && i < len(file.Imports); i++ {
			if name := file.Imports[i].Path.Value; strings.HasPrefix(name, `"go.opentelemetry.io/`) {
				t.Errorf("%s imports %s", path, name)
			}
		}
		return err
	}))
}
