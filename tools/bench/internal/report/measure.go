package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A measure is one field of the results, as a row of a table.
type measure struct {
	label, field string
	atLeast      float64 // how many times better than Spark Holdfast should be; 0 sets no target
	side         string  // of Holdfast, if not the plain one
}

func (m measure) ours() string {
	if m.side == "" {
		return holdfast
	}
	return m.side
}

// better returns how many times better one side is than another. Only a rate is better for being higher.
func (p *part) better(field, side, than string) float64 {
	if strings.HasSuffix(field, "_per_s") {
		return p.median(side, field) / p.median(than, field)
	}
	return p.median(than, field) / p.median(side, field)
}

// cell returns a side's median, with the unit that ends the field's name.
func (p *part) cell(side, field string) string {
	value := p.median(side, field)
	switch {
	case strings.HasSuffix(field, "_per_s"):
		return figure(value) + "/s"
	case strings.HasSuffix(field, "_s"):
		return figure(value) + " s"
	case strings.HasSuffix(field, "_ms"):
		return figure(value) + " ms"
	case strings.HasSuffix(field, "_mb"):
		return count(value) + " MiB"
	case strings.HasSuffix(field, "_bytes"):
		return figure(value/1e6) + " MB"
	}
	return count(value)
}

// figure rounds to three significant digits.
func figure(value float64) string {
	if value == 0 {
		return "0"
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(rounded))))
	if decimals <= 0 {
		return count(rounded)
	}
	return strconv.FormatFloat(rounded, 'f', decimals, 64)
}

// count writes a whole number with its thousands apart.
func count(value float64) string {
	digits := strconv.FormatFloat(math.Abs(value), 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	if value < 0 {
		return "-" + digits
	}
	return digits
}

func ratio(value float64) string { return fmt.Sprintf("%.2f", value) }

func atLeast(value, target float64) string {
	if target == 0 {
		return ""
	}
	return verdict(fmt.Sprintf("≥ %g", target), value >= target)
}

func atMost(value, target float64) string {
	return verdict(fmt.Sprintf("≤ %g", target), value <= target)
}

func verdict(target string, met bool) string {
	if met {
		return target
	}
	return target + ", **missed**"
}
