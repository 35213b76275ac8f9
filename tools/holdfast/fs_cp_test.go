//go:build unix

package main

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"io/fs"
	"iter"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func workingDisk(t *testing.T) *vfs.FS {
	disk, err := local.New(".", nil)
	must(t, err)
	return disk
}

// mountLayer serves a URL scheme from a layer over a storage.
func (s *shell) mountLayer(scheme string, disk *vfs.FS, wrap func(vfs.Backend) vfs.Backend) {
	s.schemes = append(s.schemes, vfs.Scheme{Names: []string{scheme}, Open: func(_ context.Context, u *url.URL) (*vfs.FS, error) {
		return disk.Layer(wrap).Sub(strings.TrimPrefix(strings.TrimSuffix("./"+strings.Trim(u.Path, "/"), "/"), "./"))
	}})
}

// watched calls a function after each read of a file's bytes.
type watched struct {
	vfs.Backend
	afterRead func(name string, n int)
}

func (w watched) Open(ctx context.Context, req vfs.OpenRequest) (vfs.Object, error) {
	object, err := w.Backend.Open(ctx, req)
	return watchedObject{object, w}, err
}

type watchedObject struct {
	vfs.Object
	watched watched
}

func (o watchedObject) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	body, err := o.Object.Read(ctx, r)
	return watchedBody{body, o}, err
}

type watchedBody struct {
	io.ReadCloser
	object watchedObject
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.object.watched.afterRead(b.object.Info().Name, n)
	return n, err
}

func TestCopyOfAChangingFileIsRefused(t *testing.T) {
	for desc, c := range map[string]struct {
		age       time.Duration
		hidesTime bool
	}{"an old file": {age: time.Hour}, "within one tick of the clock": {age: -time.Second, hidesTime: true}} {
		t.Run(desc, func(t *testing.T) {
			sh, written := newShell(t), time.Now().Add(-c.age)
			sh.write("in/db", strings.Repeat("a", 1<<20))
			must(t, os.Chtimes("in/db", written, written))
			var changed bool
			sh.mountLayer("live", workingDisk(t), func(inner vfs.Backend) vfs.Backend {
				if c.hidesTime { // as late as can be, so that a slow machine does not age it
					written = time.Now().Add(-c.age)
					must(t, os.Chtimes("in/db", written, written))
				}
				return watched{inner, func(string, int) {
					if !changed {
						changed = true
						sh.write("in/db", strings.Repeat("b", 1<<20))
					}
					if c.hidesTime {
						must(t, os.Chtimes("in/db", written, written))
					}
				}}
			})
			sh.run(exit.CouldNotLook, "fs", "cp", "live:///in", "out").complains("db", "changed")
			sh.wantFiles(".", "in/db")
		})
	}
}

func TestCopyGrantsNoMoreThanItsSource(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	sh := newShell(t)
	for name, mode := range map[string]fs.FileMode{"a": 0o644, "key": 0o600, "run": 0o755, "z/inside": 0o644} {
		sh.write("home/in/"+name, "data")
		must(t, os.Chmod("home/in/"+name, mode))
	}
	must(t, os.Chmod("home/in/z", 0o700))
	must(t, os.Chmod("home", 0o700))
	must(t, os.Mkdir("home/in/vault", 0o700))
	sh.run(exit.OK, "fs", "cp", "home/in", "out")
	sh.run(exit.OK, "fs", "cp", "home/in/key", "copied")
	sh.run(exit.OK, "fs", "put", "home/in/key", "stored")
	sh.run(exit.OK, "fs", "get", "stored", "fetched")
	sh.run(exit.OK, "fs", "put", "-r", "home/in", "tree")
	for name, want := range map[string]fs.FileMode{
		"out/a": 0o644, "out/key": 0o600, "out/.key.hfsum": 0o600, "out/run": 0o755, "out/z/inside": 0o600, "out/vault": 0o700,
		"copied": 0o600, "stored": 0o600, ".stored.hfsum": 0o600, "fetched": 0o600,
		"tree/a": 0o644, "tree/key": 0o600, "tree/z/inside": 0o600, "tree/.holdfast-tree": 0o600,
	} {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: got %v, %v; want mode %o", name, info, err, want)
		}
	}
}

