package stateengine_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

const largeRows = 30_000

func largeKey(i int) string { return fmt.Sprintf("large%06d", i) }

// A largeStore is at version 5, with snapshots at 2 and 4. They share one SST of 3 MB,
// which is worth serving from.
type largeStore struct {
	*fixture
	refs []stateengine.Ref
	head stateengine.Ref
	rows contents
	sst  string
	size int64 // of that SST
}

// withLargeStore runs a test on a fake clock, which stands still until all else is blocked.
func withLargeStore(t *testing.T, test func(t *testing.T, s *largeStore)) {
	withLargeStoreOf(t, func(*stateengine.Options) {}, test)
}

func withLargeStoreOf(t *testing.T, choose func(*stateengine.Options), test func(t *testing.T, s *largeStore)) {
	needRocksDB(t)
	synctest.Test(t, func(t *testing.T) {
		f := onRocksDB(t)
		choose(&f.opts)
		test(t, newLargeStore(f, 0))
	})
}

func newLargeStore(f *fixture, seed byte) *largeStore {
	s := &largeStore{fixture: f, rows: contents{}}
	random, value := rand.NewChaCha8([32]byte{seed}), make([]byte, 100)
	for i := range largeRows {
		_, _ = random.Read(value)
		s.rows[largeKey(i)] = string(value)
	}
	p := s.start()
	s.refs = p.grow([]stateengine.Ref{{}, p.commit(stateengine.Ref{}, with(s.rows, upTo(1)))}, 4)
	must(f.t, p.Close())
	s.head, s.rows = s.refs[5], with(s.rows, upTo(5))
	for _, name := range s.files(".sst") {
		if size := int64(len(s.read(name))); size > s.size {
			s.sst, s.size = name, size
		}
	}
	return s
}

func (s *largeStore) isDownload(c faultfs.Call) bool { return c.Range.Length == s.size }
func (s *largeStore) isLookup(c faultfs.Call) bool   { return !s.isDownload(c) }

// startHeld starts a process whose download of the large SST waits at a gate.
func (s *largeStore) startHeld() (*process, *faultfs.Gate) {
	p := s.start()
	hold, download := faultfs.Pause(faultfs.Read, s.sst)
	p.faults.Add(hold.When(s.isDownload))
	return p, download
}

func (s *largeStore) wantRow(txn *stateengine.Txn, i int) {
	s.t.Helper()
	value, found, err := txn.Get([]byte(largeKey(i)))
	if err != nil || !found || string(value) != s.rows[largeKey(i)] {
		s.t.Errorf("row %d = %x, %t, %v", i, value, found, err)
	}
}

// spreadKeys returns n keys, each in another part of the large SST.
func spreadKeys(n int) (keys [][]byte) {
	for i := range n {
		keys = append(keys, []byte(largeKey(i*largeRows/n)))
	}
	return keys
}

// A task is a call that may wait for the download.
type task chan error

func inBackground(call func() error) task {
	done := make(task, 1)
	go func() { done <- call() }()
	return done
}

// wantWaiting fails unless the call goes on for as long as no gate opens.
func (done task) wantWaiting(t *testing.T, what string) {
	t.Helper()
	time.Sleep(time.Minute / 2)
	if len(done) > 0 {
		t.Fatalf("%s did not wait for the download, and gave %v", what, <-done)
	}
}

