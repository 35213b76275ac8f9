package kafka

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/stream"
)

// refuseTwin comes before a query's first receipt. Another query that has read the same input is,
// as a rule, this job on a checkpoint that was lost or is elsewhere. All its output would be doubled.
func (w *writer[O]) refuseTwin(ctx context.Context, own checkpoint.Receipt) error {
	others, err := w.newestOfOthers(ctx)
	if err != nil {
		return err
	}
	inputs := stream.InputsOf(own)
	for _, other := range others {
		for _, input := range stream.InputsOf(other) {
			if _, shared := slices.BinarySearch(inputs, input); shared {
				return fmt.Errorf("%w: query %s has sent %d batches from the input %q, says the topic %s, and this checkpoint is of query %s, which would send that again. "+
					"Give the job the other checkpoint, or restore it. To start anew, or to run a second job on that input, give the sink another ReceiptTopic",
					checkpoint.ErrForked, other.QueryID, other.Number+1, input, w.receiptTopic, w.queryID)
			}
		}
	}
	return nil
}

// newestOfOthers returns the last receipt of each other query. One that is not committed counts, since it may yet be.
func (w *writer[O]) newestOfOthers(ctx context.Context) (receipts []checkpoint.Receipt, _ error) {
	first, end, err := w.receiptBounds(ctx)
	if err != nil {
		return nil, err
	}
	newest := map[string][]byte{}
	for record, err := range w.records(ctx, first, end) {
		if err != nil {
			return nil, err
		}
		if query, _, ok := bytes.Cut(record.Key, []byte("/")); ok && !record.Attrs.IsControl() {
			newest[string(query)] = bytes.Clone(record.Value)
		}
	}
	delete(newest, w.queryID)
	for _, query := range slices.Sorted(maps.Keys(newest)) {
		var receipt checkpoint.Receipt
		if isReceipt := json.Unmarshal(newest[query], &receipt) == nil; isReceipt {
			receipts = append(receipts, receipt)
		}
	}
	return receipts, nil
}
