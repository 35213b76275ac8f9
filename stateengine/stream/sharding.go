package stream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// A sharded job keeps a whole checkpoint in each of shards/0, shards/1 and so on. The list
// has their query ids, and is written once they all exist. So a shard whose folder is lost
// or swapped is noticed, where it would start from nothing and send all its output again.
const (
	shardListName = "shards.json"
	shardsFolder  = "shards/"
)

type shardList struct {
	Format  int      `json:"format"`
	Queries []string `json:"queries"`
}

// readShardList returns nil for a job that is whole, or has not started.
func readShardList(ctx context.Context, storage *vfs.FS) ([]string, error) {
	data, err := stored.ReadMetadata(ctx, stored.Protect(storage, 0, nil), shardListName)
	if errors.Is(err, vfs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var list shardList
	err = json.Unmarshal(data, &list)
	switch {
	case err == nil && list.Format > 1:
		return nil, fmt.Errorf("%s has format %d: %w", shardListName, list.Format, stateengine.ErrNewerFormat)
	case err != nil || len(list.Queries) == 0:
		return nil, stored.Corruptf(shardListName, "it is no list of shards; if every folder in %s is there, remove it, and it is written anew", shardsFolder)
	}
	return list.Queries, nil
}

func errShardCount(stored, wanted int) error {
	if wanted == 0 {
		return fmt.Errorf("%w: the checkpoint has %d shards, so run the job in its group, or give it a new checkpoint", ErrSharding, stored)
	}
	return fmt.Errorf("%w: the checkpoint has %d shards, and the input now has %d partitions, so its keys have moved; "+
		"copy the new input to a topic of %[2]d partitions, or give the job a new checkpoint", ErrSharding, stored, wanted)
}

func (r *runner[E, K, O]) shardStorage(shard int) (*vfs.FS, error) {
	return r.storage.Sub(shardsFolder + strconv.Itoa(shard))
}

// startShards starts the checkpoint of each shard. Processes may do so at once, and then agree.
func (r *runner[E, K, O]) startShards(ctx context.Context) ([]string, error) {
	err := retry(ctx, &r.opts, func() error {
		_, err := readQueryID(ctx, r.storage)
		return err
	})
	if err == nil {
		return nil, fmt.Errorf("%w: the checkpoint is of a job without shards, so run it without a group, or give the group a new checkpoint", ErrSharding)
	} else if !errors.Is(err, vfs.ErrNotExist) {
		return nil, err
	}
	list := shardList{Format: 1, Queries: make([]string, r.sharding.Count)}
	starts, startCtx := errgroup.WithContext(ctx)
	starts.SetLimit(16)
	for shard := range list.Queries {
		starts.Go(func() error {
			storage, err := r.shardStorage(shard)
			if err == nil {
				list.Queries[shard], err = r.identify(startCtx, storage)
			}
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return nil, err
	}
	data, err := json.Marshal(list)
	if err == nil {
		err = retry(ctx, &r.opts, func() error { return r.storage.WriteFile(ctx, shardListName, data) })
	}
	if errors.Is(err, vfs.ErrExist) {
		err = retry(ctx, &r.opts, func() (err error) {
			list.Queries, err = readShardList(ctx, r.storage)
			return err
		})
	}
	return list.Queries, err
}

func (r *runner[E, K, O]) runShards(ctx context.Context, coordinator Coordinator[E], queries []string) (err error) {
	if r.opts.Drain {
		return fmt.Errorf("%w: a job that has shards cannot Drain, since no process knows when the others are done", vfs.ErrInvalid)
	}
	if queries == nil {
		if queries, err = r.startShards(ctx); err != nil {
			return err
		} else if len(queries) != r.sharding.Count {
			return errShardCount(len(queries), r.sharding.Count)
		}
	}
	session := Session{QueryID: queries[0], Logger: r.opts.Logger}
	return coordinator.Coordinate(ctx, session, r.sharding, func(ctx context.Context, number int, source Source[E]) error {
		storage, err := r.shardStorage(number)
		if err == nil {
			err = retry(ctx, &r.opts, func() error { return checkShardIsThere(ctx, storage, queries[number]) })
			err = ignoreStop(ctx, err) // the shard may have moved on already
		}
		if err == nil {
			err = r.newShard(number, storage, source).run(ctx, false)
		}
		if err != nil {
			return fmt.Errorf("shard %d: %w", number, err)
		}
		return nil
	})
}

func checkShardIsThere(ctx context.Context, storage *vfs.FS, want string) error {
	id, err := readQueryID(ctx, storage)
	if errors.Is(err, vfs.ErrNotExist) || (err == nil && id != want) {
		return stored.Corruptf(shardListName, "it names the query %s, and the shard's folder does not have that; restore the folder", want)
	}
	return err
}

func (r *runner[E, K, O]) shardOf(key K) (int, error) {
	if r.sharding.Count == 0 {
		return 0, nil
	}
	spelled, err := r.job.recordKey(key)
	return r.sharding.Of(spelled), err
}

// checkShard keeps one key's state from being split between two shards.
func (s *shard[E, K, O]) checkShard(key K) error {
	owner, err := s.shardOf(key)
	if err == nil && owner != s.number {
		spelled, _ := s.job.recordKey(key)
		return fmt.Errorf("%w: the key %.100q belongs in partition %d of %d; produce each event with its key as the record's, and with the source's partitioner",
			ErrSharding, spelled, owner, s.sharding.Count)
	}
	return err
}
