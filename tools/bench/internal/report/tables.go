package report

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
)

// The sides that several tables name.
const (
	holdfast           = "holdfast"
	spark              = "spark"
	pebble             = "pebble"
	sparkReadsHoldfast = "spark-reads-holdfast"
	tenfold            = "tenfold"
)

const (
	mostRSSToBudget = 1.5
	mostRoundTrips  = 4
)

type section struct {
	part, title string
	write       func(*page)
}

var sections = []section{
	{"state", "Against tuned Spark and Pebble", (*page).state},
	{"default", "With both sides' default flags", (*page).defaults},
	{"large", "State larger than the budget", (*page).large},
	{"sparse", "Many partitions, of which a batch touches five", (*page).sparse},
	{"sustained", "With snapshots and retention running", (*page).sustained},
	{"velocity", "Typed state, against Flink", (*page).velocity},
	{"cold", "A start on an empty disk", (*page).coldStart},
	{"stores", "Many stores under one budget", (*page).stores},
	{"trips", "Round trips", (*page).trips},
	{"requests", "Requests and dollars", (*page).requests},
}

var stateMeasures = []measure{
	{label: "load", field: "load_s", atLeast: 3},
	{label: "snapshot upload", field: "upload_s", atLeast: 2},
	{label: "overwrite", field: "overwrite_s"},
	{label: "restore", field: "restore_s", atLeast: 4},
	{label: "read-modify-write", field: "rmw_ops_per_s", atLeast: 2},
	{label: "the same, with prefetch", field: "rmw_ops_per_s", atLeast: 3, side: "prefetch"},
	{label: "commit, p50", field: "commit_p50_ms", atLeast: 4},
	{label: "commit, p99", field: "commit_p99_ms", atLeast: 4},
	{label: "whole small batch, p99", field: "batch_p99_ms"},
}

// Markdown writes the tables of each part that has runs. It leaves out a part
// that is incomplete or has a wrong digest, and reports that as an error. A
// missed target is only marked.
func (r *Results) Markdown(w io.Writer) error {
	var errs []error
	for _, s := range sections {
		if r.parts[s.part] == nil {
			continue
		}
		p := &page{part: part{sides: r.parts[s.part]}}
		if s.write(p); p.err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", s.part, p.err))
			continue
		}
		if _, err := fmt.Fprintf(w, "### %s\n%s\n", s.title, &p.text); err != nil {
			return err
		}
	}
	return errors.Join(errs...)
}

// A page is the text of one part.
type page struct {
	part
	text strings.Builder
}

func (p *page) table(columns ...string) {
	first := fmt.Sprintf("Median of %d", p.runs())
	if p.runs() == 1 {
		first = "One run"
	}
	fmt.Fprintf(&p.text, "\n| %s | %s |\n|---%s|\n", first, strings.Join(columns, " | "), strings.Repeat("|---", len(columns)))
}

func (p *page) row(cells ...string) { fmt.Fprintf(&p.text, "| %s |\n", strings.Join(cells, " | ")) }

func (p *page) note(format string, args ...any) { fmt.Fprintf(&p.text, "\n"+format+"\n", args...) }

// againstSpark writes a table of measures, with a column for their targets if any has one.
func (p *page) againstSpark(measures ...measure) {
	columns := []string{"Spark", "Holdfast", "Better by", "Target"}
	if !slices.ContainsFunc(measures, func(m measure) bool { return m.atLeast > 0 }) {
		columns = columns[:3]
	}
	p.table(columns...)
	for _, m := range measures {
		better := p.better(m.field, holdfast, spark)
		p.row([]string{m.label, p.cell(spark, m.field), p.cell(holdfast, m.field), ratio(better), atLeast(better, m.atLeast)}[:1+len(columns)]...)
	}
}

// counts adds rows to a table from againstSpark, for measures of which neither more nor less is better.
func (p *page) counts(measures ...measure) {
	for _, m := range measures {
		p.row(m.label, p.cell(spark, m.field), p.cell(holdfast, m.field), "")
	}
}

