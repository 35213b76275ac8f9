package admin

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"
)

// Each of these types hides the fields of the one that it embeds which can be unknown.
type (
	inspectionFields Inspection // without its method
	inspectionJSON   struct {
		QueryID *string `json:"queryId"`
		inspectionFields
		Provider   *string     `json:"provider"`
		Codec      *string     `json:"codec"`
		Partitions *int        `json:"partitionCount"`
		Batches    []batchJSON `json:"batches"`
		Stores     []storeJSON `json:"stores"`
	}
	batchJSON struct {
		BatchInfo
		Timestamp *time.Time `json:"timestamp"`
		Watermark *time.Time `json:"watermark"`
	}
	storeJSON struct {
		StoreInfo
		OperatorName *string         `json:"operatorName"`
		Rows         *int64          `json:"rows"`
		RowBytes     *int64          `json:"rowBytes"`
		Skew         *float64        `json:"skew"`
		Families     []familyJSON    `json:"families"`
		Partitions   []partitionJSON `json:"partitions"`
	}
	familyJSON struct {
		FamilyInfo
		Key   *string `json:"key"`
		Value *string `json:"value"`
		Rows  *int64  `json:"rows"`
	}
	partitionJSON struct {
		PartitionInfo
		Rows     *int64 `json:"rows"`
		RowBytes *int64 `json:"rowBytes"`
	}
)

// MarshalJSON spells what is not known as null: an empty string, a zero time, and
// each figure that an unreadable partition has a part in.
func (in Inspection) MarshalJSON() ([]byte, error) {
	out := inspectionJSON{
		inspectionFields: inspectionFields(in), Batches: []batchJSON{}, Stores: []storeJSON{},
		QueryID: unlessZero(in.QueryID), Provider: unlessZero(in.Provider), Codec: unlessZero(in.Codec), Partitions: unlessZero(in.Partitions),
	}
	for _, b := range in.Batches {
		out.Batches = append(out.Batches, batchJSON{b, unless(b.Timestamp.IsZero(), b.Timestamp), unless(b.Watermark.IsZero(), b.Watermark)})
	}
	for _, s := range in.Stores {
		out.Stores = append(out.Stores, storeAsJSON(s))
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false) // the caller's encoder decides
	err := encoder.Encode(out)
	return text.Bytes(), err
}

func storeAsJSON(s StoreInfo) storeJSON {
	short := slices.ContainsFunc(s.Partitions, func(p PartitionInfo) bool { return p.Unreadable })
	out := storeJSON{s, unlessZero(s.OperatorName), unless(short, s.Rows), unless(short, s.RowBytes), unless(short, s.Skew), []familyJSON{}, []partitionJSON{}}
	for _, f := range s.Families {
		out.Families = append(out.Families, familyJSON{f, unlessZero(f.Key), unlessZero(f.Value), unless(short, f.Rows)})
	}
	for _, p := range s.Partitions {
		out.Partitions = append(out.Partitions, partitionJSON{p, unless(p.Unreadable, p.Rows), unless(p.Unreadable, p.RowBytes)})
	}
	return out
}

func unless[T any](unknown bool, value T) *T {
	if unknown {
		return nil
	}
	return &value
}

func unlessZero[T comparable](value T) *T { return unless(value == *new(T), value) }
