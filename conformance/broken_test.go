package conformance_test

import (
	"context"
	"errors"
	"io"
	"iter"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/conformance"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

type flaw string

const (
	sound             flaw = "sound"
	overwrites        flaw = "overwrites"
	overwritesLarge   flaw = "overwrites large files"
	checksAtStart     flaw = "checks at the start, then writes"
	checksAtCommit    flaw = "checks at the commit, then writes"
	showsPartial      flaw = "shows partial files"
	publishesOnClose  flaw = "publishes on Close"
	dropsStamps       flaw = "drops stamps"
	altersNames       flaw = "alters names"
	listsOutOfOrder   flaw = "lists out of order"
	listsOnePage      flaw = "lists one page"
	deniedIsNotFound  flaw = "takes 403 for not found"
	wrongRange        flaw = "returns the wrong range"
	readsTheSuccessor flaw = "reads whichever file has the name"
	drains            flaw = "gives up its bytes in a commit that fails"
	staleStat         flaw = "caches what it has seen"
)

// Each flaw, the check that must catch it, and what that must say.
var catches = map[flaw]struct{ check, message string }{
	overwrites:        {"Exclusive", "want file already exists"},
	overwritesLarge:   {"Exclusive", "large file over"},
	checksAtStart:     {"Exclusive", "Commit of overtaken"},
	checksAtCommit:    {"RaceSmall", "had 4 winners"},
	showsPartial:      {"WholeOrNothing", "want file does not exist"},
	publishesOnClose:  {"Discard", "want file does not exist"},
	dropsStamps:       {"Stamps", "want a new one"},
	altersNames:       {"Names", `back\\slash`},
	listsOutOfOrder:   {"ListOrder", `"a/" "a-b"`},
	listsOnePage:      {"ListPages", "many/000099"},
	deniedIsNotFound:  {"Denied", "want permission denied"},
	wrongRange:        {"Ranges", "they agree on the first"},
	readsTheSuccessor: {"Replaced", "ReadAt of a replaced file"},
	drains:            {"RepeatedCommit", "they agree on the first 0"},
	staleStat:         {"Linearizable", "no order of the calls"},
}

const flawVariable = "HOLDFAST_CONFORMANCE_FLAW"

// A failing suite would fail this test too, so it runs in another process.
func TestSuiteCatchesBrokenBackends(t *testing.T) {
	t.Parallel()
	for flaw, catch := range catches {
		t.Run(string(flaw), func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestBreakableBackend$/^"+catch.check+"$")
			cmd.Env = append(os.Environ(), flawVariable+"="+string(flaw))
			output, err := cmd.CombinedOutput()
			if text := string(output); err == nil || !strings.Contains(text, "--- FAIL: TestBreakableBackend/"+catch.check) || !strings.Contains(text, catch.message) {
				t.Errorf("the suite ended with %v; want %s to fail with %q. It printed:\n%s", err, catch.check, catch.message, output)
			}
		})
	}
}

// With no flaw, this is the control: the same backend passes.
func TestBreakableBackend(t *testing.T) {
	t.Parallel()
	chosen := sound
	if name := os.Getenv(flawVariable); name != "" {
		chosen = flaw(name)
	}
	over := func(fsys *vfs.FS) *vfs.FS { return vfs.New(&breakable{Backend: fsys.Backend(), flaw: chosen}, nil) }
	conformance.Run(t, func(*testing.T) *vfs.FS { return over(mem.New(nil)) }, &conformance.Options{
		Denied: func(*testing.T) *vfs.FS {
			denied, _ := faultfs.Wrap(mem.New(nil), faultfs.Fail(faultfs.Any, "*").With(vfs.ErrPermission))
			return over(denied)
		},
		Flaky: func(*testing.T) *vfs.FS {
			flaky := &breakable{Backend: mem.New(nil).Backend(), flaw: chosen, flaky: true}
			return vfs.New(flaky, &vfs.Options{Retry: vfs.Retry{Backoff: time.Nanosecond}})
		},
	})
}

type breakable struct {
	vfs.Backend
	flaw      flaw
	flaky     bool // each first commit fails
	replacing sync.Mutex
	unchecked sync.WaitGroup // open writes that have yet to look at their name
	seen      sync.Map       // names that were ever committed
}

func (b *breakable) Capabilities() vfs.Capabilities {
	capabilities := b.Backend.Capabilities()
	capabilities.RepeatCommit = true
	return capabilities
}

