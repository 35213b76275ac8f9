package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
	"github.com/holdfast/holdfast/tools/internal/console"
	"github.com/holdfast/holdfast/tools/internal/exit"
	"github.com/holdfast/holdfast/tools/internal/page"
)

// listedPartitions is how many partitions of a store the text shows: the largest.
const listedPartitions = 10

func (a *app) inspectCommand() *cobra.Command {
	var htmlFile string
	cmd := &cobra.Command{
		Use:        "inspect URL",
		SuggestFor: []string{"describe", "info", "show", "status"},
		Short:      "Describe a checkpoint: batches, schemas, sizes, skew and litter",
		Long: `Describe a checkpoint: its query id and format, each source's offset in words,
a timeline of its batches, and what an uncommitted batch reads. For each store it
gives the schemas, the rows and bytes of each partition, the skew and the snapshot
lag. It also counts the files that nothing needs.

It reads the newest batch's state, changes nothing, and works beside a running
query. It reports the damage that it meets, but only verify looks for it. With
--html it verifies too, and the page has the findings.` +
			exit.Help("described", "described, and damage was met; or not a checkpoint"),
		Example: `  holdfast inspect s3://logs/orders
  holdfast inspect checkpoint --html orders.html
  holdfast inspect checkpoint --json | jq '.stores[].skew'`,
		Args: operands("URL"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.inspect(cmd.Context(), args[0], htmlFile)
		},
	}
	a.jsonFlag(cmd, "print one JSON object, with every batch and partition")
	cmd.Flags().StringVar(&htmlFile, "html", "", "also write a self-contained page with charts and findings to the local `FILE`; only an earlier page is replaced")
	return cmd
}

func (a *app) inspect(ctx context.Context, url string, htmlFile string) error {
	if schemeOf(htmlFile) != "file" || strings.HasPrefix(htmlFile, "file:") {
		return exit.Misuse.Errorf("--html takes a local path, and not a URL")
	}
	if htmlFile != "" {
		if err := cmp.Or(a.checkOutsideCheckpoints(ctx, "--html", htmlFile), checkReplaceable(htmlFile)); err != nil {
			return err
		}
	}
	fsys, err := a.openCheckpoint(ctx, url)
	if err != nil {
		return err
	}
	in, err := admin.Inspect(ctx, fsys, &admin.InspectOptions{Options: a.loggedOptions()})
	a.endWork()
	if err != nil {
		return fmt.Errorf("%s: %w", withoutSecrets(url), err)
	}
	if a.asJSON {
		if err := a.printJSON(in, "  "); err != nil {
			return err
		}
	} else {
		a.printInspection(in, url)
	}
	damaged := len(in.Problems) > 0
	if htmlFile != "" {
		report, err := admin.Verify(ctx, fsys, &admin.VerifyOptions{Options: admin.Options{WorkDir: a.workDir}, SparkURL: sparkURL(url), Progress: a.showProgress})
		a.endWork()
		if err != nil {
			return err
		}
		if err := writePage(htmlFile, in, verdictForPage(report, url)); err != nil {
			return err
		}
		damaged = damaged || report.Status == admin.Damaged
	}
	if damaged {
		return exit.Failed.Errorf("the checkpoint is damaged. To learn what that costs:  holdfast verify %s", typedURL(url))
	}
	if in.StateUnread != "" {
		return exit.CouldNotLook.Errorf("%s: %s", withoutSecrets(url), in.StateUnread)
	}
	return nil
}

// verdictForPage words a report as verify prints it. A page is passed around, so it gets no secret of the URL.
func verdictForPage(report *admin.Report, url string) page.Verdict {
	verdict := page.Verdict{Status: report.Status}
	verdict.Advice, verdict.Command = nextStep(report, withoutSecrets(url))
	for _, c := range groupFindings(report.Findings) {
		c.Message += c.others()
		verdict.Findings = append(verdict.Findings, c.Finding)
	}
	return verdict
}

func writePage(name string, in *admin.Inspection, verdict page.Verdict) error {
	var html bytes.Buffer
	// The name is checked again, since the inspection can take long.
	if err := cmp.Or(page.Write(&html, in, verdict), checkReplaceable(name)); err != nil {
		return err
	}
	if err := os.WriteFile(name, html.Bytes(), 0o666); err != nil {
		return exit.CouldNotLook.Errorf("--html: %w", err)
	}
	return nil
}

// checkReplaceable refuses a file that holds anything but an earlier page.
func checkReplaceable(name string) error {
	// Whatever else is wrong with the name, writing will tell.
	if info, _ := os.Stat(name); info == nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	file, err := os.Open(name)
	if err != nil {
		return exit.CouldNotLook.Errorf("--html: %w", err)
	}
	defer file.Close()
	if !page.IsPage(file) {
		return exit.Failed.Errorf("--html: %s exists, and is not a page of holdfast's; remove it, or name another file", name)
	}
	return nil
}

func (a *app) printFact(name, format string, args ...any) {
	a.stdout.Line("%-11s %s", name, fmt.Sprintf(format, args...))
}

