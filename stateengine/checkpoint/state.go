package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

const defaultPartitions = 4

// A state is where the checkpoint stands, joined with what the program declares.
// Its slices are replaced, and never changed.
type state struct {
	log           batchlog.Log
	head          batchlog.Head
	layout        Layout
	partitions    int
	catalog       catalog.Catalog // that the next commit names
	catalogDigest string
	families      []map[string]*family // as catalog.Stores
	unknown       []string             // what a rolled-back program leaves alone
	refs          []stateengine.Ref    // that the next batch starts from: by store, then partition
	// stale is set after a failed write, which may have landed even so. See Batch.refresh.
	stale bool
}

// find returns the place of a store in refs.
func (s *state) find(id stateengine.StoreID) (int, error) {
	wanted := catalog.Store{Operator: id.Operator, Name: storeName(id.Name)}
	store := slices.IndexFunc(s.catalog.Stores, func(store catalog.Store) bool { return store.AnswersTo(wanted) })
	if store < 0 {
		return 0, errUndeclared(wanted)
	}
	if id.Partition < 0 || id.Partition >= s.partitions {
		return 0, fmt.Errorf("%w: there is no partition %d: the checkpoint has %d, counted from 0", vfs.ErrInvalid, id.Partition, s.partitions)
	}
	return store*s.partitions + id.Partition, nil
}

// storeAt returns the store that has a place in refs.
func (s *state) storeAt(i int) catalog.Store { return s.catalog.Stores[i/s.partitions] }

// familiesAt returns the families of that store, as they are stored.
func (s *state) familiesAt(i int) map[string]*family { return s.families[i/s.partitions] }

// readState reads where the checkpoint stands. epochs is as in batchlog.HeadOptions.
func (c *Checkpoint) readState(ctx context.Context, epochs *fence.Listing) (s state, err error) {
	var stateBefore, catalogBefore string
	var last lastCatalog
	log, head, err := batchlog.ReadHead(ctx, c.fsys, &batchlog.HeadOptions{
		Epochs: epochs,
		// A change removes its plan last, so what is read after finding none is not half changed.
		//
		// A running writer creates offsets, then a catalog and state, then a commit. So state without
		// logs counts only if it was seen before the entries were read, and commits without
		// state only if there is still none afterwards.
		Before: func() error {
			return ordered.All(
				func() error { return refuseUnfinishedChange(ctx, c.fsys) },
				func() (err error) {
					stateBefore, err = firstFile(ctx, c.fsys, layout.State, isVersioned)
					return err
				},
				func() (err error) { // which may be all that is left of the packed layout
					catalogBefore, err = firstFile(ctx, c.fsys, layout.Schemas, isCatalog)
					return err
				},
			)
		},
		After: func(head batchlog.Head) { last = readLastCatalog(ctx, c.fsys, head) },
	})
	if err != nil {
		return s, err
	}
	if head.Backup {
		return s, ErrBackup
	}
	s.log, s.head = *log, head
	neverBegan := head.Last == nil && head.Pending == nil && len(log.Rewinds) == 0
	if trace := cmp.Or(stateBefore, catalogBefore); trace != "" && neverBegan {
		return s, fmt.Errorf("%w: %w", stored.Corruptf(layout.Offsets, "it has no entry, and %s exists", trace), ErrLogsLost)
	}
	if last.err != nil {
		return s, last.err
	}
	if err := c.joinDeclarations(&s, last.catalog); err != nil {
		return s, err
	}
	needsState := head.Last != nil && s.layout == Spark && len(head.Last.Commit.Holdfast.Stores) > 0
	if stateBefore == "" && needsState {
		if name, err := firstFile(ctx, c.fsys, layout.State, isVersioned); err != nil {
			return s, err
		} else if name == "" {
			return s, fmt.Errorf("%w: %w", stored.Corruptf(layout.State, "it has no file, and batch %d is committed", head.Last.Number), ErrStateLost)
		}
	}
	return s, nil
}

func refuseUnfinishedChange(ctx context.Context, fsys *vfs.FS) error {
	plan, err := firstFile(ctx, fsys, layout.Plans, layout.IsPlan)
	if err == nil && plan != "" {
		return fmt.Errorf("%s: %w", plan, ErrUnfinishedChange)
	}
	return err
}

