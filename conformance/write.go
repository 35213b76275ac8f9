package conformance

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing/iotest"
	"time"

	"github.com/holdfast/holdfast/vfs"
)

func (s *suite) roundTrip() {
	for label, size := range s.sizes() {
		name := "one/two/" + label
		s.wantFile(name, s.write(name, size))
		for _, info := range []vfs.Info{s.stat(name), s.openInfo(name)} {
			if info.Name != name || info.Size != int64(size) || info.IsDir || info.Temporary || time.Since(info.ModTime).Abs() > 24*time.Hour {
				s.Errorf("%s, of %d bytes and just written, is described as %+v", name, size, info)
			}
		}
	}
	// A size may be unknown or misjudged, and a caller may reuse its buffer at once.
	for i, hint := range []int{0, 1, 3 * s.LargeFileSize} {
		name := fmt.Sprint("streamed-", i)
		data := body(name, s.LargeFileSize)
		w := s.start(s.ctx, name, nil, &vfs.WriteOptions{SizeHint: int64(hint)})
		buffer := make([]byte, len(data))
		for left, step := data, 1; len(left) > 0; step = 3*step + 1 {
			n := copy(buffer[:min(step, len(buffer))], left)
			_, err := w.Write(buffer[:n])
			s.must(err)
			clear(buffer[:n])
			left = left[n:]
		}
		s.must(w.Commit(s.ctx))
		s.wantFile(name, data)
	}
	s.wantOnly("one/two/empty", "one/two/small", "one/two/large", "streamed-0", "streamed-1", "streamed-2")
}

func (s *suite) wholeOrNothing() {
	for label, size := range s.sizes() {
		name := label + "/file"
		data := body(name, size)
		w := s.start(s.ctx, name, data, nil)
		s.wantAbsent(name)
		s.wantList(label, nil)

		committed := make(chan error, 1)
		go func() { committed <- w.Commit(s.ctx) }()
		for len(committed) == 0 {
			info, err := s.fsys.Stat(s.ctx, name)
			if err == nil && info.Size != int64(size) || err != nil && !errors.Is(err, vfs.ErrNotExist) {
				s.Errorf("during the commit of %d bytes, Stat = %+v, %v", size, info, err)
				break
			}
		}
		s.must(<-committed)
		s.wantFile(name, data)
		s.wantList(label, nil, name)
	}
}

func (s *suite) discard() {
	kept := s.write("kept", smallSize)
	for label, size := range s.sizes() {
		for _, name := range []string{label, "kept"} {
			w := s.start(s.ctx, name, body("discarded", size), nil)
			s.must(w.Close())
			s.wantError("Commit after Close", w.Commit(s.ctx), vfs.ErrClosed)
		}
		// This error is the one most easily taken for the end of the source.
		source := io.MultiReader(strings.NewReader(string(body(label, size))), iotest.ErrReader(io.ErrUnexpectedEOF))
		s.wantError("WriteFrom a failing source", s.fsys.WriteFrom(s.ctx, label, source, nil), io.ErrUnexpectedEOF)
		s.wantAbsent(label)
	}
	s.wantFile("kept", kept)
	s.wantOnly("kept")
}

func (s *suite) exclusive() {
	var names []string
	for name, size := range s.sizes() {
		data := s.write(name, size)
		stamp := s.stat(name).Stamp
		for label, size := range s.sizes() {
			s.wantError(label+" file over "+name, s.fsys.WriteFile(s.ctx, name, body("loser", size)), vfs.ErrExist)
		}
		s.wantError("equal bytes over "+name, s.fsys.WriteFile(s.ctx, name, data), vfs.ErrExist)
		s.wantFile(name, data)
		if now := s.stat(name).Stamp; now != stamp {
			s.Errorf("a loser changed the stamp of %s from %+v to %+v", name, stamp, now)
		}

		// The commit decides, and not the start.
		overtaken := "overtaken-" + name
		slow := s.start(s.ctx, overtaken, body("slow", size), nil)
		data = s.write(overtaken, size)
		s.wantError("Commit of "+overtaken, slow.Commit(s.ctx), vfs.ErrExist)
		s.wantFile(overtaken, data)
		names = append(names, name, overtaken)
	}
	s.wantOnly(names...)
}

