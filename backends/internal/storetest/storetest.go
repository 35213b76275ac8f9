// Package storetest holds the tests that the S3, GCS and Azure backends share.
// They run on the real test servers, directly and through a faulty proxy.
package storetest

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/conformance"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/internal/faultproxy"
	"github.com/holdfast/holdfast/internal/racetest"
	"github.com/holdfast/holdfast/internal/testenv"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/zipcheck"
)

// Tuning is the options that every backend has.
type Tuning struct {
	PartSize     int
	StallTimeout time.Duration
	Retry        vfs.Retry
	Transport    http.RoundTripper
}

// A Suite is one backend, and its server.
type Suite struct {
	Kind     testservers.Kind
	PartSize int // the least that the service takes
	Scheme   func(Tuning) vfs.Scheme

	// Plant stores an object as another program would, with the given Content-Encoding.
	Plant func(t *testing.T, key string, data []byte, encoding string)
	// OpenUploads counts the unfinished uploads below a prefix. It is nil where they cannot be seen.
	OpenUploads func(t *testing.T, prefix string) int
	// Altered are names that the service would not keep as they are.
	Altered []string
}

// patience replaces the default timeout, which Azurite on a busy machine exceeds for a batch of deletes.
const patience = 3 * time.Minute

// QuickRetry has the default number of tries, without the waits.
func QuickRetry() vfs.Retry { return vfs.Retry{Backoff: time.Millisecond} }

// Open opens a folder on a server, for the length of the test.
func (s Suite) Open(t *testing.T, server testservers.Server, prefix string, tuning Tuning) *vfs.FS {
	t.Helper()
	return s.OpenURL(t, server, server.URL(prefix), tuning)
}

// OpenURL is Open for any URL.
func (s Suite) OpenURL(t *testing.T, server testservers.Server, location string, tuning Tuning) *vfs.FS {
	t.Helper()
	server.Setenv(t)
	tuning.PartSize, tuning.StallTimeout = s.PartSize, cmp.Or(tuning.StallTimeout, patience)
	if tuning.Transport == nil {
		tuning.Transport = testservers.Transport(t)
	}
	fsys, err := vfs.OpenURL(t.Context(), location, s.Scheme(tuning))
	Must(t, err)
	t.Cleanup(func() { Must(t, fsys.Close()) })
	return fsys
}

// A Rig is one fresh folder, reached in two ways.
type Rig struct {
	Prefix string
	Proxy  *faultproxy.Proxy
	Faulty *vfs.FS // through Proxy
	Direct *vfs.FS
}

// Rig returns a fresh folder. Faulty has not been used yet.
func (s Suite) Rig(t *testing.T, tuning Tuning) Rig {
	t.Helper()
	server := testservers.Get(t, s.Kind)
	rig := Rig{Prefix: testservers.FreshPrefix(), Proxy: faultproxy.Start(t, server)}
	if tuning.Retry.Attempts == 0 && tuning.Retry.Backoff == 0 {
		tuning.Retry = QuickRetry()
	}
	rig.Direct = s.Open(t, server, rig.Prefix, Tuning{})
	rig.Faulty = s.Open(t, rig.Proxy.Server(), rig.Prefix, tuning)
	t.Cleanup(func() { rig.Proxy.Script() })
	return rig
}

// WarmRig is Rig after Faulty has written and removed a file, and so made its first checks.
func (s Suite) WarmRig(t *testing.T, tuning Tuning) Rig {
	t.Helper()
	rig := s.Rig(t, tuning)
	Must(t, rig.Faulty.WriteFile(t.Context(), "warm", nil))
	Must(t, rig.Direct.Remove(t.Context(), "warm"))
	rig.Proxy.Script()
	return rig
}

// sizes are those of a file of one request, and of one of several.
func (s Suite) sizes() map[string]int {
	return map[string]int{"small": 1000, "multipart": s.PartSize + 1000}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Data returns bytes that depend on their count alone, and do not repeat.
func Data(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8), byte(size >> 16)}).Read(data) // it cannot fail
	return data
}

// WantFile fails the test unless the file holds exactly want.
func WantFile(t *testing.T, fsys *vfs.FS, name string, want []byte) {
	t.Helper()
	if got, err := fsys.ReadFile(t.Context(), name); err != nil || !bytes.Equal(got, want) {
		t.Errorf("ReadFile(%q) = %d bytes, %v; want the %d that were written", name, len(got), err, len(want))
	}
}

// Names returns a listing, with a slash after each folder.
func Names(t *testing.T, fsys *vfs.FS, dir string, opts vfs.ListOptions) (names []string) {
	t.Helper()
	for info, err := range fsys.List(t.Context(), dir, &opts) {
		Must(t, err)
		if info.IsDir {
			info.Name += "/"
		}
		names = append(names, info.Name)
	}
	return names
}

// WantError fails the test unless err matches want, which may be nil for an
// error of no known kind, and nothing that would mislead a caller.
func WantError(t *testing.T, what string, err, want error) {
	t.Helper()
	if err == nil || want != nil && !errors.Is(err, want) {
		t.Errorf("%s: error %v, want %v", what, err, want)
	}
	for _, wrong := range []error{vfs.ErrNotExist, vfs.ErrExist, vfs.ErrCorrupt} {
		if errors.Is(err, wrong) && !errors.Is(want, wrong) {
			t.Errorf("%s: error %v matches %v", what, err, wrong)
		}
	}
}

// WantClean fails the test if anything, finished or not, is in the rig's folder.
func (s Suite) WantClean(t *testing.T, rig Rig) {
	t.Helper()
	if names := Names(t, rig.Direct, ".", vfs.ListOptions{Recursive: true, Temporary: true}); len(names) > 0 {
		t.Errorf("left behind: %q", names)
	}
	s.wantNoUploads(t, rig)
}

