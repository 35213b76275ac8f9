package stateengine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// rotTheMiddle damages the block of the large SST that has the row it returns.
func (s *largeStore) rotTheMiddle() (row int) {
	s.damage(s.sst, faultfs.Flip(s.size/2))
	const checkedBlock = 64 << 10
	return int((s.size/2/checkedBlock*checkedBlock + checkedBlock/2) * largeRows / s.size)
}

// wantRepair begins on a version, and requires that to repair it, for other processes too.
func (s *largeStore) wantRepair(p *process, ref stateengine.Ref) {
	s.t.Helper()
	txn := p.begin(ref)
	wantRows(s.t, &txn.Rows, s.rows)
	txn.Abort()
	if m := p.Metrics(); m.Repairs != 1 || !s.log.contains("repaired a damaged snapshot") {
		s.t.Fatalf("%+v, and the log has: %s", m, &s.log.text)
	}
	p.maintain()
	s.check(ref, s.rows)
}

func TestABadBlockFailsARemoteReadAndStartsTheRepair(t *testing.T) {
	reads := map[string]func(txn *stateengine.Txn, key []byte) error{
		"Get": func(txn *stateengine.Txn, key []byte) error {
			_, _, err := txn.Get(key)
			return err
		},
		"Prefetch": func(txn *stateengine.Txn, key []byte) error { return txn.Prefetch(append(spreadKeys(3), key)) },
		"Scan": func(txn *stateengine.Txn, _ []byte) error {
			_, err := tryScan(&txn.Rows)
			return err
		},
	}
	for name, read := range reads {
		t.Run(name, func(t *testing.T) {
			withLargeStore(t, func(t *testing.T, s *largeStore) {
				bad := s.rotTheMiddle()
				p := s.start()
				hold, download := faultfs.Pause(faultfs.Read, s.sst)
				p.faults.Add(hold.When(s.isDownload))
				txn := p.begin(s.head)
				s.wantRow(txn, 0)
				err := read(txn, []byte(largeKey(bad)))
				wantError(t, err, vfs.ErrCorrupt, s.sst)
				wantError(t, err, vfs.ErrUnavailable, "begin again")
				_, err = txn.Commit(t.Context())
				wantError(t, err, vfs.ErrCorrupt)
				download.Release()
				s.wantRepair(p, s.head)
			})
		})
	}
}

func TestAProgramThatExitsAtABadBlockRepairsAtItsNextStart(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		bad := s.rotTheMiddle()
		s.opts.WorkDir = t.TempDir()
		p, _ := s.startHeld()
		_, _, err := p.begin(s.head).Get([]byte(largeKey(bad)))
		wantError(t, err, vfs.ErrCorrupt)
		must(t, p.Close())
		s.wantRepair(s.start(), s.head)
	})
}

func TestDamageBeyondRepairIsNoPassingFault(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		bad := s.rotTheMiddle()
		s.opts.DisableRepair = true
		p := s.start()
		txn := p.begin(s.head)
		_, _, err := txn.Get([]byte(largeKey(bad)))
		wantError(t, err, vfs.ErrCorrupt)
		txn.Abort()
		for range 2 {
			_, err = p.Begin(t.Context(), s.head)
			wantError(t, err, vfs.ErrCorrupt, s.sst)
			if errors.Is(err, vfs.ErrUnavailable) {
				t.Errorf("a program would try again for ever: %v", err)
			}
		}
	})
}

func TestCommitsBeforeTheDownloadLoseNothingThatDamageHadLeft(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		sound := s.read(s.sst)
		s.rotTheMiddle()
		s.opts.DisableRepair = true
		p, download := s.startHeld()
		txn, more := p.begin(s.head), bulk("more", 10)
		must(t, putAll(txn, more))
		early := p.finish(txn)
		must(t, p.Retain(stateengine.Retention{Head: early, Oldest: early.Version}))
		download.Release()
		time.Sleep(time.Hour)
		_, err := p.Begin(t.Context(), early)
		wantError(t, err, vfs.ErrCorrupt, s.sst)
		must(t, p.Close())

		s.damage(s.sst, func([]byte) []byte { return sound }) // as from a backup
		s.check(early, with(s.rows, more))
	})
}

func TestParityMendsARemoteRead(t *testing.T) {
	withLargeStoreOf(t, func(o *stateengine.Options) { o.Parity = 10 }, func(t *testing.T, s *largeStore) {
		bad := s.rotTheMiddle()
		p, download := s.startHeld()
		txn := p.begin(s.head)
		s.wantRow(txn, bad)
		txn.Abort()
		download.Release()
		must(t, p.Preload(t.Context(), s.head))
		if m := p.Metrics(); m.Loads != 1 || m.RemoteLoads != 1 || !s.log.contains("mended from its parity") {
			t.Errorf("%+v, and the log has: %s", m, &s.log.text)
		}
	})
}

