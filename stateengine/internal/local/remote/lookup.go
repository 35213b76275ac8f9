package remote

import (
	"slices"

	"golang.org/x/sync/errgroup"
)

// readStored runs a read of the stored rows. With switched, it counts for nothing, and
// the caller must read RocksDB.
func (b *Base) readStored(read func() error) (switched bool, _ error) {
	if !b.beginRead() {
		return true, nil
	}
	err := read()
	b.reading.Done()
	if err == nil {
		return false, nil
	} else if b.IsLocal() {
		return true, nil
	}
	// One failed read costs the working copy, so the others and the download are of no more use.
	err = b.failure(err)
	b.stop(err)
	if b.IsLocal() { // it has switched just now
		return true, nil
	}
	return false, err
}

// beginRead keeps the stored rows open for a read, unless the base has switched.
func (b *Base) beginRead() bool {
	if b.IsLocal() {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.IsLocal() {
		return false
	}
	b.reading.Add(1)
	return true
}

// Get implements kv.Base.
func (b *Base) Get(scratch, key []byte) ([]byte, bool, error) { return b.get(Stored.Get, scratch, key) }

func (b *Base) get(how func(Stored, []byte) ([]byte, bool, error), scratch, key []byte) (value []byte, found bool, err error) {
	switched, err := b.readStored(func() (err error) {
		value, found, err = how(b.stored, key)
		return err
	})
	if switched {
		return (*b.local.Load()).Get(scratch, key)
	}
	return value, found, err
}

// MultiGet implements kv.Base. It looks the keys up side by side, unless they are so
// many that the download is quicker.
func (b *Base) MultiGet(keys [][]byte, each func(int, []byte, bool)) error {
	if b.IsLocal() || len(keys) > b.limits.MostKeys {
		db, err := b.awaitLocal()
		if err != nil {
			return err
		}
		return db.MultiGet(keys, each)
	}
	// In rounds, so that only so many values wait for their turn to be shown.
	shown := 0
	for round := range slices.Chunk(keys, cap(b.limits.Turns)) {
		answers, err := b.getAll(round)
		if err != nil {
			return err
		}
		for _, a := range answers {
			each(shown, a.value, a.found)
			shown++
		}
	}
	return nil
}

type answer struct {
	value []byte
	found bool
}

func (b *Base) getAll(keys [][]byte) ([]answer, error) {
	answers := make([]answer, len(keys))
	var lookups errgroup.Group
	for i, key := range keys {
		b.limits.Turns <- struct{}{}
		lookups.Go(func() (err error) {
			defer func() { <-b.limits.Turns }()
			answers[i].value, answers[i].found, err = b.get(Stored.GetOneOfMany, nil, key)
			return err
		})
	}
	return answers, lookups.Wait()
}
