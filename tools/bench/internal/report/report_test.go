package report

import (
	"encoding/xml"
	"fmt"
	"strings"
	"testing"
)

func line(part, side, fields string) string {
	return fmt.Sprintf(`{"part":%q,"side":%q,"result":{%s}}`+"\n", part, side, fields)
}

// stateLine is a run of the state workload in which everything takes the given time.
func stateLine(part, side string, time float64) string {
	return line(part, side, fmt.Sprintf(`"flags":{"keys":"1000000","budget-mb":"512"},"digest":"1000000:41eced24","max_rss_mb":%g,"rmw_ops_per_s":%g,`+
		`"load_s":%[3]g,"upload_s":%[3]g,"overwrite_s":%[3]g,"restore_s":%[3]g,"commit_p50_ms":%[3]g,"commit_p99_ms":%[3]g,"batch_p99_ms":%[3]g`, 200*time, 300_000/time, time))
}

func statePart() string {
	text := line("state", sparkReadsHoldfast, `"digest":"1000000:41eced24"`)
	for _, noise := range []float64{2, 1, 0.9} {
		for side, time := range map[string]float64{spark: 3.5, pebble: 0.8, holdfast: 1, "prefetch": 0.5, "row-checksums": 1.1, "fsync": 2} {
			text += stateLine("state", side, time*noise)
		}
		text += line("state", "plain-file", `"create_p50_ms":0.625`)
	}
	return text
}

func streamLine(part, side string, n int) string {
	return line(part, side, fmt.Sprintf(`"digest":"9:1","ops_per_s":%d,"run_s":%[2]d,"run_cpu_s":%[2]d,"commit_p50_ms":%[2]d,"commit_p99_ms":%[2]d,`+
		`"batch_p50_ms":%[2]d,"batch_p99_ms":%[2]d,"written_bytes":%[2]d000000,"stored_bytes":%[2]d,"written_files":%[2]d001,"deleted_files":%[2]d,`+
		`"snapshots":%[2]d,"max_rss_mb":%[2]d`, 60_000/n, n))
}

func velocityPart() (text string) {
	for side, seconds := range map[string]float64{"flink": 50, holdfast: 10, "one-loop": 40, "lookups": 11, tenfold: 120, "stream": 12.5, "stream-tenfold": 110} {
		text += line("velocity", side, fmt.Sprintf(`"flags":{"budget-mb":"512"},"events":2000000,"cards":200000,"digest":"1654464:f0f5485038589f48",`+
			`"batch_p50_ms":80,"lookup_p99_ms":0.04,"lookup_late_p99_ms":20,"events_per_s":%g,"run_s":%g,"max_rss_mb":%g`, 2e6/seconds, seconds, 520+seconds))
	}
	return text
}

func tripsPart() (text string) {
	for side, trips := range map[string]float64{"short-replay": 3, "long-replay": 3, "one-of-many": 4.9, "all-of-many": 5} {
		text += line("trips", side, fmt.Sprintf(`"touched":1,"partitions":200,"latency_ms":50,"batch_p50_trips":%g,"batch_p50_ms":%g,"batch_max_ms":450,`+
			`"requests_per_batch":410,"restore_s":1,"restore_requests":3,"replayed":9`, trips, 50*trips))
	}
	return text
}

func requestsPart() (text string) {
	const common = `"flags":{"budget-mb":"512"},"rows":400,`
	for _, c := range requestsCases() {
		packed := `"put":2,"list":0.25,"get":0.125,"head":2,"delete":0.125,"most_replayed":9,"max_rss_mb":300`
		if c == (requestsCase{200, "large", "empty"}) {
			packed = `"put":3,"list":0.25,"get":2,"head":2,"delete":0,"most_replayed":4097,"max_rss_mb":640`
		}
		text += line("requests", c.side("packed"), common+packed+`,"restore_objects":13,"restore_requests":45`)
		text += line("requests", c.side("spark"), common+`"put":400,"list":100,"get":300,"head":100,"delete":100,"restore_objects":116,"restore_requests":151`)
	}
	return text
}

