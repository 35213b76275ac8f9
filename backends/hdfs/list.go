package hdfs

import (
	"context"
	"io"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/holdfast/holdfast/backends/internal/folderwalk"
	"github.com/holdfast/holdfast/vfs"
)

// An entry sorts by its key: its base name, with a final slash if it is a folder.
type entry struct {
	key     string
	size    int64
	modTime time.Time
}

// readFolder returns the entries that start with prefix. It needs all of them
// to sort them, since the NameNode orders by signed bytes and without the slash.
func (s *session) readFolder(dir, prefix string) ([]entry, error) {
	folder, err := s.client.Open(dir)
	if answered(err, vfs.ErrUnavailable) {
		return nil, err
	} else if err != nil {
		if answered(err, vfs.ErrNotExist) || s.isBelowFile(dir) {
			return nil, nil
		}
		return nil, err
	}
	defer folder.Close()

	const batchSize = 10_000 // a whole number of the NameNode's pages
	var entries []entry
	for more := folder.Stat().IsDir(); more; {
		batch, err := folder.Readdir(batchSize)
		if err == io.EOF || answered(err, vfs.ErrNotExist) { //nolint:errorlint // a wrapped EOF is a fault
			break
		} else if err != nil {
			return nil, err
		}
		for _, status := range batch {
			e := entry{status.Name(), status.Size(), status.ModTime()}
			if e.key == "." {
				return nil, nil // the folder has become a file, which lists as itself
			} else if status.IsDir() {
				e.key += "/"
			}
			if strings.HasPrefix(e.key, prefix) {
				entries = append(entries, e)
			}
		}
		more = len(batch) == batchSize
	}
	slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
	return entries, nil
}

type lister struct {
	folderwalk.Walk
	pool *pool
}

func (b *backend) List(ctx context.Context, dir string, opts vfs.ListOptions) iter.Seq2[vfs.Info, error] {
	return folderwalk.List(dir, opts, func(walk folderwalk.Walk, key string) error {
		folder, err := b.path(dir)
		if err != nil {
			return err
		}
		return (&lister{walk, b.pool}).folder(ctx, folder, key, opts.Prefix)
	})
}

// folder lists the HDFS folder dir, whose entries' names start with parent.
func (l *lister) folder(ctx context.Context, dir, parent, prefix string) error {
	var entries []entry
	err := l.pool.do(ctx, func(s *session) (err error) {
		entries, err = s.readFolder(dir, prefix)
		return err
	})
	if err != nil {
		return err
	}
	for _, e := range entries {
		key := parent + e.key
		if ctx.Err() != nil {
			return ctx.Err()
		} else if l.Enters(key) {
			err = l.folder(ctx, e.pathIn(dir), key, "")
		} else if info, wanted := l.Wants(key); wanted {
			if !info.IsDir {
				info.Size, info.ModTime = e.size, e.modTime
			}
			err = l.Yield(info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (e entry) pathIn(dir string) string { return path.Join(dir, e.key) }
