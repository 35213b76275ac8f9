package storedir

import (
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Log reads a changelog, a delta or a snapshot of Spark's default provider.
type Log struct {
	*changelog.Reader
	Name string
	// Verified reports that a sidecar, a stamp or the chain vouches for the bytes.
	Verified bool
	Size     int64

	file     io.Closer
	content  io.Reader // file, or its bytes
	limits   *limit.Set
	expected string
	digester stored.Digester
	part     *part // nil unless it lies in a commit
}

// OpenLog opens a file that a listing has shown, and reads its header.
func OpenLog(ctx context.Context, files stored.Files, dir string, step history.Step) (*Log, error) {
	l, err := openFile(ctx, files, dir, step)
	if err != nil {
		return nil, err
	}
	if err := l.start(step.Kind); err != nil {
		_ = l.Close()
		return nil, err
	}
	return l, nil
}

func openFile(ctx context.Context, files stored.Files, dir string, step history.Step) (*Log, error) {
	if step.Digest == layout.Packed {
		return openPart(ctx, files, dir, step)
	}
	name := step.In(dir)
	file, err := files.Checked.Open(ctx, name)
	if err != nil {
		return nil, stored.Listed(name, err)
	}
	return &Log{
		Name: name, Verified: file.Info().Verified || step.Digest != "", Size: file.Info().Size,
		file: file, content: file, limits: limit.Of(files.Checked), expected: step.Digest,
	}, nil
}

// readWhole moves the file into memory, which frees its connection.
func (l *Log) readWhole() error {
	if l.part != nil { // a small one is there already
		return nil
	}
	data := make([]byte, l.Size)
	if _, err := io.ReadFull(l.content, data); err != nil {
		return err
	}
	l.content = bytes.NewReader(data)
	return l.file.Close()
}

// start reads the header. Only from here on does a Log hold the decoder's buffers.
func (l *Log) start(kind layout.Kind) (err error) {
	if l.IsUntouched() {
		return nil
	}
	open := changelog.NewPlainReader
	if kind == layout.Changelog {
		open = changelog.NewReader
	}
	l.Reader, err = open(io.TeeReader(l.content, &l.digester), l.limits)
	return l.blame(err)
}

// Each calls apply for every record. Only a nil return says that they were the
// right records, so the caller must be able to discard them.
func (l *Log) Each(apply func(changelog.Record) error) error {
	if l.IsUntouched() {
		return nil
	}
	for {
		record, err := l.Next()
		if format.IsEnd(err) {
			return l.checkDigest()
		} else if err == nil {
			err = apply(record)
		}
		if err != nil {
			return l.blame(err)
		}
	}
}

// SkipToEnd checks the file as cheaply as it can be checked.
func (l *Log) SkipToEnd() error {
	if l.expected == "" {
		return l.Each(func(changelog.Record) error { return nil })
	}
	if _, err := io.Copy(&l.digester, l.content); err != nil {
		return err
	}
	return l.checkDigest()
}

func (l *Log) checkDigest() error {
	if l.part != nil {
		return l.blame(stored.CheckPart(l.part.Changelog, l.digester.Size, l.digester.Digest()))
	}
	if got := l.digester.Digest(); l.expected != "" && got != l.expected {
		return stored.Corruptf(l.Name, "it is not the file that was committed: its digest is %s, and %s is recorded", got, l.expected)
	}
	return nil
}

// Close releases the file.
func (l *Log) Close() error {
	if l.Reader == nil {
		return l.file.Close()
	}
	return errors.Join(l.Reader.Close(), l.file.Close())
}
