package load

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/holdfast/holdfast/stateengine/internal/engine/working"
	"github.com/holdfast/holdfast/stateengine/internal/history"
	"github.com/holdfast/holdfast/stateengine/internal/layout"
	"github.com/holdfast/holdfast/stateengine/internal/local/kv"
	"github.com/holdfast/holdfast/stateengine/internal/local/table"
	"github.com/holdfast/holdfast/stateengine/internal/storage/fence"
	"github.com/holdfast/holdfast/stateengine/internal/storage/snapshot"
	"github.com/holdfast/holdfast/stateengine/internal/storage/stored"
	"github.com/holdfast/holdfast/stateengine/internal/storage/storedir"
	"github.com/holdfast/holdfast/vfs"
)

// A job is one load. Its Ref gains the families of the snapshot, if it has none.
type job struct {
	*Loader
	Request
	Result
	dir        string
	unverified []string // the files that nothing vouches for
	passedOver bool     // a snapshot could not be restored
}

func (l *Loader) newJob(r Request) *job {
	r.Ref = layout.CloneRef(r.Ref)
	return &job{Loader: l, Request: r, dir: r.Ref.Store.String()}
}

// start chooses the route, and makes the copy of its snapshot.
func (j *job) start(ctx context.Context) (err error) {
	policy := history.Policy{Preferred: j.Kind(), MaxRepairReplay: j.env.MaxRepairReplay}
	j.Route, err = j.History.Route(j.History.Head().Version, policy, func(file layout.File, of history.Attempt) error {
		err := j.restore(ctx, file, of)
		if err != nil {
			j.closeCopy()
			j.passedOver = true
		}
		return err
	})
	if err == nil && j.Copy == nil {
		err = j.startEmpty()
	}
	return err
}

func (j *job) startEmpty() error {
	base, err := j.backend.empty(j)
	if err == nil {
		j.startOn(base, 0)
	}
	return err
}

func (j *job) startOn(base kv.Base, rows int64) {
	if !j.env.TrackRows || rows < 0 {
		rows = table.Uncounted
	}
	j.Copy = working.NewCopy(base, rows, len(j.Ref.Families) > 0, j.env.Budget)
}

func (j *job) restore(ctx context.Context, file layout.File, of history.Attempt) error {
	if file.Kind == layout.Snapshot { // unsorted, and so read like a changelog
		if err := j.startEmpty(); err != nil {
			return err
		}
		return j.replayOne(ctx, history.Step{File: file})
	}
	base, meta, err := j.backend.restore(ctx, j, file, of)
	if err != nil {
		return err
	}
	j.startOn(base, meta.Rows)
	j.Copy.LastZip = working.Zip{File: file, SSTs: meta.SSTs}
	return j.adoptMeta(file.In(j.dir), meta)
}

func (j *job) adoptMeta(name string, meta snapshot.Meta) error {
	if meta.Identity == nil && !meta.Verified {
		j.unverified = append(j.unverified, name)
	} else if meta.Identity != nil && meta.Identity.RowChecksums != j.Ref.RowChecksums {
		return fmt.Errorf("%w: the Ref and %s disagree about row checksums", vfs.ErrInvalid, name)
	}
	if len(j.Ref.Families) == 0 && len(meta.Families) > 0 {
		j.Ref.Families, j.Ref.MaxFamilyID = meta.Families, meta.MaxFamilyID
	}
	return nil
}

// finish brings the copy from the start of the route to its end.
func (j *job) finish(ctx context.Context) (Result, error) {
	defer j.Copy.BindReads(ctx)()
	j.Route.Changelogs = slices.DeleteFunc(j.Route.Changelogs, history.Step.IsUntouched)
	err := j.replayAll(ctx)
	if native, ok := j.Copy.Base.(kv.NativeBase); ok && err == nil {
		err = native.Loaded()
	}
	if err == nil {
		j.Copy.Rows, err = j.count()
	}
	var damage []error
	if err == nil {
		damage, err = j.confirmedDamage(ctx)
	}
	if err != nil {
		return Result{}, j.fail(ctx, err)
	}
	j.Copy.Ref = j.Ref
	j.report(damage)
	return j.Result, nil
}

