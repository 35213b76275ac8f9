package storetest

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/internal/faultproxy"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/vfs"
)

// badInput tries each kind of call on storage that is out of reach, and names and options that would be altered.
func (s Suite) badInput(t *testing.T) {
	server := testservers.Get(t, s.Kind)
	wantAll := func(t *testing.T, fsys *vfs.FS, want error, text string) {
		for call, err := range s.everyCall(t, fsys) {
			WantError(t, call, err, want)
			WantHidden(t, call, err, server.Secret, wrongSecret)
			if err != nil && !strings.Contains(err.Error(), text) {
				t.Errorf("%s: error %q does not say %q", call, err, text)
			}
		}
	}
	if s.checksCredentials() {
		t.Run("wrong credentials", func(t *testing.T) { wantAll(t, s.denied(t), vfs.ErrPermission, "403") })
	}
	t.Run("403", func(t *testing.T) {
		rig := s.WarmRig(t, Tuning{})
		rig.Proxy.Script(faultproxy.Rule{Fault: faultproxy.Status(http.StatusForbidden)})
		wantAll(t, rig.Faulty, vfs.ErrPermission, "403")
	})
	t.Run("missing bucket", func(t *testing.T) {
		location := strings.Replace(server.FreshURL(), "://"+testservers.Bucket, "://no-such-bucket", 1)
		for range 2 { // the first round must not have created it
			wantAll(t, s.OpenURL(t, server, location, Tuning{}), nil, `"no-such-bucket" does not exist`)
		}
	})
	t.Run("dead endpoint", func(t *testing.T) {
		dead := testservers.RefusingAddr(t)
		fsys := s.Open(t, server.Via(dead), "x", Tuning{Retry: vfs.Retry{Attempts: 2, Backoff: time.Millisecond}})
		wantAll(t, fsys, vfs.ErrUnavailable, dead)
	})
	t.Run("silent endpoint", func(t *testing.T) {
		rig := s.Rig(t, Tuning{StallTimeout: 20 * time.Millisecond, Retry: vfs.Retry{Attempts: 2, Backoff: time.Millisecond}})
		rig.Proxy.Script(faultproxy.Rule{Fault: faultproxy.Stall()})
		wantAll(t, rig.Faulty, vfs.ErrUnavailable, "silent")
	})
	t.Run("names and metadata", s.refusals)
}

func (s Suite) refusals(t *testing.T) {
	rig, ctx := s.Rig(t, Tuning{}), t.Context()
	for _, name := range append([]string{"bell\a", strings.Repeat("long/", 205) + "x"}, s.Altered...) {
		WantError(t, fmt.Sprintf("WriteFile(%q)", name), rig.Faulty.WriteFile(ctx, name, nil), vfs.ErrInvalid)
		_, err := rig.Faulty.ReadFile(ctx, name)
		WantError(t, fmt.Sprintf("ReadFile(%q)", name), err, vfs.ErrInvalid)
		WantError(t, fmt.Sprintf("Remove(%q)", name), rig.Faulty.Remove(ctx, "fine", name), vfs.ErrInvalid)
	}
	for _, opts := range []vfs.WriteOptions{
		{ContentType: "text/plain\r\nX-Other: 1"},
		{Metadata: map[string]string{"holdfast": "forged"}},
		{Metadata: map[string]string{"Upper": "x"}},
		{Metadata: map[string]string{"key": " padded"}},
		{Metadata: map[string]string{"key": "two\nlines"}},
		{Metadata: map[string]string{"key": "=?UTF-8?b?eA==?="}},
	} {
		_, err := rig.Faulty.Create(ctx, "file", &opts)
		WantError(t, fmt.Sprintf("Create with %+v", opts), err, vfs.ErrInvalid)
	}
	if sent := rig.Proxy.Requests(); len(sent) > 0 {
		t.Errorf("%d requests were sent, the first to %s", len(sent), sent[0].URL)
	}
}

