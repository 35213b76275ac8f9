package streamtest

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/stateengine/stream"
)

// TestSink holds a sink to the contract of stream.Sink. Each call of fresh returns one that is
// empty, and a function that returns what the sink's readers would see, in any order.
//
// It cannot crash a Write half way. To show that one is atomic, inject faults of your own.
func TestSink(t *testing.T, fresh func(t *testing.T) (sink stream.Sink[string], read func() []string)) {
	for name, test := range map[string]func(*sinkTest){
		"KeepsTheNewestReceipt":     (*sinkTest).keepsReceipt,
		"GivesReceiptsInOrder":      (*sinkTest).givesReceiptsInOrder,
		"KeepsQueriesApart":         (*sinkTest).keepsQueriesApart,
		"TwoWritersDoubleNothing":   (*sinkTest).doublesNothing,
		"TakesAnEarlierBatchNumber": (*sinkTest).takesEarlierNumber,
	} {
		t.Run(name, func(t *testing.T) {
			s := &sinkTest{T: t, query: uuid.NewString()}
			s.sink, s.read = fresh(t)
			test(s)
		})
	}
}

type sinkTest struct {
	*testing.T
	sink  stream.Sink[string]
	read  func() []string
	query string
}

func (s *sinkTest) receipt(number int64) checkpoint.Receipt {
	at := time.UnixMilli(1_700_000_000_000 + number).UTC()
	return checkpoint.Receipt{Epoch: 1, History: fmt.Sprint("history", number), Previous: fmt.Sprint("history", number-1), Info: checkpoint.Info{
		QueryID: s.query, Number: number, Timestamp: at, Watermark: at, Partitions: 4,
		Start: []string{strconv.FormatInt(number, 10)}, End: []string{`{"input":"` + s.query + `","at":"<é>"}`, strconv.FormatInt(number+1, 10)},
	}}
}

func (s *sinkTest) open(want checkpoint.Receipt) stream.Writer[string] {
	s.Helper()
	writer, got, err := s.sink.Open(s.Context(), session(s.T, s.query))
	must(s.T, err)
	s.Cleanup(func() { must(s.T, writer.Close()) })
	if !reflect.DeepEqual(got, want) {
		s.Fatalf("the receipt is %+v, want %+v", got, want)
	}
	return writer
}

func (s *sinkTest) write(writer stream.Writer[string], number int64, values ...string) error {
	var output []stream.Output[string]
	for _, value := range values {
		output = append(output, stream.Output[string]{Value: value, Key: []byte(value)})
	}
	return writer.Write(s.Context(), output, s.receipt(number))
}

func (s *sinkTest) wantOutput(want ...string) {
	s.Helper()
	if got := slices.Sorted(slices.Values(s.read())); !slices.Equal(got, want) {
		s.Errorf("the output is %q, want %q", got, want)
	}
}

func (s *sinkTest) keepsReceipt() {
	writer := s.open(checkpoint.Receipt{})
	must(s.T, s.write(writer, 0, "a", "b", "b"))
	must(s.T, s.write(writer, 1, "c"))
	must(s.T, s.write(s.open(s.receipt(1)), 2))
	s.open(s.receipt(2))
	s.wantOutput("a", "b", "b", "c")
}

// A writer need not be a stream.ReceiptKeeper. One that is keeps at least these few.
func (s *sinkTest) givesReceiptsInOrder() {
	other := *s
	other.query = uuid.NewString()
	ours, theirs := s.open(checkpoint.Receipt{}), other.open(checkpoint.Receipt{})
	var want, got []checkpoint.Receipt
	for _, number := range []int64{3, 4, 1, 4} {
		must(s.T, s.write(ours, number))
		must(s.T, other.write(theirs, number))
		want = append(want, s.receipt(number))
	}
	keeper, keeps := s.open(s.receipt(4)).(stream.ReceiptKeeper)
	if !keeps {
		return
	}
	for receipt, err := range keeper.Receipts(s.Context()) {
		must(s.T, err)
		got = append(got, receipt)
	}
	if !reflect.DeepEqual(got, want) {
		s.Errorf("the receipts are %+v, want %+v", got, want)
	}
}

func (s *sinkTest) keepsQueriesApart() {
	other := *s
	other.query = uuid.NewString()
	ours := s.open(checkpoint.Receipt{})
	must(s.T, s.write(ours, 0, "a"))
	theirs := other.open(checkpoint.Receipt{})
	must(s.T, s.write(ours, 1, "b"))
	for number := range int64(100) {
		must(s.T, other.write(theirs, number))
	}
	s.open(s.receipt(1))
	other.open(other.receipt(99))
	s.wantOutput("a", "b")
}

// Both writers have seen batch 0 as the newest, and send batch 1.
func (s *sinkTest) doublesNothing() {
	stalled := s.open(checkpoint.Receipt{})
	must(s.T, s.write(stalled, 0, "a"))
	successor := s.open(s.receipt(0))
	stalledErr, successorErr := s.write(stalled, 1, "b"), s.write(successor, 1, "b")
	if stalledErr != nil {
		must(s.T, successorErr)
	}
	for _, err := range []error{stalledErr, successorErr} {
		if err != nil && !errors.Is(err, stream.ErrUnavailable) {
			s.Errorf("a writer that has lost gives %v, want stream.ErrUnavailable, so that its job looks again", err)
		}
	}
	s.open(s.receipt(1))
	s.wantOutput("a", "b")
}

// After a restore, the batches that follow a rebuild have lower numbers than the sink has seen.
func (s *sinkTest) takesEarlierNumber() {
	must(s.T, s.write(s.open(checkpoint.Receipt{}), 7, "a"))
	must(s.T, s.write(s.open(s.receipt(7)), 5, "b"))
	must(s.T, s.write(s.open(s.receipt(5)), 6, "c"))
	s.open(s.receipt(6))
	s.wantOutput("a", "b", "c")
}
