package hdfs

import (
	"bytes"
	"context"
	"io"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	gohdfs "github.com/colinmarc/hdfs/v2"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast/holdfast/vfs"
)

// After a read just inside the second block, the client's own ReadAt gives that
// block's bytes for a small offset in the first.
func TestReadAtInAnyOrder(t *testing.T) {
	f, body := newFolder(t), noise(1, 3*testBlock+777)
	f.put("f", body)
	r, err := f.open().OpenReaderAt(t.Context(), "f")
	f.must(err)
	defer r.Close()
	check := func(offset, length int) {
		got := make([]byte, min(length, len(body)-offset))
		if _, err := r.ReadAt(got, int64(offset)); err != nil || !bytes.Equal(got, body[offset:][:len(got)]) {
			t.Errorf("%d bytes at %d are wrong (%v)", len(got), offset, err)
		}
	}
	for _, offset := range []int{testBlock + 100, 200, 2*testBlock - 1, testBlock, 3*testBlock + 776, 0} {
		check(offset, 50)
	}
	var readers sync.WaitGroup
	for seed := range uint64(4) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 25 {
				check(random.IntN(4)*testBlock+random.IntN(777), 1+random.IntN(1<<random.IntN(22)))
			}
		})
	}
	readers.Wait()
}

// cutAfter ends the first streams from a DataNode, as a clean close would.
func cutAfter(limit int64, streams int, cuts *atomic.Int64) func(*Options) {
	return onDatanodes(func(nth int, c *datanodeConn) {
		c.read = func(offset int64, data []byte) (int, error) {
			if nth > streams {
				return len(data), nil
			} else if offset >= limit {
				cuts.Add(1)
				return 0, io.EOF
			}
			return int(min(int64(len(data)), limit-offset)), nil
		}
	})
}

// A DataNode's stream ends early. That is never the end of the file: the read resumes, or fails.
func TestB7_CutStreamIsNotTheEnd(t *testing.T) {
	f, body := newFolder(t), noise(1, 2*testBlock+5)
	f.put("f", body)
	var cuts atomic.Int64
	got, err := f.open(cutAfter(100_000, 4, &cuts), fewRetries).ReadFile(t.Context(), "f")
	if err != nil || !bytes.Equal(got, body) || cuts.Load() != 4 {
		t.Errorf("after %d cuts: %d bytes, %v; want all %d after 4", cuts.Load(), len(got), err, len(body))
	}
	// These fall in the answer to the request, at its end, and in the first packet's header and checksums.
	for limit := range int64(60) {
		fsys := f.open(cutAfter(limit, math.MaxInt, &cuts), func(o *Options) { o.Retry = vfs.Retry{Attempts: 1} })
		r, err := fsys.Open(t.Context(), "f")
		f.must(err)
		_, err = io.ReadAll(r)
		wantError(t, "a stream that is always cut", err, vfs.ErrUnavailable)
		f.must(r.Close())
		f.must(fsys.Close())
	}
}

func TestHDFSChecksumFailure(t *testing.T) {
	f, body := newFolder(t), noise(1, 4000)
	f.put("f", body)
	flipping := func(streams int) *vfs.FS {
		return f.open(onDatanodes(func(nth int, c *datanodeConn) {
			c.read = func(_ int64, data []byte) (int, error) {
				if at := bytes.Index(data, body[2100:2110]); at >= 0 && nth <= streams {
					data[at] ^= 1
				}
				return len(data), nil
			}
		}))
	}
	if got, err := flipping(1).ReadFile(t.Context(), "f"); err != nil || !bytes.Equal(got, body) {
		t.Errorf("a bit flipped once on the way: %d bytes, %v; want the file", len(got), err)
	}
	_, err := flipping(math.MaxInt).ReadFile(t.Context(), "f")
	wantError(t, "a bit that is always wrong", err, vfs.ErrCorrupt)
}

func TestReplacedFileIsErrChanged(t *testing.T) {
	// The replacement comes before the reader's first look, or between that and its request for the blocks.
	for _, method := range []string{"getFileInfo", "getBlockLocations"} {
		t.Run(method, func(t *testing.T) {
			f := newFolder(t)
			f.put("f", []byte("first"))
			var armed atomic.Bool
			other := f.open()
			faults := &tap{decide: func(m string, _ int) action {
				if m == method && armed.Swap(false) {
					f.must(other.Remove(t.Context(), "f"))
					f.must(other.WriteFile(t.Context(), "f", []byte("other")))
				}
				return action{}
			}}
			r, err := f.open(faults.install).OpenReaderAt(t.Context(), "f")
			f.must(err)
			defer r.Close()
			armed.Store(true)
			_, err = r.ReadAt(make([]byte, 5), 0)
			wantError(t, "ReadAt of a replaced file", err, vfs.ErrChanged)
			f.must(other.Remove(t.Context(), "f"))
			_, err = r.ReadAt(make([]byte, 5), 0)
			wantError(t, "ReadAt of a removed file", err, vfs.ErrChanged)
		})
	}
}

func TestStatNeverMixesTwoFiles(t *testing.T) {
	f := newFolder(t)
	f.put("f", []byte("short"))
	other := f.open()
	faults := &tap{decide: func(method string, nth int) action {
		if method == "getXAttrs" && nth == 1 {
			f.must(other.Remove(t.Context(), "f"))
			f.must(other.WriteFile(t.Context(), "f", []byte("much longer")))
		}
		return action{}
	}}
	info, err := f.open(faults.install).Stat(t.Context(), "f")
	if err != nil || info.Size != 11 || info.Stamp.Size != 11 {
		t.Errorf("Stat = %+v, %v; want the size and the stamp of the second file", info, err)
	}
}

func TestCancelStopsARead(t *testing.T) {
	f := newFolder(t)
	f.put("f", []byte("payload"))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	silent := deadServers["silent"](t)
	fsys := f.open(func(o *Options) { o.StallTimeout = time.Hour }, onDatanodes(func(_ int, c *datanodeConn) {
		_ = c.Close()
		var err error
		c.Conn, err = silent(ctx, "tcp", "")
		f.must(err)
		c.write = func([]byte) error { cancel(); return nil }
	}))
	_, err := fsys.ReadFile(ctx, "f")
	wantError(t, "ReadFile", err, context.Canceled)
}

// The test server is too old for erasure coding, so a policy is added to a real file's status.
func TestErasureCodedFileIsRefused(t *testing.T) {
	f, body := newFolder(t), []byte("payload")
	f.put("old", body)
	info, err := f.plainClient().Stat(f.root + "/old")
	f.must(err)
	status, err := proto.Marshal(info.Sys().(*gohdfs.FileStatus))
	f.must(err)
	const fieldPolicy = 17
	status = appendBytesField(status, fieldPolicy, []byte{4 << 3, 1})
	fsys := f.open(on("getFileInfo", math.MaxInt, action{reply: func(r request) []byte {
		if bytes.HasSuffix(bytesField(r.body, fieldSource), []byte("/new")) {
			return frame(replyHeader(r, 0), nil)
		}
		return frame(replyHeader(r, 0), appendBytesField(nil, 1, status))
	}}).install)

	_, err = fsys.ReadFile(t.Context(), "old")
	wantError(t, "ReadFile", err, vfs.ErrUnsupported)
	wantError(t, "WriteFile", fsys.WriteFile(t.Context(), "new", body), vfs.ErrUnsupported)
	f.wantOnly(map[string][]byte{"old": body})
}
