// Package exit decides how the project's programs end: which status an error
// gives, and what Ctrl-C does.
package exit

import (
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/zipcheck"
)

// A Status is a process's exit status. As an error it ends a command that has
// already said what went wrong.
type Status int

// The statuses.
const (
	OK           Status = 0 // sound, or done
	Failed       Status = 1 // damaged, absent or refused
	Misuse       Status = 2 // a wrong command, flag or URL
	CouldNotLook Status = 3 // or finish: network, permission, a missing bucket, a newer format
)

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// Errorf returns an error that ends the program with s, whatever it wraps.
func (s Status) Errorf(format string, args ...any) error {
	return &statusError{s, fmt.Errorf(format, args...)}
}

// Err is nil for OK, and otherwise s.
func (s Status) Err() error {
	if s == OK {
		return nil
	}
	return s
}

// And combines the statuses of two parts of one job. Known damage outranks
// what could not be looked at.
func (s Status) And(other Status) Status {
	if s == Failed || other == Failed {
		return Failed
	}
	return max(s, other)
}

type statusError struct {
	status Status
	cause  error
}

func (e *statusError) Error() string { return e.cause.Error() }
func (e *statusError) Unwrap() error { return e.cause }

// Reported is whether err is a bare [Status], with nothing left to print.
func Reported(err error) bool {
	_, bare := errors.AsType[Status](err)
	return bare
}

// The first match decides. The causes that leave a matter open come first, so
// that nothing they wrap passes for a verdict.
var statuses = []struct {
	cause  error
	status Status
}{
	{stateengine.ErrFenced, Failed}, // a verdict on the writer, whatever became of its last write
	{vfs.ErrUnknownOutcome, CouldNotLook},
	{integrity.ErrUnsealed, CouldNotLook},
	{vfs.ErrUnavailable, CouldNotLook},
	{vfs.ErrPermission, CouldNotLook},
	{stateengine.ErrNewerFormat, CouldNotLook},
	{rocksdb.ErrNotLinked, CouldNotLook},
	{vfs.ErrCorrupt, Failed},
	{admin.ErrNotCheckpoint, Failed},
	{admin.ErrNoBatch, Failed},
	{admin.ErrNoState, Failed},
	{admin.ErrRefused, Failed},
	{admin.ErrAmbiguous, Misuse},
	{checkpoint.ErrBadTime, Failed},
	{checkpoint.ErrForked, Failed},
	{checkpoint.ErrPartitions, Failed},
	{checkpoint.ErrLayout, Failed},
	{checkpoint.ErrUnfinishedChange, Failed},
	{checkpoint.ErrBackup, Failed},
	{checkpoint.ErrVoidEntry, Failed},
	{checkpoint.ErrWrittenBySpark, Failed},
	{sparkrow.ErrIncompatible, Failed},
	{stream.ErrBadRecord, Failed},
	{stream.ErrLostInput, Failed},
	{stream.ErrSharding, Failed},
	{zipcheck.ErrRefused, Failed},
	{integrity.ErrUnverified, Failed},
	{vfs.ErrNotExist, Failed},
	{vfs.ErrExist, Failed},
	{vfs.ErrReadOnly, Failed},
	{vfs.ErrInvalid, Misuse},
}

// Of returns the status for an error. One of no known kind is [CouldNotLook],
// which claims nothing about the data.
func Of(err error) Status {
	if err == nil {
		return OK
	} else if chosen, ok := errors.AsType[*statusError](err); ok {
		return chosen.status
	} else if status, ok := errors.AsType[Status](err); ok {
		return status
	}
	for _, known := range statuses {
		if errors.Is(err, known.cause) {
			return known.status
		}
	}
	return CouldNotLook
}
