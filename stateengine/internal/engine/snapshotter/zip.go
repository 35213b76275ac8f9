package snapshotter

import (
	"context"
	"errors"
	"os"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/retain"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// A zipCapture is a RocksDB checkpoint in a local folder. It becomes a zip, which
// reuses the SSTs of the last one. Retention in any process may run meanwhile, so
// the order matters:
//
//  1. Pin every SST that the zip will name, new or reused.
//  2. See that the last zip is still retained. The pin protects only what existed
//     when it landed, and only this proves that nobody has found those SSTs dead.
//  3. Upload the new SSTs.
//  4. See that the pin is still there, publish the zip, and remove the pin.
type zipCapture struct {
	*Snapshotter
	folder string

	// Steps 1 and 2 set these. A retry goes on from here, so that no SST moves twice.
	upload *snapshot.Upload
	pin    string
	isNew  []bool // of each SST
	reused int64
}

func (c *zipCapture) discard() { _ = os.RemoveAll(c.folder) }

func (c *zipCapture) publish(ctx context.Context, p *pending, to *snapshot.Publisher) error {
	if c.upload == nil {
		if err := c.pinSSTs(ctx, p, to.File); err != nil {
			return err
		}
	}
	if err := p.epoch.Check(ctx, c.env.Files.Bare); err != nil {
		return err
	}
	if err := to.UploadSSTs(ctx, c.upload); err != nil {
		return err
	}
	// A pin is removed once its version has expired, and then its SSTs may be gone.
	if _, err := c.env.Files.Bare.Stat(ctx, c.pin); errors.Is(err, vfs.ErrNotExist) {
		return errExpired
	} else if err != nil {
		return err
	}
	size, err := to.PublishZip(ctx, c.upload)
	if err != nil {
		return err
	}
	p.source.LastZip = working.Zip{File: to.File, SSTs: c.upload.SSTs()}
	p.size = sizeOf(c.upload.SSTs())
	c.scrubber.Keep(to.File, to.File.Version, c.folder, c.upload.SSTs(), c.isNew)
	c.env.Counters.BytesWritten.Add(size)
	c.env.Counters.SSTsReused.Add(c.reused)
	// A pin that stays does no harm, and expires with its version.
	_ = c.env.Files.Bare.Remove(ctx, c.pin)
	return nil
}

func (c *zipCapture) pinSSTs(ctx context.Context, p *pending, file layout.File) error {
	files, last := c.env.Files, p.source.LastZip
	reusable, err := c.reusable(ctx, last)
	if err != nil {
		return err
	}
	upload, err := snapshot.NewUpload(c.folder, p.meta(), reusable, uuid.NewString, files.Bare)
	if err != nil {
		return err
	}
	pin, err := retain.Pin(ctx, files, c.dir, file.Version, upload.SSTs())
	if err != nil {
		return err
	}
	c.isNew, c.reused = nil, 0
	for _, sst := range upload.SSTs() {
		c.isNew = append(c.isNew, sst.Digest == "")
		if sst.Digest != "" {
			c.reused++
		}
	}
	if c.reused > 0 {
		retained, err := retain.CanReuse(ctx, files, c.dir, last.File, file)
		if err != nil {
			return err
		}
		if !retained { // start again, and upload everything
			p.source.LastZip = working.Zip{}
			_ = files.Bare.Remove(ctx, pin)
			return c.pinSSTs(ctx, p, file)
		}
	}
	c.upload, c.pin = upload, pin
	return nil
}

// reusable returns, by local name, the zip's SSTs that are still in the storage,
// and not known to be damaged there.
func (c *zipCapture) reusable(ctx context.Context, last working.Zip) (map[string]snapshot.SST, error) {
	// A snapshot in a commit lets the zip expire, and no listing of the folder shows that.
	if len(last.SSTs) == 0 || last.File.Version < c.newestInline() {
		return nil, nil
	}
	sizes, _, err := storedir.ListSSTs(ctx, c.env.Files, c.dir)
	reusable := map[string]snapshot.SST{}
	for _, sst := range last.SSTs {
		if sizes[sst.Stored] == sst.Size && !c.scrubber.IsDamaged(sst) {
			reusable[sst.Local] = sst
		}
	}
	return reusable, err
}

func sizeOf(ssts []snapshot.SST) (size int64) {
	for _, sst := range ssts {
		size += sst.Size
	}
	return size
}
