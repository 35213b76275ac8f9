package history

// Rules holds what differs between the checkpoints that Spark writes and those that
// package checkpoint writes. Code asks for the rule that it depends on, and never
// for the writer. The values are [Spark], [Holdfast] and [HoldfastPacked].
type Rules struct {
	// Name is the writer's, to print.
	Name string

	// Digests says that each commit records a digest of the commit before it, of its
	// offsets entry and of each store's version, and that lineages and snapshots carry
	// that on to every file. Such a checkpoint is always of format v2. A file that fits
	// its digest is what the program wrote, so nothing is guessed from times or twins.
	Digests bool
	// Catalog says that each commit names every store and partition, and a catalog that
	// declares their families, schemas and hashed columns. So a store can be added at
	// any batch, and starts with a changelog that has no lineage. Without one, all that
	// is worked out from Spark's schema files, operators, snapshots and conventions.
	Catalog bool
	// Fenced says that a writer holds an epoch, that a rewind is recorded, and that the
	// floor is raised before anything below it is deleted. Without that, nothing stops
	// a running query, and its clean-up of state can be ahead of that of its logs.
	Fenced bool

	// Packs says that a commit holds its batch's changelogs, and small snapshots. So one
	// below the floor stays for as long as any store needs it. Spark reads no such
	// checkpoint, and none of its schema files are written.
	Packs bool

	// AlwaysLogs says that each version has a changelog, unless it was rewritten.
	// Spark can switch changelogs off, and then writes a snapshot of each version.
	AlwaysLogs bool
	// KeepsSpare says that retention keeps a spare snapshot behind the newest, and that
	// a load falls back on any older snapshot that the changelogs lead on from. Spark
	// keeps none, and in format v2 looks no further back than one changelog's lineage.
	KeepsSpare bool
	// PinsSSTs says that a snapshot pins its SSTs before it uploads them, and reuses
	// those of any snapshot that is still stored. Without pins, only its age tells an
	// upload from an orphan.
	PinsSSTs bool
	// SSTSidecars says that an SST has a sidecar, which a load reads.
	SSTSidecars bool

	// ReadsPreviousOffsets says that a start needs the offsets entry before the newest.
	ReadsPreviousOffsets bool
	// ListsStrictly says that a load or a clean-up stumbles over a foreign name in a
	// store's folder.
	ListsStrictly bool
	// Connectors says that the query runs Spark's sources and sinks: its offsets have
	// their shapes, a source may keep a log in the checkpoint, a sink may keep one of
	// batch numbers, and asynchronous progress tracking may log only some batches.
	Connectors bool
}

// The rules of the two writers.
var (
	Spark = Rules{Name: "spark", ReadsPreviousOffsets: true, ListsStrictly: true, Connectors: true}

	Holdfast = Rules{
		Name: "holdfast", Digests: true, Catalog: true, Fenced: true,
		AlwaysLogs: true, KeepsSpare: true, PinsSSTs: true, SSTSidecars: true,
	}

	HoldfastPacked = func(r Rules) Rules {
		r.Packs = true
		return r
	}(Holdfast)
)
