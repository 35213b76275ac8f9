package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/internal/faultproxy"
	"github.com/holdfast/holdfast/internal/testservers"
	"github.com/holdfast/holdfast/vfs"
)

// lostReply drops the reply to the request that publishes.
func (s Suite) lostReply(t *testing.T) {
	lose := faultproxy.Rule{Match: faultproxy.Publishes("/file"), Times: 1, Fault: faultproxy.DropReply()}
	for desc, size := range s.sizes() {
		data := Data(size)
		t.Run(desc+", ours", func(t *testing.T) {
			rig := s.WarmRig(t, Tuning{})
			rig.Proxy.Script(lose)
			Must(t, rig.Faulty.WriteFile(t.Context(), "file", data))
			rig.wantFired(t, 1)
			WantFile(t, rig.Direct, "file", data)
			s.wantNoUploads(t, rig)
		})
		t.Run(desc+", a rival's with equal bytes", func(t *testing.T) {
			rig := s.WarmRig(t, Tuning{})
			w, err := rig.Faulty.Create(t.Context(), "file", nil)
			Must(t, err)
			defer w.Close()
			_, err = w.Write(data)
			Must(t, err)
			Must(t, rig.Direct.WriteFile(t.Context(), "file", data))
			rivals, err := rig.Direct.Stat(t.Context(), "file")
			Must(t, err)
			rig.Proxy.Script(lose)
			WantError(t, "Commit", w.Commit(t.Context()), vfs.ErrExist)
			if now, err := rig.Direct.Stat(t.Context(), "file"); err != nil || now.Stamp != rivals.Stamp {
				t.Errorf("the stamp is %v, %v; want the rival's, %v", now.Stamp, err, rivals.Stamp)
			}
			s.wantNoUploads(t, rig)
			if s.Kind != testservers.Azure || desc == "small" { // where the rival's commit may fail our blocks first
				rig.wantFired(t, 1)
			}
		})
		t.Run(desc+", and the check fails too", func(t *testing.T) {
			rig := s.WarmRig(t, Tuning{})
			rig.Proxy.Script(lose, faultproxy.Rule{Match: faultproxy.Reads("/file"), Fault: faultproxy.Status(http.StatusServiceUnavailable)})
			WantError(t, "WriteFile", rig.Faulty.WriteFile(t.Context(), "file", data), vfs.ErrUnknownOutcome)
			WantFile(t, rig.Direct, "file", data)
		})
	}
}

// conflict answers 409 to the request that publishes, and stores nothing.
func (s Suite) conflict(t *testing.T) {
	for desc, size := range s.sizes() {
		t.Run(desc, func(t *testing.T) {
			rig, data := s.WarmRig(t, Tuning{}), Data(size)
			rig.Proxy.Script(faultproxy.Rule{Match: faultproxy.Publishes("/file"), Times: 2, Fault: faultproxy.Status(http.StatusConflict)})
			Must(t, rig.Faulty.WriteFile(t.Context(), "file", data))
			rig.wantFired(t, 2)
			WantFile(t, rig.Direct, "file", data)

			rig.Proxy.Script(faultproxy.Rule{Match: faultproxy.Publishes("/never"), Fault: faultproxy.Status(http.StatusConflict)})
			WantError(t, "a conflict without end", rig.Faulty.WriteFile(t.Context(), "never", data), vfs.ErrUnavailable)
			s.wantNoUploads(t, rig)
		})
	}
}

// noOverwrite writes over a file, at sizes around the change to several parts.
func (s Suite) noOverwrite(t *testing.T) {
	rig := s.Rig(t, Tuning{})
	Must(t, rig.Direct.WriteFile(t.Context(), "file", []byte("first")))
	for _, size := range []int{0, s.PartSize, s.PartSize + 1, 2 * s.PartSize} {
		err := rig.Direct.WriteFrom(t.Context(), "file", bytes.NewReader(Data(size)), nil)
		WantError(t, fmt.Sprint(size, " bytes"), err, vfs.ErrExist)
		WantFile(t, rig.Direct, "file", []byte("first"))
	}
	s.wantNoUploads(t, rig)
}

