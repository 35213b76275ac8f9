package gcs_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/oauth2"

	"github.com/holdfast/holdfast/backends/gcs"
	"github.com/holdfast/holdfast/backends/internal/storetest"
	"github.com/holdfast/holdfast/internal/faultproxy"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/vfs"
)

func TestBadURLs(t *testing.T) {
	testservers.Get(t, testservers.GCS).Setenv(t)
	for _, location := range []string{"gs:///x", "gs://UPPER", "gs://user@test", "gs://test:80/x", "gs://test/a//b", "gs://test?anonymous=1", "gs://test?region=x"} {
		_, err := vfs.OpenURL(t.Context(), location, gcs.Scheme(nil))
		storetest.WantError(t, location, err, vfs.ErrInvalid)
	}
}

// open returns a fresh folder through a proxy.
func open(t *testing.T, proxy *faultproxy.Proxy, opts gcs.Options) *vfs.FS {
	opts.Endpoint, opts.PartSize, opts.Retry = proxy.Server().Endpoint(), suite.PartSize, storetest.QuickRetry()
	opts.Transport = testservers.Transport(t)
	fsys, err := vfs.OpenURL(t.Context(), proxy.Server().FreshURL(), gcs.Scheme(&opts))
	storetest.Must(t, err)
	t.Cleanup(func() { storetest.Must(t, fsys.Close()) })
	return fsys
}

// The emulator neither encrypts nor bills, so for those only the requests are checked.
func TestEncryptionStorageClassAndBilling(t *testing.T) {
	proxy := faultproxy.Start(t, testservers.Get(t, testservers.GCS))
	proxy.Server().Setenv(t)
	for desc, size := range map[string]int{"small": 10, "multipart": suite.PartSize + 1} {
		proxy.Script()
		fsys := open(t, proxy, gcs.Options{CustomerKey: storetest.Data(32), UserProject: "payer"})
		storetest.Must(t, fsys.WriteFile(t.Context(), "file", storetest.Data(size)))
		storetest.WantFile(t, fsys, "file", storetest.Data(size))
		for _, r := range proxy.Requests() {
			if r.Header.Get("X-Goog-Encryption-Key-Sha256") == "" {
				t.Errorf("%s: %s %s has no key", desc, r.Method, r.URL)
			}
		}
		if names := storetest.Names(t, fsys, ".", vfs.ListOptions{}); len(names) != 1 {
			t.Errorf("%s: List = %q", desc, names)
		}
		for _, r := range proxy.Requests() {
			if query := r.URL.Query(); !query.Has("upload_id") && query.Get("userProject")+r.Header.Get("X-Goog-User-Project") != "payer" {
				t.Errorf("%s: %s %s names no project", desc, r.Method, r.URL)
			}
		}

		proxy.Script()
		fsys = open(t, proxy, gcs.Options{KMSKeyName: "ring/key", StorageClass: "NEARLINE"})
		storetest.Must(t, fsys.WriteFile(t.Context(), "file", storetest.Data(size)))
		query := proxy.Requests()[0].URL.Query()
		attrs, err := plainBucket(t).Object(query.Get("name")).Attrs(t.Context())
		if storetest.Must(t, err); attrs.StorageClass != "NEARLINE" || query.Get("kmsKeyName") != "ring/key" {
			t.Errorf("%s: stored as %s, with the key %q", desc, attrs.StorageClass, query.Get("kmsKeyName"))
		}
	}
}

