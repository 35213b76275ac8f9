package vfs_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestSub(t *testing.T) {
	disk := holding(t, "a", "d-x", "d/e/old")
	_, err := disk.Sub("../d")
	wantError(t, err, vfs.ErrInvalid)
	d, err := disk.Sub("d")
	must(t, err)
	e, err := d.Sub("e")
	must(t, err)
	wantError(t, e.WriteFile(t.Context(), "../../escaped", nil), vfs.ErrInvalid)
	must(t, e.WriteFile(t.Context(), "new", nil))
	wantFiles(t, d, "e/new", "e/old")
	must(t, d.RemoveAll(t.Context(), "."))
	wantFiles(t, disk, "a", "d-x")
}

func TestSubNamesCorruptFilesItsOwnWay(t *testing.T) {
	corrupt := &vfs.CorruptError{Name: "d/file", Reason: "bad"}
	for _, fault := range []faultfs.Fault{
		faultfs.Fail(faultfs.Open, "*"), faultfs.Fail(faultfs.Read, "*"), faultfs.CutStream("*", 1), faultfs.Fail(faultfs.Create, "*"),
	} {
		faulty, _ := faultfs.Wrap(holding(t, "d/file"), fault.With(corrupt))
		sub, err := faulty.Sub("d")
		must(t, err)
		if _, err = sub.ReadFile(t.Context(), "file"); err == nil {
			must(t, sub.Remove(t.Context(), "file"))
			err = sub.WriteFile(t.Context(), "file", nil)
		}
		if found, ok := errors.AsType[*vfs.CorruptError](err); !ok || found.Name != "file" || err.Error() != "file: corrupt: bad" {
			t.Errorf("got %v", err)
		}
	}
}

func TestReadOnly(t *testing.T) {
	ctx, fsys := t.Context(), holding(t, "f").ReadOnly()
	_, sweepErr := fsys.Sweep(ctx, ".", time.Now())
	for _, err := range []error{fsys.WriteFile(ctx, "g", nil), fsys.Remove(ctx, "f"), fsys.RemoveAll(ctx, "."), sweepErr} {
		wantError(t, err, vfs.ErrReadOnly)
	}
	if wantFiles(t, fsys, "f"); !fsys.Capabilities().ReadOnly {
		t.Error("Capabilities does not say read-only")
	}
}

func TestViewsBorrowAndLayersOwn(t *testing.T) {
	disk := holding(t, "d/f")
	sub, subErr := disk.Sub("d")
	root, rootErr := disk.Sub(".")
	must(t, errors.Join(subErr, rootErr))
	observe := func(vfs.Request) {}
	for _, view := range []*vfs.FS{sub, root, disk.ReadOnly(), sub.Observe(observe)} {
		must(t, view.Close())
		wantFiles(t, disk, "d/f")
	}
	must(t, disk.Observe(observe).Close())
	_, err := sub.Stat(t.Context(), "f")
	wantError(t, err, vfs.ErrClosed)
}

