package rowsum

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestOfIsCRC32COfEverySizeAndAlignment(t *testing.T) {
	if got := Of([]byte("1234"), []byte("56789")); got != 0xe3069283 {
		t.Errorf("the check value of CRC-32C is %#x", got)
	}
	if got := Of(nil, nil); got != 0 {
		t.Errorf("nothing sums to %#x", got)
	}
	data, table := make([]byte, 700), crc32.MakeTable(crc32.Castagnoli)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for offset := range 8 {
		for keySize := range 20 {
			for valueSize := range 600 {
				key, value := data[offset:][:keySize], data[50+offset:][:valueSize]
				if got, want := Of(key, value), crc32.Checksum(slices.Concat(key, value), table); got != want {
					t.Fatalf("%d and %d bytes at offset %d sum to %#x, want %#x", keySize, valueSize, offset, got, want)
				}
			}
		}
	}
}
