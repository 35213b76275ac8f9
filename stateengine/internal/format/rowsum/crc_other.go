//go:build !amd64 || purego

package rowsum

func sumOf(key, value []byte) uint32 { return portableSum(key, value) }
