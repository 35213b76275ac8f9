package s3_test

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/backends/internal/storetest"
	"github.com/holdfast/holdfast/backends/s3"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// A bill sorts the requests on the wire by kind.
type bill struct {
	http.RoundTripper
	mu       sync.Mutex
	requests stateengine.Requests
}

func (b *bill) RoundTrip(req *http.Request) (*http.Response, error) {
	b.mu.Lock()
	switch query := req.URL.Query(); {
	case query.Has("list-type"), query.Has("uploads") && req.Method == http.MethodGet:
		b.requests.List++
	case query.Has("delete"), req.Method == http.MethodDelete:
		b.requests.Delete++
	case req.Method == http.MethodGet:
		b.requests.Get++
	case req.Method == http.MethodHead:
		b.requests.Head++
	default:
		b.requests.Put++
		b.requests.BytesUp += req.ContentLength
	}
	b.mu.Unlock()
	return b.RoundTripper.RoundTrip(req)
}

// take returns the requests since it was last called.
func (b *bill) take() stateengine.Requests {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.requests
	b.requests = stateengine.Requests{}
	return taken
}

func TestMetricsOfACheckpointMatchTheWire(t *testing.T) {
	server := testservers.Get(t, testservers.S3)
	server.Setenv(t)
	wire := &bill{RoundTripper: testservers.Transport(t)}
	fsys, err := vfs.OpenURL(t.Context(), server.FreshURL(), s3.Scheme(&s3.Options{Transport: wire}))
	storetest.Must(t, err)
	defer fsys.Close()

	// The backend probes the server once, and each new folder, which the metrics leave out.
	runBatches(t, fsys)
	wire.take()

	got, want := runBatches(t, fsys), wire.take()
	got.BytesDown = 0 // replies also carry listings and errors
	if got != want || min(got.Put, got.Get, got.Head, got.List, got.Delete) == 0 {
		t.Errorf("counted %+v; want some of each kind, and the %+v of the wire", got, want)
	}
}

// runBatches opens the checkpoint, goes far enough for retention to delete, and closes it.
func runBatches(t *testing.T, fsys *vfs.FS) stateengine.Requests {
	stores := []checkpoint.Store{{Schema: checkpoint.Schema{SelfPlaced: true}}}
	opts := &checkpoint.Options{Options: stateengine.Options{SnapshotEvery: 2}, Partitions: 2, KeepBatches: 3}
	c, err := checkpoint.Open(t.Context(), fsys, stores, opts)
	storetest.Must(t, err)
	for i := range 12 {
		plan := func(context.Context, checkpoint.PlanInput) ([]string, error) { return []string{strconv.Itoa(i)}, nil }
		storetest.Must(t, c.Update(t.Context(), plan, putOneRow))
		storetest.Must(t, c.DB().Maintain(t.Context()))
	}
	storetest.Must(t, c.Close(t.Context()))
	return c.DB().Metrics().Requests
}

func putOneRow(ctx context.Context, batch *checkpoint.Batch) error {
	txn, err := batch.Txn(ctx, stateengine.StoreID{})
	if err != nil {
		return err
	}
	return txn.Put([]byte("key"), []byte("value"))
}
