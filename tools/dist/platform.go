package main

import (
	"fmt"
	"slices"
)

// A platform is what one archive is built for.
type platform struct {
	os, arch string
	rocksdb  bool // linked statically; without it there is no cgo
}

var platforms = []platform{
	{os: "linux", arch: "amd64"},
	{os: "linux", arch: "amd64", rocksdb: true},
	{os: "linux", arch: "arm64"},
	{os: "darwin", arch: "amd64"},
	{os: "darwin", arch: "arm64"},
	{os: "windows", arch: "amd64"},
}

func (p platform) String() string {
	if p.rocksdb {
		return p.os + "-" + p.arch + "-rocksdb"
	}
	return p.os + "-" + p.arch
}

// choosePlatforms returns the named platforms, or all if there are no names.
func choosePlatforms(names []string) ([]platform, error) {
	if len(names) == 0 {
		return platforms, nil
	}
	var chosen []platform
	for _, name := range names {
		i := slices.IndexFunc(platforms, func(p platform) bool { return p.String() == name })
		if i < 0 {
			return nil, fmt.Errorf("%q is not one of the platforms %v", name, platforms)
		}
		chosen = append(chosen, platforms[i])
	}
	return chosen, nil
}