func (s *suite) race(size, rounds int) {
	var names []string
	for round := range rounds {
		name := fmt.Sprintf("race/%d", round)
		entry := func(racer int) []byte { return body(fmt.Sprint(name, "/", racer), size+racer) }
		writers := make([]*vfs.Writer, s.Racers)
		for i := range writers {
			writers[i] = s.start(s.ctx, name, entry(i), nil)
		}
		results := make([]error, s.Racers)
		gun := make(chan struct{})
		var racers sync.WaitGroup
		for i, w := range writers {
			racers.Go(func() { <-gun; results[i] = w.Commit(s.ctx) })
		}
		close(gun)
		racers.Wait()

		var winners []int
		for i, err := range results {
			if err == nil {
				winners = append(winners, i)
			} else {
				s.wantError("a loser's Commit", err, vfs.ErrExist)
			}
		}
		if len(winners) != 1 {
			s.Fatalf("%s had %d winners: %v", name, len(winners), results)
		}
		s.wantFile(name, entry(winners[0]))
		names = append(names, name)
	}
	s.wantOnly(names...)
}

func (s *suite) stamps() {
	var ids []string
	for name, size := range s.sizes() {
		for range 2 { // the same bytes again are another write
			data := s.write(name, size)
			stamp := s.stat(name).Stamp
			if opened := s.openInfo(name).Stamp; opened != stamp {
				s.Errorf("%s has the stamp %+v by Stat, and %+v by Open", name, stamp, opened)
			}
			switch sum := crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)); {
			case !s.fsys.Capabilities().Stamps:
				if stamp != (vfs.Stamp{}) {
					s.Errorf("%s has the stamp %+v, on a storage that claims none", name, stamp)
				}
			case stamp.WriteID == "" || slices.Contains(ids, stamp.WriteID):
				s.Errorf("%s has the write ID %q; want a new one", name, stamp.WriteID)
			case stamp.HasChecksum && (stamp.Size != int64(size) || stamp.CRC32C != sum):
				s.Errorf("%s has the stamp %+v; want size %d and CRC32C %d", name, stamp, size, sum)
			}
			ids = append(ids, stamp.WriteID)
			s.must(s.fsys.Remove(s.ctx, name))
		}
	}
}

func (s *suite) metadata() {
	opts := &vfs.WriteOptions{ContentType: "application/x-test", Metadata: map[string]string{"owner": "state store", "batch": "42"}}
	if !s.fsys.Capabilities().Metadata {
		s.wantError("a write with metadata", s.fsys.WriteFrom(s.ctx, "file", strings.NewReader("x"), opts), vfs.ErrUnsupported)
		s.wantOnly()
		return
	}
	for name, size := range s.sizes() {
		s.must(s.start(s.ctx, name, body(name, size), opts).Commit(s.ctx))
		loser := &vfs.WriteOptions{ContentType: "text/plain", Metadata: map[string]string{"owner": "loser"}}
		s.wantError("a second write", s.fsys.WriteFrom(s.ctx, name, strings.NewReader("x"), loser), vfs.ErrExist)
		for _, info := range []vfs.Info{s.stat(name), s.openInfo(name)} {
			if info.ContentType != opts.ContentType || !maps.Equal(info.Metadata, opts.Metadata) {
				s.Errorf("%s has %q and %q; want %q and %q", name, info.ContentType, info.Metadata, opts.ContentType, opts.Metadata)
			}
		}
	}
	s.write("plain", smallSize)
	if got := s.stat("plain").Metadata; len(got) > 0 {
		s.Errorf("a file written without metadata has %q", got)
	}
}

func (s *suite) repeatedCommit() {
	if s.Flaky == nil {
		s.Skip("Options.Flaky is not set")
	}
	s.fsys = s.Flaky(s.T)
	defer s.fsys.Close()
	for name, size := range s.sizes() {
		s.wantFile(name, s.write(name, size))
	}
}