func TestAStoreServesBeforeItsDownload(t *testing.T) {
	withLargeStoreOf(t, func(o *stateengine.Options) { o.TrackRows = true }, func(t *testing.T, s *largeStore) {
		p, download := s.startHeld()
		txn := p.begin(s.head)
		must(t, download.Wait(t.Context()))
		s.wantRow(txn, 12_345)
		keys := append(spreadKeys(5), []byte("large-absent"), []byte("key003"))
		found, err := txn.MultiGet(keys)
		must(t, err)
		for i, key := range keys {
			if want, present := s.rows[string(key)]; found[i].Found != present || string(found[i].Value) != want {
				t.Errorf("%s = %+v", key, found[i])
			}
		}
		must(t, txn.Put([]byte("new"), []byte("row")))
		must(t, txn.Delete([]byte(largeKey(7))))
		must(t, txn.Merge([]byte(largeKey(8)), []byte("more")))
		want := with(s.rows, contents{"new": "row", largeKey(8): s.rows[largeKey(8)] + ",more"})
		delete(want, largeKey(7))
		wantRows(t, &txn.Rows, want)
		if count, err := txn.Count(); err != nil || count != int64(len(want)) {
			t.Errorf("Count = %d, %v; want %d", count, err, len(want))
		}
		sixth := p.finish(txn)
		seventh := p.finish(p.begin(sixth))
		if m := p.Metrics(); m.RemoteLoads != 1 || m.Loads != 1 || m.BytesRead >= s.size {
			t.Errorf("before the download: %+v", m)
		}

		download.Release()
		must(t, p.Preload(t.Context(), seventh))
		p.maintain()
		if m := p.Metrics(); m.Loads != 1 || m.Snapshots != 1 || m.SSTsReused != 2 {
			t.Errorf("after the download: %+v", m)
		}
		p.faults.Add(faultfs.Fail(faultfs.Read, s.sst))
		wantRows(t, &p.begin(seventh).Rows, want)
		s.check(seventh, want)
	})
}

func TestOnlyALongDownloadIsLeftToTheBackground(t *testing.T) {
	t.Run("a small store", func(t *testing.T) {
		f := onRocksDB(t)
		refs := f.start().grow(nil, 4)
		p := f.start()
		p.begin(refs[4])
		if m := p.Metrics(); m.RemoteLoads != 0 || m.SSTsDownloaded != 2 {
			t.Errorf("%+v", m)
		}
	})
	t.Run("a store in the work folder", func(t *testing.T) {
		withLargeStoreOf(t, func(o *stateengine.Options) { o.WorkDir = t.TempDir() }, func(t *testing.T, s *largeStore) {
			p := s.start()
			s.wantRow(p.begin(s.head), 1)
			if m := p.Metrics(); m.RemoteLoads != 0 || m.SSTsDownloaded != 0 {
				t.Errorf("%+v", m)
			}
		})
	})
}

func TestPreloadWaitsForTheDownload(t *testing.T) {
	for _, begun := range []bool{false, true} {
		t.Run(fmt.Sprint("after Begin=", begun), func(t *testing.T) {
			withLargeStore(t, func(t *testing.T, s *largeStore) {
				p, download := s.startHeld()
				if begun {
					p.begin(s.head).Abort()
				}
				preload := inBackground(func() error { return p.Preload(t.Context(), s.head) })
				preload.wantWaiting(t, "Preload")
				download.Release()
				must(t, <-preload)
				if m := p.Metrics(); m.Loads != 1 || m.SSTsDownloaded != 2 {
					t.Errorf("%+v", m)
				}
			})
		})
	}
}

func TestRemoteLookupsRunSideBySide(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		p, _ := s.startHeld()
		txn := p.begin(s.head)
		s.wantRow(txn, 1) // which opens the table
		var begun atomic.Int64
		goOn := make(chan struct{})
		p.faults.Add(faultfs.Hook(faultfs.Read, s.sst, func(context.Context, faultfs.Call) error {
			begun.Add(1)
			<-goOn
			return nil
		}).When(s.isLookup))
		prefetch := inBackground(func() error { return txn.Prefetch(spreadKeys(8)) })
		synctest.Wait()
		atOnce := begun.Load()
		close(goOn)
		must(t, <-prefetch)
		if atOnce != 8 {
			t.Errorf("%d of 8 lookups ran at once", atOnce)
		}
	})
}

func TestMoreLookupsThanTheDownloadCostsWaitForIt(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		p, download := s.startHeld()
		p.faults.Add(faultfs.Fail(faultfs.Read, s.sst).When(s.isLookup))
		txn := p.begin(s.head)
		prefetch := inBackground(func() error { return txn.Prefetch(spreadKeys(1000)) })
		prefetch.wantWaiting(t, "a prefetch of 1,000 keys")
		download.Release()
		must(t, <-prefetch)
		s.wantRow(txn, 0)
	})
}

