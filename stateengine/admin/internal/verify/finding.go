package verify

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// A Severity says how much a finding matters.
type Severity string

// The severities. An Error is damage, for which gc refuses the checkpoint, so what is
// only odd is a Warning.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Info    Severity = "info"
)

// A Fix is what a repair can do about a finding without losing a batch.
type Fix int

// The fixes.
const (
	// NoFix leaves the matter to what the store's or the log's verdict implies.
	NoFix Fix = iota
	// SetAside moves the file to the quarantine; nothing needs it.
	SetAside
	// Rezip writes the zip again with the same content, as Spark can read it.
	Rezip
	// Restore writes the file again as it was before an editor left its traces, or as
	// a hand edit of its neighbour needs it. What the file says is not in doubt.
	Restore
	// Repack writes a packed commit again, with just its head and the parts that it has whole.
	Repack
)

// leavesContent reports whether a file with such a fix still says what was written.
func (f Fix) leavesContent() bool { return f == Restore || f == Repack }

// Published is the part of a [Finding] that users see. It is admin.Finding.
type Published struct {
	Severity Severity `json:"severity"`
	Code     Code     `json:"code"`
	Path     string   `json:"path"`    // relative to the checkpoint
	Message  string   `json:"message"` // for people; do not parse
	// Operator and Partition are those that the file belongs to, or nil. [Finding.Publish] sets them.
	Operator  *int `json:"operator"`
	Partition *int `json:"partition"`
	// Cost says, for people, what cannot be loaded because of it. It may be empty.
	Cost string `json:"-"`
	// EditFlags, if the cure is an edit and no repair, are those that "holdfast edit" needs.
	EditFlags string `json:"-"`
}

// Unchecked reports that the finding is a failure to look, and no verdict on the file.
func (f Published) Unchecked() bool {
	return f.Code == Unreadable || f.Code == NewerFormat || f.Code == OverLimit
}

// A Finding is one fact about one file or folder, with what a repair must know of it.
type Finding struct {
	Published
	Fix Fix
	// AsWritten says that the fault is the program's, and that no byte has changed since.
	AsWritten bool

	// Version is that of the store's file that the finding is about, or 0.
	Version int64
	// InCommit says that Path is the name that the model has for a part of that version's commit.
	InCommit bool

	cause    error // of a failure to look
	vanished bool  // the file was listed, and was gone when it was read
}

// Publish returns the finding as users see it.
func (f Finding) Publish() Published {
	if operator, ok := layout.OperatorOf(f.Path); ok {
		f.Operator = &operator
	}
	if store, ok := layout.PartitionOf(f.Path); ok && !layout.InMetadataDir(f.Path) {
		f.Partition = &store.Partition
	}
	if f.InCommit {
		f.Path, f.Message = f.File(), stored.PartName(path.Dir(f.Path), layout.KindOf(f.Path))+": "+f.Message
	}
	return f.Published
}

// File returns the name of the stored file that the finding is about.
func (f Finding) File() string {
	if f.InCommit {
		return layout.CommitOf(f.Version)
	}
	return f.Path
}

// PutsInDoubt reports whether the finding is an error about what its file says.
func (f Finding) PutsInDoubt() bool { return f.Severity == Error && !f.Fix.leavesContent() }

func (f Finding) repeats(other Finding) bool {
	f.cause, other.cause = nil, nil
	return f == other
}

func newFinding(severity Severity, code Code, path, message string, args ...any) Finding {
	return Finding{Published: Published{Severity: severity, Code: code, Path: path, Message: fmt.Sprintf(message, args...)}}
}

func (f Finding) costing(cost string) Finding {
	f.Cost = cost
	return f
}

func (f Finding) fixedBy(fix Fix) Finding {
	f.Fix = fix
	return f
}

// findingOf tells wrong bytes from a failure to read or to understand them.
func findingOf(path string, err error) Finding {
	if damage, ok := errors.AsType[*stored.PartError](err); ok {
		return newFinding(Error, Checksum, damage.Part, "%s", damage.Cause)
	}
	if corrupt, ok := errors.AsType[*vfs.CorruptError](err); ok {
		return newFinding(Error, Malformed, corrupt.Name, "%s", corrupt.Reason)
	}
	switch {
	case errors.Is(err, format.ErrMalformed):
		return newFinding(Error, Malformed, path, "%v", err)
	case errors.Is(err, vfs.ErrLimit):
		f := newFinding(Warning, OverLimit, path, "%v", err)
		f.cause = err
		return f
	case errors.Is(err, format.ErrNewer), errors.Is(err, errors.ErrUnsupported):
		return newFinding(Warning, NewerFormat, path, "%s", strings.TrimPrefix(err.Error(), path+": "))
	}
	f := newFinding(Warning, Unreadable, path, "%v", err)
	f.cause, f.vanished = stored.Listed(path, err), stored.IsGone(err)
	return f
}

// span spells a run of numbers, as in "versions 42-44".
func span(one, many string, first, last int64) string {
	if first == last {
		return fmt.Sprintf("%s %d", one, first)
	}
	return fmt.Sprintf("%s %d-%d", many, first, last)
}
