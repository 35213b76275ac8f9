package integrity

import (
	"context"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/vfs"
)

// Remove deletes the data first. A crash then leaves an orphan, which is
// harmless, and never a file that nothing vouches for.
func (l *layer) Remove(ctx context.Context, req vfs.RemoveRequest) error {
	files := slices.DeleteFunc(slices.Clone(req.Files), IsSidecar)
	data := req
	data.Files, data.Folders = slices.Clone(files), nil
	if len(files) > 0 {
		var sums []string
		var lookErr error
		err := overlap(ctx, l.bare, func() error { return l.Backend.Remove(ctx, data) }, func(ctx context.Context) {
			sums, lookErr = sumFilesOf(ctx, l.bare, files)
		})
		if err != nil {
			return err
		} else if lookErr != nil {
			return lookErr
		} else if err := removeFitting(ctx, l.bare, sums...); err != nil {
			return err
		}
	}
	for _, folder := range req.Folders {
		if err := l.removeFolder(ctx, folder); err != nil {
			return err
		}
	}
	return nil
}

// removeFolder first takes the orphans, which the caller cannot see.
func (l *layer) removeFolder(ctx context.Context, folder string) error {
	entries, err := listTree(ctx, l.bare, folder, &vfs.ListOptions{Recursive: true, NoFollow: true})
	if err != nil {
		return err
	}
	var orphans []string
	for _, entry := range entries {
		if IsSidecar(entry.Name) {
			orphans = append(orphans, entry.Name)
		}
	}
	if len(orphans) > 0 {
		if err := l.Backend.Remove(ctx, vfs.RemoveRequest{Files: orphans}); err != nil {
			return err
		}
	}
	return l.Backend.Remove(ctx, vfs.RemoveRequest{Folders: []string{folder}})
}

// sumFilesOf names the checksum files that may belong to files. It leaves out
// those of neighbours whose names differ by a leading dot.
func sumFilesOf(ctx context.Context, bare *vfs.FS, files []string) ([]string, error) {
	hadoop, err := hadoopCandidates(ctx, bare, files)
	if err != nil {
		return nil, err
	}
	var sums []string
	for _, name := range files {
		e := &evidence{name: name}
		_, shared := undotted(name)
		if shared {
			if err := e.fetchSidecar(ctx, bare); err != nil {
				return nil, err
			}
		}
		if !shared || e.sidecar != nil || e.sidecarErr != nil {
			sums = append(sums, sidecarName(name))
		}
		if hadoop[hadoopName(name)] == ambiguous {
			if err := e.fetchHadoop(ctx, bare); err != nil {
				return nil, err
			}
		}
		if hadoop[hadoopName(name)] == unshared || e.hadoop != nil || e.hadoopErr != nil {
			sums = append(sums, hadoopName(name))
		}
		if name := hadoopName(sidecarName(name)); hadoop[name] != absent {
			sums = append(sums, name)
		}
	}
	return sums, nil
}

// presence is what is known of a name that Hadoop would give a checksum file.
type presence int

const (
	absent    presence = iota
	unshared           // it can be nobody else's
	ambiguous          // only its content can tell
)

// hadoopCandidates spends one request on each folder: a listing of its dot
// files or, for a lone file, the read that "ambiguous" leads to.
func hadoopCandidates(ctx context.Context, bare *vfs.FS, files []string) (map[string]presence, error) {
	byFolder := map[string][]string{}
	for _, name := range files {
		if fs.ValidPath(name) { // the sums of any other go with their folder
			byFolder[path.Dir(name)] = append(byFolder[path.Dir(name)], name)
		}
	}
	candidates := map[string]presence{}
	for _, folder := range slices.Sorted(maps.Keys(byFolder)) {
		if names := byFolder[folder]; len(names) == 1 {
			candidates[hadoopName(names[0])], candidates[hadoopName(sidecarName(names[0]))] = ambiguous, unshared
			continue
		}
		for info, err := range bare.List(ctx, folder, &vfs.ListOptions{Prefix: "."}) {
			if err != nil {
				return nil, err
			}
			// A dot file is listed before its sidecar.
			if candidates[info.Name] = unshared; candidates[strings.TrimSuffix(info.Name, suffix)] != absent {
				candidates[info.Name] = ambiguous
			}
		}
	}
	return candidates, nil
}

// removeFitting skips names that are too long to exist, or cannot be asked for.
func removeFitting(ctx context.Context, bare *vfs.FS, names ...string) error {
	var possible []string
	for _, name := range names {
		if len(name) > longName || !fits(name) {
			if found, err := exists(ctx, bare, name); err != nil {
				return err
			} else if !found {
				continue
			}
		}
		possible = append(possible, name)
	}
	return bare.Remove(ctx, possible...)
}