// The token endpoint and the metadata server are both a mock on loopback.
func TestCredentials(t *testing.T) {
	var strayRequests atomic.Int32
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Path != "/token":
			strayRequests.Add(1)
			w.WriteHeader(http.StatusNotFound)
		case r.FormValue("refresh_token") == "revoked-secret":
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"error":"invalid_grant","error_description":"revoked-secret is no good"}`)
		default:
			fmt.Fprint(w, `{"access_token":"from-file","token_type":"Bearer","expires_in":3600}`)
		}
	}))
	defer issuer.Close()
	server := testservers.Get(t, testservers.GCS)
	own := &http.Client{Transport: &oauth2.Transport{Base: testservers.Transport(t), Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "own"})}}

	for _, tt := range []struct {
		desc, emulator, token, refresh string
		opts                           gcs.Options
		sent                           string
		err                            error
	}{
		{desc: "emulator", emulator: server.Addr, token: "unused", err: vfs.ErrNotExist},
		{desc: "anonymous", opts: gcs.Options{Anonymous: true}, err: vfs.ErrNotExist},
		{desc: "own client", opts: gcs.Options{HTTPClient: own}, sent: "Bearer own", err: vfs.ErrNotExist},
		{desc: "token", token: "from-env", sent: "Bearer from-env", err: vfs.ErrNotExist},
		{desc: "file", refresh: "good", sent: "Bearer from-file", err: vfs.ErrNotExist},
		{desc: "revoked", refresh: "revoked-secret", err: vfs.ErrPermission},
	} {
		t.Run(tt.desc, func(t *testing.T) {
			file := ""
			if tt.refresh != "" {
				file = filepath.Join(t.TempDir(), "credentials.json")
				const form = `{"type":"authorized_user","client_id":"id","client_secret":"s","refresh_token":%q,"token_uri":"%s/token"}`
				storetest.Must(t, os.WriteFile(file, fmt.Appendf(nil, form, tt.refresh, issuer.URL), 0o600))
			}
			t.Setenv("HOME", t.TempDir())
			t.Setenv("GCE_METADATA_HOST", strings.TrimPrefix(issuer.URL, "http://"))
			t.Setenv("GOOGLE_APPLICATION_CREDENTIALS", file)
			t.Setenv("GOOGLE_OAUTH_ACCESS_TOKEN", tt.token)
			t.Setenv("STORAGE_EMULATOR_HOST", tt.emulator)
			proxy := faultproxy.Start(t, server)
			_, err := open(t, proxy, tt.opts).Stat(t.Context(), "absent")
			storetest.WantError(t, "Stat", err, tt.err)
			storetest.WantHidden(t, "Stat", err, "revoked-secret")
			for _, r := range proxy.Requests() {
				if got := r.Header.Get("Authorization"); got != tt.sent {
					t.Errorf("Authorization: %q, want %q", got, tt.sent)
				}
			}
			if n := strayRequests.Swap(0); n > 0 {
				t.Errorf("the metadata server was asked %d times", n)
			}
		})
	}
}

// An upload's URL lets anyone finish it, and an abandoned one holds its parts for a week.
func TestUploadIsCancelledAndItsURLNeverShown(t *testing.T) {
	rig := suite.Rig(t, storetest.Tuning{})
	rig.Proxy.Script(faultproxy.Rule{Match: faultproxy.Part, Fault: faultproxy.Reset()})
	err := rig.Faulty.WriteFile(t.Context(), "file", storetest.Data(3*suite.PartSize))
	storetest.WantError(t, "WriteFile", err, vfs.ErrUnavailable)
	sent := rig.Proxy.Requests()
	last := sent[len(sent)-1]
	if id := last.URL.Query().Get("upload_id"); last.Method != http.MethodDelete || id == "" {
		t.Errorf("the last request is %s %s, want the upload cancelled", last.Method, last.URL)
	} else {
		storetest.WantHidden(t, "WriteFile", err, id)
	}
}

func TestRemoveWithoutABatchCall(t *testing.T) {
	rig := suite.Rig(t, storetest.Tuning{})
	storetest.Must(t, rig.Direct.WriteFile(t.Context(), "file", nil))
	rig.Proxy.Script(faultproxy.Rule{Times: 1, Fault: faultproxy.Status(http.StatusNotFound)})
	storetest.Must(t, rig.Faulty.Remove(t.Context(), "absent", "file"))
	suite.WantClean(t, rig)
}
