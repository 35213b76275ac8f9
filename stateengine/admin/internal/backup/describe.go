package backup

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// Metadata returns an operator's metadata with a partition count, and with its
// schemas under the checkpoint at a URL. A zero count or URL changes nothing.
func Metadata(op inventory.Operator, partitions int, url string) (data []byte, changed bool, err error) {
	m := op.Metadata
	m.Stores = slices.Clone(m.Stores)
	for i := range m.Stores {
		store := &m.Stores[i]
		if partitions != 0 && partitions != store.Partitions {
			store.Partitions, changed = partitions, true
		}
		if url == "" {
			continue
		}
		store.SchemaPaths = slices.Clone(store.SchemaPaths)
		for j, old := range store.SchemaPaths {
			store.SchemaPaths[j] = strings.TrimSuffix(url, "/") + "/" + layout.SchemaV3(op.ID, store.Name, old)
			changed = changed || store.SchemaPaths[j] != old
		}
	}
	data, err = m.Encode()
	return data, changed, err
}

func schemaPathWarnings(b *inventory.Batch, url string) []string {
	for _, op := range b.Operators {
		for _, store := range op.Metadata.Stores {
			if url == "" && len(store.SchemaPaths) > 0 {
				return []string{"it is not known how Spark names the destination, so the schema paths in " +
					op.MetadataFile + " still lead to the source; give that name with --spark-url"}
			}
		}
	}
	return nil
}

// writeCatalog writes the catalog of a checkpoint that has one, and what Spark reads
// in its place. It returns the catalog's digest.
func (d *Destination) writeCatalog(ctx context.Context) (string, error) {
	b := d.src.Batch
	if !b.Rules().Catalog {
		return "", nil
	}
	declared, ok := d.src.Inventory.Catalog(b.Commit.Holdfast.Catalog)
	if !ok {
		return "", d.src.Inventory.Fault(layout.Catalog(b.Commit.Holdfast.Catalog))
	}
	if d.opts.Catalog != nil {
		declared = *d.opts.Catalog
	}
	files, err := declared.SparkFiles(cmp.Or(d.opts.Partitions, b.Partitions))
	if err != nil {
		return "", err
	} else if d.opts.Packed {
		files = nil
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := journal.Put(ctx, d.job.To, name, files[name]); err != nil {
			return "", err
		}
	}
	return declared.Publish(ctx, d.job.To)
}
