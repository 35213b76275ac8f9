// Package fencedlog is a numbered log with one writer, on any [vfs.FS].
//
// Opening a log for writing fences every earlier writer, using create-if-absent
// alone and no clock. An entry that Append acknowledges is never replaced, and
// no two writers are acknowledged for one number, even where a stalled writer
// wakes after that number has been trimmed. Each entry is a file with its own
// checksum, so the log suits small records at the pace of the storage's writes.
//
// A [Pointer] is such a log with any number of writers, who compare and swap.
//
// A log has the root of its FS to itself. Package checkpoint fences its logs in
// the same way.
package fencedlog

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

var (
	// ErrFenced means that a newer writer has opened the log. This one must stop.
	ErrFenced = fence.ErrFenced
	// ErrNoEntry means that the entry has not been appended, or has been trimmed.
	ErrNoEntry = errors.New("no such entry")
)

// An Entry is one record of the log. Numbers count from 0, with no gaps.
type Entry struct {
	Number int64  `json:"number"`
	Data   []byte `json:"data"`
}

// A Reader reads a log, beside its writer, and writes nothing.
type Reader struct {
	fsys *vfs.FS
}

// NewReader returns a reader of the log at the root of fsys.
func NewReader(fsys *vfs.FS) *Reader { return &Reader{fsys} }

// Read returns an entry, or [ErrNoEntry]. An entry that should be there and is
// not, or is damaged, is vfs.ErrCorrupt.
func (r *Reader) Read(ctx context.Context, number int64) (Entry, error) {
	name := layout.Numbered(layout.Entries, number)
	data, readErr := r.readFile(ctx, name, number)
	// The floor is read last: below it, a file may be a stalled writer's garbage.
	floor, err := fence.Floor(ctx, r.fsys, nil)
	switch {
	case err != nil:
		return Entry{}, err
	case number < floor:
		return Entry{}, fmt.Errorf("%w: %d is below %d, the oldest that is kept", ErrNoEntry, number, floor)
	case readErr != nil:
		return Entry{}, readErr
	}
	entry, err := stored.Unseal[Entry](data)
	if err != nil {
		return Entry{}, stored.Blame(name, err)
	} else if entry.Number != number {
		return Entry{}, stored.Corruptf(name, "it is in the wrong place: it is entry %d", entry.Number)
	}
	return entry, nil
}

// readFile tells an entry that is not there yet from one that is lost.
func (r *Reader) readFile(ctx context.Context, name string, number int64) ([]byte, error) {
	data, err := stored.ReadEntry(ctx, r.fsys, name)
	if !errors.Is(err, vfs.ErrNotExist) {
		return data, err
	}
	highest, err := r.highest(ctx)
	if err != nil {
		return nil, err
	}
	if number > highest {
		return nil, fmt.Errorf("%w: %d has not been appended", ErrNoEntry, number)
	}
	data, err = stored.ReadEntry(ctx, r.fsys, name) // it may have been appended meanwhile
	return data, stored.Needed(name, err)
}

// Latest returns the newest entry, or [ErrNoEntry] if the log is empty.
func (r *Reader) Latest(ctx context.Context) (Entry, error) {
	for previous := int64(-1); ; {
		highest, err := r.highest(ctx)
		if err != nil {
			return Entry{}, err
		} else if highest == previous {
			return Entry{}, fmt.Errorf("%w: the log is empty", ErrNoEntry)
		}
		// The writer may have gone on and trimmed it.
		if entry, err := r.Read(ctx, highest); !errors.Is(err, ErrNoEntry) {
			return entry, err
		}
		previous = highest
	}
}

// highest returns the number of the newest entry that should exist, or -1.
//
// A listing is not one moment. If it misses the newest entry, that was trimmed meanwhile, and
// so the floor is above all that it shows. It is then made again, while the floor keeps rising.
func (r *Reader) highest(ctx context.Context) (int64, error) {
	for floorBefore := int64(0); ; {
		numbers, err := fence.Numbers(ctx, r.fsys, layout.Entries)
		if err != nil {
			return 0, err
		}
		highest := int64(-1)
		if len(numbers) > 0 {
			highest = numbers[len(numbers)-1]
		}
		switch floor, err := fence.Floor(ctx, r.fsys, nil); {
		case err != nil || floor == 0 || highest >= floor:
			return highest, err
		case floor == floorBefore:
			return floor, nil // Trim keeps the entry at the floor, so that one is lost
		default:
			floorBefore = floor
		}
	}
}

