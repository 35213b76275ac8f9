package checkpoint_test

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func TestATrimRemovesThePinOfAStoreThatHasNoOtherFile(t *testing.T) {
	disk := mem.New(nil)
	w := open(t, disk, small()).run(2)
	pin := layout.File{Version: 1, ID: uuid.NewString(), Kind: layout.Pin}.In(layout.Pins("state/0/0"))
	must(t, disk.WriteFile(t.Context(), pin, nil))
	w.run(12)
	if left := files(t, disk, layout.AllPins); len(left) > 0 {
		t.Errorf("retention has left %q", left)
	}
}

// The first writer remembers commits that its successor's trim has removed.
func TestATrimThatIsOvertakenClaimsNoDamage(t *testing.T) {
	for _, lateCommits := range []bool{false, true} {
		t.Run(fmt.Sprint("other attempts land: ", lateCommits), func(t *testing.T) {
			const batches = 10
			disk, rival, ctx, opts := mem.New(nil), mem.New(nil), t.Context(), small()
			var logged strings.Builder
			opts.Logger = slog.New(slog.NewTextHandler(&logged, nil))
			zombie := open(t, disk, opts)
			for range batches { // and no maintenance
				must(t, zombie.prepared().Commit(ctx))
			}
			// It has looked for the oldest commit, and stalls before it reads a snapshot back.
			stall, gate := faultfs.Pause(faultfs.List, "state")
			zombie.faults.Add(stall)
			done := make(chan error, 1)
			go func() { done <- zombie.DB().Maintain(ctx) }()
			must(t, gate.Wait(ctx))

			open(t, disk, small()).run(2 * batches)
			if lateCommits {
				open(t, rival, keepingAll()).run(batches)
				for _, name := range files(t, rival, "commits") {
					data, err := rival.ReadFile(ctx, name)
					must(t, errors.Join(err, disk.WriteFile(ctx, name, data)))
				}
			}
			gate.Release()
			if err := <-done; errors.Is(err, vfs.ErrCorrupt) || strings.Contains(logged.String(), "damage") {
				t.Errorf("Maintain = %v, and it logged:\n%s", err, &logged)
			}
		})
	}
}
