package vfs_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// A create lands and its reply is lost. It is a success if the file is ours,
// "exists" if it is a rival's, even with equal bytes, and otherwise unknown.
func TestB1_LostReply(t *testing.T) {
	type faults = []faultfs.Fault
	var (
		lost   = faultfs.LoseReply(faultfs.Create, "f")
		own412 = lost.With(vfs.ErrExist) // the client retried by itself, and met its own write
		down   = faultfs.Fail(faultfs.Create, "f").With(vfs.ErrUnavailable)
		blind  = faultfs.Fail(faultfs.Stat, "f").With(vfs.ErrUnavailable)
	)
	for name, tt := range map[string]struct {
		faults          faults
		rival, noStamps bool
		want            error
		visible         bool
	}{
		"ours":                        {faults: faults{lost}, visible: true},
		"ours, reported as taken":     {faults: faults{own412}, visible: true},
		"ours, upload reported gone":  {faults: faults{lost.With(vfs.ErrNotExist)}, visible: true},
		"ours, at the third look":     {faults: faults{lost, blind.Times(2)}, visible: true},
		"a rival's equal bytes":       {faults: faults{lost}, rival: true, want: vfs.ErrExist, visible: true},
		"the look fails":              {faults: faults{lost, blind}, want: vfs.ErrUnknownOutcome, visible: true},
		"taken, and the look fails":   {faults: faults{own412, blind}, want: vfs.ErrUnknownOutcome, visible: true},
		"the look is refused":         {faults: faults{lost, blind.With(vfs.ErrPermission)}, want: vfs.ErrUnknownOutcome, visible: true},
		"no stamps to tell by":        {faults: faults{lost}, noStamps: true, want: vfs.ErrUnknownOutcome, visible: true},
		"lost on the way, retried":    {faults: faults{down.Times(7)}, visible: true},
		"lost on the way each time":   {faults: faults{down}, want: vfs.ErrUnknownOutcome},
		"refused after an unanswered": {faults: faults{down.Times(1), down.With(vfs.ErrPermission)}, want: vfs.ErrUnknownOutcome},
		"refused":                     {faults: faults{down.With(vfs.ErrPermission)}, want: vfs.ErrPermission},
		"all refused":                 {faults: faults{faultfs.Fail(faultfs.Any, "*").With(vfs.ErrPermission)}, want: vfs.ErrPermission},
	} {
		t.Run(name, func(t *testing.T) {
			disk := mem.New(&mem.Options{NoStamps: tt.noStamps})
			if tt.rival {
				must(t, disk.WriteFile(t.Context(), "f", []byte("data")))
			}
			fsys, script := faultfs.Wrap(disk, tt.faults...)
			wantError(t, fsys.WriteFile(t.Context(), "f", []byte("data")), tt.want)
			if script.Fired() < len(tt.faults) {
				t.Errorf("%d faults fired %d times", len(tt.faults), script.Fired())
			}
			if data, err := disk.ReadFile(t.Context(), "f"); (string(data) == "data") != tt.visible {
				t.Errorf("ReadFile = %q, %v; want visible: %v", data, err, tt.visible)
			}
		})
	}
}

// The first request lands between the look that missed it and the retry.
func TestB1_RetryMeetsItsOwnLateWrite(t *testing.T) {
	disk := holding(t)
	fsys, script := faultfs.Wrap(disk, faultfs.LandLate(faultfs.Create, "f").Times(1))
	script.Add(faultfs.Hook(faultfs.Create, "f", func(ctx context.Context, _ faultfs.Call) error { return script.Land(ctx) }))
	must(t, fsys.WriteFile(t.Context(), "f", nil))
	if wantFiles(t, disk, "f"); script.Fired() != 2 {
		t.Errorf("fired %d times; want 2", script.Fired())
	}
}

func TestUnknownOutcomeNamesTheRequestThatWentUnanswered(t *testing.T) {
	fsys, _ := faultfs.Wrap(mem.New(nil), faultfs.LandLate(faultfs.Create, "f").Nth(1), faultfs.Fail(faultfs.Create, "f").With(vfs.ErrExist))
	err := fsys.WriteFile(t.Context(), "f", nil)
	if !errors.Is(err, vfs.ErrUnknownOutcome) || !errors.Is(err, vfs.ErrUnavailable) || errors.Is(err, vfs.ErrExist) {
		t.Errorf("WriteFile = %v, want an unknown outcome that says the storage was unavailable", err)
	}
}

func TestCommitCancelledInFlight(t *testing.T) {
	for name, tt := range map[string]struct {
		pause func(vfs.Op, string) (faultfs.Fault, *faultfs.Gate)
		want  error
	}{
		"after it landed": {faultfs.PauseAfter, nil},
		"on its way":      {faultfs.Pause, vfs.ErrUnknownOutcome},
	} {
		t.Run(name, func(t *testing.T) {
			fault, gate := tt.pause(faultfs.Create, "f")
			fsys, _ := faultfs.Wrap(holding(t), fault)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-gate.Reached(); cancel() }()
			wantError(t, fsys.WriteFile(ctx, "f", nil), tt.want)
		})
	}
}

// A source of unknown length fails midway, with the error that looks most like an end.
func TestB7_FailingSourcePublishesNothing(t *testing.T) {
	disk := holding(t)
	source := io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF))
	wantError(t, disk.WriteFrom(t.Context(), "f", source, nil), io.ErrUnexpectedEOF)
	wantFiles(t, disk)
}

func TestFailedWriteSpoilsTheFile(t *testing.T) {
	disk := holding(t)
	fsys, _ := faultfs.Wrap(disk, faultfs.Fail(faultfs.Write, "f").Nth(2))
	w, err := fsys.Create(t.Context(), "f", nil)
	must(t, err)
	for i := range 3 {
		if _, err := w.Write([]byte("x")); errors.Is(err, faultfs.ErrInjected) != (i > 0) {
			t.Errorf("write %d: %v", i, err)
		}
	}
	wantError(t, w.Commit(t.Context()), faultfs.ErrInjected)
	wantFiles(t, disk)
}

// draining hands its bytes to the storage once, as a Backend that sends a
// bytes.Buffer does, and its first request is lost on the way.
type draining struct{ vfs.Backend }

type drainingUpload struct {
	vfs.Upload
	held    bytes.Buffer
	commits int
}

func (d draining) Create(ctx context.Context, req vfs.CreateRequest) (vfs.Upload, error) {
	inner, err := d.Backend.Create(ctx, req)
	return &drainingUpload{Upload: inner}, err
}

func (u *drainingUpload) Write(p []byte) (int, error) { return u.held.Write(p) }

func (u *drainingUpload) Commit(ctx context.Context) error {
	if u.commits++; u.commits == 1 {
		u.held.Reset()
		return vfs.ErrUnavailable
	}
	_, err := u.held.WriteTo(u.Upload)
	return errors.Join(err, u.Upload.Commit(ctx))
}

func TestCommitIsRepeatedOnlyIfTheBackendAllows(t *testing.T) {
	disk := holding(t)
	repeating, _ := faultfs.Wrap(disk) // whose claim must not be inherited
	wantError(t, vfs.New(draining{repeating.Backend()}, nil).WriteFile(t.Context(), "f", []byte("data")), vfs.ErrUnknownOutcome)
	wantFiles(t, disk)
}
