package integrity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/holdfast/holdfast/vfs"
)

func (l *layer) Create(ctx context.Context, req vfs.CreateRequest) (vfs.Upload, error) {
	if !l.noSidecar {
		if err := checkSealable(ctx, l.bare, req.Name); err != nil {
			return nil, err
		}
	}
	if !req.KeepStamp {
		*req.Stamp = vfs.Stamp{WriteID: req.Stamp.WriteID} // so that it follows the bytes
	}
	// With one folder sync for both, a power cut can keep the sidecar and lose the
	// data. A stamp shows that such a sidecar is not the next file's.
	capabilities := l.bare.Capabilities()
	req.Followed = capabilities.Mounted && capabilities.Stamps && !l.noSidecar
	inner, err := l.Backend.Create(ctx, req)
	if err != nil {
		return nil, err
	}
	return &upload{Upload: inner, layer: l, name: req.Name, stamp: req.Stamp, blocks: newBlockHasher(maxBlocks), paired: req.Followed}, nil
}

// checkSealable refuses a name that cannot have a sidecar.
func checkSealable(ctx context.Context, bare *vfs.FS, name string) error {
	switch {
	case IsSidecar(name):
		return fmt.Errorf("%w: names that end in %s are kept for checksums", vfs.ErrInvalid, suffix)
	case !fits(sidecarName(name)):
		return fmt.Errorf("%w: the name has %d bytes, and over %d leave no room for its sidecar's",
			vfs.ErrInvalid, len(path.Base(name)), vfs.MaxElementLength-len(suffix))
	case len(name) > longName:
		if _, err := bare.Stat(ctx, sidecarName(name)); err != nil && !errors.Is(err, vfs.ErrNotExist) {
			return fmt.Errorf("its sidecar: %w", err)
		}
	}
	return nil
}

type upload struct {
	vfs.Upload
	layer  *layer
	name   string
	stamp  *vfs.Stamp
	blocks *blockHasher
	paired bool // the data and the sidecar share their syncs
	closed bool
}

func (u *upload) Write(p []byte) (int, error) {
	n, err := u.Upload.Write(p)
	_, _ = u.blocks.Write(p[:n])
	return n, err
}

// Commit publishes the data first. That is the commit point and a loser stops
// there, so it never touches the winner's sidecar.
func (u *upload) Commit(ctx context.Context) (err error) {
	bare := u.layer.bare
	var seal *seal
	if !u.layer.noSidecar {
		record := &sidecar{size: u.stamp.Size, crc: u.stamp.CRC32C, writeID: u.stamp.WriteID, blocks: u.blocks.finish()}
		if seal, err = newSeal(bare, u.name, record); err != nil {
			return err
		}
	}
	if !bare.Capabilities().Stamps || seal == nil {
		if err := u.clearOrphans(ctx); err != nil {
			return err
		}
	}
	if !u.paired {
		return u.publish(ctx, seal)
	}
	seal.stage(ctx)
	defer seal.unstage()
	if err = u.publish(ctx, seal); err != nil && !errors.Is(err, ErrUnsealed) {
		return err
	}
	// Only now is the data's name sure to be durable.
	if closeErr := u.Close(); errors.Is(closeErr, vfs.ErrUnknownOutcome) {
		return closeErr
	} else if closeErr != nil {
		return fmt.Errorf("%w: %s", vfs.ErrUnknownOutcome, closeErr.Error())
	}
	// The sidecar's failed sync may be the data's too, whatever a layer made of Close.
	if unsealed, ok := errors.AsType[*unsealedError](err); ok && errors.Is(unsealed.cause, vfs.ErrUnknownOutcome) {
		return unsealed.cause
	}
	return err
}

// publish commits the data, and then its seal unless that is nil.
func (u *upload) publish(ctx context.Context, seal *seal) error {
	bare, old := u.layer.bare, &evidence{name: u.name}
	var lookErr error
	err := overlap(ctx, bare, func() error { return u.Upload.Commit(ctx) }, func(ctx context.Context) {
		lookErr = old.fetchHadoop(ctx, bare)
	})
	if err != nil {
		return err
	}
	if old.hadoop != nil || old.hadoopErr != nil {
		// It is an earlier file's, and Spark would hold this one to it.
		lookErr = removeFitting(ctx, bare, hadoopName(u.name), hadoopName(sidecarName(u.name)))
	}
	if seal != nil {
		seal.follow(u.stamp)
		err = seal.publish(ctx)
	}
	if err = cmp.Or(err, lookErr); err != nil {
		return &unsealedError{err}
	}
	return nil
}

func (u *upload) Close() error {
	if u.closed {
		return nil
	}
	u.closed = true
	return u.Upload.Close()
}

// clearOrphans removes sums whose file is gone. With no stamp to show that they
// are stale, or no sidecar to replace them, they would condemn the new file.
func (u *upload) clearOrphans(ctx context.Context) error {
	old := &evidence{name: u.name}
	if err := cmp.Or(old.fetchSidecar(ctx, u.layer.bare), old.fetchHadoop(ctx, u.layer.bare)); err != nil {
		return err
	}
	var orphans []string
	if old.sidecar != nil || old.sidecarErr != nil {
		orphans = append(orphans, sidecarName(u.name))
	}
	if old.hadoop != nil {
		orphans = append(orphans, hadoopName(u.name))
	}
	if len(orphans) == 0 {
		return nil
	}
	if taken, err := exists(ctx, u.layer.bare, u.name); taken || err != nil {
		return err
	}
	return removeFitting(ctx, u.layer.bare, append(orphans, hadoopName(sidecarName(u.name)))...)
}

func exists(ctx context.Context, bare *vfs.FS, name string) (bool, error) {
	if !fits(name) {
		return false, nil
	}
	_, err := bare.Stat(ctx, name)
	if errors.Is(err, vfs.ErrNotExist) || len(name) > longName && errors.Is(err, vfs.ErrInvalid) {
		return false, nil
	}
	return err == nil, err
}

// An unsealedError hides the causes that are true of the sidecar, and would be
// taken as true of the file.
type unsealedError struct{ cause error }

func (e *unsealedError) Error() string { return ErrUnsealed.Error() + ": " + e.cause.Error() }

func (e *unsealedError) Is(target error) bool {
	switch target {
	case ErrUnsealed:
		return true
	case vfs.ErrExist, vfs.ErrNotExist, vfs.ErrUnknownOutcome:
		return false
	}
	return errors.Is(e.cause, target)
}
