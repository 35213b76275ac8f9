package workdir

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"sync"
)

// A Slot is a folder that one process holds by a lock. A process that died left
// its slot to the next, which clears the scratch space and keeps the SSTs.
//
//	slot-N.lock
//	slot-N/scratch/   open databases, and snapshots that await their upload
//	slot-N/ssts/      for each store, the SSTs of its last snapshot, by stored name
//	unchecked/        SSTs that must outlast their slot; see Leave
//
// A cleaner of temporary files may remove the lock, and another process then take
// the slot. So nothing rests on the lock but tidiness: scratch names are random,
// and a kept SST is checked before each use. A process that finds its slot taken
// moves to another.
type Slot struct {
	root string // empty for the system's temporary folder

	mu   sync.Mutex
	path string
	lock *os.File
}

const mostSlots = 4096

// Claim takes the first free slot under root. With an empty root it takes one
// in the system's temporary folder, which Release removes.
func Claim(root string) (*Slot, error) {
	s := &Slot{root: root}
	if err := s.claim(); err != nil {
		return nil, err
	}
	return s, nil
}

// Lasting reports whether the slot's SSTs are meant to outlive the process.
func (s *Slot) Lasting() bool { return s.root != "" }

func (s *Slot) makeRoot() (string, error) {
	if s.Lasting() {
		return s.root, os.MkdirAll(s.root, 0o700)
	}
	return privateTempDir()
}

func (s *Slot) claim() error {
	root, err := s.makeRoot()
	for n := 0; err == nil && n < mostSlots; n++ {
		path := filepath.Join(root, "slot-"+strconv.Itoa(n))
		var lock *os.File
		lock, err = tryLock(path + ".lock")
		if lock == nil {
			continue
		}
		// What cannot be removed is in nobody's way, and its maker may still be at work.
		scratch := filepath.Join(path, "scratch")
		_ = os.RemoveAll(scratch)
		if err = os.MkdirAll(scratch, 0o700); err == nil {
			s.take(path, lock)
			return nil
		}
		_ = lock.Close()
	}
	if err == nil {
		err = fmt.Errorf("all %d slots in %s are taken", mostSlots, root)
	}
	return fmt.Errorf("claim a slot: %w", Opaque(err))
}

func (s *Slot) take(path string, lock *os.File) {
	if s.lock != nil {
		_ = s.lock.Close()
	}
	s.path, s.lock = path, lock
}

// holds reports whether the slot is still this one's, and locks it again if only
// the lock has gone. The caller holds mu.
func (s *Slot) holds() bool {
	if isNamed(s.lock) {
		return true
	}
	if _, err := s.makeRoot(); err != nil {
		return false
	}
	lock, _ := tryLock(s.lock.Name())
	if lock != nil {
		s.take(s.path, lock)
	}
	return lock != nil
}

// isNamed reports whether an open file still has the name under which it was opened.
func isNamed(file *os.File) bool {
	held, heldErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

// folder returns the path of a slot that is held now.
func (s *Slot) folder() (path string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.holds() {
		err = s.claim()
	}
	return s.path, err
}

// Release frees the slot for another process. The kept SSTs stay if it is lasting.
func (s *Slot) Release() error {
	s.expireUnchecked()
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.holds():
		return s.lock.Close()
	case s.Lasting():
		return errors.Join(os.RemoveAll(filepath.Join(s.path, "scratch")), s.lock.Close())
	}
	err := errors.Join(os.RemoveAll(s.path), os.Remove(s.lock.Name()), s.lock.Close())
	_ = os.Remove(filepath.Dir(s.path)) // fails while another process has a slot
	return err
}

// NewPath returns a path in the scratch space that no process has used, and
// whose parent exists.
func (s *Slot) NewPath() (string, error) {
	path, err := s.folder()
	if err != nil {
		return "", err
	}
	// Made each time, in case a cleaner of temporary files has been by.
	scratch := filepath.Join(path, "scratch")
	return filepath.Join(scratch, fmt.Sprintf("%016x", rand.Uint64())), Opaque(os.MkdirAll(scratch, 0o700))
}

// Kept returns the folder of a store's kept SSTs. The caller must check their bytes.
func (s *Slot) Kept(store string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return filepath.Join(s.path, "ssts", filepath.FromSlash(store), "SSTs")
}

// LinkKept makes path a link to a kept SST, and reports whether there was one.
// The caller must check its bytes.
func (s *Slot) LinkKept(store, name, path string) bool {
	return os.Link(filepath.Join(s.Kept(store), name), path) == nil || os.Link(filepath.Join(s.Unchecked(), name), path) == nil
}

// HasKept reports whether LinkKept would find an SST.
func (s *Slot) HasKept(store, name string) bool {
	return exists(filepath.Join(s.Kept(store), name)) || exists(filepath.Join(s.Unchecked(), name))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// KeepAlso adds one SST to those that are kept for a store, until the next Keep. It does what it can.
func (s *Slot) KeepAlso(store, name, path string) {
	if dir, ok := s.makeKept(store); ok {
		_ = os.Link(path, filepath.Join(dir, name)) // it may be there already
	}
}

// suspectMark is an empty file among a store's kept SSTs.
const suspectMark = "suspect"

// MarkSuspect makes IsSuspect true of a store, for this process and later ones, until the
// next Keep. It does what it can.
func (s *Slot) MarkSuspect(store string) {
	if dir, ok := s.makeKept(store); ok {
		_ = os.WriteFile(filepath.Join(dir, suspectMark), nil, 0o600)
	}
}

// IsSuspect reports whether a store has the mark of MarkSuspect.
func (s *Slot) IsSuspect(store string) bool { return exists(filepath.Join(s.Kept(store), suspectMark)) }

func (s *Slot) makeKept(store string) (dir string, ok bool) {
	if _, err := s.folder(); err != nil {
		return "", false
	}
	dir = s.Kept(store)
	return dir, os.MkdirAll(dir, 0o700) == nil
}

// Keep makes files, a map from stored name to local path, the SSTs that are kept
// for a store. It does what it can: a file that is not kept is downloaded again.
func (s *Slot) Keep(store string, files map[string]string) {
	dir, ok := s.makeKept(store)
	if !ok {
		return
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if kept := filepath.Join(dir, entry.Name()); !sameFile(kept, files[entry.Name()]) {
			_ = os.Remove(kept)
		}
	}
	for name, path := range files {
		_ = os.Link(path, filepath.Join(dir, name)) // it may be there already
	}
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
