package ordered

import (
	"cmp"
	"sync"
)

// All runs the calls side by side, waits for every one, and returns the error of the
// first in the list that failed. None is cancelled, so timing never picks the error.
func All(calls ...func() error) error {
	errs := make([]error, len(calls))
	var running sync.WaitGroup
	for i, call := range calls {
		running.Go(func() { errs[i] = call() })
	}
	running.Wait()
	return cmp.Or(errs...)
}