// cutStream cuts a download, and fails the source of an upload.
func (s Suite) cutStream(t *testing.T) {
	data := Data(100)
	t.Run("a download is resumed", func(t *testing.T) {
		rig := s.Rig(t, Tuning{})
		Must(t, rig.Direct.WriteFile(t.Context(), "file", data))
		rig.Proxy.Script(faultproxy.Rule{Match: faultproxy.Reads("/file"), Times: 12, Fault: faultproxy.CutReply(5)})
		WantFile(t, rig.Faulty, "file", data)
		rig.wantFired(t, 12)
	})
	t.Run("a download that gets no further fails", func(t *testing.T) {
		rig := s.Rig(t, Tuning{})
		Must(t, integrity.Wrap(rig.Direct, nil).WriteFile(t.Context(), "file", data))
		for desc, fsys := range map[string]*vfs.FS{"bare": rig.Faulty, "with a sidecar": integrity.Wrap(rig.Faulty, nil)} {
			isGet := func(r faultproxy.Request) bool {
				return faultproxy.Reads("/file")(r) && r.URL.Query().Get("alt") != "json" && r.Method == http.MethodGet
			}
			rig.Proxy.Script(
				faultproxy.Rule{Match: isGet, Times: 1, Fault: faultproxy.CutReply(5)},
				faultproxy.Rule{Match: isGet, Fault: faultproxy.CutReply(0)},
			)
			got, err := fsys.ReadFile(t.Context(), "file")
			WantError(t, desc, err, vfs.ErrUnavailable)
			if got != nil || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%s: ReadFile = %d bytes, %v, which looks like the end", desc, len(got), err)
			}
			if fired := rig.Proxy.Fired(); fired < 2 || fired > 9 {
				t.Errorf("%s: %d replies were cut, want one for each try", desc, fired)
			}
		}
	})
	t.Run("a file that is replaced is not resumed", func(t *testing.T) {
		rig := s.Rig(t, Tuning{})
		Must(t, rig.Direct.WriteFile(t.Context(), "file", data))
		rig.Proxy.Script(faultproxy.Rule{Match: faultproxy.Reads("/file"), Times: 1, Fault: faultproxy.CutReply(5)})
		r, err := rig.Faulty.Open(t.Context(), "file")
		Must(t, err)
		defer r.Close()
		s.Plant(t, rig.Prefix+"/file", make([]byte, len(data)), "")
		got, err := io.ReadAll(r)
		WantError(t, "ReadAll", err, vfs.ErrChanged)
		if !bytes.Equal(got, data[:5]) {
			t.Errorf("read %x, want %x", got, data[:5])
		}
	})
	for _, size := range []int{1000, 2*s.PartSize + 1000} {
		t.Run(fmt.Sprint("a source fails after ", size), func(t *testing.T) {
			rig := s.Rig(t, Tuning{})
			source := io.MultiReader(bytes.NewReader(Data(size)), iotest.ErrReader(io.ErrUnexpectedEOF))
			WantError(t, "WriteFrom", rig.Faulty.WriteFrom(t.Context(), "file", source, nil), io.ErrUnexpectedEOF)
			s.WantClean(t, rig)
		})
	}
}

// failedParts fails the parts of a large file.
func (s Suite) failedParts(t *testing.T) {
	data := Data(2*s.PartSize + 1000)
	for desc, fault := range map[string]faultproxy.Fault{
		"reset": faultproxy.Reset(), "throttled": faultproxy.Status(http.StatusTooManyRequests),
		"reply lost": faultproxy.DropReply(), "damaged": faultproxy.FlipBit(),
	} {
		t.Run(desc, func(t *testing.T) {
			rig := s.WarmRig(t, Tuning{})
			rig.Proxy.Script(faultproxy.Rule{Match: faultproxy.Part, Skip: 1, Times: 1, Fault: fault})
			err := rig.Faulty.WriteFile(t.Context(), "file", data)
			rig.wantFired(t, 1)
			// The emulator appends a repeated part again, and no service can take one back.
			if s.Kind == testservers.GCS && (desc == "reply lost" || desc == "damaged") {
				WantError(t, "WriteFile", err, nil)
				s.WantClean(t, rig)
				return
			}
			Must(t, err)
			WantFile(t, rig.Direct, "file", data)
		})
	}
	t.Run("for good", func(t *testing.T) {
		rig := s.WarmRig(t, Tuning{})
		rig.Proxy.Script(faultproxy.Rule{Match: faultproxy.Part, Skip: 1, Fault: faultproxy.Status(http.StatusInternalServerError)})
		err := rig.Faulty.WriteFile(t.Context(), "file", data)
		if WantError(t, "WriteFile", err, nil); errors.Is(err, vfs.ErrUnknownOutcome) {
			t.Errorf("WriteFile: %v, though nothing was asked to publish", err)
		}
		s.WantClean(t, rig)
	})
	t.Run("cancelled", func(t *testing.T) {
		rig := s.WarmRig(t, Tuning{})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		rig.Proxy.Script(faultproxy.Rule{Fault: faultproxy.Stall(), Match: func(r faultproxy.Request) bool {
			if faultproxy.Part(r) {
				cancel()
			}
			return faultproxy.Part(r)
		}})
		WantError(t, "WriteFile", rig.Faulty.WriteFile(ctx, "file", data), context.Canceled)
		s.WantClean(t, rig)
	})
}

