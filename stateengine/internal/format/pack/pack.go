// Package pack reads and writes a commit of the packed layout: one object that
// holds a batch's entry, and the changes of all its stores.
//
//	v1000\n         a version that Spark and the first release refuse
//	notice\n        for whoever opens the file
//	entry\n         one line of JSON, which package batchlog parses
//	u32le           the size of the index
//	index           see index.go
//	u64le           the XXH3 of all the above, which is the head
//	parts           changelogs and .hfsnap files, each with its digest in the index
//
// The head checks itself, and each part can be read and checked alone. A later format
// must keep this frame, and say that it is later in the entry's "format".
package pack

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/stateengine/internal/format"
)

const (
	versionLine = "v1000\n"
	notice      = `Holdfast's packed layout; "holdfast convert --layout spark" gives one that Spark reads` + "\n"
	preamble    = versionLine + notice

	// PreambleSize is how many bytes [Is] looks at.
	PreambleSize = len(preamble)

	lengthSize, sumSize = 4, 8
)

// Is reports whether a file starts as a packed commit does: it has the version line, or
// three in four of its first bytes match the preamble. So a damaged one does not pass for
// an entry of Spark's, or of a newer version. "v10" and "v1010\nHoldf" are what is left
// of packed commits, while "v1" and "v1\n" are Spark's.
func Is(start []byte) bool {
	start = start[:min(len(start), PreambleSize)]
	alike := 0
	for i, b := range start {
		if b == preamble[i] {
			alike++
		}
	}
	isMostlyPreamble := len(start) > len("v1") && 4*alike >= 3*len(start)
	return isMostlyPreamble || bytes.HasPrefix(start, []byte(versionLine))
}

// ReadHead returns the head of a file that has so many bytes, and leaves r at its first
// part. It judges nothing: of a damaged file it returns what [Parse] needs to refuse it.
func ReadHead(r *bufio.Reader, size int64, bound limit.Bound) ([]byte, error) {
	head := make([]byte, min(int64(PreambleSize), size))
	if _, err := io.ReadFull(r, head); err != nil {
		return nil, err
	}
	for ended := false; !ended; {
		chunk, err := r.ReadSlice('\n')
		head, ended = append(head, chunk...), err == nil
		if errors.Is(err, io.EOF) {
			return head, nil
		} else if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		if err := bound.Check(int64(len(head))); err != nil {
			return nil, err
		}
	}
	if size-int64(len(head)) < lengthSize {
		return head, nil
	}
	length, err := r.Peek(lengthSize)
	if err != nil {
		return nil, err
	}
	start := len(head)
	end := int64(start) + lengthSize + int64(binary.LittleEndian.Uint32(length)) + sumSize
	if end > size {
		return head, nil
	}
	if err := bound.Check(end); err != nil {
		return nil, err
	}
	head = append(head, make([]byte, int(end)-start)...)
	_, err = io.ReadFull(r, head[start:])
	return head, err
}

// Split checks a head, and returns its entry and its index. data may go on into the parts.
func Split(data []byte) (entry, index []byte, headSize int, err error) {
	entry, rest, _ := bytes.Cut(data[min(PreambleSize, len(data)):], []byte("\n"))
	if len(rest) < lengthSize+sumSize {
		return nil, nil, 0, errCutHead
	}
	length := int64(binary.LittleEndian.Uint32(rest))
	if length > int64(len(rest)-lengthSize-sumSize) {
		return nil, nil, 0, errCutHead
	}
	sumAt := len(data) - len(rest) + lengthSize + int(length)
	if !bytes.HasPrefix(data, []byte(preamble)) || xxh3.Hash(data[:sumAt]) != binary.LittleEndian.Uint64(data[sumAt:]) {
		return nil, nil, 0, format.Malformedf("the commit's head fails its own checksum")
	}
	return entry, rest[lengthSize:][:length], sumAt + sumSize, nil
}

var errCutHead = format.Malformedf("the commit's head is cut short, or its length is damaged")

func joinHead(entry, index []byte) []byte {
	head := slices.Concat([]byte(preamble), entry, []byte("\n"))
	head = append(binary.LittleEndian.AppendUint32(head, uint32(len(index))), index...)
	return binary.LittleEndian.AppendUint64(head, xxh3.Hash(head))
}
