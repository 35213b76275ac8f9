package checkpoint

import (
	"errors"
	"fmt"
	"sync"

	"github.com/holdfast/holdfast/stateengine/internal/schemafile"
	"github.com/holdfast/holdfast/stateengine/internal/staterow"
	"github.com/holdfast/holdfast/stateengine/internal/unsaferow"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/vfs"
)

var opaqueKeys = sync.OnceValues(sparkrow.NewCodec[[]byte])

// Partition returns which of n partitions a key belongs in, where Spark and the
// holdfast command will look for it. key is as it is given to Put.
//
// A key with a schema is placed by the fields in PartitionBy, and an opaque one
// as a single binary field would be. A SelfPlaced schema gives an error.
func (s Schema) Partition(key []byte, n int) (partition int, err error) {
	switch {
	case s.SelfPlaced:
		err = errors.New("the schema is SelfPlaced, so only the program knows its partitions")
	case len(s.Key.Fields) == 0:
		var codec *sparkrow.Codec[[]byte]
		if codec, err = opaqueKeys(); err == nil {
			partition, err = codec.Partition(key, n)
		}
	case s.isSplit():
		partition, err = (&keyReader{schema: s}).partition(key, n)
	default:
		partition, err = s.Key.Partition(key, n, s.PartitionBy...)
	}
	return partition, unplaceable(key, err)
}

func unplaceable(key []byte, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: cannot place the key %.64q: %w", vfs.ErrInvalid, string(key), err)
}

func (s Schema) isSplit() bool { return s.PrefixFields > 0 || len(s.OrderFields) > 0 }

// A keyReader decodes the keys of a family that has a schema, just as
// "holdfast verify" does. It is safe for concurrent use.
type keyReader struct {
	schema   Schema
	decoders sync.Pool // of *staterow.Decoder, which is slow to make
}

// plain checks a key, and returns it as one row.
func (r *keyReader) plain(key []byte) (_ []byte, err error) {
	decoder, ok := r.decoders.Get().(*staterow.Decoder)
	if !ok {
		decoder, err = staterow.NewDecoder(staterow.Spec{Family: schemafile.Family{Key: r.schema.Key, Layout: r.schema.keyLayout()}})
		if err != nil {
			return nil, err
		}
	}
	defer r.decoders.Put(decoder)
	row, err := decoder.Key(key)
	if err != nil {
		return nil, err
	}
	return append([]byte{unsaferow.Version}, row.Data()...), nil
}

func (r *keyReader) partition(key []byte, n int) (int, error) {
	row, err := r.plain(key)
	if err != nil {
		return 0, err
	}
	return r.schema.Key.Partition(row, n, r.schema.PartitionBy...)
}

// place is Schema.Partition, without making a decoder for each key.
func (r *keyReader) place(key []byte, n int) (int, error) {
	if r.schema.SelfPlaced || !r.schema.isSplit() {
		return r.schema.Partition(key, n)
	}
	partition, err := r.partition(key, n)
	return partition, unplaceable(key, err)
}

// check refuses a key that does not fit the schema, or belongs elsewhere. It
// passes one whose types are beyond this program.
func (r *keyReader) check(key []byte, partition, n int) (err error) {
	if len(r.schema.Key.Fields) > 0 {
		if _, err = r.plain(key); errors.Is(err, sparkrow.ErrMalformed) {
			return fmt.Errorf("the key %.64q is not a %s: %w; encode it with a sparkrow.Codec", key, r.schema.Key, err)
		}
	}
	if err != nil || r.schema.SelfPlaced {
		return nil //nolint:nilerr // the key may well be right
	}
	if home, err := r.place(key, n); err == nil && home != partition {
		return fmt.Errorf("the key %.64q belongs in partition %d; place it with Batch.TxnFor or Schema.Partition, or declare the schema SelfPlaced", key, home)
	}
	return nil
}
