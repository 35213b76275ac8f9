package vfs_test

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestRetries(t *testing.T) {
	ctx := t.Context()
	readFile := func(fsys *vfs.FS) error { _, err := fsys.ReadFile(ctx, "f"); return err }
	for op, call := range map[vfs.Op]func(*vfs.FS) error{
		vfs.OpOpen:   readFile,
		vfs.OpRead:   readFile,
		vfs.OpStat:   func(fsys *vfs.FS) error { _, err := fsys.Stat(ctx, "f"); return err },
		vfs.OpList:   func(fsys *vfs.FS) error { _, err := list(t, fsys, nil); return err },
		vfs.OpRemove: func(fsys *vfs.FS) error { return fsys.Remove(ctx, "f") },
		vfs.OpSweep:  func(fsys *vfs.FS) error { _, err := fsys.Sweep(ctx, ".", time.Now()); return err },
	} {
		t.Run(string(op), func(t *testing.T) {
			for _, tt := range []struct {
				fault faultfs.Fault
				want  error
				calls int
			}{
				{faultfs.LoseReply(op, "*").Times(7), nil, 8},
				{faultfs.LoseReply(op, "*"), vfs.ErrUnavailable, 8},
				{faultfs.Fail(op, "*").With(vfs.ErrPermission), vfs.ErrPermission, 1},
			} {
				fsys, script := faultfs.Wrap(holding(t, "f"), tt.fault)
				if wantError(t, call(fsys), tt.want); script.Calls(op) != tt.calls {
					t.Errorf("%d calls; want %d", script.Calls(op), tt.calls)
				}
			}
		})
	}
}

// downBackend answers each Stat with a passing fault.
type downBackend struct {
	vfs.Backend
	called func()
}

func (b downBackend) Stat(context.Context, string) (vfs.Info, error) {
	b.called()
	return vfs.Info{}, vfs.ErrUnavailable
}

func TestRetryOptions(t *testing.T) {
	calls := 0
	_, err := vfs.New(downBackend{called: func() { calls++ }}, &vfs.Options{Retry: vfs.Retry{Attempts: 1}}).Stat(t.Context(), "f")
	if wantError(t, err, vfs.ErrUnavailable); calls != 1 {
		t.Errorf("%d calls; want 1", calls)
	}

	ctx, cancel := context.WithCancel(t.Context())
	_, err = vfs.New(downBackend{called: cancel}, nil).Stat(ctx, "f")
	wantError(t, err, context.Canceled)
	wantError(t, err, vfs.ErrUnavailable)
}

// 100 bytes are promised and 5 arrive, every time: that is an error, and no end of file.
func TestB7_CutStreamIsNotTheEnd(t *testing.T) {
	name := strings.Repeat("n", 100)
	for _, cause := range []error{io.EOF, io.ErrUnexpectedEOF, vfs.ErrUnavailable} {
		fsys, _ := faultfs.Wrap(holding(t, name), faultfs.CutStream("*", 5).With(cause))
		r, err := fsys.Open(t.Context(), name)
		must(t, err)
		_, copyErr := io.Copy(io.Discard, r)
		must(t, r.Close())
		data, readErr := fsys.ReadFile(t.Context(), name)
		at, err := fsys.OpenReaderAt(t.Context(), name)
		must(t, err)
		_, atErr := at.ReadAt(make([]byte, 10), 0)
		must(t, at.Close())
		for _, err := range []error{copyErr, readErr, atErr} {
			if wantError(t, err, vfs.ErrUnavailable); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || data != nil {
				t.Errorf("%v passes for an end of file, with %q", err, data)
			}
		}
	}
}

func TestStreamResumesAsLongAsItProgresses(t *testing.T) {
	const name = "abcdefghijklmnopqrstuvwxyz"
	fsys, script := faultfs.Wrap(holding(t, name))
	for offset := range int64(20) {
		script.Add(faultfs.CutStream("*", offset+3).Times(1))
	}
	r, err := fsys.OpenRange(t.Context(), name, 2, 23)
	must(t, err)
	defer r.Close()
	if data, err := io.ReadAll(r); err != nil || string(data) != name[2:25] || script.Fired() != 20 {
		t.Errorf("ReadAll = %q, %v after %d cuts", data, err, script.Fired())
	}
}

func TestFileRemovedDuringReadIsChanged(t *testing.T) {
	for _, faults := range [][]faultfs.Fault{
		{faultfs.CutStream("*", 2).Times(1), faultfs.Fail(faultfs.Read, "*").With(vfs.ErrNotExist)},
		{faultfs.CutStream("*", 2).With(vfs.ErrNotExist)},
	} {
		fsys, _ := faultfs.Wrap(holding(t, "file"), faults...)
		_, err := fsys.ReadFile(t.Context(), "file")
		wantError(t, err, vfs.ErrChanged)
	}
}

func TestListingResumes(t *testing.T) {
	disk := holding(t, "a-b", "a/x", "a/y", "a0", "b/x", "c", "d", "e", "f", "g", "h", "i")
	for _, opts := range []*vfs.ListOptions{nil, {Recursive: true}, {Prefix: "a"}, {StartAfter: "a/"}} {
		want, err := list(t, disk, opts)
		must(t, err)
		fsys, script := faultfs.Wrap(disk, faultfs.CutList("*", 1))
		if got, err := list(t, fsys, opts); err != nil || !slices.Equal(got, want) || script.Calls() != len(want) {
			t.Errorf("List(%+v) = %q, %v in %d calls; want %q, one a call", opts, got, err, script.Calls(), want)
		}
	}
	fsys, _ := faultfs.Wrap(disk, faultfs.CutList("*", 2).Times(1), faultfs.CutList("*", 0))
	got, err := list(t, fsys, nil)
	if wantError(t, err, vfs.ErrUnavailable); len(got) != 2 {
		t.Errorf("before the error came %q", got)
	}
}
