package scrub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/workdir"
	"github.com/holdfast/holdfast/stateengine/internal/storage/retain"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/vfs"
)

var errNoCopy = errors.New("this process has none")

// ReadBack checks a stored SST against its digest, and repairs it if need be.
// vfs.ErrCorrupt means that it stays damaged, and vfs.ErrChanged that it has expired.
func (s *Scrubber) ReadBack(ctx context.Context, sst snapshot.SST) error {
	damage := s.readStored(ctx, sst)
	if errors.Is(damage, vfs.ErrCorrupt) {
		damage = s.confirm(ctx, sst, damage)
	}
	if !errors.Is(damage, vfs.ErrCorrupt) {
		return damage
	}
	if err := s.env.Epoch().Check(ctx, s.env.Files.Bare); err != nil {
		return err
	}
	if news := s.markDamaged(sst); news {
		s.env.Logger.Warn("a stored SST is damaged", "store", s.dir, "damage", damage.Error())
		s.env.Counters.SSTsDamaged.Add(1)
		s.env.Counters.ChecksumFailures.Add(1)
	}
	local, err := s.openKept(sst)
	if err != nil {
		// The next snapshot does not reuse it, and so uploads what the open database has.
		if kept := s.markBeyondRepair(sst); kept {
			s.onLoss()
		}
		return fmt.Errorf("%w, and no local copy can replace it: %s", damage, err.Error())
	}
	defer local.Close()
	return s.replace(ctx, sst, local)
}

func (s *Scrubber) readStored(ctx context.Context, sst snapshot.SST) error {
	head := s.lineage.Now().Head() // the first bytes are no fresher than this
	var read byteCounter
	var repaired atomic.Bool
	_, err := sst.Fetch(ctx, s.env.Files.InBackground().NotingRepairs(&repaired), s.dir, &read)
	s.env.Counters.BytesScrubbed.Add(int64(read))
	if err != nil {
		return err
	}
	if repaired.Load() {
		// Parity is for when there is no local copy left to put it right.
		if local, err := s.openKept(sst); err == nil {
			_ = local.Close()
			return stored.Corruptf(sst.In(s.dir), "it reads only by its parity")
		}
	}
	s.markSound(sst, head)
	return nil
}

type byteCounter int64

func (n *byteCounter) Write(p []byte) (int, error) {
	*n += byteCounter(len(p))
	return len(p), nil
}

// confirm tells damage from a bad read, and from an SST that another process's
// retention has rightly deleted.
func (s *Scrubber) confirm(ctx context.Context, sst snapshot.SST, damage error) error {
	if err := s.readStored(ctx, sst); !errors.Is(err, vfs.ErrCorrupt) {
		return err
	}
	if _, err := s.env.Files.Bare.Stat(ctx, sst.In(s.dir)); err == nil {
		return damage
	} else if !errors.Is(err, vfs.ErrNotExist) {
		return err
	}
	if zip, named := s.zipNaming(sst); named {
		stillNeeded, err := retain.CanReuse(ctx, s.env.Files, s.dir, zip, layout.File{Version: math.MaxInt64})
		if err != nil {
			return err
		} else if stillNeeded {
			return damage
		}
		s.drop(zip)
	}
	return stored.Listed(sst.In(s.dir), vfs.ErrNotExist)
}

// openKept opens the local copy of an SST, having checked all of it.
func (s *Scrubber) openKept(sst snapshot.SST) (*os.File, error) {
	if _, named := s.zipNaming(sst); !named {
		return nil, errNoCopy
	}
	file, err := os.Open(filepath.Join(s.env.Slot.Kept(s.dir), sst.Stored))
	if err != nil {
		return nil, err
	}
	var digester stored.Digester
	_, err = io.Copy(&digester, file)
	if err == nil && digester.Digest() != sst.Digest {
		err = errors.New(file.Name() + " is damaged too")
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// replace puts the right bytes under the old name, which repairs every snapshot
// that shares the SST. If it stops halfway, loads read the spare, and the next
// writer finishes.
func (s *Scrubber) replace(ctx context.Context, sst snapshot.SST, local *os.File) error {
	name := sst.In(s.dir)
	if err := s.env.Files.Replace(ctx, name, io.NewSectionReader(opaqueReader{local}, 0, sst.Size)); err != nil {
		return err
	}
	s.env.Counters.BytesWritten.Add(2 * sst.Size) // the spare too
	if err := s.readStored(ctx, sst); errors.Is(err, vfs.ErrCorrupt) {
		return fmt.Errorf("%w: the new upload did not read back, and will be tried again: %s", vfs.ErrUnavailable, err.Error())
	} else if err != nil {
		return err
	}
	s.env.Logger.Warn("repaired a damaged SST: uploaded it again from the local copy", "store", s.dir, "file", name)
	s.env.Counters.SSTsRepaired.Add(1)
	return nil
}

// An opaqueReader keeps a local fault from passing for one of the storage.
type opaqueReader struct{ local io.ReaderAt }

func (r opaqueReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := r.local.ReadAt(p, offset)
	if errors.Is(err, io.EOF) {
		return n, io.EOF
	}
	return n, workdir.Opaque(err)
}
