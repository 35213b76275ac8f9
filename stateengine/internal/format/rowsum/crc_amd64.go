//go:build !purego

package rowsum

import "golang.org/x/sys/cpu"

// shortRow is the size from which package crc32 is the faster, as it then runs
// three sums side by side.
const shortRow = 504

// sumOf spares a short row the two calls to package crc32, which took several
// times as long as the sum itself.
func sumOf(key, value []byte) uint32 {
	if cpu.X86.HasSSE42 && len(key)+len(value) < shortRow {
		return sumSSE42(key, value)
	}
	return portableSum(key, value)
}

//go:noescape
func sumSSE42(key, value []byte) uint32
