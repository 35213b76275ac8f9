package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/changelog"
	"github.com/holdfast/holdfast/stateengine/internal/row/rowtext"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/vfs"
)

// A rowCheck holds one store's changes in one batch to the store's declaration.
// Once committed, a change against it would be damage that no repair undoes.
type rowCheck struct {
	families   map[string]*family
	from       stateengine.Ref
	partitions int

	refusal      error // of the first change that cannot pass
	strayDeletes []strayDelete
}

// A strayDelete is of a key that does not belong in the store. It passes only if
// the store has that row, which a release that checked less may have let in.
// Otherwise it was meant for another partition, where the row would live on.
type strayDelete struct {
	family  string
	key     []byte
	refusal error
}

func (b *Batch) newRowCheck(i int) *rowCheck {
	return &rowCheck{families: b.state.familiesAt(i), from: b.state.refs[i], partitions: b.state.partitions}
}

// Inspect takes a change as the program made it: without a family's id or a checksum.
func (c *rowCheck) Inspect(name string, change changelog.Record) {
	f := c.families[name]
	if f == nil || c.refusal != nil { // a family that is not declared is refused whole
		return
	}
	err := f.checkKey(change.Key, c.from.Store.Partition, c.partitions)
	if err == nil && change.Op != changelog.Delete {
		err = f.checkValue(change)
	}
	if err == nil {
		return
	}
	if len(c.from.Families) > 0 {
		err = fmt.Errorf("family %q: %w", name, err)
	}
	if change.Op == changelog.Delete {
		c.strayDeletes = append(c.strayDeletes, strayDelete{name, bytes.Clone(change.Key), err})
	} else {
		c.refusal = err
	}
}

// admit gives the verdict on the version that the inspected changes led to.
func (c *Checkpoint) admit(ctx context.Context, check *rowCheck, next stateengine.Ref) error {
	refusal := checkFamilies(check.families, next)
	if refusal == nil {
		refusal = check.refusal
	}
	if refusal == nil && len(check.strayDeletes) > 0 {
		missed, err := c.firstMiss(ctx, check.from, check.strayDeletes)
		if err != nil {
			return err
		} else if missed != nil {
			refusal = fmt.Errorf("a delete: %w", missed.refusal)
		}
	}
	if refusal != nil {
		return fmt.Errorf("%w: %s: %w", vfs.ErrInvalid, next.Store, refusal)
	}
	return nil
}

// firstMiss returns the first of deletes whose row is not in a version, or nil.
func (c *Checkpoint) firstMiss(ctx context.Context, version stateengine.Ref, deletes []strayDelete) (*strayDelete, error) {
	const lazy = true
	view, err := c.openView(ctx, version, lazy)
	if err != nil {
		return nil, err
	}
	defer view.Close()
	for i, d := range deletes {
		rows, err := view.OpenFamily(d.family)
		if errors.Is(err, stateengine.ErrNoFamily) {
			return &deletes[i], nil
		} else if err != nil {
			return nil, err
		}
		_, found, err := rows.Get(d.key)
		if err != nil {
			return nil, err
		} else if !found {
			return &deletes[i], nil
		}
	}
	return nil, nil
}

// checkKey refuses a key that does not fit the schema, or belongs elsewhere. It
// passes one whose types are beyond this program, as that may well be right.
func (f *family) checkKey(key []byte, partition, n int) error {
	if len(f.Key.Fields) > 0 {
		if err := f.decodeKey(key); errors.Is(err, sparkrow.ErrMalformed) {
			return fmt.Errorf("the key %.64q is not a %s: %w; encode it with a sparkrow.Codec", string(key), f.Key, err)
		}
	}
	if f.SelfPlaced || n == 1 {
		return nil
	}
	if home, err := f.place(key, n); err == nil && home != partition {
		return fmt.Errorf("the key %.64q belongs in partition %d; place it with Batch.TxnFor or Schema.Partition, or declare the schema SelfPlaced", string(key), home)
	}
	return nil
}

func (f *family) decodeKey(key []byte) error {
	decoder, err := f.decoder()
	if err != nil {
		return err
	}
	defer f.decoders.Put(decoder)
	row, err := decoder.Key(key)
	if err != nil {
		return err
	}
	return checkNulls(row, f.Key.Fields)
}

// checkValue is checkKey for the value of a put or a merge.
func (f *family) checkValue(change changelog.Record) error {
	if len(f.Value.Fields) == 0 {
		return nil
	}
	if change.Op == changelog.Merge && !f.List {
		return fmt.Errorf("the key %.64q is merged into, and its value is one %s; use Put, or declare the schema a List", string(change.Key), f.Value)
	}
	err := f.decodeValue(change.Value)
	if !errors.Is(err, sparkrow.ErrMalformed) {
		return nil
	}
	shape := "a"
	if f.List {
		shape = "a list of"
	}
	return fmt.Errorf("the value of the key %.64q is not %s %s: %w; encode it with a sparkrow.Codec", string(change.Key), shape, f.Value, err)
}

func (f *family) decodeValue(value []byte) error {
	decoder, err := f.decoder()
	if err != nil {
		return err
	}
	defer f.decoders.Put(decoder)
	for row, err := range decoder.Values(value) {
		if err == nil {
			err = checkNulls(row, f.Value.Fields)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkNulls refuses a null that the program's own codec could not read back.
func checkNulls(row rowtext.Row, fields []sparkrow.Field) error {
	for i := range row.Len() {
		field := &fields[row.Column(i)]
		mayBeNull := field.Nullable || field.Optional || field.Type.Kind == sparkrow.Void
		switch null := row.Null(i); {
		case null && !mayBeNull:
			return format.Malformedf("the field %q is null, and is not nullable", field.Name)
		case !null && field.Type.Kind == sparkrow.Struct && field.Type.Logical == "":
			if err := checkNulls(row.Struct(i), field.Type.Fields); err != nil {
				return err
			}
		}
	}
	return nil
}