func (a *app) printInspection(in *admin.Inspection, url string) {
	a.printFact("Query", "%s", cmp.Or(in.QueryID, "unknown"))
	a.printFact("Format", "checkpoint v%d by %s; provider %s, encoding %s, codec %s",
		in.Format, in.Writer, cmp.Or(in.Provider, "unknown"), cmp.Or(in.Encoding, "unknown"), cmp.Or(in.Codec, "not recorded"))
	if in.Layout == checkpoint.Packed {
		a.printFact("Layout", "packed, which Spark cannot read")
	}
	a.printFact("Partitions", "%d", in.Partitions)
	a.printFact("Size", "%s in %s", console.Bytes(in.Bytes), console.Count(in.Files, "file"))
	a.printBatches(in)
	a.printTimeline(in.Batches)
	a.printUncommitted(in, url)
	if in.StateUnread != "" {
		a.stdout.Line("")
		a.printFact("State", "not read")
		a.printProblems(in)
		return
	}
	for _, store := range in.Stores {
		a.stdout.Line("")
		a.printStore(store)
	}
	if len(in.Stores) == 0 && in.LatestBatch != nil {
		a.stdout.Line("")
		a.printFact("State", "none, which is right only if the query has no stateful operator")
	}
	a.stdout.Line("")
	if len(in.Litter) == 0 {
		a.printFact("Litter", "none")
	}
	for _, l := range in.Litter {
		a.printFact("Litter", "%s: %s (%s), such as %s", page.Kind(l.Kind), console.Number(l.Files), console.Bytes(l.Bytes), l.Example)
	}
	a.printProblems(in)
}

func (a *app) printProblems(in *admin.Inspection) {
	for _, problem := range in.Problems {
		a.printFact("Damaged", "%s", strings.ReplaceAll(problem, "\n", "; "))
	}
}

func (a *app) printBatches(in *admin.Inspection) {
	numbers := map[bool][]int64{}
	for _, b := range in.Batches {
		numbers[b.Committed] = append(numbers[b.Committed], b.Number)
	}
	a.printFact("Committed", "%s", spellRuns(numbers[true]))
	if len(numbers[false]) > 0 {
		a.printFact("Uncommitted", "%s", spellRuns(numbers[false]))
	}
	for _, b := range in.Batches {
		if in.LatestBatch == nil || b.Number != *in.LatestBatch {
			continue
		}
		a.printFact("Latest", "batch %d; planned at: %s; watermark: %s", b.Number, spellTime(b.Timestamp), spellTime(b.Watermark))
		a.printSources(b)
	}
}

func (a *app) printStore(s admin.StoreInfo) {
	a.stdout.Line("Operator %d (%s), store %s", s.Operator, cmp.Or(s.OperatorName, "name not recorded"), s.Name)
	short := ""
	if slices.ContainsFunc(s.Partitions, func(p admin.PartitionInfo) bool { return p.Unreadable }) {
		short = ", in the partitions that can be read"
	}
	a.printFact("  Rows", "%s, of %s%s; %s stored for all versions", console.Number(s.Rows), console.Bytes(s.RowBytes), short, console.Bytes(s.StoredBytes))
	a.printFact("  Skew", "%.2f (the largest partition over the mean)", s.Skew)
	a.printFact("  Lag", "up to %s since a snapshot", console.Count(s.SnapshotLag, "version"))
	for _, f := range s.Families {
		if len(s.Families) > 1 || f.Name != "default" {
			a.printFact("  State", "%s (%s), %s", f.Name, f.Kind, console.Count(f.Rows, "row"))
		}
		a.printFact("    key", "%s", cmp.Or(f.Key, "bytes"))
		a.printFact("    value", "%s", cmp.Or(f.Value, "bytes"))
	}
	shown := slices.Clone(s.Partitions)
	if len(shown) > listedPartitions {
		slices.SortStableFunc(shown, func(a, b admin.PartitionInfo) int { return cmp.Compare(b.RowBytes, a.RowBytes) })
		shown = shown[:listedPartitions]
	}
	const columns = "  %9v  %11v  %10v  %10v  %4v  %v"
	a.stdout.Line(columns, "PARTITION", "ROWS", "SIZE", "STORED", "LAG", "SNAPSHOTS")
	for _, p := range shown {
		rows, size := console.Number(p.Rows), console.Bytes(p.RowBytes)
		if p.Unreadable {
			rows, size = "damaged", "?"
		}
		a.stdout.Line(columns, p.Number, rows, size, console.Bytes(p.StoredBytes), p.SnapshotLag, spellRuns(p.Snapshots))
	}
	if rest := len(s.Partitions) - len(shown); rest > 0 {
		a.stdout.Line("  These are the largest; --json and --html have the other %s too.", console.Number(rest))
	}
}

// spellRuns spells ascending numbers, as in "0-4, 7".
func spellRuns(numbers []int64) string {
	var runs []string
	for first, last := range page.Runs(numbers) {
		if first == last {
			runs = append(runs, strconv.FormatInt(first, 10))
		} else {
			runs = append(runs, fmt.Sprintf("%d-%d", first, last))
		}
	}
	return cmp.Or(strings.Join(runs, ", "), "none")
}

func spellTime(t time.Time) string {
	if t.IsZero() {
		return "none"
	}
	return t.Format(time.RFC3339Nano)
}
