package report

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/holdfast/holdfast/internal/ordered"
	"github.com/holdfast/holdfast/stateengine/admin/internal/inventory"
	"github.com/holdfast/holdfast/stateengine/admin/internal/reader"
	"github.com/holdfast/holdfast/stateengine/admin/internal/task"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/row/staterow"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Inspect is admin.Inspect.
func Inspect(ctx context.Context, fsys *vfs.FS, opts task.Options) (*Inspection, error) {
	var in *inspector
	err := reader.Run(ctx, fsys, opts, func(ctx context.Context, r *reader.Reader) error {
		in = &inspector{Reader: r, garbage: map[string]string{}}
		in.Batches, in.Stores, in.Litter, in.Problems = []BatchInfo{}, []StoreInfo{}, []LitterInfo{}, []string{}
		return in.run(ctx)
	})
	if err != nil {
		return nil, err
	}
	return &in.Inspection, nil
}

// An inspector is one attempt of Inspect.
type inspector struct {
	Inspection
	*reader.Reader
	damage  error             // the first that was met
	garbage map[string]string // by name: the kind of each file that its name does not show to be garbage
	commits map[layout.StoreID]history.Commits
}

func (in *inspector) run(ctx context.Context) error {
	in.describeLogs()
	_ = in.note(cmp.Or(in.Inventory.LostLogs(), in.Inventory.LostCommitLog()))
	if _, ok := in.Inventory.File(layout.Metadata); !ok && len(in.Batches) > 0 {
		_ = in.note(stored.Corruptf(layout.Metadata, "the file is missing"))
	}
	b, err := in.latest()
	if in.Inventory.Newer != nil {
		return in.describeAllButState(ctx, b)
	}
	if err := in.note(err); err != nil {
		return err
	}
	if err := in.describeUncommitted(ctx); err != nil {
		return err
	}
	for _, f := range in.Inventory.Faults {
		if err := in.note(f.Err); errors.Is(err, errors.ErrUnsupported) {
			in.Logger.Warn("a schema is beyond this program", "cause", err.Error())
		} else if err != nil {
			return err
		}
	}
	in.describeSettings(b)
	in.commits = in.Inventory.CommitsByStore()
	for _, op := range b.Operators {
		for _, store := range op.Stores {
			if err := in.describeStore(ctx, b, op.Name, store); err != nil {
				return err
			}
		}
	}
	in.countFiles()
	// Damage is no error here, but what retention deleted meanwhile must not pass for it.
	if err := in.Explain(ctx, in.damage); !errors.Is(err, vfs.ErrCorrupt) {
		return err
	}
	return nil
}

// describeAllButState is for state that is beyond this program, such as a third party's. Its logs are Spark's.
func (in *inspector) describeAllButState(ctx context.Context, b *inventory.Batch) error {
	in.StateUnread = in.Inventory.Newer.Err.Error()
	for _, f := range in.Inventory.Faults {
		if !layout.IsUnder(f.Name, layout.State) {
			_ = in.note(f.Err)
		}
	}
	in.describeSettings(cmp.Or(b, in.Inventory.At(-1)))
	in.Provider, in.Encoding = "", "" // which would be guesses
	in.countFiles()
	in.Litter = []LitterInfo{} // nothing says which files such a provider needs
	return in.describeUncommitted(ctx)
}

// latest returns the batch to describe. Before the first commit it has no versions.
func (in *inspector) latest() (*inventory.Batch, error) {
	number, ok := in.Inventory.Latest()
	if !ok {
		return in.Inventory.At(-1), nil
	}
	in.LatestBatch = &number
	return in.Batch(&number)
}

// note records damage, and returns any other error.
func (in *inspector) note(err error) error {
	if !errors.Is(err, vfs.ErrCorrupt) {
		return err
	}
	in.damage = cmp.Or(in.damage, err)
	if !slices.Contains(in.Problems, err.Error()) {
		in.Problems = append(in.Problems, err.Error())
	}
	return nil
}

func (in *inspector) describeLogs() {
	in.QueryID = in.Inventory.QueryID
	var finished []int64
	if in.Inventory.LostCommitLog() == nil {
		finished = in.Inventory.Finished()
	}
	numbers := slices.Concat(finished, in.Inventory.Offsets.Batches())
	slices.Sort(numbers)
	for _, number := range slices.Compact(numbers) {
		_, hasCommit := slices.BinarySearch(finished, number)
		commitTrimmed := len(finished) > 0 && number < finished[0] // Spark trims its logs at separate times
		info := BatchInfo{Number: number, Committed: hasCommit || commitTrimmed}
		if e, _ := in.Inventory.Offsets.Get(number); e.Value != nil {
			info.Timestamp, info.Watermark = timeOf(e.Value.TimestampMs), timeOf(e.Value.WatermarkMs)
			info.Offsets, info.Sources = append([]string{}, e.Value.End...), in.describeSources(number, e.Value)
		}
		in.Batches = append(in.Batches, info)
	}
}

// timeOf is zero for Spark's "none", and for a time that JSON cannot spell.
func timeOf(ms int64) time.Time {
	if t := time.UnixMilli(ms).UTC(); ms > 0 && t.Year() <= 9999 {
		return t
	}
	return time.Time{}
}

