package batchlog

import (
	"bytes"
	"encoding/json"
	"strconv"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
)

// A Commit is the entry whose creation commits a batch.
type Commit struct {
	NextWatermarkMs int64 `json:"nextBatchWatermarkMs"`
	// IDs, in checkpoint format v2, has the id of each store's new version: by
	// operator, then partition, then store.
	IDs map[string][][]string `json:"stateUniqueIds,omitzero"`
	// Sinks, in version 3, describes the query's sink and its former ones, by name.
	Sinks    json.RawMessage `json:"sinkMetadataMap,omitempty"`
	Holdfast *CommitMark     `json:"holdfast,omitempty"` // nil if Spark wrote the entry

	// FormatV2 is that of the state's files. Version 3 of the entry goes with either format.
	FormatV2 bool   `json:"-"`
	Digest   string `json:"-"` // set by parsing and by Encode
	// LacksWatermark says that the entry has fields, and not the one that every writer
	// starts with. Spark reads it without a word, as a watermark of 0.
	LacksWatermark bool `json:"-"`
	// Pack is the index of a commit of the packed layout, which has no IDs, and otherwise nil.
	Pack *pack.Index `json:"-"`
}

func (c *Commit) mark() *Mark {
	if c.Holdfast == nil {
		return nil
	}
	return &c.Holdfast.Mark
}

// A CommitMark is our field of a commit. Its digests vouch for all that the batch needs.
type CommitMark struct {
	Mark
	Offsets string `json:"offsets"` // the digest of the batch's offsets entry
	Catalog string `json:"schemas"` // the digest of the file that declares the stores
	// Abandoned says that the batch changed nothing, and left its input unread.
	Abandoned bool `json:"abandoned,omitempty"`
	// History is the digest in the receipt of the newest batch that a program ran
	// to its commit, or empty. A copy and a rewrite keep it.
	History string `json:"history,omitempty"`
	// Attempt, in the packed layout, is the id of the versions that the commit holds.
	Attempt  string      `json:"attempt,omitempty"`
	Stores   []StoreMark `json:"stores"` // an operator's are in the order of its IDs
	Checksum string      `json:"checksum"`
}

// A StoreMark completes the Refs of one store's partitions.
type StoreMark struct {
	Operator     int             `json:"operator"`
	Name         string          `json:"name,omitempty"`
	RowChecksums bool            `json:"rowChecksums,omitempty"`
	Partitions   []PartitionMark `json:"partitions,omitempty"`
	// Runs takes the place of Partitions in the packed layout.
	Runs []Run `json:"runs,omitempty"`
}

// Count returns the number of the store's partitions.
func (s StoreMark) Count() int {
	count := len(s.Partitions)
	for _, run := range s.Runs {
		count += run.Count
	}
	return count
}

// A PartitionMark completes one Ref.
type PartitionMark struct {
	Digest      string           `json:"digest"`
	Families    map[string]int16 `json:"families,omitempty"`
	MaxFamilyID int16            `json:"maxFamilyId,omitempty"`
}

// SetRefs records the new versions in one of our commits. refs has each store's
// partitions together, from 0 up.
func (c *Commit) SetRefs(refs []layout.Ref) {
	c.FormatV2, c.IDs, c.Holdfast.Stores = true, IDsOf(refs), []StoreMark{}
	for _, ref := range refs {
		id, stores := ref.Store, &c.Holdfast.Stores
		if id.Partition == 0 {
			*stores = append(*stores, StoreMark{Operator: id.Operator, Name: id.Name, RowChecksums: ref.RowChecksums})
		}
		mark := &(*stores)[len(*stores)-1]
		mark.Partitions = append(mark.Partitions, PartitionMark{ref.Digest, ref.Families, ref.MaxFamilyID})
	}
}

// IDsOf returns the IDs of a commit that names refs, which are as for SetRefs.
func IDsOf(refs []layout.Ref) map[string][][]string {
	ids := map[string][][]string{}
	for _, ref := range refs {
		operator, partition := strconv.Itoa(ref.Store.Operator), ref.Store.Partition
		if len(ids[operator]) == partition {
			ids[operator] = append(ids[operator], nil)
		}
		ids[operator][partition] = append(ids[operator][partition], ref.ID)
	}
	return ids
}

