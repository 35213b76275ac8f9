package storedir

import (
	"sync"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

const batchRecords = 128

var batches = sync.Pool{New: func() any { return new([batchRecords]changelog.Record) }}

// EachBatch is [Log.Each] for a caller that wants speed. apply gets many records
// at a time, which it may modify, and a long file is decoded on another core meanwhile.
func (l *Log) EachBatch(apply func([]changelog.Record) error) error {
	if l.IsUntouched() {
		return nil
	}
	if l.Size > stored.MostShare {
		l.ReadAhead()
	}
	batch := batches.Get().(*[batchRecords]changelog.Record)
	defer batches.Put(batch)
	defer clear(batch[:]) // or it would keep the buffer of a huge record alive
	for {
		n, err := l.NextBatch(batch[:])
		if format.IsEnd(err) {
			return l.checkDigest()
		} else if err == nil {
			err = apply(batch[:n])
		}
		if err != nil {
			return l.blame(err)
		}
	}
}
