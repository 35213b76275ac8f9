package rocksdb_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
	"github.com/holdfast/holdfast/stateengine/rocksdb"
)

func Example() {
	var opts stateengine.Options
	if rocksdb.Available() {
		opts.Engine = rocksdb.Engine()
	}
	db, err := stateengine.Open(mem.New(nil), &opts)
	if err == nil {
		err = db.Close()
	}
	fmt.Println(err)
	// Output: <nil>
}

func TestOpensOnlyWhereAvailable(t *testing.T) {
	db, err := stateengine.Open(mem.New(nil), &stateengine.Options{Engine: rocksdb.Engine()})
	if err == nil {
		defer db.Close()
	}
	if rocksdb.Available() && err != nil || !rocksdb.Available() && !errors.Is(err, rocksdb.ErrNotLinked) {
		t.Errorf("Open = %v, where Available is %t", err, rocksdb.Available())
	}
}
