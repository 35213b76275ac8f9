package report

import (
	"bytes"
	"fmt"
	"slices"
)

// In pixels.
const (
	chartWidth, labelWidth, longestBar = 600, 170, 370
	titleHeight, footHeight            = 36, 26
	rowHeight, barHeight               = 26, 16
)

// The chart has no background, and these have enough contrast on white and on near black.
const inkColor, barColor = "#737d8c", "#3987e5"

// Chart returns an SVG bar chart of the ratios against tuned Spark.
func (r *Results) Chart() ([]byte, error) {
	p := &part{sides: r.parts["state"]}
	ratios := make([]float64, len(stateMeasures))
	for i, m := range stateMeasures {
		ratios[i] = p.better(m.field, m.ours(), spark)
	}
	if p.tunedDigest(); p.err != nil {
		return nil, fmt.Errorf("the chart needs the part \"state\": %w", p.err)
	}
	const title = "How many times as fast as tuned Spark"
	scale, bottom := longestBar/max(slices.Max(ratios), 1), titleHeight+len(ratios)*rowHeight

	var svg bytes.Buffer
	line := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	line(`<svg xmlns="http://www.w3.org/2000/svg" role="img" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="13" fill="%s">`,
		chartWidth, bottom+footHeight, inkColor)
	line(`<title>%s</title>`, title)
	line(`<text x="%d" y="20" font-size="14" font-weight="bold">%s</text>`, labelWidth, title)
	for i, m := range stateMeasures {
		top, length := titleHeight+i*rowHeight, ratios[i]*scale
		baseline := top + barHeight - 3
		line(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelWidth-10, baseline, m.label)
		line(`<rect x="%d" y="%d" width="%.1f" height="%d" rx="2" fill="%s"/>`, labelWidth, top, length, barHeight, barColor)
		line(`<text x="%.1f" y="%d" font-weight="bold">%.1f×</text>`, labelWidth+max(length, scale)+6, baseline, ratios[i])
	}
	line(`<path d="M%.1f %dV%d" stroke="%s" stroke-dasharray="3 3"/>`, labelWidth+scale, titleHeight-6, bottom, inkColor)
	line(`<text x="%.1f" y="%d" text-anchor="middle">Spark</text>`, labelWidth+scale, bottom+16)
	line(`</svg>`)
	return svg.Bytes(), nil
}
