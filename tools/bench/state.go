package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/tools/bench/internal/workload"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/vfs"
)

type stateResult struct {
	header
	workload.StateResult
}

func stateCommand() *cobra.Command {
	var (
		store        engineStore
		work         workload.State
		rowChecksums bool
		result       stateResult
	)
	cmd := &cobra.Command{
		Use:     "state",
		Short:   "Load, upload, overwrite, restore and update one store",
		Example: "  bench state --track-rows=false --cache-mb=256",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if work.Keys == 0 || work.Keys%10 != 0 {
				return exit.Misuse.Errorf("--keys is a positive multiple of 10")
			}
			store.ref = stateengine.Empty(stateengine.StoreID{}, &stateengine.Format{RowChecksums: rowChecksums})
			return measure(cmd, &store.rig, &result, &result.header, func(ctx context.Context) (err error) {
				result.StateResult, err = work.Run(ctx, &store)
				return err
			})
		},
	}
	store.addFlags(cmd.Flags(), 8)
	cmd.Flags().Uint64Var(&work.Keys, "keys", 1_000_000, "rows in the store")
	cmd.Flags().BoolVar(&store.trackRows, "track-rows", true, "keep an exact row count")
	cmd.Flags().BoolVar(&work.Prefetch, "prefetch", false, "name a batch's keys before reading them")
	cmd.Flags().BoolVar(&rowChecksums, "row-checksums", false, "store and verify a checksum with each row")
	return cmd
}

// An engineStore is Holdfast as a [workload.Store].
type engineStore struct {
	rig
	trackRows bool

	db  *stateengine.DB
	ref stateengine.Ref
	txn *stateengine.Txn
}

func (s *engineStore) Open() error {
	opts, err := s.options()
	if err != nil {
		return err
	}
	opts.TrackRows, opts.SnapshotEvery = s.trackRows, workload.SnapshotEvery
	db, err := stateengine.Open(s.fsys, &opts)
	if err != nil {
		return err
	}
	s.db = db
	db.PauseMaintenance() // snapshots are still taken locally
	// The peers' restores fetch every file, and Begin alone would leave that to the next phase.
	return db.Preload(context.Background(), s.ref)
}

func (s *engineStore) Begin(ctx context.Context) (_ workload.Txn, err error) {
	s.txn, err = s.db.Begin(ctx, s.ref)
	return s.txn, err
}

func (s *engineStore) Commit(ctx context.Context) (err error) {
	s.ref, err = s.txn.Commit(ctx)
	return err
}

func (s *engineStore) Abort()                           { s.txn.Abort() }
func (s *engineStore) Await(ctx context.Context) error  { return s.db.AwaitMaintenance(ctx) }
func (s *engineStore) Upload(ctx context.Context) error { return s.db.Maintain(ctx) }
func (s *engineStore) Close() error                     { return s.db.Close() }

func (s *engineStore) StoredBytes(ctx context.Context) (int64, error) {
	return storedBytes(ctx, s.fsys)
}

func (s *engineStore) Scan(ctx context.Context, d *workload.Digest) (int64, error) {
	txn, err := s.db.Begin(ctx, s.ref)
	if err != nil {
		return 0, err
	}
	defer txn.Abort()
	if err := addRows(d, txn); err != nil || !s.trackRows {
		return -1, err
	}
	return txn.Count()
}

func addRows(d *workload.Digest, txn *stateengine.Txn) error {
	for row, err := range txn.Scan() {
		if err != nil {
			return err
		}
		d.Add(row.Key, row.Value)
	}
	return nil
}

func storedBytes(ctx context.Context, fsys *vfs.FS) (total int64, err error) {
	for info, err := range fsys.List(ctx, ".", &vfs.ListOptions{Recursive: true}) {
		if err != nil {
			return 0, err
		}
		total += info.Size
	}
	return total, nil
}
