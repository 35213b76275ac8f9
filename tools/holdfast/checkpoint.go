package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/vfs"
)

// openCheckpoint returns the bare FS of the checkpoint at url. If there is none,
// the error suggests one nearby.
func (a *app) openCheckpoint(ctx context.Context, url string) (*vfs.FS, error) {
	fsys, err := a.openFolder(ctx, url)
	if err != nil {
		return nil, err
	}
	if ok, err := admin.IsCheckpoint(ctx, fsys); ok || err != nil {
		return fsys, err
	}
	shown := withoutSecrets(url)
	for above := range a.storage.Above(ctx, url) {
		return nil, fmt.Errorf("%s is %w. It lies inside one; did you mean %s?", shown, admin.ErrNotCheckpoint, withoutSecrets(above))
	}
	for below := range a.storage.Below(ctx, url) {
		return nil, fmt.Errorf("%s is %w. It holds one; did you mean %s?", shown, admin.ErrNotCheckpoint, withoutSecrets(below))
	}
	err = fmt.Errorf("%s is %w", shown, admin.ErrNotCheckpoint)
	if p, openErr := a.openPlace(ctx, url); openErr == nil {
		if _, findErr := p.isFile(ctx); errors.Is(findErr, vfs.ErrNotExist) {
			err = absentCheckpointError(shown)
		}
	}
	for beside := range a.storage.Beside(ctx, url) {
		return nil, fmt.Errorf("%w; did you mean %s?", err, withoutSecrets(beside))
	}
	return nil, err
}

// An absentCheckpointError is admin.ErrNotCheckpoint for a URL at which there is nothing.
type absentCheckpointError string

func (absentCheckpointError) Unwrap() error { return admin.ErrNotCheckpoint }
func (url absentCheckpointError) Error() string {
	return "there is no checkpoint at " + string(url) + ": nothing has that name"
}
