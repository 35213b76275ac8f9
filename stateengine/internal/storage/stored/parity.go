package stored

import (
	"context"
	"log/slog"
	"sync/atomic"

	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
)

// Protect returns the bare storage, but that new files get percent of parity, and
// that [ReadEntry], [ReadMetadata] and the layers of [Guard] repair from any parity
// that they find, and tell logger. That may be nil.
func Protect(fsys *vfs.FS, percent int, logger *slog.Logger) *vfs.FS {
	if p, ok := fsys.Backend().(*protected); ok {
		fsys = p.bare
	}
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	adding := integrity.WithParity(fsys, &integrity.Options{Parity: percent, Warn: func(w integrity.Warning) {
		logger.Warn("a file has no parity", "file", w.Name, "problem", w.Problem)
	}})
	return adding.Layer(func(inner vfs.Backend) vfs.Backend {
		return &protected{Backend: inner, bare: fsys, percent: percent, logger: logger}
	})
}

// ProtectLike is Protect as model has it, and counts in the same [Requests]. It
// returns model itself if that is of fsys.
func ProtectLike(fsys, model *vfs.FS) *vfs.FS {
	p, ok := model.Backend().(*protected)
	if !ok {
		return fsys
	}
	given := p.bare
	c, isCounted := given.Backend().(*counted)
	if isCounted {
		given = c.uncounted
	}
	if given == fsys {
		return model
	}
	if isCounted {
		fsys = c.requests.Counting(fsys)
	}
	return Protect(fsys, p.percent, p.logger)
}

type protected struct {
	vfs.Backend
	bare     *vfs.FS
	percent  int
	logger   *slog.Logger
	repaired *atomic.Bool // may be nil
}

func (p *protected) Create(ctx context.Context, req vfs.CreateRequest) (vfs.Upload, error) {
	if layout.IsRecordOfChange(req.Name) {
		return p.bare.Backend().Create(ctx, req)
	}
	return p.Backend.Create(ctx, req)
}

// verified returns the layer that keeps a checkpoint's sidecars and parity.
func verified(fsys *vfs.FS, workDir string) *vfs.FS {
	// Spark writes no sidecar for an SST, and before 4.1 none at all.
	opts := &integrity.Options{AllowUnverified: true, Checkpoint: true, WorkDir: workDir}
	if p, ok := fsys.Backend().(*protected); ok {
		fsys, opts.Parity = p.bare, p.percent
		opts.Warn = func(w integrity.Warning) {
			if !w.Mended {
				return
			}
			if p.repaired != nil {
				p.repaired.Store(true)
			}
			p.logger.Warn(`a damaged file was mended from its parity as it was read; "holdfast repair" writes it back`, "file", w.Name)
		}
	}
	return integrity.Wrap(fsys, opts)
}

// NotingRepairs returns f, but that its reads also set repaired if they need parity.
func (f Files) NotingRepairs(repaired *atomic.Bool) Files {
	p, ok := f.Bare.Backend().(*protected)
	if !ok {
		return f
	}
	noting := *p
	noting.repaired = repaired
	f.Checked = checked(f.Bare.Layer(func(vfs.Backend) vfs.Backend { return &noting }), f.workDir)
	return f
}
