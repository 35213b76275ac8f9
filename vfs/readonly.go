package vfs

import "context"

// ReadOnly returns a view that refuses every change with [ErrReadOnly]. Its Close
// does nothing.
func (fsys *FS) ReadOnly() *FS { return &FS{readOnly{view{fsys.backend}}} }

type readOnly struct{ view }

func (r readOnly) Capabilities() Capabilities {
	capabilities := r.Backend.Capabilities()
	capabilities.ReadOnly = true
	return capabilities
}

func (readOnly) Create(context.Context, CreateRequest) (Upload, error) { return nil, ErrReadOnly }
func (readOnly) Remove(context.Context, RemoveRequest) error           { return ErrReadOnly }
func (readOnly) Sweep(context.Context, SweepRequest) (int, error)      { return 0, ErrReadOnly }
