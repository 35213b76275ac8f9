// Wordcount counts the words of a text file, exactly once. Kill it at any moment
// and run it again: it goes on where it stopped. If the file has grown, it
// counts the rest.
//
//	wordcount --checkpoint URL [--partitions N] [--batch-lines N] [--engine rocksdb|memory] [--layout packed|spark] FILE
//
// count.go is the part to copy.
package main

import (
	"context"
	"io"

	"github.com/holdfast/holdfast/tools/internal/example"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

var help = `Usage: wordcount --checkpoint URL [flags] FILE

Prints each word of FILE and its count. A word is a run of Unicode letters with
their marks, in lower case and NFC. FILE is UTF-8, or UTF-16 with a byte order
mark, and may grow.` +
	exit.Help("counted", "FILE is absent or has changed, or the checkpoint is damaged or refused")

func newCommand() *example.Command { return example.NewCommand("wordcount", help) }

func main() {
	cmd := newCommand()
	cmd.Main(func(ctx context.Context, stdout io.Writer) error {
		in, err := openInput(cmd.File)
		if err != nil {
			return err
		}
		defer in.Close()
		fsys, err := cmd.OpenCheckpoint(ctx)
		if err != nil {
			return err
		}
		return countAndPrint(ctx, fsys, &cmd.Options, in, cmd.BatchLines, stdout)
	})
}
