package scrub

import (
	"testing"
	"time"
)

func TestScrubWaitsLongerInADBOfManySSTs(t *testing.T) {
	for ssts, versions := range map[int64]int64{0: 100, 25: 100, 26: 104, 200: 800, 900: 3600, 100_000: 3600} {
		var db Totals
		db.ssts.Store(ssts)
		if got, want := db.scrubAfter(), (age{versions, time.Hour}); got != want {
			t.Errorf("with %d SSTs: %+v, want %+v", ssts, got, want)
		}
	}
}
