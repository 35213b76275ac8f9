package stored

import (
	"fmt"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
)

func TestListingsAndRemovalsCountByTheThousand(t *testing.T) {
	for _, c := range []struct{ files, lists, deletes int64 }{{0, 1, 0}, {1000, 1, 1}, {1001, 2, 2}} {
		var requests Requests
		fsys := requests.Counting(mem.New(nil))
		for i := range c.files {
			if err := fsys.WriteFile(t.Context(), fmt.Sprint(i), nil); err != nil {
				t.Fatal(err)
			}
		}
		var names []string
		for info, err := range fsys.List(t.Context(), ".", nil) {
			if err != nil {
				t.Fatal(err)
			}
			names = append(names, info.Name)
		}
		if err := fsys.Remove(t.Context(), names...); err != nil {
			t.Fatal(err)
		}
		if lists, deletes := requests.Lists.Load(), requests.Deletes.Load(); lists != c.lists || deletes != c.deletes {
			t.Errorf("%d files took %d listings and %d removals, want %d and %d", c.files, lists, deletes, c.lists, c.deletes)
		}
	}
}

// A checkpoint knows by this that its DB is on its own storage, and spares the requests that would prove it.
func TestProtectLikeSeesThroughTheCount(t *testing.T) {
	var requests Requests
	disk := mem.New(nil)
	model := Protect(requests.Counting(disk), 0, nil)
	if ProtectLike(disk, model) != model {
		t.Error("the model's own storage gave another FS")
	}
	if ProtectLike(mem.New(nil), model) == model {
		t.Error("other storage gave the model")
	}
}
