package enumeration

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/fuzz/internal/commitfile"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

const sidecar = ".crc"

// A harm is one way to damage a checkpoint.
type harm struct {
	what     string
	damaged  []string
	apply    func(files)
	noStamps bool // as after a copy by tar
}

var rots = []struct {
	name string
	rot  func(size int64) faultfs.Rot
}{
	{"flip the first byte of", func(int64) faultfs.Rot { return faultfs.Flip(0) }},
	{"flip the middle byte of", func(size int64) faultfs.Rot { return faultfs.Flip(size / 2) }},
	{"flip the last byte of", func(int64) faultfs.Rot { return faultfs.Flip(-1) }},
	{"cut half of", func(size int64) faultfs.Rot { return faultfs.Cut(size / 2) }},
	{"cut the last byte of", func(int64) faultfs.Rot { return faultfs.Cut(-1) }},
	{"lengthen", func(int64) faultfs.Rot { return faultfs.Lengthen(1) }},
	{"empty", func(int64) faultfs.Rot { return faultfs.Empty() }},
}

// harms returns each harm to each file, sidecars included, and to each part of a commit. One to a file that
// has a sidecar comes three times: with that left, with it gone, and with the
// stamps gone too, so that only the digests can tell.
func harms(sound files) (all []harm) {
	names := slices.SortedFunc(maps.Keys(sound), func(a, b string) int { return cmp.Compare(plain(a), plain(b)) })
	for i, name := range names {
		_, sealed := sound[name+sidecar]
		add := func(h harm) {
			if all = append(all, h); sealed {
				all = append(all, h.unsealed(false), h.unsealed(true))
			}
		}
		add(harm{what: "delete", damaged: []string{name}, apply: func(f files) { delete(f, name) }})
		for _, r := range rots {
			f := sound[name]
			if f.data = r.rot(int64(len(f.data)))(bytes.Clone(f.data)); !bytes.Equal(f.data, sound[name].data) {
				add(harm{what: r.name, damaged: []string{name}, apply: func(all files) { all[name] = f }})
			}
		}
		for _, part := range partsOf(name, sound[name].data) {
			f := sound[name]
			f.data = faultfs.Flip(part.Offset + part.Size/2)(bytes.Clone(f.data))
			add(harm{what: fmt.Sprintf("flip a byte of the part %+v of", part), damaged: []string{name}, apply: func(all files) { all[name] = f }})
		}
		for _, other := range names[i+1:] {
			if !alike(name, other) || bytes.Equal(sound[name].data, sound[other].data) {
				continue
			}
			both := []string{name, other}
			add(harm{what: "swap", damaged: both, apply: func(f files) { f.swap(name, other) }})
			if sealed {
				all = append(all, harm{what: "swap, sidecars and all,", damaged: both, apply: func(f files) {
					f.swap(name, other)
					f.swap(name+sidecar, other+sidecar)
				}})
			}
		}
	}
	return all
}

// partsOf returns none unless a file is a packed commit.
func partsOf(name string, data []byte) []commitfile.Part {
	if path.Dir(name) != "commits" {
		return nil
	}
	commit, err := commitfile.Parse(data)
	if err != nil {
		panic(fmt.Sprintf("%s is sound, and does not parse: %v", name, err))
	}
	return commit.Parts
}

func (h harm) unsealed(noStamps bool) harm {
	return harm{
		what: fmt.Sprintf("without sidecars (or stamps: %t), %s", noStamps, h.what), damaged: h.damaged, noStamps: noStamps,
		apply: func(f files) {
			h.apply(f)
			for _, name := range h.damaged {
				delete(f, name+sidecar)
			}
		},
	}
}

func (all files) swap(a, b string) { all[a], all[b] = all[b], all[a] }

// alike reports whether two files could be taken for each other: they are of
// one kind, and in one folder or of one version.
func alike(a, b string) bool {
	extensions := func(name string) string { _, rest, _ := strings.Cut(path.Base(name), "."); return rest }
	return extensions(a) == extensions(b) && (path.Dir(a) == path.Dir(b) || plain(path.Base(a)) == plain(path.Base(b)))
}

// isNamedIn reports whether text names a damaged file, or the file whose sidecar that is.
func (h harm) isNamedIn(text string) bool {
	return slices.ContainsFunc(h.damaged, func(name string) bool { return strings.Contains(text, strings.TrimSuffix(name, sidecar)) })
}