// limits starts a table of figures that are set against one of Holdfast's own.
func (p *page) limits() { p.table("Measured", "Against", "Ratio", "Target") }

func (p *page) limit(label, side, base, field string, most float64) {
	cost := p.better(field, base, side)
	p.row(label, p.cell(side, field), p.cell(base, field), ratio(cost), atMost(cost, most))
}

// peak sets the highest of all the sides' runs against the budget of the first.
func (p *page) peak(sides ...string) {
	peak, budget := 0.0, p.numericFlag(sides[0], "budget-mb")
	for _, side := range sides {
		peak = max(peak, p.highest(side, "max_rss_mb"))
	}
	p.row("highest peak memory, against the budget", count(peak)+" MiB", count(budget)+" MiB", ratio(peak/budget), atMost(peak/budget, mostRSSToBudget))
}

var ourStateSides = []string{holdfast, "prefetch", "row-checksums", "fsync"}

func (p *part) tunedDigest() string {
	return p.stateDigest(append([]string{spark, pebble, sparkReadsHoldfast}, ourStateSides...)...)
}

func (p *page) state() {
	p.table("Spark", "Pebble", "Holdfast", "Better than Pebble by", "Better than Spark by", "Target")
	for _, m := range stateMeasures {
		better := p.better(m.field, m.ours(), spark)
		p.row(m.label, p.cell(spark, m.field), p.cell(pebble, m.field), p.cell(m.ours(), m.field),
			ratio(p.better(m.field, m.ours(), pebble)), ratio(better), atLeast(better, m.atLeast))
	}

	p.limits()
	for _, m := range stateMeasures {
		if m.side == "" {
			p.limit("row checksums, against none: "+m.label, "row-checksums", holdfast, m.field, 1.05)
		}
	}
	added := p.median("fsync", "commit_p50_ms") - p.median(holdfast, "commit_p50_ms")
	files := added / p.median("plain-file", "create_p50_ms")
	p.row("what `--fsync` adds to a commit, against one durable file", figure(added)+" ms", p.cell("plain-file", "create_p50_ms"), ratio(files), atMost(files, 2))
	p.peak(ourStateSides...)
	p.note("Every side gave the digest `%s`, and so did Spark from Holdfast's checkpoint.", p.tunedDigest())
}

// plainMeasures returns the state workload's measures without prefetch. Some have the target of being ahead.
func plainMeasures(ahead ...string) (measures []measure) {
	for _, m := range stateMeasures {
		if m.atLeast = 0; slices.Contains(ahead, m.label) {
			m.atLeast = 1
		}
		if m.side == "" {
			measures = append(measures, m)
		}
	}
	return measures
}

func (p *page) agreed(digest string) { p.note("Both sides gave the digest `%s`.", digest) }

func (p *page) defaults() {
	p.againstSpark(plainMeasures()...)
	p.agreed(p.stateDigest(spark, holdfast))
}

func (p *page) large() {
	p.againstSpark(plainMeasures("load", "restore", "read-modify-write")...)
	p.limits()
	p.limit("load, against a tenth of the rows", holdfast, "tenth", "load_s", 15)
	p.limit("restore, against a tenth of the rows", holdfast, "tenth", "restore_s", 15)
	p.peak(holdfast)
	p.stateDigest("tenth")
	p.agreed(p.stateDigest(spark, holdfast))
}

var (
	cpu       = measure{label: "CPU time", field: "run_cpu_s"}
	written   = measure{label: "bytes written", field: "written_bytes"}
	memory    = measure{label: "peak memory", field: "max_rss_mb"}
	snapshots = measure{label: "snapshots published", field: "snapshots"}
)

func (p *page) sparse() {
	p.againstSpark(
		measure{label: "batch, p50", field: "batch_p50_ms"},
		measure{label: "batch, p99", field: "batch_p99_ms"},
		measure{label: "all batches and their maintenance", field: "run_s"},
		cpu, measure{label: written.label, field: written.field, atLeast: 4}, measure{label: "files written", field: "written_files"}, memory)
	p.row(snapshots.label, p.cell(spark, snapshots.field), p.cell(holdfast, snapshots.field), "", "")
	p.agreed(p.digest(spark, holdfast))
}

