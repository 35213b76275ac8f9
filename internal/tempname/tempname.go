// Package tempname names the files that are still being written.
package tempname

import (
	"crypto/rand"
	"path"
	"strings"
)

const prefix, suffix = ".holdfast-", ".tmp"

// Pattern is how messages show these names, and how os.CreateTemp takes them.
const Pattern = prefix + "*" + suffix

// New returns a base name that nobody else has.
func New() string { return prefix + rand.Text() + suffix }

// Matches reports whether the last part of a name is such as [New] returns.
func Matches(name string) bool {
	base := path.Base(name)
	return strings.HasPrefix(base, prefix) && strings.HasSuffix(base, suffix)
}