// A Writer is the one writer of a log. It is safe for concurrent use, and holds
// nothing that needs closing.
type Writer struct {
	Reader
	epoch fence.Epoch

	mu   sync.Mutex // orders appends and trims
	next int64      // after an acknowledged append, which saves the next a listing
}

// Open fences every earlier writer of the log at the root of fsys, and returns
// the new one. Call Latest afterwards to learn where the log stands.
//
// The root of a checkpoint is refused with vfs.ErrInvalid, and nobody is fenced.
func Open(ctx context.Context, fsys *vfs.FS) (*Writer, error) {
	if err := claim(ctx, fsys); err != nil {
		return nil, err
	}
	epoch, err := fence.Acquire(ctx, fsys)
	if err != nil {
		return nil, err
	}
	return &Writer{Reader: Reader{fsys}, epoch: epoch}, nil
}

// claim marks the folder as a log's, since a checkpoint keeps its epochs under the
// same names. A log that is there already opens, whatever has joined it since.
func claim(ctx context.Context, fsys *vfs.FS) error {
	if isLog, err := fence.IsLog(ctx, fsys); err != nil || isLog {
		return err
	}
	for info, err := range fsys.List(ctx, ".", nil) {
		if err != nil {
			return err
		}
		switch info.Name {
		case layout.Metadata, layout.Offsets, layout.Commits, layout.State:
			return fmt.Errorf("%w: the folder has %q, as a checkpoint does; give the log a folder of its own", vfs.ErrInvalid, info.Name)
		}
	}
	if err := fsys.WriteFile(ctx, layout.LogMark, nil); !errors.Is(err, vfs.ErrExist) {
		return err
	}
	return nil
}

// Append adds an entry, whose number must be one above the newest.
//
// vfs.ErrExist means that the number is taken, perhaps by an earlier writer's
// last entry landing late: read that entry, and go on after it. An error that
// matches vfs.ErrUnknownOutcome, as [ErrFenced] may, means that the entry could
// become part of the log.
func (w *Writer) Append(ctx context.Context, entry Entry) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.checkPlace(ctx, entry.Number); err != nil {
		return err
	}
	name, data, err := w.seal(entry)
	if err != nil {
		return err
	}
	if err = w.epoch.Create(ctx, w.fsys, name, data); err == nil {
		w.next = entry.Number + 1
	}
	return err
}

// seal returns an entry's file, unless no reader would accept it.
func (r *Reader) seal(entry Entry) (name string, data []byte, err error) {
	if data, err = stored.Seal(entry); err != nil {
		return "", nil, err
	}
	name = layout.Numbered(layout.Entries, entry.Number)
	return name, data, limit.Of(r.fsys).LogEntry.CheckFile(name, int64(len(data)))
}

// checkPlace refuses a number that would leave a gap, or that has been trimmed.
func (w *Writer) checkPlace(ctx context.Context, number int64) error {
	if number > 0 && number == w.next {
		return nil
	}
	highest, err := w.highest(ctx)
	switch {
	case err != nil:
		return err
	case number < 0 || number > highest+1:
		return fmt.Errorf("%w: entry %d cannot follow entry %d", vfs.ErrInvalid, number, highest)
	case number <= highest:
		if err := w.epoch.Check(ctx, w.fsys); err != nil {
			return err
		}
		return fmt.Errorf("entry %d: %w", number, vfs.ErrExist)
	}
	return nil
}

// Trim deletes the entries below a number, which must be that of an entry. One
// call deletes at most 1,000 entries, and all of them are gone for readers at once.
func (w *Writer) Trim(ctx context.Context, below int64) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if below > w.next {
		w.next = 0
	}
	if _, err := w.Read(ctx, below); err != nil {
		return errors.Join(w.epoch.Check(ctx, w.fsys), err)
	}
	return w.trim(ctx, w.epoch, below)
}

func (r *Reader) trim(ctx context.Context, epoch fence.Epoch, below int64) error {
	expired, err := epoch.Expire(ctx, r.fsys, below, fence.Tail{Dir: layout.Entries, Below: below})
	if err != nil {
		return err
	}
	return r.fsys.Remove(ctx, expired...)
}
