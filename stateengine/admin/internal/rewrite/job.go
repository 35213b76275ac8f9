package rewrite

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/holdfast/holdfast/stateengine/admin/internal/disksort"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/journal"
	"github.com/holdfast/holdfast/stateengine/admin/internal/snapwrite"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/admin/internal/verify"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/row/staterow"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/vfs"
)

// A shape is what every step must agree on. It is the plan's Details.
type shape struct {
	Batch    int64            `json:"batch"`   // that is read
	Version  int64            `json:"version"` // that is written
	OldCount int              `json:"from"`
	NewCount int              `json:"to"`
	Format   snapwrite.Format `json:"format"`
	Stores   []storeShape     `json:"stores"` // in the order of Batch.Stores
	// Catalog is the digest of the new batch's, in a checkpoint of ours.
	Catalog            string `json:"catalog,omitempty"`
	CatalogUsesFormat2 bool   `json:"catalogUsesFormat2,omitempty"`
	// Packed says that the new batch's commit is of the packed layout.
	Packed bool `json:"packed,omitempty"`
	// Edited tells one edit from another of the same name. It is the digest of the
	// rows that the edit gave, and of their schemas.
	Edited string `json:"edited,omitempty"`
}

type storeShape struct {
	Operator   int    `json:"operator"`
	Name       string `json:"name,omitempty"`
	Partitions int    `json:"partitions"` // of the new version
	// Families has the ids in every new partition. Each old one may have its own.
	Families     map[string]int16 `json:"families,omitempty"`
	MaxFamilyID  int16            `json:"maxFamilyId,omitempty"`
	Internal     map[string]bool  `json:"internal,omitempty"`
	RowChecksums bool             `json:"rowChecksums,omitempty"`
	NoCommas     bool             `json:"noCommas,omitempty"`
	Lists        []string         `json:"lists,omitempty"` // as in snapwrite.Version
}

// A job is one process's share of a command. In place, it is the [journal.Steps].
type job struct {
	Request
	shape
	inventory   *inventory.Inventory
	batch       *inventory.Batch
	warnings    []string
	alreadyDone bool

	views      task.Views
	sortMemory int64
	editing    sync.Mutex
	runs       *disksort.Set
	isSplit    bool // every old partition is in runs

	mu          sync.Mutex
	tallies     map[int]tally // by bucket
	read        int64
	keysChanged bool
	progress    task.Progress
}

// countStore tells Progress that a step is done with one more store, in any of its partitions.
func (j *job) countStore(step string, partitionsOf func(store int) int) {
	if j.Progress == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.progress.Step != step {
		j.progress = task.Progress{Step: step}
		for store := range j.Stores {
			j.progress.Stores += partitionsOf(store)
		}
	}
	j.progress.StoresDone++
	j.Progress(j.progress)
}

// bucket numbers the stores of the new version, a partition's together.
func (s *shape) bucket(store, partition int) int { return partition*len(s.Stores) + store }

// findShape makes each refusal that needs no row.
func (j *job) findShape(ctx context.Context) (err error) {
	if j.inventory, err = inventory.Take(ctx, j.FS); err != nil {
		return err
	}
	if err := j.findBatch(); err != nil {
		return err
	}
	b := j.batch
	j.shape = shape{
		Batch: b.Number, Version: b.Number + 1, OldCount: b.Partitions, NewCount: cmp.Or(j.Partitions, b.Partitions),
		Format: snapwrite.FormatOf(j.inventory, b, j.Engine),
	}
	j.Packed = j.Layout == checkpoint.Packed || (j.Layout == "" && b.Rules().Packs)
	if j.ToRocksDB {
		j.Format.Kind, j.Format.Codec = layout.Zip, ""
	}
	if j.To == nil {
		j.Version++ // in place, the new state is that of a new batch
	}
	if j.Partitions == j.OldCount {
		return journal.Refusef("the checkpoint has %d partitions already", j.OldCount)
	}
	if err := cmp.Or(j.checkSchemas(), j.checkPlacement(), j.checkConversion(), j.checkLayout()); err != nil {
		return err
	}
	writesSnapshots := !j.IsPreview() && j.Step == "" && len(b.Operators) > 0
	if writesSnapshots {
		if err := j.Format.Check(j.Engine); err != nil {
			return err
		}
	}
	verdict, err := j.checkSound(ctx)
	if err != nil {
		return err
	}
	if len(b.Operators) == 0 && !b.FormatV2 {
		j.warnings = append(j.warnings, "there is no state, which is right only if the query has no stateful operator")
	}
	for _, store := range b.Stores() {
		j.Stores = append(j.Stores, j.shapeOf(store, verdict))
	}
	if len(j.Stores)*j.NewCount >= math.MaxInt32 {
		return fmt.Errorf("%w: %d partitions of %d stores are too many", vfs.ErrInvalid, j.NewCount, len(j.Stores))
	}
	return nil
}

func (j *job) operatorOf(store inventory.Store) inventory.Operator {
	return j.batch.Operators[slices.IndexFunc(j.batch.Operators, func(op inventory.Operator) bool { return op.ID == store.Operator })]
}

// shapeOf gives every new partition the family ids of the first old one.
func (j *job) shapeOf(store inventory.Store, verdict *verify.Result) storeShape {
	ref := store.Refs[0]
	s := storeShape{Operator: store.Operator, Name: store.Name, Partitions: j.NewCount, RowChecksums: ref.RowChecksums, NoCommas: ref.NoCommas}
	if j.OldCount == j.NewCount || isGlobal(j.operatorOf(store), store) {
		s.Partitions = store.Partitions
	}
	s.Families, s.MaxFamilyID = maps.Clone(ref.Families), ref.MaxFamilyID
	if !j.Format.Rules().Catalog {
		meta := newestZip(verdict, ref)
		s.Families, s.MaxFamilyID, s.Internal = meta.Families, meta.MaxFamilyID, meta.Internal
	}
	for _, f := range store.Families {
		if f.Shape == staterow.List && s.RowChecksums && !j.Format.Rules().Catalog {
			s.Lists = append(s.Lists, f.Name)
		}
		if _, ok := s.Families[f.Name]; !ok && len(s.Families) > 0 {
			s.MaxFamilyID++
			s.Families[f.Name] = s.MaxFamilyID
			s.Internal = nil // the zip's list lacks this family
		}
	}
	return s
}

// newestZip returns the metadata of a store's last sound zip up to a version, if it has one.
func newestZip(verdict *verify.Result, ref layout.Ref) (meta snapshot.Meta) {
	for _, store := range verdict.Stores {
		if store.ID != ref.Store {
			continue
		}
		for _, f := range store.Files {
			if f.Kind == layout.Zip && f.Version <= ref.Version && !f.Bad {
				meta = f.Meta
			}
		}
	}
	return meta
}

// version returns what a plan writes for one store in one new partition.
func (j *job) version(p *journal.Plan, store, partition int) snapwrite.Version {
	s := j.Stores[store]
	ref := layout.Ref{
		Store: layout.StoreID{Operator: s.Operator, Partition: partition, Name: s.Name}, Version: j.Version,
		Families: s.Families, MaxFamilyID: s.MaxFamilyID, RowChecksums: s.RowChecksums, NoCommas: s.NoCommas,
	}
	if j.batch.FormatV2 {
		ref.ID = p.UUID(ref.Store.String())
	}
	return snapwrite.Version{Ref: ref, Internal: s.Internal, Lists: s.Lists}
}
