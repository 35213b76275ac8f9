package buffer

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
)

// Comparing keys in the log misses the cache at every step. So entries are
// radix sorted by eight key bytes held beside the address, and only those that
// tie go back to the log, for the next eight.
type item struct {
	word uint64
	addr Addr // zero once a later entry of the key is found
}

const (
	radixBits      = 8
	fewItems       = 24
	itemsAtOnce    = 128    // of small buckets, whose ties must still be in the cache when they are settled
	deepestRadix   = 256    // key bytes, beyond which ties are settled by comparison
	itemsPerWorker = 20_000 // at least
)

func wordAt(key []byte, depth int) uint64 {
	if len(key) >= depth+8 {
		return binary.BigEndian.Uint64(key[depth:])
	}
	var padded [8]byte
	copy(padded[:], key[min(depth, len(key)):])
	return binary.BigEndian.Uint64(padded[:])
}

// sortNewest returns the highest address of each key, in key order.
func sortNewest(log chunks, items []item, workers int) []Addr {
	log.sort(items, make([]item, len(items)), 0, workers)
	items = slices.DeleteFunc(items, func(it item) bool { return it.addr == 0 })
	sorted := make([]Addr, len(items))
	for i, it := range items {
		sorted[i] = it.addr
	}
	return sorted
}

// sort takes items in the order of the log, whose keys agree before depth and
// whose words are from there. Every step is stable.
func (c chunks) sort(items, scratch []item, depth, workers int) {
	if len(items) <= fewItems {
		c.sortFew(items, scratch, depth)
		return
	}
	var differing uint64
	for _, it := range items {
		differing |= it.word ^ items[0].word
	}
	if differing == 0 {
		c.settleTie(items, scratch, depth+8, workers)
		return
	}
	shift := max(0, bits.Len64(differing)-radixBits)
	if shift > 0 && fillsSmallBuckets(len(items)) {
		// They then arrive nearly sorted, which spares sortFew a wrong branch for each item.
		distribute(items, scratch, max(0, shift-radixBits))
	}
	ends := distribute(items, scratch, shift)
	workers = min(workers, len(items)/itemsPerWorker)
	if workers > 1 {
		c.shareBuckets(items, scratch, ends, depth, workers)
	} else {
		c.sortBuckets(items, scratch, 0, ends[:], depth, 1)
	}
}

// fillsSmallBuckets reports whether n items, spread evenly, leave several in each
// bucket, and too few to be distributed again.
func fillsSmallBuckets(n int) bool { return 2<<radixBits < n && n <= fewItems<<radixBits }

// distribute orders items by the byte at shift, and returns where each bucket ends.
func distribute(items, scratch []item, shift int) (ends [1 << radixBits]int) {
	for _, it := range items {
		ends[uint8(it.word>>shift)]++
	}
	start := 0
	for bucket, n := range ends {
		ends[bucket], start = start, start+n
	}
	for _, it := range items {
		bucket := uint8(it.word >> shift)
		scratch[ends[bucket]] = it
		ends[bucket]++
	}
	copy(items, scratch)
	return ends
}

// sortBuckets gives neighbouring small buckets to sortFew together. No item leaves its
// bucket, so that is no more work, and the ties of all of them miss the cache at once.
func (c chunks) sortBuckets(items, scratch []item, start int, ends []int, depth, workers int) {
	waiting := start // where the small buckets begin that are not yet sorted
	for _, end := range ends {
		isLarge := end-start > fewItems
		if isLarge || start-waiting >= itemsAtOnce {
			c.sortFew(items[waiting:start], scratch[waiting:start], depth)
			waiting = start
		}
		if isLarge {
			c.sort(items[start:end], scratch[start:end], depth, workers)
			waiting = end
		}
		start = end
	}
	c.sortFew(items[waiting:start], scratch[waiting:start], depth)
}

// shareBuckets sorts runs of buckets at once. A run that holds several workers'
// shares, as where most keys have one prefix, gets as many workers.
func (c chunks) shareBuckets(items, scratch []item, ends [1 << radixBits]int, depth, workers int) {
	var sorting sync.WaitGroup
	share, start, first := len(items)/workers, 0, 0
	for bucket, end := range ends {
		if end-start >= share || bucket == len(ends)-1 {
			from, run := start, ends[first:bucket+1]
			sorting.Go(func() { c.sortBuckets(items, scratch, from, run, depth, (end-from+share/2)/share) })
			start, first = end, bucket+1
		}
	}
	sorting.Wait()
}

