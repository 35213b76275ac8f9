package stored

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/holdfast/holdfast/vfs"
)

// Lookups and downloads share one link, and a lookup's few blocks would queue behind
// megabytes. So a download in the background stops taking bytes while a lookup is under way.
//
// But lookups may never cease, and only the download makes them cheap. So downloads are
// held back at a stretch for no longer than they would take on a fast link, and beyond
// that for at most half of the time. With 400 MB to download:
//
//	lookups     ########################################
//	downloads   ....... 4 s .......# # # # # # # # # # #
const (
	fastLink    = 100e6 // bytes a second
	longestHold = 5 * time.Second
	// lookupGap is how long downloads stay held after a lookup, since the next mostly follows at once.
	lookupGap = 5 * time.Millisecond
	// backgroundChunk is what a download takes between two looks at the link.
	backgroundChunk = 64 << 10
)

// A link decides who goes first, among all users of one Files.
type link struct {
	mu      sync.Mutex
	lookups int       // under way
	quietAt time.Time // once there are none
	hurried int       // callers that wait for a download
	pending int64     // the bytes of the downloads that have not ended

	held    int           // transfers that are waiting
	changed chan struct{} // wakes them; nil if none has asked for it
	debt    time.Duration // the time for which transfers were held, less that for which they ran since
	debtAt  time.Time
}

// update changes the link, and has the held transfers look again.
func (l *link) update(change func()) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
	stillBusy := l.lookups > 0 && l.hurried == 0
	if l.changed != nil && !stillBusy {
		close(l.changed)
		l.changed = nil
	}
}

// Foreground holds the background transfers back, until done is called.
func (f Files) Foreground() (done func()) {
	l := f.link
	l.update(func() { l.lookups++ })
	return func() {
		l.update(func() {
			l.lookups--
			l.quietAt = time.Now().Add(lookupGap)
		})
	}
}

// Hurry says that a caller waits for a download, so that none is held back until done is called.
func (f Files) Hurry() (done func()) {
	l := f.link
	l.update(func() { l.hurried++ })
	return func() { l.update(func() { l.hurried-- }) }
}

// Downloading announces the download of a store that is read remotely meanwhile. Without
// one, nothing is held back.
func (f Files) Downloading(size int64) (done func()) {
	l := f.link
	l.update(func() { l.pending += size })
	return func() { l.update(func() { l.pending -= size }) }
}

// InBackground returns f, but that its Yield and its Copy give way to lookups.
func (f Files) InBackground() Files {
	// A disk has no link to wait for, and its downloads are over sooner than its lookups.
	f.background = f.link != nil && !f.Bare.Capabilities().Mounted
	return f
}

// Yield waits, in the background, until the link is free or has been left free for long enough.
func (f Files) Yield(ctx context.Context) error {
	for f.background && ctx.Err() == nil {
		wait, changed := f.link.hold()
		if wait <= 0 {
			return nil
		}
		timer := time.NewTimer(wait)
		select {
		case <-timer.C:
		case <-changed:
		case <-ctx.Done():
		}
		timer.Stop()
		f.link.release()
	}
	return ctx.Err()
}

// hold returns how long a transfer must wait. If that is above zero, call release after the wait.
func (l *link) hold() (wait time.Duration, changed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settleDebt()
	patience := time.Duration(min(float64(l.pending)/fastLink, longestHold.Seconds()) * float64(time.Second))
	wait = patience - l.debt
	if l.lookups == 0 {
		wait = min(wait, time.Until(l.quietAt))
	}
	if wait <= 0 || l.hurried > 0 {
		return 0, nil
	}
	l.held++
	if l.changed == nil {
		l.changed = make(chan struct{})
	}
	return wait, l.changed
}

func (l *link) release() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settleDebt()
	l.held--
}

func (l *link) settleDebt() {
	now := time.Now()
	if elapsed := now.Sub(l.debtAt); l.held > 0 {
		l.debt += elapsed
	} else {
		l.debt -= min(l.debt, elapsed)
	}
	l.debtAt = now
}

// Copy copies a file to w. In the background it yields before each chunk, and reads no
// further ahead, so that the storage stops sending.
func (f Files) Copy(ctx context.Context, w io.Writer, r *vfs.Reader) error {
	if !f.background {
		_, err := r.WriteTo(w)
		return err
	}
	chunk := make([]byte, backgroundChunk)
	for {
		if err := f.Yield(ctx); err != nil {
			return err
		}
		n, readErr := r.Read(chunk)
		if _, err := w.Write(chunk[:n]); err != nil {
			return err
		}
		if readErr == io.EOF { //nolint:errorlint // an error that merely wraps io.EOF is a failure
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}
