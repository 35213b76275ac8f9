package batchlog

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/holdfast/holdfast/stateengine/internal/format"
	"github.com/holdfast/holdfast/stateengine/internal/format/pack"
	"github.com/holdfast/holdfast/vfs"
)

// These follow Spark's OffsetSeqLog and CommitLog. Each "later" is a key that no Spark has yet.
const (
	offsetsV1 = "v1\n" + `{"batchWatermarkMs":1,"later":[1.0],"batchTimestampMs":2,"conf":{"z":"<","a":"b"}}` + "\n" + `{"logOffset":4}` + "\n-"
	offsetsV2 = "v2\n" + `{"batchWatermarkMs":1,"batchTimestampMs":2,"conf":{"z":"<"},"sourceMetadataInfo":{},"later":{}}` +
		"\n" + `clicks:{"a:b":{"0":77}}` + "\nbackfill:-"
	continuous = "v1\n\n" + `{"0":{"value":3}}`
	activeSink = `"out":{"sinkName":"out","commitOffset":"-","providerName":"p","apiVersion":"DSv2","isActive":true}`
	commitV3   = "v3\n" + `{"nextBatchWatermarkMs":5,"stateUniqueIds":{"0":[["a"]]},"sinkMetadataMap":{` + activeSink + `},"later":1e3}`
)

func verdictOf(err error) string {
	switch {
	case errors.Is(err, format.ErrNewer):
		return "newer"
	case errors.Is(err, format.ErrMalformed):
		return "malformed"
	case errors.Is(err, vfs.ErrInvalid):
		return "invalid"
	}
	return fmt.Sprint(err)
}

func TestAPackedCommitAmongTheOffsetsIsNoNewerFormat(t *testing.T) {
	_, err := ParseOffsets(pack.Encode([]byte("{}"), 1, "a", nil))
	if got := verdictOf(err); got != "malformed" {
		t.Errorf("it is %s: %v", got, err)
	}
}

