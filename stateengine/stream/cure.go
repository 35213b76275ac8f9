package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
)

// withCure adds the way on to a failure to read from start. begun says that the batch has its offsets.
func (l *loop[E, K, O]) withCure(err error, start position, batch int64, begun bool) error {
	if isPassing(err) || errors.Is(err, checkpoint.ErrNoInput) || errors.Is(err, context.Canceled) {
		return err
	}
	if l.isRebuilding(start) || (errors.Is(err, ErrLostInput) && l.sinkIsAhead(start, batch, begun)) {
		return l.forkError(batch, fmt.Errorf("the input between the two cannot be read: %w", err))
	}
	if bad, ok := errors.AsType[*skippable](err); ok {
		return fmt.Errorf("%w. All before it is committed. To go on past all such records, give the job an OnBad. To skip this one:  %s", bad.RecordError, editCommand(start, Offsets{bad.Input: bad.after}, begun, l.url()))
	}
	if lost, ok := errors.AsType[*LostInputError](err); ok {
		moves := Offsets{}
		for _, loss := range lost.Losses {
			moves[loss.Input] = loss.Resume
		}
		return fmt.Errorf("%w. The state is sound. To go on without that input:  %s", err, editCommand(start, moves, begun, l.url()))
	}
	return err
}

// editCommand returns what to type to move some inputs. An empty offset starts one anew.
func editCommand(start position, moves Offsets, begun bool, url string) string {
	inputs, added := start.byName(), 0
	command := "holdfast edit " + url
	for _, name := range slices.Sorted(maps.Keys(moves)) {
		input, known := inputs[name]
		if start.lines == 0 || (!known && moves[name] == "") { // dropping the batch is all that it takes
			continue
		}
		if !known {
			input = progress{Input: name, line: start.lines + added}
			added++
		}
		input.At = cmp.Or(moves[name], noOffset)
		line := input.encode()
		if input.bare { // an edit keeps a line's shape
			line = input.At
		}
		command += fmt.Sprintf(" --offset '%d=%s'", input.line, strings.ReplaceAll(line, "'", `'\''`))
	}
	if added > 0 {
		command += " --add-source"
	}
	if begun {
		command += " --drop-uncommitted --sink none"
	}
	return command + " --stopped --apply"
}