func (s Suite) wantNoUploads(t *testing.T, rig Rig) {
	t.Helper()
	if s.OpenUploads != nil {
		if n := s.OpenUploads(t, rig.Prefix); n != 0 {
			t.Errorf("%d uploads are left open", n)
		}
	}
}

func (r Rig) wantFired(t *testing.T, want int) {
	t.Helper()
	if got := r.Proxy.Fired(); got != want {
		t.Errorf("%d faults fired, want %d", got, want)
	}
}

// wrongSecret is valid base64, as Azure needs.
const wrongSecret = "bm90LXRoZS1zZWNyZXQh"

// denied opens a folder with wrong credentials.
func (s Suite) denied(t *testing.T) *vfs.FS {
	server := testservers.Get(t, s.Kind)
	server.Secret = wrongSecret
	return s.Open(t, server, testservers.FreshPrefix(), Tuning{})
}

// checksCredentials is false for fake-gcs-server, which lets anyone in.
func (s Suite) checksCredentials() bool { return s.Kind != testservers.GCS }

// Conformance runs the file layer's suite, bare and under the layers that the engine adds.
func (s Suite) Conformance(t *testing.T) {
	for name, wrap := range map[string]func(*vfs.FS) *vfs.FS{
		"bare":    func(fsys *vfs.FS) *vfs.FS { return fsys },
		"guarded": func(fsys *vfs.FS) *vfs.FS { return zipcheck.Wrap(integrity.Wrap(fsys, nil), nil) },
	} {
		t.Run(name, func(t *testing.T) {
			// SeaweedFS has each loser of a race wait a second for a lock, so rounds are dear.
			opts := &conformance.Options{LargeFileSize: 2*s.PartSize + 1000, Racers: 3, Rounds: testenv.ByTier(1, 5, 20)}
			if name == "bare" {
				opts.ManyFiles = testenv.ByTier(20, 100, 1100) // longListing crosses a page too
			} else if testing.Short() {
				t.Skip("-short tries the layers on memory and a disk alone")
			}
			if s.checksCredentials() {
				opts.Denied = func(t *testing.T) *vfs.FS { return wrap(s.denied(t)) }
			}
			conformance.Run(t, func(t *testing.T) *vfs.FS {
				return wrap(s.Open(t, testservers.Get(t, s.Kind), testservers.FreshPrefix(), Tuning{}))
			}, opts)
		})
	}
}

// ProcessesRace has four processes race a file of two parts for one name.
func (s Suite) ProcessesRace(t *testing.T) {
	racetest.Run(t, racetest.Race{
		Processes: 4, Rounds: testenv.ByTier(1, 8, 20), BodySize: s.PartSize + 1024,
		Prepare: func(t *testing.T) string { return testservers.Get(t, s.Kind).FreshURL() },
		Open: func(t *testing.T, location string) *vfs.FS {
			return integrity.Wrap(s.OpenURL(t, testservers.Get(t, s.Kind), location, Tuning{}), nil)
		},
	})
}

// everyCall makes one call of each kind, and returns their errors.
func (s Suite) everyCall(t *testing.T, fsys *vfs.FS) map[string]error {
	ctx, errs := t.Context(), map[string]error{}
	_, errs["Stat"] = fsys.Stat(ctx, "file")
	_, errs["ReadFile"] = fsys.ReadFile(ctx, "file")
	errs["List"] = nil
	for _, err := range fsys.List(ctx, ".", nil) {
		errs["List"] = err
	}
	for desc, size := range s.sizes() {
		errs["WriteFile, "+desc] = fsys.WriteFile(ctx, "new", Data(size))
	}
	errs["Remove"] = fsys.Remove(ctx, "file")
	errs["Remove, many"] = fsys.Remove(ctx, "file", "other")
	_, errs["Sweep"] = fsys.Sweep(ctx, ".", time.Now())
	return errs
}

// WantHidden fails the test if err, or any error that it wraps, shows a secret.
func WantHidden(t *testing.T, what string, err error, secrets ...string) {
	t.Helper()
	for ; err != nil; err = errors.Unwrap(err) {
		for _, secret := range secrets {
			if secret != "" && strings.Contains(err.Error(), secret) {
				t.Errorf("%s: the error shows a secret: %v", what, err)
			}
		}
	}
}

// Run runs the tests that have no function of their own in a backend's package.
func (s Suite) Run(t *testing.T) {
	// The write lands and its reply is lost. The stamp must tell our file from a rival's.
	t.Run("B1_LostReply", s.lostReply)
	// A 409 stores nothing, so it is retried and never reported as "exists".
	t.Run("B2_ConflictIsNotExists", s.conflict)
	// A client may drop the condition once a file needs several parts.
	t.Run("B3_NoOverwriteAtAnySize", s.noOverwrite)
	// A stream that is cut, in either direction, must not pass for a whole file.
	t.Run("B7_CutStream", s.cutStream)

	t.Run("BadInput", s.badInput)
	t.Run("FailedParts", s.failedParts)
	t.Run("PassingFaults", s.passingFaults)
	t.Run("PassingSilence", s.passingSilence)
	t.Run("OneInTenFails", s.oneInTenFails)
	t.Run("Requests", s.requests)
	t.Run("RoundTrips", s.roundTrips)
	t.Run("Metadata", s.metadata)
	t.Run("ForeignObjects", s.foreignObjects)
	t.Run("LongListing", s.longListing)
	t.Run("NothingOutlivesClose", s.nothingOutlivesClose)
}
