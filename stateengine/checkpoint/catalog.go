package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

func (b *Batch) changesCatalog() bool {
	last := b.state.head.Last
	return last == nil || last.Commit.Holdfast.Catalog != b.state.catalogDigest
}

// publishCatalog stores the declarations, where the last commit has others.
func (b *Batch) publishCatalog(ctx context.Context) error {
	c := b.checkpoint
	if !b.changesCatalog() {
		return nil
	}
	if b.state.layout == Spark {
		if err := b.describeToSpark(ctx); err != nil {
			return err
		}
	}
	_, err := b.state.catalog.Publish(ctx, c.fsys) // under state.catalogDigest
	return err
}

func (b *Batch) describeToSpark(ctx context.Context) error {
	files, err := b.state.catalog.SparkFiles(b.state.partitions)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := b.checkpoint.ensureSparkFile(ctx, name, files[name]); err != nil {
			return err
		}
	}
	return nil
}

// ensureSparkFile gives one of Spark's descriptions the content that the catalog
// implies. Only Spark reads it, so a moment without it harms nothing of ours.
func (c *Checkpoint) ensureSparkFile(ctx context.Context, name string, data []byte) error {
	const tries = 3 // another writer may be doing the same
	for range tries {
		if err := c.fsys.WriteFile(ctx, name, data); !errors.Is(err, vfs.ErrExist) {
			return err
		}
		present, err := stored.ReadMetadata(ctx, c.fsys, name)
		if errors.Is(err, vfs.ErrNotExist) {
			continue
		} else if err != nil || bytes.Equal(present, data) {
			return err
		}
		if err := c.epoch.Check(ctx, c.fsys); err != nil {
			return err
		}
		if err := c.fsys.Remove(ctx, name); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s: %w: another writer keeps replacing it", name, vfs.ErrChanged)
}
