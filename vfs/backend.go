package vfs

import (
	"context"
	"io"
	"iter"
	"time"
)

// A Backend is one kind of storage. Programs do not call it; they hold the
// [*FS] that [New] builds on it. Package conformance tests one against this contract.
//
// The FS checks names and ranges, retries passing faults and settles commits
// whose reply was lost, so a Backend does none of that. It must be safe for
// concurrent use, obey its contexts, and classify its errors: wrap
// [ErrUnavailable] around anything that may pass or may have reached the
// server unanswered, and use [ErrNotExist] only when the storage said so of
// the file itself. It refuses with [ErrInvalid] a name that it would alter.
type Backend interface {
	// Capabilities describes the storage, without a request.
	Capabilities() Capabilities

	// Create starts a file, which nobody can see until it is committed. ctx
	// governs the Upload's writes too.
	Create(ctx context.Context, req CreateRequest) (Upload, error)

	// Open finds a file; a folder is ErrNotExist. It creates nothing.
	//
	// first is the range that the caller will read first, under the same ctx,
	// so that one request can do for both. It may reach beyond the file, is
	// empty if the caller has no such plan, and may be ignored.
	Open(ctx context.Context, name string, first Range) (Object, error)

	// Stat describes a file; a folder is ErrNotExist. It sees every commit and
	// removal that has returned.
	Stat(ctx context.Context, name string) (Info, error)

	// List is [FS.List]. dir is "." for the root.
	List(ctx context.Context, dir string, opts ListOptions) iter.Seq2[Info, error]

	// Remove deletes files, in any order. An absent one is no error. A name
	// that ends in a slash ("./" for the root) asks for that folder, and those
	// below it, to go if they hold no file; it never deletes a file.
	Remove(ctx context.Context, names []string) error

	// Sweep is [FS.Sweep].
	Sweep(ctx context.Context, dir string, before time.Time) (removed int, err error)

	// Close releases the backend's connections. It is called once.
	Close() error
}

// Capabilities says what a storage can do beyond the contract.
type Capabilities struct {
	Stamps   bool // a file keeps its [Stamp]
	Metadata bool // a file keeps its content type and user metadata
	ReadOnly bool // every change is refused
	Sidecars bool // package integrity guards this FS

	// Mounted is a hint that syncs, and not round trips, are what cost time.
	// Layers then order their requests to suit; no promise depends on it.
	Mounted bool

	// Limits is what [FS.WithLimits] has set. A Backend leaves it zero.
	Limits Limits
}

// A CreateRequest is a file that a [Backend] is asked to start.
type CreateRequest struct {
	Name string
	WriteOptions

	// Stamp is to be stored with the file, in the step that publishes it. It
	// gains HasChecksum just before [Upload.Commit], so encode it as late as the
	// storage allows, and read it only during a call. Until then its size and
	// checksum are of the bytes so far. If it has HasChecksum from the start,
	// the backend may begin to sync once that many bytes have come.
	Stamp *Stamp

	// KeepStamp stores Stamp as it is, even if it does not describe the bytes.
	// It is how package faultfs imitates bit rot; a Backend ignores it.
	KeepStamp bool

	// Followed says that another file of the folder is committed next, and that
	// the caller acknowledges neither until this Upload's Close has returned nil.
	// A Backend may ignore it, or leave it to Close to make the name durable, so
	// that one sync does for both. Close reports a failure as ErrUnknownOutcome.
	Followed bool
}

// An Upload is a file being written. Its methods are not called concurrently.
type Upload interface {
	// Write takes bytes in bounded memory. After an error only Close is called.
	io.Writer

	// Commit publishes the file durably, unless the name is taken: then it
	// changes nothing and reports ErrExist. The storage itself must decide the
	// race. After ErrUnavailable, Commit may be called again.
	//
	// ErrUnavailable and a context's error mean that the request may have
	// landed, or may yet. ErrUnknownOutcome means that finding the file would
	// not settle the matter, as when it is visible and not durable. Any other
	// error means that this request published nothing.
	Commit(ctx context.Context) error

	// Close discards whatever was not published, even if the context is done.
	// It is called once, last, and never removes the name. A layer passes it on,
	// with its error: see [CreateRequest.Followed].
	Close() error
}

// An Object is an open file. It is safe for concurrent use.
type Object interface {
	Info() Info

	// Read streams a range, which is not empty and lies within the file. It
	// gives the bytes of the file that was opened, or ErrChanged.
	Read(ctx context.Context, r Range) (io.ReadCloser, error)

	Close() error
}

// A Range is Length bytes from Offset. A negative Length reaches to the end.
type Range struct {
	Offset, Length int64
}

// within cuts r down to a file of the given size.
func (r Range) within(size int64) Range {
	r.Offset = min(r.Offset, size)
	if r.Length < 0 || r.Length > size-r.Offset {
		r.Length = size - r.Offset
	}
	return r
}

// Info describes a file or, in a listing, a folder.
type Info struct {
	Name    string // relative to the root of the FS, with no final slash
	IsDir   bool
	Size    int64
	ModTime time.Time // by the storage's clock

	// Temporary marks what an unfinished write left; see [ListOptions].
	Temporary bool

	// A listing may leave out the fields below.

	Stamp       Stamp // zero if the file has none
	ContentType string
	Metadata    map[string]string

	// Verified is set on an open file whose bytes are checked against a
	// recorded checksum before they are returned.
	Verified bool
}