func (b *breakable) Stat(ctx context.Context, name string) (vfs.Info, error) {
	info, err := b.Backend.Stat(ctx, name)
	if _, seen := b.seen.Load(name); seen && err != nil && b.flaw == staleStat {
		return vfs.Info{Name: name}, nil
	}
	if errors.Is(err, vfs.ErrPermission) && b.flaw == deniedIsNotFound {
		err = vfs.ErrNotExist
	}
	return info, err
}

func (b *breakable) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	return func(yield func(vfs.Info, error) bool) {
		var infos []vfs.Info
		for info, err := range b.Backend.List(ctx, dir, opts) {
			if err != nil {
				yield(info, err)
				return
			}
			infos = append(infos, info)
		}
		switch b.flaw {
		case listsOutOfOrder: // as a disk does, with no slash after a folder
			slices.SortFunc(infos, func(a, b vfs.Info) int { return strings.Compare(a.Name, b.Name) })
		case listsOnePage:
			infos = infos[:min(len(infos), 50)]
		}
		for _, info := range infos {
			if !yield(info, nil) {
				return
			}
		}
	}
}

func (b *breakable) Open(ctx context.Context, req vfs.OpenRequest) (vfs.Object, error) {
	object, err := b.Backend.Open(ctx, req)
	if err != nil {
		return nil, err
	}
	return breakableObject{object, b}, nil
}

type breakableObject struct {
	vfs.Object
	backend *breakable
}

func (o breakableObject) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	switch o.backend.flaw {
	case wrongRange: // an offset into the block, taken for one into the file
		r.Offset %= 1 << 20
	case readsTheSuccessor:
		if now, err := o.backend.Backend.Open(ctx, vfs.OpenRequest{Name: o.Info().Name}); err == nil {
			return now.Read(ctx, r)
		}
	}
	return o.Object.Read(ctx, r)
}

func (b *breakable) Create(ctx context.Context, req vfs.CreateRequest) (vfs.Upload, error) {
	switch b.flaw {
	case altersNames:
		req.Name = strings.ReplaceAll(req.Name, `\`, "/")
	case dropsStamps:
		req.Stamp, req.KeepStamp = &vfs.Stamp{}, true
	case checksAtCommit:
		b.unchecked.Add(1)
	}
	u := &breakableUpload{backend: b, req: req}
	u.takenAtStart = u.taken(ctx)
	return u, nil
}

type breakableUpload struct {
	backend      *breakable
	req          vfs.CreateRequest
	data         []byte
	takenAtStart bool
	commits      int
}

func (u *breakableUpload) Write(p []byte) (int, error) {
	if u.data = append(u.data, p...); u.backend.flaw == showsPartial {
		return len(p), u.put(context.Background(), u.data[:len(u.data)/2], false)
	}
	return len(p), nil
}

func (u *breakableUpload) Commit(ctx context.Context) error {
	if u.commits++; u.backend.flaky && u.commits == 1 {
		if u.backend.flaw == drains {
			u.data = nil
		}
		return vfs.ErrUnavailable
	}
	replace := false
	switch u.backend.flaw {
	case overwrites, showsPartial:
		replace = true
	case overwritesLarge:
		replace = len(u.data) > 1<<20
	case checksAtStart:
		replace = !u.takenAtStart
	case checksAtCommit:
		// The gap lasts until every rival has looked too, so luck has no part.
		replace = !u.taken(ctx)
		u.backend.unchecked.Done()
		u.backend.unchecked.Wait()
	}
	defer u.backend.seen.Store(u.req.Name, true)
	return u.put(ctx, u.data, replace)
}

func (u *breakableUpload) Close() error {
	if u.backend.flaw == publishesOnClose {
		_ = u.put(context.Background(), u.data, false)
	}
	return nil
}

func (u *breakableUpload) taken(ctx context.Context) bool {
	_, err := u.backend.Backend.Stat(ctx, u.req.Name)
	return err == nil
}

func (u *breakableUpload) put(ctx context.Context, data []byte, replace bool) error {
	inner := u.backend.Backend
	if replace {
		u.backend.replacing.Lock()
		defer u.backend.replacing.Unlock()
		if err := inner.Remove(ctx, vfs.RemoveRequest{Files: []string{u.req.Name}}); err != nil {
			return err
		}
	}
	upload, err := inner.Create(ctx, u.req)
	if err != nil {
		return err
	}
	defer upload.Close()
	if _, err := upload.Write(data); err != nil {
		return err
	}
	return upload.Commit(ctx)
}
