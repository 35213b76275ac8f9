package stateengine_test

import (
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// overtake has two processes commit versions 3 to 5, and returns the function
// that publishes their snapshots, of 4 and 5. These keep no SST alive.
func (f *fixture) overtake(two stateengine.Ref) (five stateengine.Ref, publish func()) {
	inMemory := f.clone()
	inMemory.opts.Engine, inMemory.opts.SnapshotEvery = stateengine.Engine{}, 1
	first, second := inMemory.start(), inMemory.start()
	five = second.commit(first.commit(first.commit(two, upTo(3)), upTo(4)), upTo(5))
	return five, func() {
		first.maintain()
		second.maintain()
	}
}

// A collector has found an expired zip's SSTs dead when that zip lands, for the
// first time or again. It exists, and yet proves nothing.
func TestAZipThatLandsAfterItExpiredLendsNothing(t *testing.T) {
	for _, again := range []bool{false, true} {
		f := onRocksDB(t)
		slow := f.start()
		two := slow.commit(slow.grow(nil, 1)[1], upTo(2))
		land := func() error { return slow.faults.Land(t.Context()) }
		if again {
			slow.faults.Add(faultfs.LandLate(faultfs.Create, "*.zip").Times(1))
			slow.maintain()
		} else {
			land = slow.maintainUntil(faultfs.Pause(faultfs.Create, "*.zip"))
		}
		five, publish := f.overtake(two)
		txn := slow.begin(five) // which catches up, and keeps the SSTs of version 2
		publish()

		collector := f.start()
		must(t, collector.Retain(stateengine.Retention{Head: five, Oldest: 5}))
		collect := collector.maintainUntil(faultfs.Pause(faultfs.Remove, "*.sst"))
		must(t, land())
		if !f.exists(fileOf(two, "zip")) {
			t.Fatal("the zip did not land")
		}
		six := slow.finish(txn)
		slow.maintain()
		must(t, collect())
		if !f.exists(fileOf(six, "zip")) {
			t.Fatal("version 6 has no snapshot")
		}
		f.check(six, upTo(5))
	}
}

// A zip comes, lends its SSTs and expires, all within another collector's pass.
func TestCollectorSparesTheSSTsOfAZipThatCameAndWent(t *testing.T) {
	f := onRocksDB(t)
	slow := f.start()
	two := slow.commit(slow.grow(nil, 1)[1], upTo(2))
	publishTwo := slow.maintainUntil(faultfs.Pause(faultfs.Create, "*.zip"))
	five, publishOthers := f.overtake(two)

	stalled := f.start()
	must(t, stalled.Retain(stateengine.Retention{Head: five, Oldest: 5}))
	listsAgain, secondListing := faultfs.Pause(faultfs.List, storeDir)
	listsPins, pinListing := faultfs.Pause(faultfs.List, "_holdfast/pins/*")
	stalled.faults.Add(listsAgain.Nth(2))
	collect := stalled.maintainUntil(listsPins, pinListing)
	must(t, publishTwo())
	pinListing.Release()
	must(t, secondListing.Wait(t.Context()))

	six := slow.commit(five, nil)
	publishSix := slow.maintainUntil(faultfs.Pause(faultfs.Create, "*/6_*.zip"))
	publishOthers()
	f.start().retain(five, 5)
	if f.exists(fileOf(two, "zip")) {
		t.Fatal("the first zip did not expire")
	}
	secondListing.Release()
	must(t, collect())
	must(t, publishSix())
	if slow.Metrics().SSTsReused == 0 {
		t.Fatal("nothing was lent")
	}
	f.check(six, upTo(5))
}

func TestLazyViewIsOvertakenThoughItsZipHasLandedAgain(t *testing.T) {
	f := onRocksDB(t)
	p := f.start()
	p.faults.Add(faultfs.LandLate(faultfs.Create, "*.zip").Times(1))
	two := p.grow(nil, 2)[2]
	five, publish := f.overtake(two)
	view, err := stateengine.OpenView(t.Context(), f.disk, five, &stateengine.ViewOptions{Lazy: true})
	must(t, err)
	defer view.Close()

	publish()
	f.start().retain(five, 5)
	must(t, p.faults.Land(t.Context()))
	if !f.exists(fileOf(two, "zip")) {
		t.Fatal("the zip did not land")
	}
	_, err = tryScan(&view.Rows)
	wantError(t, err, vfs.ErrChanged)
}
