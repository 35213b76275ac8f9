package inventory

import (
	"context"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// Catalog returns the declaration of the stores that one of our commits names
// by its digest. It returns false if the file has a fault.
func (inv *Inventory) Catalog(digest string) (catalog.Catalog, bool) {
	c, ok := inv.catalogs[digest]
	return c, ok
}

func (inv *Inventory) readCatalogs(ctx context.Context) error {
	tried := map[string]bool{}
	for _, batch := range inv.Commits.Batches() {
		commit := inv.Commits.Value(batch)
		if commit == nil || commit.Holdfast == nil || tried[commit.Holdfast.Catalog] {
			continue
		}
		digest := commit.Holdfast.Catalog
		tried[digest] = true
		switch c, err := catalog.Read(ctx, inv.fsys, digest); {
		case err == nil:
			inv.catalogs[digest] = c
		case stored.IsFault(err):
			inv.Faults = append(inv.Faults, stored.FaultOf(layout.Catalog(digest), err))
		default:
			return err
		}
	}
	return nil
}

// describeFromCatalog describes a batch from its commit and catalog, which outrank Spark's files.
func (inv *Inventory) describeFromCatalog(b *Batch) {
	mark := b.Commit.Holdfast
	refs, _ := b.Commit.Refs() // parsing has tried it
	declared, name := inv.catalogs[mark.Catalog].Stores, layout.Catalog(mark.Catalog)
	for _, marked := range mark.Stores {
		n := marked.Count()
		store := Store{Operator: marked.Operator, Name: marked.Name, Partitions: n, Refs: refs[:n:n], SchemaErr: inv.Fault(name)}
		refs = refs[n:]
		store.HasFamilies = n > 0 && len(store.Refs[0].Families) > 0
		if i := slices.IndexFunc(declared, catalog.Store{Operator: marked.Operator, Name: marked.Name}.Same); i >= 0 {
			store.SchemaFiles = []string{name}
			for _, f := range declared[i].Families {
				store.Families = append(store.Families, Family{Spec: f.Spec(), OpaqueKey: f.Key == nil, OpaqueValue: f.Value == nil, SelfPlaced: f.SelfPlaced})
			}
		}
		op := b.operator(marked.Operator)
		op.Name, op.Stores = catalog.OperatorName, append(op.Stores, store)
		if b.Offsets == nil {
			b.Partitions, b.PartitionsGuessed = n, false
		}
	}
}