func TestErrorOfABatchHasARealPath(t *testing.T) {
	err := holding(t).ReadOnly().Remove(t.Context(), "a", "b", "c")
	if found, ok := errors.AsType[*fs.PathError](err); !ok || found.Path != "a" || !errors.Is(err, vfs.ErrReadOnly) || !strings.Contains(err.Error(), "3 files") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAFolderIsToldOfTheRoot(t *testing.T) {
	const advice = `the root is "."`
	for _, name := range []string{"", "/"} {
		for _, err := range holding(t, "f").List(t.Context(), name, nil) {
			if !errors.Is(err, vfs.ErrInvalid) || !strings.Contains(err.Error(), advice) {
				t.Errorf("List(%q): %v", name, err)
			}
		}
		if err := holding(t).RemoveAll(t.Context(), name); err == nil || strings.Contains(err.Error(), advice) {
			t.Errorf("RemoveAll(%q): %v", name, err)
		}
	}
}

func TestObserve(t *testing.T) {
	var seen []string
	faulty, _ := faultfs.Wrap(holding(t), faultfs.CutStream("*", 2).Times(1))
	ctx, fsys := t.Context(), faulty.Observe(func(r vfs.Request) {
		seen = append(seen, fmt.Sprintf("%s %s %d %v", r.Op, r.Name, r.Bytes, r.Err))
	})
	must(t, fsys.WriteFile(ctx, "f", []byte("data")))
	wantError(t, fsys.WriteFile(ctx, "f", nil), vfs.ErrExist)
	w, err := fsys.Create(ctx, "discarded", nil)
	must(t, errors.Join(err, w.Close()))
	_, err = fsys.ReadFile(ctx, "f")
	must(t, err)
	_, err = fsys.Stat(ctx, "g")
	wantError(t, err, vfs.ErrNotExist)
	wantFiles(t, fsys, "f")
	must(t, fsys.Remove(ctx, "f", "g"))
	want := []string{
		"create f 4 <nil>", "create f 0 file already exists", "open f 0 <nil>", "read f 4 <nil>",
		"stat g 0 file does not exist", "list . 0 <nil>", "remove f 0 <nil>", "remove g 0 <nil>",
	}
	if !slices.Equal(seen, want) {
		t.Errorf("saw %q; want %q", seen, want)
	}
}

func TestUploadAndDownload(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, disk := t.Context(), holding(t)
	must(t, os.WriteFile("source", []byte("data"), 0o666))
	must(t, disk.UploadFile(ctx, "f", "source", nil))
	if disk.UploadFile(ctx, "g", "missing", nil) == nil || disk.UploadFile(ctx, "g", ".", nil) == nil {
		t.Error("a missing file or a folder was uploaded")
	}
	wantFiles(t, disk, "f")

	if info, err := disk.DownloadFile(ctx, "f", "copy"); err != nil || info.Size != 4 {
		t.Errorf("DownloadFile = %+v, %v", info, err)
	}
	_, err := disk.DownloadFile(ctx, "g", "absent")
	wantError(t, err, vfs.ErrNotExist)
	cut, _ := faultfs.Wrap(disk, faultfs.CutStream("*", 2))
	_, err = cut.DownloadFile(ctx, "f", "cut")
	wantError(t, err, vfs.ErrUnavailable)

	// The path is taken during the download, and then before it.
	raced := disk.Observe(func(vfs.Request) { must(t, os.WriteFile("taken", []byte("mine"), 0o666)) })
	for _, fsys := range []*vfs.FS{raced, disk} {
		_, err = fsys.DownloadFile(ctx, "f", "taken")
		wantError(t, err, vfs.ErrExist)
	}

	entries, err := os.ReadDir(".")
	must(t, err)
	var got []string
	for _, entry := range entries {
		data, err := os.ReadFile(entry.Name())
		must(t, err)
		got = append(got, entry.Name()+"="+string(data))
	}
	if want := []string{"copy=data", "source=data", "taken=mine"}; !slices.Equal(got, want) {
		t.Errorf("the folder holds %q; want %q", got, want)
	}
}

func TestUploadFileTakesOptions(t *testing.T) {
	source, disk := filepath.Join(t.TempDir(), "source"), holding(t)
	must(t, os.WriteFile(source, []byte("data"), 0o666))
	opts := &vfs.WriteOptions{ContentType: "text/plain"}
	must(t, disk.UploadFile(t.Context(), "f", source, opts))
	if info, err := disk.Stat(t.Context(), "f"); err != nil || info.ContentType != "text/plain" || opts.SizeHint != 0 {
		t.Errorf("Stat = %+v, %v, and the options are now %+v", info, err, opts)
	}
}

func TestDownloadSyncsTheFolderLast(t *testing.T) {
	dir, failure := t.TempDir(), errors.New("no sync")
	_, err := holding(t, "f").DownloadWith(t.Context(), "f", filepath.Join(dir, "copy"), func(folder string) error {
		if entries, err := os.ReadDir(folder); err != nil || folder != dir || len(entries) != 1 || entries[0].Name() != "copy" {
			t.Errorf("%s was synced, holding %v, %v", folder, entries, err)
		}
		return failure
	})
	if !errors.Is(err, vfs.ErrUnknownOutcome) || !errors.Is(err, failure) {
		t.Errorf("got %v; want the failed sync, as an unknown outcome", err)
	}
}

func TestIOFSFailureIsNotAbsence(t *testing.T) {
	// It looks for a file, then into the folder, then for an empty folder in the parent.
	for nth := range 3 {
		fsys, _ := faultfs.Wrap(holding(t), faultfs.Fail(faultfs.Any, "*").Nth(nth+1))
		_, err := fs.Stat(fsys.IOFS(t.Context()), "missing")
		wantError(t, err, faultfs.ErrInjected)
	}
}

func TestIOFSRefusesBadSeeks(t *testing.T) {
	file, err := holding(t, "f").IOFS(t.Context()).Open("f")
	must(t, err)
	seeker := file.(io.Seeker)
	_, err = seeker.Seek(-2, io.SeekEnd)
	wantError(t, err, vfs.ErrInvalid)
	_, err = seeker.Seek(0, 7)
	wantError(t, err, vfs.ErrInvalid)
	must(t, file.Close())
	_, err = seeker.Seek(0, io.SeekStart)
	wantError(t, err, vfs.ErrClosed)
}

func TestBadNamesReachNoStorage(t *testing.T) {
	ctx := t.Context()
	fsys, script := faultfs.Wrap(holding(t))
	for _, name := range []string{"", "..", "../x", "/x", "x/", "x//y", "x/../y", "x\x00", "\xff"} {
		_, statErr := fsys.Stat(ctx, name)
		_, readErr := fsys.ReadFile(ctx, name)
		_, sweepErr := fsys.Sweep(ctx, name, time.Now())
		for _, err := range []error{statErr, readErr, sweepErr, fsys.Remove(ctx, "fine", name), fsys.RemoveAll(ctx, name), fsys.WriteFile(ctx, name, nil)} {
			wantError(t, err, vfs.ErrInvalid)
		}
	}
	wantError(t, fsys.WriteFile(ctx, strings.Repeat("n", 256)+"/x", nil), vfs.ErrInvalid)
	if script.Calls() != 0 {
		t.Errorf("%d calls were made", script.Calls())
	}
}

func TestRemoveAllOfSeveralBatches(t *testing.T) {
	names := []string{"kept"}
	for i := range 2100 {
		names = append(names, fmt.Sprint("d/", i))
	}
	fsys := holding(t, names...)
	must(t, fsys.RemoveAll(t.Context(), "d"))
	wantFiles(t, fsys, "kept")
}

func FuzzStamp(f *testing.F) {
	f.Add("d/f", vfs.Stamp{WriteID: "ID"}.Encode("f"))
	f.Add("f", vfs.Stamp{WriteID: "ID", HasChecksum: true, Size: 12, CRC32C: 7}.Encode("f"))
	f.Add("f", "1.ID")
	f.Fuzz(func(t *testing.T, name, text string) {
		stamp := vfs.DecodeStamp(name, text)
		if again := vfs.DecodeStamp(name, stamp.Encode(name)); again != stamp || stamp.Size < 0 {
			t.Errorf("%+v came back as %+v", stamp, again)
		}
	})
}

func TestStampBelongsToItsBaseName(t *testing.T) {
	stamp := vfs.Stamp{WriteID: "ID", HasChecksum: true, Size: 1 << 40, CRC32C: 1<<32 - 1}
	for name, want := range map[string]vfs.Stamp{"a/f": stamp, "b/f": stamp, "a/g": {}} {
		if got := vfs.DecodeStamp(name, stamp.Encode("a/f")); got != want {
			t.Errorf("under %s it reads %+v; want %+v", name, got, want)
		}
	}
}
