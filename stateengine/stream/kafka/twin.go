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

// A twin is another query that has read the same input: as a rule, this job on a checkpoint that
// was lost or is elsewhere. All its output would be doubled. So a query commits its first receipt
// only if no twin's lies before it in the topic. Of two that start together, that leaves one.

// refuseTwin looks at a range of offsets.
func (w *writer[O]) refuseTwin(ctx context.Context, own checkpoint.Receipt, from, end int64) error {
	others, err := w.newestOfOthers(ctx, from, end)
	if err != nil {
		return err
	}
	inputs := stream.InputsOf(own)
	for _, other := range others {
		for _, input := range stream.InputsOf(other) {
			if _, shared := slices.BinarySearch(inputs, input); shared {
				return w.errTwin(other, input)
			}
		}
	}
	return nil
}

func (w *writer[O]) errTwin(other checkpoint.Receipt, input string) error {
	from, ifUnrelated := fmt.Sprintf("the input %q", input), ""
	if input == "" {
		from, ifUnrelated = "an input with no name", " If this job reads other input, give that a name, as with Lines.Name."
	}
	return fmt.Errorf("%w: query %s has sent %d batches from %s, says the topic %s, and this checkpoint is of query %s, which would send that again. "+
		"Give the job the other checkpoint, or restore it. To start anew, or to run a second job on that input, give the sink another ReceiptTopic.%s",
		stream.ErrTwin, other.QueryID, other.Number+1, from, w.receiptTopic, w.queryID, ifUnrelated)
}

// newestOfOthers returns the last receipt of each other query that was not aborted. One whose
// transaction is open counts, since it may yet be committed.
func (w *writer[O]) newestOfOthers(ctx context.Context, from, end int64) (receipts []checkpoint.Receipt, _ error) {
	type keyedReceipt struct {
		query string
		value []byte
	}
	newest, undecided := map[string][]byte{}, map[int64]keyedReceipt{} // by query, and by producer
	for record, err := range w.records(ctx, from, end) {
		if err != nil {
			return nil, err
		}
		switch query, _, isReceipt := bytes.Cut(record.Key, []byte("/")); {
		case record.Attrs.IsControl():
			if sent, ok := undecided[record.ProducerID]; ok && isCommitMarker(record) {
				newest[sent.query] = sent.value
			}
			delete(undecided, record.ProducerID)
		case record.Offset >= end: // a fetch may go further, and only its markers count there
		case isReceipt && record.Attrs.IsTransactional():
			undecided[record.ProducerID] = keyedReceipt{string(query), bytes.Clone(record.Value)}
		case isReceipt:
			newest[string(query)] = bytes.Clone(record.Value)
		}
	}
	for _, sent := range undecided {
		newest[sent.query] = sent.value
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
