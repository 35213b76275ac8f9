package gcs_test

import (
	"errors"
	"net/http"
	"testing"

	"cloud.google.com/go/storage"
	"google.golang.org/api/option"

	"github.com/holdfast/holdfast/backends/gcs"
	"github.com/holdfast/holdfast/backends/internal/storetest"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/vfs"
)

var suite = storetest.Suite{
	Kind:     testservers.GCS,
	PartSize: 256 << 10,
	Altered:  []string{"two\nlines"},
	Scheme: func(tuning storetest.Tuning) vfs.Scheme {
		return gcs.Scheme(&gcs.Options{PartSize: tuning.PartSize, StallTimeout: tuning.StallTimeout, Retry: tuning.Retry, Transport: tuning.Transport})
	},
	Plant: func(t *testing.T, key string, data []byte, encoding string) {
		w := plainBucket(t).Object(key).NewWriter(t.Context())
		w.ContentEncoding, w.ChunkSize = encoding, 0
		_, err := w.Write(data)
		storetest.Must(t, errors.Join(err, w.Close()))
	},
}

func plainBucket(t *testing.T) *storage.BucketHandle {
	server := testservers.Get(t, testservers.GCS)
	server.Setenv(t)
	client, err := storage.NewClient(t.Context(), option.WithHTTPClient(&http.Client{Transport: testservers.Transport(t)}))
	storetest.Must(t, err)
	t.Cleanup(func() { storetest.Must(t, client.Close()) })
	return client.Bucket(testservers.Bucket)
}

func TestConformance(t *testing.T)   { suite.Conformance(t) }
func TestProcessesRace(t *testing.T) { suite.ProcessesRace(t) }
func TestBackend(t *testing.T)       { suite.Run(t) }
