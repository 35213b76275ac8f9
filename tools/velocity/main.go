// Velocity sums each card's payments by the minute, from Kafka to Kafka, exactly once.
// Kill it at any moment, or run several: each sum is in the output one time.
//
// job.go has the state and the timers, and is the part to copy.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/holdfast/holdfast/stateengine/otelmetrics"
	"github.com/holdfast/holdfast/stateengine/stream"
	"github.com/holdfast/holdfast/stateengine/stream/kafka"
	"github.com/holdfast/holdfast/tools/internal/example"
	"github.com/holdfast/holdfast/tools/internal/exit"
)

var help = `Usage: velocity --checkpoint URL --brokers HOST:PORT --from TOPIC --to TOPIC [flags]

It reads payments, with the time in milliseconds and the card as the record's key:
  {"id":1,"card":7,"amount":250,"time":1700000000000}
It ignores an id that it has seen for that card within the hour. It writes each
minute's sum once the input has gone 30 seconds past that minute's end:
  {"card":7,"end":1700000040000,"sum":250}
It runs until it is stopped. A second one stands by or, with --group, shares the work.` +
	exit.Help("stopped", "a topic is absent, input is bad or lost, or the checkpoint is damaged or refused")

var (
	command  = example.NewService("velocity", help)
	brokers  = command.Flags.String("brokers", "", "reach Kafka at `HOST:PORT`, or several with commas")
	from     = command.Flags.String("from", "", "read payments from this `TOPIC`, starting at the earliest")
	to       = command.Flags.String("to", "", "write sums to this `TOPIC`")
	group    = command.Flags.String("group", "", "share the partitions among the processes in the consumer group `NAME`")
	listen   = command.Flags.String("listen", "", "serve /cards/NUMBER and /metrics at `HOST:PORT`")
	receipts = command.Flags.String("receipt-topic", "", "keep the receipts in this `TOPIC` (default: that of --to, and -receipts)")
	ignored  = command.Flags.String("ignore-receipt", "", "go on past the `RECEIPT` that an error names, though sums may be doubled")

	options       stream.Options
	clientOptions []kgo.Opt // where TLS and SASL would go
)

func main() { command.Serve(run) }

func run(ctx context.Context) error {
	if *brokers == "" || *from == "" || *to == "" || *from == *to {
		return exit.Misuse.Errorf("give --brokers, and two different topics as --from and --to")
	}
	storage, err := command.OpenCheckpoint(ctx)
	if err != nil {
		return err
	}
	cluster, job := kafka.NewCluster(*brokers, clientOptions...), newJob()
	job.Source = &kafka.Source[payment]{Cluster: cluster, Topics: []string{*from}, Group: *group, Decode: decodePayment}
	job.Sink = &kafka.Sink[minuteSum]{Cluster: cluster, Topic: *to, ReceiptTopic: *receipts}
	options.Options, options.IgnoreReceipt = command.Options, *ignored
	if *listen != "" {
		job.Readers, options.Monitor = &stream.Readers[int64]{}, &stream.Monitor{}
		if err := serve(ctx, job.Readers, options.Monitor); err != nil {
			return err
		}
	}
	return stream.Run(ctx, storage, job, &options)
}

func serve(ctx context.Context, readers *stream.Readers[int64], monitor *stream.Monitor) error {
	exporter, err := prometheus.New()
	if err != nil {
		return err
	}
	if _, err := otelmetrics.RegisterStream(metric.NewMeterProvider(metric.WithReader(exporter)), monitor, nil); err != nil {
		return err
	}
	routes := http.NewServeMux() // the default one may have a library's debugging pages
	routes.Handle("GET /metrics", promhttp.Handler())
	routes.HandleFunc("GET /cards/{card}", func(w http.ResponseWriter, r *http.Request) {
		card, err := strconv.ParseInt(r.PathValue("card"), 10, 64)
		if err != nil {
			http.Error(w, "a card is a whole number", http.StatusBadRequest)
		} else if sum, err := totalOf(readers, card); err != nil {
			http.Error(w, "this process cannot read that card now", http.StatusServiceUnavailable)
		} else {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"total":%d}`+"\n", sum)
		}
	})
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", *listen)
	if err == nil {
		slog.Info("listening", "address", listener.Addr())
		server := &http.Server{Handler: routes, ReadHeaderTimeout: time.Minute}
		go func() { slog.Error("stopped serving", "error", server.Serve(listener)) }()
	}
	return err
}
