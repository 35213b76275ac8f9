// Package workload defines the work that every side of a comparison does.
// tools/spark/SparkStateBench.java is the same for Spark, and the digests show
// that the two agree.
package workload

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// mix is SplitMix64.
func mix(x uint64) uint64 {
	z := x + 0x9E3779B97F4A7C15
	z = (z ^ z>>30) * 0xBF58476D1CE4E5B9
	z = (z ^ z>>27) * 0x94D049BB133111EB
	return z ^ z>>31
}

// A Key is room for the key of one row.
type Key [16]byte

// Of returns row i's key.
func (k *Key) Of(i uint64) []byte {
	binary.BigEndian.PutUint64(k[:], mix(i))
	binary.BigEndian.PutUint64(k[8:], i)
	return k[:]
}

// A Value is room for the value of one row.
type Value [100]byte

// Of returns row i's value at a count. Nearly half of it repeats, and so compresses.
func (v *Value) Of(i, count uint64) []byte {
	binary.BigEndian.PutUint64(v[:], count)
	for w := range uint64(6) {
		binary.BigEndian.PutUint64(v[8+8*w:], mix(i<<24+count<<3+w))
	}
	copy(v[56:], v[8:52])
	return v[:]
}

// Pick returns the jth row that a version touches.
func Pick(version, j, keys uint64) uint64 { return mix(version<<40+j) >> 1 % keys }

// A Txn changes one store. Put copies its arguments, and a value from Get need
// last only until the next call.
type Txn interface {
	Get(key []byte) (value []byte, found bool, err error)
	Put(key, value []byte) error
	Prefetch(keys [][]byte) error
}

// A Client reads and writes rows by their numbers, without allocating.
type Client struct {
	key   Key
	value Value
}

// Put sets row i to its value at a count.
func (c *Client) Put(txn Txn, i, count uint64) error {
	return txn.Put(c.key.Of(i), c.value.Of(i, count))
}

// Count returns the count that row i holds.
func (c *Client) Count(txn Txn, i uint64) (uint64, error) {
	stored, found, err := txn.Get(c.key.Of(i))
	if err != nil {
		return 0, err
	} else if !found {
		return 0, fmt.Errorf("row %d is missing", i)
	}
	return binary.BigEndian.Uint64(stored), nil
}

// Increment reads row i, and adds one to its count.
func (c *Client) Increment(txn Txn, i uint64) error {
	count, err := c.Count(txn, i)
	if err != nil {
		return err
	}
	return txn.Put(c.key[:], c.value.Of(i, count+1))
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// A Digest is the number of rows, and the CRC-32C of their keys and values in order.
type Digest struct {
	rows int64
	crc  uint32
}

// Add takes in the next row.
func (d *Digest) Add(key, value []byte) {
	d.rows++
	d.crc = crc32.Update(crc32.Update(d.crc, castagnoli, key), castagnoli, value)
}

func (d *Digest) String() string { return fmt.Sprintf("%d:%08x", d.rows, d.crc) }