// callsOnAFile make and check one call of each kind. In this order they start
// and end with an empty folder. They may run on any goroutine.
var callsOnAFile = []func(t *testing.T, fsys *vfs.FS){
	func(t *testing.T, fsys *vfs.FS) {
		if err := fsys.WriteFile(t.Context(), "file", Data(1000)); err != nil {
			t.Error(err)
		}
	},
	func(t *testing.T, fsys *vfs.FS) { WantFile(t, fsys, "file", Data(1000)) },
	func(t *testing.T, fsys *vfs.FS) {
		if info, err := fsys.Stat(t.Context(), "file"); err != nil || info.Size != 1000 {
			t.Errorf("Stat = %+v, %v", info, err)
		}
	},
	func(t *testing.T, fsys *vfs.FS) {
		var names []string
		for info, err := range fsys.List(t.Context(), ".", nil) {
			if names = append(names, info.Name); err != nil {
				t.Error(err)
			}
		}
		if !slices.Equal(names, []string{"file"}) {
			t.Errorf("List = %q", names)
		}
	},
	func(t *testing.T, fsys *vfs.FS) {
		if err := fsys.Remove(t.Context(), "file", "absent"); err != nil {
			t.Error(err)
		}
	},
}

// passingSilence has the server fall silent once in each kind of call. The
// timeout must be one that a busy server never reaches, so all wait it out together.
func (s Suite) passingSilence(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a real timeout")
	}
	var rigs []Rig
	for _, fault := range []faultproxy.Fault{faultproxy.Stall(), faultproxy.StallReply(10)} {
		for i := range callsOnAFile {
			rig := s.WarmRig(t, Tuning{StallTimeout: 5 * time.Second})
			if i > 0 {
				callsOnAFile[0](t, rig.Direct)
			}
			rig.Proxy.Script(faultproxy.Rule{Times: 1, Fault: fault})
			rigs = append(rigs, rig)
		}
	}
	var calls sync.WaitGroup
	for i, rig := range rigs {
		calls.Go(func() { callsOnAFile[i%len(callsOnAFile)](t, rig.Faulty) })
	}
	calls.Wait()
	for i, rig := range rigs {
		rig.wantFired(t, 1)
		for _, call := range callsOnAFile[i%len(callsOnAFile)+1:] {
			call(t, rig.Direct)
		}
		s.WantClean(t, rig)
	}
}

// passingFaults gives each kind of call each fault once.
func (s Suite) passingFaults(t *testing.T) {
	for desc, fault := range map[string]faultproxy.Fault{
		"reset": faultproxy.Reset(), "reply lost": faultproxy.DropReply(), "cut": faultproxy.CutReply(10),
		"429": faultproxy.Status(429), "500": faultproxy.Status(500), "503": faultproxy.Status(503),
		"empty 200": faultproxy.Reply(http.StatusOK, nil, ""),
	} {
		t.Run(desc, func(t *testing.T) {
			rig := s.WarmRig(t, Tuning{})
			for _, call := range callsOnAFile {
				rig.Proxy.Script(faultproxy.Rule{Times: 1, Fault: fault})
				call(t, rig.Faulty)
				rig.wantFired(t, 1)
			}
			s.WantClean(t, rig)
		})
	}
	t.Run("a bit flipped on the way", func(t *testing.T) {
		rig, data := s.WarmRig(t, Tuning{}), Data(10_000)
		rig.Proxy.Script(faultproxy.Rule{Times: 1, Fault: faultproxy.FlipBit()})
		Must(t, rig.Faulty.WriteFile(t.Context(), "file", data))
		rig.wantFired(t, 1)
		WantFile(t, rig.Direct, "file", data)
	})
}

// oneInTenFails opens, writes, reads, lists and removes while a tenth of the requests fail.
func (s Suite) oneInTenFails(t *testing.T) {
	rounds := 20
	if testing.Short() {
		rounds = 5
	}
	rig, ctx := s.Rig(t, Tuning{}), t.Context()
	rig.Proxy.FailRandomly(1, 10)
	for round := range rounds {
		fsys := integrity.Wrap(s.Open(t, rig.Proxy.Server(), rig.Prefix, Tuning{Retry: QuickRetry()}), nil)
		names := []string{"a/1", "a/2", "b"}
		for i, name := range names {
			Must(t, fsys.WriteFile(ctx, name, Data(1000*round+i)))
			WantError(t, "a second write", fsys.WriteFile(ctx, name, Data(1000*round+i)), vfs.ErrExist)
			WantFile(t, fsys, name, Data(1000*round+i))
		}
		if got := Names(t, fsys, ".", vfs.ListOptions{Recursive: true}); !slices.Equal(got, names) {
			t.Errorf("round %d: List = %q, want %q", round, got, names)
		}
		Must(t, fsys.Remove(ctx, names...))
		_, err := fsys.Stat(ctx, "b")
		WantError(t, "Stat", err, vfs.ErrNotExist)
	}
	if rig.Proxy.Fired() < rounds {
		t.Errorf("only %d faults fired in %d requests", rig.Proxy.Fired(), len(rig.Proxy.Requests()))
	}
	// An upload whose first reply was lost is known to nobody.
	_, err := rig.Direct.Sweep(ctx, ".", time.Now().Add(time.Hour))
	Must(t, err)
	s.WantClean(t, rig)
}
