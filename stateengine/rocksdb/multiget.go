//go:build rocksdb

package rocksdb

import (
	"runtime"
	"slices"
	"sync"

	"github.com/linxGnu/grocksdb"
)

const (
	fewestKeysPerCore = 128 // below which waking a thread costs more than it saves
	mostLookups       = 8
)

// multiGet looks keys up on several cores, and calls each on the caller's.
func multiGet(h *handles, options *grocksdb.ReadOptions, keys [][]byte, each func(int, []byte, bool)) (err error) {
	lookups := make([]lookup, min(runtime.GOMAXPROCS(0), mostLookups))
	done := 0
	for round := range slices.Chunk(keys, len(lookups)*mostKeysPerLookup) {
		shares := lookups[:min(len(lookups), max(1, len(round)/fewestKeysPerCore))]
		share := func(i int) [][]byte { return round[len(round)*i/len(shares) : len(round)*(i+1)/len(shares)] }
		var running sync.WaitGroup
		for i := 1; i < len(shares); i++ {
			running.Go(func() { shares[i].run(h, options, share(i)) })
		}
		shares[0].run(h, options, share(0))
		running.Wait()

		for i := range shares {
			if err == nil {
				err = shares[i].err
			}
			for j := 0; j < len(shares[i].values) && err == nil; j++ {
				value, found := shares[i].value(j)
				each(done, value, found)
				done++
			}
			shares[i].release()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
