package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/batchlog/catalog"
	"github.com/holdfast/holdfast/stateengine/internal/engine"
	"github.com/holdfast/holdfast/stateengine/internal/engine/transaction"
	"github.com/holdfast/holdfast/vfs"
)

// workProtocol rises when a worker that ignored a new field would do harm. Work
// goes under the lowest that it can.
const workProtocol = 3

// Work is one store's share of a batch, from [Batch.Delegate]. Send it as JSON,
// which alone carries all of it, to the process that holds the store. In a
// larger message, make it a named field: embedded, its JSON methods take over.
//
// That process calls [Work.CheckStore] and [Work.Begin], changes the store, commits
// it, and sends the Ref back for [Batch.Report]. If it dies, send the same Work
// anywhere again.
type Work struct {
	Batch Info
	// From is the version to start from, and names the store.
	From stateengine.Ref

	orders  orders
	checked *atomic.Bool // CheckStore has passed, on any copy of this value
}

// orders are what the holder of the log tells a worker.
type orders struct {
	Epoch          int64    `json:"epoch"`
	RetainFrom     int64    `json:"retainFrom,omitempty"` // a version, if retention is due
	CreateFamilies []string `json:"createFamilies,omitempty"`
	DropFamilies   []string `json:"dropFamilies,omitempty"`
	Declaration    string   `json:"declaration"` // its digest
	HasSchema      bool     `json:"hasSchema,omitempty"`

	// These need protocol 2.
	RenameFamilies map[string]string     `json:"renameFamilies,omitempty"` // to their new names
	Rows           map[string]rowSchemas `json:"rows,omitempty"`           // where they are not as declared
	Numbers        []int                 `json:"otherNumbers,omitempty"`   // of the operator

	// Packed needs protocol 3: a load may have to read commits.
	Packed bool `json:"packed,omitempty"`

	clear bool // the default family of a removed store, which is never delegated
}

func (w Work) protocol() int {
	switch o := w.orders; {
	case o.Packed:
		return 3
	case len(o.RenameFamilies)+len(o.Rows)+len(o.Numbers) > 0:
		return 2
	}
	return 1
}

// planFamilies orders what turns the families that a store has into those that it should have.
func (o *orders) planFamilies(present map[string]int16, wanted []catalog.Family) {
	leftOver := maps.Clone(present)
	for _, family := range wanted {
		delete(leftOver, family.Name)
	}
	for _, family := range wanted[1:] {
		if _, exists := present[family.Name]; exists {
			continue
		}
		i := slices.IndexFunc(family.Was, func(name string) bool { _, exists := leftOver[name]; return exists })
		if i < 0 {
			o.CreateFamilies = append(o.CreateFamilies, family.Name)
			continue
		}
		if o.RenameFamilies == nil {
			o.RenameFamilies = map[string]string{}
		}
		o.RenameFamilies[family.Was[i]] = family.Name
		delete(leftOver, family.Was[i])
	}
	o.DropFamilies = slices.Sorted(maps.Keys(leftOver))
}

func (o orders) hasFamilyChanges() bool {
	return o.clear || len(o.CreateFamilies)+len(o.DropFamilies)+len(o.RenameFamilies) > 0
}

func (o orders) changeFamilies(txn *stateengine.Txn) error {
	for _, name := range o.DropFamilies {
		if err := txn.DropFamily(name); err != nil {
			return err
		}
	}
	for from, to := range o.RenameFamilies {
		if err := (*transaction.Family)(&txn.Rows).Txn().RenameFamily(from, to); err != nil {
			return err
		}
	}
	for _, name := range o.CreateFamilies {
		if _, err := txn.CreateFamily(name); err != nil {
			return err
		}
	}
	if o.clear {
		return txn.DeleteRange(nil, nil)
	}
	return nil
}

type workJSON struct {
	Protocol int             `json:"protocol"`
	Batch    Info            `json:"batch"`
	From     stateengine.Ref `json:"from"`
	orders
}

// MarshalJSON implements [json.Marshaler].
func (w Work) MarshalJSON() ([]byte, error) {
	return json.Marshal(workJSON{w.protocol(), w.Batch, w.From, w.orders})
}

// UnmarshalJSON implements [json.Unmarshaler]. Work that needs a later release
// is stateengine.ErrNewerFormat.
func (w *Work) UnmarshalJSON(data []byte) error {
	var sent workJSON
	err := json.Unmarshal(data, &sent) // which carries on past a field of another type
	if sent.Protocol > workProtocol {
		return fmt.Errorf("%w: the work has protocol %d, and this worker knows %d; upgrade workers first", stateengine.ErrNewerFormat, sent.Protocol, workProtocol)
	} else if err != nil {
		return err
	}
	*w = Work{sent.Batch, sent.From, sent.orders, new(atomic.Bool)}
	return nil
}

// CheckStore returns vfs.ErrInvalid unless the work is for just these
// families and schemas. That proves that a worker has the types of
// the process that holds the log, which no look at its rows could: two fields
// of one type may have changed places.
func (w Work) CheckStore(store Store) error {
	id := w.From.Store
	sameOperator := id.Operator == store.Operator || slices.Contains(w.orders.Numbers, store.Operator)
	if !sameOperator || storeName(id.Name) != storeName(store.Name) {
		return fmt.Errorf("%w: the work is for %s, and not for this store of operator %d", vfs.ErrInvalid, id, store.Operator)
	}
	if err := store.checkDigest(w.orders.Declaration); err != nil {
		return err
	}
	w.checked.Store(true)
	return nil
}

// Stored is [Work.CheckStore], and also returns what [Batch.Stored] does.
func (w Work) Stored(store Store) (Store, error) {
	if err := w.CheckStore(store); err != nil {
		return Store{}, err
	}
	return store.withRows(w.orders.Rows), nil
}

// Begin starts the work's transaction in a DB on the same checkpoint. The DB's
// maintenance then runs under the epoch of the process that holds the log.
//
// If the store has any schema, Begin fails until [Work.CheckStore] has passed.
func (w Work) Begin(ctx context.Context, db *stateengine.DB) (*stateengine.Txn, error) {
	o := w.orders
	if db == nil || o.Epoch < 1 {
		return nil, fmt.Errorf("%w: work needs a DB, and must come from Batch.Delegate, as it is or as JSON", vfs.ErrInvalid)
	}
	if o.HasSchema && !w.checked.Load() {
		return nil, fmt.Errorf("%w: %s has a schema, so give this worker's declaration of it to Work.CheckStore before Work.Begin", vfs.ErrInvalid, w.From.Store)
	}
	if err := (*engine.DB)(db).SetEpoch(o.Epoch); err != nil {
		return nil, err
	}
	if o.RetainFrom > 0 {
		if err := (*engine.DB)(db).Retain(o.Epoch, w.From, o.RetainFrom); err != nil {
			return nil, err
		}
	}
	txn, err := db.Begin(ctx, w.From)
	if errors.Is(err, vfs.ErrCorrupt) {
		// If the DB has moved to a later epoch meanwhile, that writer's retention
		// may have deleted the files. Then this work is fenced, and nothing is damaged.
		return nil, cmp.Or((*engine.DB)(db).SetEpoch(o.Epoch), err)
	} else if err != nil {
		return nil, err
	}
	if err := o.changeFamilies(txn); err != nil {
		txn.Abort()
		return nil, err
	}
	return txn, nil
}
