package packedtest_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
)

// A harm is a checkpoint with one commit damaged, or two swapped.
type harm struct {
	batch int64
	what  string
	files dt.Files
	// store is set if the damage lies within one part.
	store *layout.StoreID
}

func (h harm) commit() string { return layout.CommitEntry(h.batch) }
func (h harm) String() string { return fmt.Sprint(h.batch, " ", h.what) }

func commitsOf(files dt.Files) (batches []int64) {
	for _, name := range files.Names("commits/*") {
		batch, _ := layout.NumberOf(name)
		batches = append(batches, batch)
	}
	slices.Sort(batches)
	return batches
}

func indexOf(t *testing.T, files dt.Files, batch int64) *pack.Index {
	t.Helper()
	index, err := pack.Parse(files[layout.CommitEntry(batch)])
	dt.Must(t, err)
	return index
}

func flipped(data []byte, at int64) []byte {
	data = bytes.Clone(data)
	data[at] ^= 0x04
	return data
}

// history runs the ledger to batch last. A fork has each batch too, with other rows: near has
// those that follow the same commit, and far those of a run that parted after the first.
func (l ledger) history(t *testing.T) (sound dt.Files, near, far map[int64][]byte) {
	fork, fsys := l, dt.Files{}.Mount(t)
	fork.salt, near, far = "fork", map[int64][]byte{}, map[int64][]byte{}
	parted := dt.Read(t, l.runTo(t, fsys, 0)).Mount(t)
	for batch := int64(1); batch <= last; batch++ {
		name := layout.CommitEntry(batch)
		beside := dt.Read(t, fsys).Mount(t)
		r, err := l.open(t.Context(), beside, int(batch)-1) // so that the fork's entries have another epoch
		dt.Must(t, err)
		dt.Must(t, r.close(t.Context()))
		near[batch] = dt.Read(t, fork.runTo(t, beside, int(batch)))[name]
		far[batch] = dt.Read(t, fork.runTo(t, parted, int(batch)))[name]
		l.runTo(t, fsys, int(batch))
	}
	return dt.Read(t, fsys), near, far
}

// harms damages each commit of a checkpoint in every way.
func (l ledger) harms(t *testing.T) (sound dt.Files, harms []harm) {
	sound, near, far := l.history(t)
	for _, batch := range commitsOf(sound) {
		name, index := layout.CommitEntry(batch), indexOf(t, sound, batch)
		data, head := sound[name], index.HeadSize()
		add := func(h harm, content []byte) {
			h.batch, h.files = batch, maps.Clone(sound)
			h.files[name] = content
			if content == nil {
				delete(h.files, name)
			}
			harms = append(harms, h)
		}
		entryEnd := int64(pack.PreambleSize + bytes.IndexByte(data[pack.PreambleSize:], '\n'))
		for _, at := range []int64{1, 20, entryEnd - 30, entryEnd, entryEnd + 3, head - 12, head - 1} {
			add(harm{what: fmt.Sprint("flipped in the head at ", at)}, flipped(data, at))
		}
		slots := index.Slots()
		for i, kind := range pack.InOrder(slots) {
			part, store := slots[i].Part(kind), slots[i].Store
			what := fmt.Sprintf("flipped in the %v of %d.%d", kind, store.Operator, store.Partition)
			add(harm{what: what, store: &store}, flipped(data, part.Offset+part.Size/2))
		}
		for _, size := range slices.Compact([]int64{0, 2, 3, head / 2, min(head, index.Size-1), index.Size - 1}) {
			add(harm{what: fmt.Sprint("cut to ", size)}, data[:size])
		}
		add(harm{what: "lengthened"}, append(bytes.Clone(data), "more"...))
		add(harm{what: "deleted"}, nil)
		if batch > 0 {
			add(harm{what: "of a near fork"}, near[batch])
			add(harm{what: "of a far fork"}, far[batch])
		}
		if batch < last {
			next := layout.CommitEntry(batch + 1)
			add(harm{what: "swapped with the next"}, sound[next])
			harms[len(harms)-1].files[next] = data
		}
	}
	return sound, harms
}
