// Package commitfile reads a commit of either layout, for the tests that judge the product from
// outside. It shares no code with the product's parser, and checks no checksum.
package commitfile

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
)

// A Commit is what a file in commits/ says.
type Commit struct {
	Packed          bool
	NextWatermarkMs int64
	Epoch           int64
	Abandoned       bool
	// Attempt is the id of each version that lies in a packed commit.
	Attempt string
	// IDs are those of the new versions, by the store's folder.
	IDs   map[string]string
	Parts []Part
}

// A Part is a range of a packed commit: one store's changes, or its snapshot.
type Part struct {
	Store        string // its folder
	IsSnapshot   bool
	Offset, Size int64
}

type entry struct {
	NextWatermarkMs int64              `json:"nextBatchWatermarkMs"`
	IDs             map[int][][]string `json:"stateUniqueIds"`
	Holdfast        struct {
		Abandoned bool
		Epoch     int64
		Attempt   string
		Stores    []struct {
			Operator int
			Runs     []struct {
				Count int
				ID    string
			}
		}
	}
}

// Parse knows only stores that have the default name.
func Parse(data []byte) (Commit, error) {
	version, text, _ := bytes.Cut(data, []byte("\n"))
	packed := string(version) == "v1000"
	var rest []byte
	if packed {
		_, text, _ = bytes.Cut(text, []byte("\n")) // the notice
		text, rest, _ = bytes.Cut(text, []byte("\n"))
	}
	var e entry
	err := json.Unmarshal(text, &e)
	if err != nil {
		return Commit{}, err
	}
	mark := e.Holdfast
	c := Commit{Packed: packed, NextWatermarkMs: e.NextWatermarkMs, Epoch: mark.Epoch, Abandoned: mark.Abandoned, Attempt: mark.Attempt, IDs: e.ids()}
	if packed {
		c.Parts, err = parseIndex(rest, int64(len(data)-len(rest)))
	}
	return c, err
}

func (e *entry) ids() map[string]string {
	ids := map[string]string{}
	for operator, partitions := range e.IDs {
		for partition, stores := range partitions {
			if len(stores) > 0 {
				ids[folder(operator, partition)] = stores[0]
			}
		}
	}
	for _, store := range e.Holdfast.Stores {
		partition := 0
		for _, run := range store.Runs {
			id := run.ID
			if id == "" {
				id = e.Holdfast.Attempt
			}
			for range run.Count {
				ids[folder(store.Operator, partition)] = id
				partition++
			}
		}
	}
	return ids
}

func folder(operator, partition int) string { return fmt.Sprintf("state/%d/%d", operator, partition) }

var errBadIndex = errors.New("the index of a packed commit is cut short")

// parseIndex takes what follows the entry, which starts at an offset of the file.
func parseIndex(data []byte, offset int64) (parts []Part, err error) {
	const (
		lengthSize, sumSize, digestSize         = 4, 8, 8
		hasOwnParent, hasChangelog, hasSnapshot = 1 << 3, 1 << 4, 1 << 5
	)
	if len(data) < lengthSize {
		return nil, errBadIndex
	}
	headSize := offset + lengthSize + int64(binary.LittleEndian.Uint32(data)) + sumSize
	d := decoder{rest: data[lengthSize:]}
	d.number()   // the version
	d.skipText() // its id
	d.skipText() // that of the commit before
	for stores := d.number(); stores > 0 && d.err == nil; stores-- {
		operator := int(d.number())
		d.skipText() // the name
		for partition, count := 0, int(d.number()); partition < count && d.err == nil; partition++ {
			flags := d.number() // which is under 128, and so a byte
			for range 3 {
				d.number() // the backlog
			}
			if flags&hasOwnParent != 0 {
				d.skipText()
				d.skipText()
			}
			for _, flag := range []int64{hasChangelog, hasSnapshot} {
				if flags&flag != 0 {
					parts = append(parts, Part{folder(operator, partition), flag == hasSnapshot, headSize + d.number(), d.number()})
					d.skip(digestSize)
				}
			}
		}
	}
	return parts, d.err
}

type decoder struct {
	rest []byte
	err  error
}

func (d *decoder) number() int64 {
	n, size := binary.Uvarint(d.rest)
	if size <= 0 {
		d.err = errBadIndex
		return 0
	}
	d.rest = d.rest[size:]
	return int64(n)
}

func (d *decoder) skipText() { d.skip(d.number()) }

func (d *decoder) skip(n int64) {
	if n < 0 || n > int64(len(d.rest)) {
		d.err = errBadIndex
		return
	}
	d.rest = d.rest[n:]
}
