package fence

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// A floor is the lowest entry that is retained. Whatever appears below it is
// garbage. It is an empty file, whose name has the number and the epoch.
type floor struct {
	name   string
	number int64
	epoch  Epoch
}

func listFloors(ctx context.Context, fsys *vfs.FS) ([]floor, error) {
	var floors []floor
	for info, err := range fsys.List(ctx, layout.Floors, nil) {
		if err != nil {
			return nil, err
		}
		if number, epoch, ok := layout.ParseFloor(info.Name); ok {
			floors = append(floors, floor{info.Name, number, Epoch(epoch)})
		}
	}
	return floors, nil
}

// Floor returns the lowest retained entry, or 0 if nothing was ever trimmed.
func Floor(ctx context.Context, fsys *vfs.FS, rewinds Rewinds) (int64, error) {
	floors, err := listFloors(ctx, fsys)
	var highest int64
	for _, f := range floors {
		if !rewinds.Void(f.epoch, f.number, "") {
			highest = max(highest, f.number)
		}
	}
	return highest, err
}

// RaiseFloor publishes a floor and then checks the epoch. After a nil return,
// the caller may delete what lies below it.
func (e Epoch) RaiseFloor(ctx context.Context, fsys *vfs.FS, number int64) error {
	obsolete, err := e.Expire(ctx, fsys, number)
	if err != nil {
		return err
	}
	return fsys.Remove(ctx, obsolete...)
}

// A Tail is the entries of a log's folder that are below a number.
type Tail struct {
	Dir   string
	Below int64
}

// Expire publishes a floor and then checks the epoch, in two round trips. It
// returns what the caller may now delete: older floors, and the oldest entries
// of tails, none of which may reach the floor.
//
// The listings end before the check, so nothing in them is a successor's.
func (e Epoch) Expire(ctx context.Context, fsys *vfs.FS, number int64, tails ...Tail) ([]string, error) {
	return e.expire(ctx, fsys, number, tails, func() error { return e.PublishFloor(ctx, fsys, number) })
}

// PublishFloor is the first half of Expire. It checks nothing, so nothing may be deleted yet.
func (e Epoch) PublishFloor(ctx context.Context, fsys *vfs.FS, number int64) error {
	if err := fsys.WriteFile(ctx, layout.Floor(number, int64(e)), nil); !errors.Is(err, vfs.ErrExist) {
		return err
	}
	return nil
}

// Expired is Expire for a floor that is published.
func (e Epoch) Expired(ctx context.Context, fsys *vfs.FS, number int64, tails ...Tail) ([]string, error) {
	return e.expire(ctx, fsys, number, tails, func() error { return nil })
}

func (e Epoch) expire(ctx context.Context, fsys *vfs.FS, number int64, tails []Tail, publish func() error) ([]string, error) {
	names := make([][]string, len(tails)+1)
	var requests errgroup.Group
	for i, tail := range tails {
		requests.Go(func() (err error) {
			names[i], err = tail.list(ctx, fsys)
			return err
		})
	}
	requests.Go(func() (err error) {
		names[len(tails)], err = obsoleteFloors(ctx, fsys, number)
		return err
	})
	err := cmp.Or(publish(), requests.Wait())
	if err == nil {
		err = e.Check(ctx, fsys)
	}
	if err != nil {
		return nil, err
	}
	return slices.Concat(names...), nil
}

// obsoleteFloors spares the floor before number, for a listing that is under way.
func obsoleteFloors(ctx context.Context, fsys *vfs.FS, number int64) (names []string, err error) {
	floors, err := listFloors(ctx, fsys)
	var previous int64
	for _, f := range floors {
		if f.number < number {
			previous = max(previous, f.number)
		}
	}
	for _, f := range floors {
		if f.number < previous {
			names = append(names, f.name)
		}
	}
	return names, err
}

// MaxRemovals caps one pass over a tail, so that a long backlog does not stall a writer.
const MaxRemovals = 1000

// list includes the entries' parity, with any that an earlier pass has left.
func (t Tail) list(ctx context.Context, fsys *vfs.FS) (names []string, err error) {
	numbers := map[string]int64{}
	for info, err := range fsys.List(ctx, t.Dir, nil) {
		if err != nil {
			return nil, err
		}
		entry, isParity := layout.ParseParity(info.Name)
		if !isParity {
			entry = info.Name
		}
		if n, ok := layout.NumberOf(entry); ok && n < t.Below && !info.IsDir {
			names = append(names, info.Name)
			numbers[info.Name] = n
		}
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(numbers[a], numbers[b]) })
	return names[:min(len(names), MaxRemovals)], nil
}
