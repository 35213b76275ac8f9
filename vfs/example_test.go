package vfs_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/holdfast/holdfast/backends/local"
	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/vfs"
)

func Example() {
	ctx, fsys := context.Background(), mem.New(nil)
	defer fsys.Close()
	for _, writer := range []string{"first", "second"} {
		switch err := fsys.WriteFile(ctx, "commits/0", []byte(writer)); {
		case err == nil:
			fmt.Println(writer, "won")
		case errors.Is(err, vfs.ErrExist):
			fmt.Println(writer, "lost")
		default:
			fmt.Println(err)
		}
	}
	// Output:
	// first won
	// second lost
}

func ExampleFS_Create() {
	ctx, fsys := context.Background(), mem.New(nil)
	w, err := fsys.Create(ctx, "report", nil)
	if err != nil {
		log.Fatal(err)
	}
	defer w.Close() // discards the file, unless it was committed

	fmt.Fprintln(w, "a line")
	_, err = fsys.Stat(ctx, "report")
	fmt.Println(err)
	fmt.Println(w.Commit(ctx)) // reports a failed write too
	// Output:
	// stat report: file does not exist
	// <nil>
}

func ExampleFS_List() {
	ctx, fsys := context.Background(), mem.New(nil)
	for _, name := range []string{"metadata", "commits/0", "commits/1"} {
		if err := fsys.WriteFile(ctx, name, nil); err != nil {
			log.Fatal(err)
		}
	}
	for info, err := range fsys.List(ctx, ".", nil) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(info.Name, info.IsDir)
	}
	// Output:
	// commits true
	// metadata false
}

// A program opens only the schemes that it names.
func ExampleOpenURL() {
	_, err := vfs.OpenURL(context.Background(), "s3://bucket/checkpoint", local.Scheme(nil))
	fmt.Println(err)
	// Output: invalid argument: unknown URL scheme "s3"; this program opens file
}

// appendOnly is a layer that lets nothing be removed.
type appendOnly struct{ vfs.Backend }

func (appendOnly) Remove(context.Context, vfs.RemoveRequest) error { return vfs.ErrPermission }

func ExampleFS_Layer() {
	ctx := context.Background()
	fsys := mem.New(nil).Layer(func(inner vfs.Backend) vfs.Backend { return appendOnly{inner} })
	fmt.Println(fsys.WriteFile(ctx, "audit/1", nil))
	fmt.Println(fsys.Remove(ctx, "audit/1"))
	// Output:
	// <nil>
	// remove audit/1: permission denied
}
