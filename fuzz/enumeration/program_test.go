package enumeration

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/vfs"
)

// A program runs the workload, through as many processes as it takes. Between
// them it remembers only what a user could: which batches were acknowledged.
type program struct {
	workload
	options checkpoint.Options
	connect func() *vfs.FS // gives a new process its storage

	done     int64 // batches that are known to be committed
	process  *checkpoint.Checkpoint
	openedAt int64
}

func (p *program) start(ctx context.Context) (err error) {
	if p.process, err = checkpoint.Open(ctx, p.connect(), declaration(p.done), &p.options); err == nil {
		p.process.DB().PauseMaintenance() // step does the maintenance, so that every run makes the same calls
		p.openedAt = p.done
	}
	return err
}

// stop ends the process as a kill would, with no last maintenance.
func (p *program) stop() error {
	if p.process == nil {
		return nil
	}
	over, cancel := context.WithCancel(context.Background())
	cancel()
	err := p.process.Close(over)
	p.process = nil
	return err
}

func (p *program) restartIsDue() bool { return p.done/restartEvery != p.openedAt/restartEvery }

// begin starts the next batch, and a process first if need be.
func (p *program) begin(ctx context.Context) (*checkpoint.Batch, error) {
	if p.process == nil || p.restartIsDue() {
		if err := p.stop(); err != nil {
			return nil, err
		} else if err := p.start(ctx); err != nil {
			return nil, err
		}
	}
	batch, err := p.process.Begin(ctx, nextOffset)
	if err != nil {
		return nil, err
	}
	// One more than is known may have committed, with its acknowledgement lost.
	if batch.Number < p.done || batch.Number > p.done+1 || batch.End[0] != strconv.FormatInt(batch.Number, 10) {
		batch.Abort()
		return nil, fmt.Errorf("%w: after %d acknowledged batches came batch %d, up to offset %q", errWrong, p.done, batch.Number, batch.End)
	}
	if p.done = batch.Number; p.restartIsDue() {
		batch.Abort()
		return p.begin(ctx)
	}
	return batch, nil
}

// step runs one batch and its maintenance. It checks each store that it loads.
func (p *program) step(ctx context.Context) error {
	batch, err := p.begin(ctx)
	if err != nil {
		return err
	}
	defer batch.Abort()
	for partition := range partitions {
		if p.changes(batch.Number, partition) == nil {
			continue
		}
		txn, err := batch.Txn(ctx, stateengine.StoreID{Partition: partition})
		if err != nil {
			return err
		} else if err := compare(txn, p.after(batch.Number-1, partition)); err != nil {
			return err
		} else if err := p.apply(txn, batch.Number, partition); err != nil {
			return err
		}
	}
	if err := batch.Commit(ctx); err != nil {
		return err
	}
	p.done++
	return p.process.DB().Maintain(ctx)
}

func (p *program) runTo(ctx context.Context, done int64) error {
	for p.done < done {
		if err := p.step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// view checks a batch as a reader in another process would see it.
func (w workload) view(ctx context.Context, fsys *vfs.FS, number int64, opts stateengine.ReadOptions) error {
	batch, err := checkpoint.At(ctx, fsys, number)
	if err != nil {
		return err
	} else if len(batch.Stores) != partitions {
		return fmt.Errorf("%w: batch %d has %d stores", errWrong, number, len(batch.Stores))
	}
	for partition, ref := range batch.Stores {
		view, err := stateengine.OpenView(ctx, fsys, ref, &stateengine.ViewOptions{ReadOptions: opts})
		if err != nil {
			return err
		} else if err := errors.Join(compare(view, w.after(number, partition)), view.Close()); err != nil {
			return fmt.Errorf("batch %d, partition %d: %w", number, partition, err)
		}
	}
	return nil
}

var noRepair = stateengine.ReadOptions{DisableRepair: true}

// audit checks a checkpoint that nothing has damaged: Verify calls it sound, it
// has every acknowledged batch, and those that are retained need no repair.
func (w workload) audit(ctx context.Context, fsys *vfs.FS, acknowledged int64) error {
	report, err := admin.Verify(ctx, fsys, nil)
	if errors.Is(err, admin.ErrNotCheckpoint) && acknowledged == 0 {
		return nil
	} else if err != nil {
		return err
	}
	latest := orNone(report.LatestBatch)
	if report.Status != admin.Sound || latest < acknowledged-1 || orNone(report.LoadableBatch) != latest {
		return fmt.Errorf("after %d acknowledged batches, %s", acknowledged, describe(report))
	}
	for number := max(0, latest+1-keepBatches); number <= latest; number++ {
		if err := w.view(ctx, fsys, number, noRepair); err != nil {
			return err
		}
	}
	return nil
}

func orNone(batch *int64) int64 {
	if batch == nil {
		return -1
	}
	return *batch
}

func describe(r *admin.Report) string {
	return fmt.Sprintf("Verify says %s, latest %d, loadable %d: %+v", r.Status, orNone(r.LatestBatch), orNone(r.LoadableBatch), r.Findings)
}
