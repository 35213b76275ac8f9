package stream_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/backends/mem"
	"github.com/holdfast/holdfast/internal/testcure"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/sparkrow"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/stateengine/stream/streamtest"
	"github.com/holdfast/holdfast/vfs"
	"github.com/holdfast/holdfast/vfs/faultfs"
)

// growingFile returns the path of an empty file, and what appends to it.
func growingFile(t *testing.T) (path string, add func(text string)) {
	file, err := os.Create(filepath.Join(t.TempDir(), "input"))
	must(t, err)
	t.Cleanup(func() { must(t, file.Close()) })
	return file.Name(), func(text string) {
		_, err := file.WriteString(text)
		must(t, err)
	}
}

func asText(line []byte) (string, error) { return string(line), nil }

func TestTheSourcesConform(t *testing.T) {
	t.Run("Lines", func(t *testing.T) {
		streamtest.TestSource(t, func(t *testing.T) (stream.Source[string], func(...string)) {
			path, add := growingFile(t)
			return &stream.Lines[string]{Path: path, Decode: asText}, func(events ...string) { add(strings.Join(events, "\r\n") + "\n\n") }
		})
	})
	t.Run("Memory", func(t *testing.T) {
		streamtest.TestSource(t, func(*testing.T) (stream.Source[string], func(...string)) {
			source := &streamtest.Source[string]{}
			return stream.Merge(source), func(events ...string) {
				source.Add("a", events[:3]...)
				source.Add("b", events[3:]...)
			}
		})
	})
}

func TestTheSinksConform(t *testing.T) {
	t.Run("Lines", func(t *testing.T) {
		streamtest.TestSink(t, func(t *testing.T) (stream.Sink[string], func() []string) {
			out := mem.New(nil)
			sink := &stream.LinesSink[string]{Storage: out, Encode: func(s string) ([]byte, error) { return []byte(s), nil }}
			return sink, func() (lines []string) {
				for info, err := range out.List(t.Context(), ".", &vfs.ListOptions{Recursive: true}) {
					if must(t, err); strings.HasSuffix(info.Name, ".jsonl") {
						data, err := out.ReadFile(t.Context(), info.Name)
						must(t, err)
						lines = append(lines, strings.Fields(string(data))...)
					}
				}
				return lines
			}
		})
	})
	t.Run("Memory", func(t *testing.T) {
		streamtest.TestSink(t, func(*testing.T) (stream.Sink[string], func() []string) {
			sink := &streamtest.Sink[string]{}
			return sink, sink.Output
		})
	})
}

func onLines(t *testing.T) (r *rig, lines *stream.Lines[event], add func(string)) {
	j, _ := counting()
	r, lines = newRig(t, j), &stream.Lines[event]{}
	lines.Path, add = growingFile(t)
	r.job.Source = lines
	return r, lines, add
}

func (r *rig) wantRefusal(kind error, says string) error {
	r.Helper()
	err := r.drain()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), says) {
		r.Fatalf("got %v, want %v and %q", err, kind, says)
	}
	return err
}

func TestALineThatDoesNotDecodeIsNamedAndCanBeSkipped(t *testing.T) {
	for line, says := range map[string]string{
		"null": "it is empty, or null", "{\"Key\":\"\xe9\"}": "it is not UTF-8", "{\x00}\x00": "it is not UTF-8", "{}\r{}": "it has a CR", "a,1": "it is not JSON",
	} {
		r, _, add := onLines(t)
		add("\ufeff{\"Key\":\"a\"}\r\n\n" + line + "\n" + `{"Key":"a"}`)
		err := r.wantRefusal(stream.ErrBadRecord, "input: line 3: "+says)
		want(t, r.sink.Output(), tally{"a", 0, 1})
		testcure.Apply(t, r.storage, err)
		must(t, r.drain())
		want(t, r.sink.Output(), tally{"a", 0, 1}, tally{"a", 0, 2})
		r.wantSound()
	}
}

func TestAReplacedFileIsLostInput(t *testing.T) {
	r, lines, add := onLines(t)
	add(`{"Key":"a"}` + "\n")
	must(t, r.drain())
	must(t, os.WriteFile(lines.Path, []byte(`{"Key":"b"}`+"\n"), 0o600))
	testcure.Apply(t, r.storage, r.wantRefusal(stream.ErrLostInput, "cut or changed"))
	must(t, r.drain())
	want(t, r.sink.Output(), tally{"a", 0, 1}, tally{"b", 0, 1})

	lines.Name = "renamed" // which would read it all again
	_ = r.wantRefusal(sparkrow.ErrIncompatible, "not one of this job's source")
}

func TestALineThatGoesOnAfterItWasReadIsRefused(t *testing.T) {
	r, lines, add := onLines(t)
	lines.Decode = func(line []byte) (event, error) { return event{Key: string(line)}, nil }
	add("a\nb")
	must(t, r.drain())
	add("\nc")
	must(t, r.drain())
	add("d\n")
	_ = r.wantRefusal(stream.ErrBadRecord, "line 3: its start was the file's last line")
	want(t, r.sink.Output(), tally{"a", 0, 1}, tally{"b", 0, 1}, tally{"c", 0, 1})
}

func TestAFirstFileOfOtherLinesIsRefusedAtEveryStart(t *testing.T) {
	r, _, add := onLines(t)
	add(`{"Key":"a"}` + "\n")
	output := mem.New(nil)
	noReceipts, _ := faultfs.Wrap(output, faultfs.Hook(vfs.OpCreate, "*", func(_ context.Context, call faultfs.Call) error {
		if strings.Contains(call.Name, ".receipt") {
			return errCrash
		}
		return nil
	}))
	r.job.Sink = &stream.LinesSink[tally]{Storage: noReceipts}
	_ = r.wantRefusal(errCrash, "")
	r.job.Sink = &stream.LinesSink[tally]{Storage: output, Encode: func(tally) ([]byte, error) { return []byte("changed"), nil }}
	for range 2 {
		_ = r.wantRefusal(checkpoint.ErrForked, "other lines")
	}
}
