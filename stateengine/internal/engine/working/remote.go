package working

import (
	"cmp"
	"context"
	"slices"
)

// IsLocal reports whether the copy's rows are all on this machine. If not, a read may
// hold the copy's locks over a request, and a flush would wait for the download.
func (c *Copy) IsLocal() bool { return c.remote == nil || c.remote.IsLocal() }

// AwaitLocal returns once IsLocal, or with the reason why that will never be.
func (c *Copy) AwaitLocal(ctx context.Context) error {
	if c.remote == nil {
		return nil
	}
	return c.remote.Await(ctx)
}

// AwaitDownloadEnd is AwaitLocal for work that is in no hurry, and so lets lookups go first.
// The download ends, one way or another, when the copy or its DB closes.
func (c *Copy) AwaitDownloadEnd() {
	if c.remote != nil {
		<-c.remote.Ended()
	}
}

// BindReads has the end of ctx stop a copy that is not local, until unbind is called. It is
// for a load, whose reads and flushes take no context.
func (c *Copy) BindReads(ctx context.Context) (unbind func() bool) {
	if c.IsLocal() {
		return func() bool { return true }
	}
	return context.AfterFunc(ctx, func() { c.remote.Stop(ctx.Err()) })
}

// readsRemotely reports whether the budget must leave the copy alone. It could free none of
// its memory, and would wait for its requests with every other writer behind it.
func (c *Copy) readsRemotely() bool { return !c.IsLocal() && !c.remote.Stopped() }

// awaitDownloads holds a writer back while the copies that cannot be flushed have over half
// of the budget. Below that, the others have room enough to work in.
func (b *Budget) awaitDownloads(ctx context.Context) {
	for b.exceeded() {
		remote := slices.DeleteFunc(b.allCopies(), func(c *Copy) bool { return !c.readsRemotely() })
		var held int64
		for _, c := range remote {
			held += c.Table.Bytes()
		}
		if held <= b.meter.Allowed.Load()/2 {
			return
		}
		largest := slices.MaxFunc(remote, func(x, y *Copy) int { return cmp.Compare(x.Table.Bytes(), y.Table.Bytes()) })
		if err := largest.AwaitLocal(ctx); ctx.Err() != nil {
			return
		} else if err != nil {
			largest.remote.Stop(err) // its flush now fails, and so it gives up all its memory
		}
	}
}
