//go:build unix

package main

import (
	"bytes"
	"testing"

	"github.com/holdfast/holdfast/stateengine/admin"
	"github.com/holdfast/holdfast/stateengine/checkpoint"
)

func TestACheckpointKeepsItsLayout(t *testing.T) {
	text := realText(t, 10<<10)
	start := text[:bytes.LastIndexByte(text[:len(text)/2], '\n')+1]
	for name, tt := range map[string]struct {
		flags       []string
		want, other checkpoint.Layout
	}{
		"default": {nil, checkpoint.Packed, checkpoint.Spark},
		"packed":  {[]string{"--layout", "packed"}, checkpoint.Packed, checkpoint.Spark},
		"spark":   {[]string{"--layout", "spark"}, checkpoint.Spark, checkpoint.Packed},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, "--batch-lines", "50")
			j.write(start).wantCounts(independentCount(start), tt.flags...)
			storage := j.write(text).storage()

			before := j.batches(storage)
			refusal := "layout is " + string(tt.want) + ", not " + string(tt.other) + `: another layout needs "holdfast convert --layout"`
			j.wantFailure(j.start("--layout", string(tt.other)), 1, refusal)
			if after := j.batches(storage); after != before {
				t.Errorf("the run that was refused went from %d batches to %d", before, after)
			}

			j.wantCounts(independentCount(text))
			found, err := admin.Inspect(t.Context(), storage, nil)
			must(t, err)
			if found.Layout != tt.want {
				t.Errorf("after a run with no flag, the layout is %s, want %s", found.Layout, tt.want)
			}
		})
	}
}