func (in *inspector) describeSettings(b *inventory.Batch) {
	rules := rulesOf(in.Inventory, b)
	in.Writer, in.Format, in.Encoding = rules.Name, 1, "unsaferow"
	in.Provider, in.Codec, in.Partitions = string(b.Provider), b.Codec, b.Partitions
	in.Layout = checkpoint.Spark
	if rules.Packs {
		in.Layout = checkpoint.Packed
	}
	if b.FormatV2 || rules.Digests {
		in.Format = 2
	}
	if b.Encoding == staterow.Avro {
		in.Encoding = "avro"
	}
}

func (in *inspector) describeStore(ctx context.Context, b *inventory.Batch, operator string, store inventory.Store) error {
	info := StoreInfo{Operator: store.Operator, OperatorName: operator, Name: store.Label(), Families: []FamilyInfo{}, Partitions: []PartitionInfo{}}
	for _, family := range store.Families {
		info.Families = append(info.Families, describeFamily(selection{rulesOf(in.Inventory, b), b, store, family}))
	}
	numbers := make([]int, store.Partitions)
	for i := range numbers {
		numbers[i] = i
	}
	inspect := func(ctx context.Context, number int) (*partitionFacts, error) {
		return in.inspectPartition(ctx, b, store, number)
	}
	var largest, readable int64
	for p, err := range ordered.Map(ctx, numbers, in.Parallel, inspect) {
		if err != nil {
			return err
		}
		for _, damage := range p.damage {
			_ = in.note(damage)
		}
		info.add(p)
		if !p.Unreadable {
			largest = max(largest, p.RowBytes)
			readable++
		}
		in.addGrowth(p)
		maps.Copy(in.garbage, p.garbage)
	}
	if info.RowBytes > 0 {
		info.Skew = float64(largest) * float64(readable) / float64(info.RowBytes)
	}
	in.Stores = append(in.Stores, info)
	return nil
}

var familyKinds = map[staterow.Shape]string{staterow.Single: "value", staterow.List: "list", staterow.Map: "map", staterow.Timer: "timers"}

func describeFamily(s selection) FamilyInfo {
	info := FamilyInfo{Name: s.family.Name, Kind: familyKinds[s.family.Shape]}
	if s.isInternal() {
		info.Kind = "internal"
	}
	if !s.family.OpaqueKey {
		info.Key = s.family.Key.String()
	}
	if !s.family.OpaqueValue {
		info.Value = s.family.Value.String()
	}
	return info
}

func (s *StoreInfo) add(p *partitionFacts) {
	s.Partitions = append(s.Partitions, p.PartitionInfo)
	s.Rows += p.Rows
	s.RowBytes += p.RowBytes
	s.StoredBytes += p.StoredBytes
	s.SnapshotLag = max(s.SnapshotLag, p.SnapshotLag)
	for _, counted := range p.families {
		if i := slices.IndexFunc(s.Families, func(f FamilyInfo) bool { return f.Name == counted.Name }); i >= 0 {
			s.Families[i].Rows += counted.Rows
		} else if counted.Rows > 0 { // no schema names it
			s.Families = append(s.Families, counted)
		}
	}
}

// addGrowth counts each of a partition's files with the batch that wrote it.
func (in *inspector) addGrowth(p *partitionFacts) {
	for _, f := range p.written {
		i, ok := slices.BinarySearchFunc(in.Batches, f.Version-1, func(b BatchInfo, n int64) int { return cmp.Compare(b.Number, n) })
		if ok && f.Kind.IsSnapshot() {
			in.Batches[i].SnapshotBytes += f.Size
		} else if ok {
			in.Batches[i].ChangelogBytes += f.Size
		}
	}
}

// countFiles counts all the files, and each kind of garbage.
func (in *inspector) countFiles() {
	for _, name := range slices.Concat(in.Inventory.Offsets.Voided(0), in.Inventory.Commits.Voided(0)) {
		in.garbage[name] = "void-entry"
	}
	for _, f := range in.Inventory.Files {
		in.Files++
		in.Bytes += f.Size
		kind := in.garbageKind(f)
		if kind == "" {
			continue
		}
		i, ok := slices.BinarySearchFunc(in.Litter, kind, func(l LitterInfo, kind string) int { return cmp.Compare(l.Kind, kind) })
		if !ok {
			in.Litter = slices.Insert(in.Litter, i, LitterInfo{Kind: kind, Example: f.Name})
		}
		in.Litter[i].Files++
		in.Litter[i].Bytes += f.Size
	}
}

// garbageKind is empty for a file that is needed.
func (in *inspector) garbageKind(f inventory.File) string {
	switch f.Class {
	case layout.ClassTemp:
		return "temp-file"
	case layout.ClassStray:
		return "stray-file"
	case layout.ClassUnknown:
		return "unknown-file"
	case layout.ClassSidecar, layout.ClassHadoopSidecar, layout.ClassParity:
		if _, ok := in.Inventory.File(f.Of); !ok {
			return "orphan-sidecar"
		}
	case layout.ClassVersioned:
		if in.LatestBatch == nil || f.Version > *in.LatestBatch+1 {
			return "uncommitted-version"
		}
	}
	return in.garbage[f.Name]
}
