package vfs_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// longFile is long enough for its reads and writes to overlap.
func longFile() []byte {
	data := make([]byte, 4<<20+7)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestLongWriteFrom(t *testing.T) {
	data := longFile()
	for desc, tt := range map[string]struct {
		source io.Reader
		faults []faultfs.Fault
		want   error
	}{
		"whole":        {source: iotest.HalfReader(bytes.NewReader(data))},
		"source fails": {source: io.MultiReader(bytes.NewReader(data), iotest.ErrReader(io.ErrUnexpectedEOF)), want: io.ErrUnexpectedEOF},
		"write fails":  {bytes.NewReader(data), []faultfs.Fault{faultfs.Fail(faultfs.Write, "f").Nth(2)}, faultfs.ErrInjected},
		"last fails":   {bytes.NewReader(data), []faultfs.Fault{faultfs.Fail(faultfs.Write, "f").Nth(17)}, faultfs.ErrInjected},
	} {
		disk := mem.New(nil)
		faulty, _ := faultfs.Wrap(disk, tt.faults...)
		err := faulty.WriteFrom(t.Context(), "f", tt.source, &vfs.WriteOptions{SizeHint: int64(len(data))})
		got, readErr := disk.ReadFile(t.Context(), "f")
		if !errors.Is(err, tt.want) || err == nil && !bytes.Equal(got, data) || err != nil && !errors.Is(readErr, vfs.ErrNotExist) {
			t.Errorf("%s: WriteFrom: %v, want %v; then read %d bytes, %v", desc, err, tt.want, len(got), readErr)
		}
	}
}

// A cramped writer takes only so many bytes, and does not say why.
type cramped struct {
	got  []byte
	room int
}

func (c *cramped) Write(p []byte) (int, error) {
	n := min(len(p), c.room-len(c.got))
	c.got = append(c.got, p[:n]...)
	return n, nil
}

func TestLongWriteTo(t *testing.T) {
	data, disk := longFile(), mem.New(nil)
	if err := disk.WriteFile(t.Context(), "f", data); err != nil {
		t.Fatal(err)
	}
	const part = 1<<20 + 1
	for desc, tt := range map[string]struct {
		faults       []faultfs.Fault
		room, length int
		want, next   error
	}{
		"whole":       {nil, len(data), len(data), nil, io.EOF},
		"read fails":  {[]faultfs.Fault{faultfs.CutStream("f", part).With(vfs.ErrChanged)}, len(data), part, vfs.ErrChanged, vfs.ErrChanged},
		"write fails": {nil, part, part, io.ErrShortWrite, io.ErrShortWrite},
		"last fails":  {nil, len(data) - 1, len(data) - 1, io.ErrShortWrite, io.ErrShortWrite},
	} {
		faulty, _ := faultfs.Wrap(disk, tt.faults...)
		r, err := faulty.Open(t.Context(), "f")
		if err != nil {
			t.Fatal(err)
		}
		w := &cramped{room: tt.room}
		n, err := r.WriteTo(w)
		if !errors.Is(err, tt.want) || n != int64(tt.length) || !bytes.Equal(w.got, data[:tt.length]) {
			t.Errorf("%s: WriteTo = %d, %v; want the first %d bytes, %v", desc, n, err, tt.length, tt.want)
		}
		if _, err := r.Read(make([]byte, 1)); !errors.Is(err, tt.next) {
			t.Errorf("%s: the next Read: %v; want %v", desc, err, tt.next)
		}
		_ = r.Close()
	}
}
