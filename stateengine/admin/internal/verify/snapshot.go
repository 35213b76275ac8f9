package verify

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"path"
	"strings"
	"sync"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/sstable"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/zipcheck"
)

// isDispensable reports whether a zip still restores if this entry is empty.
func isDispensable(entry string) bool {
	return strings.HasSuffix(entry, ".log") || strings.HasPrefix(entry, "OPTIONS-")
}

func (f *File) attempt() history.Attempt {
	if f.Part {
		return history.Attempt{Version: f.Version, ID: f.ID, Digest: layout.Packed}
	}
	return history.Attempt{Version: f.Version, ID: f.ID}
}

func (s *Store) openRows(ctx context.Context, f *File, c *content) (rows *snapshot.Rows, err error) {
	if c.zip != nil {
		rows, err = c.zip.Open(ctx, s.run.raw, s.Dir, f.attempt())
	} else {
		rows, err = snapshot.Open(ctx, s.run.raw, s.Dir, f.Kind, f.attempt())
	}
	if err == nil {
		rows.JoinMergesBy(s.delimiter())
	}
	return rows, err
}

func (s *Store) readZip(ctx context.Context, f *File, c *content) error {
	limits, rules := limit.Of(s.run.fsys), stored.ZipRules(s.run.fsys, "")
	rules.AllowEmpty = isDispensable
	data, err := limits.SnapshotIndex.ReadFile(ctx, s.run.fsys, f.Name)
	if err != nil {
		return err
	}
	c.digest, c.selfChecked = stored.Digest(data), true
	err = zipcheck.Check(bytes.NewReader(data), int64(len(data)), rules)
	if errors.Is(err, vfs.ErrLimit) {
		return err
	} else if err != nil {
		return format.Malformedf("%v", err)
	}
	z, err := snapshot.ParseZip(data, limits)
	if err != nil {
		return err
	}
	if err := z.CheckIdentity(s.Dir, f.attempt()); err != nil {
		c.fault = new(newFinding(Error, WrongFile, f.Name, "%v", err))
		return nil
	}
	c.Meta, c.writes, c.flaws = z.Meta, z.LastSequence(), zipFlaws(f.Name, data)
	if c.sums.mismatch != "" && z.Identity != nil {
		packed, err := z.Encode()
		c.repacked = err != nil || !bytes.Equal(packed, data)
	}
	usable := true
	for _, sst := range z.SSTs {
		t := s.checkTable(ctx, z, sst)
		c.tables, usable = append(c.tables, t), usable && t.fault == nil
	}
	if !usable || s.run.Quick {
		return nil
	}
	z.Entries, c.zip = nil, z
	return s.scanRows(ctx, f, c)
}

// zipFlaws finds what Spark or a writer would refuse in a zip that restores well.
func zipFlaws(name string, data []byte) (flaws []Finding) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil
	}
	const hasDataDescriptor = 0x8
	add := func(severity Severity, code Code, message string, args ...any) {
		flaws = append(flaws, newFinding(severity, code, name, message, args...).fixedBy(Rezip))
	}
	streamable := true
	for _, entry := range archive.File {
		streamable = streamable && (entry.Method != zip.Store || entry.Flags&hasDataDescriptor == 0)
		if entry.UncompressedSize64 == 0 && strings.HasPrefix(entry.Name, "OPTIONS-") {
			add(Error, ZipFlaw, "its entry %s is empty", entry.Name)
		}
	}
	if !streamable {
		add(Error, ZipFlaw, "it has stored entries with data descriptors, which Spark cannot unzip")
	}
	if metadata, err := archive.Open("metadata"); err == nil {
		defer metadata.Close()
		if line, _ := io.ReadAll(io.LimitReader(metadata, 2)); string(line) == "v2" {
			add(Warning, ZipHeader, "its metadata starts with v2, as Spark 4.0 wrote it; Spark 4.1 refuses that")
		}
	}
	return flaws
}

// scanRows reads a zip or an hfsnap. A quick check stops at its metadata.
func (s *Store) scanRows(ctx context.Context, f *File, c *content) error {
	rows, err := s.openRows(ctx, f, c)
	if err != nil {
		return err
	}
	defer rows.Close()
	c.Meta, c.selfChecked = rows.Meta, true
	if s.run.Quick {
		return nil
	}
	check := s.newRowCheck(f.Version, len(rows.Families) > 0, rows.Families, &c.rowFacts)
	cursor := rows.Scan(nil, nil)
	defer cursor.Close()
	for cursor.Next() {
		row := cursor.Record()
		check.row(row)
		c.rows.add(row.Key, row.Value)
	}
	if err := cursor.Err(); err != nil {
		return err
	}
	if c.Meta.Rows >= 0 && c.Meta.Rows != c.rows.rows {
		c.fault = new(newFinding(Error, RowCount, f.Name, "it holds %d keys, and its metadata records %d", c.rows.rows, c.Meta.Rows))
	}
	return nil
}