// holdALookup returns with a lookup on the link, and the download free to go.
func (s *largeStore) holdALookup() (_ *process, lookup task, _ *faultfs.Gate) {
	p, download := s.startHeld()
	txn := p.begin(s.head)
	must(s.t, download.Wait(s.t.Context()))
	hold, link := faultfs.Pause(faultfs.Read, s.sst)
	p.faults.Add(hold.When(s.isLookup))
	lookup = inBackground(func() error {
		s.wantRow(txn, 20_000)
		return nil
	})
	must(s.t, link.Wait(s.t.Context()))
	download.Release()
	synctest.Wait()
	return p, lookup, link
}

func TestTheDownloadYieldsToALookup(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		p, lookup, link := s.holdALookup()
		if read := p.Metrics().BytesRead; read >= s.size {
			t.Errorf("%d bytes were downloaded beside a lookup", read)
		}
		link.Release()
		<-lookup
		time.Sleep(10 * time.Millisecond) // for which the link is kept free for the next lookup
		if read := p.Metrics().BytesRead; read < s.size {
			t.Errorf("only %d bytes were downloaded after the lookup", read)
		}
	})
}

func TestALookupThatNeverEndsIsAnsweredByTheDownload(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		p, lookup, _ := s.holdALookup()
		<-lookup
		if m := p.Metrics(); m.SSTsDownloaded != 2 || s.log.contains("level=WARN") {
			t.Errorf("%+v, and the log has: %s", m, &s.log.text)
		}
	})
}

func TestAScanKeepsItsRowsAcrossTheSwitch(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		s.opts.Budget = budget(t, 4<<20)
		p, download := s.startHeld()
		txn := p.begin(s.head)
		var keys []string
		for row, err := range txn.Scan() {
			must(t, err)
			keys = append(keys, string(row.Key))
			if string(row.Value) != s.rows[string(row.Key)] {
				t.Fatalf("%s = %q", row.Key, row.Value)
			}
			if len(keys) != 100 {
				continue
			}
			download.Release()
			// These are more than the budget holds, and so reach RocksDB while the scan stands still.
			for i := range largeRows {
				must(t, txn.Put([]byte(largeKey(i)), make([]byte, 100)))
			}
			p.faults.Add(faultfs.Fail(faultfs.Read, s.sst))
		}
		if !slices.Equal(keys, slices.Sorted(maps.Keys(s.rows))) || p.Metrics().SSTsDownloaded != 2 {
			t.Errorf("the scan gave %d keys of %d, with %+v", len(keys), len(s.rows), p.Metrics())
		}
	})
}

func putAll(txn *stateengine.Txn, rows contents) error {
	for key, value := range rows {
		if err := txn.Put([]byte(key), []byte(value)); err != nil {
			return err
		}
	}
	return nil
}

func TestAFullBudgetWaitsForTheDownload(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		const total = 4 << 20
		s.opts.Budget = budget(t, total)
		p, download := s.startHeld()
		txn, more := p.begin(s.head), bulk("more", 50_000)

		// Another store fills the budget, and spills with no regard to this one.
		other := p.commit(stateengine.Empty(stateengine.StoreID{Partition: 1}, nil), more)
		s.check(other, more)

		writer := inBackground(func() error { return putAll(txn, more) })
		writer.wantWaiting(t, "a writer of more than the budget")
		if held := p.Metrics().BufferBytes; held > total/2 {
			t.Errorf("the buffers hold %d bytes, of a budget of %d", held, total)
		}
		download.Release()
		must(t, <-writer)
		s.check(p.finish(txn), with(s.rows, more))
	})
}

func TestAFullBudgetOutlivesAFailedDownload(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		s.opts.Budget = budget(t, 4<<20)
		p := s.start()
		p.faults.Add(faultfs.Fail(faultfs.Read, s.sst).When(s.isDownload).Times(1))
		txn := p.begin(s.head)
		wantError(t, putAll(txn, bulk("more", 50_000)), faultfs.ErrInjected)
		txn.Abort()
		wantRows(t, &p.begin(s.head).Rows, s.rows)
	})
}

