package s3_test

import (
	"bytes"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/holdfast/holdfast/backends/internal/storetest"
	"github.com/holdfast/holdfast/backends/s3"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/vfs"
)

var suite = storetest.Suite{
	Kind:     testservers.S3,
	PartSize: 5 << 20,
	Altered:  []string{`back\slash`},
	Scheme: func(tuning storetest.Tuning) vfs.Scheme {
		return s3.Scheme(&s3.Options{PartSize: tuning.PartSize, StallTimeout: tuning.StallTimeout, Retry: tuning.Retry, Transport: tuning.Transport})
	},
	Plant: func(t *testing.T, key string, data []byte, encoding string) {
		opts := minio.PutObjectOptions{ContentEncoding: encoding, DisableContentSha256: true}
		_, err := plainClient(t).PutObject(t.Context(), testservers.Bucket, key, bytes.NewReader(data), int64(len(data)), opts)
		storetest.Must(t, err)
	},
	OpenUploads: func(t *testing.T, prefix string) int {
		page, err := minio.Core{Client: plainClient(t)}.ListMultipartUploads(t.Context(), testservers.Bucket, prefix, "", "", "", 1000)
		storetest.Must(t, err)
		return len(page.Uploads)
	},
}

func plainClient(t *testing.T) *minio.Client {
	server := testservers.Get(t, testservers.S3)
	client, err := minio.New(server.Addr, &minio.Options{
		Creds: credentials.NewStaticV4(server.User, server.Secret, ""), Region: server.Region, Transport: testservers.Transport(t),
	})
	storetest.Must(t, err)
	return client
}

func TestConformance(t *testing.T)   { suite.Conformance(t) }
func TestProcessesRace(t *testing.T) { suite.ProcessesRace(t) }
func TestBackend(t *testing.T)       { suite.Run(t) }
