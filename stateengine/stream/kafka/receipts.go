package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/holdfast/holdfast/internal/backoff"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/vfs"
)

// A query's receipts have the keys QUERY/0, QUERY/1 and so on, and then QUERY/0 again. So
// compaction leaves the newest keptReceipts of them, however the topic is set up.
const keptReceipts = 150_000

func (w *writer[O]) keyPrefix() []byte { return []byte(w.queryID + "/") }

func (w *writer[O]) receiptKey() []byte {
	return strconv.AppendInt(w.keyPrefix(), int64(w.slot%keptReceipts), 10)
}

// newestReceipt returns the query's newest, or the zero one. It looks ever further back from the end.
func (w *writer[O]) newestReceipt(ctx context.Context) (receipt checkpoint.Receipt, err error) {
	first, end, err := w.receiptBounds(ctx)
	if err != nil {
		return receipt, err
	}
	var newest *kgo.Record
	for from, span := end, int64(64); newest == nil && from > first; span *= 16 {
		from = max(first, end-span)
		err := w.eachCommitted(ctx, from, end, func(record *kgo.Record) bool {
			newest = record
			return true
		})
		if err != nil {
			return receipt, err
		}
	}
	if newest == nil {
		return receipt, nil
	}
	receipt, slot, err := w.decodeReceipt(newest)
	w.slot = slot + 1
	return receipt, err
}

// Receipts implements stream.ReceiptKeeper.
func (w *writer[O]) Receipts(ctx context.Context) iter.Seq2[checkpoint.Receipt, error] {
	return func(yield func(checkpoint.Receipt, error) bool) {
		first, end, err := w.receiptBounds(ctx)
		if err == nil {
			err = w.eachCommitted(ctx, first, end, func(record *kgo.Record) bool {
				receipt, _, err := w.decodeReceipt(record)
				return yield(receipt, err) && err == nil
			})
		}
		if err != nil {
			yield(checkpoint.Receipt{}, err)
		}
	}
}

func (w *writer[O]) receiptBounds(ctx context.Context) (first, end int64, err error) {
	earliest, latest, err := w.client.bounds(ctx, w.receipts)
	return earliest[w.receipts.input()], latest[w.receipts.input()], err
}

func (w *writer[O]) decodeReceipt(record *kgo.Record) (receipt checkpoint.Receipt, slot int, err error) {
	slot, err = strconv.Atoi(string(bytes.TrimPrefix(record.Key, w.keyPrefix())))
	if err != nil || json.Unmarshal(record.Value, &receipt) != nil || receipt.History == "" {
		return receipt, 0, &vfs.CorruptError{Name: fmt.Sprintf("%s offset %d", w.receipts, record.Offset), Reason: "it has the key of this job's receipts, and is none"}
	}
	return receipt, slot, nil
}

// confirm reads back a writer's first receipt. So no output is lost with any version of the
// client that takes that transaction for empty; see produce. A broker writes a commit's
// markers after it has answered, which is why this may have to wait.
func (w *writer[O]) confirm(ctx context.Context, receipt *kgo.Record) error {
	for deadline := time.Now().Add(requestTime); ; {
		committed := false
		_, end, err := w.receiptBounds(ctx)
		if err == nil {
			err = w.eachCommitted(ctx, receipt.Offset, end, func(record *kgo.Record) bool {
				committed = record.Offset == receipt.Offset
				return false
			})
		}
		if err == nil && !committed {
			return fmt.Errorf("kafka: %w: the transaction was aborted", stream.ErrUnavailable)
		}
		if !errors.Is(err, errUndecided) || time.Now().After(deadline) || !backoff.Sleep(ctx, 20*time.Millisecond) {
			return err
		}
	}
}

var errUndecided = fmt.Errorf("kafka: %w: a transaction of this job is still open", stream.ErrUnavailable)

// eachCommitted visits the query's records in a range of offsets, until visit returns false.
//
// It reads the transactions' markers itself. With read_committed it would have to wait for
// every open transaction in the topic, such as that of another shard whose process has died.
func (w *writer[O]) eachCommitted(ctx context.Context, from, end int64, visit func(*kgo.Record) bool) error {
	var undecided *kgo.Record
	prefix := w.keyPrefix()
	for record, err := range w.records(ctx, from, end) {
		var committed *kgo.Record
		switch {
		case err != nil:
			return err
		case record.Attrs.IsControl():
			if undecided != nil && undecided.ProducerID == record.ProducerID {
				if isCommitMarker(record) {
					committed = undecided
				}
				undecided = nil
			}
		case !bytes.HasPrefix(record.Key, prefix) || record.Value == nil:
		case record.Attrs.IsTransactional():
			undecided = record
		default:
			committed = record
		}
		if committed != nil && !visit(committed) {
			return nil
		}
	}
	if undecided != nil {
		return errUndecided
	}
	return nil
}

// records yields all that the receipt topic has in a range of offsets: of any query, committed or not.
func (w *writer[O]) records(ctx context.Context, from, end int64) iter.Seq2[*kgo.Record, error] {
	return func(yield func(*kgo.Record, error) bool) {
		for next := from; next < end; {
			f := &fetch{partition: w.receipts, from: next}
			err := w.client.fetchAll(ctx, []*fetch{f}, readUncommitted, mostPartitionBytes)
			if err == nil && f.next <= next {
				err = fmt.Errorf("kafka: %w: %s does not give offset %d", stream.ErrUnavailable, w.receipts, next)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, record := range f.records {
				if !yield(record, nil) {
					return
				}
			}
			next = f.next
		}
	}
}

// isCommitMarker reads a control record's key, which is a version and a type of two bytes each.
func isCommitMarker(record *kgo.Record) bool {
	return len(record.Key) >= 4 && binary.BigEndian.Uint16(record.Key[2:]) == uint16(kmsg.ControlRecordKeyTypeCommit)
}