// requests holds each call to the number of requests that the manual gives.
func (s Suite) requests(t *testing.T) {
	rig, ctx := s.WarmRig(t, Tuning{}), t.Context()
	count := func(what string, want int, call func()) {
		t.Helper()
		rig.Proxy.Script()
		if call(); len(rig.Proxy.Requests()) != want {
			t.Errorf("%s took %d requests, want %d", what, len(rig.Proxy.Requests()), want)
		}
	}
	data := Data(s.PartSize)
	count("a write of one part", 1, func() { Must(t, rig.Faulty.WriteFrom(ctx, "file", bytes.NewReader(data), nil)) })
	count("an empty write", 1, func() { Must(t, rig.Faulty.WriteFile(ctx, "empty", nil)) })
	count("a write of three parts", 3+map[testservers.Kind]int{testservers.S3: 2, testservers.GCS: 1, testservers.Azure: 1}[s.Kind], func() {
		Must(t, rig.Faulty.WriteFile(ctx, "large", Data(2*s.PartSize+1)))
	})
	count("a read", 1, func() { WantFile(t, rig.Faulty, "file", data) })
	count("an empty read", map[bool]int{false: 1, true: 2}[s.Kind == testservers.S3], func() { WantFile(t, rig.Faulty, "empty", nil) })
	count("a range", 1, func() {
		r, err := rig.Faulty.OpenRange(ctx, "file", 10, 20)
		Must(t, err)
		defer r.Close()
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, data[10:30]) {
			t.Errorf("read %x, %v; want %x", got, err, data[10:30])
		}
	})
	count("a stat", 1, func() {
		if info, err := rig.Faulty.Stat(ctx, "file"); err != nil || !info.Stamp.HasChecksum || info.Stamp.Size != int64(len(data)) {
			t.Errorf("Stat = %+v, %v; want a full stamp", info, err)
		}
	})
	count("a listing", 1, func() { Names(t, rig.Faulty, ".", vfs.ListOptions{}) })
	count("a removal of three", 1, func() { Must(t, rig.Faulty.Remove(ctx, "file", "empty", "large")) })
	s.WantClean(t, rig)
}

// metadata stores a content type and metadata, and bytes that invite sniffing.
func (s Suite) metadata(t *testing.T) {
	rig, ctx := s.Rig(t, Tuning{}), t.Context()
	opts := &vfs.WriteOptions{ContentType: "text/csv", Metadata: map[string]string{"owner": "a b/c=%41", "city_2": "Zürich 東京", "expires": "never"}}
	for name, size := range s.sizes() {
		Must(t, rig.Direct.WriteFrom(ctx, name, bytes.NewReader(Data(size)), opts))
		stat, err := rig.Direct.Stat(ctx, name)
		Must(t, err)
		r, err := rig.Direct.Open(ctx, name)
		Must(t, err)
		Must(t, r.Close())
		for _, info := range []vfs.Info{stat, r.Info()} {
			if info.ContentType != opts.ContentType || !maps.Equal(info.Metadata, opts.Metadata) || info.Stamp.WriteID == "" {
				t.Errorf("%s: %+v, want %+v and a stamp", name, info, opts)
			}
		}
	}
	Must(t, rig.Direct.WriteFile(ctx, "page", []byte("<html></html>")))
	if info, err := rig.Direct.Stat(ctx, "page"); err != nil || info.ContentType != "application/octet-stream" {
		t.Errorf("Stat = %+v, %v; want no guess at the content type", info, err)
	}
}

