package kafka

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/vfs"
)

// A Sink writes each batch's output and its receipt in one transaction. Its readers need
// isolation.level=read_committed, or they also see the output of tries that were aborted.
// Set its fields before the job runs.
type Sink[O any] struct {
	Cluster Cluster
	Topic   string
	// Encode fills in a record, which comes with Topic and with the key of the handler that emitted
	// the value. It may change both. The default gives it the value as JSON.
	Encode func(value O, record *kgo.Record) error
	// ReceiptTopic is the compacted topic of the receipts, which jobs may share unless they read
	// the same input. It is created if need be. The default is Topic and "-receipts". A job that
	// changes it must have stopped cleanly.
	ReceiptTopic string

	answered atomic.Bool // to any of its clients
}

// NewSink returns a sink of JSON values.
func NewSink[O any](cluster Cluster, topic string) *Sink[O] {
	return &Sink[O]{Cluster: cluster, Topic: topic}
}

// transactionTime is how long the output of a process that has died can hold up readers, if no other replaces it.
const transactionTime = time.Minute

// Open implements stream.Sink. The order makes it exact: to take the transactional id ends the
// earlier writer's transaction, one way or the other, and fences that writer. So the receipt that
// is read afterwards stays the newest until this writer's next.
func (s *Sink[O]) Open(ctx context.Context, session stream.Session) (stream.Writer[O], checkpoint.Receipt, error) {
	w := &writer[O]{Sink: s, queryID: session.QueryID, receiptTopic: cmp.Or(s.ReceiptTopic, s.Topic+"-receipts")}
	if w.Topic == "" || w.Topic == w.receiptTopic {
		return nil, checkpoint.Receipt{}, fmt.Errorf("%w: a Kafka sink needs a topic, and another for its receipts", vfs.ErrInvalid)
	}
	var err error
	w.client, err = s.Cluster.connect([]kgo.Opt{kgo.TransactionTimeout(transactionTime)}, kgo.TransactionalID("holdfast-"+session.QueryID))
	if err != nil {
		return nil, checkpoint.Receipt{}, err
	}
	w.client.answered = &s.answered
	receipt, err := w.open(ctx)
	if err != nil {
		w.client.close()
		return nil, checkpoint.Receipt{}, err
	}
	return w, receipt, nil
}

type writer[O any] struct {
	*Sink[O]
	queryID      string
	receiptTopic string
	client       *client
	receipts     partition
	slot         int // of the next receipt
	hasCommitted bool
}

func (w *writer[O]) open(ctx context.Context) (_ checkpoint.Receipt, err error) {
	if w.receipts, err = w.prepareTopics(ctx); err != nil {
		return checkpoint.Receipt{}, err
	}
	if err := w.client.within(ctx, transactionTime, func(ctx context.Context) error {
		_, _, err := w.client.ProducerID(ctx)
		return err
	}); err != nil {
		return checkpoint.Receipt{}, err
	}
	return w.newestReceipt(ctx)
}

// within runs a call of the producer, which heeds its context only while that is safe. After ctx or
// the limit the client is closed, and the next writer finds out how the transaction has ended.
func (c *client) within(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	bounded, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(bounded, c.close)()
	err := call(bounded)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case bounded.Err() != nil:
		return fmt.Errorf("kafka: %w: no answer in %v", stream.ErrUnavailable, limit)
	}
	return c.failure(err)
}

func (w *writer[O]) Write(ctx context.Context, output []stream.Output[O], receipt checkpoint.Receipt) error {
	if isFirst := w.slot == 0; !isFirst {
		return w.transact(ctx, output, receipt, nil)
	}
	// Nearly every twin is found here, before any output is sent only to be aborted.
	first, end, err := w.receiptBounds(ctx)
	if err == nil {
		err = w.refuseTwin(ctx, receipt, first, end)
	}
	if err != nil {
		return err
	}
	return w.transact(ctx, output, receipt, func(ctx context.Context, receiptOffset int64) error {
		return w.refuseTwin(ctx, receipt, end, receiptOffset)
	})
}

// transact sends a batch, and commits it unless veto, which may be nil, gives an error.
func (w *writer[O]) transact(ctx context.Context, output []stream.Output[O], receipt checkpoint.Receipt, veto func(ctx context.Context, receiptOffset int64) error) error {
	records, err := w.encode(output, receipt)
	if err != nil {
		return err
	}
	sentReceipt := &records[len(records)-1]
	var vetoErr error
	err = w.client.within(ctx, transactionTime, func(ctx context.Context) error {
		if err := w.client.BeginTransaction(); err != nil {
			return err
		}
		err := w.produce(ctx, records)
		if err == nil && veto != nil {
			vetoErr = veto(ctx, sentReceipt.Offset)
		}
		if err := cmp.Or(err, vetoErr); err != nil {
			// This only spares readers the wait for the next writer, or for the timeout.
			_ = w.client.EndTransaction(ctx, kgo.TryAbort)
			return err
		}
		return w.client.EndTransaction(ctx, kgo.TryCommit)
	})
	switch {
	case errors.Is(vetoErr, stream.ErrTwin):
		return vetoErr
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return cmp.Or(w.checkTopics(ctx, records), err)
	case err == nil && !w.hasCommitted:
		err = w.confirm(ctx, sentReceipt)
	}
	w.slot, w.hasCommitted = w.slot+1, err == nil
	return err
}

// checkTopics tells a topic that Encode has got wrong from one that a broker has yet to hear of.
func (w *writer[O]) checkTopics(ctx context.Context, records []kgo.Record) error {
	names := map[string]bool{}
	for i := range records {
		names[records[i].Topic] = true
	}
	w.client.forget()
	topics, err := w.client.describeFully(ctx, slices.Sorted(maps.Keys(names)), topic.exists)
	for _, t := range topics {
		if !t.exists() {
			return errNoTopic(t.name)
		}
	}
	return err
}

func (w *writer[O]) encode(output []stream.Output[O], receipt checkpoint.Receipt) ([]kgo.Record, error) {
	records := make([]kgo.Record, len(output), len(output)+1)
	for i, o := range output {
		record := &records[i]
		record.Topic, record.Key = w.Topic, o.Key
		var err error
		if w.Encode != nil {
			err = w.Encode(o.Value, record)
		} else {
			record.Value, err = json.Marshal(o.Value)
		}
		if err != nil {
			return nil, fmt.Errorf("encode the output of key %.100q: %w", o.Key, err)
		}
	}
	value, err := json.Marshal(receipt)
	return append(records, kgo.Record{Topic: w.receiptTopic, Key: w.receiptKey(), Value: value}), err
}

// produce returns once every record is stored or has failed.
func (w *writer[O]) produce(ctx context.Context, records []kgo.Record) error {
	var mu sync.Mutex
	var first error
	var unanswered sync.WaitGroup
	answer := func(record *kgo.Record, err error) {
		defer unanswered.Done()
		mu.Lock()
		defer mu.Unlock()
		if err != nil && first == nil {
			first = fmt.Errorf("topic %s: %w", record.Topic, err)
		}
	}
	unanswered.Add(len(records))
	for i := range records {
		w.client.Produce(ctx, &records[i], answer)
	}
	flushErr := w.client.Flush(ctx)
	unanswered.Wait()
	// franz-go 1.22 sends a topic's first records before it lists that topic's partitions, and
	// ends a transaction that has no listed partition without committing it, and without an error.
	// Nothing is left to abort here, but this call waits for the lock under which both happen.
	return cmp.Or(first, flushErr, w.client.AbortBufferedRecords(ctx))
}

func (w *writer[O]) Close() error {
	w.client.close()
	return nil
}
