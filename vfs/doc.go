// Package vfs is a file layer on which a file appears whole, once, or not at all.
//
// Files are immutable. There is no rename, append or overwrite, because object
// stores have none worth trusting. Bytes go to a [Writer], and only
// [Writer.Commit] publishes them. Of racing commits to one name, from any
// process, exactly one succeeds.
//
// Callers hold an [*FS], from a backend's constructor or from [OpenURL]. Names
// are slash-separated and relative, as in [io/fs]. Folders need no creating:
// one exists while it holds a file.
//
// An error names its file, and wraps one of this package's sentinels or
// the backend's own error. Passing faults are retried before they are reported.
//
// To add a storage, see [Backend]; to add behaviour to any, see [FS.Layer].
//
// The package does not verify what it reads; see package integrity.
package vfs
