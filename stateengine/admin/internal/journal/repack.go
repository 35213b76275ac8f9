package journal

import (
	"context"

	"github.com/holdfast/holdfast/stateengine/internal/batchlog"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

// Repack returns a packed commit without some of its parts, and without any bytes that
// its index does not account for. Its digest stays, so the entries after it still follow it.
// size is that of the stored file: a part that is cut short goes too.
func Repack(ctx context.Context, fsys *vfs.FS, commit *batchlog.Commit, size int64, goes func(layout.StoreID, layout.Kind) bool) (File, error) {
	name := layout.CommitOf(commit.Pack.Version)
	head, err := batchlog.Reread(ctx, fsys, name, commit.Digest)
	if err != nil {
		return File{}, err
	}
	head, kept, err := pack.Without(head, func(slot pack.Slot, kind layout.Kind) bool {
		return goes(slot.Store, kind) || slot.Part(kind).End() > size
	})
	file := File{Name: name, Data: head}
	for _, part := range kept {
		file.Keeps = append(file.Keeps, Range{part.Offset, part.Size})
	}
	return file, stored.Blame(name, err)
}