func markdown(runs string) (string, error) {
	results, err := Read(strings.NewReader(runs))
	if err != nil {
		return "", err
	}
	var out strings.Builder
	err = results.Markdown(&out)
	return out.String(), err
}

func TestTables(t *testing.T) {
	for _, tt := range []struct {
		part, runs string
		want       []string
	}{
		{"state", statePart(), []string{
			"| Median of 3 | Spark | Pebble | Holdfast |",
			"| load | 3.50 s | 0.800 s | 1.00 s | 0.80 | 3.50 | ≥ 3 |",
			"| restore | 3.50 s | 0.800 s | 1.00 s | 0.80 | 3.50 | ≥ 4, **missed** |",
			"| the same, with prefetch | 85,700/s | 375,000/s | 600,000/s | 1.60 | 7.00 | ≥ 3 |",
			"none: read-modify-write | 273,000/s | 300,000/s | 1.10 | ≤ 1.05, **missed** |",
			"one durable file | 1.00 ms | 0.625 ms | 1.60 | ≤ 2 |",
			"budget | 800 MiB | 512 MiB | 1.56 | ≤ 1.5, **missed** |",
		}},
		{"default", stateLine("default", spark, 4) + stateLine("default", spark, 8) + stateLine("default", holdfast, 1) + stateLine("default", holdfast, 3), []string{
			"| Median of 2 | Spark | Holdfast | Better by |\n|---|---|---|---|\n| load | 6.00 s | 2.00 s | 3.00 |\n",
		}},
		{"large", stateLine("large", spark, 2) + stateLine("large", holdfast, 3.2) + stateLine("large", "tenth", 0.2), []string{
			"| One run |",
			"| restore | 2.00 s | 3.20 s | 0.62 | ≥ 1, **missed** |",
			"load, against a tenth of the rows | 3.20 s | 0.200 s | 16.00 | ≤ 15, **missed** |",
			"budget | 640 MiB | 512 MiB | 1.25 | ≤ 1.5 |",
		}},
		{"sparse", streamLine("sparse", spark, 12) + streamLine("sparse", holdfast, 3), []string{
			"| bytes written | 12.0 MB | 3.00 MB | 4.00 | ≥ 4 |",
			"| files written | 12,001 | 3,001 | 4.00 |",
		}},
		{"sustained", streamLine("sustained", spark, 12) + streamLine("sustained", holdfast, 3), []string{
			"| 5,000/s | 20,000/s | 4.00 |",
			"| snapshots published | 12 | 3 |  |",
		}},
		{"stores", line("stores", holdfast, `"stores":200,"row_bytes":2147483648,"load_s":9.999,"max_rss_mb":611,"rss_to_budget":1.19`), []string{
			"| 200 | 2,150 MB | 10.0 s | 611 MiB | 1.19 | ≤ 1.5 |",
		}},
		{"cold", line("cold", holdfast, `"flags":{"budget-mb":"512"},"max_rss_mb":448,"download_s":20,"first_commit_s":2.6,"first_commit_serial_s":5,`+
			`"local_s":21,"state_bytes":400000000,"replayed":5,"lookups":50,"link_mb_per_s":20,"latency_ms":50`), []string{
			"against the download | 2.60 s | 20.0 s | 0.130 | ≤ 0.125, **missed** |",
			"after another | 5.00 s | 20.0 s | 0.250 |  |",
			"budget | 448 MiB | 512 MiB | 0.88 | ≤ 1.5 |",
			"has 400 MB, with 5 batches after its snapshot, and the batch 50 lookups. All requests share 20 MB/s",
		}},
		{"velocity", velocityPart(), []string{
			"| events, on every core | 40,000/s | 200,000/s | 5.00 | ≥ 3 |",
			"| events, on one goroutine | 40,000/s | 50,000/s | 1.25 | ≥ 1.5, **missed** |",
			"by hand | 160,000/s | 200,000/s | 0.80 | ≥ 0.85, **missed** |",
			"the cards | 120 s | 10.0 s | 12.00 | ≤ 15 |",
			"beside them | 0.0400 ms | 80.0 ms | 0.000500 | ≤ 0.01 |",
			"budget | 640 MiB | 512 MiB | 1.25 | ≤ 1.5 |",
		}},
		{"trips", tripsPart(), []string{"| 1 of 200 touched, 9 to replay | 245 ms | 4 | ≤ 4 | 450 ms |", "| 250 ms | 5 | ≤ 4, **missed** |"}},
		{"requests", requestsPart(), []string{
			"| 4 small stores, busy | 4.50 | ≤ 7 | 2.25 | ≤ 3 | $31 | 1,000 | 500 | $6,895 |",
			"| 200 large stores, empty | 7.25 | ≤ 7, **missed** | 3.25 | ≤ 3, **missed** | $46 |",
			"| 4 small stores, busy | 9 | ≤ 4096 | 13 | 45 | 116 | 151 |",
			"| 200 large stores, empty | 4,097 | ≤ 4096, **missed** |",
			"budget | 640 MiB | 512 MiB | 1.25 | ≤ 1.5 |",
		}},
	} {
		t.Run(tt.part, func(t *testing.T) {
			got, err := markdown(tt.runs)
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range tt.want {
				if !strings.Contains(got, want) {
					t.Errorf("no %q in:\n%s", want, got)
				}
			}
		})
	}
}