func TestCopyNamesWhatItLeavesBehind(t *testing.T) {
	sh := newShell(t)
	sh.write("outside/secret", "not the tree's")
	sh.write("in/f", "data")
	must(t, os.MkdirAll("in/hollow/deep", 0o777))
	sh.run(exit.OK, "fs", "cp", "in", "disk")
	sh.run(exit.OK, "fs", "ls", "disk/hollow").prints("deep/\n")
	sh.mount("mem", mem.New(nil))
	sh.run(exit.Failed, "fs", "cp", "in", "mem:///d").complains("hollow/deep: left behind", "put -r").shows("Copied 1 file")

	for name, target := range map[string]string{"to-file": "../outside/secret", "to-folder": "../outside", "broken": "nowhere"} {
		must(t, os.Symlink(target, "in/"+name))
	}
	must(t, syscall.Mkfifo("in/pipe", 0o600))
	sh.run(exit.Failed, "fs", "cp", "in", "out").complains("to-file: left behind", "to-folder: left behind", "broken: left behind", "pipe: left behind")
	sh.wantFiles("out", ".f.hfsum", "f")
}

func TestCopyGoesOnPastAnUnreadableFolder(t *testing.T) {
	sh := newShell(t)
	for _, name := range []string{"a/f", "closed/f", "z/f"} {
		sh.write("in/"+name, "data")
	}
	sh.mount("guarded", workingDisk(t), faultfs.Fail(faultfs.List, "in/closed").With(vfs.ErrPermission))
	sh.run(exit.CouldNotLook, "fs", "cp", "guarded:///in", "out").complains("closed", "permission denied").shows("Copied 2 files")
	sh.wantFiles("out", "a/.f.hfsum", "a/f", "z/.f.hfsum", "z/f")
}

func TestCheckAndSealGoOnPastAnUnreadableFolder(t *testing.T) {
	sh := newShell(t)
	for _, name := range []string{"a/f", "closed/f", "z/f"} {
		sh.write("in/"+name, "data")
	}
	sh.mountLayer("guarded", workingDisk(t), func(inner vfs.Backend) vfs.Backend { return closedFolder{inner, "in/closed"} })
	sh.run(exit.CouldNotLook, "fs", "seal", "guarded:///in").complains("closed", "permission denied").shows("Sealed 2 files")
	sh.run(exit.CouldNotLook, "fs", "check", "guarded:///in").complains("closed").shows("2 ok", "1 unreadable")
	sh.write("in/z/f", "DATA")
	sh.run(exit.Failed, "fs", "check", "guarded:///in").shows("corrupt     z/f")
	sh.write("in/.holdfast-incomplete", "")
	sh.run(exit.Failed, "fs", "check", "guarded:///in").complains("closed").shows("1 incomplete", "1 unreadable")
}

// closedFolder fails each listing that would have to enter a folder.
type closedFolder struct {
	vfs.Backend
	name string
}

func (c closedFolder) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	if dir == c.name || opts.Recursive {
		return func(yield func(vfs.Info, error) bool) { yield(vfs.Info{}, vfs.ErrPermission) }
	}
	return c.Backend.List(ctx, dir, opts)
}

func TestCopyNamesAFileThatIsLost(t *testing.T) {
	sh := newShell(t)
	sh.put("in/gone", "data")
	sh.put("in/here", "data")
	must(t, os.Remove("in/gone"))
	sh.run(exit.Failed, "fs", "cp", "in", "out").complains("gone: ").shows("Copied 1 file")
}

func hadoopChecksum(data string) string {
	return string(binary.BigEndian.AppendUint32([]byte("crc\x00\x00\x00\x02\x00"), crc32.ChecksumIEEE([]byte(data))))
}