// lastCatalog is the outcome of reading the catalog that a head's commit names.
// Its error counts only once that head is known not to have expired.
type lastCatalog struct {
	catalog catalog.Catalog
	err     error
}

func readLastCatalog(ctx context.Context, fsys *vfs.FS, head batchlog.Head) lastCatalog {
	if head.Last == nil || head.Last.Commit.Holdfast == nil {
		return lastCatalog{}
	}
	named, err := catalog.Read(ctx, fsys, head.Last.Commit.Holdfast.Catalog)
	return lastCatalog{named, err}
}

func isVersioned(name string) bool {
	_, ok := layout.ParseFile(path.Base(name))
	return ok
}

func isCatalog(name string) bool { return layout.Classify(name).Class == layout.ClassPrivate }

func firstFile(ctx context.Context, fsys *vfs.FS, dir string, matches func(name string) bool) (string, error) {
	for info, err := range fsys.List(ctx, dir, &vfs.ListOptions{Recursive: true}) {
		if err != nil || matches(info.Name) {
			return info.Name, err
		}
	}
	return "", nil
}

// joinDeclarations completes s from its head: the partitions, the catalog as this
// program's declarations change it, and the versions that the next batch starts from.
// previous is the catalog of the head's commit.
func (c *Checkpoint) joinDeclarations(s *state, previous catalog.Catalog) (err error) {
	var refs []stateengine.Ref
	var times catalog.Times
	newest := s.head.Pending
	if last := s.head.Last; last != nil {
		if last.Commit.Holdfast == nil {
			return fmt.Errorf("%s: %w", layout.CommitEntry(last.Number), ErrWrittenBySpark)
		}
		if refs, err = last.Commit.Refs(); err != nil {
			return err
		}
		newest = cmp.Or(newest, last.Offsets)
		times = catalog.Times{TimestampMs: last.Offsets.TimestampMs, WatermarkMs: last.Offsets.WatermarkMs}
	}
	if s.partitions, err = c.partitions(newest, s.head.Next()); err != nil {
		return err
	}
	if s.layout, err = c.layoutAfter(s.head.Last); err != nil {
		return err
	}
	if refs, err = inCatalogOrder(refs, previous.Stores, s.partitions); err != nil {
		return stored.Corruptf(layout.CommitEntry(s.head.Last.Number), "%v", err)
	}
	if s.catalog, s.unknown, err = previous.Evolve(c.program, times); err != nil {
		return err
	}
	for _, store := range s.catalog.Stores {
		s.families = append(s.families, familiesOf(store))
	}
	data, digest, err := s.catalog.Encode()
	if err != nil {
		return err
	}
	if err := catalog.CheckLimits(data, limit.Of(c.fsys)); err != nil {
		return stored.Blame(layout.Schemas, err)
	}
	s.catalogDigest = digest

	// A store that is new starts empty, at the version that the others have.
	for _, store := range s.catalog.Stores[len(previous.Stores):] {
		for partition := range s.partitions {
			id := stateengine.StoreID{Operator: store.Operator, Partition: partition, Name: store.Name}
			ref := stateengine.Empty(id, &stateengine.Format{Families: store.HasFamilies, RowChecksums: store.RowChecksums})
			ref.Version = s.head.Next()
			refs = append(refs, ref)
		}
	}
	s.refs = refs
	return nil
}

// partitions returns the count in the newest offsets, or that of a new checkpoint.
func (c *Checkpoint) partitions(newest *batchlog.Offsets, next int64) (int, error) {
	if newest == nil {
		count := int64(cmp.Or(c.opts.NewPartitions, defaultPartitions))
		return cmp.Or(c.opts.Partitions, int(min(count, c.fsys.Limits().Partitions))), nil
	}
	if newest.Holdfast == nil {
		return 0, fmt.Errorf("%s: %w", layout.OffsetsEntry(next), ErrWrittenBySpark)
	}
	count, ok := newest.Partitions()
	if !ok {
		return 0, stored.Corruptf(layout.OffsetsEntry(newest.Holdfast.Batch), "it has no usable partition count")
	}
	if c.opts.Partitions != 0 && c.opts.Partitions != count {
		return 0, fmt.Errorf("the checkpoint has %d partitions, not %d: %w", count, c.opts.Partitions, ErrPartitions)
	}
	return count, nil
}
