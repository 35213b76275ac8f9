package integrity

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/holdfast/holdfast/internal/limit"
	"github.com/holdfast/holdfast/vfs"
)

// A seal is a sidecar on its way to the storage.
type seal struct {
	bare   *vfs.FS
	name   string // of the data
	record *sidecar
	text   []byte
	staged vfs.Upload // written, and not yet committed; may be nil
}

// newSeal refuses a sidecar that a reader of the same storage would.
func newSeal(bare *vfs.FS, name string, record *sidecar) (*seal, error) {
	s := &seal{bare: bare, name: name, record: record, text: record.encode(time.Now())}
	if err := limit.Of(bare).Sidecar.Check(int64(len(s.text))); err != nil {
		return nil, fmt.Errorf("its sidecar would be %w", err)
	}
	return s, nil
}

// stage writes the sidecar where nobody can see it, with its whole stamp, so
// that a disk can sync it beside the data. If that fails, publish starts afresh.
func (s *seal) stage(ctx context.Context) {
	size := int64(len(s.text))
	staged, err := s.bare.Backend().Create(ctx, vfs.CreateRequest{
		Name:         sidecarName(s.name),
		WriteOptions: vfs.WriteOptions{SizeHint: size},
		Stamp:        &vfs.Stamp{WriteID: rand.Text(), HasChecksum: true, Size: size, CRC32C: crc32.Checksum(s.text, castagnoli)},
	})
	if err != nil {
		return
	}
	s.staged = staged
	if n, err := staged.Write(s.text); err != nil || n < len(s.text) {
		s.unstage()
	}
}

func (s *seal) unstage() {
	if s.staged != nil {
		_ = s.staged.Close() // what it leaves is for Sweep
		s.staged = nil
	}
}

// follow takes the size and sum of the committed data. They are new only if a
// layer beneath held bytes back until the commit.
func (s *seal) follow(stamp *vfs.Stamp) {
	if s.record.size != stamp.Size || s.record.crc != stamp.CRC32C {
		s.unstage()
		s.record.size, s.record.crc = stamp.Size, stamp.CRC32C
		s.text = s.record.encode(time.Now())
	}
}

func (s *seal) create(ctx context.Context) error {
	if s.staged == nil {
		return s.bare.WriteFile(ctx, sidecarName(s.name), s.text)
	}
	defer s.unstage()
	if err := s.staged.Commit(ctx); err != nil {
		return named(string(vfs.OpCreate), sidecarName(s.name), err)
	}
	return nil
}

// publish writes the sidecar, in place of any other.
func (s *seal) publish(ctx context.Context) error {
	for range looks {
		err := s.create(ctx)
		if !errors.Is(err, vfs.ErrExist) {
			return err
		}
		if replace, err := shouldReplace(ctx, s.bare, s.name, s.record); !replace {
			return err
		}
		if err := removeFitting(ctx, s.bare, sidecarName(s.name), hadoopName(sidecarName(s.name))); err != nil {
			return err
		}
	}
	return errors.New("something else keeps taking the sidecar's name")
}

// shouldReplace decides about a sidecar that is in the way of record.
func shouldReplace(ctx context.Context, bare *vfs.FS, name string, record *sidecar) (bool, error) {
	found := &evidence{name: name}
	if err := found.fetchSidecar(ctx, bare); errors.Is(err, vfs.ErrChanged) {
		return true, nil
	} else if err != nil {
		return false, err
	}
	if found.sidecar != nil && found.sidecar.writeID == record.writeID && (&measurement{sidecar: *record}).fault(found.sidecar) == "" {
		return false, nil // someone sealed the file for us
	}
	if plain, shared := undotted(name); shared && isHadoop(found.sidecarFile.text) {
		if needed, err := exists(ctx, bare, plain); err != nil {
			return false, err
		} else if needed {
			return false, fmt.Errorf("%s is Hadoop's checksum of %s", sidecarName(name), plain)
		}
	}
	// A writer that stalled may find the sidecar of a later file of this name.
	info, err := bare.Stat(ctx, name)
	switch {
	case errors.Is(err, vfs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case info.Stamp.WriteID != "":
		return info.Stamp.WriteID == record.writeID, nil
	}
	return holds(ctx, bare, name, record)
}

// holds reports whether a file's bytes are those recorded.
func holds(ctx context.Context, bare *vfs.FS, name string, record *sidecar) (bool, error) {
	object, err := bare.Backend().Open(ctx, vfs.OpenRequest{Name: name, First: vfs.Range{Length: -1}})
	if err != nil {
		return false, err
	}
	defer object.Close()
	m, err := (&evidence{object: object, info: object.Info()}).measure(ctx, nil)
	return err == nil && m.fault(record) == "", err
}
