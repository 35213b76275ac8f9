package integrity_test

import (
	"context"
	"fmt"
	"log"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/integrity"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

func Example() {
	ctx, disk := context.Background(), mem.New(nil)
	fsys := integrity.Wrap(disk, nil)
	if err := fsys.WriteFile(ctx, "ledger", []byte("balance=100")); err != nil {
		log.Fatal(err)
	}
	if err := faultfs.Damage(ctx, disk, "ledger", faultfs.Cut(-1)); err != nil {
		log.Fatal(err)
	}
	_, err := fsys.ReadFile(ctx, "ledger")
	fmt.Println(err)
	// Output: ledger: corrupt: 10 bytes stored, 11 recorded
}

func ExampleCheckTree() {
	ctx, disk := context.Background(), mem.New(nil)
	if err := disk.WriteFile(ctx, "written/without/checksums", []byte("data")); err != nil {
		log.Fatal(err)
	}
	for report, err := range integrity.CheckTree(ctx, disk, ".", nil) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s, sidecar %s\n", report.Name, report.State, report.Sidecar)
	}
	// Output: written/without/checksums: ok, sidecar missing
}

func ExampleCopyTree() {
	ctx, src, dst := context.Background(), mem.New(nil), mem.New(nil)
	if err := integrity.Wrap(src, nil).WriteFile(ctx, "ledger", []byte("balance=100")); err != nil {
		log.Fatal(err)
	}
	for range 2 { // a copy is safe to repeat
		for result, err := range integrity.CopyTree(ctx, dst, src, nil) {
			fmt.Println(result.Name, "skipped:", result.Skipped, err)
		}
	}
	// Output:
	// ledger skipped: false <nil>
	// ledger skipped: true <nil>
}