func (p *page) sustained() {
	p.againstSpark(
		measure{label: "read-modify-write, with maintenance", field: "ops_per_s"},
		measure{label: "commit, p50", field: "commit_p50_ms"},
		measure{label: "commit, p99", field: "commit_p99_ms"},
		cpu, written, measure{label: "bytes left in the checkpoint", field: "stored_bytes"}, memory)
	p.counts(snapshots, measure{label: "files deleted", field: "deleted_files"})
	p.agreed(p.digest(spark, holdfast))
}

func (p *page) velocity() {
	const flink, oneLoop, lookups, rate = "flink", "one-loop", "lookups", "events_per_s"
	const stream, streamTenfold = "stream", "stream-tenfold"
	p.table("Flink", "Holdfast", "Better by", "Target")
	for _, m := range []measure{{label: "events, on every core", atLeast: 3}, {label: "events, on one goroutine", atLeast: 1.5, side: oneLoop}} {
		better := p.better(rate, m.ours(), flink)
		p.row(m.label, p.cell(flink, rate), p.cell(m.ours(), rate), ratio(better), atLeast(better, m.atLeast))
	}
	p.limits()
	p.limit("one run of ten times the events and the cards", tenfold, holdfast, "run_s", 15)
	share := p.median(lookups, "lookup_p99_ms") / p.median(lookups, "batch_p50_ms")
	p.row("p99 of lookups from outside, against the batch beside them", p.cell(lookups, "lookup_p99_ms"), p.cell(lookups, "batch_p50_ms"), figure(share), atMost(share, 0.01))
	kept := p.median(stream, rate) / p.median(holdfast, rate)
	p.row("events through package stream, against batches by hand", p.cell(stream, rate), p.cell(holdfast, rate), ratio(kept), atLeast(kept, 0.85))
	p.peak(holdfast, oneLoop, lookups, tenfold, stream, streamTenfold)
	p.note("Through stream, the median time between commits was %s, and %s under ten times the backlog.", p.cell(stream, "batch_p50_ms"), p.cell(streamTenfold, "batch_p50_ms"))
	p.note("Beside the lookups the job did %s. At p99, a lookup first waited %s for a core.", p.cell(lookups, rate), p.cell(lookups, "lookup_late_p99_ms"))
	p.velocityDigest(tenfold, streamTenfold)
	p.agreed(p.velocityDigest(flink, holdfast, oneLoop, lookups, stream))
}

func (p *page) stores() {
	p.table("Stores", "Rows", "Filling", "Highest peak memory", "Against the budget", "Target")
	share := p.highest(holdfast, "rss_to_budget")
	p.row("Holdfast", p.cell(holdfast, "stores"), p.cell(holdfast, "row_bytes"), p.cell(holdfast, "load_s"),
		count(p.highest(holdfast, "max_rss_mb"))+" MiB", ratio(share), atMost(share, mostRSSToBudget))
}

func (p *page) trips() {
	p.table("Batch, p50", "Round trips", "Target", "Slowest batch", "Requests for a batch", "Restore", "Its requests")
	for _, side := range []string{"short-replay", "long-replay", "one-of-many", "all-of-many"} {
		trips := math.Floor(p.median(side, "batch_p50_trips"))
		p.row(p.cell(side, "touched")+" of "+p.cell(side, "partitions")+" touched, "+p.cell(side, "replayed")+" to replay",
			p.cell(side, "batch_p50_ms"), count(trips), atMost(trips, mostRoundTrips), p.cell(side, "batch_max_ms"),
			p.cell(side, "requests_per_batch"), p.cell(side, "restore_s"), p.cell(side, "restore_requests"))
	}
	p.note("Each request has %s added. The round trips are as many of those as fit in the median batch, so they are an upper bound.", p.cell("short-replay", "latency_ms"))
}
