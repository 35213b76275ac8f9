package local

import "sync"

// folderSyncs lets the changes to a folder share a sync.
type folderSyncs struct {
	mu      sync.Mutex
	pending map[string]*folderSync // not yet begun
}

// A folderSync is made once, by the first to wait for it. All get its error: a
// second fsync may succeed though the first has lost the change.
type folderSync struct {
	syncs  *folderSyncs
	disk   disk
	folder string
	once   sync.Once
	err    error
}

// next returns a sync that has not begun, and so covers every change made so
// far. The caller must wait for it, sooner or later.
func (s *folderSyncs) next(disk disk, folder string) *folderSync {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pending == nil {
		s.pending = map[string]*folderSync{}
	}
	if s.pending[folder] == nil {
		s.pending[folder] = &folderSync{syncs: s, disk: disk, folder: folder}
	}
	return s.pending[folder]
}

func (f *folderSync) wait() error {
	f.once.Do(func() {
		f.syncs.mu.Lock()
		delete(f.syncs.pending, f.folder)
		f.syncs.mu.Unlock()
		f.err = f.disk.syncFolder(f.folder)
	})
	return f.err
}
