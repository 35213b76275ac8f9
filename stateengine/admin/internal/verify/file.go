package verify

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/codec"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A File is a changelog or a snapshot, and the verdict on it.
type File struct {
	layout.File
	Name string
	// Committed says that it belongs to the history that the logs lead to.
	Committed bool
	// Part says that it lies in its batch's commit, and Name is only the model's for it.
	Part bool
	// Bad says that its rows are wrong, or cannot be trusted or read.
	Bad bool

	*content
	findings []Finding
}

// content is what one reading of a file found, whatever its place in the history.
type content struct {
	fault    *Finding // why it could not be read to its end
	flaws    []Finding
	sums     sums
	digest   string // of the bytes; empty if they were not read
	sealedMs int64  // when Spark wrote its sidecar, or 0

	// Of a changelog.
	header        changelog.Header
	selfChecked   bool // by its codec or its container
	merges        bool
	deletesRanges bool

	// Of a snapshot.
	Meta   snapshot.Meta
	zip    *snapshot.Zip // kept for the replays, so that it is parsed once
	tables []*table
	rows   rowDigest
	writes uint64 // that RocksDB had seen, in a zip
	// repacked says that a zip of ours, which fails its checksum, is not as we pack its entries.
	repacked bool

	rowFacts
}

func (c *content) fail(name string, err error) {
	if err != nil && c.fault == nil {
		c.fault = new(findingOf(name, err))
	}
}

// condemn records why the file is not to be used.
func (f *File) condemn(code Code, message string, args ...any) {
	f.Bad = true
	f.findings = append(f.findings, newFinding(Error, code, f.Name, message, args...))
}

// read checks all that a file can show by itself.
func (s *Store) read(ctx context.Context, f *File) *content {
	if f.Part {
		return s.readPart(ctx, f)
	}
	c := &content{}
	listed, _ := s.view.File(f.Name)
	if s.run.Quick && f.Kind != layout.Zip && f.Kind != layout.Hfsnap {
		if listed.Size == 0 {
			c.fail(f.Name, format.Malformedf("the file is empty"))
		}
		return c
	}
	var err error
	if !s.run.Quick || f.Kind == layout.Zip {
		c.sums, err = s.checkAnySums(ctx, f.Name, f.Kind == layout.Zip)
	}
	// Without digests, the time in a sidecar is what shows a file to be in another's place.
	hasSoundSidecar := c.sums.vouched && s.view.has(layout.Sidecar(f.Name))
	if err == nil && hasSoundSidecar && !s.rules.Digests {
		c.sealedMs, err = sealedAt(ctx, s.run.fsys, f.Name)
	}
	switch {
	case err != nil:
	case listed.Size == 0:
		err = format.Malformedf("the file is empty")
	case f.Kind == layout.Zip:
		err = s.readZip(ctx, f, c)
	case f.Kind == layout.Hfsnap:
		err = s.scanRows(ctx, f, c)
	default:
		err = s.readRecords(ctx, f, c)
	}
	c.fail(f.Name, err)
	s.run.count(listed.Size)
	return c
}

// checkAnySums is checkSums, but reads no file that has neither a checksum file nor a stamp with a sum.
func (s *Store) checkAnySums(ctx context.Context, name string, sparkReadsHadoop bool) (sums, error) {
	if !s.view.hasSums(name) {
		if !s.run.fsys.Capabilities().Stamps {
			return sums{}, nil
		} else if info, err := s.run.fsys.Stat(ctx, name); err != nil || !info.Stamp.HasChecksum {
			return sums{}, err
		}
	}
	return checkSums(ctx, s.run.fsys, name, sparkReadsHadoop)
}

