package load

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/descriptors"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/local/remote"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/vfs"
)

const (
	// lookupCost is about what a remote lookup fetches: a checked block of 64 KiB from each of a few SSTs.
	lookupCost = 256 << 10
	// fewLookups is how many of them a download must outweigh, for the store to serve before it.
	fewLookups = 4

	// These bound all the stores of a DB together. Each of either holds a connection, and about 128 KiB.
	remoteLookups       = 64
	backgroundDownloads = 16
)

// loadRemote is Load for a request that need not wait for the SSTs.
func (l *Loader) loadRemote(ctx context.Context, r Request) (Result, error) {
	// A caller waits for the zip and the changelogs, and nobody yet for any store's SSTs.
	defer l.env.Files.Foreground()()
	result, err := l.load(ctx, r)
	// The replay reads rows to count them or to delete a range, and flushes when memory runs out.
	if _, metRemotely := errors.AsType[remoteFault](err); metRemotely {
		r.Remote = false
		return l.load(ctx, r)
	}
	return result, err
}

// serveRemotely returns a base that answers from the zip's stored SSTs, or nil if the load should fetch them.
func (b *nativeBackend) serveRemotely(j *job, file layout.File, of history.Attempt, z *snapshot.Zip) (*remote.Base, error) {
	if !j.Remote || j.needsEveryFile(z) {
		return nil, nil
	}
	s := &remoteZip{backend: b, job: j, file: file, of: of, zip: z}
	for _, sst := range z.SSTs {
		if !b.env.Slot.HasKept(j.dir, sst.Stored) {
			s.missing += sst.Size
		}
	}
	worthLookups := int(s.missing / lookupCost)
	if worthLookups < fewLookups || !s.descriptors.Resize(len(z.SSTs)) {
		return nil, nil
	}
	base, err := remote.Start(b.env.Life, s, remote.Limits{MostKeys: worthLookups, Turns: b.lookups})
	if err != nil {
		s.descriptors.Release()
		return nil, err
	}
	b.env.Counters.RemoteLoads.Add(1)
	return base, nil
}

// needsEveryFile reports whether the checks of a remote read would not do for a zip.
func (j *job) needsEveryFile(z *snapshot.Zip) bool {
	// Nothing has vouched for a version of Spark's yet, and only a download gives its SSTs their digests.
	fromSpark := j.Ref.Digest == "" || slices.ContainsFunc(z.SSTs, func(sst snapshot.SST) bool { return sst.Digest == "" })
	repairing := j.passedOver || j.Scrubber.Suspects()
	return fromSpark || repairing || !z.IdentifiesSSTs()
}

// A remoteZip is a remote.Source. It outlives its job, and uses only what that never changes.
type remoteZip struct {
	backend *nativeBackend
	job     *job
	file    layout.File
	of      history.Attempt
	zip     *snapshot.Zip
	missing int64 // the bytes of the SSTs that are not on the local disk

	descriptors descriptors.Reservation // a mounted storage takes one for each SST that is open
}

func (s *remoteZip) Open(ctx context.Context) (remote.Stored, error) {
	rows, err := s.zip.OpenDistant(ctx, s.job.env.Files, s.job.dir, s.of, func(err error) error { return s.confirm(ctx, err) })
	if err != nil {
		return nil, err
	}
	return reservedRows{rows, &s.descriptors}, nil
}

type reservedRows struct {
	snapshot.DistantRows
	descriptors *descriptors.Reservation
}

func (r reservedRows) Close() {
	r.DistantRows.Close()
	r.descriptors.Release()
}

func (s *remoteZip) Download(ctx context.Context) (kv.NativeBase, error) {
	defer s.job.env.Files.Downloading(s.missing)()
	db, err := s.backend.restoreZip(s.job, s.file, s.zip, func(folder string) ([]bool, error) { return s.fetchAll(ctx, folder) })
	if err != nil {
		return nil, s.confirm(ctx, err)
	}
	s.job.OnDownloaded()
	return db, nil
}

// fetchAll is that of the backend, but that it takes none of the turns that loads wait for.
func (s *remoteZip) fetchAll(ctx context.Context, folder string) (seen []bool, _ error) {
	b, dir := s.backend, s.job.dir
	files := b.env.Files.InBackground()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(backgroundDownloads)
	seen = make([]bool, len(s.zip.SSTs))
	for i, sst := range s.zip.SSTs {
		group.Go(func() error {
			return b.background.DoWithin(ctx, func(ctx context.Context) (err error) {
				path := filepath.Join(folder, sst.Local)
				seen[i], err = b.fetch(ctx, files, dir, s.zip, &s.zip.SSTs[i], path)
				if err == nil { // so that it need not be fetched again, if the download ends early
					b.env.Slot.KeepAlso(dir, sst.Stored, path)
				}
				return err
			})
		})
	}
	return seen, group.Wait()
}

// confirm tells damage from what retention, or a rewind, has done to the files since the load.
func (s *remoteZip) confirm(ctx context.Context, err error) error {
	e := s.job.env
	err = s.job.orOvertaken(ctx, err)
	if epoch := e.Epoch(); epoch > 0 {
		return e.OrFenced(ctx, epoch, err)
	}
	return err
}

func (s *remoteZip) Hurry() func() { return s.job.env.Files.Hurry() }

func (s *remoteZip) Failed(err error) {
	e, dir := s.job.env, s.job.dir
	s.job.Scrubber.Suspect()
	if errors.Is(err, vfs.ErrCorrupt) {
		e.Counters.ChecksumFailures.Add(1)
		e.Logger.Warn("met damage in a store that is not downloaded yet; its next use loads all of it, and repairs it", "store", dir, "damage", err.Error())
	} else {
		e.Logger.Warn("could not read a store that is not downloaded yet; its next use loads all of it", "store", dir, "error", err)
	}
}

func (s *remoteZip) Explain(err error) error {
	switch {
	case errors.Is(err, vfs.ErrCorrupt):
		// A program that waits out passing faults then gets the repair, as it would have at a load.
		return remoteFault{fmt.Errorf("%w (%w until the store is repaired: begin again)", err, vfs.ErrUnavailable)}
	case errors.Is(err, vfs.ErrChanged):
		return remoteFault{err}
	}
	return err
}

// A remoteFault is one that a load of every file may get round, by another snapshot.
type remoteFault struct{ error }

func (f remoteFault) Unwrap() error { return f.error }
