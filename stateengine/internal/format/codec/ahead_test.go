package codec

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"testing"
	"testing/iotest"

	"github.com/holdfast/holdfast/internal/limit"
)

// readerAhead returns a Reader that has read some bytes itself, and leaves the rest to its goroutine.
func readerAhead(t *testing.T, stored io.Reader, first []byte) *Reader {
	t.Helper()
	z, err := NewReader(stored, limit.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(z, first); err != nil {
		t.Fatal(err)
	}
	z.ReadAhead()
	return z
}

func onTwoCores(t *testing.T) {
	before := runtime.GOMAXPROCS(2)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

func TestReadingAheadGivesTheSameBytesAndErrors(t *testing.T) {
	onTwoCores(t)
	plain, timeout := rows(3*portionsAhead*pieceSize+5), errors.New("timeout")
	for _, c := range all {
		stored := compress(t, c, plain, len(plain))
		half := stored[:len(stored)/2]
		for name, source := range map[string]func() io.Reader{
			"whole":  func() io.Reader { return bytes.NewReader(stored) },
			"cut":    func() io.Reader { return bytes.NewReader(half) },
			"failed": func() io.Reader { return io.MultiReader(bytes.NewReader(half), iotest.ErrReader(timeout)) },
		} {
			want, _, wantErr := decompress(source())
			first := make([]byte, 10)
			z := readerAhead(t, source(), first)
			if z.ahead == nil {
				t.Fatal("the Reader has no goroutine")
			}
			rest, err := io.ReadAll(z)
			sameError := (err == nil) == (wantErr == nil) && (err == nil || err.Error() == wantErr.Error())
			if !bytes.Equal(append(first, rest...), want) || !sameError {
				t.Errorf("%s, %s: %d bytes, %v; want %d, %v", c, name, len(first)+len(rest), err, len(want), wantErr)
			}
			_ = z.Close()
		}
	}
}

func TestNoMoreReadersAheadThanCores(t *testing.T) {
	onTwoCores(t)
	stored := compress(t, LZ4, noise(3*portionsAhead*pieceSize), 1<<20)
	for range 2 { // the second round needs the places that Close gave back
		var readers []*Reader
		for i := range 3 {
			readers = append(readers, readerAhead(t, bytes.NewReader(stored), nil))
			if isAhead := readers[i].ahead != nil; isAhead != (i < 2) {
				t.Errorf("reader %d reads ahead: %t", i, isAhead)
			}
		}
		for _, z := range readers {
			_ = z.Close()
			if _, err := z.Read(make([]byte, 1)); !errors.Is(err, errClosed) {
				t.Errorf("Read after Close = %v", err)
			}
		}
	}
}
