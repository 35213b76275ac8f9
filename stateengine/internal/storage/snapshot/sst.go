package snapshot

import (
	"context"
	"errors"
	"io"

	"github.com/holdfast/holdfast/stateengine/internal/format/sstable"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// In returns the stored name of an SST of the store in dir.
func (s SST) In(dir string) string { return layout.SST(dir, s.Stored) }

// StoredNames returns the base names under which SSTs are stored.
func StoredNames(ssts []SST) []string {
	names := make([]string, len(ssts))
	for i, sst := range ssts {
		names[i] = sst.Stored
	}
	return names
}

// Fetch copies an SST to w, checks its size and any recorded digest, and
// returns its digest.
func (s SST) Fetch(ctx context.Context, files stored.Files, dir string, w io.Writer) (string, error) {
	if err := files.Yield(ctx); err != nil {
		return "", err
	}
	r, err := files.Checked.Open(ctx, s.In(dir))
	if err != nil {
		return "", stored.Needed(s.In(dir), err)
	}
	return s.copy(ctx, files, dir, r, w)
}

// FetchOrSpare is Fetch for a load. Where the replacement of the SST has stopped
// halfway it reads the spare, and says so.
func (s SST) FetchOrSpare(ctx context.Context, files stored.Files, dir string, w io.Writer) (digest string, spare bool, _ error) {
	if err := files.Yield(ctx); err != nil {
		return "", false, err
	}
	r, err := files.Checked.Open(ctx, s.In(dir))
	spare = errors.Is(err, vfs.ErrNotExist)
	if spare {
		r, err = files.Bare.Open(ctx, layout.Spare(s.In(dir)))
	}
	if err != nil {
		return "", spare, stored.Needed(s.In(dir), err)
	}
	digest, err = s.copy(ctx, files, dir, r, w)
	return digest, spare, err
}

func (s SST) copy(ctx context.Context, files stored.Files, dir string, r *vfs.Reader, w io.Writer) (string, error) {
	defer r.Close()
	if err := s.checkSize(dir, r.Info().Size); err != nil {
		return "", err
	}
	var digester stored.Digester
	if err := files.Copy(ctx, io.MultiWriter(&digester, w), r); err != nil {
		return "", err
	}
	if s.Digest != "" && digester.Digest() != s.Digest {
		return "", stored.Corruptf(s.In(dir), "it is not the file that was uploaded: its digest is %s, and %s is recorded", digester.Digest(), s.Digest)
	}
	return digester.Digest(), nil
}

func (s SST) checkSize(dir string, size int64) error {
	if size != s.Size {
		return stored.Corruptf(s.In(dir), "%d bytes stored, %d recorded", size, s.Size)
	}
	return nil
}

// VerifyTable checks every block of one of the zip's SSTs, and that it is the
// table that the MANIFEST means. It stands in for the digest that Spark does
// not record: RocksDB would open a damaged table, and fail much later.
func (z *Zip) VerifyTable(dir string, s SST, content io.ReaderAt) error {
	meta := z.Tables[s.Local]
	table, err := sstable.OpenTable(content, s.Size, z.limits)
	if err == nil {
		err = table.Verify(&meta)
	}
	return stored.Blame(s.In(dir), err)
}