func TestUnsoundRunsGiveNoFigures(t *testing.T) {
	for want, runs := range map[string]string{
		"must be 1000000:41eced24":                  strings.ReplaceAll(statePart(), "41eced24", "00000000"),
		"spark-reads-holdfast has 1000000:00000000": strings.Replace(statePart(), "41eced24", "00000000", 1),
		"pebble has 1000000:00000000":               statePart() + strings.Replace(stateLine("state", pebble, 1), "41eced24", "00000000", 1),
		"must be 1654464:f0f5485038589f48":          strings.ReplaceAll(velocityPart(), "1654464", "1654463"),
		"holdfast has 9:2":                          streamLine("sparse", spark, 1) + strings.Replace(streamLine("sparse", holdfast, 1), "9:1", "9:2", 1),
		"there is no run of holdfast":               stateLine("default", spark, 1),
		"has no usable load_s":                      strings.ReplaceAll(statePart(), "load_s", "other"),
		`line 1: there is no part "stat"`:           line("stat", spark, ""),
		"line 2: unexpected end":                    stateLine("state", spark, 1) + "{",
		"there are no runs":                         "",
	} {
		if got, err := markdown(runs); got != "" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, %v; want only an error with %q", got, err, want)
		}
	}
}

func TestAnUnsoundPartLeavesTheOthers(t *testing.T) {
	if got, err := markdown(stateLine("default", spark, 1) + tripsPart()); err == nil || !strings.HasPrefix(got, "### Round trips") {
		t.Errorf("got %q, %v; want the round trips and an error", got, err)
	}
}

func TestChartIsToScale(t *testing.T) {
	results, err := Read(strings.NewReader(statePart()))
	if err != nil {
		t.Fatal(err)
	}
	svg, err := results.Chart()
	if err != nil {
		t.Fatal(err)
	}
	var chart struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal(svg, &chart); err != nil || len(chart.Bars) != len(stateMeasures) {
		t.Fatalf("%d bars, %v; want %d", len(chart.Bars), err, len(stateMeasures))
	}
	for i, m := range stateMeasures {
		want := longestBar / 2.0
		if m.side == "prefetch" {
			want = longestBar
		}
		if chart.Bars[i].Width != want {
			t.Errorf("the bar for %s is %g long, want %g", m.label, chart.Bars[i].Width, want)
		}
	}
}
