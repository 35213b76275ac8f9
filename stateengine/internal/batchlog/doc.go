// Package batchlog reads and writes a checkpoint's metadata, offsets/ and
// commits/, as Spark and Holdfast write them. No other package parses them.
//
// There is one reader, with two modes. Both judge an entry in entry.go, so they
// agree on which entries count and which batch is the newest committed.
//
//   - [ReadHead] and [Log] are for the engine. They read as few entries as they can,
//     and return damage as an error.
//   - [ReadAll] is for the commands. It reads every entry, and keeps damage with
//     the entry that has it.
//
// A log entry has no sidecar, because Spark would never delete one. Ours carry
// a "holdfast" field, which Spark ignores. It says where the entry belongs, and
// ends with the checksum of the whole file. Spark's have no checksum, so damage
// that leaves one well formed does not show here.
//
// A commit of the packed layout also holds its batch's changes. Package pack has
// its frame and its index, and packed.go its entry.
//
// A new version of a log goes in [ParseOffsets] or [ParseCommit], which give every
// version one shape. [RewriteOffsets] and [RewriteCommit] change an entry in its own
// version. tidy.go undoes an editor's traces before any of them looks.
package batchlog