func TestDamageThatTheDownloadMeetsStartsTheRepair(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		s.rotTheMiddle()
		p := s.start()
		txn := p.begin(s.head)
		time.Sleep(time.Second)
		if m := p.Metrics(); m.ChecksumFailures != 1 || !s.log.contains("met damage") || !s.log.contains(s.sst) {
			t.Fatalf("%+v, and the log has: %s", m, &s.log.text)
		}
		s.wantRow(txn, 0) // the transaction needs no bad block, and so goes on
		s.wantRepair(p, p.finish(txn))
	})
}

func TestPreloadRepairsWhatTheDownloadMeets(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		s.rotTheMiddle()
		p, download := s.startHeld()
		p.begin(s.head).Abort()
		preload := inBackground(func() error { return p.Preload(t.Context(), s.head) })
		preload.wantWaiting(t, "Preload")
		download.Release()
		must(t, <-preload)
		if m := p.Metrics(); m.Repairs != 1 {
			t.Errorf("%+v", m)
		}
	})
}

func TestABadBlockThatTheReplayMeetsIsRepairedInTheLoad(t *testing.T) {
	withLargeStoreOf(t, func(o *stateengine.Options) { o.TrackRows = true }, func(t *testing.T, s *largeStore) {
		s.opts.SnapshotEvery = 10
		p := s.start()
		must(t, p.Preload(t.Context(), s.head))
		key := largeKey(s.rotTheMiddle())
		s.rows[key] = "changed" // to count the rows, a load asks whether it was there before
		sixth := p.commit(s.head, contents{key: "changed"})
		p = s.start()
		s.wantRepair(p, sixth)
		if m := p.Metrics(); m.RemoteLoads != 1 {
			t.Errorf("%+v", m)
		}
	})
}

func TestAMissingSSTOfARetainedSnapshotIsDamage(t *testing.T) {
	withLargeStore(t, func(t *testing.T, s *largeStore) {
		must(t, s.disk.Remove(t.Context(), s.sst))
		p := s.start()
		txn := p.begin(s.head)
		_, _, err := txn.Get([]byte(largeKey(0)))
		wantError(t, err, vfs.ErrCorrupt, s.sst)
		txn.Abort()
		s.wantRepair(p, s.head)
	})
}

// Only the download can check an SST's digest. A lookup goes by the id that the MANIFEST has for it.
func TestARemoteReadRefusesTheSSTOfAFork(t *testing.T) {
	fork := func(seed byte) *largeStore {
		f := onRocksDB(t)
		f.disk = mem.New(&mem.Options{NoStamps: true}) // which would say whose the file is
		return newLargeStore(f, seed)
	}
	ours, theirs := fork(1), fork(2)
	for _, suffix := range []string{"", ".crc"} {
		ours.damage(ours.sst+suffix, faultfs.Replace(theirs.read(theirs.sst+suffix)))
	}
	p, _ := ours.startHeld()
	_, _, err := p.begin(ours.head).Get([]byte(largeKey(0)))
	wantError(t, err, vfs.ErrCorrupt, ours.sst, "it is another table")
}

// expire has another process move the store on, until retention has deleted the large SST.
func (s *largeStore) expire() (head stateengine.Ref) {
	// The memory engine's snapshots name no SST.
	elsewhere := s.clone()
	elsewhere.opts.Engine = stateengine.Engine{}
	p := elsewhere.start()
	head = p.grow(s.refs, 6)[11]
	must(s.t, p.Retain(stateengine.Retention{Head: head, Oldest: head.Version}))
	p.maintain()
	if s.exists(s.sst) {
		s.t.Fatal("retention has left the SST")
	}
	s.rows = with(s.rows, upTo(11))
	return head
}

func TestRetentionUnderARemoteStoreIsNoDamage(t *testing.T) {
	for _, first := range []string{"a lookup in an open SST", "a lookup that opens the SST", "the download"} {
		t.Run(first, func(t *testing.T) {
			withLargeStore(t, func(t *testing.T, s *largeStore) {
				p := s.start()
				hold, download := faultfs.Pause(faultfs.Open, s.sst)
				p.faults.Add(hold.Times(1))
				txn := p.begin(s.head)
				must(t, download.Wait(t.Context()))
				if first == "a lookup in an open SST" {
					s.wantRow(txn, 0)
					// As an object store does. A disk would go on reading the file that is open.
					p.faults.Add(faultfs.Fail(faultfs.Read, s.sst).With(vfs.ErrNotExist))
				}
				head := s.expire()
				if first == "the download" {
					download.Release()
					time.Sleep(time.Second)
					if !s.log.contains("could not read a store") {
						t.Fatalf("the download did not fail as it should; the log has: %s", &s.log.text)
					}
				}
				_, _, err := txn.Get([]byte(largeKey(20_000)))
				wantError(t, err, vfs.ErrChanged)
				txn.Abort()
				wantRows(t, &p.begin(head).Rows, s.rows)
				m := p.Metrics()
				if errors.Is(err, vfs.ErrCorrupt) || m.ChecksumFailures+m.Repairs > 0 || s.log.contains("damage") {
					t.Errorf("%v, with %+v, and the log has: %s", err, m, &s.log.text)
				}
			})
		})
	}
}