func TestALoadThatWaitsForTheDownloadEndsWithItsContext(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		s.opts.SnapshotEvery = 10
		more := bulk("more", 50_000)
		sixth := s.start().commit(s.head, more)
		s.opts.Budget = budget(t, 4<<20)
		p, download := s.startHeld()
		ctx, cancel := context.WithCancel(t.Context())
		load := inBackground(func() error {
			_, err := p.Begin(ctx, sixth)
			return err
		})
		load.wantWaiting(t, "a replay of more than the budget")
		cancel()
		wantError(t, <-load, context.Canceled)
		download.Release()
		wantRows(t, &p.begin(sixth).Rows, with(s.rows, more))
	})
}

func TestALoadThatWaitsForAnotherStoresDownloadEndsWithItsContext(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		s.opts.SnapshotEvery = 10
		more := bulk("more", 50_000)
		other := s.start().commit(stateengine.Empty(stateengine.StoreID{Partition: 1}, nil), more)
		s.opts.Budget = budget(t, 4<<20)
		p, download := s.startHeld()
		txn := p.begin(s.head)
		writer := inBackground(func() error { return putAll(txn, more) })
		writer.wantWaiting(t, "a writer of more than the budget")

		ctx, cancel := context.WithCancel(t.Context())
		load := inBackground(func() error {
			_, err := p.Begin(ctx, other)
			return err
		})
		load.wantWaiting(t, "a replay into a full budget")
		cancel()
		wantError(t, <-load, context.Canceled)

		download.Release()
		must(t, <-writer)
		s.check(p.finish(txn), with(s.rows, more))
		wantRows(t, &p.begin(other).Rows, more)
	})
}

func TestASnapshotWaitsForTheDownload(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		p, download := s.startHeld()
		txn := p.begin(s.head)
		must(t, txn.Put([]byte("last"), []byte("6")))
		sixth := p.finish(txn)
		must(t, p.begin(sixth).Put([]byte("last"), []byte("never committed")))

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		wantError(t, p.Maintain(ctx), context.DeadlineExceeded)
		maintain := inBackground(func() error { return p.Maintain(t.Context()) })
		maintain.wantWaiting(t, "Maintain")
		download.Release()
		must(t, <-maintain)
		if !s.exists(fileOf(sixth, "zip")) {
			t.Fatal("version 6 has no snapshot")
		}
		s.check(sixth, with(s.rows, contents{"last": "6"}))
	})
}

func TestAnOverdueSnapshotMakesBeginWaitForTheDownload(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		head, paused := s.head, s.start()
		for range 4 {
			head = paused.commit(head, contents{"last": "later"})
		}
		p, download := s.startHeld()
		p.ResumeMaintenance()
		begin := inBackground(func() error {
			_, err := p.Begin(t.Context(), head)
			return err
		})
		time.Sleep(time.Minute) // which is all that Begin allows for the snapshot itself
		begin.wantWaiting(t, "Begin")
		download.Release()
		must(t, <-begin)
		if !s.exists(fileOf(head, "zip")) {
			t.Error("the overdue snapshot was not published")
		}
	})
}

func TestCloseGivesUpTheDownloadAndKeepsWhatItHas(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		s.opts.WorkDir = t.TempDir()
		p, _ := s.startHeld()
		sixth := p.finish(p.begin(s.head))
		time.Sleep(time.Second) // the small SST arrives
		must(t, p.Close())
		if s.log.contains("level=WARN") {
			t.Errorf("the log has: %s", &s.log.text)
		}

		p = s.start()
		wantRows(t, &p.begin(sixth).Rows, s.rows)
		time.Sleep(time.Second)
		if m := p.Metrics(); m.RemoteLoads != 1 || m.SSTsDownloaded != 1 {
			t.Errorf("the next process: %+v", m)
		}
	})
}

func TestTheScrubStartsAfterTheDownload(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		s.opts.SnapshotEvery = 10
		p, download := s.startHeld()
		p.ResumeMaintenance()
		p.finish(p.begin(s.head))
		download.Release()
		time.Sleep(time.Second)
		s.damage(s.sst, faultfs.Flip(s.size/2))
		time.Sleep(2 * time.Hour)
		if m := p.Metrics(); m.SSTsRepaired != 1 {
			t.Errorf("%+v", m)
		}
	})
}
