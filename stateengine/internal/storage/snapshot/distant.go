package snapshot

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/sstable"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// DistantRows reads a zip's rows as [sstable.Distant] does: in few round trips.
type DistantRows struct {
	rows *Rows
	db   sstable.Distant
}

// IdentifiesSSTs reports whether the MANIFEST has the unique id of each SST. A reader of a
// few blocks cannot check a digest, and only that id shows it a sound SST in the wrong place.
func (z *Zip) IdentifiesSSTs() bool {
	return !slices.ContainsFunc(z.manifest.Files, func(f sstable.FileMeta) bool { return f.UniqueID == sstable.UniqueID{} })
}

// OpenDistant is Open for a reader who waits for each lookup. confirmLoss is that of [Rows].
func (z *Zip) OpenDistant(ctx context.Context, files stored.Files, dir string, of changelog.Ancestor, confirmLoss func(error) error) (DistantRows, error) {
	rows, err := z.Open(ctx, files, dir, of)
	if err != nil {
		return DistantRows{}, err
	}
	rows.ConfirmLoss = confirmLoss
	return DistantRows{rows, sstable.Distant{DB: rows.db}}, nil
}

// Get returns the value of a key, which the caller may keep.
func (d DistantRows) Get(key []byte) ([]byte, bool, error) {
	value, found, err := d.db.Get(key)
	return value, found, d.rows.blame(err)
}

// GetOneOfMany is Get for one of many lookups that run side by side.
func (d DistantRows) GetOneOfMany(key []byte) ([]byte, bool, error) {
	value, found, err := d.db.GetOneOfMany(key)
	return value, found, d.rows.blame(err)
}

// Scan is [Rows.Scan].
func (d DistantRows) Scan(lower, upper []byte) kv.Cursor {
	return kv.MapErr(d.db.NewIterator(lower, upper), d.rows.blame)
}

// Close releases the files.
func (d DistantRows) Close() { d.rows.Close() }
