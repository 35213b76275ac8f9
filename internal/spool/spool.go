// Package spool holds bytes that must be checked before they are used: in
// memory while they are few, and in a temporary file after that.
package spool

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"github.com/holdfast/holdfast/internal/localerr"
	"github.com/holdfast/holdfast/internal/tempname"
	"github.com/holdfast/holdfast/vfs"
)

// MemoryLimit is the most bytes that a Spool keeps in memory.
const MemoryLimit = 8 << 20

// A Spool is written once, and then read by any number of goroutines.
type Spool struct {
	dir    string
	memory []byte
	file   *os.File
	linked bool // the file still has a name
	size   int64
}

// New returns a Spool that overflows into dir, or the system's temporary
// folder if dir is empty. sizeHint may be zero or wrong.
func New(dir string, sizeHint int64) *Spool {
	return &Spool{dir: dir, memory: make([]byte, 0, min(max(sizeHint, 0), MemoryLimit))}
}

// Size is the number of bytes written.
func (s *Spool) Size() int64 { return s.size }

func (s *Spool) Write(p []byte) (n int, err error) {
	if s.file == nil && len(s.memory)+len(p) <= MemoryLimit {
		s.memory = append(s.memory, p...)
		s.size += int64(len(p))
		return len(p), nil
	}
	if s.file == nil {
		if err := s.overflow(); err != nil {
			return 0, localError(err)
		}
	}
	n, err = s.file.Write(p)
	s.size += int64(n)
	return n, localError(err)
}

func (s *Spool) overflow() (err error) {
	if s.file, err = os.CreateTemp(s.dir, tempname.Pattern); err != nil {
		return err
	}
	// With no name it cannot outlive a killed process. Windows refuses this.
	s.linked = os.Remove(s.file.Name()) != nil
	_, err = s.file.Write(s.memory)
	s.memory = nil
	return err
}

// ReadAt implements [io.ReaderAt].
func (s *Spool) ReadAt(p []byte, offset int64) (int, error) {
	if s.file == nil {
		return bytes.NewReader(s.memory).ReadAt(p, offset)
	}
	n, err := s.file.ReadAt(p, offset)
	if err == io.EOF {
		return n, err
	}
	return n, localError(err)
}

// Close removes the temporary file, if there is one.
func (s *Spool) Close() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	if s.linked {
		err = errors.Join(err, os.Remove(s.file.Name()))
	}
	return localError(err)
}

func localError(err error) error { return localerr.Opaque("spooling to the work folder", err) }

// Object serves the spooled bytes as an open file, whose Close closes s.
func (s *Spool) Object(info vfs.Info) vfs.Object { return &object{s, info} }

type object struct {
	*Spool
	info vfs.Info
}

func (o *object) Info() vfs.Info { return o.info }

func (o *object) Read(ctx context.Context, r vfs.Range) (io.ReadCloser, error) {
	return stream{ctx, io.NewSectionReader(o.Spool, r.Offset, r.Length)}, ctx.Err()
}

type stream struct {
	ctx  context.Context
	body io.Reader
}

func (s stream) Close() error { return nil }

func (s stream) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.body.Read(p)
}