// sortFew is an insertion sort, for items of which none is far from its place.
func (c chunks) sortFew(items, scratch []item, depth int) {
	for i := 1; i < len(items); i++ {
		it, j := items[i], i
		for ; j > 0 && it.word < items[j-1].word; j-- {
			items[j] = items[j-1]
		}
		items[j] = it
	}
	if anyTie := c.warmTies(items, scratch); !anyTie {
		return
	}
	for start, end := 0, 0; start < len(items); start = end {
		for end++; end < len(items) && items[end].word == items[start].word; {
			end++
		}
		if end-start > 1 {
			c.settleTie(items[start:end], scratch[start:end], depth+8, 1)
		}
	}
}

// warmTies loads the entries of sorted items that tie, and reports whether there are any.
// Ties are mostly pairs, which would miss the cache in turn. They are first gathered
// in scratch, since a wrong branch between two loads would also keep them apart.
func (c chunks) warmTies(items, scratch []item) bool {
	ties := 0
	for i := 1; i < len(items); i++ {
		scratch[ties].word = uint64(i)
		if items[i].word == items[i-1].word {
			ties++
		}
	}
	for n, tie := range scratch[:ties] {
		scratch[n].word = uint64(c.touchKey(items[tie.word-1].addr) + c.touchKey(items[tie.word].addr))
	}
	return ties > 0
}

// touchKey is touch for a header and a short key.
//
//go:norace
func (c chunks) touchKey(a Addr) byte {
	data := c.data[a.chunk()-c.first].bytes[a.offset():]
	return data[0] + data[min(cacheLine-1, len(data)-1)]
}

// settleTie sorts items whose keys, padded with zeros, agree before depth.
func (c chunks) settleTie(items, scratch []item, depth, workers int) {
	if len(items) == 2 && bytes.Equal(c.key(items[0].addr), c.key(items[1].addr)) {
		items[0].addr = 0 // by far the commonest tie
		return
	}
	depth, longer, sameLength := c.loadWords(items, depth)
	switch {
	case !longer && sameLength: // one key
		clear(items[:len(items)-1])
	case longer && depth < deepestRadix:
		c.sort(items, scratch, depth, workers)
	default:
		c.sortByComparison(items)
	}
}

// loadWords gives items their words from the first byte, at or after from, in which
// their keys differ. Spark's rows are mostly zeros and offsets, so that is often far on.
func (c chunks) loadWords(items []item, from int) (depth int, longer, sameLength bool) {
	first := c.key(items[0].addr)
	depth, sameLength = max(from, len(first)), true
	stale, longest := 0, 0 // the words before stale are from further on
	for i := range items {
		if i%warmEntries == 0 && len(items) > fewItems {
			c.warmItems(items[i:min(i+warmEntries, len(items))])
		}
		key := c.key(items[i].addr)
		if depth > from && (len(key) < depth || !bytes.Equal(key[from:depth], first[from:depth])) {
			depth, stale = from+sharedPrefix(first[from:depth], key[min(from, len(key)):]), i
		}
		items[i].word = wordAt(key, depth)
		longest, sameLength = max(longest, len(key)), sameLength && len(key) == len(first)
	}
	for i := range items[:stale] {
		items[i].word = wordAt(c.key(items[i].addr), depth)
	}
	return depth, longest > depth, sameLength
}

func sharedPrefix(a, b []byte) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// warmItems is as runCursor.warm. It leaves what it reads in the words, which are about to be replaced.
func (c chunks) warmItems(items []item) {
	for i := range items {
		items[i].word = uint64(c.touch(items[i].addr))
	}
}

func (c chunks) sortByComparison(items []item) {
	slices.SortFunc(items, func(a, b item) int {
		return cmp.Or(bytes.Compare(c.key(a.addr), c.key(b.addr)), cmp.Compare(a.addr, b.addr))
	})
	for i := range len(items) - 1 {
		if bytes.Equal(c.key(items[i].addr), c.key(items[i+1].addr)) {
			items[i].addr = 0
		}
	}
}