// readRecords reads a changelog, a delta or a snapshot of the default provider.
func (s *Store) readRecords(ctx context.Context, f *File, c *content) error {
	file, err := s.run.fsys.Open(ctx, f.Name)
	if err != nil {
		return err
	}
	defer file.Close()
	open := changelog.NewPlainReader
	if f.Kind == layout.Changelog {
		open = changelog.NewReader
	}
	var digester stored.Digester
	log, err := open(io.TeeReader(file, &digester), limit.Of(s.run.fsys))
	if err != nil {
		return err
	}
	defer log.Close()
	c.header, c.selfChecked = log.Header(), log.Codec() == codec.LZ4
	check := s.newRowCheck(f.Version, c.header.Typed, s.familiesAt(f.Version), &c.rowFacts)
	for {
		record, err := log.Next()
		if format.IsEnd(err) {
			break
		} else if err != nil {
			return err
		}
		if err := s.checkRecord(f, c, check, record); err != nil {
			return err
		}
	}
	c.digest = digester.Digest()
	if log.MissingEndBlock() {
		c.flaws = append(c.flaws, newFinding(Warning, NoEndBlock, f.Name, "lz4's end block is missing; every record is there, and Spark accepts the file"))
	}
	return nil
}

func (s *Store) checkRecord(f *File, c *content, check *rowCheck, record changelog.Record) (err error) {
	if record, err = s.asLoaded(f.Kind, record); err != nil {
		return err
	}
	check.row(record)
	c.merges = c.merges || record.Op.IsMerge()
	c.deletesRanges = c.deletesRanges || record.Op == changelog.DeleteRange
	if f.Kind != layout.Snapshot {
		return nil
	} else if record.Op != changelog.Put {
		return format.Malformedf("it holds a delete, so it is a delta and no snapshot")
	}
	c.rows.add(record.Key, record.Value)
	return nil
}

// judgeFiles condemns what failed its own checks, or is not what the history records.
func (s *Store) judgeFiles() {
	hasFamilies := slices.ContainsFunc(s.retained, func(r retainedVersion) bool { return r.store.HasFamilies })
	for _, f := range s.Files {
		var recorded string
		if f.Committed {
			recorded = s.Versions[f.Version].Digest
		}
		lacksFamilies := f.Kind == layout.Changelog && f.digest != "" && !f.header.Typed
		switch {
		case f.sums.mismatch != "" && (f.fault != nil || f.Bad): // the plainer reason
			f.findings = nil
			f.condemn(Checksum, "%s", f.sums.mismatch)
		case f.fault != nil:
			f.Bad, f.findings = true, append(f.findings, *f.fault)
		case f.Bad || f.hasFaultySST():
			f.Bad = true
		case recorded != "" && f.Kind.IsSnapshot() && !f.follows(recorded):
			f.condemn(WrongFile, "it is not a snapshot of the version that was committed")
		case hasFamilies && lacksFamilies:
			f.condemn(WrongFile, "it has no column families, and its store has")
		case f.sums.mismatch == "":
		case recorded != "" && f.repacked: // the digests cover its entries, and not their headers
			f.findings = append(f.findings, newFinding(Error, Checksum, f.Name, "%s; its entries are sound, and their packing has changed", f.sums.mismatch).fixedBy(Rezip))
		case recorded != "" && f.sums.against != "":
			f.blameSums("the commit's digests vouch for the file")
		default:
			f.condemn(Checksum, "%s; the data itself is well formed, so the checksum may be another attempt's", f.sums.mismatch)
		}
	}
}

func (f *File) hasFaultySST() bool {
	return slices.ContainsFunc(f.tables, func(t *table) bool { return t.fault != nil })
}

// follows reports whether a snapshot says what it is, and records no other digest of its version.
func (f *File) follows(digest string) bool {
	return f.Meta.Identity != nil && cmp.Or(f.Meta.Identity.Digest, digest) == digest
}

// blameSums clears a file that fails a checksum, and is proven right another way.
func (f *File) blameSums(proof string) {
	f.Bad = false
	f.findings = []Finding{newFinding(Error, BadSidecar, f.sums.against, "it does not fit its file (%s), though %s", f.sums.mismatch, proof).fixedBy(SetAside)}
}