func TestCopyKeepsWhatIsNotOurs(t *testing.T) {
	sh := newShell(t)
	sh.mount("mem", mem.New(nil))
	theirs := map[string]string{
		"part-0": "rows", ".part-0.crc": hadoopChecksum("rows"), "fw.bin": "rom", "fw.bin.crc": "1234abcd", ".fw.bin.crc": "notes",
		"_delta_log/00001.crc": `{"tableSizeBytes":1}`, "_delta_log/.00001.crc.crc": hadoopChecksum(`{"tableSizeBytes":1}`),
	}
	for name, content := range theirs {
		sh.write("in/"+name, content)
	}
	sh.run(exit.OK, "fs", "cp", "in", "mem:///d")
	sh.run(exit.OK, "fs", "cp", "mem:///d", "out")
	must(t, os.Remove("out/.part-0.crc")) // as a kill would leave it
	sh.run(exit.OK, "fs", "cp", "mem:///d", "out").shows("1 already there and now sealed")
	for _, name := range sh.files("out") {
		if !strings.HasSuffix(name, ".hfsum") && sh.read("out/"+name) != theirs[name] {
			t.Errorf("%s is not the source's", name)
		}
		delete(theirs, name)
	}
	if len(theirs) > 0 {
		t.Errorf("left behind: %q", theirs)
	}
}

// Only on a local disk does Spark keep Hadoop's checksum of a file that it writes again.
func TestCopyLeavesNoSumThatSparkWouldLetGoStale(t *testing.T) {
	sh, remote := newShell(t), mem.New(nil)
	sh.mount("mem", remote)
	sh.write("in/offsets/0", "v1")
	sh.write("in/offsets/.0.crc", hadoopChecksum("v1"))
	sh.run(exit.OK, "fs", "cp", "in", "out")
	sh.wantFiles("out", "offsets/.0.crc", "offsets/0")
	sh.run(exit.OK, "fs", "cp", "in", "mem:///")
	for info, err := range remote.List(t.Context(), ".", &vfs.ListOptions{Recursive: true}) {
		if err != nil || info.Name != "offsets/0" {
			t.Errorf("the copy has %s, %v", info.Name, err)
		}
	}
}

func TestARerunOfCopyDownloadsNoData(t *testing.T) {
	sh := newShell(t)
	var downloaded atomic.Int64
	sh.mountLayer("far", mem.New(nil), func(inner vfs.Backend) vfs.Backend {
		return watched{inner, func(_ string, n int) { downloaded.Add(int64(n)) }}
	})
	sh.write("in/f", strings.Repeat("a", 1<<20))
	for _, route := range [][2]string{{"in", "far:///a"}, {"far:///a", "far:///b"}, {"far:///b", "out"}} {
		sh.run(exit.OK, "fs", "cp", route[0], route[1]).shows("Copied 1 file")
		downloaded.Store(0)
		sh.run(exit.OK, "fs", "cp", route[0], route[1]).shows("1 already there")
		if got := downloaded.Load(); got > 1000 {
			t.Errorf("%s to %s again: %d bytes were downloaded", route[0], route[1], got)
		}
	}
	// The same size, and for out/f the same stamp and sidecar.
	sh.write("in/f", strings.Repeat("b", 1<<20))
	sh.write("out/f", strings.Repeat("b", 1<<20))
	sh.run(exit.Failed, "fs", "cp", "in", "far:///a").complains("other content")
	sh.run(exit.Failed, "fs", "cp", "far:///b", "out").complains("f: corrupt")
}

func TestWhatAnEmptyVariableNamesIsNeverRemoved(t *testing.T) {
	sh := newShell(t)
	sh.mount("s3", mem.New(nil))
	sh.put("s3://bucket/keep/f", "data")
	sh.write("jobs/deep/f", "data")
	top, err := os.Getwd()
	must(t, err)
	must(t, os.Symlink("jobs", "alias"))
	t.Chdir("jobs/deep")
	for _, url := range []string{
		"s3://bucket/", "s3://bucket", "s3://bucket//", "s3://bucket/.", "s3://bucket/keep/..",
		".", "./", "..", "../", "x/..", "../deep", top + "/jobs/", top + "/alias/deep", "file://" + top + "/jobs/deep/",
		"file://localhost" + top + "/jobs", "FILE://" + top + "/j%6Fbs/deep",
	} {
		sh.run(exit.Failed, "fs", "rm", "-r", url).complains("never removed")
	}
	sh.run(exit.OK, "fs", "rm", "-r", top+"/alias")
	sh.wantFiles(top, "jobs/deep/f")
	sh.run(exit.OK, "fs", "cat", "s3://bucket/keep/f").prints("data")
	sh.run(exit.OK, "fs", "rm", "-r", "--json", "s3://bucket/keep/").prints(`{"status":"done","path":"s3://bucket/keep/"}` + "\n")
}
