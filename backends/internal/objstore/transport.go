package objstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const defaultStallTimeout = 10 * time.Second

// A Transport fails a request on which no byte moves for a time, however long
// the whole request takes, and never unpacks a reply.
//
// Retries would multiply that time into minutes. So once the server has been
// silent for two timeouts, requests get a twentieth of one, until it answers or
// three more have passed.
type Transport struct {
	base    http.RoundTripper
	own     *http.Transport // nil if base is the caller's
	timeout time.Duration
	open    context.Context
	close   context.CancelFunc

	mu             sync.Mutex
	silentSince    time.Time // zero while the server answers
	impatientUntil time.Time
}

// NewTransport returns a Transport over base. Both arguments may be zero.
func NewTransport(base http.RoundTripper, stallTimeout time.Duration) *Transport {
	t := &Transport{base: base, timeout: stallTimeout}
	if t.timeout <= 0 {
		t.timeout = defaultStallTimeout
	}
	if base == nil {
		// HTTP/1.1 alone, so that each part has a connection of its own, and the
		// retry of a stalled request a new one.
		t.own = &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			DialContext:         (&net.Dialer{Timeout: t.timeout}).DialContext,
			TLSHandshakeTimeout: t.timeout,
			MaxIdleConnsPerHost: 1024,             // a batch commits hundreds of stores at once
			IdleConnTimeout:     15 * time.Second, // before the services drop them
			DisableCompression:  true,
			WriteBufferSize:     64 << 10,
		}
		t.base = t.own
	}
	t.open, t.close = context.WithCancel(context.Background())
	return t
}

// Close ends the requests in progress, and drops the Transport's own connections.
func (t *Transport) Close() {
	t.close()
	if t.own != nil {
		t.own.CloseIdleConnections()
	}
}

// CloseIdleConnections makes the next request use a new connection.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

func (t *Transport) patience() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().Before(t.impatientUntil) {
		return t.timeout / 20
	}
	return t.timeout
}

func (t *Transport) answered() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.silentSince, t.impatientUntil = time.Time{}, time.Time{}
}

func (t *Transport) stalled() {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch now := time.Now(); {
	case now.Before(t.impatientUntil):
	case t.silentSince.IsZero():
		t.silentSince = now.Add(-t.timeout)
	case now.Sub(t.silentSince) >= 2*t.timeout:
		t.silentSince, t.impatientUntil = time.Time{}, now.Add(3*t.timeout)
	}
}

var errStalled = errors.New("the server is silent")

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(req.Context())
	x := &exchange{transport: t, ctx: ctx, cancel: cancel}
	x.forget = context.AfterFunc(t.open, func() { cancel(net.ErrClosed) })
	x.timer = time.AfterFunc(t.patience(), func() {
		t.stalled()
		cancel(fmt.Errorf("%w: %s", errStalled, req.URL.Host))
	})

	sent := req.Clone(ctx)
	if sent.Header.Get("Accept-Encoding") == "" {
		sent.Header.Set("Accept-Encoding", "identity") // or a caller's transport would gunzip
	}
	if sent.Body != nil && sent.Body != http.NoBody {
		sent.Body = &requestBody{sent.Body, x}
	}
	resp, err := t.base.RoundTrip(sent)
	x.stopSending()
	if err != nil {
		err = x.cause(err)
		x.end()
		return nil, err
	}
	if resp.ContentLength == 0 || req.Method == http.MethodHead {
		t.answered()
	}
	resp.Body = &replyBody{resp.Body, x}
	return resp, nil
}

// An exchange is a request and its reply. Its timer runs only while we wait for
// the server, so a slow caller is no stall.
type exchange struct {
	transport *Transport
	ctx       context.Context
	cancel    context.CancelCauseFunc
	forget    func() bool
	timer     *time.Timer

	mu      sync.Mutex
	replied bool
}

func (x *exchange) stopSending() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.replied = true
	x.timer.Stop()
}

func (x *exchange) cause(err error) error {
	if cause := context.Cause(x.ctx); errors.Is(cause, errStalled) {
		return cause
	}
	return err
}

func (x *exchange) end() {
	x.forget()
	x.cancel(nil)
}

type requestBody struct {
	io.ReadCloser
	*exchange
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	if !b.replied {
		b.timer.Reset(b.transport.patience())
	}
	b.mu.Unlock()
	return b.ReadCloser.Read(p)
}

type replyBody struct {
	io.ReadCloser
	*exchange
}

func (b *replyBody) Read(p []byte) (int, error) {
	b.timer.Reset(b.transport.patience())
	n, err := b.ReadCloser.Read(p)
	b.timer.Stop()
	if n > 0 || errors.Is(err, io.EOF) {
		b.transport.answered()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.cause(err)
	}
	return n, err
}

func (b *replyBody) Close() error {
	defer b.end()
	return b.ReadCloser.Close()
}
