package vfs

import "context"

// DownloadWith is DownloadFile with another way to sync a folder.
func (fsys *FS) DownloadWith(ctx context.Context, name, path string, syncFolder func(string) error) (Info, error) {
	return fsys.download(ctx, name, path, syncFolder)
}
