package transaction

import (
	"errors"
	"io"

	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/format/codec"
	"github.com/holdfast/holdfast/stateengine/internal/format/rowsum"
	"github.com/holdfast/holdfast/stateengine/internal/local/buffer"
	"github.com/holdfast/holdfast/stateengine/internal/local/workdir"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Changelog is a transaction's changes, not yet stored. It is usually encoded
// straight from the write buffer at commit. Changes that must leave the buffer
// sooner wait in a local file, so that nothing reaches the storage before the commit.
type Changelog struct {
	header  changelog.Header
	rowSums bool

	encoder *changelog.Writer
	out     digestingWriter   // to the spool, and then to the storage
	spooled *workdir.TempFile // the encoded start, or nil
	tail    buffer.Span       // the changes after those
}

type digestingWriter struct {
	dest     io.Writer
	digester stored.Digester
}

func (w *digestingWriter) Write(p []byte) (int, error) {
	_, _ = w.digester.Write(p)
	return w.dest.Write(p)
}

// EmptyChangelog returns the changelog of a version that changes nothing.
func EmptyChangelog(header changelog.Header) *Changelog { return &Changelog{header: header} }

// DropLineage is for a changelog that becomes a part of a commit, whose index names its
// parent. One that has been spilled keeps its lineage, which nothing then reads.
func (c *Changelog) DropLineage() { c.header.HasLineage, c.header.Lineage = false, nil }

// Encode writes the whole changelog to w, and returns its digest. Call it once.
func (c *Changelog) Encode(w io.Writer) (digest string, err error) {
	defer c.discard()
	if c.spooled != nil {
		if err := c.copySpooled(w); err != nil {
			return "", err
		}
	}
	c.out.dest = w
	if err := c.append(c.tail); err != nil {
		return "", err
	}
	if err := c.encoder.Close(); err != nil {
		return "", err
	}
	return c.out.digester.Digest(), nil
}

// Size returns how many bytes Encode wrote.
func (c *Changelog) Size() int64 { return c.out.digester.Size }

func (c *Changelog) append(changes buffer.Span) (err error) {
	defer changes.Forget()
	if c.encoder == nil {
		if c.encoder, err = changelog.NewWriter(&c.out, codec.LZ4, c.header); err != nil {
			return err
		}
	}
	var summedKey []byte
	for _, e := range changes.All() {
		if e.Cached {
			continue
		}
		if c.rowSums && e.Op == changelog.Delete {
			summedKey = rowsum.AppendKey(summedKey[:0], e.Key)
			e.Key = summedKey
		}
		if err := c.encoder.Append(e.Op, e.Key, e.Value); err != nil {
			return err
		}
	}
	return nil
}

func (c *Changelog) spool(changes buffer.Span, dir string) (err error) {
	if c.spooled == nil {
		if c.spooled, err = workdir.NewTempFile(dir); err != nil {
			return err
		}
		c.out.dest = c.spooled
	}
	if err := c.append(changes); err != nil {
		return err
	}
	return c.encoder.Drain()
}

func (c *Changelog) copySpooled(w io.Writer) error {
	readBack := digestingWriter{dest: w}
	if _, err := io.Copy(&readBack, io.NewSectionReader(c.spooled, 0, c.Size())); err != nil {
		return err
	}
	if readBack.digester.Digest() != c.out.digester.Digest() {
		return errors.New("the changes that were spilled to the work folder came back damaged")
	}
	return nil
}

func (c *Changelog) discard() {
	if c.spooled != nil {
		c.spooled.Discard()
	}
	c.spooled, c.encoder, c.out.dest, c.tail = nil, nil, nil, buffer.Span{}
}
