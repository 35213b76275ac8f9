package enumeration

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
)

const (
	partitions = 2
	// batches is enough for four snapshots of each store, and for retention to delete one.
	batches = 7
	// The program is restarted before every restartEvery-th batch. The first
	// restart adds a family.
	restartEvery  = 4
	snapshotEvery = 2
	keepBatches   = 2
)

// A workload says what each batch does. Every batch leaves a mark on all later
// state, so one that is lost or applied twice shows.
type workload struct {
	bulk int // bytes that do not compress, in each of a batch's large rows
}

func declaration(batch int64) []checkpoint.Store {
	rows := checkpoint.Schema{SelfPlaced: true}
	families := map[string]checkpoint.Schema{"lists": rows}
	if batch >= restartEvery {
		families["late"] = rows
	}
	return []checkpoint.Store{{Schema: rows, Families: families}}
}

type action int

const (
	put action = iota
	remove
	merge
)

type change struct {
	action             action
	family, key, value string
}

func (w workload) changes(batch int64, partition int) []change {
	if partition == 1 && batch%3 == 2 {
		return nil // a store that the batch does not touch
	}
	mark := fmt.Sprintf("%d.%d", batch, partition)
	changes := []change{
		{put, "default", "newest", mark},
		{put, "default", fmt.Sprint("row", batch), mark},
		{remove, "default", fmt.Sprint("row", batch-2), ""},
		{merge, "lists", "batches", mark},
	}
	if batch >= restartEvery {
		changes = append(changes, change{put, "late", mark, ""})
	}
	for i := 0; i < 3 && w.bulk > 0; i++ {
		noise := make([]byte, w.bulk)
		_, _ = rand.NewChaCha8([32]byte{byte(batch), byte(partition), byte(i)}).Read(noise)
		changes = append(changes, change{put, "default", fmt.Sprint("large", i), string(noise)})
	}
	return changes
}

// rows has a store's values by "family/key".
type rows map[string]string

// after is the model: what a partition holds once a batch has committed.
func (w workload) after(batch int64, partition int) rows {
	state := rows{}
	for n := range batch + 1 {
		for _, c := range w.changes(n, partition) {
			key := c.family + "/" + c.key
			switch old, exists := state[key]; {
			case c.action == remove:
				delete(state, key)
			case c.action == merge && exists:
				state[key] = old + "," + c.value
			default:
				state[key] = c.value
			}
		}
	}
	return state
}

func (w workload) apply(txn *stateengine.Txn, batch int64, partition int) error {
	for _, c := range w.changes(batch, partition) {
		family, err := txn.OpenFamily(c.family)
		if err != nil {
			return err
		}
		switch c.action {
		case put:
			err = family.Put([]byte(c.key), []byte(c.value))
		case remove:
			err = family.Delete([]byte(c.key))
		case merge:
			err = family.Merge([]byte(c.key), []byte(c.value))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// errWrong is a wrong answer, which no fault excuses.
var errWrong = errors.New("WRONG")

type scanner interface {
	Scan() iter.Seq2[stateengine.Row, error]
}

// A store is a transaction or a view.
type store[F scanner] interface {
	Families() []string
	OpenFamily(name string) (F, error)
}

func compare[F scanner](s store[F], want rows) error {
	got := rows{}
	for _, name := range s.Families() {
		family, err := s.OpenFamily(name)
		if err != nil {
			return err
		}
		for row, err := range family.Scan() {
			if err != nil {
				return err
			}
			got[name+"/"+string(row.Key)] = string(row.Value)
		}
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("%w: the rows are %v, want %v", errWrong, got, want)
	}
	return nil
}

func (r rows) String() string {
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(r)) {
		fmt.Fprintf(&text, "[%s=%.40q]", key, r[key])
	}
	return text.String()
}

// nextOffset plans batch N to end at offset N.
func nextOffset(_ context.Context, input checkpoint.PlanInput) ([]string, error) {
	if len(input.Start) == 0 {
		return []string{"0"}, nil
	}
	n, err := strconv.Atoi(input.Start[0])
	return []string{strconv.Itoa(n + 1)}, err
}
