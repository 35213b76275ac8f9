package fencedlog_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"sync"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/fencedlog"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func ExamplePointer() {
	ctx, latest := context.Background(), fencedlog.NewPointer(mem.New(nil))
	first, _ := latest.Swap(ctx, fencedlog.Value{}, []byte("release-1"))
	_, _ = latest.Swap(ctx, first, []byte("release-2"))

	_, err := latest.Swap(ctx, first, []byte("too late"))
	now, _ := latest.Get(ctx)
	fmt.Println(errors.Is(err, vfs.ErrChanged), string(now.Data))
	// Output: true release-2
}

// count swaps a pointer up to a version, and gives each value its version as data.
func count(t *testing.T, fsys *vfs.FS, to int64) fencedlog.Value {
	t.Helper()
	p := fencedlog.NewPointer(fsys)
	value, err := p.Get(t.Context())
	if errors.Is(err, fencedlog.ErrNoEntry) {
		err = nil
	}
	for err == nil && value.Version < to {
		value, err = p.Swap(t.Context(), value, fmt.Append(nil, value.Version+1))
	}
	want(t, err)
	return value
}

func TestRacingSwapsLoseNoUpdateAndThePointerIsNeverAbsent(t *testing.T) {
	const writers, each = 5, 90
	disk, ctx := mem.New(nil), t.Context()
	count(t, disk, 1)
	var racing sync.WaitGroup
	var winners sync.Map
	for range writers {
		racing.Go(func() {
			p := fencedlog.NewPointer(disk)
			for won := 0; won < each; {
				old, err := p.Get(ctx)
				if err != nil || string(old.Data) != strconv.FormatInt(old.Version, 10) {
					t.Errorf("Get = %d %q, %v", old.Version, old.Data, err)
					return
				}
				switch value, err := p.Swap(ctx, old, fmt.Append(nil, old.Version+1)); {
				case err == nil:
					won++
					if _, twice := winners.LoadOrStore(value.Version, true); twice {
						t.Errorf("two swaps won version %d", value.Version)
					}
				case !errors.Is(err, vfs.ErrChanged) && !errors.Is(err, vfs.ErrUnknownOutcome):
					t.Error(err)
					return
				}
			}
		})
	}
	racing.Wait()
	if value := count(t, disk, 0); value.Version < 1+writers*each {
		t.Errorf("the pointer has version %d after %d swaps", value.Version, 1+writers*each)
	}
}

func TestAStalledSwapNeverWins(t *testing.T) {
	for overtakenTo, outcome := range map[int64]error{3: vfs.ErrChanged, 450: vfs.ErrUnknownOutcome} {
		disk, ctx := mem.New(nil), t.Context()
		old := count(t, disk, 2)
		pause, gate := faultfs.Pause(faultfs.Create, "entries/2")
		faulty, _ := faultfs.Wrap(disk, pause)
		result := make(chan error)
		go func() {
			_, err := fencedlog.NewPointer(faulty).Swap(ctx, old, []byte("stalled"))
			result <- err
		}()
		want(t, gate.Wait(ctx))
		count(t, disk, overtakenTo)
		gate.Release()
		want(t, <-result, outcome)
		wantLatest(t, disk, overtakenTo-1, fmt.Sprint(overtakenTo))

		files := 0
		for _, err := range disk.List(ctx, ".", &vfs.ListOptions{Recursive: true}) {
			want(t, err)
			files++
		}
		if files > 205 {
			t.Errorf("%d swaps left %d files", overtakenTo, files)
		}
	}
}

func TestAPointerRefusesWhatItCannotSwap(t *testing.T) {
	disk, ctx := mem.New(nil), t.Context()
	p := fencedlog.NewPointer(disk)
	value := count(t, disk, 3)
	_, err := p.Swap(ctx, fencedlog.Value{Version: 4}, nil)
	want(t, err, vfs.ErrInvalid)
	_, err = p.Swap(ctx, fencedlog.Value{}, nil)
	want(t, err, vfs.ErrChanged)

	want(t, faultfs.Damage(ctx, disk, "entries/2", faultfs.Flip(-3)))
	_, err = p.Get(ctx)
	want(t, err, vfs.ErrCorrupt)

	open(t, disk, 0, 0)
	_, err = p.Swap(ctx, value, nil)
	want(t, err, fencedlog.ErrFenced)

	checkpoint := mem.New(nil)
	want(t, checkpoint.WriteFile(ctx, "metadata", nil))
	_, err = fencedlog.NewPointer(checkpoint).Swap(ctx, fencedlog.Value{}, nil)
	want(t, err, vfs.ErrInvalid)
}

// On a disk, a listing reads the names and then finds each gone.
func TestASwapIsNotMisledByAListingThatATrimOvertakes(t *testing.T) {
	disk := mem.New(nil)
	old := count(t, disk, 10)
	overtaken := false
	slow := disk.Layer(func(inner vfs.Backend) vfs.Backend {
		return emptyListing{inner, func(dir string) bool {
			if dir != "entries" || overtaken {
				return false
			}
			overtaken = true
			count(t, disk, 300)
			return true
		}}
	})
	if _, err := fencedlog.NewPointer(slow).Swap(t.Context(), old, nil); !errors.Is(err, vfs.ErrChanged) || !overtaken {
		t.Errorf("got %v, want that the pointer has changed", err)
	}
}

type emptyListing struct {
	vfs.Backend
	when func(dir string) bool
}

func (e emptyListing) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	if e.when(dir) {
		return func(func(vfs.Info, error) bool) {}
	}
	return e.Backend.List(ctx, dir, opts)
}
