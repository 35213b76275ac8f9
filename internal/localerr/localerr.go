// Package localerr keeps a fault of the local disk from passing for one of the
// storage. Package vfs shares its errors with package os, so a missing work
// folder would otherwise read as a stored file that does not exist.
package localerr

import (
	"errors"
	"syscall"
)

// Opaque returns err, said to have happened where, without its identity. The
// result still matches its [syscall.Errno], such as that of a full disk.
func Opaque(where string, err error) error {
	if err == nil {
		return nil
	}
	return opaque{where, err}
}

type opaque struct {
	where string
	cause error
}

func (e opaque) Error() string { return e.where + ": " + e.cause.Error() }

func (e opaque) Is(target error) bool { return HasErrno(e.cause, target) }

// HasErrno is [errors.Is] for a target that is a [syscall.Errno], and false for any other.
func HasErrno(err, target error) bool {
	_, isErrno := target.(syscall.Errno) //nolint:errorlint // a target is compared, never unwrapped
	return isErrno && errors.Is(err, target)
}
