package location_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/all"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/tools/internal/location"
)

func TestAMistypedURLIsNeverALocalPath(t *testing.T) {
	o := location.Opener{Schemes: all.Schemes()}
	for meant, typos := range map[string][]string{
		"s3://?":     {"s3//b", "s3:b/x", "s3:/b", "S3:b", "s3;//b", `s3:\\b`, "s3:://b", "s3:", "s3//me:hunter2@b"},
		"s3a://?":    {"s3a:/b", "s3a//b"},
		"gs://?":     {"gcs//b", "gs:b"},
		"hdfs://?":   {"hdfs//namenode:8020/p", "hdfs:namenode/p"},
		"file://?":   {"file:x", "file//x"},
		"azblob://?": {"azure:c/x", "azblob:/c"},
		"s3://, gs":  {" s3://b", "s3 ://b", "://b", `"s3://b"`, "s3/b/x?endpoint=e", "b/x?region=hunter2"},
	} {
		for _, typo := range typos {
			// Only the check runs, so that a miss sends nothing anywhere.
			err := o.CheckSpelling(typo)
			if text := fmt.Sprint(err); exit.Of(err) != exit.Misuse || !strings.Contains(text, "did you mean "+meant) || strings.Contains(text, "hunter2") {
				t.Errorf("%q: %v; want misuse, and %s", typo, err, meant)
			}
		}
	}
	for _, sound := range []string{
		"s3", "s3/b", "./s3//b", "./s3:b", "/data/s3://b", "../s3:b", "files//x", "12:30/x", "what?", "a?b=c",
		"s3://b", "file:/p", "hdfs:/p", "hdfs:///p", "dbfs:/mnt",
	} {
		if err := o.CheckSpelling(sound); err != nil {
			t.Errorf("%q: %v", sound, err)
		}
	}
}

func TestWithoutSecretsKeepsThePlace(t *testing.T) {
	for url, want := range map[string]string{
		"hdfs://nn:8020/user/ann@corp.com/ck?replication=2": "hdfs://nn:8020/user/ann@corp.com/ck",
		"hdfs://[::1]:8020/ann@corp":                        "hdfs://[::1]:8020/ann@corp",
		"hdfs://[::1]/user/ann@corp/ck":                     "hdfs://[::1]/user/ann@corp/ck",
		"hdfs://nn:8020?user=ann@corp":                      "hdfs://nn:8020",
		"hdfs://ann:12@nn:8020/ck":                          "hdfs://nn:8020/ck",
		"hdfs://ann:secret@nn:8020/ck":                      "hdfs://nn:8020/ck",
		"s3://KEY:12/secret@logs/ck?region=r":               "s3://logs/ck",
		"abfss://logs@account.example/ann@corp":             "abfss://logs@account.example/ann@corp",
	} {
		if got := location.WithoutSecrets(url); got != want {
			t.Errorf("WithoutSecrets(%q) = %q, want %q", url, got, want)
		}
	}
}
