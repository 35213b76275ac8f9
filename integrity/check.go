package integrity

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/holdfast/holdfast/vfs"
)

// A State is the verdict on a file's bytes.
type State string

// The states. Only a walk of a tree meets the last two.
const (
	OK         State = "ok"         // a checksum vouches for every byte
	Unverified State = "unverified" // nothing vouches for it
	Corrupt    State = "corrupt"    // it fails the checksum that decides
	Orphan     State = "orphan"     // a checksum file whose data is gone; harmless
	Foreign    State = "foreign"    // it ends in .crc, and so is hidden, but holds no checksum
)

// A Condition is the verdict on a checksum file: ours, Spark's or Hadoop's.
type Condition string

// The conditions.
const (
	SidecarSound   Condition = "sound"
	SidecarMissing Condition = "missing"
	SidecarStale   Condition = "stale"   // well formed, and about other data
	SidecarDamaged Condition = "damaged" // not well formed
)

// A Report describes a file and its checksums.
type Report struct {
	_ [0]func() // not comparable, so that it can gain any field

	Name    string
	Size    int64
	State   State
	Sidecar Condition // of <name>.crc; empty for an Orphan or a Foreign file
	Hadoop  Condition // of .<name>.crc, which is usually SidecarMissing
	Reason  string    // what is wrong, for people; do not parse
	Sealed  bool      // Seal has put right what the other fields describe
}

// Check reads all of a file and compares it with every checksum recorded for
// it. Damage is in the report; an error means that the file could not be read.
//
// fsys is the storage, or what [Wrap] returned for it. A view or a layer over the
// latter hides the checksum files, and is [vfs.ErrInvalid]: take [vfs.FS.Sub] and
// the like of the storage itself. The same goes for [Seal], [Copy] and their trees.
func Check(ctx context.Context, fsys *vfs.FS, name string) (Report, error) {
	return checkFile(ctx, fsys, name, nil)
}

func checkFile(ctx context.Context, fsys *vfs.FS, name string, rule validator) (Report, error) {
	bare, err := unwrapFor(fsys, name)
	if err != nil {
		return Report{Name: name}, err
	}
	report, _, err := inspect(ctx, bare, name)
	if err == nil {
		err = rule.apply(ctx, &report)
	}
	return report, named("check", name, err)
}

func unwrapFor(fsys *vfs.FS, name string) (*vfs.FS, error) {
	if !fs.ValidPath(name) || name == "." || IsSidecar(name) {
		return nil, fmt.Errorf("%w: %q is not the name of a data file", vfs.ErrInvalid, name)
	}
	return unwrap(fsys)
}

func inspect(ctx context.Context, bare *vfs.FS, name string) (Report, *measurement, error) {
	report := Report{Name: name}
	var m *measurement
	err := steadily(func() (*evidence, error) {
		return gather(ctx, bare, vfs.OpenRequest{Name: name, First: vfs.Range{Length: -1}}, true)
	}, func(e *evidence) (doubt string, err error) {
		defer e.object.Close()
		if m, err = e.measure(ctx, nil); err != nil {
			return "", err
		}
		report = e.verdict(m)
		if report.State == Corrupt && !e.stamped() || report.Sidecar == SidecarStale {
			return report.Reason, nil
		} else if report.State == Unverified {
			err = e.stillThere(ctx, bare)
		}
		return "", err
	})
	if err != nil {
		return Report{Name: name}, nil, err
	}
	return report, m, nil
}

// Seal checks a file, gives it a sidecar unless it has a sound one, and removes
// a Hadoop checksum that is stale or damaged. It reports what it found.
//
// A corrupt file is a [*vfs.CorruptError]. A file with no checksum at all is
// sealed as it is, on the caller's word. One whose only checksums are stale or
// damaged is [ErrUnverified]: remove those to give that word.
func Seal(ctx context.Context, fsys *vfs.FS, name string) (Report, error) {
	return sealFile(ctx, fsys, name, nil)
}

func sealFile(ctx context.Context, fsys *vfs.FS, name string, rule validator) (Report, error) {
	bare, err := unwrapFor(fsys, name)
	if err != nil {
		return Report{Name: name}, err
	}
	report, m, err := inspect(ctx, bare, name)
	if err == nil {
		err = rule.apply(ctx, &report)
	}
	switch {
	case err != nil:
	case report.State == Corrupt:
		return report, &vfs.CorruptError{Name: name, Reason: report.Reason}
	case report.State == Unverified && (report.Sidecar != SidecarMissing || report.Hadoop != SidecarMissing):
		err = fmt.Errorf("%w: %s, and nothing else vouches for the data", ErrUnverified, report.Reason)
	default:
		report.Sealed, err = mend(ctx, bare, report, &m.sidecar)
	}
	return report, named("seal", name, err)
}

func mend(ctx context.Context, bare *vfs.FS, report Report, record *sidecar) (changed bool, err error) {
	if report.Sidecar != SidecarSound {
		if err := checkSealable(ctx, bare, report.Name); err != nil {
			return false, err
		}
		seal, err := newSeal(bare, report.Name, record)
		if err != nil {
			return false, err
		} else if err := seal.publish(ctx); err != nil {
			return false, err
		}
	}
	if report.Hadoop == SidecarStale || report.Hadoop == SidecarDamaged {
		err := bare.Remove(ctx, hadoopName(report.Name))
		return err == nil, err
	}
	return report.Sidecar != SidecarSound, nil
}

func named(op, name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); err == nil || ok && inner.Path == name {
		return err
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}
