package distant

import (
	"io"
	"sync"
	"time"
)

// packet is the most that one transfer sends before the others have their turn.
const packet = 64 << 10

// A wire carries the bytes of all requests, in both directions, in the order in which they come.
// It has no buffers: a stream that is not being read takes nothing.
type wire struct {
	mu     sync.Mutex
	rate   float64 // bytes a second, or 0 for no limit
	freeAt time.Time
}

// SetRate sets the bytes a second that all requests share from now on. 0 is no limit.
func (l *Link) SetRate(bytesPerSecond float64) {
	l.wire.mu.Lock()
	defer l.wire.mu.Unlock()
	l.wire.rate = bytesPerSecond
}

// carry returns once so many bytes have crossed.
func (w *wire) carry(bytes int) {
	for ; bytes > 0; bytes -= packet {
		time.Sleep(w.reserve(min(bytes, packet)))
	}
}

func (w *wire) reserve(bytes int) (wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.rate == 0 {
		return 0
	}
	now := time.Now()
	wait = max(w.freeAt.Sub(now), 0) + time.Duration(float64(bytes)/w.rate*float64(time.Second))
	w.freeAt = now.Add(wait)
	return wait
}

type carriedBody struct {
	io.ReadCloser
	wire *wire
}

func (b carriedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.wire.carry(n)
	return n, err
}

func (u upload) Write(p []byte) (int, error) {
	u.storage.wire.carry(len(p))
	return u.Upload.Write(p)
}
