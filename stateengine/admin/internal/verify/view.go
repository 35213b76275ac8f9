package verify

import (
	"cmp"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/sourcelog"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A view is an inventory, with the verdict on its logs.
type view struct {
	// Inventory has the lost commits that can be proven, and not the guard of an
	// unfinished change. taken is as the storage had it.
	*inventory.Inventory
	taken    *inventory.Inventory
	formatV2 bool
	batches  []*batch // those that finished, oldest first
	// recounted is the newest batch that changed the partition count, or 0.
	recounted int64
	findings  []Finding
	// halfEdits are errors that cost no batch, and so must hide no other finding.
	halfEdits  []Finding
	sourceLogs []*sourcelog.Verdict

	backups map[string][]string // the editors' copies of each log entry
	// sumsPredateEdit has each file that fits Hadoop's checksum once an editor's traces are gone.
	sumsPredateEdit map[string]bool
}

// A batch is a finished batch.
type batch struct {
	*inventory.Batch
	stores     []inventory.Store
	partitions int  // that its state has, whatever its offsets entry says
	rewritten  bool // it read nothing new, or changed the count, and has snapshots alone
}

func newView(taken *inventory.Inventory, guard string) *view {
	inv := taken
	if guard != "" {
		inv = inv.WithoutOffsets(guard)
	}
	if !inv.Sparse {
		inv = inv.WithProvenCommits()
	}
	v := &view{Inventory: inv, taken: taken, sumsPredateEdit: map[string]bool{}}
	v.backups = v.findBackups()
	v.formatV2 = inv.Rules.Digests || slices.ContainsFunc(inv.StoreIDs(), v.hasOnlyAttemptIDs)
	for _, number := range inv.Finished() {
		b := &batch{Batch: inv.At(number)}
		b.stores, b.partitions = b.Stores(), b.Partitions
		b.rewritten = v.isRewritten(b)
		v.batches = append(v.batches, b)
	}
	return v
}

// hasOnlyAttemptIDs reports whether a store has versioned files, and each is named as in format v2.
func (v *view) hasOnlyAttemptIDs(id layout.StoreID) bool {
	files := v.StoreFiles(id)
	isV1 := func(f inventory.File) bool { return f.Class == layout.ClassVersioned && f.ID == "" }
	return files[len(files)-1].ID != "" && !slices.ContainsFunc(files, isV1)
}

// add keeps one finding of each code for a file, and only its first error.
func (v *view) add(f Finding) {
	repeated := slices.ContainsFunc(v.findings, func(other Finding) bool {
		bothErrors := other.Severity == Error && f.Severity == Error
		return other.Path == f.Path && (other.Code == f.Code || bothErrors)
	})
	if !repeated {
		v.findings = append(v.findings, f)
	}
}

// faulty reports whether a file outside the stores has an error, or could not be judged.
func (v *view) faulty(name string) bool {
	return slices.ContainsFunc(v.findings, func(f Finding) bool { return f.Path == name && (f.Severity == Error || f.Unchecked()) })
}

// vouchesFor reports whether both log entries of a batch are sound, and the sources' logs have its input.
func (v *view) vouchesFor(b *batch) bool {
	lostCatalog := v.Rules.Catalog && slices.ContainsFunc(b.stores, func(s inventory.Store) bool { return s.SchemaErr != nil })
	soundEntries := !v.faulty(layout.OffsetsEntry(b.Number)) && !v.lacksCommit(b)
	return b.Err == nil && soundEntries && !lostCatalog && !lostInput(v.sourceLogs, b.Offsets)
}

// lacksCommit reports whether a batch's commit is damaged, or lost beyond proof.
func (v *view) lacksCommit(b *batch) bool {
	switch e, _ := v.Commits.Get(b.Number); {
	case e.Proven: // by the offsets of the next batch
		return v.faulty(layout.OffsetsEntry(b.Number + 1))
	case b.Commit == nil:
		return v.faulty(layout.Commits)
	}
	return v.faulty(layout.CommitEntry(b.Number))
}

func (v *view) batch(number int64) *batch {
	if i, ok := slices.BinarySearchFunc(v.batches, number, func(b *batch, n int64) int { return cmp.Compare(b.Number, n) }); ok {
		return v.batches[i]
	}
	return nil
}

// last returns the newest finished batch, or nil.
func (v *view) last() *batch {
	if len(v.batches) == 0 {
		return nil
	}
	return v.batches[len(v.batches)-1]
}

func (b *batch) store(id layout.StoreID) *inventory.Store {
	for i, s := range b.stores {
		if s.Operator == id.Operator && s.Name == id.Name {
			return &b.stores[i]
		}
	}
	return nil
}

// filesAt reports which kinds of file a store has of a version.
func (v *view) filesAt(id layout.StoreID, version int64, attempt string) (logged, snapshot bool) {
	files := v.StoreFiles(id)
	i, _ := slices.BinarySearchFunc(files, version, func(f inventory.File, n int64) int { return cmp.Compare(f.Version, n) })
	for ; i < len(files) && files[i].Version == version; i++ {
		if attempt == "" || files[i].ID == attempt {
			logged, snapshot = logged || !files[i].Kind.IsSnapshot(), snapshot || files[i].Kind.IsSnapshot()
		}
	}
	return logged, snapshot
}

// isRewritten recognises the batch that a repartition or a rewrite adds.
func (v *view) isRewritten(b *batch) bool {
	for _, store := range b.stores {
		for _, ref := range store.Refs {
			logged, snapshot := v.filesAt(ref.Store, ref.Version, ref.ID)
			if logged || ref.Digest == layout.Packed || (!snapshot && ref.Store.Partition == 0) {
				return false
			}
		}
	}
	before := v.Offsets.Value(b.Number - 1)
	if before == nil || b.Offsets == nil {
		return true
	}
	return !b.Offsets.KeepsCountOf(before) || b.Offsets.SameOffsets(before)
}

// storeIDs returns each store that has a file or should have one.
func (v *view) storeIDs() []layout.StoreID {
	ids := map[layout.StoreID]bool{}
	for _, id := range v.StoreIDs() {
		ids[id] = true
	}
	for _, b := range v.batches {
		for i := range b.stores {
			for p := range v.partitionsOf(b, &b.stores[i]) {
				ids[b.stores[i].ID(p)] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(ids), func(a, b layout.StoreID) int {
		return cmp.Or(cmp.Compare(a.Operator, b.Operator), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Name, b.Name))
	})
}

// has reports whether a file was listed.
func (v *view) has(name string) bool {
	_, listed := v.File(name)
	return listed
}

// setAsideUnsealed reports whether a change took a file before it had a sidecar. A stalled
// writer may store that afterwards, and it then shows no loss.
func (v *view) setAsideUnsealed(name string) bool {
	return slices.ContainsFunc(v.Under(layout.Quarantine), func(f inventory.File) bool {
		original, quarantined := layout.ParseQuarantined(f.Name)
		return quarantined && original == name && !v.hasSums(f.Name)
	})
}

// hasSums reports whether a file, there or not, has a checksum file.
func (v *view) hasSums(name string) bool {
	return v.has(layout.Sidecar(name)) || v.has(layout.HadoopSidecar(name))
}
