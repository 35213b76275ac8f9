package stateengine_test

import (
	"context"
	"fmt"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/stateengine"
)

// A view reads an older version, and a column family, beside the writer.
func ExampleView() {
	ctx, storage := context.Background(), mem.New(nil)
	db := orPanic(stateengine.Open(storage, nil))
	defer db.Close()

	txn := orPanic(db.Begin(ctx, stateengine.Empty(stateengine.StoreID{}, &stateengine.Format{Families: true})))
	prices := orPanic(txn.CreateFamily("prices"))
	for _, fruit := range []string{"pear", "apple", "peach"} {
		if err := prices.Put([]byte(fruit), []byte("2")); err != nil {
			panic(err)
		}
	}
	first := orPanic(txn.Commit(ctx))

	txn = orPanic(db.Begin(ctx, first))
	if err := txn.DropFamily("prices"); err != nil {
		panic(err)
	}
	orPanic(txn.Commit(ctx))

	view := orPanic(stateengine.OpenView(ctx, storage.ReadOnly(), first, nil))
	defer view.Close()
	for row, err := range orPanic(view.OpenFamily("prices")).ScanPrefix([]byte("pea")) {
		if err != nil {
			panic(err)
		}
		fmt.Printf("%s costs %s\n", row.Key, row.Value)
	}
	// Output:
	// peach costs 2
	// pear costs 2
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