// count reads every row only where they are tracked, and the snapshot had no count.
func (j *job) count() (int64, error) {
	t := j.Copy.Table
	if rows, err := t.Rows(); err != nil || rows != table.Uncounted || !j.env.TrackRows {
		return rows, err
	}
	if err := t.StartCounting(); err != nil {
		return 0, err
	}
	return t.Rows()
}

// confirmedDamage returns what the route went round, less the missing files that retention
// may have taken meanwhile. The route keeps those, so that a new snapshot still follows.
func (j *job) confirmedDamage(ctx context.Context) ([]error, error) {
	damage := j.Route.Damage
	missing := slices.IndexFunc(damage, stored.IsMissing)
	if missing < 0 {
		return damage, nil
	}
	switch verdict := j.orOvertaken(ctx, damage[missing]); {
	case errors.Is(verdict, vfs.ErrCorrupt):
		return damage, nil
	case errors.Is(verdict, vfs.ErrChanged):
		return slices.DeleteFunc(slices.Clone(damage), stored.IsMissing), nil
	default:
		return nil, verdict
	}
}

func (j *job) report(repaired []error) {
	if n := len(j.unverified); n > 0 {
		j.env.Logger.Warn("loaded files that no digest vouches for, as is usual where Spark before 4.1 wrote them",
			"store", j.dir, "files", n, "first", j.unverified[0])
	}
	for _, damage := range repaired {
		j.env.Logger.Warn("repaired a damaged snapshot: rebuilt the state exactly from older files",
			"store", j.dir, "damage", damage.Error(), "from_version", j.Route.Snapshot.Version, "changelogs", len(j.Route.Changelogs))
	}
	if damaged := len(repaired); damaged > 0 {
		j.env.Counters.Repairs.Add(1)
		j.env.Counters.ChecksumFailures.Add(int64(damaged))
	}
}

func (j *job) closeCopy() {
	if j.Copy != nil {
		j.Copy.Close()
		j.Copy = nil
	}
}

func (j *job) fail(ctx context.Context, err error) error {
	j.closeCopy()
	return j.failure(j.Ref, j.orOvertaken(ctx, err))
}

// orOvertaken keeps a load from reporting damage where retention has merely been
// quicker. Damage counts only if the version is retained and its files stood still.
func (j *job) orOvertaken(ctx context.Context, err error) error {
	if !errors.Is(err, vfs.ErrCorrupt) {
		return err
	}
	again, confirmErr := storedir.List(ctx, j.env.Files, j.dir)
	var floor int64
	var rewound bool
	if confirmErr == nil {
		floor, rewound, confirmErr = j.standing(ctx)
	}
	relevant := func(listing *history.Listing) []layout.File {
		return slices.DeleteFunc(listing.InFolder(), func(f layout.File) bool { return f.Version > j.Ref.Version })
	}
	switch {
	case confirmErr != nil:
		return fmt.Errorf("%w, while confirming this: %s", confirmErr, err.Error())
	case j.Ref.Version <= floor: // batch N commits version N+1
		return fmt.Errorf("%w: the version is no longer retained; the oldest is %d", vfs.ErrChanged, floor+1)
	case rewound:
		return fmt.Errorf("%w: a rewind has set the version aside", vfs.ErrChanged)
	case !slices.Equal(relevant(again), relevant(j.History.Listing)):
		return fmt.Errorf("%w: its files came and went during the load; try again", vfs.ErrChanged)
	}
	return err
}

// standing returns the floor, and whether a rewind has taken the commit that holds the
// version. The store's folder need not show that.
func (j *job) standing(ctx context.Context) (floor int64, rewound bool, _ error) {
	fsys := j.env.Files.Bare
	rewinds, err := fence.ReadRewinds(ctx, fsys)
	if err != nil {
		return 0, false, err
	}
	for _, rewind := range rewinds {
		rewound = rewound || (j.Ref.Digest == layout.Packed && rewind.Batch+1 < j.Ref.Version)
	}
	if rewound {
		_, err = fsys.Stat(ctx, layout.CommitOf(j.Ref.Version))
		rewound = errors.Is(err, vfs.ErrNotExist)
	}
	if err != nil && !rewound {
		return 0, false, err
	}
	floor, err = fence.Floor(ctx, fsys, rewinds)
	return floor, rewound, err
}
