package repair_test

import (
	"errors"
	"testing"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	dt "github.com/holdfast/holdfast/stateengine/admin/internal/damagetest"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// Epoch 1 is a writer's, 2 a rewind's, and 4 cancels that. With 4 unreadable,
// the rewind seems to stand, and would void two acknowledged batches.
func TestADamagedEpochCostsNoBatch(t *testing.T) {
	dt.EachLayout(t, func(t *testing.T, setup dt.Setup) {
		type harm = func(disk *vfs.FS, name string) error
		lengthen := func(disk *vfs.FS, name string) error {
			return faultfs.Damage(t.Context(), disk, name, faultfs.Lengthen(1))
		}
		empty := func(disk *vfs.FS, name string) error { return faultfs.Damage(t.Context(), disk, name, faultfs.Empty()) }
		remove := func(disk *vfs.FS, name string) error { return disk.Remove(t.Context(), name) }
		for _, tt := range []struct {
			epoch string
			harm  harm
		}{{"1", lengthen}, {"2", lengthen}, {"4", lengthen}, {"2", empty}, {"4", empty}, {"2", remove}, {"4", remove}} {
			disk := setup.Own(t, 4).Mount(t)
			want := dt.State(t, disk, 4)
			repair(t, disk, rewindTo(2))
			undo(t, disk)
			name := "_holdfast/epochs/" + tt.epoch
			dt.Must(t, tt.harm(disk, name))
			if report := dt.Verify(t, disk); !dt.Has(report, "error * "+name) {
				t.Errorf("%s is not blamed: %s", name, dt.Spell(report))
			}

			repair(t, disk, admin.RepairOptions{Apply: true})
			if dt.WantSound(t, disk, 4); dt.State(t, disk, 4) != want {
				t.Errorf("with %s damaged, the repair changed the state", name)
			}
			setup.Start(t, disk).RunTo(t, 5)
			dt.WantSound(t, disk, 5)
		}
	})
}

func TestARepeatedUndoOfOneChangeLeavesTheChangeBefore(t *testing.T) {
	disk := dt.Own(t, stateengine.Engine{}, 4).Mount(t)
	first, second := repair(t, disk, rewindTo(3)).Change, repair(t, disk, rewindTo(2)).Change
	undoOnly := func(change *admin.Change) error {
		_, err := admin.Undo(t.Context(), disk, &admin.UndoOptions{Apply: true, Change: change.Number})
		return err
	}
	if err := undoOnly(first); !errors.Is(err, admin.ErrRefused) {
		t.Errorf("undoing the older change first: %v", err)
	}
	dt.Must(t, undoOnly(second))
	if err := undoOnly(second); !errors.Is(err, admin.ErrRefused) {
		t.Errorf("undoing a change twice: %v", err)
	}
	dt.WantSound(t, disk, 3)
}
