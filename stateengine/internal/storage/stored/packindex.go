package stored

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// Index returns the index of the commit that holds an attempt. A commit that is missing, or is
// another attempt's, is corrupt. That is the chain: each index names the attempt that it follows.
func (f Files) Index(ctx context.Context, of changelog.Ancestor) (*pack.Index, error) {
	return f.index(ctx, of, func(x *pack.Index) bool { return x.ID == of.ID })
}

// index reads the commit again unless what is known of it will do.
func (f Files) index(ctx context.Context, of changelog.Ancestor, willDo func(*pack.Index) bool) (*pack.Index, error) {
	index, err := f.anyIndex(ctx, of.Version, willDo)
	if err == nil && index.ID != of.ID {
		return nil, Corruptf(layout.CommitOf(of.Version), "it is not the commit that was made: it holds attempt %s, and %s is recorded", index.ID, of.ID)
	}
	return index, err
}

func (f Files) anyIndex(ctx context.Context, version int64, willDo func(*pack.Index) bool) (index *pack.Index, err error) {
	c := f.Packs.commit(version)
	if index = f.Packs.known(c); index != nil && willDo(index) {
		return index, nil
	}
	err = c.alone(ctx, func() error {
		if index = f.Packs.known(c); index != nil && willDo(index) {
			return nil
		}
		giveBack, err := f.Packs.reserve(ctx, readOnTo)
		if err != nil {
			return err
		}
		defer giveBack()
		var body []byte
		index, body, err = f.readIndex(ctx, version)
		f.Packs.remember(c, index, body)
		return err
	})
	return index, err
}

func (f Files) readIndex(ctx context.Context, version int64) (_ *pack.Index, body []byte, _ error) {
	name := layout.CommitOf(version)
	head, body, err := readEntry(ctx, f.Bare, name, readOnTo)
	if err != nil {
		return nil, nil, Needed(name, err)
	}
	if !pack.Is(head) {
		return nil, nil, Corruptf(name, "it does not start as a packed commit does")
	}
	index, err := pack.Parse(head)
	if err != nil {
		return nil, nil, Blame(name, err)
	}
	if index.Version != version {
		return nil, nil, Corruptf(name, "it is in the wrong place: it belongs to batch %d", index.Version-1)
	}
	return index, body, nil
}

// ReadAhead fetches, side by side, the commits of a range of versions that are not
// known yet, newest first. It stops at a failure, which whoever needs that commit meets again.
func (f Files) ReadAhead(ctx context.Context, from, to int64) {
	var fetches errgroup.Group
	fetches.SetLimit(aheadBytes / readOnTo)
	var failed atomic.Bool
	for version := to; version >= max(from, 1) && !failed.Load(); version-- {
		if f.Packs.known(f.Packs.commit(version)) == nil {
			fetches.Go(func() error {
				_, err := f.anyIndex(ctx, version, func(*pack.Index) bool { return true })
				if err != nil {
					failed.Store(true)
				}
				return err
			})
		}
	}
	_ = fetches.Wait()
}

// Slot returns what an attempt's commit says of the store in dir.
func (f Files) Slot(ctx context.Context, dir string, of changelog.Ancestor) (pack.Slot, error) {
	index, err := f.Index(ctx, of)
	if err != nil {
		return pack.Slot{}, err
	}
	return slotIn(index, dir)
}

func slotIn(index *pack.Index, dir string) (pack.Slot, error) {
	id, _ := layout.ParseStoreDir(dir)
	slot, ok := index.Slot(id)
	if !ok || slot.Place == pack.InFolder {
		return slot, Corruptf(layout.CommitOf(index.Version), "it holds no version of %s", dir)
	}
	return slot, nil
}
