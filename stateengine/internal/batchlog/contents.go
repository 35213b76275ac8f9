package batchlog

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Contents is all that the logs hold.
type Contents struct {
	Scope
	Offsets Entries[Offsets]
	Commits Entries[Commit]
	// Backup says that no query starts on the checkpoint. The file that marks it
	// lies in offsets/, and is not in Offsets.
	Backup bool
	// Sparse says that the query logs only some of its batches. See [Contents.Previous].
	Sparse bool
	// Edited has, by name, each of these files that parses and bears an editor's traces.
	Edited map[string]Edited

	skipped map[int64]bool
}

// Listed is what a listing of the checkpoint has shown. [ReadAll] asks for nothing else.
type Listed struct {
	Metadata bool
	Private  bool     // some file is under layout.Private
	State    bool     // some store has a file
	Entries  []string // of both logs
}

// ReadAll reads the logs, whatever their damage. A file that was deleted after the
// listing is left out.
//
// faults has the metadata, a note of an epoch, and each entry that counts, if they
// cannot be used. A failure to read, or a file past a limit, is an error and no fault.
func ReadAll(ctx context.Context, fsys *vfs.FS, listed Listed) (c Contents, faults []stored.Fault, err error) {
	var metadataErr, epochsErr error
	c.Edited = map[string]Edited{}
	if listed.Metadata {
		err := stored.ReadListed(ctx, fsys, []string{layout.Metadata}, stored.ReadMetadata, func(_ string, data []byte) error {
			c.QueryID, metadataErr = ParseMetadata(data)
			c.noteEdits(layout.Metadata, data, metadataErr)
			return nil
		})
		if err != nil {
			return c, nil, err
		}
	}
	if listed.Private {
		c.Rewinds, epochsErr = fence.ReadRewinds(ctx, fsys)
		if isFailure(epochsErr) {
			return c, nil, epochsErr
		}
		if c.Floor, err = fence.Floor(ctx, fsys, c.Rewinds); err != nil {
			return c, nil, err
		}
	}
	if err := c.readEntries(ctx, fsys, listed.Entries); err != nil {
		return c, nil, err
	}

	c.failCutCommits()

	// The metadata file may have no checksum, and our entries have.
	if id := c.agreedQueryID(); c.QueryID != "" && id != "" && id != c.QueryID {
		metadataErr = stored.Corruptf(layout.Metadata, "its query id is %s, and every log entry has %s", c.QueryID, id)
		c.QueryID = ""
	}
	if metadataErr != nil {
		faults = append(faults, stored.FaultOf(layout.Metadata, stored.Blame(layout.Metadata, metadataErr)))
	}
	if epochsErr != nil {
		faults = append(faults, stored.FaultOf(layout.Epochs, epochsErr))
	}
	faults = slices.Concat(faults, c.Commits.judge(c.Scope), c.Offsets.judge(c.Scope))
	for _, fault := range faults {
		if isFailure(fault.Err) {
			return c, nil, fault.Err
		}
	}
	c.Sparse, c.skipped = !listed.State && c.findSparse(), c.findSkipped()
	return c, faults, nil
}

// failCutCommits finds each packed commit that is cut to "v1", which Spark takes for a whole entry.
// Beside an entry of ours, it would have written format v2.
func (c *Contents) failCutCommits() {
	if len(c.Marks()) == 0 {
		return
	}
	cut := stored.Digest([]byte("v1"))
	for i, e := range c.Commits {
		if e.Value != nil && e.Value.Digest == cut {
			c.Commits[i] = e.failed(format.Malformedf("it ends within its version line"))
		}
	}
}

func (c *Contents) noteEdits(name string, data []byte, parseErr error) {
	if edited, ok := editedOf(name, data); ok && parseErr == nil {
		c.Edited[name] = edited
	}
}

func isFailure(err error) bool { return err != nil && !stored.IsFault(err) }

// readEntries parses the entries, and does not judge them.
func (c *Contents) readEntries(ctx context.Context, fsys *vfs.FS, names []string) error {
	var offsets []Entry[Offsets]
	var commits []Entry[Commit]
	err := stored.ReadListed(ctx, fsys, names, stored.ReadEntry, func(name string, data []byte) error {
		if path.Dir(name) == layout.Commits {
			e := parseCommitEntry(name, data, limit.Of(fsys))
			c.noteEdits(name, data, e.Err)
			commits = append(commits, e)
			return nil
		}
		e := parseOffsetsEntry(name, data, limit.Of(fsys))
		c.noteEdits(name, data, e.Err)
		if errors.Is(e.Err, ErrBackup) {
			c.Backup = true
		} else {
			offsets = append(offsets, e)
		}
		return nil
	})
	c.Offsets, c.Commits = c.Offsets.With(offsets...), c.Commits.With(commits...)
	return err
}

// judge judges each entry, and returns the faults of those that count.
func (l Entries[T]) judge(scope Scope) (faults []stored.Fault) {
	for i := range l {
		l[i] = l[i].judged(scope)
		if e := l[i]; e.Counts() && e.Err != nil {
			faults = append(faults, stored.FaultOf(e.Name, e.Err))
		}
	}
	return faults
}

// Marks returns the mark of each sound entry of ours, whether or not it counts.
func (c *Contents) Marks() []*Mark { return slices.Concat(c.Offsets.marks(), c.Commits.marks()) }

func (l Entries[T]) marks() (marks []*Mark) {
	for _, e := range l {
		if e.Mark != nil {
			marks = append(marks, e.Mark)
		}
	}
	return marks
}

// agreedQueryID returns the query id on which several of our entries, and all, agree.
func (c *Contents) agreedQueryID() string {
	marks := c.Marks()
	if len(marks) < 2 || slices.ContainsFunc(marks, func(m *Mark) bool { return m.QueryID != marks[0].QueryID }) {
		return ""
	}
	return marks[0].QueryID
}

// EntriesOf is [Log.Batch] without a request. With an error, it still returns the
// entries that are sound. Where no commit counts, as in Spark 2.1, it asks for none.
func (c *Contents) EntriesOf(number int64) (Batch, error) {
	offsets, planned := c.Offsets.Get(number)
	commit, committed := c.Commits.Get(number)
	_, keepsCommits := c.Commits.Newest()
	b := Batch{number, offsets.Value, commit.Value}
	switch {
	case commit.Err != nil || offsets.Err != nil:
		return b, cmp.Or(commit.Err, offsets.Err)
	case !committed && keepsCommits:
		return b, missing(layout.CommitEntry(number))
	case !planned:
		return b, missing(layout.OffsetsEntry(number))
	case committed:
		return b, b.checkPair()
	}
	return b, nil
}

// LostCommitLog returns the damage of having no commit at all, where the offsets
// show that there was one. It is nil for Spark 2.1, which wrote none.
func (c *Contents) LostCommitLog() error {
	if _, ok := c.Commits.Newest(); ok {
		return nil
	}
	planned := c.Offsets.Batches()
	for _, batch := range slices.Backward(planned) {
		o := c.Offsets.Value(batch)
		if o == nil || batch == 0 {
			continue
		}
		// A continuous trigger logs offsets ahead of its commits, but deletes none until it has committed.
		if o.ImpliesCommitLog() || (o.Continuous && planned[0] > 0) {
			return stored.Corruptf(layout.Commits, "every commit is missing, though the offsets show that batch %d was committed", batch-1)
		}
	}
	return nil
}