// A table is the verdict on an SST, as one or more zips describe it.
type table struct {
	once  sync.Once
	name  string
	fault *Finding
	flaws []Finding
	// misdescribed says that the fault is the zip's, since the SST fits another.
	misdescribed bool
}

// blameDescriptions condemns each zip that asks for other rows than a sound SST has.
// Spark has written such zips, when it took one SST for another of the same name and size.
func (s *Store) blameDescriptions() {
	fits := map[string]string{}
	for _, f := range s.Files {
		for _, t := range f.tables {
			if t.fault == nil {
				fits[t.name] = f.Name
			}
		}
	}
	for _, f := range s.Files {
		for _, t := range f.tables {
			t.misdescribed = t.fault != nil && !t.fault.Unchecked() && fits[t.name] != ""
			if t.misdescribed {
				f.condemn(WrongFile, "%s is not the SST that it describes (%s), and fits %s", path.Base(t.name), t.fault.Message, path.Base(fits[t.name]))
			}
		}
	}
}

// A tableKey is all that a zip says about an SST.
type tableKey struct {
	snapshot.SST
	id       sstable.UniqueID
	smallest string
	largest  string
}

// checkTable reads an SST once, however many zips share it.
func (s *Store) checkTable(ctx context.Context, z *snapshot.Zip, sst snapshot.SST) *table {
	meta := z.Tables[sst.Local]
	key := tableKey{sst, meta.UniqueID, string(meta.Smallest), string(meta.Largest)}
	s.mu.Lock()
	t := s.tables[key]
	if t == nil {
		t = &table{name: sst.In(s.Dir)}
		s.tables[key] = t
	}
	s.mu.Unlock()
	t.once.Do(func() {
		switch file, listed := s.view.File(t.name); {
		case !listed:
			t.fault = new(newFinding(Error, Missing, t.name, "the file is missing"))
		case file.Size != sst.Size:
			t.fault = new(newFinding(Error, Malformed, t.name, "%d bytes stored, %d recorded", file.Size, sst.Size))
		case !s.run.Quick:
			if err := s.readTable(ctx, t, z, sst); err != nil {
				t.fault = new(findingOf(t.name, err))
			}
			s.run.count(file.Size)
		}
	})
	return t
}

func (s *Store) readTable(ctx context.Context, t *table, z *snapshot.Zip, sst snapshot.SST) error {
	file, err := s.run.fsys.OpenReaderAt(ctx, t.name)
	if err != nil {
		return err
	}
	defer file.Close()
	if sst.Digest != "" {
		_, err = sst.Fetch(ctx, s.run.raw, s.Dir, io.Discard)
	}
	if err == nil {
		err = z.VerifyTable(s.Dir, sst, file)
	}
	// A checksum can still show that what looks like a newer format, or too large, is damage.
	beyondUs := errors.Is(err, format.ErrNewer) || errors.Is(err, errors.ErrUnsupported) || errors.Is(err, vfs.ErrLimit)
	onlyDigested := sst.Digest != "" && !s.view.hasSums(t.name)
	if (err != nil && !beyondUs) || onlyDigested {
		return err
	}
	sums, sumsErr := s.checkAnySums(ctx, t.name, true)
	t.flaws = sums.flaws
	switch {
	case sumsErr != nil:
		return sumsErr
	case sums.mismatch == "":
	case err != nil, sums.against == "":
		t.fault, err = new(newFinding(Error, Checksum, t.name, "%s", sums.mismatch)), nil
	default:
		t.flaws = append(t.flaws, newFinding(Error, BadSidecar, sums.against,
			"it does not fit the SST (%s), though every block of that is sound and the MANIFEST agrees", sums.mismatch).fixedBy(SetAside))
	}
	if !s.rules.SSTSidecars {
		for i, flaw := range t.flaws {
			if flaw.Path == layout.Sidecar(t.name) { // Spark never reads this one
				t.flaws[i].Severity = Warning
			}
		}
	}
	return err
}
