package storedir

import (
	"bytes"
	"context"
	"io"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A part is where a changelog of the packed layout comes from.
type part struct {
	pack.Slot
	dir  string
	file layout.File
}

// openPart gives a part the name that the model has for it. Its errors name the commit.
func openPart(ctx context.Context, files stored.Files, dir string, step history.Step) (*Log, error) {
	of := history.Attempt{Version: step.Version, ID: step.ID, Digest: step.Digest}
	slot, err := files.Slot(ctx, dir, of)
	if err != nil {
		return nil, err
	}
	l := &Log{
		Name: step.In(dir), Verified: true, Size: slot.Changelog.Size,
		file: io.NopCloser(nil), limits: limit.Of(files.Bare), part: &part{slot, dir, step.File},
	}
	switch {
	case l.IsUntouched():
	case l.Size <= stored.MostShare:
		data, err := files.ReadPart(ctx, dir, of, layout.Changelog)
		if err != nil {
			return nil, err
		}
		l.content = bytes.NewReader(data)
	default:
		stream, fresh, err := files.StreamPart(ctx, dir, of)
		if err != nil {
			return nil, err
		}
		l.file, l.content, l.part.Changelog = stream, stream, fresh
	}
	return l, nil
}

// IsUntouched reports whether the log stands for a batch that left the store alone. It has no Reader.
func (l *Log) IsUntouched() bool {
	return l.part != nil && l.part.Place == pack.InCommit && l.Size == 0
}

// Header returns the log's header. That of a part has its parent for a lineage, which the commit's index holds.
func (l *Log) Header() (header changelog.Header) {
	if l.Reader != nil {
		header = l.Reader.Header()
	}
	if l.part != nil {
		header.HasLineage, header.Lineage = true, nil
		if l.part.Parent.ID != "" {
			header.Lineage = []history.Attempt{l.part.Parent}
		}
	}
	return header
}

func (l *Log) blame(err error) error {
	if l.part != nil {
		return stored.BlamePart(l.part.dir, l.part.file, err)
	}
	return stored.Blame(l.Name, err)
}