// Refs is the inverse of SetRefs.
func (c *Commit) Refs() ([]layout.Ref, error) {
	if c.Pack != nil {
		return c.packedRefs(), nil
	}
	var refs []layout.Ref
	seen := map[int]int{} // stores so far, by operator
	for _, store := range c.Holdfast.Stores {
		if store.Operator < 0 || !layout.ValidStoreName(store.Name) {
			return nil, format.Malformedf("it names a store %q of operator %d", store.Name, store.Operator)
		}
		ids, place := c.IDs[strconv.Itoa(store.Operator)], seen[store.Operator]
		seen[store.Operator]++
		for partition, mark := range store.Partitions {
			if partition >= len(ids) || place >= len(ids[partition]) || !layout.ValidID(ids[partition][place]) {
				return nil, format.Malformedf("it has no id for partition %d of operator %d", partition, store.Operator)
			}
			refs = append(refs, layout.Ref{
				Store:   layout.StoreID{Operator: store.Operator, Partition: partition, Name: store.Name},
				Version: c.Holdfast.Batch + 1, ID: ids[partition][place], Digest: mark.Digest,
				Families: mark.Families, MaxFamilyID: mark.MaxFamilyID, RowChecksums: store.RowChecksums,
			})
		}
	}
	return refs, nil
}

// Encode returns the bytes of the entry. Of a packed commit it returns the head, after which the same parts follow.
func (c *Commit) Encode() ([]byte, error) {
	if c.Pack != nil {
		return c.encodeHead(c.Pack.Slots())
	}
	version := "v1"
	if c.Sinks != nil {
		version = "v3"
	} else if c.FormatV2 {
		version = "v2"
	}
	if c.Holdfast != nil {
		c.Holdfast.Format, c.Holdfast.Checksum = max(c.Holdfast.Format, firstFormat), blankChecksum
	}
	data, err := encode(version, c, c.Holdfast != nil, nil)
	c.Digest, c.LacksWatermark = stored.Digest(data), false
	return data, err
}

// ParseCommit reads a commit, or the head of a packed one.
func ParseCommit(data []byte) (*Commit, error) {
	if pack.Is(data) {
		return parsePacked(data)
	}
	data, _ = tidy(data)
	c := &Commit{Digest: stored.Digest(data)}
	version, rest, err := decode(data, c, "v1", "v2", "v3")
	switch {
	case err != nil:
		return nil, err
	case bytes.HasPrefix(data, []byte("v1\n\n")):
		return nil, format.Malformedf("its line of JSON is empty")
	case len(rest) > 0:
		return nil, format.Malformedf("it has lines after its JSON")
	case version == "v3" && c.Holdfast != nil:
		return nil, format.Newerf("log version v3, in an entry of Holdfast's")
	case version == "v3":
		err = checkSinks(c.Sinks)
	case c.Sinks != nil:
		err = format.Malformedf("its version line is %s, and its JSON is that of v3", version)
	}
	if err != nil {
		return nil, err
	}
	c.FormatV2 = version == "v2" || (version == "v3" && c.IDs != nil)
	hasFields := bytes.Contains(data, []byte(`"`))
	c.LacksWatermark = hasFields && c.NextWatermarkMs == 0 && !bytes.Contains(data, []byte(`"nextBatchWatermarkMs"`))
	if c.Holdfast != nil {
		_, err = c.Refs()
	}
	return c, err
}

// checkSinks refuses the sinks of a commit of version 3 where Spark does.
func checkSinks(data json.RawMessage) error {
	var sinks map[string]struct {
		Name     *string `json:"sinkName"`
		Offset   *string `json:"commitOffset"`
		Provider *string `json:"providerName"`
		API      *string `json:"apiVersion"`
		Active   *bool   `json:"isActive"` // true if it is absent
	}
	if err := json.Unmarshal(data, &sinks); err != nil || len(sinks) == 0 {
		return format.Malformedf("it is of version 3, and has no map of sinks")
	}
	active := 0
	for _, sink := range sinks {
		if sink.Name == nil || sink.Offset == nil || sink.Provider == nil || sink.API == nil {
			return format.Malformedf("one of its sinks lacks a field")
		}
		if sink.Active == nil || *sink.Active {
			active++
		}
	}
	if active != 1 {
		return format.Malformedf("%d of its sinks are active, and Spark needs exactly one", active)
	}
	return nil
}

// SetCatalog names the commit's catalog, and raises its format to what that needs.
// usesFormat2 is the catalog's own answer.
func (m *CommitMark) SetCatalog(digest string, usesFormat2 bool) {
	m.Catalog = digest
	if usesFormat2 {
		m.Format = max(m.Format, formatOfNamedColumns)
	}
}
