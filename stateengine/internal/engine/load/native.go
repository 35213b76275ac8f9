package load

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine/internal/engine/env"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/descriptors"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/local/workdir"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// largeDownloads bounds those of all loads together. Each holds buffers of up
// to stored.MostShare, outside the budget, and 200 stores may load at once.
const largeDownloads = 64

// nativeBackend keeps each copy in a RocksDB folder. RocksDB sees a file only
// after it has been verified, since it opens some damaged ones without a word.
type nativeBackend struct {
	env        *env.Env
	native     kv.Native
	large, all env.Semaphore // downloads that a load waits for

	background, lookups env.Semaphore // of the stores that serve before their download
}

func startNative(e *env.Env, engine kv.Engine) (*nativeBackend, error) {
	native, err := e.Budget.Native().Acquire(engine)
	if err != nil {
		return nil, err
	}
	if e.Slot, err = workdir.Claim(e.WorkDir); err != nil {
		e.Budget.Native().Release()
		return nil, err
	}
	return &nativeBackend{
		env: e, native: native,
		large: make(env.Semaphore, largeDownloads), all: make(env.Semaphore, descriptors.AtOnce(math.MaxInt32, 16)),
		background: make(env.Semaphore, descriptors.AtOnce(backgroundDownloads, 64)), lookups: make(env.Semaphore, remoteLookups),
	}, nil
}

func (b *nativeBackend) close() error {
	b.env.Budget.Native().Release()
	return b.env.Slot.Release()
}

func (b *nativeBackend) kind() layout.Kind { return layout.Zip }

func (b *nativeBackend) empty(j *job) (kv.Base, error) {
	j.Scrubber.Drop()
	return b.inNewFolder(func(folder string) (kv.NativeBase, error) { return b.native.Open(folder, format.Comma) })
}

func (b *nativeBackend) restore(ctx context.Context, j *job, file layout.File, of history.Attempt) (kv.Base, snapshot.Meta, error) {
	if file.Kind != layout.Zip {
		return j.copyRows(ctx, file, of)
	}
	z, err := snapshot.ReadZip(ctx, b.env.Files, j.dir, of)
	if err != nil {
		return nil, snapshot.Meta{}, err
	}
	if base, err := b.serveRemotely(j, file, of, z); base != nil || err != nil {
		return base, z.Meta, err
	}
	base, err := b.restoreZip(j, file, z, func(folder string) ([]bool, error) { return b.fetchAll(ctx, j.dir, z, folder) })
	return base, z.Meta, err
}

// restoreZip opens the database of a zip, once fetchAll has put its SSTs in the folder.
func (b *nativeBackend) restoreZip(j *job, file layout.File, z *snapshot.Zip, fetchAll func(folder string) (seen []bool, _ error)) (kv.NativeBase, error) {
	return b.inNewFolder(func(folder string) (kv.NativeBase, error) {
		for name, data := range z.Entries {
			if err := os.WriteFile(filepath.Join(folder, name), data, 0o600); err != nil {
				return nil, workdir.Opaque(err)
			}
		}
		seen, err := fetchAll(folder)
		if err != nil {
			return nil, err
		}
		j.Scrubber.Keep(file, j.Ref.Version, folder, z.SSTs, seen)
		return b.native.Restore(folder)
	})
}

// inNewFolder opens a database in a new folder, and removes that after a failure.
func (b *nativeBackend) inNewFolder(open func(folder string) (kv.NativeBase, error)) (kv.NativeBase, error) {
	folder, err := b.env.Slot.NewPath()
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(folder, 0o700); err != nil {
		return nil, workdir.Opaque(err)
	}
	db, err := open(folder)
	if err != nil {
		_ = os.RemoveAll(folder)
	}
	return db, err
}

// fetchAll puts the SSTs of a zip of the store in dir into a local folder.
func (b *nativeBackend) fetchAll(ctx context.Context, dir string, z *snapshot.Zip, folder string) (seen []bool, _ error) {
	group, ctx := errgroup.WithContext(ctx)
	turns, ahead := make(env.Semaphore, snapshot.Transfers), b.env.Files.Ahead()
	seen = make([]bool, len(z.SSTs))
	for i, sst := range z.SSTs {
		giveBack, ok := ahead.TryTake(sst.Size)
		if !ok { // a few always move, whatever other loads have taken
			turns <- struct{}{}
			giveBack = func() { <-turns }
		}
		fetch := func(ctx context.Context) error {
			return b.all.DoWithin(ctx, func(ctx context.Context) (err error) {
				seen[i], err = b.fetch(ctx, b.env.Files, dir, z, &z.SSTs[i], filepath.Join(folder, sst.Local))
				return err
			})
		}
		group.Go(func() error {
			defer giveBack()
			if sst.Size > stored.MostShare {
				return b.large.DoWithin(ctx, fetch)
			}
			return fetch(ctx)
		})
	}
	return seen, group.Wait()
}

// fetch puts a verified SST at path, and fills in its digest if Spark recorded none.
// It reports whether it has seen the stored file to be sound.
func (b *nativeBackend) fetch(ctx context.Context, files stored.Files, dir string, z *snapshot.Zip, sst *snapshot.SST, path string) (seen bool, _ error) {
	if b.env.Slot.LinkKept(dir, sst.Stored, path) {
		if digest, ok := checkKept(z, *sst, path); ok {
			fillDigest(sst, digest)
			return false, nil
		}
		if err := os.Remove(path); err != nil {
			return false, workdir.Opaque(err)
		}
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, workdir.Opaque(err)
	}
	var repaired atomic.Bool
	digest, spare, err := sst.FetchOrSpare(ctx, files.NotingRepairs(&repaired), dir, file)
	if err == nil && sst.Digest == "" {
		err = z.VerifyTable(dir, *sst, file)
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return false, err
	}
	fillDigest(sst, digest)
	b.env.Counters.SSTsDownloaded.Add(1)
	b.env.Counters.BytesRead.Add(sst.Size)
	return !spare && !repaired.Load(), nil
}

// fillDigest does not write to an SST that has a digest, since a store that is served remotely reads those meanwhile.
func fillDigest(sst *snapshot.SST, digest string) {
	if sst.Digest == "" {
		sst.Digest = digest
	}
}

// checkKept reports whether a file from an earlier load is still the SST.
func checkKept(z *snapshot.Zip, sst snapshot.SST, path string) (digest string, ok bool) {
	file, err := os.Open(path)
	if err != nil {
		return "", false
	}
	defer file.Close()
	var digester stored.Digester
	if _, err := io.Copy(&digester, file); err != nil || digester.Size != sst.Size {
		return "", false
	}
	if sst.Digest == "" {
		return digester.Digest(), z.VerifyTable("", sst, file) == nil
	}
	return sst.Digest, digester.Digest() == sst.Digest
}