func TestSourcesOfEachVersion(t *testing.T) {
	const evolving = `{"conf":{"spark.sql.streaming.queryEvolution.enableSourceEvolution":"true"}}`
	for text, want := range map[string]string{
		offsetsV1:                   `[{0 {"logOffset":4}} {1 -}]`,
		offsetsV2:                   `[{backfill -} {clicks {"a:b":{"0":77}}}] named`,
		continuous:                  `[{0 {"0":{"value":3}}}] continuous`,
		"v2\n{}\n10:c\n2:b\n0:a":    `[{0 a} {2 b} {10 c}]`,
		"v2\n" + evolving + "\n7:a": `[{7 a}] named`,
		"v2\n{}":                    "malformed",
		"v2\n\n0:a":                 "malformed", // Spark demands the JSON
		"v2\n{}\n77":                "malformed",
		"v2\n{}\n0:":                "malformed",
		"v2\n{}\n{\"logOffset\":4}": "malformed",
		"v2\n{}\n../up:4":           "malformed",
		"v2\n{}\na:1\nb:2\na:3":     "malformed",
		"v1\n\n":                    "malformed",
		"v1" + offsetsV2[2:]:        "malformed",
		"v3\n{}\n0:a":               "newer",
		"v2\n" + `{"controlBatchInfo":{"operationType":"x"}}` + "\n0:a": "newer",
		"v2\n" + `{"controlBatchInfo":null}` + "\n0:a":                  "[{0 a}]",
	} {
		o, err := ParseOffsets([]byte(text))
		got := verdictOf(err)
		if err == nil {
			got = fmt.Sprint(o.Sources()) + map[bool]string{true: " named"}[o.Named()] + map[bool]string{true: " continuous"}[o.Continuous]
		}
		if got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestCommitsOfVersion3(t *testing.T) {
	withSinks := func(sinks string) string {
		return "v3\n" + `{"nextBatchWatermarkMs":0,"sinkMetadataMap":{` + sinks + "}}"
	}
	other := strings.ReplaceAll(activeSink, "out", "old")
	for text, want := range map[string]string{
		commitV3:              "format 2",
		withSinks(activeSink): "format 1",
		strings.Replace(commitV3, `{"0":[["a"]]}`, "{}", 1):                      "format 2", // of a query without state
		withSinks(activeSink + "," + strings.Replace(other, "true", "false", 1)): "format 1",
		withSinks(strings.Replace(activeSink, `,"isActive":true`, "", 1)):        "format 1",
		withSinks(activeSink + "," + other):                                      "malformed",
		withSinks(strings.Replace(activeSink, "true", "false", 1)):               "malformed",
		withSinks(strings.Replace(activeSink, "apiVersion", "apiVersiom", 1)):    "malformed",
		withSinks(""):       "malformed",
		"v3\n{}":            "malformed",
		"v3":                "malformed",
		"v1\n\n":            "malformed",
		"v2" + commitV3[2:]: "malformed",
		"v4" + commitV3[2:]: "newer",
	} {
		c, err := ParseCommit([]byte(text))
		got := verdictOf(err)
		if err == nil {
			got = map[bool]string{false: "format 1", true: "format 2"}[c.FormatV2]
		}
		if got != want {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestRewriteChangesNothingElse(t *testing.T) {
	set := func(id, offset string) func(*Offsets) error {
		return func(o *Offsets) error { return o.SetOffset(id, offset) }
	}
	watermark := func(o *Offsets) error { o.WatermarkMs = 9; return nil }
	conf := func(o *Offsets) error { o.SetConf("z", "&"); o.SetConf("new", "1"); delete(o.Conf, "a"); return nil }
	for _, c := range []struct {
		text     string
		edit     func(*Offsets) error
		old, now string // or now alone, for an error
	}{
		{offsetsV1, set("1", " 7 "), "\n-", "\n7"},
		{offsetsV1, set("2", NoOffset), "\n-", "\n-\n-"},
		{offsetsV1, watermark, `Ms":1`, `Ms":9`},
		{offsetsV1, conf, `{"z":"<","a":"b"}`, `{"z":"&","new":"1"}`},
		{offsetsV2, set("clicks", "8"), `{"a:b":{"0":77}}`, "8"},
		{offsetsV2, set("added", "8"), "backfill:-", "backfill:-\nadded:8"},
		{offsetsV2, watermark, `Ms":1`, `Ms":9`},
		{continuous, set("0", "{}"), `{"0":{"value":3}}`, "{}"},
		{continuous, watermark, "", "invalid"},
		{offsetsV1, set("3", "7"), "", "invalid"},
		{offsetsV1, set("clicks", "7"), "", "invalid"},
		{offsetsV1, set("0", "7\n8"), "", "invalid"},
		{offsetsV1, set("0", " "), "", "invalid"},
		{offsetsV2, set("a:b", "7"), "", "invalid"},
		{"v1\n" + `{"batchWatermarkMs":1,"batchWatermarkMs":2}` + "\n0", watermark, "", "malformed"},
	} {
		got, err := RewriteOffsets([]byte(c.text), c.edit)
		want := strings.Replace(c.text, c.old, c.now, 1)
		if c.old == "" {
			got, want = []byte(verdictOf(err)), c.now
		}
		if string(got) != want {
			t.Errorf("got %q, %v\nwant %q", got, err, want)
		}
	}

	got, err := RewriteCommit([]byte(commitV3), func(c *Commit) { c.NextWatermarkMs, c.IDs["0"] = 6, [][]string{{"b"}, {"c"}} })
	if want := strings.NewReplacer(`Ms":5`, `Ms":6`, `[["a"]]`, `[["b"],["c"]]`).Replace(commitV3); string(got) != want {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
}

// checkRewrites holds any entry of Spark's that parses to what the commands rely on.
func checkRewrites(t *testing.T, data []byte) {
	original, _ := tidy(data)
	wantOriginal := func(rewritten []byte, err error) {
		if _, left := tidy(rewritten); err != nil || left != 0 || !bytes.Equal(rewritten, original) {
			t.Errorf("%q, which was %q, came back as %q: %v", data, original, rewritten, err)
		}
	}
	if o, err := ParseOffsets(data); err == nil && o.Holdfast == nil {
		wantOriginal(RewriteOffsets(data, func(*Offsets) error { return nil }))
		for _, source := range o.Sources() {
			if offset, ok := o.OffsetOf(source.ID); !ok || offset != source.Offset || !sourceName.MatchString(source.ID) {
				t.Errorf("%q: source %+v has the offset %q", data, source, offset)
			}
		}
	}
	if c, err := ParseCommit(data); err == nil && c.Holdfast == nil {
		wantOriginal(RewriteCommit(data, func(*Commit) {}))
	}
}

func TestTidy(t *testing.T) {
	const object = `{"batchWatermarkMs":0}`
	for _, c := range []struct {
		text, original string
		edits          edits
	}{
		{offsetsV1, offsetsV1, 0},
		{continuous, continuous, 0},
		{"v1\n{}\nnot JSON ", "v1\n{}\nnot JSON ", 0},
		{"v1\n{}\n{\n4", "v1\n{}\n{\n4", 0},
		{"v1\n{}\n{} {", "v1\n{}\n{} {", 0},
		{"v1\n{}\nx{\n\n", "v1\n{}\nx{", blankLineAfterJSON},
		{continuous + "\n", continuous, finalNewline},
		{"v1\r\n\r\n4\r\n", "v1\n\n4", carriageReturns | finalNewline},
		{"v1\n\n\n4", "v1\n\n4", blankLineAfterJSON},
		{"v1\n\n" + object + "\n4", "v1\n" + object + "\n4", blankLineBeforeJSON},
		{"v1\n{}\n4\n \t", "v1\n{}\n4", blankLineAfterJSON},
		{"v1\n{}\n4\n\n5", "v1\n{}\n4\n5", blankLineAfterJSON},
		{"v1\n{}\n4 \n- ", "v1\n{}\n4\n-", blanksAtOffset},
		{"v2\n{}\n a :{}", "v2\n{}\na:{}", blanksAtOffset},
		{"v2\n{}\na: {} ", "v2\n{}\na:{}", blanksAtObjectOffset},
		{"v2\n{}\na:{\n  \"b c\": 1\n}\nd:2", "v2\n{}\na:{\"b c\":1}\nd:2", spreadJSON},
		{"\xfe\xff\x00v\x001", "v1", inUTF16},
	} {
		if got, found := tidy([]byte(c.text)); string(got) != c.original || found != c.edits {
			t.Errorf("%q gave %q and %b, want %q and %b", c.text, got, found, c.original, c.edits)
		}
	}
}

func TestOurOffsetsKeepTheirBlanks(t *testing.T) {
	end := []string{" 4 ", " ", "{", "}"}
	written := &Offsets{End: end, Holdfast: &OffsetsMark{}}
	data, err := written.Encode()
	must(t, err)
	for _, data := range [][]byte{data, append(bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")), "\r\n"...)} {
		if o, err := ParseOffsets(data); err != nil || !o.SameOffsets(written) || o.Digest != written.Digest {
			t.Errorf("%q gave %+v, %v", data, o, err)
		}
	}
}

// logsFrom reads offsets such as "8:t110:p4", whose offset is their time, and commits such as "8" or "8v2".
func logsFrom(t *testing.T, offsets, commits string) *Contents {
	c := &Contents{}
	for word := range strings.FieldsSeq(offsets) {
		var batch, time, count int
		_, _ = fmt.Sscanf(word, "%d:t%d:p%d", &batch, &time, &count) // what is left out is 0
		text := fmt.Sprintf("v1\n{\"batchTimestampMs\":%d,\"conf\":{%q:\"%d\"}}\n%d", time, ConfPartitions, count, time)
		o, err := ParseOffsets([]byte(text))
		must(t, err)
		c.Offsets = append(c.Offsets, Entry[Offsets]{Batch: int64(batch), Value: o})
	}
	for word := range strings.FieldsSeq(commits) {
		var batch int64
		_, _ = fmt.Sscanf(word, "%d", &batch)
		c.Commits = append(c.Commits, Entry[Commit]{Batch: batch, Value: &Commit{FormatV2: strings.HasSuffix(word, "v2")}})
	}
	return c
}

func TestSparse(t *testing.T) {
	for _, c := range []struct {
		offsets, commits string
		want             bool
	}{
		{"0 4 8", "0 4 8", true},
		{"4 8", "8", true},
		{"0:t1 4:t5", "0", true},
		{"0 1 2", "0 1 2", false},
		{"0 2", "0 1 2", false},
		{"7:t1 9:t3", "8", false},
		{"0:t1 1:t2 99:t2", "0 1", false},
		{"0:t1 1:t2 9:t9", "0", false},
	} {
		if got := logsFrom(t, c.offsets, c.commits).findSparse(); got != c.want {
			t.Errorf("offsets %s, commits %s: %t", c.offsets, c.commits, got)
		}
	}
}

func TestSkipped(t *testing.T) {
	for _, c := range []struct{ offsets, commits, want string }{
		{"7:t100:p4 8:t110:p4 9:t100:p8", "7v2 8 9v2", "map[8:true]"},
		{"7:t100:p4 8:t110:p4 9:t100:p8", "7 8", "map[8:true]"},
		{"8:t110:p4 9:t100:p8", "9", "map[8:true]"},
		{"6:t100:p4 7:t105:p4 8:t110:p4 9:t100:p8", "6 7 8 9", "map[7:true 8:true]"},
		{"7:t100:p4 8:t110:p4 9:t100:p8", "7v2 8v2 9v2", "map[]"}, // it ran
		{"7:t100:p4 8:t110:p4 9:t100:p4", "7 8 9", "map[]"},       // a copy in the wrong place
		{"7:t100:p4 8:t110:p4 9:t110:p8", "7 8 9", "map[]"},       // a plain repartition
		{"7:t100:p4 8:t110:p4 9:t105:p8", "7 8 9", "map[]"},       // a copy of neither
	} {
		if got := fmt.Sprint(logsFrom(t, c.offsets, c.commits).findSkipped()); got != c.want {
			t.Errorf("offsets %s, commits %s: %s, want %s", c.offsets, c.commits, got, c.want)
		}
	}
}