// foreignObjects reads what another program stored.
func (s Suite) foreignObjects(t *testing.T) {
	t.Run("gzip stays packed", func(t *testing.T) {
		rig := s.Rig(t, Tuning{})
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := w.Write(make([]byte, 10_000))
		Must(t, errors.Join(err, w.Close()))
		s.Plant(t, rig.Prefix+"/packed", packed.Bytes(), "gzip")
		WantFile(t, rig.Direct, "packed", packed.Bytes())
		r, err := rig.Direct.OpenRange(t.Context(), "packed", 3, 10)
		Must(t, err)
		defer r.Close()
		if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, packed.Bytes()[3:13]) {
			t.Errorf("read %x, %v; want %x", got, err, packed.Bytes()[3:13])
		}
	})
	t.Run("keys are not escaped", func(t *testing.T) {
		rig := s.Rig(t, Tuning{})
		names := []string{`"q"`, "a b+c", "dt=12%3A00/x#1?", "y__0x41__", "z__0x2f__/é"}
		for _, name := range names {
			s.Plant(t, rig.Prefix+"/"+name, []byte(name), "")
			WantFile(t, rig.Direct, name, []byte(name))
			WantError(t, name, rig.Direct.WriteFile(t.Context(), name, nil), vfs.ErrExist)
		}
		wantNames(t, rig.Direct, ".", vfs.ListOptions{Recursive: true}, names...)
		wantNames(t, rig.Direct, "z__0x2f__", vfs.ListOptions{}, names[4])
		wantNames(t, rig.Direct, "dt=12%3A00", vfs.ListOptions{}, names[2])
		Must(t, rig.Direct.Remove(t.Context(), names...))
		s.WantClean(t, rig)
	})
	t.Run("folder markers are not files", func(t *testing.T) {
		rig, ctx := s.Rig(t, Tuning{}), t.Context()
		for _, marker := range []string{"d/", "d/empty/"} {
			s.Plant(t, rig.Prefix+"/"+marker, nil, "")
		}
		Must(t, rig.Direct.WriteFile(ctx, "d/file", []byte("x")))
		wantNames(t, rig.Direct, ".", vfs.ListOptions{}, "d/")
		wantNames(t, rig.Direct, "d", vfs.ListOptions{}, "d/empty/", "d/file")
		wantNames(t, rig.Direct, ".", vfs.ListOptions{Recursive: true}, "d/file")
		_, err := rig.Direct.ReadFile(ctx, "d/empty")
		WantError(t, "ReadFile of a folder", err, vfs.ErrNotExist)
		Must(t, rig.Direct.Backend().Remove(ctx, vfs.RemoveRequest{Folders: []string{"d", "d/file"}}))
		wantNames(t, rig.Direct, "d", vfs.ListOptions{}, "d/file")
	})
}

func wantNames(t *testing.T, fsys *vfs.FS, dir string, opts vfs.ListOptions, want ...string) {
	t.Helper()
	if got := Names(t, fsys, dir, opts); !slices.Equal(got, want) {
		t.Errorf("List(%q, %+v) = %d names, %.12q; want %d, %.12q", dir, opts, len(got), got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}

// longListing lists, with faults, more than a page of names that servers sort differently.
func (s Suite) longListing(t *testing.T) {
	if testing.Short() {
		t.Skip("a page is a thousand files")
	}
	rig := s.Rig(t, Tuning{})
	files, top := []string{"a/x", "a/y", "a0", "z/x"}, []string{"a/", "a0", "z/"}
	for i := range 1010 {
		name := fmt.Sprintf("a-%04d", i)
		files, top = append(files, name), append(top, name)
	}
	slices.Sort(files)
	slices.Sort(top)
	var writers errgroup.Group
	writers.SetLimit(8)
	for _, name := range files {
		writers.Go(func() error { return rig.Direct.WriteFile(t.Context(), name, nil) })
	}
	Must(t, writers.Wait())

	rig.Proxy.Script(faultproxy.Rule{Skip: 1, Times: 5, Fault: faultproxy.Status(http.StatusServiceUnavailable)})
	wantNames(t, rig.Faulty, ".", vfs.ListOptions{}, top...)
	rig.wantFired(t, 5)
	wantNames(t, rig.Direct, ".", vfs.ListOptions{Recursive: true}, files...)
	for _, after := range []string{"a", "a-0500", "a-1009", "a/", "a/x", "a0", "zz"} {
		for recursive, all := range map[bool][]string{false: top, true: files} {
			want := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return name <= after })
			wantNames(t, rig.Direct, ".", vfs.ListOptions{StartAfter: after, Recursive: recursive}, want...)
		}
	}
	Must(t, rig.Direct.RemoveAll(t.Context(), "."))
	s.WantClean(t, rig)
}

// nothingOutlivesClose uses the backend's own transport, which Close must empty.
func (s Suite) nothingOutlivesClose(t *testing.T) {
	server, ctx := testservers.Get(t, s.Kind), t.Context()
	server.Setenv(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	fsys, err := vfs.OpenURL(ctx, server.FreshURL(), s.Scheme(Tuning{PartSize: s.PartSize, StallTimeout: patience}))
	Must(t, err)
	defer fsys.Close()
	for name, size := range s.sizes() {
		Must(t, fsys.WriteFile(ctx, name, Data(size)))
		r, err := fsys.Open(ctx, name)
		Must(t, err)
		Must(t, r.Close())
	}
	wantNames(t, fsys, ".", vfs.ListOptions{}, "multipart", "small")
}
