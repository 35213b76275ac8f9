package stored

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/vfs"
)

// Corruptf reports damage to a file.
func Corruptf(name, reason string, args ...any) error {
	return &vfs.CorruptError{Name: name, Reason: fmt.Sprintf(reason, args...)}
}

// Blame names the file in an error from parsing it.
func Blame(name string, err error) error {
	switch {
	case errors.Is(err, vfs.ErrCorrupt):
		return err
	case errors.Is(err, format.ErrMalformed):
		return Corruptf(name, "%v", err)
	case errors.Is(err, format.ErrNewer):
		return fmt.Errorf("%s: %w", name, err)
	case errors.Is(err, vfs.ErrLimit):
		if _, named := errors.AsType[*fs.PathError](err); !named {
			return &fs.PathError{Op: "check", Path: name, Err: err}
		}
	}
	return err
}

// Needed reports a missing file as damage. A caller would take "not found" for
// a first run, and start again from nothing.
func Needed(name string, err error) error {
	if errors.Is(err, vfs.ErrNotExist) {
		return Corruptf(name, reasonMissing)
	}
	return err
}

const reasonMissing = "the file is missing"

// IsMissing reports whether err is what [Needed] makes of a missing file.
func IsMissing(err error) bool {
	damage, ok := errors.AsType[*vfs.CorruptError](err)
	return ok && damage.Reason == reasonMissing
}

// Listed reports a missing file, which a listing has just shown, as a change.
func Listed(name string, err error) error {
	if errors.Is(err, vfs.ErrNotExist) {
		return fmt.Errorf("%s: %w: it was removed", name, vfs.ErrChanged)
	}
	return err
}

// Published forgives a commit for failing to write its sidecar. The file is
// there, and the digest chain vouches for it.
func Published(err error) error {
	if errors.Is(err, integrity.ErrUnsealed) {
		return nil
	}
	return err
}

// IsGone reports whether a listed file was deleted or replaced before it could be read.
func IsGone(err error) bool { return errors.Is(err, vfs.ErrNotExist) || errors.Is(err, vfs.ErrChanged) }

// IsFault reports whether err is a verdict on a file's bytes, and not a failure to read them.
func IsFault(err error) bool {
	return errors.Is(err, vfs.ErrCorrupt) || errors.Is(err, format.ErrNewer)
}

// A Fault is a file that is wrong, or beyond this program.
type Fault struct {
	Name string
	// Err names the file. It is a *vfs.CorruptError for damage, and otherwise
	// matches format.ErrNewer or errors.ErrUnsupported.
	Err error
}

// FaultOf returns the fault that was met in reading name. Damage may be that of another file.
func FaultOf(name string, err error) Fault {
	if corrupt, ok := errors.AsType[*vfs.CorruptError](err); ok {
		name = corrupt.Name
	}
	return Fault{name, err}
}
