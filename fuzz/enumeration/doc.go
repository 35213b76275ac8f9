// Package enumeration runs one small program, and makes each thing go wrong
// that can: each storage call, each call of the recovery from that, each stored
// file, and each allocation on a local disk. It has only tests, and they use the
// exported API alone.
//
// Each runs in Spark's layout and in the packed one, on both engines. In the packed
// layout it runs with snapshots as files, and as parts of the commits.
//
// HOLDFAST_SWEEP=all runs every case. Otherwise the larger sets are thinned by a
// fixed stride, and further by -short. With -v, each test logs its count of cases.
package enumeration
