package conformance

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/holdfast/holdfast/vfs"
)

func (s *suite) remove() {
	s.writeAll("a", "ab", "b", "d/x", "d/y")
	s.must(s.fsys.Remove(s.ctx))
	s.must(s.fsys.Remove(s.ctx, "a", "missing", "d/y", "a"))
	s.wantAbsent("a")
	s.must(s.fsys.Remove(s.ctx, "d"))       // a folder is no file
	s.must(s.fsys.Remove(s.ctx, "b/below")) // nor is there one below a file
	s.wantOnly("ab", "b", "d/x")
	s.wantFile("a", s.write("a", smallSize))
}

func (s *suite) removeAll() {
	s.writeAll("d-x", "d/a", "d/e/f/g", "d0", "dd/a", "file")
	for _, name := range []string{"d", "file", "missing"} {
		s.must(s.fsys.RemoveAll(s.ctx, name))
	}
	s.wantOnly("d-x", "d0", "dd/a")
	s.wantFile("d/e/f/g", s.write("d/e/f/g", smallSize))
	s.must(s.fsys.RemoveAll(s.ctx, "."))
	s.wantOnly()
	s.wantFile("after", s.write("after", smallSize))
}

func (s *suite) sweep() {
	kept := s.write("d/kept", smallSize)
	data := body("unfinished", s.LargeFileSize)
	spared := s.start(s.ctx, "d-live/file", data, nil)
	if n, err := s.fsys.Sweep(s.ctx, ".", time.Now().Add(-24*time.Hour)); n != 0 || err != nil {
		s.Errorf("Sweep of what is a day old = %d, %v; want 0", n, err)
	}
	swept := s.start(s.ctx, "d/e/swept", data, nil)
	_, err := s.fsys.Sweep(s.ctx, "d", tomorrow())
	s.must(err)
	s.wantList("d", &vfs.ListOptions{Recursive: true, Temporary: true}, "d/kept")
	s.wantFile("d/kept", kept)

	// One write was too young, and then in another folder.
	s.must(spared.Commit(s.ctx))
	s.wantFile("d-live/file", data)
	// The other fails, unless nothing of it had reached the storage.
	if err := swept.Commit(s.ctx); err == nil {
		s.wantFile("d/e/swept", data)
	} else if s.wantAbsent("d/e/swept"); errors.Is(err, vfs.ErrExist) {
		s.Errorf("a swept write reports a rival: %v", err)
	}
}

func (s *suite) cancel() {
	data := s.write("file", s.LargeFileSize)
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	var writers []*vfs.Writer
	for name, size := range s.sizes() {
		writers = append(writers, s.start(ctx, name, body(name, size), nil))
	}
	uncommitted := s.start(s.ctx, "uncommitted", data, nil)
	r, err := s.fsys.Open(ctx, "file")
	s.must(err)
	defer r.Close()

	cancel()
	for _, w := range writers {
		s.wantError("Commit after the writes' context ended", w.Commit(s.ctx), context.Canceled)
	}
	s.wantError("Commit with an ended context", uncommitted.Commit(ctx), context.Canceled)
	// A layer may have fetched the file already. It may not pass a part off as the whole.
	if got, err := io.ReadAll(r); err != nil {
		s.wantError("Read", err, context.Canceled)
	} else {
		s.wantBytes("Read", got, data)
	}
	s.wantEveryCall(ctx, s.fsys, "file", context.Canceled)
	s.wantOnly("file")
}

func (s *suite) closed() {
	w := s.start(s.ctx, "file", []byte("data"), nil)
	s.must(w.Commit(s.ctx))
	_, err := w.Write([]byte("more"))
	s.wantError("Write after Commit", err, vfs.ErrClosed)
	s.wantError("a second Commit", w.Commit(s.ctx), vfs.ErrClosed)
	s.must(w.Close())
	s.wantFile("file", []byte("data"))

	stream, err := s.fsys.Open(s.ctx, "file")
	s.must(err)
	s.must(errors.Join(stream.Close(), stream.Close()))
	_, err = stream.Read(make([]byte, 1))
	s.wantError("Read after Close", err, vfs.ErrClosed)

	random, err := s.fsys.OpenReaderAt(s.ctx, "file")
	s.must(err)
	s.must(errors.Join(random.Close(), random.Close()))
	_, err = random.ReadAt(make([]byte, 1), 0)
	s.wantError("ReadAt after Close", err, vfs.ErrClosed)

	late := s.start(s.ctx, "late", []byte("data"), nil)
	s.must(s.fsys.Close())
	if s.View {
		s.must(late.Commit(s.ctx))
		s.wantOnly("file", "late")
		return
	}
	s.wantError("Commit after the FS's Close", late.Commit(s.ctx), vfs.ErrClosed)
	s.wantEveryCall(s.ctx, s.fsys, "file", vfs.ErrClosed)
}

func (s *suite) denied() {
	if s.Denied == nil {
		s.Skip("Options.Denied is not set")
	}
	fsys := s.Denied(s.T)
	defer fsys.Close()
	s.wantEveryCall(s.ctx, fsys, "file", vfs.ErrPermission)
}
