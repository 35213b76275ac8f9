// Package conformance holds a backend, or a stack of layers, to the contract of package vfs.
//
// One call, [Run], tries visibility, exclusive creation under races, stamps,
// ranges, listings, odd names, removal, cancellation, and the linearizability
// of a random history. It uses only the exported methods of [vfs.FS].
//
// It cannot cut the power or drop a reply, and its racers share a process, so
// a lock within the process would pass it. Those need tests of their own.
package conformance

import (
	"cmp"
	"testing"

	"github.com/holdfast/holdfast/vfs"
)

// Options fits [Run] to a storage. A nil *Options suits memory and a local disk.
type Options struct {
	// LargeFileSize should make a file of several parts or blocks. The default is about 2 MiB.
	LargeFileSize int
	// Racers is how many writers contend for one name. The default is 4.
	Racers int
	// Rounds is how many races are run with small files. A fifth as many are run
	// with large ones, and the random history grows with it. The default is 10.
	Rounds int
	// ManyFiles should be more than one page of a listing. The default is 100.
	ManyFiles int
	// View says that open returns a view, such as a [vfs.FS.Sub] of a shared
	// bucket, whose Close must leave the storage open.
	View bool
	// Denied opens the same storage with wrong credentials. Without it, the
	// check that a refusal is never "not found" is skipped.
	Denied func(t *testing.T) *vfs.FS
	// Flaky opens an empty folder in which the first request to publish each file
	// is sent in full, and fails with [vfs.ErrUnavailable]. Give it if the backend
	// claims [vfs.Capabilities.RepeatCommit], which is otherwise not checked.
	Flaky func(t *testing.T) *vfs.FS
}

// Run tests a storage, in one subtest for each part of the contract.
//
// Each subtest calls open, which returns a new FS on an empty folder, and
// closes that FS at its end. No name that it writes ends in .crc or .zip, and
// none is both a file and a folder.
func Run(t *testing.T, open func(t *testing.T) *vfs.FS, opts *Options) {
	t.Helper()
	var o Options
	if opts != nil {
		o = *opts
	}
	o.LargeFileSize = max(cmp.Or(o.LargeFileSize, 2<<20+17), 2*smallSize)
	o.Racers = max(cmp.Or(o.Racers, 4), 2)
	o.Rounds = max(cmp.Or(o.Rounds, 10), 1)
	o.ManyFiles = max(cmp.Or(o.ManyFiles, 100), 10)
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			fsys := open(t)
			t.Cleanup(func() {
				if err := fsys.Close(); err != nil {
					t.Errorf("Close: %v", err)
				}
			})
			check.run(&suite{T: t, Options: o, fsys: fsys, ctx: t.Context()})
		})
	}
}

var checks = []struct {
	name string
	run  func(*suite)
}{
	{"RoundTrip", (*suite).roundTrip},
	{"WholeOrNothing", (*suite).wholeOrNothing},
	{"Discard", (*suite).discard},
	{"Exclusive", (*suite).exclusive},
	{"RepeatedCommit", (*suite).repeatedCommit},
	{"RaceSmall", func(s *suite) { s.race(smallSize, s.Rounds) }},
	{"RaceLarge", func(s *suite) { s.race(s.LargeFileSize, max(s.Rounds/5, 1)) }},
	{"Stamps", (*suite).stamps},
	{"Metadata", (*suite).metadata},
	{"Absent", (*suite).absent},
	{"Ranges", (*suite).ranges},
	{"ReaderAt", (*suite).readerAt},
	{"Replaced", (*suite).replaced},
	{"ListOrder", (*suite).listOrder},
	{"ListOptions", (*suite).listOptions},
	{"ListPages", (*suite).listPages},
	{"Names", (*suite).names},
	{"Remove", (*suite).remove},
	{"RemoveAll", (*suite).removeAll},
	{"Sweep", (*suite).sweep},
	{"Cancel", (*suite).cancel},
	{"Closed", (*suite).closed},
	{"Denied", (*suite).denied},
	{"IOFS", (*suite).ioFS},
	{"Linearizable", (*suite).linearizable},
}
