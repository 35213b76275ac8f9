package sparkrow_test

import (
	"fmt"
	"log"

	"github.com/holdfast/holdfast/stateengine/sparkrow"
)

func Example() {
	type Key struct {
		Shard  int64
		UserID string `spark:"user"`
	}
	keys, err := sparkrow.NewCodec[Key]()
	if err != nil {
		log.Fatal(err)
	}
	stored, err := keys.AppendKey(nil, Key{2, "user-2"})
	if err != nil {
		log.Fatal(err)
	}
	key, err := keys.Decode(stored)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n%x\n%v\n", keys.Schema(), stored, key)
	// Output:
	// struct<shard:bigint,user:string>
	// 00000000000000000002000000000000000600000018000000757365722d320000
	// {2 user-2}
}

func ExampleCodec_Partition() {
	words, err := sparkrow.NewCodec[string]()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(words.Partition("abc", 200))
	// Output: 156 <nil>
}

// A value may gain pointer fields at its end, which are nil in older rows.
func ExampleCodec_Decode() {
	type Before struct{ Count int64 }
	type After struct {
		Count int64
		Note  *string
	}
	before, err := sparkrow.NewCodec[Before]()
	if err != nil {
		log.Fatal(err)
	}
	after, err := sparkrow.NewCodec[After]()
	if err != nil {
		log.Fatal(err)
	}
	old, err := before.Append(nil, Before{Count: 7})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(after.Decode(old))
	// Output: {7 <nil>} <nil>
}

func ExampleKind_String() {
	fmt.Println(sparkrow.Long, sparkrow.Time, sparkrow.Struct, sparkrow.Kind(0))
	// Output: long time struct Kind(0)
}
