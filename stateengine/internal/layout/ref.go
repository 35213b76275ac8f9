package layout

import "maps"

// A StoreID names one partition of one operator's state.
type StoreID struct {
	Operator  int `json:"operator"`
	Partition int `json:"partition"`
	// Name tells apart the stores of an operator that has several, and is
	// otherwise empty. It takes ASCII letters, digits, "-" and "_".
	Name string `json:"name,omitempty"`
}

// String returns the store's folder in the checkpoint.
func (id StoreID) String() string { return StoreDir(id.Operator, id.Partition, id.Name) }

// A Ref names one version of a store. It is plain data, to be kept or sent to
// another process as JSON.
type Ref struct {
	Store   StoreID `json:"store"`
	Version int64   `json:"version"`
	// ID tells attempts at one version apart. It is empty in a store that has no files yet,
	// and in Spark's checkpoint format v1, which can be read and not extended.
	ID string `json:"id,omitempty"`
	// Digest vouches for this version and every one before it. It is empty if
	// Spark wrote the version. It is "packed" if the version lies in the commit
	// of its batch, which has that ID and the digests.
	Digest string `json:"digest,omitempty"`
	// Empty says that the store has no rows and no files, as it always has at version 0.
	Empty bool `json:"empty,omitempty"`

	// Families gives each column family's key prefix. It is empty in a store
	// without families; for a version that Spark wrote, its snapshot is asked.
	Families    map[string]int16 `json:"families,omitempty"`
	MaxFamilyID int16            `json:"maxFamilyId,omitempty"`
	// RowChecksums says that each stored value carries a checksum.
	RowChecksums bool `json:"rowChecksums,omitempty"`
	// NoCommas says that nothing comes between the operands of a merge, as in a query
	// that Spark 4.2 or later began. Such a store can be read and not extended.
	NoCommas bool `json:"noCommas,omitempty"`
}

// These are functions, since a method of Ref would be part of package stateengine's API.

// IsEmpty reports whether a version has no rows and no files.
func IsEmpty(r Ref) bool { return r.Empty || r.Version == 0 }

// CloneRef returns a Ref that shares no memory with r.
func CloneRef(r Ref) Ref {
	r.Families = maps.Clone(r.Families)
	return r
}

// FileOf returns a version's file of one kind.
func FileOf(r Ref, kind Kind) File { return File{Version: r.Version, ID: r.ID, Kind: kind} }

// Packed is the Digest of a version whose changelog is a part of its batch's commit.
const Packed = "packed"

// CommitOf returns the name of the commit that made a version.
func CommitOf(version int64) string { return CommitEntry(version - 1) }
